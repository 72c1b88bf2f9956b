"""simgate dataset"""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli import coverage
from simgate.cli.output import AsJson, show
from simgate.cli.run import EngineOption
from simgate.workspace.folder import WorkspaceFolder

app = typer.Typer(help="Training data from scenarios.", no_args_is_help=True)
Name = Annotated[str | None, typer.Option(help="Alone, it goes by the recipe of that name. Default: from the options.")]
Scenarios = Annotated[
    list[str] | None, typer.Option(metavar="S", help="Default: those for data, or else the suite. May be repeated.")
]
Failed = Annotated[str | None, typer.Option(metavar="DECISION", help="The scenarios that it failed. Or `last`.")]
Task = Annotated[str | None, typer.Option(metavar="T", help="Where there are several.")]
Edge = Annotated[
    float | None, typer.Option(metavar="X", help="The share drawn where the checkpoint starts to fail. Default: 0.5.")
]
Observations = Annotated[
    str | None, typer.Option(metavar="A,B", help="What the learner takes. Default: what the checkpoint does.")
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="For other draws under the same name.")]
Replace = Annotated[bool, typer.Option("--replace", help="Make a new version of a dataset that is there.")]


@app.command()
def export(
    name: Name = None,
    scenario: Scenarios = None,
    failed: Failed = None,
    task: Task = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="C", help="It drives, if it is named. Or `none`. Default: the candidate.")
    ] = None,
    expert: Annotated[
        str | None,
        typer.Option(
            metavar="E",
            help="A checkpoint or its folder, `scripted` or `none`. It sees the truth, and gives the actions.",
        ),
    ] = None,
    drive: Annotated[str | None, typer.Option(metavar="WHO", help="expert or checkpoint.")] = None,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", help="Synthetic ones, over all scenarios. Default: 500.")
    ] = None,
    edge: Edge = None,
    pairs: Annotated[
        str | None, typer.Option(metavar="FAULT", help="Give each episode a twin without it. Or `all`.")
    ] = None,
    only_good: Annotated[bool, typer.Option("--only-good", help="Leave out failures and violations.")] = False,
    observations: Observations = None,
    images: Annotated[str | None, typer.Option(metavar="A,B", help="Of rgb, depth, segmentation and boxes.")] = None,
    lossy: Annotated[bool, typer.Option("--lossy", help="Smaller videos, which a browser plays.")] = False,
    coco_every: Annotated[int | None, typer.Option(metavar="N", help="Frames for each COCO image. Default: 5.")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="The task in words.")] = None,
    real: Annotated[Path | None, typer.Option(metavar="DIR", help="A LeRobot dataset to mix in.")] = None,
    real_share: Annotated[float | None, typer.Option(metavar="X", help="Its share of all the episodes.")] = None,
    real_units: Annotated[
        str | None, typer.Option(metavar="A=rad,action=MODE", help="Where it does not state them.")
    ] = None,
    real_in_order: Annotated[
        bool, typer.Option("--real-in-order", help="Its values are ours, under other names.")
    ] = False,
    real_camera: Annotated[list[str] | None, typer.Option(metavar="OURS=THEIRS", help="May be repeated.")] = None,
    seed: Seed = None,
    engine: EngineOption = None,
    replace: Replace = False,
    as_json: AsJson = False,
) -> None:
    """Roll out an expert or a checkpoint, and write a LeRobot dataset that DVC keeps."""
    from simgate.commands import dataset as commands

    show(
        as_json,
        commands.export(
            WorkspaceFolder.find(),
            name=name,
            scenarios=scenario,
            failed=failed,
            task=task,
            checkpoint=checkpoint,
            expert=expert,
            drive=drive,
            episodes=episodes,
            edge=edge,
            pairs=pairs,
            only_good=only_good,
            observations=observations,
            images=images,
            lossy=lossy,
            coco_every=coco_every,
            prompt=prompt,
            real=real,
            real_share=real_share,
            real_units=real_units,
            real_in_order=real_in_order,
            real_camera=real_camera,
            seed=seed,
            engine=engine,
            replace=replace,
        ),
    )


@app.command()
def randomise(
    name: Name = None,
    scenario: Scenarios = None,
    failed: Failed = None,
    task: Task = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="C", help="Whose edge is sought. Default: the candidate.")
    ] = None,
    draws: Annotated[int | None, typer.Option(metavar="N", help="Sets of fault values. Default: 4,096.")] = None,
    edge: Edge = None,
    observations: Observations = None,
    seed: Seed = None,
    engine: EngineOption = None,
    replace: Replace = False,
    as_json: AsJson = False,
) -> None:
    """Write scenarios as the domain randomisation of a training environment."""
    from simgate.commands import dataset as commands

    show(
        as_json,
        commands.randomise(
            WorkspaceFolder.find(),
            name=name,
            scenarios=scenario,
            failed=failed,
            task=task,
            checkpoint=checkpoint,
            draws=draws,
            edge=edge,
            observations=observations,
            seed=seed,
            engine=engine,
            replace=replace,
        ),
    )


@app.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """List every version that has a card."""
    from simgate.commands import dataset as commands

    show(as_json, commands.list_datasets(WorkspaceFolder.find()))


app.command()(coverage.compare)
