"""The command `simgate identify`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.ingest import SetOption, SourceOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def identify(
    log: Annotated[
        str | None,
        typer.Argument(metavar="[LOG]", help="A log's file, folder or s3:// address. Default: the latest ingested."),
    ] = None,
    source: SourceOption = None,
    assignments: SetOption = None,
    robot: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Measure only this robot. It also names the robot of a log that names none."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The plot of the fit to write: .png, .svg or .pdf.")
    ] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Save the fit in robots/, for scenarios to use.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure how a robot's joints follow their commands.

    Fits each joint's lag, gain, offset, backlash and noise to logs of the real robot. With a LOG, it needs no
    workspace. In one, it measures legs and other loaded joints too, by replaying the policy's actions in the task's
    model.
    """
    from simgate.commands import identify as commands

    workspace = WorkspaceFolder.containing(must_run_simgate=True)
    output = commands.identify(workspace, log, source=source, assignments=assignments, robot=robot, plot=plot, pin=pin)
    show(as_json, output)
