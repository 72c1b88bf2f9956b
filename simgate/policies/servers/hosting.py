"""Run the command that serves a checkpoint's folder. A model takes long to load, so its servers stay up."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from simgate.errors import raise_terminated
from simgate.policies.base import PolicyError
from simgate.policies.manifest import ManifestServer
from simgate.policies.servers.links import redact_token

_MAX_LOG_BYTES = 10 << 20
"""A log that is larger than this when a server starts is emptied."""
_POLL_INTERVAL_S = 0.05
_STOP_TIMEOUT_S = 10


class _ServerProcess:
    """One replica of a server's command, in a process group of its own, with its output copied to a log."""

    def __init__(self, server: ManifestServer, folder: Path, replica: int, log: Path) -> None:
        self.port = _free_port()
        placeholders = {"folder": folder, "port": self.port, "replica": replica, "python": sys.executable}
        command = [_fill_placeholders(word, placeholders) for word in server.command]
        try:
            self._child = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,
            )
        except OSError as error:
            raise PolicyError(f"its server's command, {command[0]}, does not start: {error.strerror}") from error
        token = os.environ.get(server.token_env or "", "").strip()
        self._log_thread = threading.Thread(target=_copy_to_log, args=(self._child.stdout, log, token), daemon=True)
        self._log_thread.start()

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def wait_until_listening(self, deadline: float, log: Path) -> None:
        while self.is_alive and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=1):
                return
            time.sleep(_POLL_INTERVAL_S)
        problem = "did not listen in time" if self.is_alive else f"ended with status {self._child.returncode}"
        raise PolicyError(f"its server {problem}; see logs/{log.name} in .simgate")

    def stop(self) -> None:
        """Stop the command, and every process that it started."""
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(self._child.pid, signal.SIGTERM)
            self._child.wait(_STOP_TIMEOUT_S)
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        self._log_thread.join(timeout=2)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
    return port


def _fill_placeholders(word: str, values: Mapping[str, object]) -> str:
    """Replace each `{name}` with its value. Unlike `str.format`, leave any other braces alone."""
    for name, value in values.items():
        word = word.replace("{" + name + "}", str(value))
    return word


def _copy_to_log(output: IO[bytes], log: Path, token: str) -> None:
    is_too_long = log.is_file() and log.stat().st_size > _MAX_LOG_BYTES
    mode = "w" if is_too_long else "a"
    with output, log.open(mode, encoding="utf-8", buffering=1) as file:
        for line in output:
            file.write(redact_token(line.decode(errors="replace"), token))


def _raise_on_sigterm() -> None:
    """Turn SIGTERM into an exception, unless it has a handler, so that the servers are stopped on the way out."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, raise_terminated)


class HostedServers:
    """The running servers of the checkpoints that were used most recently. They are stopped when simgate exits."""

    def __init__(self) -> None:
        self._running: dict[str, list[_ServerProcess]] = {}
        """The replicas by checkpoint id, with the checkpoint that was used longest ago first."""
        atexit.register(self.stop)

    def is_up(self, checkpoint_id: str) -> bool:
        """Return whether this checkpoint's servers have been started, and not stopped since."""
        return checkpoint_id in self._running

    def ensure_running(
        self, checkpoint_id: str, server: ManifestServer, folder: Path, log: Path, max_checkpoints: int
    ) -> Sequence[int]:
        """Start whichever of a checkpoint's replicas are not running, wait until all listen, and return their ports.

        No more than `max_checkpoints` are served at once, so the servers that were used longest ago may be stopped.
        """
        _raise_on_sigterm()
        processes = self._running.pop(checkpoint_id, [])
        self.stop(keep=max_checkpoints - 1)
        self._running[checkpoint_id] = processes
        try:
            for replica in range(server.replicas):
                if replica == len(processes):
                    processes.append(_ServerProcess(server, folder, replica, log))
                elif not processes[replica].is_alive:
                    processes[replica].stop()
                    processes[replica] = _ServerProcess(server, folder, replica, log)
            deadline = time.monotonic() + server.start_timeout_s
            for process in processes:
                process.wait_until_listening(deadline, log)
        except BaseException:
            self._stop_checkpoint(checkpoint_id)
            raise
        return [process.port for process in processes]

    def stop(self, keep: int = 0) -> None:
        """Stop the servers of all but the `keep` checkpoints that were used most recently."""
        while len(self._running) > keep:
            oldest = next(iter(self._running))
            self._stop_checkpoint(oldest)

    def _stop_checkpoint(self, checkpoint_id: str) -> None:
        for process in self._running.pop(checkpoint_id):
            process.stop()


HOSTED_SERVERS = HostedServers()
