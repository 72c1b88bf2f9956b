"""From a recipe's names to the scenarios, the checkpoint and the expert that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from simgate.datasets.recipe import ALL_FAULTS, Recipe
from simgate.errors import InputError, suggest
from simgate.evidence.decisions import check_folder
from simgate.evidence.ledger import open_ledger
from simgate.evidence.lineup import choose_candidate
from simgate.evidence.standing import current_incidents, current_suite
from simgate.evidence.store import LostEvidence
from simgate.gate.checks.check import Check, by_scenario
from simgate.gate.decision import Decision
from simgate.identification.pins import fleet_range, read_pins
from simgate.policies.checkpoints import Checkpoint, find_checkpoint, read_checkpoint, read_checkpoints
from simgate.policies.content import hash_content
from simgate.policies.identity import checkpoint_id
from simgate.policies.manifest import Manifest
from simgate.scenarios.identified import as_identified
from simgate.scenarios.library import load_library
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite
from simgate.system.hashing import hash_value
from simgate.system.terminal import note
from simgate.system.text import some
from simgate.tasks.registry import Task, tasks_of
from simgate.tasks.zoo import zoo_folder
from simgate.workspace.folder import ResultPaths, WorkspaceFolder

SCRIPTED, NONE = "scripted", "none"
_SCRIPT_IDS = {"ur3-pick-place": "f376f84c46e5306dc2e1a6c664584d1e4ccfdca03c2b01633510fa617f21e751"}
"""Cards hold these, so they are frozen. A script that acts otherwise raises its task's version."""


@dataclass(frozen=True)
class DatasetScenario:
    scenario: Scenario
    incidents: tuple[str, ...]


@dataclass(frozen=True)
class ResolvedRecipe:
    recipe: Recipe
    """With what a later default could change written out."""
    task: str
    lessons: Sequence[DatasetScenario]
    checkpoint: Checkpoint | None
    """The one that the data is for, whose edge is sought."""
    expert: Checkpoint | None

    @property
    def sha256(self) -> str:
        lessons = [
            (one.scenario.id, one.scenario.conditions, one.scenario.hazards, one.incidents) for one in self.lessons
        ]
        return hash_value(
            [self.recipe.written, lessons, [one and one.sha256 for one in (self.checkpoint, self.expert)]]
        )


def choose(workspace: WorkspaceFolder, recipe: Recipe) -> ResolvedRecipe:
    checkpoints, files = read_checkpoints(workspace), _decision_files(workspace, recipe)
    decision = Decision.read(files.decision) if files else None
    checkpoint = _checkpoint(workspace, recipe, decision, checkpoints)
    given = _expert_named(workspace, recipe.expert, checkpoints)
    failed = _failed(decision, Suite.read(files.suite)) if files and decision else []
    task = _task(workspace, recipe, checkpoint or given, failed)
    if tasks_of(workspace).find(task).kind == "imported":
        raise InputError(f"The episodes of {task} are imported, so simgate cannot make more.")
    lessons = [one for one in failed if one.scenario.task == task]
    if decision and not lessons and not recipe.scenarios:
        raise InputError(f"In the decision {decision.id}, no scenario of {task} failed. Name some with --scenario.")
    if recipe.scenarios or not decision:
        had = {one.scenario.id for one in lessons}
        lessons += (one for one in _named(workspace, task, recipe.scenarios) if one.scenario.id not in had)
    drive, expert = _roles(recipe, tasks_of(workspace)[task], checkpoint, given)
    for one in filter(None, (checkpoint, expert)):
        one.on(task).check_fits(workspace)
    settled = {
        "task": task,
        "failed": decision and decision.id,
        "checkpoint": checkpoint.name if checkpoint else NONE,
        "expert": drive and (recipe.expert or (SCRIPTED if expert else NONE)),
        "drive": drive,
    }
    return ResolvedRecipe(
        recipe.model_copy(update=settled),
        task,
        _with_the_fault(lessons, recipe.pairs),
        checkpoint and checkpoint.on(task),
        expert and expert.on(task),
    )


