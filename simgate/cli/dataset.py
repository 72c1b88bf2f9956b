"""The commands under `simgate dataset`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli import coverage
from simgate.cli.options import EngineOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder

app = typer.Typer(help="Make training data from scenarios.", no_args_is_help=True)

NameOption = Annotated[
    str | None,
    typer.Option(
        help="The dataset's name. With no other option, the saved recipe of that name is used. "
        "Default: a name made from the options."
    ),
]
ScenariosOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="S",
        help="A scenario to draw from. May be repeated. Default: those whose purpose is `data`, or else the suite.",
    ),
]
FailedOption = Annotated[
    str | None,
    typer.Option(metavar="DECISION", help="Use the scenarios that failed in this decision, given by id or as `last`."),
]
TaskOption = Annotated[str | None, typer.Option(metavar="T", help="The task, if there are several.")]
EdgeOption = Annotated[
    float | None,
    typer.Option(metavar="X", help="The share of draws near where the checkpoint starts to fail. Default: 0.5."),
]
ObservationsOption = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="The observations that the new policy will take. Default: the checkpoint's."),
]
SeedOption = Annotated[
    int | None, typer.Option(metavar="N", help="Change it for different draws under the same name. Default: 0.")
]
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Make a new version of an existing dataset.")]


@app.command()
def export(
    name: NameOption = None,
    scenario: ScenariosOption = None,
    failed: FailedOption = None,
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="T",
            help="A task, a binding of many or a glob pattern. May be repeated. "
            "Default: the tasks of the scenarios, or else all of the checkpoint's.",
        ),
    ] = None,
    checkpoint: Annotated[
        str | None,
        typer.Option(
            metavar="C",
            help="The checkpoint whose failures guide the draws, or `none`. If you name one, it also drives. "
            "Default: the candidate.",
        ),
    ] = None,
    expert: Annotated[
        str | None,
        typer.Option(
            metavar="E",
            help="The policy that sees the true observations and supplies the actions: a checkpoint, its folder, "
            "`scripted` for the task's expert, or `none`.",
        ),
    ] = None,
    drive: Annotated[
        str | None,
        typer.Option(
            metavar="WHO",
            help="Who controls the robot: `expert` or `checkpoint`. Default: the expert, unless --checkpoint is given.",
        ),
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", help="Synthetic episodes, over all scenarios. Default: 500.")
    ] = None,
    edge: EdgeOption = None,
    pairs: Annotated[
        str | None,
        typer.Option(metavar="FAULT", help="Give each episode a twin without this fault, or without `all` faults."),
    ] = None,
    only_good: Annotated[
        bool, typer.Option("--only-good", help="Leave out episodes that failed or had a violation.")
    ] = False,
    observations: ObservationsOption = None,
    images: Annotated[
        str | None, typer.Option(metavar="A,B", help="The images to record: any of rgb, depth, segmentation and boxes.")
    ] = None,
    lerobot: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="The version of LeRobot's format: `v3.0`, or `v2.1` for openpi and GR00T. Default: v3.0.",
        ),
    ] = None,
    lossy: Annotated[bool, typer.Option("--lossy", help="Write smaller, lossy videos that a browser plays.")] = False,
    coco_every: Annotated[
        int | None, typer.Option(metavar="N", help="Write one COCO image for every N frames. Default: 5.")
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="One text that labels every episode. Default: each episode's instruction."),
    ] = None,
    real: Annotated[Path | None, typer.Option(metavar="DIR", help="A LeRobot dataset of real data to mix in.")] = None,
    real_share: Annotated[
        float | None, typer.Option(metavar="X", help="The share of all episodes that are real. Needed with --real.")
    ] = None,
    real_units: Annotated[
        str | None,
        typer.Option(
            metavar="A=rad,action=MODE", help="The real dataset's units and action mode, if it does not state them."
        ),
    ] = None,
    real_in_order: Annotated[
        bool,
        typer.Option(
            "--real-in-order", help="Pair the real dataset's values with the synthetic ones by position, not by name."
        ),
    ] = False,
    real_camera: Annotated[
        list[str] | None,
        typer.Option(metavar="SYNTHETIC=REAL", help="Pair a synthetic camera with a real one. May be repeated."),
    ] = None,
    seed: SeedOption = None,
    engine: EngineOption = None,
    replace: ReplaceOption = False,
    as_json: AsJson = False,
) -> None:
    """Record episodes as a LeRobot dataset.

    Runs an expert or a checkpoint through scenarios, and versions the dataset with DVC.
    """
    from simgate.commands import dataset as commands

    output = commands.export(
        WorkspaceFolder.find(),
        name=name,
        scenarios=scenario,
        failed=failed,
        task=",".join(task or []),
        checkpoint=checkpoint,
        expert=expert,
        drive=drive,
        episodes=episodes,
        edge=edge,
        pairs=pairs,
        only_good=only_good,
        observations=observations,
        images=images,
        lerobot=lerobot,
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
    )
    show(as_json, output)


@app.command()
def randomise(
    name: NameOption = None,
    scenario: ScenariosOption = None,
    failed: FailedOption = None,
    task: TaskOption = None,
    checkpoint: Annotated[
        str | None,
        typer.Option(metavar="C", help="The checkpoint whose failures guide the draws. Default: the candidate."),
    ] = None,
    draws: Annotated[
        int | None, typer.Option(metavar="N", help="How many sets of fault values to draw. Default: 4,096.")
    ] = None,
    edge: EdgeOption = None,
    observations: ObservationsOption = None,
    seed: SeedOption = None,
    engine: EngineOption = None,
    replace: ReplaceOption = False,
    as_json: AsJson = False,
) -> None:
    """Write scenarios as a domain randomisation.

    Draws fault values from the scenarios, for a training environment to use in reinforcement learning.
    """
    from simgate.commands import dataset as commands

    output = commands.randomise(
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
    )
    show(as_json, output)


@app.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """List every recorded version of every dataset."""
    from simgate.commands import dataset as commands

    show(as_json, commands.list_datasets(WorkspaceFolder.find()))


app.command()(coverage.compare)
