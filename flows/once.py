"""Run a flow once, from a command."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from simgate.errors import SimgateError, describe
from simgate.evidence.recording import Recorded
from simgate.terminal import note
from simgate.workspace import Workspace

from .environment import configure_prefect

if TYPE_CHECKING:
    from .incidents import Expanded


def run_nightly(workspace: Workspace, candidate: str | None, engine: str | None) -> Recorded:
    _connect(workspace)
    from .nightly import nightly

    return nightly(str(workspace.root), candidate, engine)


def run_incidents(workspace: Workspace, names: Sequence[str], engine: str | None) -> "list[Expanded]":
    _connect(workspace)
    from .incidents import incidents

    return incidents(str(workspace.root), names, engine)


def _connect(workspace: Workspace) -> None:
    address = os.environ.get("PREFECT_API_URL")
    note("Joining the Prefect server in PREFECT_API_URL" if address else "Starting a temporary Prefect server")
    with workspace.lock("server"):  # Two temporary servers must not set up one database at once.
        configure_prefect(workspace)
        from prefect import get_client

        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise SimgateError(f"The Prefect server does not answer: {describe(error)}")
