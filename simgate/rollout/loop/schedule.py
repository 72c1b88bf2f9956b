"""When each fault of each episode is in force."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simgate.arrays import Ints
from simgate.faults.base import DURATION, EVENTS, ONSET, SINCE, Draw, FaultDraw, FaultKey, PhysicalFault
from simgate.system.devices import HOST, Array, Device, Slots, StagedArray, to_host
from simgate.tasks.batched_env import Measurements
from simgate.tasks.spec import TaskSpec

_NEVER = 1 << 30
"""A number of ticks that no episode reaches."""
_NOT_IN_FORCE = -1
_GROWS_EVERY_S = 0.2
"""How often the scene is updated for a fault that grows with time."""
_NO_SLOTS = np.zeros(0, dtype=np.intp)


class _Timing:
    """When one fault begins and ends in each slot. Each array is (slots,)."""

    def __init__(self, size: int, device: Device) -> None:
        self.is_timed = StagedArray(device, np.zeros(size, dtype=bool))
        """Whether the slot's episode has the fault, and gives it a timing."""
        self.event = StagedArray(device, np.zeros(size, dtype=np.intp))
        """What the onset is counted from: 0 for the episode's start, or else a position in EVENTS, from 1."""
        self.onset_ticks = StagedArray(device, np.zeros(size, dtype=np.intp))
        self.duration_ticks = StagedArray(device, np.full(size, _NEVER))

    def clear(self, slots: Ints) -> None:
        """Put the fault in force throughout, so that an episode inherits nothing from the one before it."""
        self.is_timed.host[slots] = False
        self.event.host[slots] = 0
        self.onset_ticks.host[slots] = 0
        self.duration_ticks.host[slots] = _NEVER

    def set(self, slot: int, fault: FaultDraw, period_s: float) -> None:
        self.is_timed.host[slot] = True
        self.event.host[slot] = 1 + EVENTS.index(fault.after) if fault.after else 0
        self.onset_ticks.host[slot] = round(fault.values.get(ONSET, 0.0) / period_s)
        if DURATION in fault.values:
            self.duration_ticks.host[slot] = max(round(fault.values[DURATION] / period_s), 1)

    def upload(self, slots: Ints) -> None:
        for array in (self.is_timed, self.event, self.onset_ticks, self.duration_ticks):
            array.upload(slots)


@dataclass
class _SceneFault:
    """A fault that changes the scene in mid-episode. Each array is (slots,)."""

    present: StagedArray
    """Whether the slot's episode has the fault."""
    applied_age: Ints
    """The ticks since its onset that the scene was last set for, or _NOT_IN_FORCE."""


