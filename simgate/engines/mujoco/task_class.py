"""A team's class that says what one episode is, and the checks on what it answers."""

import difflib
import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from simgate.engines.task_code import import_modules, load_entry
from simgate.errors import InputError
from simgate.tasks.source import TaskSource

_RULES = {"goal": "success", "forbidden": "violation", "ended": "over", "progress": "progress"}
"""By measurement: the method that gives it."""
_FLAGS = (bool, np.bool_)
_MAPPINGS = (dict, Mapping)
"""Naming dict spares the slow test for an abstract class."""
_MONITORED_KEYS = ("avoid", "force", "part", "upright", "obstacle")


class TaskClass:
    def __init__(self, source: TaskSource) -> None:
        import_modules(source)
        self._binding = source.binding
        self._class = source.code or load_entry(source, source.binding["entry"])
        self._takes_parameters = "parameters" in inspect.signature(self._class).parameters
        self._rules = {name: method for name, method in _RULES.items() if self.has(method)}
        self._stages = list(source.binding.get("stages", ()))
        self.edit = getattr(self._class, "edit", None)
        self._may_release = self.has("may_release")
        self._check()

    def has(self, method: str) -> bool:
        return hasattr(self._class, method)

    def begin(self, model: Any, data: Any, rng: np.random.Generator, parameters: Mapping[str, float]) -> Any:
        return self._class(model, data, rng, **({"parameters": parameters} if self._takes_parameters else {}))

    def judge(self, task: Any) -> dict[str, Any]:
        """Return what an episode's own rules say now, by the names that `Measurements` has."""
        judged = {name: answer(task, method) for name, method in self._rules.items()}
        if self._stages:
            stage = task.stage()
            if stage not in self._stages:
                raise InputError(f"stage() returned {stage!r:.60}, which is none of its `stages`")
            within_stage = min(max(judged.get("progress", 0.0), 0.0), 0.999)
            judged["progress"] = (self._stages.index(stage) + within_stage) / len(self._stages)
        return judged

    def may_release(self, task: Any) -> bool:
        return self._may_release and answer(task, "may_release")

    def _check(self) -> None:
        binding = self._binding
        entry = binding["entry"]
        for method in (*_RULES.values(), "control", "may_release"):
            near = difflib.get_close_matches(method, vars(self._class), 1, 0.88)
            if near and not self.has(method):
                raise InputError(f"entry: {entry} has `{near[0]}`, and simgate calls only `{method}`.")
        for method in ("observe", "act", "success", *(["stage"] if self._stages else [])):
            if not self.has(method):
                raise InputError(f"entry: {entry} has no method `{method}`.")
        if binding.get("parameters") and not self._takes_parameters:
            raise InputError(f"parameters: the constructor of {entry} must take the keyword `parameters`.")
        is_monitored = any(binding.get(key) for key in _MONITORED_KEYS) or binding.get("people") is not None
        if (self.has("violation") or is_monitored) == bool(binding["violation"]):
            raise InputError(
                "violation: give the class a method `violation` or the file a monitor such as `avoid` or `upright`, "
                "or else write `violation: none`."
            )


def observed(task: Any) -> Mapping[str, Any]:
    seen = task.observe()
    return seen if isinstance(seen, _MAPPINGS) else {"observation": seen}


def own_metrics(task: Any) -> Mapping[str, Any]:
    values = task.metrics()
    if not isinstance(values, _MAPPINGS):
        raise InputError(f"metrics() returned {values!r:.60}, and must return a dict of numbers by name")
    return values


def one_number(values: Mapping[str, Any], name: str) -> float:
    if name not in values:
        raise InputError(f"metrics() did not return {name}")
    return finite_number(name, values[name])


def finite_number(metric: str, value: Any) -> float:
    if isinstance(value, float) and math.isfinite(value):
        return value
    number = np.asarray(value)
    if number.size != 1 or number.dtype.kind not in "biuf" or not np.isfinite(number).all():
        raise InputError(f"the metric {metric} is {value!r:.60}, and must be one finite number")
    return float(number.item())


def answer(task: Any, method: str) -> Any:
    value = getattr(task, method)()
    if isinstance(value, _FLAGS) or (isinstance(value, float) and not math.isnan(value)):
        return value
    if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf" or value != value:
        raise InputError(f"{method}() returned {value!r:.60}, and must return one value")
    return value
