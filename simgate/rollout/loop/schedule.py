"""When each fault of each episode is in force."""

from dataclasses import dataclass, replace

import numpy as np

from simgate.arrays import Bools, Ints
from simgate.faults.base import DURATION, EVENTS, ONSET, SINCE, Draw, FaultDraw, FaultKey, PhysicalFault
from simgate.tasks.batched_env import Measurements
from simgate.tasks.spec import TaskSpec

_NEVER = 1 << 30
"""A number of ticks that no episode reaches."""
_NOT_IN_FORCE = -1
_GROWS_EVERY_S = 0.2
"""How often the scene is updated for a fault that grows with time."""


@dataclass
class _Timing:
    """When one fault begins and ends in each slot. Each array is (slots,)."""

    event: Ints
    """What the onset is counted from: 0 for the episode's start, or else a position in EVENTS, from 1."""
    onset_ticks: Ints
    duration_ticks: Ints


@dataclass
class _SceneFault:
    """A fault that changes the scene in mid-episode. Each array is (slots,)."""

    present: Bools
    """Whether the slot's episode has the fault."""
    applied_age: Ints
    """The ticks since its onset that the scene was last set for, or _NOT_IN_FORCE."""


class FaultSchedule:
    """Tracks the onset and the end of each fault in each slot. A fault with no timing is in force throughout."""

    def __init__(self, spec: TaskSpec, size: int) -> None:
        self._period_s = spec.period_s
        self._size = size
        self._catalogue = spec.faults
        self._growth_ticks = max(round(_GROWS_EVERY_S / spec.period_s), 1)
        self._event_ticks = np.zeros((1 + len(EVENTS), size), dtype=np.intp)
        """The tick at which each event first happened in each slot. Row 0 is the episode's start."""
        self._timings: dict[FaultKey, _Timing] = {}
        self._scene_faults: dict[FaultKey, _SceneFault] = {}
        self._draws: dict[int, Draw] = {}

    def reset(self, slot: int, draw: Draw) -> Draw:
        """Start an episode in the slot, and return the draw that its scene starts from."""
        self._event_ticks[1:, slot] = _NEVER
        self._draws[slot] = draw
        for scene_fault in self._scene_faults.values():
            scene_fault.present[slot] = False
        for fault in draw.faults:
            self._set_timing(slot, fault)
            if self._changes_scene(fault):
                self._add_scene_fault(slot, fault.key)
        return self._current_draw(slot)

    def observe(self, slots: Ints, ticks: Ints, measurements: Measurements) -> None:
        """Note the tick at which the part is first gripped, and first lifted, since a fault may wait for either."""
        if not self._timings:
            return
        events = (measurements.held, measurements.held & measurements.aloft)  # In the order of EVENTS.
        for row, is_happening in enumerate(events, 1):
            is_first_time = is_happening & (self._event_ticks[row, slots] == _NEVER)
            self._event_ticks[row, slots[is_first_time]] = ticks[is_first_time]

    def ticks_since_onset(self, key: FaultKey, slots: Ints, ticks: Ints) -> Ints:
        """Return the ticks since the fault began in each slot. It is negative before the onset and after the end."""
        timing = self._timings.get(key)
        if timing is None:
            return ticks
        age = ticks - self._event_ticks[timing.event[slots], slots] - timing.onset_ticks[slots]
        return np.where(age < timing.duration_ticks[slots], age, _NOT_IN_FORCE)

    def scene_changes(self, slots: Ints, ticks: Ints) -> tuple[Ints, list[Draw]]:
        """Return the slots whose scene changes at this tick, and for each a draw of the faults that are in force."""
        has_changed = np.zeros(len(slots), dtype=bool)
        for key, scene_fault in self._scene_faults.items():
            name, _ = key
            age = self.ticks_since_onset(key, slots, ticks)
            # The age is rounded down to the last update. For a fault that does not grow, that is its onset.
            interval = self._growth_ticks if self._grows(name) else _NEVER
            rounded_age = np.where(age < 0, _NOT_IN_FORCE, age // interval * interval)
            has_changed |= scene_fault.present[slots] & (rounded_age != scene_fault.applied_age[slots])
            scene_fault.applied_age[slots] = rounded_age
        changed_slots = slots[has_changed]
        return changed_slots, [self._current_draw(slot) for slot in changed_slots.tolist()]

    def count_unreached(self, slot: int, ticks: int) -> int:
        """Return how many of the slot's faults had not begun when its episode ended after `ticks`."""
        unreached = 0
        for fault in self._draws[slot].faults:
            if fault.timed:
                timing = self._timings[fault.key]
                onset_tick = self._event_ticks[timing.event[slot], slot] + timing.onset_ticks[slot]
                unreached += int(onset_tick >= ticks)
        return unreached

    def _set_timing(self, slot: int, fault: FaultDraw) -> None:
        key = fault.key
        if fault.timed and key not in self._timings:
            self._timings[key] = _Timing(
                event=np.zeros(self._size, dtype=np.intp),
                onset_ticks=np.zeros(self._size, dtype=np.intp),
                duration_ticks=np.full(self._size, _NEVER),
            )
        # An untimed fault is set too, if it was timed in any earlier episode, so that it inherits nothing from that.
        timing = self._timings.get(key)
        if timing is None:
            return
        timing.event[slot] = 1 + EVENTS.index(fault.after) if fault.after else 0
        timing.onset_ticks[slot] = round(fault.values.get(ONSET, 0.0) / self._period_s)
        duration_s = fault.values.get(DURATION)
        timing.duration_ticks[slot] = _NEVER if duration_s is None else max(round(duration_s / self._period_s), 1)

    def _add_scene_fault(self, slot: int, key: FaultKey) -> None:
        if key not in self._scene_faults:
            self._scene_faults[key] = _SceneFault(np.zeros(self._size, bool), np.full(self._size, _NOT_IN_FORCE))
        scene_fault = self._scene_faults[key]
        scene_fault.present[slot] = True
        scene_fault.applied_age[slot] = _NOT_IN_FORCE

    def _current_draw(self, slot: int) -> Draw:
        """Return the slot's draw, with the scene's faults divided into those in force and those that are waiting."""
        draw = self._draws[slot]
        in_force = []
        waiting = []
        for fault in draw.faults:
            if not self._changes_scene(fault):
                in_force.append(fault)
                continue
            age = int(self._scene_faults[fault.key].applied_age[slot])
            if age < 0:
                waiting.append(fault)
            else:
                in_force.append(replace(fault, values={**fault.values, SINCE: age * self._period_s}))
        return Draw(draw.seed, tuple(in_force), waiting=tuple(waiting), variant=draw.variant)

    def _grows(self, name: str) -> bool:
        fault_class = self._catalogue[name]
        return issubclass(fault_class, PhysicalFault) and fault_class.grows

    def _changes_scene(self, fault: FaultDraw) -> bool:
        """Return whether the fault changes the scene in mid-episode, and not only at the start."""
        return self._grows(fault.name) or (fault.timed and issubclass(self._catalogue[fault.name], PhysicalFault))
