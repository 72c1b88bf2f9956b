"""When each fault of each episode is in force."""

from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Ints
from simgate.faults.base import DURATION, EVENTS, ONSET, Draw, FaultDraw, PhysicalFault
from simgate.faults.catalogue import FAULTS
from simgate.tasks.seam import Measurements, TaskSpec

_NEVER = 1 << 30
Key = tuple[str, str]
"""A fault and its target."""


@dataclass
class _Timing:
    """Each is (slots,), in ticks."""

    event: Ints
    """0 for the episode's start, or else a place in EVENTS, from 1."""
    onset: Ints
    duration: Ints


@dataclass
class _Episode:
    draw: Draw
    in_force: tuple[FaultDraw, ...]


class Schedule:
    def __init__(self, spec: TaskSpec, size: int) -> None:
        self._period_s, self._size = spec.period_s, size
        self._event_ticks = np.zeros((1 + len(EVENTS), size), dtype=np.intp)
        self._timings: dict[Key, _Timing] = {}
        self._changing: dict[int, _Episode] = {}
        """By slot: the episodes whose scene changes on the way."""

    def reset(self, slot: int, draw: Draw) -> Draw:
        """Returns the draw that the scene starts from."""
        self._event_ticks[1:, slot] = _NEVER
        self._changing.pop(slot, None)
        for fault in draw.faults:
            key = fault.name, fault.target
            if fault.timed and key not in self._timings:
                event, onset = np.zeros((2, self._size), dtype=np.intp)
                self._timings[key] = _Timing(event, onset, np.full(self._size, _NEVER))
            if timing := self._timings.get(key):
                timing.event[slot] = 1 + EVENTS.index(fault.after) if fault.after else 0
                timing.onset[slot] = round(fault.values.get(ONSET, 0.0) / self._period_s)
                lasts = fault.values.get(DURATION)
                timing.duration[slot] = _NEVER if lasts is None else max(round(lasts / self._period_s), 1)
        steady = tuple(fault for fault in draw.faults if not _changes_scene(fault))
        if len(steady) == len(draw.faults):
            return draw
        self._changing[slot] = _Episode(draw, steady)
        return Draw(draw.seed, steady)

    def observe(self, slots: Ints, ticks: Ints, now: Measurements) -> None:
        if self._timings:
            for row, happening in enumerate((now.held, now.held & now.aloft), 1):
                first = happening & (self._event_ticks[row, slots] == _NEVER)
                self._event_ticks[row, slots[first]] = ticks[first]

    def since(self, key: Key, slots: Ints, ticks: Ints) -> Ints:
        """The ticks since the fault began. Negative where it has not, or is over."""
        if not (timing := self._timings.get(key)):
            return ticks
        since = ticks - self._event_ticks[timing.event[slots], slots] - timing.onset[slots]
        return np.where(since < timing.duration[slots], since, -1)

    def changes(self, busy: Bools, ticks: Ints) -> list[tuple[int, Draw]]:
        """The slots whose scene changes at this tick, each with the faults that are now in force."""
        found = []
        for slot, episode in self._changing.items():
            at = np.array([slot])
            in_force = tuple(
                fault
                for fault in episode.draw.faults
                if not _changes_scene(fault) or self.since((fault.name, fault.target), at, ticks[at])[0] >= 0
            )
            if busy[slot] and in_force != episode.in_force:
                episode.in_force = in_force
                found.append((slot, Draw(episode.draw.seed, in_force)))
        return found


def _changes_scene(fault: FaultDraw) -> bool:
    return fault.timed and issubclass(FAULTS[fault.name], PhysicalFault)
