"""A Prefect server on loopback that lasts for one command, or for one script of commands.

Usage: python -m simgate.flows.temporary_server SOCKET

Whoever starts it has opened its socket already, so a request that comes early just waits for it.
"""

import gc
import os
import socket
import sys
import traceback
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection
from pathlib import Path

from simgate.system.locks import file_lock


def listen() -> socket.socket:
    """Open a socket on a free port of loopback."""
    return socket.create_server(("127.0.0.1", 0))


def settings(listener: socket.socket) -> dict[str, str]:
    """Return the environment variables for a server on that socket. Prefect reads them when it is imported."""
    return {
        "PREFECT_API_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/api",
        "PREFECT__SERVER_EPHEMERAL": "1",
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",  # No flow of ours uses a block.
        "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    }


def fork_server(listener: int, log: Path, command: Connection) -> None:
    """Start the server from a process that has imported Prefect, and has no thread yet. The sweeper ends it."""
    if os.fork():
        os.close(listener)
        return
    try:
        command.close()
        with log.open("wb") as output:
            os.dup2(output.fileno(), sys.stdout.fileno())
            os.dup2(output.fileno(), sys.stderr.fileno())
        serve(listener)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def serve(listener: int) -> None:
    """Run Prefect's API on a listening socket, until the process is ended."""
    gc.disable()  # The start-up makes little garbage, and a quarter of its time would go into looking for some.
    import uvicorn
    from prefect.server.api.server import create_app

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            with set_up_lock(Path(os.environ["PREFECT_HOME"])):
                await super().startup(sockets)
            gc.freeze()
            gc.enable()

    Server(uvicorn.Config(create_app(), log_level="error")).run([socket.socket(fileno=listener)])


def set_up_lock(home: Path) -> AbstractContextManager[None]:
    """Return the lock that stops two servers from setting up one database at once."""
    return file_lock(home / "set-up.lock")


if __name__ == "__main__":
    serve(int(sys.argv[1]))
