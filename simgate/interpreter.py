"""Start a module of simgate's in the interpreter that runs the rollouts."""

import json
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from simgate.errors import InputError

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LP_NUM_THREADS"), "1")
_LOG_BYTES = 10 << 20


class Child:
    """It answers on a pipe of its own, so whatever a wrapper script, an engine or a policy prints goes to the log."""

    def __init__(self, python: str | None, module: str, log: Path) -> None:
        if log.is_file() and log.stat().st_size > _LOG_BYTES:
            log.write_bytes(b"")
        (ours, theirs), self._log = os.pipe(), log
        self.answers: IO[bytes] = os.fdopen(ours, "rb")
        command = [python or sys.executable, str(Path(__file__).with_name("launch.py")), module, str(theirs)]
        try:
            with log.open("ab") as output:
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs],
                    env=os.environ | _ONE_THREAD,
                )
        except OSError as error:
            self.answers.close()
            raise InputError(f"params.yaml: rollout.python: {python} does not start: {error.strerror}.") from error
        finally:
            os.close(theirs)

    def tell(self, question: bytes) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError), self.process.stdin:
            self.process.stdin.write(question)

    def lines(self, silence_s: float) -> Iterator[bytes]:
        """Each whole one, until it ends. Raises TimeoutError after so long a silence."""
        with self.answers, selectors.DefaultSelector() as waiting:
            waiting.register(self.answers, selectors.EVENT_READ)
            begun, heard_at = list[bytes](), time.monotonic()
            while time.monotonic() - heard_at < silence_s:
                ended = self.process.poll() is not None  # A process that it forked may keep the pipe open.
                if not waiting.select(0 if ended else min(silence_s, 1.0)):
                    if ended:
                        return
                    continue
                if not (data := os.read(self.answers.fileno(), 1 << 20)):
                    return
                *whole, rest = data.split(b"\n")
                for line in whole:
                    yield b"".join([*begun, line])
                    begun.clear()
                begun.append(rest)
                heard_at = time.monotonic()
        raise TimeoutError

    def how_it_ended(self) -> str:
        self.stop(grace_s=10)
        status = self.process.returncode
        how = f"on the signal '{signal.strsignal(-status)}'" if status < 0 else f"with status {status}"
        return f"ended {how}; see {self._log.parent.name}/{self._log.name} in .simgate"

    def stop(self, grace_s: float = 0.0) -> None:
        """The grace lets it remove its scratch files."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace_s)
        if self.process.poll() is None:
            _kill_descendants(self.process.pid)
        self.process.kill()
        self.process.wait()


def _kill_descendants(pid: int) -> None:
    """The interpreter may be a wrapper script."""
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def ask(python: str | None, module: str, question: object, log: Path) -> dict[str, Any]:
    """For a module that answers with one line of JSON. Its key `error` is raised."""
    child = Child(python, module, log)
    try:
        child.tell(json.dumps(question, default=vars).encode())
        with child.answers:
            line = child.answers.readline()
        if not line.endswith(b"\n"):
            ended, said = child.how_it_ended(), log.read_text(errors="replace").strip().splitlines()
            raise InputError(f"{python or 'Its process'} {ended}. Its last words: {said[-1][:300] if said else 'none'}")
        child.stop(grace_s=10)
    finally:
        child.stop()
    answer: dict[str, Any] = json.loads(line)
    if "error" in answer:
        raise InputError(answer["error"])
    return answer
