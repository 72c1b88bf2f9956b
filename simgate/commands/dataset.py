"""`simgate dataset`: make training data from scenarios, and list it."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simgate.commands.layout import table
from simgate.commands.options import parse_assignments, split_commas
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import count, printable, short_list
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.datasets.export import ExportedDataset
    from simgate.datasets.recipe import Recipe

_DEFAULT_DRAWS = 4096
_FLAG_BY_KEY = {"scenarios": "scenario", "real.path": "real", "real.cameras": "real-camera"}
"""The keys of a recipe whose flag is spelled differently."""


def export(
    workspace: WorkspaceFolder,
    *,
    name: str | None = None,
    scenarios: list[str] | None = None,
    failed: str | None = None,
    task: str | list[str] | None = None,
    checkpoint: str | None = None,
    expert: str | None = None,
    drive: str | None = None,
    episodes: int | None = None,
    edge: float | None = None,
    pairs: str | None = None,
    only_good: bool = False,
    observations: str | list[str] | None = None,
    images: str | list[str] | None = None,
    lerobot: str | None = None,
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
    """Run an expert or a checkpoint through scenarios, and write a LeRobot dataset that DVC versions.

    Args:
        name: The dataset's name. With no other argument, the saved recipe of that name is used. Default: a name made
            from the arguments.
        scenarios: The scenarios to draw from. Default: those whose purpose is `data`, or else the suite.
        failed: Use the scenarios that failed in this decision, given by id or as `last`.
        task: The tasks, each as a name, a binding of many or a glob pattern. Default: those of the scenarios, or else
            all of the checkpoint's.
        checkpoint: The checkpoint whose failures guide the draws, or `none`. If you name one, it also drives.
            Default: the candidate.
        expert: The policy that sees the true observations and supplies the actions: a checkpoint, its folder,
            `scripted` for the task's expert, or `none`.
        drive: Who controls the robot: `expert` or `checkpoint`. Default: the expert, unless `checkpoint` is given.
        episodes: Synthetic episodes, over all scenarios. Default: 500.
        edge: The share of draws near where the checkpoint starts to fail. Default: 0.5.
        pairs: Give each episode a twin without this fault, or without `all` faults.
        only_good: Leave out episodes that failed or had a violation.
        observations: The observations that the new policy will take. Default: the checkpoint's.
        images: The images to record: any of `rgb`, `depth`, `segmentation` and `boxes`.
        lerobot: The version of LeRobot's format: `v3.0`, or `v2.1` for openpi and GR00T. Default: v3.0.
        lossy: Write smaller, lossy videos that a browser plays.
        coco_every: Write one COCO image for every so many frames. Default: 5.
        prompt: One text that labels every episode. Default: each episode's instruction.
        real: A LeRobot dataset of real data to mix in.
        real_share: The share of all episodes that are real. Needed with `real`.
        real_units: The real dataset's units and action mode, if it does not state them, as in `"q=rad,action=delta"`.
        real_in_order: Pair the real dataset's values with the synthetic ones by position, and not by name.
        real_camera: Pairs of cameras, each as `SYNTHETIC=REAL`.
        seed: Change it for different draws under the same name. Default: 0.
        engine: The engine for batched tasks: `mujoco` or `isaaclab`. Default: the one in params.yaml.
        replace: Make a new version of an existing dataset.
    """
    real_options = {
        "path": _real_path(workspace, real) if real else None,
        "share": real_share,
        "units": parse_assignments(split_commas(real_units), "--real-units"),
        "in_order": real_in_order,
        "cameras": parse_assignments(real_camera or [], "--real-camera"),
    }
    if expert and "/" in expert:
        expert = _path_from_root(workspace, Path(expert))
    options = {
        "scenarios": scenarios,
        "failed": failed,
        "task": split_commas(task),
        "checkpoint": checkpoint,
        "drive": drive,
        "expert": expert,
        "episodes": episodes,
        "edge": edge,
        "pairs": pairs,
        "only_good": only_good,
        "seed": seed,
        "engine": engine,
        "observations": split_commas(observations),
        "images": split_commas(images),
        "lerobot": lerobot,
        "lossy": lossy,
        "coco_every": coco_every,
        "prompt": prompt,
        "real": _drop_unset(real_options),
    }
    return _make_dataset(workspace, name, "episodes", _drop_unset(options), replace)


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
    """Draw fault values from scenarios, and write them as the domain randomisation of a training environment.

    Args:
        name: The dataset's name. With no other argument, the saved recipe of that name is used. Default: a name made
            from the arguments.
        scenarios: The scenarios to draw from. Default: those whose purpose is `data`, or else the suite.
        failed: Use the scenarios that failed in this decision, given by id or as `last`.
        task: The task, if there are several.
        checkpoint: The checkpoint whose failures guide the draws. Default: the candidate.
        draws: How many sets of fault values to draw. Default: 4,096.
        edge: The share of draws near where the checkpoint starts to fail. Default: 0.5.
        observations: The observations that the new policy will take. Default: the checkpoint's.
        seed: Change it for different draws under the same name. Default: 0.
        engine: The engine for batched tasks: `mujoco` or `isaaclab`. Default: the one in params.yaml.
        replace: Make a new version of an existing dataset.
    """
    options = {
        "scenarios": scenarios,
        "failed": failed,
        "task": task,
        "checkpoint": checkpoint,
        "episodes": draws,
        "edge": edge,
        "observations": split_commas(observations),
        "seed": seed,
        "engine": engine,
    }
    return _make_dataset(workspace, name, "randomisation", _drop_unset(options), replace)


def list_datasets(workspace: WorkspaceFolder) -> CommandOutput:
    """List every recorded version of every dataset."""
    from simgate.datasets.folder import CARD
    from simgate.evidence.cards import read_cards

    versions = []
    rows = []
    for version, card in read_cards(workspace).items():
        # A dataset's folder contains one version at a time, and the card in it says which.
        folder_card = workspace.datasets / card.name / CARD
        recorded_card = workspace.cards / f"{version}.json"
        is_in_folder = folder_card.is_file() and folder_card.read_bytes() == recorded_card.read_bytes()
        path = workspace.label(folder_card.parents[1]) if is_in_folder else card.source
        scenarios = [scenario.id for scenario in card.contributing_scenarios]
        versions.append(
            {
                "dataset": version,
                **card.model_dump(mode="json", include={"kind", "task", "episodes", "frames"}),
                "tasks": card.tasks,
                "scenarios": scenarios,
                "incidents": card.incidents,
                "path": path or None,
            }
        )
        tasks = card.task or (count(len(card.tasks), "task") if card.tasks else "")
        rows.append((version, card.kind, tasks, card.episodes, card.frames, short_list(scenarios, 3), path or ""))

    if versions:
        lines = table(("dataset", "kind", "task", "episodes", "frames", "scenarios", "path"), rows)
    else:
        lines = ["There is no dataset yet. `simgate dataset export` makes one."]
    return CommandOutput({"datasets": versions}, lines)


def _path_from_root(workspace: WorkspaceFolder, path: Path) -> str:
    """Return the path as a recipe stores it: from the workspace's root, with a slash to tell it from a name."""
    label = workspace.label(path.resolve())
    return label if "/" in label else f"./{label}"


