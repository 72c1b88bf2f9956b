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
    """Call it before importing what stops its own processes at exit, so that this comes last."""
    mark = f"SIMGATE_STARTED_BY_{uuid.uuid4().hex}"
    sweeper = subprocess.Popen(
        [sys.executable, "-P", __file__, mark], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    )
    os.environ[mark] = "1"
    atexit.register(sweeper.communicate)


def _sweep(mark: str) -> None:
    import psutil

    sys.stdin.buffer.read()
    asked, deadline = set[psutil.Process](), time.monotonic() + _GRACE_S
    while time.monotonic() < deadline + _GRACE_S:
        if not (left := [one for one in psutil.process_iter(["environ"]) if mark in (one.info["environ"] or ())]):
            return
        for process in left:
            with suppress(psutil.Error):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked.update(left)
        time.sleep(0.05)


if __name__ == "__main__":
    _sweep(sys.argv[1])
