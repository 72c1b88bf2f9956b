"""Load a batched task, from the zoo or from the workspace."""

import copy
from dataclasses import replace

import numpy as np

from simgate.engines.task_code import import_modules, load_entry
from simgate.errors import InputError
from simgate.faults.base import Draw, Structure
from simgate.faults.plugins import load_catalogue
from simgate.metrics.declared import PROGRESS, TIME_TO_SUCCESS, TRACKING_ERROR
from simgate.tasks.batched import build_task
from simgate.tasks.scene import BatchedTask, plain_setup
from simgate.tasks.source import BUILTIN_KIND, TaskSource
from simgate.tasks.zoo import zoo_task


def load_batched_task(source: TaskSource, structure: Structure = ()) -> BatchedTask:
    """Return the task with its plug-ins' faults, and with its scene built for the structure."""
    original = zoo_task(source.name) if source.kind == BUILTIN_KIND else _load_workspace_task(source)
    task = copy.copy(original)
    task.spec = replace(task.spec, name=source.name, faults=load_catalogue(source.plugins))
    if source.binding.get("instruction"):
        task.spec = replace(task.spec, instruction=source.binding["instruction"])
    return build_task(task, structure)


def _load_workspace_task(source: TaskSource) -> BatchedTask:
    import_modules(source)
    entry = source.code or load_entry(source, source.binding["entry"])
    is_task_class = isinstance(entry, type) and issubclass(entry, BatchedTask)
    task = entry() if is_task_class else entry
    if not isinstance(task, BatchedTask):
        raise InputError(f"entry: {source.binding['entry']} must be a class that derives from BatchedTask.")
    _check_scene(task)
    _check_metrics(task)
    return task


def _check_scene(task: BatchedTask) -> None:
    scene = task.scene
    steps = task.spec.period_s / scene.solver.timestep_s
    if abs(steps - round(steps)) > 1e-6:
        raise InputError(f"Its period_s must be a whole number of the solver's steps of {scene.solver.timestep_s:g} s.")
    setup = plain_setup(task, Draw(0))
    if np.shape(setup.joint_pos) != (len(scene.joints),):
        raise InputError(f"Its setup must give `joint_pos` a value for each of the {len(scene.joints)} joints.")
    for prop in scene.props:
        if np.shape(setup.poses.get(prop.name, ())) != (4,):
            raise InputError(f"Its setup must give `poses` the x, y, z and yaw of the prop {prop.name}.")


def _check_metrics(task: BatchedTask) -> None:
    for name, metric in task.spec.metrics.items():
        if name in (PROGRESS, TIME_TO_SUCCESS):
            raise InputError(f"Every task has the metric {name} already.")
        if not metric.low < metric.high:
            raise InputError(f"Give the metric {name} the `low` and the `high` that an episode's value lies between.")
        if metric.ready_made not in ("", TRACKING_ERROR):
            raise InputError(f"A batched task measures {name} in its own `metrics`.")
