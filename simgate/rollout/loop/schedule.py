"""When each fault of each episode is in force."""

from dataclasses import dataclass, replace

import numpy as np

from simgate.arrays import Bools, Ints
from simgate.faults.base import DURATION, EVENTS, ONSET, SINCE, Draw, FaultDraw, FaultKey, PhysicalFault
from simgate.tasks.batched_env import Measurements
from simgate.tasks.spec import TaskSpec

_NEVER = 1 << 30
_GROWS_EVERY_S = 0.2


@dataclass
class _Timing:
    """Each is (slots,), in ticks."""

    event: Ints
    """0 for the episode's start, or else a place in EVENTS, from 1."""
    onset: Ints
    duration: Ints


class FaultSchedule:
    def __init__(self, spec: TaskSpec, size: int) -> None:
        self._period_s = spec.period_s
        self._size = size
        self._catalogue = spec.faults
        self._growth_ticks = max(round(_GROWS_EVERY_S / spec.period_s), 1)
        self._event_ticks = np.zeros((1 + len(EVENTS), size), dtype=np.intp)
        self._timings: dict[FaultKey, _Timing] = {}
        self._draws: dict[int, Draw] = {}
        self._stages: dict[FaultKey, tuple[Bools, Ints]] = {}
        """By fault that changes the scene on the way: the slots that have it, and its ticks in force as last set."""

    def reset(self, slot: int, draw: Draw) -> Draw:
        """Returns the draw that the scene starts from."""
        self._event_ticks[1:, slot], self._draws[slot] = _NEVER, draw
        for present, _ in self._stages.values():
            present[slot] = False
        for fault in draw.faults:
            key = fault.key
            if fault.timed and key not in self._timings:
                event, onset = np.zeros((2, self._size), dtype=np.intp)
                self._timings[key] = _Timing(event, onset, np.full(self._size, _NEVER))
            if timing := self._timings.get(key):
                timing.event[slot] = 1 + EVENTS.index(fault.after) if fault.after else 0
                timing.onset[slot] = round(fault.values.get(ONSET, 0.0) / self._period_s)
                lasts = fault.values.get(DURATION)
                timing.duration[slot] = _NEVER if lasts is None else max(round(lasts / self._period_s), 1)
            if self._changes_scene(fault):
                present, stages = self._stages.setdefault(key, (np.zeros(self._size, bool), np.full(self._size, -1)))
                present[slot], stages[slot] = True, -1
        return self._as_it_stands(slot)

    def observe(self, slots: Ints, ticks: Ints, now: Measurements) -> None:
        if self._timings:
            for row, happening in enumerate((now.held, now.held & now.aloft), 1):
                first = happening & (self._event_ticks[row, slots] == _NEVER)
                self._event_ticks[row, slots[first]] = ticks[first]

    def since(self, key: FaultKey, slots: Ints, ticks: Ints) -> Ints:
        """The ticks since the fault began. Negative where it has not, or is over."""
        if not (timing := self._timings.get(key)):
            return ticks
        since = ticks - self._event_ticks[timing.event[slots], slots] - timing.onset[slots]
        return np.where(since < timing.duration[slots], since, -1)

    def changes(self, slots: Ints, ticks: Ints) -> tuple[Ints, list[Draw]]:
        """The slots whose scene changes at this tick, each with the faults that are now in force."""
        changed = np.zeros(len(slots), dtype=bool)
        for key, (present, stages) in self._stages.items():
            since, step = self.since(key, slots, ticks), self._growth_ticks if self._grows(key[0]) else _NEVER
            now = np.where(since < 0, -1, since // step * step)
            changed |= present[slots] & (now != stages[slots])
            stages[slots] = now
        return slots[changed], [self._as_it_stands(slot) for slot in slots[changed].tolist()]

    def unreached(self, slot: int, ticks: int) -> int:
        """How many of an episode's faults had not begun when it ended."""
        timings = (self._timings[fault.key] for fault in self._draws[slot].faults if fault.timed)
        return sum(int(self._event_ticks[one.event[slot], slot] + one.onset[slot] >= ticks) for one in timings)

    def _as_it_stands(self, slot: int) -> Draw:
        draw, in_force, waiting = self._draws[slot], [], []
        for fault in draw.faults:
            if not self._changes_scene(fault):
                in_force.append(fault)
            elif (stage := int(self._stages[fault.key][1][slot])) < 0:
                waiting.append(fault)
            else:
                in_force.append(replace(fault, values={**fault.values, SINCE: stage * self._period_s}))
        return Draw(draw.seed, tuple(in_force), waiting=tuple(waiting), variant=draw.variant)

    def _grows(self, name: str) -> bool:
        fault = self._catalogue[name]
        return issubclass(fault, PhysicalFault) and fault.grows

    def _changes_scene(self, fault: FaultDraw) -> bool:
        return self._grows(fault.name) or (fault.timed and issubclass(self._catalogue[fault.name], PhysicalFault))
