"""simgate identify"""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.ingest import SetOption, SourceOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def identify(
    log: Annotated[
        str | None,
        typer.Argument(metavar="[LOG]", help="A file, folder or s3:// address. Default: the latest logs taken in."),
    ] = None,
    source: SourceOption = None,
    assignments: SetOption = None,
    robot: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this robot, or the name of an unnamed one.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to draw the fit: .png, .svg or .pdf.")
    ] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Accept the fit into robots/, for scenarios to use.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure how each joint of a robot follows its commands."""
    from simgate.commands import identify as commands

    show(
        as_json,
        commands.identify(
            WorkspaceFolder.around(ours=True),
            log,
            source=source,
            assignments=assignments,
            robot=robot,
            plot=plot,
            pin=pin,
        ),
    )
