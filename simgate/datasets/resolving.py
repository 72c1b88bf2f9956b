"""Resolve the names in a recipe to tasks, their scenarios, a checkpoint and an expert."""

from collections.abc import Sequence
from dataclasses import dataclass

from simgate.datasets.experts import SCRIPTED, choose_driver_and_experts, find_named_expert
from simgate.datasets.recipe import NONE, Recipe
from simgate.datasets.scenarios import (
    DatasetScenario,
    failed_scenarios,
    named_scenarios,
    scenarios_that_teach,
    scenarios_with_fault,
)
from simgate.errors import InputError, suggest
from simgate.evidence.decisions import check_folder
from simgate.evidence.ledger import open_ledger
from simgate.evidence.lineup import choose_candidate
from simgate.evidence.store import LostEvidence
from simgate.gate.decision import Decision
from simgate.policies.checkpoints import Checkpoint, find_checkpoint, read_checkpoints
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.library import load_library
from simgate.scenarios.suite import Suite
from simgate.system.hashing import hash_value
from simgate.system.terminal import note
from simgate.system.text import short_list
from simgate.tasks.registry import Task, tasks_of
from simgate.workspace.folder import ResultPaths, WorkspaceFolder


@dataclass(frozen=True)
class DatasetTask:
    """One task of a dataset, with its scenarios, and with the policies set to it."""

    task: Task
    scenarios: Sequence[DatasetScenario]
    checkpoint: Checkpoint | None
    """The checkpoint that the data is for, whose failure boundary is sought."""
    expert: Checkpoint | None

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def fault_specs(self) -> list[FaultSpec]:
        """The faults and parameters of all its scenarios."""
        return [spec for entry in self.scenarios for spec in entry.scenario.fault_specs]


@dataclass(frozen=True)
class ResolvedRecipe:
    """A recipe, together with what its names refer to in the workspace."""

    recipe: Recipe
    """The recipe with its choices written out, so that a later change of a default does not change the dataset."""
    tasks: Sequence[DatasetTask]

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The checkpoint that the data is for, which is the same one in every task."""
        return self.tasks[0].checkpoint

    @property
    def only_task(self) -> str | None:
        """The name of the task, or None if there are several."""
        return self.tasks[0].name if len(self.tasks) == 1 else None

    @property
    def scenarios(self) -> list[DatasetScenario]:
        return [entry for task in self.tasks for entry in task.scenarios]

    @property
    def sha256(self) -> str:
        scenarios = [
            (entry.scenario.id, entry.scenario.conditions, entry.scenario.hazards, entry.incidents)
            for entry in self.scenarios
        ]
        policies = [policy for task in self.tasks for policy in (task.checkpoint, task.expert)]
        policy_hashes = [policy.sha256 if policy else None for policy in policies]
        return hash_value([self.recipe.stored_keys, scenarios, policy_hashes])


def resolve_recipe(workspace: WorkspaceFolder, recipe: Recipe) -> ResolvedRecipe:
    """Look up what the recipe names, and choose defaults for what it leaves out."""
    checkpoints = read_checkpoints(workspace)
    decision_files = _find_decision_files(workspace, recipe.failed) if recipe.failed else None
    decision = Decision.read(decision_files.decision) if decision_files else None
    named_tasks = tasks_of(workspace).select(recipe.task_selectors) if recipe.task else []
    checkpoint = _choose_checkpoint(workspace, recipe, named_tasks, decision, checkpoints)
    named_expert = find_named_expert(workspace, recipe.expert, checkpoints)
    failed: list[DatasetScenario] = []
    if decision_files and decision:
        failed = failed_scenarios(decision, Suite.read(decision_files.suite))

    names = named_tasks or _infer_tasks(workspace, recipe, checkpoint or named_expert, failed)
    scenarios = _choose_scenarios(workspace, recipe, _simulated_tasks(workspace, names), decision, failed)
    scenarios = scenarios_that_teach(workspace, scenarios)
    if recipe.pairs:
        scenarios = scenarios_with_fault(scenarios, recipe.pairs)
    tasks = [tasks_of(workspace)[name] for name in _tasks_with_scenarios(names, scenarios)]
    _check_options_suit(recipe, tasks)

    drive, experts = choose_driver_and_experts(recipe, tasks, checkpoint, named_expert)
    dataset_tasks = [
        DatasetTask(
            task,
            scenarios=[entry for entry in scenarios if entry.scenario.task == task.name],
            checkpoint=_set_to_task(workspace, checkpoint, task.name),
            expert=_set_to_task(workspace, experts.get(task.name), task.name),
        )
        for task in tasks
    ]
    expert_name = recipe.expert or (SCRIPTED if experts else NONE)
    choices = {
        "task": tasks[0].name if len(tasks) == 1 else tuple(task.name for task in tasks),
        "failed": decision.id if decision else None,
        "checkpoint": checkpoint.name if checkpoint else NONE,
        "expert": expert_name if drive else None,
        "drive": drive,
    }
    return ResolvedRecipe(recipe.model_copy(update=choices), dataset_tasks)


def _set_to_task(workspace: WorkspaceFolder, policy: Checkpoint | None, task: str) -> Checkpoint | None:
    """Return the policy with this task selected, having checked that it fits."""
    if not policy:
        return None
    policy.check_fits(workspace, [task])
    return policy.for_task(task)


def _simulated_tasks(workspace: WorkspaceFolder, names: Sequence[str]) -> list[str]:
    """Return the tasks whose episodes are not imported, and refuse if there is none."""
    simulated = [name for name in names if tasks_of(workspace).find(name).kind != "imported"]
    if not simulated:
        raise InputError(f"The episodes of {short_list(list(names))} are imported, so simgate cannot make more.")
    return simulated


def _tasks_with_scenarios(names: Sequence[str], scenarios: Sequence[DatasetScenario]) -> list[str]:
    """Return the tasks that have a scenario to draw from, and name the others on the terminal."""
    covered = {entry.scenario.task for entry in scenarios}
    left_out = [name for name in names if name not in covered]
    if left_out:
        note(f"With no scenario to draw from, these tasks are left out: {short_list(left_out)}.")
    return [name for name in names if name in covered]


def _check_options_suit(recipe: Recipe, tasks: Sequence[Task]) -> None:
    """Refuse the options that make sense for one task alone, if there are several."""
    if len(tasks) == 1:
        return
    names = [task.name for task in tasks]
    if recipe.kind == "randomisation":
        raise InputError(f"A randomisation is of one task. Name it with --task. {suggest('', names)}")
    if recipe.prompt:
        raise InputError(
            f"--prompt: one text cannot label {len(tasks):,} tasks ({short_list(names)}). "
            "Give each an `instruction` in its file, or name one with --task."
        )


def _find_decision_files(workspace: WorkspaceFolder, decision_name: str) -> ResultPaths:
    """Return the paths of a recorded decision, having checked the two files that will be read against the ledger."""
    event = open_ledger(workspace).find_decision(decision_name).event
    for problem in check_folder(workspace, event, ("decision.json", "suite.json")):
        raise LostEvidence(problem.text)
    return ResultPaths(workspace.decisions / event.decision)


def _choose_checkpoint(
    workspace: WorkspaceFolder,
    recipe: Recipe,
    tasks: Sequence[str],
    decision: Decision | None,
    checkpoints: list[Checkpoint],
) -> Checkpoint | None:
    """Return the checkpoint that the recipe names, or else the decision's candidate, or else the workspace's."""
    if recipe.checkpoint == NONE and all(checkpoint.name != NONE for checkpoint in checkpoints):
        return None
    if recipe.checkpoint:
        return find_checkpoint(recipe.checkpoint, checkpoints)
    if decision:
        return _find_candidate_of(decision, checkpoints)
    return _default_checkpoint(workspace, recipe, tasks, checkpoints)


def _find_candidate_of(decision: Decision, checkpoints: list[Checkpoint]) -> Checkpoint:
    """Find a decision's candidate by its hash. Among copies, prefer the one that has the same name."""
    candidate = decision.candidate
    copies = [checkpoint for checkpoint in checkpoints if checkpoint.sha256 == candidate.sha256]
    if not copies:
        raise InputError(
            f"No checkpoint of the workspace is still the {candidate.name} of {decision.id}. "
            "Name one with --checkpoint."
        )
    return min(copies, key=lambda checkpoint: checkpoint.name != candidate.name)


