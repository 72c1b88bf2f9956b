"""Choose the words that label a synthetic episode's frames. LeRobot calls them its task."""

from dataclasses import replace
from pathlib import Path

from simgate.datasets.resolving import DatasetTask, ResolvedRecipe
from simgate.rollout.loop.monitors import Outcome
from simgate.tasks.zoo import ZOO


def labels_of(resolved: ResolvedRecipe, task: DatasetTask, outcome: Outcome) -> dict[int, str]:
    """Return each text that labels the episode, by the frame from which it does.

    That is the first that there is of: the recipe's prompt, the instruction, the policy's prompt and the task's name.
    """
    if resolved.recipe.prompt:
        return {0: resolved.recipe.prompt}
    if outcome.instructions and not _is_labelled_by_name(resolved):
        period_s = task.task.spec.period_s
        return {round(time_s / period_s): text for time_s, text in outcome.instructions}
    policy = task.checkpoint or task.expert
    assert policy
    return {0: policy.manifest.prompt or task.name}


def with_instructions(resolved: ResolvedRecipe, recipe_file: Path) -> ResolvedRecipe:
    """Have a new recipe for a built-in task ask for its instruction. One that is already saved stays as it is."""
    if not _is_labelled_by_name(resolved):
        return resolved
    if recipe_file.is_file() and recipe_file.read_bytes() == resolved.recipe.encode():
        return resolved
    return replace(resolved, recipe=resolved.recipe.model_copy(update={"instructions": True}))


def _is_labelled_by_name(resolved: ResolvedRecipe) -> bool:
    """Return whether the recipe may be from before the built-in tasks had instructions, so its dataset has none."""
    recipe = resolved.recipe
    has_earlier_form = recipe.kind == "episodes" and recipe.lerobot == "v3.0" and not recipe.instructions
    return has_earlier_form and not recipe.prompt and resolved.only_task in ZOO
