"""Run a flow once, from a command."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from simgate.evidence.recording import Recorded
from simgate.orphans import sweep_at_exit
from simgate.terminal import note
from simgate.workspace import Workspace

from .environment import check_server, configure_prefect, served_address
from .server import starting_temporary_server

if TYPE_CHECKING:
    from .incidents import Expanded


def run_nightly(workspace: Workspace, candidate: str | None, engine: str | None) -> Recorded:
    with _connecting(workspace):
        from .gate import gate

    return gate(str(workspace.root), candidate, engine)


def run_incidents(workspace: Workspace, names: Sequence[str], engine: str | None) -> "list[Expanded]":
    with _connecting(workspace):
        from .incidents import incidents

    return incidents(str(workspace.root), names, engine)


@contextmanager
def _connecting(workspace: Workspace) -> Iterator[None]:
    sweep_at_exit()
    starting: AbstractContextManager[object] = nullcontext()
    if os.environ.get("PREFECT_API_URL"):
        note("Joining the Prefect server in PREFECT_API_URL")
    elif address := served_address(workspace):
        note("Joining the Prefect server of `simgate serve`")
        os.environ["PREFECT_API_URL"] = address
    else:
        note("Starting a temporary Prefect server")
        starting = starting_temporary_server(workspace)
    with starting:
        configure_prefect(workspace)
        yield
    check_server()
