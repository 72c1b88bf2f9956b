"""The command `simgate serve`."""

from functools import partial
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def serve(
    port: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=65535, help="The loopback port of the Prefect server that it starts."),
    ] = 4200,
    as_json: AsJson = False,
) -> None:
    """Run unattended, until it is stopped.

    Gates the candidate every night, and turns the incidents that reach the inbox into scenarios.
    """
    from simgate.commands import serve as commands

    commands.serve(WorkspaceFolder.find(), port=port, on_ready=partial(show, as_json))
