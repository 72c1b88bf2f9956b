"""simgate tasks"""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def tasks(
    name: Annotated[str | None, typer.Argument(metavar="[TASK]", help="Show what this one offers.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the tasks, or show one's observations, action and faults."""
    from simgate.commands import tasks as commands

    show(as_json, commands.tasks(WorkspaceFolder.find(), name))
