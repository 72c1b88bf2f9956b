"""Judge success and violations by the conditions that a task.yaml states over an environment's signals.

A signal is an observation (`pos`), one of its values (`pos.2`), a key of the step's info (`info.cost`), a function of
the environment (`rules.py:dropped`), one of `STOCK_SIGNALS`, or a further term that the environment has.
"""

import functools
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.engines.signal_readings import ReadingsBySlot, ReadingsOfWave
from simgate.engines.task_code import load_entry
from simgate.errors import InputError, suggest
from simgate.metrics.catalogue import declared_metrics, instruments_for
from simgate.metrics.declared import TRACKING_ERROR
from simgate.system.devices import HOST, Array, Device, Slots
from simgate.tasks.batched_env import Measurements
from simgate.tasks.source import TaskSource

STOCK_SIGNALS = ("alive", "terminated", "cut_short", "reward", "return")
"""The signals that every environment has."""
INFO_PREFIX = "info."
_LIMITS: dict[str, Callable[[Array, float], Array]] = {
    "above": operator.gt,
    "below": operator.lt,
    "within": lambda values, limit: abs(values) <= limit,
    "beyond": lambda values, limit: abs(values) > limit,
}
"""The test of each limit that a condition can have."""

_PLAIN_NUMBERS = (float, int, np.bool_, np.float32)

_Condition = Mapping[str, Any]
"""One entry under `success` or `violation`: its `signal`, its limits, and what counts when the signal is `absent`."""


