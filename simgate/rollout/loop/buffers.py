"""Store signals tick by tick while their episodes run."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Ints
from simgate.rollout.loop.monitored_env import MonitoredEnv
from simgate.system.devices import Array, Slots, to_host

Trace = dict[str, NDArray[Any]]
"""An array of shape (ticks, ...) for each signal. Under an observation's name is what the policy got."""


def make_buffer(env: MonitoredEnv, packed: bool = False, max_slots: int | None = None) -> "SignalBuffer | WaveBuffer":
    """Return a buffer that suits the environment. With `packed`, its traces are in single precision.

    A wave may have thousands of slots, and `max_slots` limits how many of those are recorded.
    """
    return WaveBuffer(env, packed, max_slots) if env.runs_waves else SignalBuffer(env, packed)


class SignalBuffer:
    """The values of some signals, for each slot and each tick of its episode.

    With `packed`, signals that are written together share one array of single precision, because a separate write for
    each would slow every rollout. Otherwise each signal has an array of its own type.
    """

    def __init__(self, env: MonitoredEnv, packed: bool) -> None:
        self.slot_count = len(env.ticks)
        self._tick_count = env.spec.ticks + 1
        self._packed = packed
        self._blocks: dict[tuple[str, ...], _Block] = {}

    def clear(self) -> None:
        """Do nothing, since a slot's next episode overwrites its last."""

    def write(self, slots: Slots, ticks: Ints, signals: Mapping[str, Array]) -> None:
        """Store one tick of the signals, each of shape (slots, ...)."""
        groups = [tuple(signals)] if self._packed and signals else [(name,) for name in signals]
        for names in groups:
            if names not in self._blocks:
                shapes = {name: signals[name].shape[1:] for name in names}
                dtype = np.dtype(np.float32) if self._packed else signals[names[0]].dtype
                self._blocks[names] = _Block(self.slot_count, self._tick_count, shapes, dtype)
            self._blocks[names].write(slots, ticks, [signals[name] for name in names])

    def read(self, ticks_by_slot: Mapping[int, int]) -> dict[int, Trace]:
        """Return a copy of each slot's signals, up to the tick that was last written."""
        traces: dict[int, Trace] = {slot: {} for slot in ticks_by_slot}
        for block in self._blocks.values():
            for slot, trace in traces.items():
                trace.update(block.read(slot))
        return traces


class _Block:
    """Some signals, flattened and side by side in one array of shape (slots, ticks, columns)."""

    def __init__(
        self, slot_count: int, tick_count: int, shapes: Mapping[str, tuple[int, ...]], dtype: np.dtype[Any]
    ) -> None:
        self._shapes = shapes
        self._end_columns = list(accumulate(math.prod(shape) for shape in shapes.values()))
        self._values = np.zeros((slot_count, tick_count, self._end_columns[-1]), dtype)
        self._lengths = np.zeros(slot_count, dtype=np.intp)

    def write(self, slots: Slots, ticks: Ints, signals: Sequence[NDArray[Any]]) -> None:
        count = len(ticks)
        rows = np.concatenate([values if values.ndim == 2 else values.reshape(count, -1) for values in signals], axis=1)
        with np.errstate(over="ignore"):  # A diverged slot has values that are too large for single precision.
            self._values[slots, ticks] = rows
        self._lengths[slots] = ticks + 1

    def read(self, slot: int) -> Iterator[tuple[str, NDArray[Any]]]:
        rows = self._values[slot, : self._lengths[slot]].copy()
        start = 0
        for (name, shape), end in zip(self._shapes.items(), self._end_columns, strict=True):
            yield name, rows[:, start:end].reshape(len(rows), *shape)
            start = end


class DeferredBuffer:
    """Keeps the very arrays that it is given, and assembles a trace in single precision only if it is read.

    That is much cheaper for a few slots, most of whose traces are never read. Nothing may write into those arrays.
    """

    def __init__(self, env: MonitoredEnv) -> None:
        self.slot_count = len(env.ticks)
        self._logs: dict[tuple[str, ...], list[list[tuple[Mapping[str, Array], int]]]] = {}
        """By the names that are written together, by slot and by tick: the signals, and the slot's row in them."""

    def clear(self) -> None:
        """Do nothing, since a slot's next episode overwrites its last."""

    def write(self, slots: Any, ticks: Ints, signals: Mapping[str, Array]) -> None:
        """Store one tick of the signals, each of shape (slots, ...)."""
        names = tuple(signals)
        if names not in self._logs:
            self._logs[names] = [[] for _ in range(self.slot_count)]
        logs = self._logs[names]
        for row, (slot, tick) in enumerate(zip(slots.tolist(), ticks.tolist(), strict=True)):
            logs[slot][tick:] = [(signals, row)]

    def read(self, ticks_by_slot: Mapping[int, int]) -> dict[int, Trace]:
        """Return a copy of each slot's signals, up to the tick that was last written."""
        traces: dict[int, Trace] = {slot: {} for slot in ticks_by_slot}
        with np.errstate(over="ignore"):  # A diverged slot has values that are too large for single precision.
            for slot, trace in traces.items():
                for names, logs in self._logs.items():
                    for name in names:
                        trace[name] = np.array([signals[name][row] for signals, row in logs[slot]], np.float32)
        return traces


