"""simgate expand"""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.cli.run import EngineOption
from simgate.workspace.folder import WorkspaceFolder


def expand(
    incidents: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INCIDENT...]", help="Default: the open ones that have no scenario and no finding."),
    ] = None,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Find the faults that reproduce incidents, and propose scenarios for them."""
    from simgate.commands import expand as commands

    show(as_json, commands.expand(WorkspaceFolder.find(), incidents, engine=engine))
