"""simgate dataset"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simgate.cli import coverage
from simgate.cli.options import assigned, listed
from simgate.cli.output import AsJson, answer, table
from simgate.cli.run import EngineOption
from simgate.errors import InputError
from simgate.text import count, printable, some

if TYPE_CHECKING:
    from simgate.datasets.recipe import Recipe
    from simgate.workspace import Workspace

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
_FLAGS = {"scenarios": "scenario", "real.path": "real", "real.cameras": "real-camera"}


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
    from simgate.workspace import Workspace

    workspace = Workspace.find()

    def from_root(path: Path) -> str:
        label = workspace.label(path.resolve())
        return label if "/" in label else f"./{label}"

    mixed = {
        "path": real and from_root(real),
        "share": real_share,
        "units": assigned(listed(real_units), "--real-units"),
        "in_order": real_in_order,
        "cameras": assigned(real_camera or [], "--real-camera"),
    }
    stated = {
        **{"scenarios": scenario, "failed": failed, "task": task, "checkpoint": checkpoint, "drive": drive},
        "expert": from_root(Path(expert)) if expert and "/" in expert else expert,
        **{"episodes": episodes, "edge": edge, "pairs": pairs, "only_good": only_good, "seed": seed, "engine": engine},
        **{"observations": listed(observations), "images": listed(images), "lossy": lossy, "coco_every": coco_every},
        **{"prompt": prompt, "real": _given(mixed)},
    }
    _make(workspace, name, _recipe(workspace, name, "episodes", _given(stated)), replace, as_json)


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
    from simgate.workspace import Workspace

    stated = {"scenarios": scenario, "failed": failed, "task": task, "checkpoint": checkpoint, "episodes": draws}
    more = {"edge": edge, "observations": listed(observations), "seed": seed, "engine": engine}
    workspace = Workspace.find()
    _make(workspace, name, _recipe(workspace, name, "randomisation", _given(stated | more)), replace, as_json)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not False and value not in (None, [], {})}


def _recipe(workspace: "Workspace", name: str | None, kind: str, stated: dict[str, Any]) -> "tuple[Recipe, bool]":
    """And whether it comes from the options."""
    from pydantic import ValidationError

    from simgate.datasets.recipe import Recipe, read_recipe, recipe_path
    from simgate.documents import explain

    if name and recipe_path(workspace, name).is_file() and not stated:
        if (recipe := read_recipe(workspace, name)).kind != kind:
            raise InputError(f"{name} is a dataset of the kind `{recipe.kind}`, which this command does not make.")
        return recipe, False
    try:
        return Recipe.model_validate({"kind": kind} | ({} if kind == "episodes" else {"episodes": 4096}) | stated), True
    except ValidationError as invalid:
        keys, message = next(explain(invalid))
        key = ".".join(one for one in keys if isinstance(one, str))
        flag = "draws" if key == "episodes" != kind else _FLAGS.get(key, key.replace(".", "-").replace("_", "-"))
        raise InputError(
            f"--{flag}: {message.replace('this key is required', 'real data needs --real and --real-share')}"
        ) from invalid


def _make(
    workspace: "Workspace", name: str | None, recipe: "tuple[Recipe, bool]", replace: bool, as_json: bool
) -> None:
    from simgate.datasets import page
    from simgate.datasets.making import make_dataset
    from simgate.datasets.versioning import keep_in_dvc

    started = time.monotonic()
    made = make_dataset(workspace, name, recipe[0], replace, keep_recipe=recipe[1])
    card, md5 = made.card, keep_in_dvc(workspace, made)
    document = {
        "path": str(made.folder),
        "dataset": made.id,
        **card.model_dump(mode="json", include={"name", "task", "episodes", "frames", "scenarios", "real", "left_out"}),
        "incidents": card.incidents,
        "observations": list(made.plan.observations),
        "new": made.is_new,
        "dvc": md5,
        "wall_s": time.monotonic() - started,
    }
    edgeless = [one.id for one in card.scenarios if one.edge and not one.counts.on_edge]
    size = f", {count(card.frames, 'frame')}" * bool(card.frames)
    lines = [
        *table(*page.rows_of(card)),
        *(f"{one.id}: {one.edge}" for one in card.scenarios if one.counts.on_edge),
        *[f"{card.checkpoint and card.checkpoint.name} shows no edge in {some(edgeless)}, so those draws are plain."]
        * bool(edgeless),
        *page.summary(card),
        f"A learner takes: {','.join(made.plan.observations)}",
        f"{made.id}{size}: {made.folder}{'' if made.is_new else ', which was up to date'}",
    ]
    answer(as_json, document, map(printable, lines))


@app.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """List every version that has a card."""
    from simgate.datasets.folder import CARD
    from simgate.evidence.cards import read_cards
    from simgate.workspace import Workspace

    workspace, found = Workspace.find(), []
    for name, card in read_cards(workspace).items():
        own = workspace.datasets / card.name / CARD
        here = own.is_file() and own.read_bytes() == (workspace.cards / f"{name}.json").read_bytes()
        facts = card.model_dump(mode="json", include={"kind", "task", "episodes", "frames"})
        scenarios, path = [one.id for one in card.used], workspace.label(own.parents[1]) if here else card.source
        found.append(
            {"dataset": name, **facts, "scenarios": scenarios, "incidents": card.incidents, "path": path or None}
        )
    rows = [
        (one["dataset"], one["kind"], one["episodes"], one["frames"], some(one["scenarios"], 3), one["path"] or "")
        for one in found
    ]
    lines = table(("dataset", "kind", "episodes", "frames", "scenarios", "path"), rows)
    answer(as_json, {"datasets": found}, lines if found else ["There is none yet. `simgate dataset export` makes one."])


app.command()(coverage.compare)
