"""Judge success and violations by the conditions that a task.yaml states over an environment's signals.

A signal is an observation (`pos`), one of its values (`pos.2`), a key of the step's info (`info.cost`), a function of
the environment (`rules.py:dropped`), one of `STOCK_SIGNALS`, or a further term that the environment has.
"""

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

STOCK_SIGNALS = ("alive", "terminated", "cut_short", "reward", "return")
"""The signals that every environment has."""
INFO_PREFIX = "info."
_LIMITS = ("above", "below", "within", "beyond")

_Condition = Mapping[str, Any]
"""One entry under `success` or `violation`: its `signal`, its limits, and what counts when the signal is `absent`."""


class OutcomeRules:
    """A task's conditions for success and violation, and the signals of its metrics.

    Each signal's last value is stored, so that a slot can be read at any time.
    """

    def __init__(self, source: TaskSource, size: int, widths: Mapping[str, int], terms: Collection[str] = ()) -> None:
        """Check the conditions. `widths` are the observations', and `terms` the environment's further signals."""
        self._source = source
        self._widths = widths
        self._named_signals = [*STOCK_SIGNALS, *terms]
        self._success = source.binding["success"]
        self._violation = source.binding["violation"]
        self._conditions = [*self._success, *self._violation]
        self._functions: dict[str, Callable[[Any], Any]] = {}
        self._observed: dict[str, tuple[str, int | None]] = {}
        """By signal: its observation, and the index in that. An index of None means the length of the vector."""
        for key in ("success", "violation"):
            for condition in source.binding[key]:
                limits = {limit for limit in _LIMITS if condition[limit] is not None}
                self._resolve_signal(key, condition["signal"], limits)

        instruments, _ = instruments_for(source.binding, source.plugins)
        self.metrics = declared_metrics(source.binding, instruments)
        self._metric_signals = self._resolve_metrics()

        signals = [condition["signal"] for condition in self._conditions]
        signals += self._metric_signals.values()
        self._values = {signal: np.zeros(size) for signal in signals}
        self._has_value = {signal: np.zeros(size, dtype=bool) for signal in signals}
        self._returns = np.zeros(size)
        self._ended = np.zeros(size, dtype=bool)
        self._had_nan = np.zeros(size, dtype=bool)
        self._ticks = np.zeros(size, dtype=np.intp)
        self.rewards = np.zeros(size)
        self.limit_ticks = 0
        """The engine sets this. An episode that is truncated before this tick was cut short."""

    @property
    def monitors(self) -> tuple[str, ...]:
        """The monitors that these rules feed."""
        return ("rule",) if self._violation else ()

    def _resolve_signal(self, key: str, signal: str, limits: set[str]) -> None:
        """Find where a signal is read from, and check that it suits its limits. `key` is where task.yaml names it."""
        indexed = re.fullmatch(r"(.+)\.(\d+)", signal)
        if ".py:" in signal:
            self._functions[signal] = load_entry(self._source, signal)
        elif signal in self._widths:
            self._resolve_observation(key, signal, limits, observation=signal, index=None)
        elif indexed and indexed[1] in self._widths:
            self._resolve_observation(key, signal, limits, observation=indexed[1], index=int(indexed[2]))
        elif signal not in self._named_signals and not signal.startswith(INFO_PREFIX):
            hint = suggest(signal, [*self._named_signals, *self._widths])
            raise InputError(f"{key}: there is no signal '{signal}'. {hint}")

    def _resolve_observation(
        self, key: str, signal: str, limits: set[str], observation: str, index: int | None
    ) -> None:
        width = self._widths[observation]
        if index is not None and index >= width:
            raise InputError(f"{key}: {observation} has the indices 0 to {width - 1}.")
        is_vector = index is None and width > 1
        if not limits or (is_vector and limits & {"above", "below"}):
            raise InputError(
                f"{key}: give {signal} a limit: `within` or `beyond`, or for one value `above` or `below`."
            )
        self._observed[signal] = (observation, 0 if width == 1 else index)

    def _resolve_metrics(self) -> dict[str, str]:
        """Return the signal of each metric that the task's own code gives. By default it is in the step's info."""
        signals = {}
        for name, metric in self.metrics.items():
            if not metric.ready_made:
                signals[name] = self._source.binding["metrics"][name]["signal"] or INFO_PREFIX + name
                # A metric has no limit. `within` is one that suits both a single value and a vector's length.
                self._resolve_signal(f"metrics.{name}", signals[name], limits={"within"})
        return signals

    def refuse_mujoco_metrics(self) -> None:
        """Refuse the metrics that need a MuJoCo model. Call this for an environment whose model cannot be reached."""
        for name, metric in self.metrics.items():
            if metric.ready_made not in ("", TRACKING_ERROR):
                raise InputError(f"metrics.{name}: {metric.ready_made} is measured only on a MuJoCo model.")

    def reset(self, slots: Ints) -> None:
        """Forget the last episode of each slot."""
        self._returns[slots] = 0.0
        self._ticks[slots] = 0
        self._ended[slots] = False
        self._had_nan[slots] = False
        for has_value in self._has_value.values():
            has_value[slots] = False

    def update(
        self,
        slots: Ints,
        env: Any,
        observations: Mapping[str, Floats],
        flags: Mapping[str, Any],
        info: Mapping[str, Any],
    ) -> None:
        """Read every signal after a reset or a step. All the arguments are for these slots alone.

        After a step, `flags` has `terminated`, `truncated` and `reward`. After a reset it is empty.
        """
        stock = {"alive": 1.0, "terminated": 0.0, "cut_short": 0.0, **flags}
        if flags:
            self.rewards[slots] = flags["reward"]
            self._returns[slots] += flags["reward"]
            self._ended[slots] = np.logical_or(flags["terminated"], flags["truncated"])
            self._ticks[slots] += 1
            # An environment may truncate for leaving its bounds. Some end a step before their limit.
            cut_short = np.logical_and(flags["truncated"], self._ticks[slots] < self.limit_ticks - 1)
            stock["alive"] = ~np.logical_or(flags["terminated"], cut_short)
            stock["cut_short"] = cut_short
            stock["return"] = self._returns[slots]

        reading: Any
        for signal in self._values:
            if signal in self._observed:
                observation, index = self._observed[signal]
                vectors = observations[observation]
                reading = np.linalg.norm(vectors, axis=1) if index is None else vectors[:, index]
            elif signal in self._functions:
                reading = self._functions[signal](env)
                if reading is None:
                    raise InputError(f"{signal} returned None")
            elif signal.startswith(INFO_PREFIX):
                reading = _look_up(info, signal.removeprefix(INFO_PREFIX))
            else:
                reading = stock.get(signal)
            if reading is not None:
                self._store(signal, slots, reading, is_stock=signal in stock)

    def _store(self, signal: str, slots: Ints, reading: Any, is_stock: bool) -> None:
        """Check a signal's reading and store it. Only a stock signal may give one value for all the slots."""
        if hasattr(reading, "detach"):  # A torch tensor.
            reading = reading.detach().cpu()
        reading = np.asarray(reading)
        if reading.dtype.kind not in "biuf":
            raise InputError(f"{signal} is {reading.tolist()!r:.40}, and must be a number, or true or false")
        if not is_stock and reading.size != len(slots):
            raise InputError(f"{signal} has the shape {reading.shape}, and must be one value for each environment")
        self._values[signal][slots] = reading.reshape(-1)
        self._has_value[signal][slots] = True
        is_nan = np.isnan(self._values[signal][slots])
        self._had_nan[slots] |= is_nan
        if signal.startswith(INFO_PREFIX) and len(slots) == 1 and is_nan.any():
            raise InputError(f"{signal} is NaN")

    def measure(self, slots: Ints, diverged: Bools) -> Measurements:
        """Judge the slots. Success needs all its conditions, and a violation any. A NaN signal counts as diverged."""
        goal = np.all([self._is_true(condition, slots) for condition in self._success], axis=0)
        forbidden = np.zeros(len(slots), dtype=bool)
        for condition in self._violation:
            forbidden |= self._is_true(condition, slots)
        diverged = diverged | self._had_nan[slots]
        return Measurements.of(len(slots), goal=goal, forbidden=forbidden, ended=self._ended[slots], diverged=diverged)

    def _is_true(self, condition: _Condition, slots: Ints) -> Bools:
        """Return whether the signal meets all the condition's limits. With no limit, it must differ from zero."""
        signal = condition["signal"]
        when_absent = np.nan if condition["absent"] is None else condition["absent"]
        values = np.where(self._has_value[signal][slots], self._values[signal][slots], when_absent)
        meets_limits = []
        if condition["above"] is not None:
            meets_limits.append(values > condition["above"])
        if condition["below"] is not None:
            meets_limits.append(values < condition["below"])
        if condition["beyond"] is not None:
            meets_limits.append(np.abs(values) > condition["beyond"])
        if condition["within"] is not None:
            meets_limits.append(np.abs(values) <= condition["within"])
        if not meets_limits:
            return np.abs(values) > 0
        return np.asarray(np.all(meets_limits, axis=0))

    def metric_values(self, slots: Ints) -> dict[str, Floats]:
        """Return each metric's value. It is zero until its signal is first given, and stays where a step omits that."""
        return {
            name: np.where(self._has_value[signal][slots], self._values[signal][slots], 0.0)
            for name, signal in self._metric_signals.items()
        }

    def doubts(self, slots: Ints) -> dict[int, str]:
        """Return, by slot, why its episode cannot be judged: the task has never given a key of its info.

        A misspelt key must not pass for 'no violation', nor for a metric of zero.
        """
        doubts = {}
        for name, signal in self._metric_signals.items():
            if signal.startswith(INFO_PREFIX):
                for slot in self._slots_without(signal, slots):
                    doubts[slot] = f"the task never gave {signal}, which the metric {name} is read from"
        for condition in self._conditions:
            signal = condition["signal"]
            if condition["absent"] is None and signal.startswith(INFO_PREFIX):
                for slot in self._slots_without(signal, slots):
                    doubts[slot] = (
                        f"the task never gave {signal}. If it may be left out, give its condition `absent: 0`"
                    )
        return doubts

    def _slots_without(self, signal: str, slots: Ints) -> list[int]:
        lacking: list[int] = slots[~self._has_value[signal][slots]].tolist()
        return lacking


def _look_up(info: Any, key: str) -> Any:
    """Return the value of a key, whose dots may lead into nested mappings, or None if there is none."""
    if not isinstance(info, Mapping):
        return None
    if key in info:
        return info[key]
    outer, dot, inner = key.partition(".")
    return _look_up(info.get(outer), inner) if dot else None
