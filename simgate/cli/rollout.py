"""simgate rollout"""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.cli.run import EngineOption
from simgate.workspace.folder import WorkspaceFolder


def rollout(
    checkpoint: Annotated[str | None, typer.Option(metavar="C", help="Default: the candidate.")] = None,
    scenario: Annotated[
        list[str] | None, typer.Option(metavar="S", help="Default: the whole suite. May be repeated.")
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1_000_000, help="In each scenario. Default: the gate's most.")
    ] = None,
    engine: EngineOption = None,
    workers: Annotated[int | None, typer.Option(metavar="N", min=1, max=1024, help="Processes.")] = None,
    batch: Annotated[int | None, typer.Option(metavar="N", min=1, max=65536, help="Environments in a worker.")] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the episode store.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a row for each episode, as .csv or .parquet.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run episodes alone, with no verdict."""
    from simgate.commands import rollout as commands

    show(
        as_json,
        commands.rollout(
            WorkspaceFolder.find(),
            checkpoint=checkpoint,
            scenarios=scenario,
            episodes=episodes,
            engine=engine,
            workers=workers,
            batch=batch,
            no_cache=no_cache,
            out=out,
        ),
    )
