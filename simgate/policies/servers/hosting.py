"""Run the command that serves a checkpoint's folder. A model takes long to load, so its servers stay up."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Protocol

from simgate.errors import raise_terminated
from simgate.policies.base import PolicyError
from simgate.policies.manifest import ManifestServer
from simgate.policies.servers.links import redact_token

LOOPBACK = "127.0.0.1"
STOP_TIMEOUT_S = 10
_MAX_LOG_BYTES = 10 << 20
"""A log that is larger than this when it is opened is emptied."""
_POLL_INTERVAL_S = 0.05
_WATCHDOG = f"exec 3<&0; trap '' TERM; (read line <&3; kill -TERM 0; sleep {STOP_TIMEOUT_S // 2}; kill -KILL 0) &"
"""A script that ends its own process group once its input closes, as that does when simgate is killed.

It moves to the background, so that it is no child of the process that it watches. Ray kills an actor's children.
"""


class Replica(Protocol):
    """One running copy of a server's command, on this machine or on a node of a cluster."""

    @property
    def is_alive(self) -> bool:
        """Whether the command is still running."""

    def wait_until_listening(self, deadline: float) -> str:
        """Return its HOST:PORT once it listens. Raise `PolicyError` if it ends first, or at the monotonic deadline."""

    def stop(self) -> None:
        """Stop the command, and every process that it started."""


StartReplica = Callable[[int], Replica]
"""A function that starts the replica with a number, or raises `PolicyError`."""


class ServerProcess:
    """A `Replica` on this machine, in a process group of its own, with its output copied to a log."""

    def __init__(self, server: ManifestServer, folder: Path, log: Path, replica: int, host: str = LOOPBACK) -> None:
        """Start the command. `host` is the address of this machine at which the workers look for the server."""
        self._host = host
        self._port = _free_port(host)
        self._log = log
        values = {"folder": folder, "host": host, "port": self._port, "replica": replica, "python": sys.executable}
        command = [_fill_placeholders(word, values) for word in server.command]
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
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=self._child.pid,
        )
        self._watchdog.wait()
        token = os.environ.get(server.token_env or "", "").strip()
        self._log_thread = threading.Thread(target=_copy_to_log, args=(self._child.stdout, log, token), daemon=True)
        self._log_thread.start()

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def wait_until_listening(self, deadline: float) -> str:
        while self.is_alive and time.monotonic() < deadline:
            is_on_loopback = self._host != LOOPBACK and self._listens_on(LOOPBACK)
            if self._listens_on(self._host):
                return f"[{self._host}]:{self._port}" if ":" in self._host else f"{self._host}:{self._port}"
            if is_on_loopback:
                raise PolicyError(
                    f"its server listens only on {LOOPBACK}, which the other nodes cannot reach. Have it listen on "
                    "{host}, for which simgate puts the node's address"
                )
            time.sleep(_POLL_INTERVAL_S)
        problem = "did not listen in time" if self.is_alive else f"ended with status {self._child.returncode}"
        raise PolicyError(f"its server {problem}; see logs/{self._log.name} in .simgate")

    def _listens_on(self, host: str) -> bool:
        with suppress(OSError), socket.create_connection((host, self._port), timeout=1):
            return True
        return False

    def stop(self) -> None:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(self._child.pid, signal.SIGTERM)
            self._child.wait(STOP_TIMEOUT_S)
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        self._watchdog.communicate()
        self._log_thread.join(timeout=2)


def _free_port(host: str) -> int:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.bind((host, 0))
        port: int = probe.getsockname()[1]
    return port


def _fill_placeholders(word: str, values: Mapping[str, object]) -> str:
    """Replace each `{name}` with its value. Unlike `str.format`, leave any other braces alone."""
    for name, value in values.items():
        word = word.replace("{" + name + "}", str(value))
    return word


def open_server_log(log: Path) -> IO[str]:
    """Open a server's log to add lines to it."""
    is_too_long = log.is_file() and log.stat().st_size > _MAX_LOG_BYTES
    return log.open("w" if is_too_long else "a", encoding="utf-8", buffering=1)


def _copy_to_log(output: IO[bytes], log: Path, token: str) -> None:
    with output, open_server_log(log) as file:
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
        self._running: dict[str, list[Replica]] = {}
        """The replicas by checkpoint id, with the checkpoint that was used longest ago first."""
        self._cluster: str | None = None

    def is_up(self, checkpoint_id: str) -> bool:
        """Return whether this checkpoint's servers have been started, and not stopped since."""
        return checkpoint_id in self._running

    def ensure_running(
        self, checkpoint_id: str, server: ManifestServer, start: StartReplica, max_checkpoints: int, cluster: str | None
    ) -> Sequence[str]:
        """Start whichever of a checkpoint's replicas are not running, and return each one's HOST:PORT once all listen.

        No more than `max_checkpoints` are served at once, so the servers that were used longest ago may be stopped.
        So are all that run elsewhere than on `cluster`, which is None for this machine.
        """
        _raise_on_sigterm()
        if cluster != self._cluster:
            self.stop()
        self._cluster = cluster
        replicas = self._running.pop(checkpoint_id, [])
        self.stop(keep=max_checkpoints - 1)
        self._running[checkpoint_id] = replicas
        try:
            for number in range(server.replicas):
                if number == len(replicas):
                    replicas.append(start(number))
                elif not replicas[number].is_alive:
                    replicas.pop(number).stop()
                    replicas.insert(number, start(number))
            deadline = time.monotonic() + server.start_timeout_s
            return [replica.wait_until_listening(deadline) for replica in replicas]
        except BaseException:
            self._stop_checkpoint(checkpoint_id)
            raise
        finally:
            # The last to register runs first, and a cluster's servers must be stopped before Ray disconnects.
            atexit.unregister(self.stop)
            atexit.register(self.stop)

    def stop(self, keep: int = 0) -> None:
        """Stop the servers of all but the `keep` checkpoints that were used most recently."""
        while len(self._running) > keep:
            oldest = next(iter(self._running))
            self._stop_checkpoint(oldest)

    def _stop_checkpoint(self, checkpoint_id: str) -> None:
        for replica in self._running.pop(checkpoint_id):
            replica.stop()


HOSTED_SERVERS = HostedServers()
