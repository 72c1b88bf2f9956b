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
_MOST_LOG_BYTES = 10 << 20
_PIPE_BYTES = 1 << 20


class ChildProcess:
    """A process that runs one module, reads questions on stdin and answers each with lines of text.

    It answers on a pipe of its own, so whatever a wrapper script, an engine or a policy prints goes to the log.
    """

    def __init__(self, python: str | None, module: str, log: Path) -> None:
        self._log = log
        read_end, write_end = os.pipe()
        self._answers = os.fdopen(read_end, "rb", buffering=0)
        self._unfinished_line: list[bytes] = []
        with suppress(OSError, AttributeError):  # Only Linux has it.
            fcntl.fcntl(read_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._poll = select.poll()
        self._poll.register(read_end, select.POLLIN)
        if log.is_file() and log.stat().st_size > _MOST_LOG_BYTES:
            log.write_bytes(b"")
        launcher = Path(__file__).with_name("launch.py")
        command = [python or sys.executable, str(launcher), module, str(write_end)]
        try:
            with log.open("ab") as output:
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    pass_fds=[write_end],
                    env=os.environ | _ONE_THREAD,
                )
        except OSError as error:
            self._answers.close()
            raise InputError(
                f"{python} does not start: {error.strerror}. Check the task's `python`, or else rollout.python in "
                "params.yaml."
            ) from error
        finally:
            os.close(write_end)

    def send(self, question: bytes) -> None:
        """Send one line of JSON. A thread writes it, since a process that hangs would block the pipe."""
        threading.Thread(target=self._write, args=(question,), daemon=True).start()

    def _write(self, question: bytes) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError, ValueError):  # It has ended, or was stopped.
            self.process.stdin.write(question + b"\n")
            self.process.stdin.flush()

    def read(self, wait_s: float) -> list[bytes] | None:
        """Return the whole lines that the process has written, after waiting up to `wait_s`. None means it ended."""
        ended = self.process.poll() is not None  # A process that it forked may keep the pipe open.
        if not self._poll.poll(0 if ended else wait_s * 1000):
            return None if ended else []
        data = self._answers.read(_PIPE_BYTES)
        if not data:
            return None
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._unfinished_line, lines[0]])
            self._unfinished_line = []
        self._unfinished_line.append(rest)
        return lines

    def how_it_ended(self) -> str:
        """Wait for the process to end, and say with which status or signal it did."""
        self.stop(grace_s=10)
        status = self.process.returncode
        how = f"on the signal '{signal.strsignal(-status)}'" if status < 0 else f"with status {status}"
        return f"ended {how}; see {self._log.parent.name}/{self._log.name} in .simgate"

    def dismiss(self) -> None:
        """Close the process's input, so that it ends once it has answered every question."""
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def stop(self, grace_s: float = 0.0) -> None:
        """Kill the process. With `grace_s`, first give it that long to end by itself and remove its scratch files."""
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
    """Kill all that a process has started, since the interpreter may be a wrapper script."""
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def ask(python: str | None, module: str, question: object, log: Path) -> dict[str, Any]:
    """Start a module, ask it one question, and return its one line of JSON. An `error` in that is raised."""
    child = ChildProcess(python, module, log)
    try:
        child.send(json.dumps(question, default=vars).encode())
        lines: list[bytes] | None = []
        while lines == []:
            lines = child.read(wait_s=1.0)
        if lines is None:
            ending = child.how_it_ended()
            logged = log.read_text(errors="replace").strip().splitlines()
            last_line = logged[-1][:300] if logged else "none"
            raise InputError(f"{python or 'Its process'} {ending}. Its last words: {last_line}")
        child.stop(grace_s=10)
    finally:
        child.stop()
    answer: dict[str, Any] = json.loads(lines[0])
    if "error" in answer:
        raise InputError(answer["error"])
    return answer
