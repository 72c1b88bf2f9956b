"""The command `simgate sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.options import CheckpointOption, EngineOption, SetFaultOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def sweep(
    swept: Annotated[
        list[str],
        typer.Argument(
            metavar="FAULT[@TARGET].QUANTITY[=LOW:HIGH]...",
            help="What to vary: a fault's quantity, or a task parameter's name. "
            "Give one for a curve, or two for a map. Default range: the plausible one.",
        ),
    ],
    checkpoint: CheckpointOption = None,
    scenario: Annotated[
        str | None, typer.Option(metavar="S", help="Sweep on top of this scenario. Default: no other fault.")
    ] = None,
    assignments: SetFaultOption = None,
    steps: Annotated[
        int | None,
        typer.Option(metavar="N", min=2, max=101, help="Values to try along each axis. Default: 11, or 7 for a map."),
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Episodes at each point. Default: 64, or 24 for a map.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="The success rate below which it is broken. Default: the scenario's or the suite's."
        ),
    ] = None,
    safe: Annotated[bool, typer.Option("--safe", help="Count a success with a violation as a failure.")] = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The plot to write: .png, .svg or .pdf. Default: a file in .simgate/plots."),
    ] = None,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Find how strong a fault must be to break a checkpoint.

    Runs episodes at a range of the fault's strengths, and plots the success rate. No decision is recorded.
    """
    from simgate.commands import sweep as commands

    output = commands.sweep(
        WorkspaceFolder.find(),
        swept,
        checkpoint=checkpoint,
        scenario=scenario,
        assignments=assignments,
        steps=steps,
        episodes=episodes,
        threshold=threshold,
        safe=safe,
        plot=plot,
        engine=engine,
    )
    show(as_json, output)
