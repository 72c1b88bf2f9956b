"""Open a workspace task, and report what it offers, whether its episodes repeat, and which files it depends on."""

import json
import traceback
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from simgate.arrays import Floats
from simgate.engines.catalogue import open_env
from simgate.engines.dependencies import find_dependencies
from simgate.engines.scenery import ExportsScenery, save_scenery
from simgate.engines.task_code import describe_user_error
from simgate.errors import InputError, suggest
from simgate.faults.base import Draw
from simgate.system.devices import ALL_SLOTS, to_host
from simgate.system.hashing import derive_seed
from simgate.tasks.batched import scene_contents_by_faults
from simgate.tasks.batched_env import BatchedEnv, Tick
from simgate.tasks.source import TaskDescription, TaskSource
from simgate.tasks.spec import FAILURE_MEASURES, TaskSpec
from simgate.tasks.wave_env import WaveEnv, resting_actions
from simgate.tasks.waves import plan_waves

_SLOTS = 2
_TICKS = 4


def serve(question: bytes, answers: IO[str]) -> None:
    """Describe the task whose source is the question, for a caller in another interpreter."""
    fields = json.loads(question)
    scenery_file = fields.pop("scenery_file", None)
    source = TaskSource(**fields)
    try:
        answer = describe_task(source, scenery_file).encode()
    except Exception as error:
        traceback.print_exc()
        answer = {"error": describe_user_error(error)}
    answers.write(json.dumps(answer) + "\n")


def describe_task(source: TaskSource, scenery_file: str | None = None) -> TaskDescription:
    """Check a task by running it for a few ticks, and return its description.

    Two seeds run twice, the second time in each other's slots, which shows whether an episode depends on its slot.
    If the task exports its shapes for videos, they are written to `scenery_file`, which saves opening it again.
    """
    env: Any = open_env(source, "mujoco", _SLOTS)
    try:
        notes = list(env.notes)
        files = env.files
        if scenery_file and isinstance(env, ExportsScenery):
            save_scenery(env, Path(scenery_file))
        if isinstance(env, WaveEnv):  # It compares its slots itself as it opens, and has a note if they differ.
            first = _idle_observations_in_waves(env, seeds=(1, 2))
            swapped = first
        else:
            first = _idle_observations(env, seeds=(1, 2))
            swapped = _idle_observations(env, seeds=(2, 1))[::-1]
        exact = source.kind != "isaaclab" and np.array_equal(first, swapped)
        if not np.allclose(first, swapped, atol=1e-3, rtol=1e-3):
            notes.append("the same seed gave another episode in another slot, so some of its randomness is not ours")
        elif np.array_equal(first[0], first[1]):
            notes.append("two seeds gave the same observations, so its episodes may all be one")
        _check_failure_modes(env.spec)
        if source.binding.get("instruction") and not env.spec.has_instruction:
            raise InputError("instruction: the task has an array of that name among its observations. Rename it.")
        dependencies = find_dependencies(source, files)
        description = TaskDescription(env.spec, exact, notes, stamps=dependencies.hashes, rules=dependencies.outlines)
        if source.is_batched:
            task = cast(Any, env).stepper.task
            return replace(description, causes=task.causes, contents=scene_contents_by_faults(task))
        if source.kind == "isaaclab":
            registered = cast(Any, env)
            return replace(description, config_changes=registered.config_changes, undecided=registered.undecided)
        return description
    finally:
        env.close()


def _check_failure_modes(spec: TaskSpec) -> None:
    measures = [*spec.metrics, *FAILURE_MEASURES]
    for name, mode in spec.failure_modes.items():
        if mode.measure not in measures:
            hint = suggest(mode.measure, measures)
            raise InputError(f"failure_modes.{name}: nothing measures '{mode.measure}'. {hint}")


def _idle_observations(env: BatchedEnv, seeds: tuple[int, int]) -> Floats:
    """Return all that is observed in the first ticks of doing nothing, side by side in one row for each seed."""
    slots = np.arange(_SLOTS)
    columns = []
    env.reset(slots, [Draw(seed) for seed in seeds])
    for step in range(_TICKS + 1):
        tick = env.read(slots)
        _check_measurements(env.spec, tick, step)
        _check_shapes(env.spec, tick)
        columns += [tick.observations[name] for name in env.spec.observations]
        if tick.instructions is not None:
            columns.append(np.array([derive_seed(text) % 1000 for text in tick.instructions], np.float64))
        if tick.measurements.ended.any() or step == _TICKS:
            break
        env.step(slots, np.tile(env.spec.actions.rest, (_SLOTS, 1)))
    return np.column_stack([np.zeros(_SLOTS), *columns])  # The zeros are for a task that observes only images.


def _idle_observations_in_waves(env: WaveEnv, seeds: tuple[int, int]) -> Floats:
    """Return the same as `_idle_observations`, but only of the last of those ticks."""
    rest = resting_actions(env)
    rows = np.zeros((len(seeds), 1 + sum(env.spec.observations.values())))
    for wave in plan_waves(env, seeds):
        env.reset(wave.slots, [Draw(seeds[episode]) for episode in wave.episodes])
        for step in range(_TICKS + 1):
            tick = env.read(ALL_SLOTS)
            _check_measurements(env.spec, tick, step)
            if tick.measurements.ended.any() or step == _TICKS:
                break
            env.step(rest, rest)
        vectors = [to_host(tick.observations[name]) for name in env.spec.observations]
        rows[wave.episodes] = np.column_stack([np.zeros(env.size), *vectors])[wave.slots]
    return rows


def _check_measurements(spec: TaskSpec, tick: Tick, step: int) -> None:
    if tick.errors:
        raise InputError(next(iter(tick.errors.values())))
    if tick.measurements.diverged.any():
        raise InputError(f"its physics diverges, or a signal is NaN, at step {step}.")
    if step == 0 and spec.settle_s is not None and tick.measurements.goal.all():
        raise InputError("success_for_s: success is true from the start. Leave this out, to have it judged at the end.")


def _check_shapes(spec: TaskSpec, tick: Tick) -> None:
    # A batched task declares its spec by hand, so the spec may disagree with what its code returns.
    for name, width in spec.observations.items():
        if np.shape(tick.observations.get(name, ())) != (_SLOTS, width):
            raise InputError(f"For {_SLOTS} episodes, its observation {name} must have the shape ({_SLOTS}, {width}).")
    for name, metric in spec.metrics.items():
        if not metric.ready_made and np.shape(tick.metrics.get(name, ())) != (_SLOTS,):
            raise InputError(f"Its metric {name} must have one value for each episode.")
