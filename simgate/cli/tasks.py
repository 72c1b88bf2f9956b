"""The command `simgate tasks`."""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def tasks(
    name: Annotated[str | None, typer.Argument(metavar="[TASK]", help="The task to describe.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the tasks and plug-ins, or describe one task.

    For one task, shows its observations, action, parameters, metrics and monitors, and the faults that it supports.
    """
    from simgate.commands import tasks as commands

    show(as_json, commands.tasks(WorkspaceFolder.find(), name))
