"""simgate serve"""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def serve(
    port: Annotated[
        int, typer.Option(metavar="N", min=1, max=65535, help="For its own Prefect server, on loopback.")
    ] = 4200,
    as_json: AsJson = False,
) -> None:
    """Run unattended: gate every night, and turn what reaches the inbox into scenarios."""
    from simgate.commands import serve as commands

    commands.serve(WorkspaceFolder.find(), port=port, on_ready=lambda answer: show(as_json, answer))
