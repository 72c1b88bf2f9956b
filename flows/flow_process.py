"""The process in which Prefect runs one flow for a command. Each step of the flow is done by the command.

Usage: python -m simgate.flows.flow_process FLOW SOCKET

Importing Prefect takes about as long as importing the library and DVC, so the two processes do that side by side.
`once.py` has the command's end of the socket.
"""

import gc
import os
import pkgutil
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from simgate.errors import SimgateError, describe_error

from .environment import SERVER_START_S, check_server, log_to_file, server_is_up
from .steps import StartSignal, using_steps
from .temporary_server import fork_server


class RemoteSteps:
    """A proxy for the steps of a flow. A call is sent to the command, and returns or raises as it did there."""

    def __init__(self, command: Connection) -> None:
        self._command = command

    def __getattr__(self, step: str) -> Callable[..., Any]:
        def call(*arguments: object) -> Any:
            try:
                self._command.send((step, arguments))
                answer = self._command.recv()
            except (EOFError, OSError):
                raise KeyboardInterrupt from None  # The command was stopped, and Prefect records a crash.
            if isinstance(answer, Exception):
                raise answer
            return answer

        return call


def run_flow(name: str, command: Connection) -> None:
    """Run a flow, and then send the command None, or else the error that ended the flow."""
    gc.disable()  # A quarter of the import's time would go into collecting.
    flow = pkgutil.resolve_name(f"{__package__}.{name}:{name}")
    flow.serialize_parameters = dict  # They are plain values, and Prefect would import FastAPI to find that out.
    gc.freeze()
    gc.enable()
    start: StartSignal = command.recv()
    try:
        if start.server_socket is not None:
            fork_server(start.server_socket, start.server_log, command)
            if not server_is_up(os.environ["PREFECT_API_URL"], SERVER_START_S):
                raise SimgateError(f"The Prefect server did not start. See {start.server_log}.")
        log_to_file(start.log)
        with using_steps(RemoteSteps(command)):
            try:
                flow(**start.parameters)
            except RuntimeError:  # That is how Prefect says that it has not reached the server.
                check_server()
                raise
    except Exception as error:
        command.send(SimgateError(describe_error(error)))
    else:
        command.send(None)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):  # The command has ended, and has said why.
        run_flow(sys.argv[1], Connection(int(sys.argv[2])))
    gc.freeze()  # A last collection takes tenths of a second.