def _default_checkpoint(
    workspace: WorkspaceFolder, recipe: Recipe, tasks: Sequence[str], checkpoints: list[Checkpoint]
) -> Checkpoint | None:
    """Return the workspace's candidate. A dataset that can do without gets none if that is unclear or does not fit."""
    tasks_have_experts = bool(tasks) and all(tasks_of(workspace)[task].spec.expert for task in tasks)
    is_optional = recipe.kind == "randomisation" or recipe.expert not in (None, NONE) or tasks_have_experts
    if not workspace.settings.candidate:
        if is_optional and len(checkpoints) != 1:
            return None
        if len(checkpoints) > 1:
            names = [checkpoint.name for checkpoint in checkpoints]
            raise InputError(f"Name a checkpoint with --checkpoint. {suggest('', names)}")
    candidate = choose_candidate(workspace, None, checkpoints)
    is_for_another_task = any(task not in candidate.tasks for task in tasks)
    if is_optional and is_for_another_task:
        return None
    return candidate


def _infer_tasks(
    workspace: WorkspaceFolder, recipe: Recipe, policy: Checkpoint | None, failed: Sequence[DatasetScenario]
) -> list[str]:
    """Return the tasks of the failed scenarios and of the named ones, or else those of the policy.

    With nothing named and no policy, they are the tasks that the workspace has scenarios for.
    """
    policy_tasks = policy.tasks if policy else ()
    library = load_library(workspace, policy_tasks)
    tasks = {entry.scenario.task for entry in failed}
    for name in recipe.scenarios:
        matches = {scenario.task for scenario in library if name in (scenario.id, scenario.shared_id)}
        # A scenario of many tasks may apply to more than the policy does.
        tasks |= matches.intersection(policy_tasks) or matches
        if not matches:  # It may be a provisional scenario, which is in no file.
            tasks.update(policy_tasks)
    tasks = tasks or set(policy_tasks) or {scenario.task for scenario in library}
    if not tasks:
        raise InputError(f"Name a task with --task. {suggest('', tasks_of(workspace))}")
    return sorted(tasks)


def _choose_scenarios(
    workspace: WorkspaceFolder,
    recipe: Recipe,
    tasks: Sequence[str],
    decision: Decision | None,
    failed: Sequence[DatasetScenario],
) -> list[DatasetScenario]:
    """Return the tasks' scenarios that failed in the decision, as they were then, followed by any that are named."""
    if not decision:
        return named_scenarios(workspace, tasks, recipe.scenarios)
    scenarios = [entry for entry in failed if entry.scenario.task in tasks]
    if recipe.scenarios:
        failed_ids = {entry.scenario.id for entry in scenarios}
        named = named_scenarios(workspace, tasks, recipe.scenarios)
        scenarios += [entry for entry in named if entry.scenario.id not in failed_ids]
    elif not scenarios:
        names = short_list(list(tasks))
        raise InputError(f"In the decision {decision.id}, no scenario of {names} failed. Name some with --scenario.")
    return scenarios
