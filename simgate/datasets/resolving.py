"""Resolve the names in a recipe to a task, its scenarios, a checkpoint and an expert."""

from collections.abc import Sequence
from dataclasses import dataclass

from simgate.datasets.experts import SCRIPTED, choose_driver_and_expert, find_named_expert
from simgate.datasets.recipe import NONE, Recipe
from simgate.datasets.scenarios import DatasetScenario, failed_scenarios, named_scenarios, scenarios_with_fault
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
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import ResultPaths, WorkspaceFolder


@dataclass(frozen=True)
class ResolvedRecipe:
    """A recipe, together with what its names refer to in the workspace."""

    recipe: Recipe
    """The recipe with its choices written out, so that a later change of a default does not change the dataset."""
    task: str
    scenarios: Sequence[DatasetScenario]
    checkpoint: Checkpoint | None
    """The checkpoint that the data is for, whose failure boundary is sought."""
    expert: Checkpoint | None

    @property
    def fault_specs(self) -> list[FaultSpec]:
        """The faults and parameters of all the scenarios."""
        return [spec for entry in self.scenarios for spec in entry.scenario.fault_specs]

    @property
    def sha256(self) -> str:
        scenarios = [
            (entry.scenario.id, entry.scenario.conditions, entry.scenario.hazards, entry.incidents)
            for entry in self.scenarios
        ]
        policies = [policy.sha256 if policy else None for policy in (self.checkpoint, self.expert)]
        return hash_value([self.recipe.stored_keys, scenarios, policies])


def resolve_recipe(workspace: WorkspaceFolder, recipe: Recipe) -> ResolvedRecipe:
    """Look up what the recipe names, and choose defaults for what it leaves out."""
    checkpoints = read_checkpoints(workspace)
    decision_files = _find_decision_files(workspace, recipe.failed) if recipe.failed else None
    decision = Decision.read(decision_files.decision) if decision_files else None
    checkpoint = _choose_checkpoint(workspace, recipe, decision, checkpoints)
    named_expert = find_named_expert(workspace, recipe.expert, checkpoints)
    failed: list[DatasetScenario] = []
    if decision_files and decision:
        failed = failed_scenarios(decision, Suite.read(decision_files.suite))

    task = recipe.task or _infer_task(workspace, recipe, checkpoint or named_expert, failed)
    if tasks_of(workspace).find(task).kind == "imported":
        raise InputError(f"The episodes of {task} are imported, so simgate cannot make more.")
    scenarios = _choose_scenarios(workspace, recipe, task, decision, failed)
    drive, expert = choose_driver_and_expert(recipe, tasks_of(workspace)[task], checkpoint, named_expert)
    for policy in (checkpoint, expert):
        if policy:
            policy.for_task(task).check_fits(workspace)
    if recipe.pairs:
        scenarios = scenarios_with_fault(scenarios, recipe.pairs)

    expert_name = recipe.expert or (SCRIPTED if expert else NONE)
    choices = {
        "task": task,
        "failed": decision.id if decision else None,
        "checkpoint": checkpoint.name if checkpoint else NONE,
        "expert": expert_name if drive else None,
        "drive": drive,
    }
    return ResolvedRecipe(
        recipe.model_copy(update=choices),
        task,
        scenarios,
        checkpoint=checkpoint.for_task(task) if checkpoint else None,
        expert=expert.for_task(task) if expert else None,
    )


def _find_decision_files(workspace: WorkspaceFolder, decision_name: str) -> ResultPaths:
    """Return the paths of a recorded decision, having checked the two files that will be read against the ledger."""
    event = open_ledger(workspace).find_decision(decision_name).event
    for problem in check_folder(workspace, event, ("decision.json", "suite.json")):
        raise LostEvidence(problem.text)
    return ResultPaths(workspace.decisions / event.decision)


def _choose_checkpoint(
    workspace: WorkspaceFolder, recipe: Recipe, decision: Decision | None, checkpoints: list[Checkpoint]
) -> Checkpoint | None:
    """Return the checkpoint that the recipe names, or else the decision's candidate, or else the workspace's."""
    if recipe.checkpoint == NONE and all(checkpoint.name != NONE for checkpoint in checkpoints):
        return None
    if recipe.checkpoint:
        return find_checkpoint(recipe.checkpoint, checkpoints)
    if decision:
        return _find_candidate_of(decision, checkpoints)
    return _default_checkpoint(workspace, recipe, checkpoints)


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


def _default_checkpoint(workspace: WorkspaceFolder, recipe: Recipe, checkpoints: list[Checkpoint]) -> Checkpoint | None:
    """Return the workspace's candidate. A dataset that can do without gets none if that is unclear or does not fit."""
    task_has_expert = bool(recipe.task and tasks_of(workspace).find(recipe.task).spec.expert)
    is_optional = recipe.kind == "randomisation" or recipe.expert not in (None, NONE) or task_has_expert
    if not workspace.settings.candidate:
        if is_optional and len(checkpoints) != 1:
            return None
        if len(checkpoints) > 1:
            names = [checkpoint.name for checkpoint in checkpoints]
            raise InputError(f"Name a checkpoint with --checkpoint. {suggest('', names)}")
    candidate = choose_candidate(workspace, None, checkpoints)
    is_for_another_task = recipe.task is not None and recipe.task not in candidate.tasks
    if is_optional and is_for_another_task:
        return None
    return candidate


def _infer_task(
    workspace: WorkspaceFolder, recipe: Recipe, policy: Checkpoint | None, failed: Sequence[DatasetScenario]
) -> str:
    """Return the one task of the failed scenarios, or else of the named ones, or else of the policy.

    With nothing named and no policy, it is the one task that the workspace has scenarios for.
    """
    policy_tasks = policy.tasks if policy else ()
    library = load_library(workspace, policy_tasks)
    if policy or recipe.scenarios:
        library_tasks = {scenario.task for scenario in library if scenario.id in recipe.scenarios}
    else:
        library_tasks = {scenario.task for scenario in library}
    failed_tasks = {entry.scenario.task for entry in failed}
    tasks = sorted(failed_tasks or library_tasks or policy_tasks)
    if len(tasks) != 1:
        hint = suggest("", tasks or tasks_of(workspace))
        raise InputError(f"A dataset is of one task. Name it with --task. {hint}")
    return tasks[0]


def _choose_scenarios(
    workspace: WorkspaceFolder, recipe: Recipe, task: str, decision: Decision | None, failed: Sequence[DatasetScenario]
) -> list[DatasetScenario]:
    """Return the task's scenarios that failed in the decision, as they were then, followed by any that are named."""
    if not decision:
        return named_scenarios(workspace, task, recipe.scenarios)
    scenarios = [entry for entry in failed if entry.scenario.task == task]
    if recipe.scenarios:
        failed_ids = {entry.scenario.id for entry in scenarios}
        named = named_scenarios(workspace, task, recipe.scenarios)
        scenarios += [entry for entry in named if entry.scenario.id not in failed_ids]
    elif not scenarios:
        raise InputError(f"In the decision {decision.id}, no scenario of {task} failed. Name some with --scenario.")
    return scenarios
