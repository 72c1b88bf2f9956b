"""Success and violations, as a task's file states them over the signals of an environment."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.engines.task_code import load_entry
from simgate.errors import InputError, suggest
from simgate.metrics.catalogue import declared_metrics, instruments_for
from simgate.metrics.declared import TRACKING_ERROR
from simgate.tasks.batched_env import Measurements
from simgate.tasks.source import TaskSource

STOCK = ("alive", "terminated", "cut_short", "reward", "return")
INFO = "info."


class OutcomeRules:
    """It keeps each signal's last value, so that a slot can be read at any time."""

    def __init__(self, source: TaskSource, size: int, widths: Mapping[str, int], terms: Collection[str] = ()) -> None:
        """`widths` are the observations', and `terms` any other signals that the environment has."""
        self._success, self._violation = source.binding["success"], source.binding["violation"]
        self._functions: dict[str, Callable[[Any], Any]] = {}
        self._places: dict[str, tuple[str, int | None]] = {}
        for key in ("success", "violation"):
            for condition in source.binding[key]:
                self._check(key, condition, source, widths, [*STOCK, *terms])
        self.metrics = declared_metrics(source.binding, instruments_for(source.binding, source.plugins)[0])
        self._metric_signals = self._find_metrics(source, widths, [*STOCK, *terms])
        signals = [condition["signal"] for condition in (*self._success, *self._violation)]
        self._values = {signal: np.zeros(size) for signal in (*signals, *self._metric_signals.values())}
        self._given = {name: np.zeros(size, dtype=bool) for name in self._values}
        self._return, self._ended, self._broken = np.zeros(size), *np.zeros((2, size), dtype=bool)
        self._ticks, self.limit_ticks = np.zeros(size, dtype=np.intp), 0
        self.rewards = np.zeros(size)

    @property
    def monitors(self) -> tuple[str, ...]:
        return ("rule",) if self._violation else ()

    def _find_metrics(self, source: TaskSource, widths: Mapping[str, int], flags: list[str]) -> dict[str, str]:
        """Return the signal of each metric that the task's own code gives. By default it is in the step's info."""
        signals = {}
        for name, metric in self.metrics.items():
            if not metric.ready_made:
                signals[name] = source.binding["metrics"][name]["signal"] or INFO + name
                any_length = {"signal": signals[name], "above": None, "below": None, "within": np.inf, "beyond": None}
                self._check(f"metrics.{name}", any_length, source, widths, flags)
        return signals

    def refuse_metrics_of_a_model(self) -> None:
        """Call this for an environment whose MuJoCo model cannot be reached."""
        for name, metric in self.metrics.items():
            if metric.ready_made not in ("", TRACKING_ERROR):
                raise InputError(f"metrics.{name}: {metric.ready_made} is measured only on a MuJoCo model.")

    def _check(
        self, key: str, condition: Mapping[str, Any], source: TaskSource, widths: Mapping[str, int], flags: list[str]
    ) -> None:
        name, parts = condition["signal"], re.fullmatch(r"(.+)\.(\d+)", condition["signal"])
        limits = {limit for limit in ("above", "below", "within", "beyond") if condition[limit] is not None}
        if ".py:" in name:
            self._functions[name] = load_entry(source, name)
        elif name in widths or (parts and parts[1] in widths):
            whole, place = (name, None) if name in widths or not parts else (parts[1], int(parts[2]))
            if place is not None and place >= widths[whole]:
                raise InputError(f"{key}: {whole} has the places 0 to {widths[whole] - 1}.")
            if not limits or (place is None and widths[whole] > 1 and limits & {"above", "below"}):
                raise InputError(
                    f"{key}: give {name} a limit: `within` or `beyond`, or for one value `above` or `below`."
                )
            self._places[name] = whole, 0 if widths[whole] == 1 else place
        elif name not in flags and not name.startswith(INFO):
            raise InputError(f"{key}: there is no signal '{name}'. {suggest(name, [*flags, *widths])}")

    def reset(self, slots: Ints) -> None:
        self._return[slots], self._ticks[slots], self._ended[slots], self._broken[slots] = 0.0, 0, False, False
        for given in self._given.values():
            given[slots] = False

    def update(
        self, slots: Ints, env: Any, seen: Mapping[str, Floats], flags: Mapping[str, Any], info: Mapping[str, Any]
    ) -> None:
        """All are for these slots. `flags` has `terminated`, `truncated` and `reward`, or after a reset nothing."""
        stock = {"alive": 1.0, "terminated": 0.0, "cut_short": 0.0} | dict(flags)
        if flags:
            self.rewards[slots] = flags["reward"]
            self._return[slots] += flags["reward"]
            self._ended[slots] = np.logical_or(flags["terminated"], flags["truncated"])
            self._ticks[slots] += 1
            # An environment may truncate for leaving its bounds. Some end a step before their limit.
            cut_short = np.logical_and(flags["truncated"], self._ticks[slots] < self.limit_ticks - 1)
            alive = ~np.logical_or(flags["terminated"], cut_short)
            stock |= {"alive": alive, "cut_short": cut_short, "return": self._return[slots]}
        found: Any
        for name, values in self._values.items():
            if name in self._places:
                whole, place = self._places[name]
                found = np.linalg.norm(seen[whole], axis=1) if place is None else seen[whole][:, place]
            elif name in self._functions:
                if (found := self._functions[name](env)) is None:
                    raise InputError(f"{name} returned None")
            else:
                found = _below(info, name.removeprefix(INFO)) if name.startswith(INFO) else stock.get(name)
            if found is not None:
                found = np.asarray(found.detach().cpu() if hasattr(found, "detach") else found)
                if found.dtype.kind not in "biuf":
                    raise InputError(f"{name} is {found.tolist()!r:.40}, and must be a number, or true or false")
                if name not in stock and found.size != len(slots):
                    raise InputError(f"{name} has the shape {found.shape}, and must be one value for each environment")
                values[slots], self._given[name][slots] = found.reshape(-1), True
                self._broken[slots] |= np.isnan(values[slots])
                if name.startswith(INFO) and len(slots) == 1 and np.isnan(values[slots]).any():
                    raise InputError(f"{name} is NaN")

    def measure(self, slots: Ints, diverged: Bools) -> Measurements:
        goal = np.all([self._holds(one, slots) for one in self._success], axis=0)
        forbidden = np.any(
            [np.zeros(len(slots), dtype=bool), *(self._holds(one, slots) for one in self._violation)], axis=0
        )
        diverged = diverged | self._broken[slots]
        return Measurements.of(len(slots), goal=goal, forbidden=forbidden, ended=self._ended[slots], diverged=diverged)

    def metric_values(self, slots: Ints) -> dict[str, Floats]:
        """A signal keeps its last value where a step does not give it, and is zero until it is first given."""
        return {
            name: np.where(self._given[signal][slots], self._values[signal][slots], 0.0)
            for name, signal in self._metric_signals.items()
        }

    def doubts(self, slots: Ints) -> dict[int, str]:
        """A misspelt key must not pass for 'no violation', nor for a metric of zero."""
        unmeasured = {
            slot: f"the task never gave {signal}, which the metric {name} is read from"
            for name, signal in self._metric_signals.items()
            if signal.startswith(INFO)
            for slot in slots[~self._given[signal][slots]].tolist()
        }
        return unmeasured | {
            slot: f"the task never gave {one['signal']}. If it may be left out, give its condition `absent: 0`"
            for one in (*self._success, *self._violation)
            if one["absent"] is None and one["signal"].startswith(INFO)
            for slot in slots[~self._given[one["signal"]][slots]].tolist()
        }

    def _holds(self, condition: Mapping[str, Any], slots: Ints) -> Bools:
        name, absent = condition["signal"], condition["absent"]
        values = np.where(self._given[name][slots], self._values[name][slots], np.nan if absent is None else absent)
        tests = (
            ("above", values, np.greater),
            ("below", values, np.less),
            ("beyond", abs(values), np.greater),
            ("within", abs(values), np.less_equal),
        )
        found = [test(measured, condition[key]) for key, measured, test in tests if condition[key] is not None]
        return np.asarray(np.all(found or [np.abs(values) > 0], axis=0))


def _below(info: Any, key: str) -> Any:
    if not isinstance(info, Mapping):
        return None
    first, dot, rest = key.partition(".")
    return info[key] if key in info else _below(info.get(first), rest) if dot else None
