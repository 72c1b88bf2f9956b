"""Roll out a task and a policy that are Python objects, in this process and with no workspace."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from simgate.engines.catalogue import ENGINES, open_env
from simgate.errors import InputError, suggest
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.catalogue import structure_of
from simgate.gate.rates import with_violations
from simgate.policies.base import PolicySpec
from simgate.policies.python_policy import wrap_as_policy
from simgate.rollout.flat_table import flat_table
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.table import EPISODES, with_unmeasured_as_null
from simgate.scenarios.draws import draw_episodes
from simgate.scenarios.schema import Scenario
from simgate.system.text import slug
from simgate.tasks.binding import KINDS
from simgate.tasks.scene import BatchedTask
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec
from simgate.tasks.zoo import ZOO
from simgate.workspace.documents import explain
from simgate.workspace.settings import GateSettings

_MAX_EPISODES = 1_000_000


def evaluate(
    task: str | type | BatchedTask,
    policy: Callable[..., Any],
    *,
    faults: Mapping[str, Any] | None = None,
    parameters: Mapping[str, Any] | None = None,
    episodes: int = 100,
    seed: int = 0,
    batched: bool = False,
    looks: bool = False,
    listens: bool = False,
    keys: Mapping[str, Any] | None = None,
    plugins: str | Path | None = None,
) -> pl.DataFrame:
    """Run a policy on a task in this process. It needs no workspace, stores nothing and gives no verdict.

    Args:
        task: The name of a built-in task, a batched task, the class of a MuJoCo task, or a Gymnasium id.
        policy: A function or a class, as in a Python checkpoint. It gets all the task's observations by name.
        faults: The faults to inject, written as in a scenario file.
        parameters: The values of the task's parameters, written as in a scenario file.
        episodes: How many episodes to run, from 1 to 1,000,000.
        seed: Change it to get different episodes. No seed gives the episodes that the gate runs.
        batched: Whether the policy takes many episodes at once.
        looks: Whether the policy gets the task's images too.
        listens: Whether the policy gets the task's `instruction` too. It does if `keys` has that key.
        keys: For a MuJoCo class or a Gymnasium id, the keys that its task.yaml would have. Paths in them start at the
            current folder.
        plugins: A folder of plug-ins to load, besides the installed ones.

    Returns:
        One row for each episode, with the columns of `simgate rollout --out`. The column `violation` uses the default
        limits.

    Raises:
        InputError: If an argument is not valid.
    """
    if not 1 <= episodes <= _MAX_EPISODES:
        raise InputError(f"episodes: found {episodes}, and it takes 1 to {_MAX_EPISODES:,}.")
    if not callable(policy):
        raise InputError(f"policy: found {policy!r:.60}, and it takes a function or a class.")

    source = _task_source(task, keys or {})
    source = replace(source, plugins=str(Path(plugins).absolute()) if plugins else "")
    with closing(open_env(source, "mujoco", 1)) as env:
        spec = env.spec
    scenario = _build_scenario(spec, faults, parameters)
    episode_draws = draw_episodes(scenario, f"evaluate/{seed}", episodes)
    if listens and not spec.has_instruction:
        raise InputError("listens: the task has no instruction. Give it one under `keys`.")
    listens = listens or bool(source.binding.get("instruction"))
    policy_spec = _policy_spec(spec, batched, looks, listens)
    results = _run_draws(source, spec, policy, policy_spec, episode_draws, uses_images=looks)

    labels = {"task": spec.name, "scenario": scenario.id, "checkpoint": getattr(policy, "__name__", "policy")}
    table = EPISODES.of(labels | _episode_row(draw, results[index]) for index, draw in enumerate(episode_draws))
    table = with_unmeasured_as_null(table, spec.monitors)
    table = with_violations(table, GateSettings())
    return flat_table(table, {spec.name: spec}).drop("key")


def _run_draws(
    source: TaskSource,
    spec: TaskSpec,
    policy: Callable[..., Any],
    policy_spec: PolicySpec,
    episode_draws: Sequence[Draw],
    *,
    uses_images: bool,
) -> dict[int, Outcome | EpisodeError]:
    """Run an episode for each draw, and return the results by index. Draws that need the same scene share a batch."""
    by_structure: dict[Structure, list[QueuedEpisode]] = {}
    for index, draw in enumerate(episode_draws):
        structure = structure_of(draw, uses_images, spec.builds)
        by_structure.setdefault(structure, []).append(QueuedEpisode(index, 0, draw, policy_spec.takes_instruction))
    loaded_policy = wrap_as_policy(policy, policy_spec)

    results: dict[int, Outcome | EpisodeError] = {}
    for structure, queue in by_structure.items():
        needs_small_batch = source.kind == "gymnasium" or (CAMERA, "") in structure
        max_slots = ENGINES["gymnasium" if needs_small_batch else "mujoco"].cpu_batch
        with closing(open_env(source, "mujoco", min(len(queue), max_slots), structure)) as env:
            results.update(run_episodes(env, [loaded_policy], queue))
    return results


def _task_source(task: object, keys: Mapping[str, Any]) -> TaskSource:
    """Work out which kind of task the argument is, and return what an engine needs to open it."""
    is_batched = isinstance(task, BatchedTask) or (isinstance(task, type) and issubclass(task, BatchedTask))
    is_built_in = isinstance(task, str) and task in ZOO
    if is_batched or is_built_in:
        if keys:
            raise InputError("keys: a batched task declares everything in its spec.")
        if isinstance(task, str):
            return TaskSource(task)
        code: Any = task
        return TaskSource(code.spec.name, "batched", code=code)

    if isinstance(task, str):
        if not keys:
            raise InputError(f"There is no task '{task}'. {suggest(task, ZOO)} A Gymnasium id needs `keys`.")
        binding = _validate_binding("gymnasium", {**keys, "id": task})
        return TaskSource(slug(task), "gymnasium", str(Path.cwd()), binding=binding)

    if isinstance(task, type):
        mujoco_keys = {**keys, "entry": f"task.py:{task.__name__}", "model": str(keys.get("model", ""))}
        binding = _validate_binding("mujoco", mujoco_keys)
        return TaskSource(slug(task.__name__), "mujoco", str(Path.cwd()), binding=binding, code=task)

    raise InputError(f"task: found {task!r:.60}, and it takes a name, a class or a batched task.")


def _validate_binding(kind: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the keys as those of a task.yaml of that kind, and return them with the defaults filled in."""
    try:
        return KINDS[kind].model_validate({**keys, "kind": kind}).model_dump(mode="json")
    except ValidationError as invalid:
        raise _input_error(invalid, "keys") from None