def _decision_files(workspace: WorkspaceFolder, recipe: Recipe) -> ResultPaths | None:
    if not recipe.failed:
        return None
    event = open_ledger(workspace).find(recipe.failed).event
    for problem in check_folder(workspace, event, ("decision.json", "suite.json")):
        raise LostEvidence(problem.text)
    return ResultPaths(workspace.decisions / event.decision)


def _checkpoint(
    workspace: WorkspaceFolder, recipe: Recipe, decision: Decision | None, checkpoints: list[Checkpoint]
) -> Checkpoint | None:
    if recipe.checkpoint == NONE and all(one.name != NONE for one in checkpoints):
        return None
    if recipe.checkpoint:
        return find_checkpoint(recipe.checkpoint, checkpoints)
    if decision:
        if not (same := [one for one in checkpoints if one.sha256 == decision.candidate.sha256]):
            raise InputError(
                f"No checkpoint of the workspace is still the {decision.candidate.name} of {decision.id}. "
                "Name one with --checkpoint."
            )
        return min(same, key=lambda one: one.name != decision.candidate.name)
    has_script = bool(recipe.task and tasks_of(workspace).find(recipe.task).spec.expert)
    needless = recipe.kind == "randomisation" or recipe.expert not in (None, NONE) or has_script
    if needless and not workspace.settings.candidate and len(checkpoints) != 1:
        return None
    if not workspace.settings.candidate and len(checkpoints) > 1:
        raise InputError(f"Name a checkpoint with --checkpoint. {suggest('', [one.name for one in checkpoints])}")
    found = choose_candidate(workspace, None, checkpoints)
    return None if needless and recipe.task not in (None, *found.tasks) else found


def _expert_named(workspace: WorkspaceFolder, name: str | None, checkpoints: list[Checkpoint]) -> Checkpoint | None:
    if name is None or name in (SCRIPTED, NONE):
        for one in (one for one in checkpoints if one.name == name):
            note(f"--expert {name} does not mean your checkpoint of that name. For that, give its folder: {one.folder}")
        return None
    if "/" in name and (workspace.root / name).is_dir():
        return read_checkpoint(workspace.root / name, workspace)
    if name not in (names := [one.name for one in checkpoints]):
        raise InputError(f"--expert: '{name}' is no checkpoint and no folder. {suggest(name, [*names, SCRIPTED])}")
    return find_checkpoint(name, checkpoints)


def _task(
    workspace: WorkspaceFolder, recipe: Recipe, actor: Checkpoint | None, failed: Sequence[DatasetScenario]
) -> str:
    if recipe.task:
        return recipe.task
    named = {
        one.task
        for one in load_library(workspace, actor.tasks if actor else ())
        if one.id in recipe.scenarios or not (actor or recipe.scenarios)
    }
    tasks = sorted({one.scenario.task for one in failed} or named or (actor.tasks if actor else ()))
    if len(tasks) != 1:
        raise InputError(f"A dataset is of one task. Name it with --task. {suggest('', tasks or tasks_of(workspace))}")
    return tasks[0]


def _failed(decision: Decision, suite: Suite) -> list[DatasetScenario]:
    """By simulation alone, since a held-out trial must not steer training."""
    checks = {task: by_scenario(decision.checks, task) for task in decision.candidate.tasks}
    return [
        DatasetScenario(entry.scenario, entry.incidents)
        for entry in suite.entries
        if any(map(_misses, checks.get(entry.scenario.task, {}).get(entry.scenario.id, ())))
    ]


def _misses(check: Check) -> bool:
    """It held, or its rate is on the wrong side of its threshold."""
    if check.status == "hold" or not check.rate or check.rate.value is None or check.threshold is None:
        return check.status == "hold"
    wrong = {"success": check.rate.value < check.threshold, "violations": check.rate.value > check.threshold}
    return wrong.get(check.kind, False)