def _real_path(workspace: WorkspaceFolder, path: Path) -> str:
    """Return a recording's path for a recipe. A link is not followed if it alone shows an evaluation."""
    from simgate.datasets.recording_names import sign_of_evaluation

    if sign_of_evaluation(path) and not sign_of_evaluation(path.resolve()):
        return os.path.normpath(path.absolute())
    return _path_from_root(workspace, path)


def _drop_unset(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were given. A zero counts as given."""
    return {key: value for key, value in options.items() if value is not False and value not in (None, [], {})}


def _make_dataset(
    workspace: WorkspaceFolder, name: str | None, kind: str, options: dict[str, Any], replace: bool
) -> CommandOutput:
    """Make a dataset from the options, or from its saved recipe if only its name is given."""
    from simgate.datasets.export import make_dataset
    from simgate.datasets.recipe import read_recipe, recipe_path
    from simgate.datasets.versioning import commit_to_dvc

    if name and recipe_path(workspace, name).is_file() and not options:
        recipe = read_recipe(workspace, name)
        if recipe.kind != kind:
            raise InputError(f"{name} is a dataset of the kind `{recipe.kind}`, which this command does not make.")
        is_new_recipe = False
    else:
        recipe = _recipe_from_options(kind, options)
        is_new_recipe = True

    started = time.monotonic()
    dataset = make_dataset(workspace, name, recipe, replace, save_recipe=is_new_recipe)
    dvc_md5 = commit_to_dvc(workspace, dataset)
    card_fields = {"name", "task", "episodes", "frames", "scenarios", "real", "left_out"}
    document = {
        "path": str(dataset.folder),
        "dataset": dataset.id,
        **dataset.card.model_dump(mode="json", include=card_fields),
        "tasks": dataset.card.tasks,
        "lerobot": recipe.lerobot if kind == "episodes" else None,
        "incidents": dataset.card.incidents,
        "observations": list(dataset.plan.observations),
        "new": dataset.is_new,
        "dvc": dvc_md5,
        "wall_s": time.monotonic() - started,
    }
    return CommandOutput(document, map(printable, _dataset_lines(dataset)))


def _recipe_from_options(kind: str, options: dict[str, Any]) -> "Recipe":
    """Validate the options as a recipe. An error names the flag, and not the recipe's key."""
    from pydantic import ValidationError

    from simgate.datasets.recipe import Recipe
    from simgate.workspace.documents import explain

    fields: dict[str, Any] = {"kind": kind}
    if kind == "randomisation":
        fields["episodes"] = _DEFAULT_DRAWS
    try:
        return Recipe.model_validate(fields | options)
    except ValidationError as invalid:
        keys, message = next(explain(invalid))
        dotted_key = ".".join(key for key in keys if isinstance(key, str))
        message = message.replace("this key is required", "real data needs --real and --real-share")
        raise InputError(f"--{_flag_of(dotted_key, kind)}: {message}") from invalid


def _flag_of(key: str, kind: str) -> str:
    if key == "episodes" and kind == "randomisation":
        return "draws"
    return _FLAG_BY_KEY.get(key, key.replace(".", "-").replace("_", "-"))


def _dataset_lines(dataset: "ExportedDataset") -> list[str]:
    from simgate.datasets import card_text as page

    card = dataset.card
    if card.task:
        lines = table(*page.scenario_table(card))
        lines += [f"{scenario.id}: {scenario.edge}" for scenario in card.scenarios if scenario.counts.on_edge]
    else:  # The README has the scenarios, of which there may be hundreds.
        lines = table(*page.task_table(card))
    without_edge = [scenario.id for scenario in card.scenarios if scenario.edge and not scenario.counts.on_edge]
    if without_edge:
        checkpoint = card.checkpoint.name if card.checkpoint else None
        lines.append(f"{checkpoint} shows no edge in {short_list(without_edge)}, so those draws are plain.")
    lines += page.describe_dataset(card)
    lines.append(f"A policy trained on it takes: {','.join(dataset.plan.observations)}")

    size = f", {count(card.frames, 'frame')}" if card.frames else ""
    unchanged = "" if dataset.is_new else ", which was up to date"
    lines.append(f"{dataset.id}{size}: {dataset.folder}{unchanged}")
    return lines
