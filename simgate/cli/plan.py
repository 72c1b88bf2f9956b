"""simgate plan"""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def plan(
    candidate: Annotated[str | None, typer.Option(metavar="C", help="Default: the last decision's.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The sheet, as .csv. Default: below plans/.")] = None,
    validate: Annotated[
        bool,
        typer.Option(
            "--validate", help="Put the other checkpoints' trials on the sheet too, for the simulator's level."
        ),
    ] = False,
    assume: Annotated[
        float | None,
        typer.Option(metavar="X", min=0, max=1, help="The true rate. Default: what the evidence suggests."),
    ] = None,
    most: Annotated[
        int, typer.Option(metavar="N", min=1, max=2000, help="The most trials in a stratum to consider.")
    ] = 200,
    sessions: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="Spread the trials over so many robots and days.")
    ] = 10,
    as_json: AsJson = False,
) -> None:
    """Say which trials would settle a verdict, and write their sheet."""
    from simgate.commands import plan as commands

    show(
        as_json,
        commands.plan(
            WorkspaceFolder.find(),
            candidate=candidate,
            out=out,
            validate=validate,
            assume=assume,
            most=most,
            sessions=sessions,
        ),
    )
