"""Start a module of simgate's in the interpreter that runs the rollouts."""

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from simgate.errors import InputError

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LP_NUM_THREADS"), "1")
_LOG_BYTES, _PIPE_BYTES = 10 << 20, 1 << 20


class ChildProcess:
    """It answers on a pipe of its own, so whatever a wrapper script, an engine or a policy prints goes to the log."""

    def __init__(self, python: str | None, module: str, log: Path) -> None:
        (ours, theirs), self._log = os.pipe(), log
        self._answers, self._begun = os.fdopen(ours, "rb", buffering=0), list[bytes]()
        with suppress(OSError, AttributeError):  # Only Linux has it.
            fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._poll = select.poll()
        self._poll.register(ours, select.POLLIN)
        if log.is_file() and log.stat().st_size > _LOG_BYTES:
            log.write_bytes(b"")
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
            self._answers.close()
            raise InputError(f"params.yaml: rollout.python: {python} does not start: {error.strerror}.") from error
        finally:
            os.close(theirs)

    def tell(self, question: bytes) -> None:
        """One line of JSON. A thread writes it, since a process that hangs would block the pipe."""
        threading.Thread(target=self._write, args=(question,), daemon=True).start()

    def _write(self, question: bytes) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError, ValueError):  # It has ended, or was stopped.
            self.process.stdin.write(question + b"\n")
            self.process.stdin.flush()

    def read(self, wait_s: float) -> list[bytes] | None:
        """The whole lines that it has written, or None once it has ended."""
        ended = self.process.poll() is not None  # A process that it forked may keep the pipe open.
        if not self._poll.poll(0 if ended else wait_s * 1000):
            return None if ended else []
        if not (data := self._answers.read(_PIPE_BYTES)):
            return None
        *whole, rest = data.split(b"\n")
        if whole:
            whole[0], self._begun = b"".join([*self._begun, whole[0]]), []
        self._begun.append(rest)
        return whole

    def how_it_ended(self) -> str:
        self.stop(grace_s=10)
        status = self.process.returncode
        how = f"on the signal '{signal.strsignal(-status)}'" if status < 0 else f"with status {status}"
        return f"ended {how}; see {self._log.parent.name}/{self._log.name} in .simgate"

    def dismiss(self) -> None:
        """It ends when it has answered all that it was asked."""
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def stop(self, grace_s: float = 0.0) -> None:
        """The grace lets it remove its scratch files."""
        if grace_s:
            self.dismiss()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(grace_s)
        if self.process.poll() is None:
            _kill_descendants(self.process.pid)
        self.process.kill()
        self.process.wait()
        self.dismiss()

    def __del__(self) -> None:
        self._answers.close()  # Not in `stop`, which another thread may call in the middle of a read.


def _kill_descendants(pid: int) -> None:
    """The interpreter may be a wrapper script."""
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def ask(python: str | None, module: str, question: object, log: Path) -> dict[str, Any]:
    """For a module that answers with one line of JSON. Its key `error` is raised."""
    child = ChildProcess(python, module, log)
    try:
        child.tell(json.dumps(question, default=vars).encode())
        while (lines := child.read(1.0)) == []:
            pass
        if not lines:
            ended, said = child.how_it_ended(), log.read_text(errors="replace").strip().splitlines()
            raise InputError(f"{python or 'Its process'} {ended}. Its last words: {said[-1][:300] if said else 'none'}")
        child.stop(grace_s=10)
    finally:
        child.stop()
    answer: dict[str, Any] = json.loads(lines[0])
    if "error" in answer:
        raise InputError(answer["error"])
    return answer
