"""Open a team's task, and say what it offers, whether its seeds hold, and which files it depends on."""

import importlib.metadata
import json
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from simgate.arrays import Floats
from simgate.engines.catalogue import open_envs
from simgate.engines.task_code import blame
from simgate.errors import InputError, suggest
from simgate.faults.base import Draw
from simgate.system.hashing import hash_file, outline_of
from simgate.tasks.batched import contents_of
from simgate.tasks.batched_env import BatchedEnv, Tick
from simgate.tasks.source import TaskDescription, TaskSource
from simgate.tasks.spec import FAILURE_MEASURES, TaskSpec

_TICKS = 4
_OURS = ("simgate", "__main__", "__mp_main__", "_remote_module_non_scriptable")
"""torch writes the last one anew each time."""
_OUR_FINDER = "__editable___simgate"
"""How the module begins by which an editable install finds simgate. A task must not change with simgate's install."""
_NOT_THEIRS = ("isaac", "omni", "carb", "pxr", "warp", "newton")
"""How the modules of simulators begin, which may be installed from their sources."""


def serve(question: bytes, answers: IO[str]) -> None:
    source = TaskSource(**json.loads(question))
    try:
        answer = describe_task(source).encode()
    except Exception as error:
        traceback.print_exc()
        answer = {"error": blame(error)}
    answers.write(json.dumps(answer) + "\n")


def describe_task(source: TaskSource) -> TaskDescription:
    envs: Any = open_envs(source, "mujoco", 2)
    try:
        first, swapped = _paths(envs, (1, 2)), _paths(envs, (2, 1))[::-1]
        notes, exact = list(envs.notes), source.kind != "isaaclab" and np.array_equal(first, swapped)
        if not np.allclose(first, swapped, atol=1e-3, rtol=1e-3):
            notes.append("the same seed gave another episode in another slot, so some of its randomness is not ours")
        elif np.array_equal(*first):
            notes.append("two seeds gave the same observations, so its episodes may all be one")
        _check_failure_modes(envs.spec)
        described = TaskDescription(envs.spec, exact, notes, *_dependencies(source, envs.files))
        if source.is_batched:
            task = envs.stepper.task
            return replace(described, causes=task.causes, contents=contents_of(task))
        return described
    finally:
        envs.close()


def _check_failure_modes(spec: TaskSpec) -> None:
    known = [*spec.metrics, *FAILURE_MEASURES]
    for mode, how in spec.failure_modes.items():
        if how.measure not in known:
            raise InputError(f"failure_modes.{mode}: nothing measures '{how.measure}'. {suggest(how.measure, known)}")


def _paths(envs: BatchedEnv, seeds: tuple[int, int]) -> Floats:
    """(2, values): what it shows in the first ticks of doing nothing."""
    slots, rows = np.arange(2), []
    envs.reset(slots, [Draw(seed) for seed in seeds])
    for tick in range(_TICKS + 1):
        now = envs.read(slots)
        if now.errors or now.measurements.diverged.any():
            raise InputError(
                next(iter(now.errors.values()), f"its physics diverges, or a signal is NaN, at step {tick}.")
            )
        if not tick and envs.spec.settle_s is not None and now.measurements.goal.all():
            raise InputError(
                "success_for_s: success holds from the start. Leave this out, to have it judged at the end."
            )
        _check_frame(envs.spec, now)
        rows += [now.observations[name] for name in envs.spec.observations]
        if now.measurements.ended.any() or tick == _TICKS:
            break
        envs.step(slots, np.tile(envs.spec.actions.rest, (2, 1)))
    return np.column_stack([np.zeros(2), *rows])


def _check_frame(spec: TaskSpec, now: Tick) -> None:
    """A batched task declares its spec by hand, so the two may disagree."""
    for name, width in spec.observations.items():
        if np.shape(now.observations.get(name, ())) != (2, width):
            raise InputError(f"For 2 episodes, its observation {name} must have the shape (2, {width}).")
    for name, metric in spec.metrics.items():
        if not metric.ready_made and np.shape(now.metrics.get(name, ())) != (2,):
            raise InputError(f"Its metric {name} must have one value for each episode.")


def _dependencies(source: TaskSource, assets: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The stamps and the rules. An installed package is stamped by its list of files."""
    named = {name.partition(".")[0] for name in source.binding.get("modules", ())}
    library, theirs, installed = sysconfig.get_path("stdlib"), {Path(file): Path(file).name for file in assets}, set()
    files = set(theirs)
    for name, module in list(sys.modules.items()):
        file, top = vars(module).get("__file__") if hasattr(module, "__dict__") else None, name.partition(".")[0]
        if not isinstance(file, str) or not Path(file).is_absolute() or not Path(file).is_file() or top in _OURS:
            continue
        if "-packages/" in file and top not in named:
            installed.add(top)
        elif top not in sys.stdlib_module_names and not (file.startswith(library) and "-packages/" not in file):
            files.add(Path(file))
            theirs |= {Path(file): name} if top in named or not top.startswith(_NOT_THEIRS) else {}
    installed = {top for top in installed if not top.startswith(_OUR_FINDER)}
    for package in importlib.metadata.distributions():
        listed = [line.partition(",")[0] for line in (package.read_text("RECORD") or "").splitlines()]
        if not installed.isdisjoint(path.partition("/")[0].partition(".")[0] for path in listed):
            files |= {Path(str(package.locate_file(path))) for path in listed if path.endswith(".dist-info/RECORD")}
    folder, root = Path(source.folder).resolve(), Path(source.root).resolve()
    rules = {
        path.resolve().relative_to(root).as_posix()
        if path.resolve().is_relative_to(root)
        else f"outside/{label}": outline_of(path)
        for path, label in theirs.items()
        if not (path.resolve().is_relative_to(folder) and (folder / "task.yaml").is_file())
    }
    return {str(path): hash_file(path) for path in sorted(files) if path.is_file()}, rules
