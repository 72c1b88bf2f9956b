"""The command `simgate search`."""

from typing import Annotated

import typer

from simgate.cli.options import CheckpointOption, EngineOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def search(
    task: Annotated[
        str | None, typer.Option(metavar="T", help="The task to search. Default: each of the checkpoint's.")
    ] = None,
    checkpoint: CheckpointOption = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="B", help="The checkpoint to compare with, or `none`. Default: the baseline.")
    ] = None,
    episodes: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The most episodes to run, all counted. Default: `search.episodes`."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Another seed gives another search.")] = 0,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Look for failures that nobody has reported.

    Tries the plausible faults and parameters, alone and together. Each failure is reduced to its mildest faults,
    confirmed on fresh seeds, and written to proposals/search/. No decision is recorded.
    """
    from simgate.commands import search as commands

    output = commands.search(
        WorkspaceFolder.find(),
        task=task,
        checkpoint=checkpoint,
        baseline=baseline,
        episodes=episodes,
        seed=seed,
        engine=engine,
    )
    show(as_json, output)
