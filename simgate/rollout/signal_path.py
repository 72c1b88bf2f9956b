"""The faults between a batch of environments and its policies."""

from collections.abc import Iterator

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.faults.base import Draw, SignalFault
from simgate.faults.catalogue import FAULTS, PLACES
from simgate.hashing import stream
from simgate.rollout.schedule import Key, Schedule
from simgate.tasks.spec import TaskSpec


class SignalPath:
    def __init__(self, spec: TaskSpec, size: int, schedule: Schedule) -> None:
        self._spec, self._size, self._schedule = spec, size, schedule
        self._faults: dict[Key, tuple[SignalFault, Bools]] = {}
        """By fault and target: the fault, and the slots that have it."""

    def reset(self, slot: int, draw: Draw) -> None:
        for _, present in self._faults.values():
            present[slot] = False
        for drawn in draw.faults:
            kind, key = FAULTS[drawn.name], (drawn.name, drawn.target)
            if not issubclass(kind, SignalFault):
                continue
            if key not in self._faults:
                self._add(kind, drawn.target)
            fault, present = self._faults[key]
            fault.reset(slot, drawn.values, stream(draw.seed, f"signal/{drawn.name}/{drawn.target}"))
            present[slot] = True

    def _add(self, kind: type[SignalFault], target: str) -> None:
        spec = self._spec
        if kind.acts_on == "observation":
            rest = np.zeros(spec.observations.get(target, 0) + _stamps(kind))
        else:
            rest = np.array(spec.actions.rest)[self._columns(kind)]
        fault = kind(
            self._size, spec.ticks, spec.period_s, rest, kind.acts_on != "observation" and spec.actions.discrete
        )
        self._faults[kind.name, target] = fault, np.zeros(self._size, bool)
        # The catalogue's order, and never the order in which the batch happened to meet them.
        self._faults = dict(sorted(self._faults.items(), key=lambda item: PLACES[item[0][0]]))

    def sense(self, slots: Ints, ticks: Ints, truth: Observations) -> tuple[Observations, dict[str, Floats]]:
        """What the policy sees, and for each observation that may be stale, the tick that it is from.

        That tick travels through the fault as one more column. For an image it is all that does.
        """
        seen, stamps = dict(truth), dict[str, Floats]()
        for (_, name), fault, rows, since in self._acting(slots, ticks, True):
            signal = seen.get(name, np.empty((len(slots), 0)))
            if _stamps(fault):
                signal = np.column_stack([signal, stamps.get(name, ticks)])
            signal = _applied(fault, slots, ticks, rows, since, signal, slice(None))
            if _stamps(fault):
                signal, stamps[name] = signal[:, :-1], signal[:, -1]
            if name in seen:
                seen[name] = signal
        return seen, stamps

    def command(self, slots: Ints, ticks: Ints, actions: Floats) -> Floats:
        for _, fault, rows, since in self._acting(slots, ticks, False):
            actions = _applied(fault, slots, ticks, rows, since, actions, self._columns(fault))
        return actions

    def _columns(self, fault: SignalFault | type[SignalFault]) -> slice | list[int]:
        return list(self._spec.actions.gripper) if fault.acts_on == "gripper" else slice(None)

    def _acting(self, slots: Ints, ticks: Ints, sensing: bool) -> Iterator[tuple[Key, SignalFault, Ints, Ints]]:
        """Each fault on observations, or on actions, with the rows that have it and their ticks since its onset."""
        for key, (fault, present) in self._faults.items():
            if (fault.acts_on == "observation") == sensing and len(rows := np.flatnonzero(present[slots])):
                yield key, fault, rows, self._schedule.since(key, slots[rows], ticks[rows])


def _stamps(fault: SignalFault | type[SignalFault]) -> bool:
    return fault.ages and fault.acts_on == "observation"


def _applied(
    fault: SignalFault, slots: Ints, ticks: Ints, rows: Ints, since: Ints, signal: Floats, columns: slice | list[int]
) -> Floats:
    whole, signal = signal[rows], signal.astype(np.float64)
    faulty = fault.apply(slots[rows], ticks[rows], since, whole[:, columns])
    whole[:, columns] = np.where(since[:, None] >= 0, faulty, whole[:, columns])
    signal[rows] = whole
    return signal
