"""Run the command that serves a checkpoint's folder. A model takes long to load, so its servers stay up."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from simgate.errors import raise_terminated
from simgate.policies.base import PolicyError
from simgate.policies.manifest import ManifestServer
from simgate.policies.servers.links import without_token

_LOG_BYTES = 10 << 20


class _Process:
    def __init__(self, server: ManifestServer, folder: Path, replica: int, log: Path) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        command = list(server.command)
        for name, value in {"folder": folder, "port": self.port, "replica": replica, "python": sys.executable}.items():
            command = [word.replace(f"{{{name}}}", str(value)) for word in command]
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
        self._copying = threading.Thread(target=_copy, args=(self._child.stdout, log, token), daemon=True)
        self._copying.start()

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def wait_until_it_listens(self, deadline: float, log: Path) -> None:
        while self.alive and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
                return
            time.sleep(0.05)
        how = "did not listen in time" if self.alive else f"ended with status {self._child.returncode}"
        raise PolicyError(f"its server {how}; see logs/{log.name} in .simgate")

    def stop(self) -> None:
        """With all that it started."""
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(self._child.pid, signal.SIGTERM)
            self._child.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        self._copying.join(2)


def _copy(output: IO[bytes], log: Path, token: str) -> None:
    too_long = log.is_file() and log.stat().st_size > _LOG_BYTES
    with output, log.open("w" if too_long else "a", encoding="utf-8", buffering=1) as file:
        for line in output:
            file.write(without_token(line.decode(errors="replace"), token))


class Hosts:
    """The servers of the checkpoints that were last asked for."""

    def __init__(self) -> None:
        self._running: dict[str, list[_Process]] = {}
        atexit.register(self.stop)

    def is_up(self, key: str) -> bool:
        return key in self._running

    def ports(self, key: str, server: ManifestServer, folder: Path, log: Path, most: int) -> Sequence[int]:
        """Start whichever replicas are not running. No more than `most` checkpoints are served at once."""
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, raise_terminated)  # So that they are stopped.
        processes = self._running.pop(key, [])
        self.stop(keep=most - 1)
        self._running[key] = processes
        try:
            for replica in range(server.replicas):
                if replica == len(processes):
                    processes.append(_Process(server, folder, replica, log))
                elif not processes[replica].alive:
                    processes[replica].stop()
                    processes[replica] = _Process(server, folder, replica, log)
            deadline = time.monotonic() + server.start_timeout_s
            for process in processes:
                process.wait_until_it_listens(deadline, log)
        except BaseException:
            for process in self._running.pop(key):
                process.stop()
            raise
        return [process.port for process in processes]

    def stop(self, keep: int = 0) -> None:
        while len(self._running) > keep:
            for process in self._running.pop(next(iter(self._running))):
                process.stop()


HOSTS = Hosts()
