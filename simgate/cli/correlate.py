"""simgate correlate"""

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
            help="With the columns task, policy, real_success and sim_success. Default: the workspace's own results.",
        ),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the calibration: .png, .svg or .pdf.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well the simulator predicts real trials, and say where the two part."""
    from simgate.commands import correlate as commands

    show(as_json, commands.correlate(WorkspaceFolder.around(ours=True), table, plot=plot))
