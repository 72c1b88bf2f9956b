"""The command `simgate plan`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def plan(
    candidate: Annotated[
        str | None, typer.Option(metavar="C", help="The checkpoint to plan for. Default: that of the last decision.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The .csv sheet to write. Default: a file in plans/.")
    ] = None,
    validate: Annotated[
        bool,
        typer.Option("--validate", help="Add the trials of other checkpoints that could raise the simulator's level."),
    ] = False,
    assume: Annotated[
        float | None,
        typer.Option(metavar="X", min=0, max=1, help="The true rate to assume. Default: what the evidence suggests."),
    ] = None,
    most: Annotated[
        int, typer.Option(metavar="N", min=1, max=2000, help="The most trials to consider in one stratum.")
    ] = 200,
    sessions: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=1000, help="Spread the trials over N sessions, each on another robot or day."
        ),
    ] = 10,
    as_json: AsJson = False,
) -> None:
    """Plan the real trials that would settle a verdict.

    Starts from the candidate's last decision, and writes a sheet of trials. Run them on the robot, fill in the results,
    and give the sheet to `simgate ingest`.
    """
    from simgate.commands import plan as commands

    output = commands.plan(
        WorkspaceFolder.find(),
        candidate=candidate,
        out=out,
        validate=validate,
        assume=assume,
        most=most,
        sessions=sessions,
    )
    show(as_json, output)
