"""Run a flow once, from a command."""

import os

from simgate.errors import SimgateError, describe
from simgate.evidence.decisions import Recorded
from simgate.terminal import note
from simgate.workspace import Workspace

from .environment import configure_prefect


def run_nightly(workspace: Workspace, candidate: str | None, engine: str | None) -> Recorded:
    address = os.environ.get("PREFECT_API_URL")
    note("Joining the Prefect server in PREFECT_API_URL" if address else "Starting a temporary Prefect server")
    with workspace.lock("server"):  # Two temporary servers must not set up one database at once.
        configure_prefect(workspace)
        from prefect import get_client

        from .nightly import nightly

        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise SimgateError(f"The Prefect server does not answer: {describe(error)}")
    return nightly(str(workspace.root), candidate, engine)
