"""simgate sweep"""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.cli.run import EngineOption
from simgate.workspace.folder import WorkspaceFolder

CheckpointOption = Annotated[str | None, typer.Option(metavar="C", help="Default: the candidate.")]
DialsOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FAULT.QUANTITY=VALUE", help="Add or change a fault. May be repeated."),
]


def sweep(
    swept: Annotated[
        list[str],
        typer.Argument(
            metavar="FAULT[@TARGET].QUANTITY[=LOW:HIGH]...",
            help="Or a parameter's name. One for a curve, or two for a map. Default range: the plausible one.",
        ),
    ],
    checkpoint: CheckpointOption = None,
    scenario: Annotated[
        str | None, typer.Option(metavar="S", help="On top of this one. Default: no other fault.")
    ] = None,
    dials: DialsOption = None,
    steps: Annotated[int | None, typer.Option(metavar="N", min=2, max=101, help="Default: 11, or 7 for a map.")] = None,
    episodes: Annotated[int | None, typer.Option(metavar="N", min=1, help="At each. Default: 64, or 24.")] = None,
    threshold: Annotated[float | None, typer.Option(min=0, max=1, help="Default: the one for success.")] = None,
    safe: Annotated[bool, typer.Option("--safe", help="A success with a violation counts as a failure.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to draw it: .png, .svg or .pdf.")] = None,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Draw success against a fault's strength, and find where the checkpoint breaks."""
    from simgate.commands import sweep as commands

    show(
        as_json,
        commands.sweep(
            WorkspaceFolder.find(),
            swept,
            checkpoint=checkpoint,
            scenario=scenario,
            assignments=dials,
            steps=steps,
            episodes=episodes,
            threshold=threshold,
            safe=safe,
            plot=plot,
            engine=engine,
        ),
    )
