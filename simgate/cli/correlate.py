"""The command `simgate correlate`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def correlate(
    table: Annotated[
        Path | None,
        typer.Argument(
            metavar="[TABLE]",
            help="A table with the columns task, policy, real_success and sim_success. "
            "Default: the workspace's trials and episodes.",
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Plot simulated against real results in this .png, .svg or .pdf file."),
    ] = None,
    family: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="Judge the TABLE's tasks that match this together, as a family. It can be repeated. "
            "Default: the workspace's gate.families.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well simulation predicts real trials.

    Also says where the two disagree. With a TABLE, it needs no workspace.
    """
    from simgate.commands import correlate as commands

    workspace = WorkspaceFolder.containing(must_run_simgate=True)
    show(as_json, commands.correlate(workspace, table, plot=plot, family=family or ()))
