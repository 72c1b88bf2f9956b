"""Roll out a task and a policy that are Python objects, in this process and with no workspace."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from simgate.engines.catalogue import ENGINES, open_envs
from simgate.errors import InputError, suggest
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.catalogue import structure_of
from simgate.gate.rates import with_violations
from simgate.policies.base import PolicySpec
from simgate.policies.python_policy import policy_from
from simgate.rollout.flat_table import flat_table
from simgate.rollout.loop.episode_loop import QueuedEpisode, run_episodes
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.table import EPISODES, with_unmeasured_as_null
from simgate.scenarios.draws import draws
from simgate.scenarios.schema import Scenario
from simgate.system.text import slug
from simgate.tasks.binding import KINDS
from simgate.tasks.scene import BatchedTask
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec
from simgate.tasks.zoo import ZOO
from simgate.workspace.documents import explain
from simgate.workspace.settings import GateSettings

_MOST_EPISODES = 1_000_000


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
    keys: Mapping[str, Any] | None = None,
    plugins: str | Path | None = None,
) -> pl.DataFrame:
    """Run episodes, and return one row for each, with the columns of `simgate rollout --out`.

    Args:
        task: The name of a task of the zoo, a batched task, the class of a MuJoCo task, or a Gymnasium id.
        policy: A function or a class, as in a Python checkpoint. It gets all the task's observations by name.
        faults: As a scenario's file gives them.
        parameters: As a scenario's file gives them.
        episodes: How many to run.
        seed: Other episodes for another number. None of them is one of the gate's.
        batched: Whether the policy takes many episodes at once.
        looks: Whether the policy gets the task's images too.
        keys: What the task's file would say, for a MuJoCo class or a Gymnasium id. Paths start at the current folder.
        plugins: A folder of plug-ins. Installed ones are always there.
    """
    if not 1 <= episodes <= _MOST_EPISODES:
        raise InputError(f"episodes: found {episodes}, and it takes 1 to {_MOST_EPISODES:,}.")
    if not callable(policy):
        raise InputError(f"policy: found {policy!r:.60}, and it takes a function or a class.")
    source = replace(_source_of(task, keys or {}), plugins=str(Path(plugins).absolute()) if plugins else "")
    with closing(open_envs(source, "mujoco", 1)) as envs:
        spec = envs.spec
    scenario = _scenario(spec, faults, parameters)
    drawn = draws(scenario, f"evaluate/{seed}", episodes)
    groups: dict[Structure, list[QueuedEpisode]] = {}
    for index, draw in enumerate(drawn):
        groups.setdefault(structure_of(draw, looks, spec.builds), []).append(QueuedEpisode(index, 0, draw))
    loaded = policy_from(policy, _policy_spec(spec, batched, looks))
    results: dict[int, Outcome | EpisodeError] = {}
    for structure, jobs in groups.items():
        most = ENGINES["gymnasium" if source.kind == "gymnasium" or (CAMERA, "") in structure else "mujoco"].batch
        with closing(open_envs(source, "mujoco", min(len(jobs), most), structure)) as envs:
            results.update(run_episodes(envs, [loaded], jobs))
    labels = {"task": spec.name, "scenario": scenario.id, "checkpoint": getattr(policy, "__name__", "policy")}
    table = EPISODES.of(labels | _row(draw, results[index]) for index, draw in enumerate(drawn))
    table = with_violations(with_unmeasured_as_null(table, spec.monitors), GateSettings())
    return flat_table(table, {spec.name: spec}).drop("key")


def _source_of(task: object, keys: Mapping[str, Any]) -> TaskSource:
    is_batched = isinstance(task, BatchedTask) or (isinstance(task, type) and issubclass(task, BatchedTask))
    if is_batched or (isinstance(task, str) and task in ZOO):
        if keys:
            raise InputError("keys: a batched task declares everything in its spec.")
        if isinstance(task, str):
            return TaskSource(task)
        code: Any = task
        return TaskSource(code.spec.name, "batched", code=code)
    if isinstance(task, str) and not keys:
        raise InputError(f"There is no task '{task}'. {suggest(task, ZOO)} A Gymnasium id needs `keys`.")
    if isinstance(task, str):
        return TaskSource(slug(task), "gymnasium", str(Path.cwd()), binding=_checked("gymnasium", {**keys, "id": task}))
    if isinstance(task, type):
        stated = {**keys, "entry": f"task.py:{task.__name__}"} | {"model": str(keys.get("model", ""))}
        return TaskSource(slug(task.__name__), "mujoco", str(Path.cwd()), binding=_checked("mujoco", stated), code=task)
    raise InputError(f"task: found {task!r:.60}, and it takes a name, a class or a batched task.")


def _checked(kind: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return KINDS[kind].model_validate({**keys, "kind": kind}).model_dump(mode="json")
    except ValidationError as invalid:
        raise _input_error(invalid, "keys") from None


def _scenario(spec: TaskSpec, faults: Mapping[str, Any] | None, parameters: Mapping[str, Any] | None) -> Scenario:
    try:
        return Scenario.of(spec, id="evaluate", faults=dict(faults or {}), parameters=dict(parameters or {}))
    except ValidationError as invalid:
        raise _input_error(invalid) from None


def _input_error(invalid: ValidationError, *above: str) -> InputError:
    keys, message = next(explain(invalid))
    return InputError(f"{'.'.join(map(str, [*above, *keys]))}: {message}")


def _policy_spec(spec: TaskSpec, batched: bool, looks: bool) -> PolicySpec:
    images = spec.images if looks else {}
    return PolicySpec("python", "", "", spec.observations, spec.actions.size, batched, images, spec.actions.choices)


def _row(draw: Draw, result: Outcome | EpisodeError) -> dict[str, Any]:
    drawn = {"seed": draw.seed, "faults": draw.faults_json}
    if isinstance(result, Outcome):
        return drawn | result.stored()
    return drawn | ({**result.crashed, "crash": result.error} if result.crashed else {"error": result.error})
