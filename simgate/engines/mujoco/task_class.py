"""Call the user's class that says what one episode is, and check what it returns."""

import difflib
import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from simgate.engines.task_code import import_modules, load_entry
from simgate.errors import InputError
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import BEHAVIOUR_MODES

_JUDGING_METHODS = {"goal": "success", "forbidden": "violation", "ended": "over", "progress": "progress"}
"""The method of the class that gives each field of `Measurements`."""
_BOOL_TYPES = (bool, np.bool_)
_MAPPING_TYPES = (dict, Mapping)
"""Naming dict first spares the slow test for an abstract class."""
_MONITORED_KEYS = ("avoid", "force", "part", "upright", "obstacle")
_MISSPELLING_SIMILARITY = 0.88


class TaskClass:
    """The user's class, checked against its task.yaml. Each episode is an instance of it, called `task` here."""

    def __init__(self, source: TaskSource) -> None:
        import_modules(source)
        self._binding = source.binding
        self._class = source.code or load_entry(source, source.binding["entry"])
        self._takes_parameters = "parameters" in inspect.signature(self._class).parameters
        self._judging_methods = {field: method for field, method in _JUDGING_METHODS.items() if self.has(method)}
        self._stages = list(source.binding.get("stages", ()))
        self._has_may_release = self.has("may_release")
        self.flagged_modes = [mode for mode in BEHAVIOUR_MODES if callable(getattr(self._class, mode, None))]
        """The failure modes for which the class has a method of the same name."""
        self.edit = getattr(self._class, "edit", None)
        """The class's function that changes the model's spec before it is compiled, if it has one."""
        self._check_methods()
        self._check_violation_is_stated()

    def has(self, method: str) -> bool:
        return hasattr(self._class, method)

    def begin(self, model: Any, data: Any, rng: np.random.Generator, parameters: Mapping[str, float]) -> Any:
        """Return a new instance, whose constructor sets the episode's start."""
        if self._takes_parameters:
            return self._class(model, data, rng, parameters=parameters)
        return self._class(model, data, rng)

    def judge(self, task: Any) -> dict[str, Any]:
        """Return the fields of `Measurements` that the class itself gives. Stages share the progress equally."""
        judged = {field: call_for_scalar(task, method) for field, method in self._judging_methods.items()}
        if self._stages:
            stage = task.stage()
            if stage not in self._stages:
                raise InputError(f"stage() returned {stage!r:.60}, which is none of its `stages`")
            within_stage = min(max(judged.get("progress", 0.0), 0.0), 0.999)
            judged["progress"] = (self._stages.index(stage) + within_stage) / len(self._stages)
        return judged

    def flags(self, task: Any) -> dict[str, bool]:
        """Return whether the episode shows each of the `flagged_modes` at this tick."""
        return {mode: bool(call_for_scalar(task, mode)) for mode in self.flagged_modes}

    def may_release(self, task: Any) -> bool:
        """Return whether the class allows the part to be let go at this tick."""
        return self._has_may_release and call_for_scalar(task, "may_release")

    def _check_methods(self) -> None:
        entry = self._binding["entry"]
        # A misspelt optional method would never be called, and nothing would show it.
        for method in (*_JUDGING_METHODS.values(), "control", "may_release"):
            similar = difflib.get_close_matches(method, vars(self._class), n=1, cutoff=_MISSPELLING_SIMILARITY)
            if similar and not self.has(method):
                raise InputError(f"entry: {entry} has `{similar[0]}`, and simgate calls only `{method}`.")
        required = ["observe", "act", "success"]
        if self._stages:
            required.append("stage")
        for method in required:
            if not self.has(method):
                raise InputError(f"entry: {entry} has no method `{method}`.")
        if self._binding.get("parameters") and not self._takes_parameters:
            raise InputError(f"parameters: the constructor of {entry} must take the keyword `parameters`.")

    def _check_violation_is_stated(self) -> None:
        """Check that the task either can detect a violation or declares that it has none, and not both."""
        binding = self._binding
        has_monitor = any(binding.get(key) for key in _MONITORED_KEYS) or binding.get("people") is not None
        detects_violations = self.has("violation") or has_monitor
        declares_none = bool(binding["violation"])  # For a class, `none` is the only value that this key takes.
        if detects_violations == declares_none:
            raise InputError(
                "violation: give the class a method `violation` or the file a monitor such as `avoid` or `upright`, "
                "or else write `violation: none`."
            )


def call_observe(task: Any) -> Mapping[str, Any]:
    """Return what `observe()` does, by name. A bare array is named `observation`."""
    observations = task.observe()
    return observations if isinstance(observations, _MAPPING_TYPES) else {"observation": observations}


def call_metrics(task: Any) -> Mapping[str, Any]:
    """Return what `metrics()` does, which must be a mapping."""
    values = task.metrics()
    if not isinstance(values, _MAPPING_TYPES):
        raise InputError(f"metrics() returned {values!r:.60}, and must return a dict of numbers by name")
    return values


def metric_value(values: Mapping[str, Any], name: str) -> float:
    """Return one metric from what `metrics()` returned."""
    if name not in values:
        raise InputError(f"metrics() did not return {name}")
    return finite_number(name, values[name])


def finite_number(metric: str, value: Any) -> float:
    """Return a metric's value as a float. It must be one finite number."""
    if isinstance(value, float) and math.isfinite(value):
        return value
    number = np.asarray(value)
    if number.size != 1 or number.dtype.kind not in "biuf" or not np.isfinite(number).all():
        raise InputError(f"the metric {metric} is {value!r:.60}, and must be one finite number")
    return float(number.item())


def call_for_scalar(task: Any, method: str) -> Any:
    """Return what a method does, which must be one flag or one number, and not NaN."""
    value = getattr(task, method)()
    if isinstance(value, _BOOL_TYPES) or (isinstance(value, float) and not math.isnan(value)):
        return value  # The usual cases are spared the slower checks below.
    if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf" or value != value:
        raise InputError(f"{method}() returned {value!r:.60}, and must return one value")
    return value
