"""Run a flow once, from a command. Prefect runs the flow in a second process, and this one does its steps."""

import importlib
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from simgate.errors import SimgateError, describe_error
from simgate.system.invocation import Invocation
from simgate.system.orphans import sweep_at_exit
from simgate.system.terminal import note, underway
from simgate.workspace.folder import WorkspaceFolder

from . import temporary_server
from .environment import prefect_home, server_is_up
from .steps import StartSignal

if TYPE_CHECKING:
    from simgate.evidence.recording import RecordedDecision

    from .incident_run import ExpandedGroup

_WIND_DOWN_S = 30
_GATE_IMPORTS = (
    "simgate.stages.ingest",
    "simgate.stages.prepare",
    "simgate.stages.scenarios",
    "simgate.stages.rollout",
    "simgate.stages.correlate",
    "simgate.stages.report",
    "matplotlib.figure",
)
_INCIDENT_IMPORTS = ("simgate.search.expansion", "simgate.report.log_plot")
"""What the steps are likely to need, in order. It is imported while this process would only wait for Prefect."""


def run_nightly(
    workspace: WorkspaceFolder, invocation: Invocation, check_input: Callable[[], None]
) -> "RecordedDecision":
    """Gate one checkpoint. `check_input` raises on bad input, and is called before any flow or server starts."""
    with _flow_process(workspace, "gate") as flow:
        check_input()
        flow.start(candidate=invocation.candidate, engine=invocation.engine)
        from .gate_run import gate_run

        with gate_run(workspace, invocation) as steps:
            flow.do_steps(steps, _GATE_IMPORTS)
    return steps.recorded


def run_incidents(
    workspace: WorkspaceFolder, names: Sequence[str], engine: str | None, check_input: Callable[[], None]
) -> "list[ExpandedGroup]":
    """Search for scenarios that reproduce incidents. `check_input` is as `run_nightly` takes it."""
    with _flow_process(workspace, "incidents") as flow:
        check_input()
        flow.start(names=names, engine=engine)
        from .incident_run import incident_run

        with incident_run(workspace, names, engine) as steps:
            flow.do_steps(steps, _INCIDENT_IMPORTS)
    return steps.results()


class _FlowProcess:
    """The command's end of `flow_process.py`. The process begins to import Prefect at once."""

    def __init__(self, workspace: WorkspaceFolder, flow: str) -> None:
        self._workspace = workspace
        self._is_running = False
        self._server_socket: int | None = None
        environment = os.environ | {"PREFECT_HOME": str(prefect_home(workspace.state))}
        command_end, flow_end = socket.socketpair()
        sockets = [flow_end]
        if os.environ.get("PREFECT_API_URL"):
            self._greeting = "Joining the Prefect server in PREFECT_API_URL"
        elif _is_served(workspace):
            self._greeting = "Joining the Prefect server of `simgate serve`"
            environment["PREFECT_API_URL"] = workspace.prefect_url_file.read_text()
        else:
            self._greeting = "Starting a temporary Prefect server"
            listener = temporary_server.listen()
            environment |= temporary_server.settings(listener)
            self._server_socket = listener.fileno()
            sockets.append(listener)
        with workspace.log("flow").open("wb") as output:
            # In a session of its own, so that it outlives a Ctrl-C and records how the run ended.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.flow_process", flow, str(flow_end.fileno())],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[handed.fileno() for handed in sockets],
                start_new_session=True,
            )
        for handed in sockets:
            handed.close()
        self._connection = Connection(command_end.detach())

    def start(self, **parameters: object) -> None:
        """Have Prefect start the flow, and first a server if there is none. This does not wait for either."""
        note(self._greeting)
        workspace = self._workspace
        self._is_running = True
        self._send(
            StartSignal(
                parameters={"root": str(workspace.root), **parameters},
                log=workspace.log("prefect"),
                server_log=workspace.log("prefect-temporary"),
                server_socket=self._server_socket,
            )
        )

    def do_steps(self, steps: object, likely_imports: Sequence[str]) -> None:
        """Do each step that the flow asks for, until it ends. The error of a failed step is raised as it was."""
        with underway("Prefect"):
            if not self._server_socket:
                likely_imports = likely_imports[:1]  # A server that is already up leaves time for the first alone.
            for module in likely_imports:
                if not self._connection.poll():
                    importlib.import_module(module)
            request = self._receive()
        failure: Exception | None = None
        while isinstance(request, tuple):
            step, arguments = request
            try:
                answer = getattr(steps, step)(*arguments)
            except Exception as error:
                failure = error
                answer = SimgateError(describe_error(error))
            self._send(answer)
            request = self._receive()
        if isinstance(request, Exception):
            raise failure or request

    def close(self) -> None:
        """Give Prefect the time to send its last logs, and to record a run that was stopped."""
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_WIND_DOWN_S if self._is_running else 0)
        self._process.kill()
        self._process.wait()

    def _send(self, message: object) -> None:
        with suppress(ConnectionError):  # The process has ended, which `_receive` then reports.
            self._connection.send(message)

    def _receive(self) -> object:
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError) as error:
            raise SimgateError(f"Prefect's process ended early. See {self._workspace.log('flow')}.") from error


@contextmanager
def _flow_process(workspace: WorkspaceFolder, flow: str) -> Iterator[_FlowProcess]:
    sweep_at_exit()
    process = _FlowProcess(workspace, flow)
    try:
        yield process
    finally:
        process.close()


def _is_served(workspace: WorkspaceFolder) -> bool:
    """Say whether the server that `simgate serve` has started here is running."""
    with suppress(FileNotFoundError):
        address = workspace.prefect_url_file.read_text()
        return workspace.is_locked("serve") and server_is_up(address)
    return False