class FaultSchedule:
    """Tracks the onset and the end of each fault in each slot. A fault with no timing is in force throughout."""

    def __init__(self, spec: TaskSpec, size: int, device: Device = HOST) -> None:
        self._period_s = spec.period_s
        self._size = size
        self._device = device
        self._catalogue = spec.faults
        self._growth_ticks = max(round(_GROWS_EVERY_S / spec.period_s), 1)
        self._all_slots = device.from_host(np.arange(size))
        self._event_ticks = device.zeros((1 + len(EVENTS), size), np.intp)
        """The tick at which each event first happened in each slot. Row 0 is the episode's start."""
        self._waits_for_events = False
        self._timings: dict[FaultKey, _Timing] = {}
        self._scene_faults: dict[FaultKey, _SceneFault] = {}
        self._draws: dict[int, Draw] = {}

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> list[Draw]:
        """Start an episode in each slot, and return the draws that their scenes start from."""
        for timing in self._timings.values():
            timing.clear(slots)
        for scene_fault in self._scene_faults.values():
            scene_fault.present.host[slots] = False
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            self._draws[slot] = draw
            for fault in draw.faults:
                self._add_fault(slot, fault)

        rows = self._device.from_host(slots)
        self._event_ticks[1:, rows] = _NEVER
        for timing in self._timings.values():
            timing.upload(slots)
        for scene_fault in self._scene_faults.values():
            scene_fault.present.upload(slots)
            scene_fault.applied_age[rows] = _NOT_IN_FORCE
        return [self._divide_faults(draw, ages={}) for draw in draws]

    def stop(self, slots: Array) -> None:
        """Change the scenes of these slots no more."""
        for scene_fault in self._scene_faults.values():
            scene_fault.present.on_device[slots] = False

    def observe(self, slots: Slots, ticks: Ints, measurements: Measurements) -> None:
        """Note the tick at which the part is first gripped, and first lifted, since a fault may wait for either."""
        if not self._waits_for_events:
            return
        events = (measurements.held, measurements.held & measurements.aloft)  # In the order of EVENTS.
        for row, is_happening in enumerate(events, 1):
            event_ticks = self._event_ticks[row, slots]
            self._event_ticks[row, slots] = self._device.xp.where(
                is_happening & (event_ticks == _NEVER), ticks, event_ticks
            )

    def ticks_since_onset(self, key: FaultKey, slots: Slots, ticks: Ints) -> Ints:
        """Return the ticks since the fault began in each slot. It is negative before the onset and after the end."""
        timing = self._timings.get(key)
        if timing is None:
            return ticks
        age = ticks - self._onset_tick(timing, slots)
        age_in_force: Ints = self._device.xp.where(age < timing.duration_ticks.on_device[slots], age, _NOT_IN_FORCE)
        return age_in_force

    def _onset_tick(self, timing: _Timing, slots: Slots) -> Ints:
        onset_ticks: Ints = timing.onset_ticks.on_device[slots]
        if self._waits_for_events:
            onset_ticks = onset_ticks + self._event_ticks[timing.event.on_device[slots], self._all_slots[slots]]
        return onset_ticks

    def scene_changes(self, slots: Slots, ticks: Ints) -> tuple[Ints, list[Draw]]:
        """Return the slots whose scene changes at this tick, and for each a draw of the faults that are in force.

        Both are on the host, where a physical fault works out its values.
        """
        if not self._scene_faults:
            return _NO_SLOTS, []
        device = self._device
        has_changed = device.zeros(len(ticks), bool)
        for key, scene_fault in self._scene_faults.items():
            name, _ = key
            age = self.ticks_since_onset(key, slots, ticks)
            # The age is rounded down to the last update. For a fault that does not grow, that is its onset.
            interval = self._growth_ticks if self._grows(name) else _NEVER
            rounded_age = device.xp.where(age < 0, _NOT_IN_FORCE, age // interval * interval)
            has_changed |= scene_fault.present.on_device[slots] & (rounded_age != scene_fault.applied_age[slots])
            scene_fault.applied_age[slots] = rounded_age
        if not has_changed.any():
            return _NO_SLOTS, []

        changed_rows = self._all_slots[slots][has_changed]
        changed_slots = to_host(changed_rows)
        ages = {key: to_host(fault.applied_age[changed_rows]).tolist() for key, fault in self._scene_faults.items()}
        draws = [
            self._divide_faults(self._draws[slot], {key: of_slots[row] for key, of_slots in ages.items()})
            for row, slot in enumerate(changed_slots.tolist())
        ]
        return changed_slots, draws

    def count_unreached(self, slots: Array, ticks: Ints) -> Ints:
        """Return how many of each slot's faults had not begun when its episode ended after `ticks`."""
        unreached: Ints = self._device.zeros(len(ticks), np.intp)
        for timing in self._timings.values():
            unreached += timing.is_timed.on_device[slots] & (self._onset_tick(timing, slots) >= ticks)
        return unreached

    def _add_fault(self, slot: int, fault: FaultDraw) -> None:
        device = self._device
        if fault.timed:
            if fault.key not in self._timings:
                self._timings[fault.key] = _Timing(self._size, device)
            self._timings[fault.key].set(slot, fault, self._period_s)
            self._waits_for_events |= bool(fault.after)
        if self._changes_scene(fault):
            if fault.key not in self._scene_faults:
                present = StagedArray(device, np.zeros(self._size, dtype=bool))
                self._scene_faults[fault.key] = _SceneFault(present, device.full(self._size, _NOT_IN_FORCE, np.intp))
            self._scene_faults[fault.key].present.host[slot] = True

    def _divide_faults(self, draw: Draw, ages: Mapping[FaultKey, int]) -> Draw:
        """Return the draw with the scene's faults divided into those in force and those that are waiting.

        `ages` has the ticks since the onset of each. One that it leaves out is waiting.
        """
        in_force = []
        waiting = []
        for fault in draw.faults:
            if not self._changes_scene(fault):
                in_force.append(fault)
                continue
            age = ages.get(fault.key, _NOT_IN_FORCE)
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
