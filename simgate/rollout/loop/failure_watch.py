"""Recognise failure modes while episodes run: those that the engine flags, and a stall. This changes no episode."""

from collections.abc import Sequence

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.system.devices import Array, Device, Slots
from simgate.tasks.batched_env import Tick
from simgate.tasks.spec import STALL, TaskSpec

_WINDOW_SHARE = 0.25
"""A stall lasts for at least this last part of the time limit."""
_STILL_SHARE = 0.05
"""In that time nothing changes by more than this share of the greatest change until then, or by `_STILL_CHANGE`."""
_STILL_CHANGE = 0.01


class FailureWatch:
    """Remembers which failure modes each slot's episode has shown."""

    def __init__(self, spec: TaskSpec, size: int, device: Device, is_on: bool) -> None:
        """Watch only if `is_on`. A learner has no use for it."""
        self._device = device
        self._seen = {
            mode: device.zeros(size, bool) for mode in spec.flagged_modes if is_on and mode not in spec.failure_modes
        }
        self._stillness = _Stillness(spec, size, device) if is_on and watches_stillness(spec) else None

    def reset(self, slots: Array, tick_limits: Sequence[int]) -> None:
        """Start an episode in each of the slots, which are on the device."""
        for seen in self._seen.values():
            seen[slots] = False
        if self._stillness:
            self._stillness.reset(slots, tick_limits)

    def update(self, slots: Slots, ticks: Ints, now: Tick) -> None:
        """Add one tick."""
        for mode, seen in self._seen.items():
            seen[slots] |= now.flagged_modes[mode]
        if self._stillness:
            self._stillness.update(slots, ticks, now)

    def totals(self, slots: Array, timed_out: Bools) -> dict[str, Array]:
        """Return whether each of these episodes, which end at this tick, has shown each mode."""
        modes = {mode: self._device.take(seen, slots) for mode, seen in self._seen.items()}
        if self._stillness:
            modes[STALL] = timed_out & ~self._stillness.has_moved[slots]
        return modes


def watches_stillness(spec: TaskSpec) -> bool:
    """Return whether a stall is told by the lack of motion, because the task has no rule for it and shows motion."""
    has_own_rule = STALL in spec.flagged_modes or STALL in spec.failure_modes
    return not has_own_rule and ("tool" in spec.monitors or bool(spec.observations.keys() - {spec.echo}))


class _Stillness:
    """Watches whether anything moves toward the end of the time: the tool if that is known, or else any true vector."""

    def __init__(self, spec: TaskSpec, size: int, device: Device) -> None:
        self._device = device
        self._names = [] if "tool" in spec.monitors else [name for name in spec.observations if name != spec.echo]
        width = sum(spec.observations[name] for name in self._names) or 3
        self._all_slots = device.from_host(np.arange(size))
        self._window_starts = device.zeros(size, np.intp)
        self._reference = device.zeros((size, width))
        """The values at the episode's start and, once that has begun, at the window's start."""
        self._tolerance = device.zeros(size)
        self.has_moved = device.zeros(size, bool)

    def reset(self, slots: Array, tick_limits: Sequence[int]) -> None:
        starts = [max(int((1 - _WINDOW_SHARE) * limit), 1) for limit in tick_limits]
        self._window_starts[slots] = self._device.from_host(np.array(starts, np.intp))
        self.has_moved[slots] = False

    def update(self, slots: Slots, ticks: Ints, now: Tick) -> None:
        """Look at each episode's first tick, and at those of its window until it has moved. Most ticks are neither."""
        xp = self._device.xp
        starts = self._window_starts[slots]
        rows = self._device.indices((ticks == 0) | ((ticks >= starts) & ~self.has_moved[slots]))
        if not len(rows):
            return
        slots = self._all_slots[slots][rows]
        ticks = ticks[rows]
        starts = starts[rows]
        values = self._values(now, rows)
        change = xp.amax(xp.nan_to_num(abs(values - self._reference[slots])), 1)
        tolerance = (_STILL_SHARE * change).clip(min=_STILL_CHANGE)
        self._tolerance[slots] = xp.where(ticks == starts, tolerance, self._tolerance[slots])
        self.has_moved[slots] = (ticks > starts) & (change > self._tolerance[slots])
        self._reference[slots] = xp.where((ticks <= starts)[:, None], values, self._reference[slots])

    def _values(self, now: Tick, rows: Array) -> Floats:
        truth = now.truth or now.observations
        parts = [truth[name][rows] for name in self._names] or [now.measurements.tool_pos[rows]]
        values: Floats = self._device.floats(self._device.xp.concatenate(parts, axis=1))
        return values
