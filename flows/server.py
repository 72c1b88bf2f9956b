"""Start the Prefect servers that outlast one command. Both are on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from simgate.errors import InputError, SimgateError
from simgate.system.orphans import sweep_at_exit
from simgate.system.terminal import note
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

from . import temporary_server
from .environment import SERVER_START_S, prefect_home, server_is_up


@contextmanager
def lasting_server(workspace: WorkspaceFolder, port: int) -> Iterator[None]:
    """Start the server of `simgate serve`, before Prefect is imported.

    The sweeper ends it, once Prefect's client has sent its last logs.
    """
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(
            f"The port {port} cannot be used: {os.strerror(error.errno or 0)}. Choose another with --port, "
            "or join a Prefect server there by setting PREFECT_API_URL."
        ) from error
    note("Starting a Prefect server")
    settings = {
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(workspace.state / "prefect" / "page"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://127.0.0.1:{port},http://localhost:{port}",
    }
    address = f"http://127.0.0.1:{port}/api"
    os.environ["PREFECT_API_URL"] = address
    command = ["prefect", "server", "start", "--ui", "--host", "127.0.0.1", "--port", str(port)]
    with temporary_server.set_up_lock(prefect_home(workspace.state)):
        server = _start(workspace, command, settings, "prefect-server")
        deadline = time.monotonic() + SERVER_START_S
        while not server_is_up(address):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SimgateError(f"The Prefect server did not start. See {workspace.log('prefect-server')}.")
            time.sleep(0.1)
    try:
        write_atomic(workspace.prefect_url_file, address.encode())
        yield
    finally:
        workspace.prefect_url_file.unlink(missing_ok=True)


@contextmanager
def shared_server(workspace: WorkspaceFolder) -> Iterator[None]:
    """Give all the commands that this process starts one temporary server. The block begins while that starts up."""
    if os.environ.get("PREFECT_API_URL"):
        yield
        return
    sweep_at_exit()
    with temporary_server.listen() as listener:
        settings = temporary_server.settings(listener)
        command = [temporary_server.__name__, str(listener.fileno())]
        server = _start(workspace, command, settings, "prefect-temporary", [listener.fileno()])
    os.environ["PREFECT_API_URL"] = settings["PREFECT_API_URL"]
    try:
        yield
    finally:
        del os.environ["PREFECT_API_URL"]
        server.terminate()
        server.wait()


def _start(
    workspace: WorkspaceFolder,
    module: list[str],
    settings: Mapping[str, str],
    log_name: str,
    sockets: Sequence[int] = (),
) -> "subprocess.Popen[bytes]":
    with workspace.log(log_name).open("wb") as output:
        # In a session of its own, so that it outlives a Ctrl-C and records how the runs ended.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", *module],
            env={**os.environ, **settings, "PREFECT_HOME": str(prefect_home(workspace.state))},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=sockets,
            start_new_session=True,
        )
