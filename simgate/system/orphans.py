"""Leave no process behind, however this one ends.

Each descendant inherits a mark in its environment. A sweeper waits on a pipe that closes when this process ends, even
by `kill -9`, and then ends whatever has the mark.
"""

import atexit
import functools
import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress

_GRACE_S = 5.0


@functools.cache
def sweep_at_exit() -> None:
    """Start the sweeper. Call this before importing a library that stops its processes at exit, so that it is last."""
    mark = f"SIMGATE_STARTED_BY_{uuid.uuid4().hex}"
    sweeper = subprocess.Popen(
        [sys.executable, "-P", __file__, mark], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    )
    os.environ[mark] = "1"
    atexit.register(sweeper.communicate)


def _sweep(mark: str) -> None:
    """Wait for the parent to end. Then ask each marked process to end, and kill those that outlast the grace."""
    import psutil

    sys.stdin.buffer.read()
    asked: set[psutil.Process] = set()
    deadline = time.monotonic() + _GRACE_S
    while time.monotonic() < deadline + _GRACE_S:
        processes = psutil.process_iter(["environ"])
        orphans = [process for process in processes if mark in (process.info["environ"] or ())]
        if not orphans:
            return
        for process in orphans:
            with suppress(psutil.Error):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked.update(orphans)
        time.sleep(0.05)


if __name__ == "__main__":
    _sweep(sys.argv[1])
