"""Run a flow once, from a command."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from simgate.evidence.recording import Recorded
from simgate.orphans import sweep_at_exit
from simgate.terminal import note
from simgate.workspace import Workspace

from .environment import check_server, configure_prefect, served_address

if TYPE_CHECKING:
    from .incidents import Expanded


def run_nightly(workspace: Workspace, candidate: str | None, engine: str | None) -> Recorded:
    _connect(workspace)
    from .gate import gate

    return gate(str(workspace.root), candidate, engine)


def run_incidents(workspace: Workspace, names: Sequence[str], engine: str | None) -> "list[Expanded]":
    _connect(workspace)
    from .incidents import incidents

    return incidents(str(workspace.root), names, engine)


def _connect(workspace: Workspace) -> None:
    sweep_at_exit()
    if os.environ.get("PREFECT_API_URL"):
        note("Joining the Prefect server in PREFECT_API_URL")
    elif address := served_address(workspace):
        note("Joining the Prefect server of `simgate serve`")
        os.environ["PREFECT_API_URL"] = address
    else:
        note("Starting a temporary Prefect server")
    with workspace.lock("server"):  # Two temporary servers must not set up one database at once.
        configure_prefect(workspace)
        check_server()
