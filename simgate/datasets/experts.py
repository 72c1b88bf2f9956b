"""Choose the expert whose actions a dataset teaches, and whether it or the checkpoint drives."""

from collections.abc import Sequence
from pathlib import Path

from simgate.arrays import INSTRUCTION
from simgate.datasets.recipe import NONE, Recipe
from simgate.errors import InputError, suggest
from simgate.policies.checkpoints import Checkpoint, find_checkpoint, read_checkpoint
from simgate.policies.content import hash_content
from simgate.policies.identity import checkpoint_id
from simgate.policies.manifest import Manifest
from simgate.system.terminal import note
from simgate.tasks.registry import Task
from simgate.tasks.zoo import zoo_folder
from simgate.workspace.folder import WorkspaceFolder

SCRIPTED = "scripted"
"""The name of the expert that a task declares."""
_SCRIPT_IDS = {"ur3-pick-place": "f376f84c46e5306dc2e1a6c664584d1e4ccfdca03c2b01633510fa617f21e751"}
"""Stored cards contain these ids, so they are frozen. A script that changes its behaviour raises its task's version."""


def find_named_expert(workspace: WorkspaceFolder, name: str | None, checkpoints: list[Checkpoint]) -> Checkpoint | None:
    """Return the checkpoint that `--expert` names, by its name or its folder. `scripted` and `none` name none."""
    if name is None:
        return None
    if name in (SCRIPTED, NONE):
        for checkpoint in checkpoints:
            if checkpoint.name == name:
                note(
                    f"--expert {name} does not mean your checkpoint of that name. "
                    f"For that, give its folder: {checkpoint.folder}"
                )
        return None
    if "/" in name and (workspace.root / name).is_dir():
        return read_checkpoint(workspace.root / name, workspace)
    names = [checkpoint.name for checkpoint in checkpoints]
    if name not in names:
        hint = suggest(name, [*names, SCRIPTED])
        raise InputError(f"--expert: '{name}' is no checkpoint and no folder. {hint}")
    return find_checkpoint(name, checkpoints)


def choose_driver_and_experts(
    recipe: Recipe, tasks: Sequence[Task], checkpoint: Checkpoint | None, named_expert: Checkpoint | None
) -> tuple[str | None, dict[str, Checkpoint]]:
    """Return who drives ("expert" or "checkpoint"), and the expert by task. A randomisation has neither.

    A checkpoint that the recipe names drives by default. It is then given the tasks' experts by default only when the
    dataset is meant to fix a decision's failures. Either every task has an expert, or none has.
    """
    if recipe.kind == "randomisation":
        return None, {}
    checkpoint_is_named = bool(recipe.checkpoint and checkpoint)
    needs_expert = recipe.drive == "expert" or bool(recipe.failed) or not checkpoint_is_named
    defaults_to_script = recipe.expert is None and needs_expert and any(task.spec.expert for task in tasks)
    experts = {}
    if named_expert:
        experts = {task.name: named_expert for task in tasks}
    elif recipe.expert == SCRIPTED or defaults_to_script:
        experts = {task.name: _scripted_expert(task) for task in tasks}

    default_drive = "checkpoint" if checkpoint_is_named or not experts else "expert"
    drive = recipe.drive or default_drive
    driver = experts if drive == "expert" else checkpoint
    if not driver:
        raise InputError(f"The {drive} is to drive, and there is none. Name it with --{drive}.")
    return drive, experts


def _scripted_expert(task: Task) -> Checkpoint:
    """Return the task's own expert as a checkpoint. It sees the truth, and that of a batched task is batched too."""
    spec = task.spec
    if not spec.expert:
        raise InputError(
            f"The task {task.name} declares no `expert`. Give --expert a checkpoint, or a folder with a manifest."
        )
    folder = Path(task.source.folder) if task.source.folder else zoo_folder(task.name)
    texts = [INSTRUCTION] if task.source.binding.get("instruction") else []
    manifest = Manifest(
        task=task.name,
        kind="python",
        entry=spec.expert,
        observations=(*spec.observations, *texts),
        batched=task.source.is_batched,
    )
    if not (folder / manifest.file).is_file():
        raise InputError(f"The task {task.name} has no file '{manifest.file}' beside it, which its `expert` names.")
    content_sha256 = hash_content(folder)
    return Checkpoint(
        name=SCRIPTED,
        folder=str(folder),
        sha256=_SCRIPT_IDS.get(task.name) or checkpoint_id(content_sha256, [manifest]),
        content_sha256=content_sha256,
        manifests=(manifest,),
    )
