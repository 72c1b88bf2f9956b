"""A Prefect server of the workspace's own, on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from simgate.errors import InputError, SimgateError
from simgate.orphans import sweep_at_exit
from simgate.storage import write_atomic
from simgate.terminal import note
from simgate.workspace import Workspace

from .environment import answers

_START_S = 180


@contextmanager
def own_server(workspace: Workspace, port: int) -> Iterator[None]:
    """Before Prefect is imported. The sweeper ends it, once Prefect's client has sent its last logs."""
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
    with _starting(workspace, ["prefect", "server", "start", "--ui"], port, settings, "prefect-server"):
        pass
    try:
        write_atomic(workspace.served_at, os.environ["PREFECT_API_URL"].encode())
        yield
    finally:
        workspace.served_at.unlink(missing_ok=True)


@contextmanager
def starting_temporary_server(workspace: Workspace) -> "Iterator[subprocess.Popen[bytes]]":
    """It answers after the block, which can import Prefect meanwhile. The sweeper ends it.

    Prefect's own way to start one does those two things in turn.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["uvicorn", "--factory", "prefect.server.api.server:create_app", "--log-level", "error"]
    settings = {"PREFECT_SERVER_UI_ENABLED": "false", "PREFECT__SERVER_EPHEMERAL": "1"}
    with _starting(workspace, command, port, settings, "prefect-temporary") as server:
        yield server


@contextmanager
def shared_server(workspace: Workspace) -> Iterator[None]:
    """One temporary server for all the commands that this process starts meanwhile. Each is spared some ten seconds."""
    if os.environ.get("PREFECT_API_URL"):
        yield
        return
    sweep_at_exit()
    with starting_temporary_server(workspace) as server:
        pass
    try:
        yield
    finally:
        del os.environ["PREFECT_API_URL"]
        server.terminate()
        server.wait()


@contextmanager
def _starting(
    workspace: Workspace, module: list[str], port: int, settings: dict[str, str], log_name: str
) -> "Iterator[subprocess.Popen[bytes]]":
    address, log = f"http://127.0.0.1:{port}/api", workspace.log(log_name)
    os.environ["PREFECT_API_URL"] = address
    with workspace.lock("server"), log.open("wb") as output:  # Two servers must not set up one database at once.
        # In a session of its own, so that it outlives a Ctrl-C and records how the runs ended.
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", *module, "--host", "127.0.0.1", "--port", str(port)],
            env={"PREFECT_HOME": str(workspace.state / "prefect"), **settings, **os.environ},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        deadline = time.monotonic() + _START_S
        yield server
        while not answers(address):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SimgateError(f"The Prefect server did not start. See {log}.")
            time.sleep(0.1)