def _named(workspace: WorkspaceFolder, task: str, names: Sequence[str]) -> list[DatasetScenario]:
    """With no name, those whose purpose is `data`, or else the whole suite."""
    incidents, measured = current_incidents(workspace), partial(fleet_range, read_pins(workspace.robots))
    ids = {name: row[0] for row in incidents.select("id", "ref").iter_rows() for name in row if name}
    for_data = [
        DatasetScenario(
            as_identified(one, tasks_of(workspace)[task].spec, measured),
            tuple(ids[name] for name in one.incidents if name in ids),
        )
        for one in load_library(workspace, [task])
        if (one.purpose, one.task) == ("data", task)
    ]
    suite = [
        DatasetScenario(one.scenario, one.incidents)
        for one in current_suite(workspace, [task], incidents).of_task(task)
    ]
    known = {one.scenario.id: one for one in (*suite, *for_data)}
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"The task {task} has no scenario '{unknown[0]}'. {suggest(unknown[0], known)}")
    if not known:
        raise InputError(f"The task {task} has no scenario yet. Write one in {workspace.scenarios}.")
    return [known[name] for name in dict.fromkeys(names)] or for_data or suite


def _roles(
    recipe: Recipe, task: Task, checkpoint: Checkpoint | None, given: Checkpoint | None
) -> tuple[str | None, Checkpoint | None]:
    """Who drives, and the expert. A checkpoint that is named drives. It then has an expert only to mend a failure."""
    if recipe.kind == "randomisation":
        return None, None
    is_named = bool(recipe.checkpoint and checkpoint)
    by_default = recipe.expert is None and (recipe.drive == "expert" or bool(recipe.failed) or not is_named)
    expert = given or (_scripted(task) if recipe.expert == SCRIPTED or (by_default and task.spec.expert) else None)
    drive = recipe.drive or ("checkpoint" if is_named or not expert else "expert")
    if not (expert if drive == "expert" else checkpoint):
        raise InputError(f"The {drive} is to drive, and there is none. Name it with --{drive}.")
    return drive, expert


def _scripted(task: Task) -> Checkpoint:
    """Return the task's own expert as a checkpoint. It sees the truth, and that of a batched task is batched too."""
    spec = task.spec
    if not spec.expert:
        raise InputError(
            f"The task {task.name} declares no `expert`. Give --expert a checkpoint, or a folder with a manifest."
        )
    folder = Path(task.source.folder) if task.source.folder else zoo_folder(task.name)
    takes = tuple(spec.observations)
    manifest = Manifest(
        task=task.name, kind="python", entry=spec.expert, observations=takes, batched=task.source.is_batched
    )
    if not (folder / manifest.file).is_file():
        raise InputError(f"The task {task.name} has no file '{manifest.file}' beside it, which its `expert` names.")
    content = hash_content(folder)
    sha256 = _SCRIPT_IDS.get(task.name) or checkpoint_id(content, [manifest])
    return Checkpoint(name=SCRIPTED, folder=str(folder), sha256=sha256, content_sha256=content, manifests=(manifest,))


def _with_the_fault(lessons: Sequence[DatasetScenario], fault: str | None) -> Sequence[DatasetScenario]:
    """An episode that lacks the fault would be its own twin."""
    if not fault:
        return lessons
    has = {one.scenario.id: {spec.name for spec in one.scenario.faults} for one in lessons}
    if not (
        kept := [one for one in lessons if fault in (names := has[one.scenario.id]) or (names and fault == ALL_FAULTS)]
    ):
        choices = {name for names in has.values() for name in names}
        hint = suggest(fault, {*choices, ALL_FAULTS}) if choices else "They have no fault at all."
        raise InputError(f"--pairs: none of the scenarios has the fault '{fault}'. {hint}")
    if left := [one.scenario.id for one in lessons if one not in kept]:
        note(f"With no such fault to take away, these are left out: {some(left)}.")
    return kept
