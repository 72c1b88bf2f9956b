"""The command `simgate rollout`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.options import CheckpointOption, EngineOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def rollout(
    checkpoint: CheckpointOption = None,
    scenario: Annotated[
        list[str] | None,
        typer.Option(metavar="S", help="A scenario to run. May be repeated. Default: the whole suite."),
    ] = None,
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="T",
            help="A task, a binding of many or a glob pattern. May be repeated. Default: all of the checkpoint's.",
        ),
    ] = None,
    episodes: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=1_000_000, help="Episodes in each scenario. Default: the most that the gate runs."
        ),
    ] = None,
    engine: EngineOption = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1024, help="Worker processes. Default: as in params.yaml.")
    ] = None,
    batch: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=65536, help="Environments in each worker. Default: as in params.yaml."),
    ] = None,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Neither reuse stored episodes nor store new ones.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a row for each episode to this .csv or .parquet file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a checkpoint in simulation, with no verdict.

    Prints the successes and violations in each scenario, on the seeds that the gate would use. No decision is recorded,
    so you can explore freely.
    """
    from simgate.commands import rollout as commands

    output = commands.rollout(
        WorkspaceFolder.find(),
        checkpoint=checkpoint,
        scenarios=scenario,
        tasks=task,
        episodes=episodes,
        engine=engine,
        workers=workers,
        batch=batch,
        no_cache=no_cache,
        out=out,
    )
    show(as_json, output)