class OutcomeRules:
    """A task's conditions for success, violation, stages and failure modes, and the signals of its metrics.

    Each signal's last value is stored, so that a slot can be read at any time.
    """

    def __init__(
        self,
        source: TaskSource,
        size: int,
        widths: Mapping[str, int],
        terms: Collection[str] = (),
        device: Device = HOST,
        histories: Mapping[str, int] | None = None,
    ) -> None:
        """Check the conditions. `widths` are the observations', and `terms` the environment's further signals.

        `histories` is as in `TaskSpec`. A signal is of an observation's newest reading.
        """
        self._reading_widths = {name: width // (histories or {}).get(name, 1) for name, width in widths.items()}
        self._source = source
        self._size = size
        self._device = device
        self._widths = widths
        self._named_signals = [*STOCK_SIGNALS, *terms]
        self._success = source.binding["success"]
        self._violation = source.binding["violation"]
        stages = source.binding.get("stages", {})
        self._stages = list(stages.values())
        modes = source.binding.get("failure_modes", {})
        self._modes = {name: keys["when"] for name, keys in modes.items() if keys.get("when")}
        conditions_by_key = {"success": self._success, "violation": self._violation}
        conditions_by_key |= {f"stages.{name}": conditions for name, conditions in stages.items()}
        conditions_by_key |= {f"failure_modes.{name}": conditions for name, conditions in self._modes.items()}
        self._conditions = [condition for conditions in conditions_by_key.values() for condition in conditions]
        self._functions: dict[str, Callable[[Any], Any]] = {}
        self._observed: dict[str, tuple[str, int | None]] = {}
        """By signal: its observation, and the index in that. An index of None means the length of the vector."""
        for key, conditions in conditions_by_key.items():
            for condition in conditions:
                limits = {limit for limit in _LIMITS if condition[limit] is not None}
                self._resolve_signal(key, condition["signal"], limits)

        instruments, _ = instruments_for(source.binding, source.plugins)
        self.metrics = declared_metrics(source.binding, instruments)
        self._metric_signals = self._resolve_metrics()

        signals = [condition["signal"] for condition in self._conditions]
        signals += self._metric_signals.values()
        self._signals = list(dict.fromkeys(signals))
        self._readings = ReadingsBySlot(signals, size) if device is HOST else ReadingsOfWave(size, device)
        self._returns = device.zeros(size)
        self._ended = device.zeros(size, bool)
        self._ticks = device.zeros(size, np.intp)
        self._stages_done = device.zeros(size, np.intp)
        self.rewards = device.zeros(size)
        self.limit_ticks = 0
        """The engine sets this. An episode that is truncated before this tick was cut short."""

    @property
    def monitors(self) -> tuple[str, ...]:
        """The monitors that these rules feed."""
        return ("rule",) if self._violation else ()

    @property
    def flagged_modes(self) -> list[str]:
        """The failure modes that have conditions."""
        return list(self._modes)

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
        reading_width = self._reading_widths[observation]
        is_vector = index is None and reading_width > 1
        if not limits or (is_vector and limits & {"above", "below"}):
            raise InputError(
                f"{key}: give {signal} a limit: `within` or `beyond`, or for one value `above` or `below`."
            )
        if not is_vector and (index or 0) < reading_width:  # A higher index counts through the whole history.
            index = width - reading_width + (index or 0)
        self._observed[signal] = (observation, index)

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

    def reset(self, slots: Slots) -> None:
        """Forget the last episode of each slot."""
        self._returns[slots] = 0.0
        self._ticks[slots] = 0
        self._ended[slots] = False
        self._stages_done[slots] = 0
        self._readings.clear(slots)

    def update(
        self,
        slots: Slots,
        env: Any,
        observations: Mapping[str, Floats],
        flags: Mapping[str, Any],
        info: Mapping[str, Any],
    ) -> None:
        """Read every signal after a reset or a step. All the arguments are for these slots alone.

        After a step, `flags` has `terminated`, `truncated` and `reward`. After a reset it is empty.
        """
        xp = self._device.xp
        stock = {"alive": 1.0, "terminated": 0.0, "cut_short": 0.0, **flags}
        if flags:
            self.rewards[slots] = flags["reward"]
            self._ended[slots] = xp.logical_or(flags["terminated"], flags["truncated"])
            self._ticks[slots] += 1
            # An environment may truncate for leaving its bounds. Some end a step before their limit.
            cut_short = xp.logical_and(flags["truncated"], self._ticks[slots] < self.limit_ticks - 1)
            stock["alive"] = ~xp.logical_or(flags["terminated"], cut_short)
            stock["cut_short"] = cut_short
            if "return" in self._signals:
                self._returns[slots] += flags["reward"]
                stock["return"] = self._returns[slots]

        for signal in self._signals:
            reading = self._read(signal, env, observations, info, stock)
            if reading is not None:
                self._store(signal, slots, reading, is_stock=signal in stock)

    def update_slot(
        self,
        slot: int,
        env: Any,
        observations: Mapping[str, Floats],
        flags: Mapping[str, Any],
        info: Mapping[str, Any],
    ) -> None:
        """Do what `update` does for one slot on the host. Plain numbers cost a tenth of what arrays of one do."""
        stock = {"alive": True, "terminated": False, "cut_short": False, **flags}
        if flags:
            reward = flags["reward"] if isinstance(flags["reward"], float) else np.asarray(flags["reward"]).item()
            ticks = self._ticks[slot] + 1
            cut_short = bool(flags["truncated"]) and ticks < self.limit_ticks - 1
            self.rewards[slot] = reward
            self._returns[slot] += reward
            self._ticks[slot] = ticks
            self._ended[slot] = bool(flags["terminated"] or flags["truncated"])
            stock["alive"] = not (flags["terminated"] or cut_short)
            stock["cut_short"] = cut_short
            stock["return"] = self._returns[slot]

        assert isinstance(self._readings, ReadingsBySlot)
        for signal in self._signals:
            reading = self._read(signal, env, observations, info, stock)
            if isinstance(reading, _PLAIN_NUMBERS) and not math.isnan(reading):
                self._readings.store_number(signal, slot, float(reading))
            elif reading is not None:
                self._store(signal, np.array([slot]), reading, is_stock=signal in stock)

    def _read(
        self,
        signal: str,
        env: Any,
        observations: Mapping[str, Floats],
        info: Mapping[str, Any],
        stock: Mapping[str, Any],
    ) -> Any:
        """Return a signal's reading, or None if it is not given."""
        if signal in self._observed:
            observation, index = self._observed[signal]
            vectors = observations[observation]
            if index is not None:
                return vectors[:, index]
            newest = vectors[:, -self._reading_widths[observation] :]
            return self._device.xp.linalg.norm(self._device.floats(newest), axis=1)
        if signal in self._functions:
            reading = self._functions[signal](env)
            if reading is None:
                raise InputError(f"{signal} returned None")
            return reading
        if signal.startswith(INFO_PREFIX):
            return look_up(info, signal.removeprefix(INFO_PREFIX))
        return stock.get(signal)

    def _store(self, signal: str, slots: Slots, reading: Any, is_stock: bool) -> None:
        """Check a signal's reading and store it. Only a stock signal may give one value for all the slots."""
        reading = self._on_device(signal, reading)
        count = self._size if isinstance(slots, slice) else len(slots)
        values = reading if reading.ndim == 1 else reading.reshape(-1)
        if not is_stock and values.shape[0] != count:
            shape = tuple(reading.shape)
            raise InputError(f"{signal} has the shape {shape}, and must be one value for each environment")
        self._readings.store(signal, slots, values)
        if signal.startswith(INFO_PREFIX) and count == 1 and self._device.xp.isnan(values).any():
            raise InputError(f"{signal} is NaN")

    def _on_device(self, signal: str, reading: Any) -> Array:
        """Return a reading as an array on the rules' device, and check that it is numeric."""
        if hasattr(reading, "detach"):  # A torch tensor.
            if self._device is not HOST:
                return reading.detach().to(self.rewards.device)
            reading = reading.detach().cpu()
        reading = np.asarray(reading)
        if reading.dtype.kind not in "biuf":
            raise InputError(f"{signal} is {reading.tolist()!r:.40}, and must be a number, or true or false")
        return self._device.from_host(reading)

    def measure(self, slots: Slots, diverged: Bools) -> Measurements:
        """Judge the slots. Success needs all its conditions, and a violation any. A NaN signal counts as diverged."""
        nothing = Measurements.nothing(diverged.shape[0], self._device)
        violations = [self._is_true(condition, slots) for condition in self._violation]
        return replace(
            nothing,
            goal=self._are_true(self._success, slots),
            progress=self._advance_stages(slots) if self._stages else nothing.progress,
            forbidden=functools.reduce(operator.or_, violations or [nothing.forbidden]),
            ended=self._device.take(self._ended, slots),
            diverged=diverged | self._readings.had_nan[slots],
        )

    def _advance_stages(self, slots: Slots) -> Floats:
        """Return the progress. A stage is done once its conditions have been true with all earlier stages done."""
        done = self._device.take(self._stages_done, slots)
        for index, conditions in enumerate(self._stages[:-1]):  # Only success completes the last.
            done += (done == index) & self._are_true(conditions, slots)
        self._stages_done[slots] = done
        progress: Floats = self._device.floats(done) / len(self._stages)
        return progress

    def flags(self, slots: Slots) -> dict[str, Bools]:
        """Return whether each slot shows each of the `flagged_modes` at this tick."""
        return {name: self._are_true(conditions, slots) for name, conditions in self._modes.items()}

    def _are_true(self, conditions: Sequence[_Condition], slots: Slots) -> Array:
        return functools.reduce(operator.and_, [self._is_true(condition, slots) for condition in conditions])

    def _is_true(self, condition: _Condition, slots: Slots) -> Array:
        """Return whether the signal meets all the condition's limits. With no limit, it must differ from zero."""
        when_absent = np.nan if condition["absent"] is None else condition["absent"]
        values = self._readings.latest(condition["signal"], slots, float(when_absent))
        limits = [(name, condition[name]) for name in _LIMITS if condition[name] is not None]
        if not limits:
            return values if values.dtype == self._ended.dtype else abs(values) > 0
        values = self._device.floats(values)
        return functools.reduce(operator.and_, [_LIMITS[name](values, limit) for name, limit in limits])

    def metric_values(self, slots: Slots) -> dict[str, Floats]:
        """Return each metric's value. It is zero until its signal is first given, and stays where a step omits that."""
        latest = self._readings.latest
        return {name: self._device.floats(latest(signal, slots, 0.0)) for name, signal in self._metric_signals.items()}

    def doubts(self, slots: Slots) -> Mapping[int, str]:
        """Return, by slot, why its episode cannot be judged: the task has never given a key of its info.

        A misspelt key must not pass for 'no violation', nor for a metric of zero.
        """
        readings = self._readings
        if isinstance(readings, ReadingsOfWave):
            reasons = [reason for signal, reason in self._required_info_keys if not readings.has(signal)]
            return _in_every_slot(reasons[-1], self._size) if reasons else {}
        return {
            slot: reason
            for signal, reason in self._required_info_keys
            for slot in readings.slots_without(signal, slots)
        }

    @functools.cached_property
    def _required_info_keys(self) -> list[tuple[str, str]]:
        """Each key of the info that an episode must give, with what to say if it does not. A later one counts first."""
        required = [
            (signal, f"the task never gave {signal}, which the metric {name} is read from")
            for name, signal in self._metric_signals.items()
        ]
        for condition in self._conditions:
            if condition["absent"] is None:
                signal = condition["signal"]
                reason = f"the task never gave {signal}. If it may be left out, give its condition `absent: 0`"
                required.append((signal, reason))
        return [(signal, reason) for signal, reason in required if signal.startswith(INFO_PREFIX)]


@functools.lru_cache(maxsize=8)
def _in_every_slot(reason: str, size: int) -> Mapping[int, str]:
    return dict.fromkeys(range(size), reason)


def look_up(info: Any, key: str) -> Any:
    """Return the value of a key, whose dots may lead into nested mappings, or None if there is none."""
    if type(info) is not dict and not isinstance(info, Mapping):  # The first test is much quicker.
        return None
    if key in info:
        return info[key]
    outer, dot, inner = key.partition(".")
    return look_up(info.get(outer), inner) if dot else None
