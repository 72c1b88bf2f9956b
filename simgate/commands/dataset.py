"""What `simgate dataset` does."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simgate.commands.layout import table
from simgate.commands.options import assigned, listed
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import count, printable, some
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.datasets.recipe import Recipe

_FLAGS = {"scenarios": "scenario", "real.path": "real", "real.cameras": "real-camera"}


def export(
    workspace: WorkspaceFolder,
    *,
    name: str | None = None,
    scenarios: list[str] | None = None,
    failed: str | None = None,
    task: str | None = None,
    checkpoint: str | None = None,
    expert: str | None = None,
    drive: str | None = None,
    episodes: int | None = None,
    edge: float | None = None,
    pairs: str | None = None,
    only_good: bool = False,
    observations: str | list[str] | None = None,
    images: str | list[str] | None = None,
    lossy: bool = False,
    coco_every: int | None = None,
    prompt: str | None = None,
    real: Path | None = None,
    real_share: float | None = None,
    real_units: str | None = None,
    real_in_order: bool = False,
    real_camera: list[str] | None = None,
    seed: int | None = None,
    engine: str | None = None,
    replace: bool = False,
) -> CommandOutput:
    """Roll out an expert or a checkpoint, and write a LeRobot dataset that DVC keeps."""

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
        **{"scenarios": scenarios, "failed": failed, "task": task, "checkpoint": checkpoint, "drive": drive},
        "expert": from_root(Path(expert)) if expert and "/" in expert else expert,
        **{"episodes": episodes, "edge": edge, "pairs": pairs, "only_good": only_good, "seed": seed, "engine": engine},
        **{"observations": listed(observations), "images": listed(images), "lossy": lossy, "coco_every": coco_every},
        **{"prompt": prompt, "real": _given(mixed)},
    }
    return _make(workspace, name, _recipe(workspace, name, "episodes", _given(stated)), replace)


def randomise(
    workspace: WorkspaceFolder,
    *,
    name: str | None = None,
    scenarios: list[str] | None = None,
    failed: str | None = None,
    task: str | None = None,
    checkpoint: str | None = None,
    draws: int | None = None,
    edge: float | None = None,
    observations: str | list[str] | None = None,
    seed: int | None = None,
    engine: str | None = None,
    replace: bool = False,
) -> CommandOutput:
    """Write scenarios as the domain randomisation of a training environment."""

    stated = {"scenarios": scenarios, "failed": failed, "task": task, "checkpoint": checkpoint, "episodes": draws}
    more = {"edge": edge, "observations": listed(observations), "seed": seed, "engine": engine}
    return _make(workspace, name, _recipe(workspace, name, "randomisation", _given(stated | more)), replace)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not False and value not in (None, [], {})}


def _recipe(workspace: WorkspaceFolder, name: str | None, kind: str, stated: dict[str, Any]) -> "tuple[Recipe, bool]":
    """And whether it comes from the options."""
    from pydantic import ValidationError

    from simgate.datasets.recipe import Recipe, read_recipe, recipe_path
    from simgate.workspace.documents import explain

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


def _make(workspace: WorkspaceFolder, name: str | None, recipe: "tuple[Recipe, bool]", replace: bool) -> CommandOutput:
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
    return CommandOutput(document, map(printable, lines))


def list_datasets(workspace: WorkspaceFolder) -> CommandOutput:
    """List every version that has a card."""
    from simgate.datasets.folder import CARD
    from simgate.evidence.cards import read_cards

    found = []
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
    return CommandOutput(
        {"datasets": found}, lines if found else ["There is none yet. `simgate dataset export` makes one."]
    )