def _build_scenario(spec: TaskSpec, faults: Mapping[str, Any] | None, parameters: Mapping[str, Any] | None) -> Scenario:
    try:
        return Scenario.of(spec, id="evaluate", faults=dict(faults or {}), parameters=dict(parameters or {}))
    except ValidationError as invalid:
        raise _input_error(invalid) from None


def _input_error(invalid: ValidationError, *parent_keys: str) -> InputError:
    """Return an error that names the first invalid key by its dotted path."""
    keys, message = next(explain(invalid))
    path = ".".join(map(str, [*parent_keys, *keys]))
    return InputError(f"{path}: {message}")


def _policy_spec(spec: TaskSpec, batched: bool, uses_images: bool, listens: bool) -> PolicySpec:
    return PolicySpec(
        kind="python",
        folder="",
        entry="",
        observations=spec.observations,
        actions=spec.actions.size,
        batched=batched,
        images={**spec.images, **spec.prepared_views} if uses_images else {},
        prepared_images=list(spec.prepared_views) if uses_images else (),
        takes_instruction=listens,
        choices=spec.actions.choices,
    )


def _episode_row(draw: Draw, result: Outcome | EpisodeError) -> dict[str, Any]:
    row = {"seed": draw.seed, "faults": draw.faults_json}
    if isinstance(result, Outcome):
        return row | result.stored()
    if result.crash_outcome:
        return {**row, **result.crash_outcome, "crash": result.error}
    return {**row, "error": result.error}