class WaveBuffer:
    """The values of some signals at each tick of a wave.

    It keeps the very arrays that it is given, on their device, so recording a tick copies nothing. Images are too
    large for that: it keeps those on the host, and only for the slots that have an episode.
    """

    def __init__(self, env: MonitoredEnv, packed: bool, max_slots: int | None) -> None:
        self._env = env
        self._packed = packed
        self.slot_count = min(max_slots or len(env.ticks), len(env.ticks))
        self._history: dict[str, list[Array]] = defaultdict(list)
        self._images: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._latest_copies: dict[str, tuple[Array, Array]] = {}
        """By signal that has more slots than are recorded: its latest array, and the copy of its first slots."""

    def clear(self) -> None:
        """Forget the last wave."""
        self._latest_copies.clear()
        self._history.clear()
        self._images.clear()

    def write(self, slots: Slots, ticks: Ints, signals: Mapping[str, Array]) -> None:
        """Store the next tick of the signals, each with a row for every slot. Nothing may write into them later."""
        device = self._env.device
        # Many signals are the very array that they were at the last tick, or that another signal is at this one.
        earlier_copies = list(self._latest_copies.values())  # This list keeps their ids from being used again.
        copies_by_id = {id(original): copy for original, copy in earlier_copies}
        for name, values in signals.items():
            if values.ndim > 3:
                self._images[name].append(to_host(device.take(values, device.from_host(self._env.wave_slots))))
                continue
            recorded = values
            if values.shape[0] > self.slot_count:
                recorded = copies_by_id[id(values)] if id(values) in copies_by_id else self._copy_first_slots(values)
                self._latest_copies[name] = (values, recorded)
            self._history[name].append(recorded)

    def _copy_first_slots(self, values: Array) -> Array:
        return self._env.device.copy(values[: self.slot_count])

    def read(self, ticks_by_slot: Mapping[int, int]) -> dict[int, Trace]:
        """Return the trace of each slot that was recorded, up to the tick at which its episode ended."""
        slots = [slot for slot in ticks_by_slot if slot < self.slot_count]
        traces: dict[int, Trace] = {slot: {} for slot in slots}
        if not slots:
            return traces
        rows = self._env.device.from_host(np.array(slots))
        wave_ticks = int(self._env.ticks[0])
        for name, history in self._history.items():
            by_slot = self._gather(history, rows)
            # The ground truth is recorded at an episode's last tick too, and what the policy got and did is not.
            last_rows = len(history) - wave_ticks
            for row, slot in enumerate(slots):
                traces[slot][name] = by_slot[row, : ticks_by_slot[slot] + last_rows]

        image_rows = {slot: row for row, slot in enumerate(self._env.wave_slots.tolist())}
        for name, images in self._images.items():
            for slot in slots:
                last_rows = len(images) - wave_ticks
                traces[slot][name] = _of_row(images, image_rows[slot], ticks_by_slot[slot] + last_rows)
        return traces

    def _gather(self, history: list[Array], rows: Array) -> NDArray[Any]:
        """Copy some rows of a signal to the host, as (rows, ticks, ...)."""
        device = self._env.device
        is_constant = all(values is history[0] for values in history)
        distinct = history[:1] if is_constant else history
        gathered = to_host(device.xp.stack([device.take(values, rows) for values in distinct], axis=1))
        if self._packed:
            with np.errstate(over="ignore"):  # A diverged slot has values that are too large for single precision.
                gathered = gathered.astype(np.float32, copy=False)
        elif gathered.dtype.kind == "f" and gathered.ndim <= 3:  # Only images stay in single precision.
            gathered = gathered.astype(np.float64, copy=False)
        return np.repeat(gathered, len(history), axis=1) if is_constant else gathered


def _of_row(batches: Sequence[NDArray[Any]], row: int, tick_count: int) -> NDArray[Any]:
    """Return one row of the first batches, as (ticks, ...). An episode that ended at once has no ticks."""
    return np.stack([batch[row] for batch in batches[: max(tick_count, 1)]])[:tick_count]
