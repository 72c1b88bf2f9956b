"""The faults between a batch of environments and its policies."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.errors import InputError
from simgate.faults.base import Draw, FaultDraw, FaultKey, SignalFault
from simgate.faults.catalogue import place_of
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.hashing import stream
from simgate.tasks.spec import TaskSpec


@dataclass(frozen=True)
class _InUse:
    fault: SignalFault
    target: str
    nth: int
    present: Bools
    """By slot: whether its episode has the fault."""


class SignalPipeline:
    def __init__(self, spec: TaskSpec, size: int, schedule: FaultSchedule) -> None:
        self._spec = spec
        self._size = size
        self._schedule = schedule
        self._faults: dict[FaultKey, _InUse] = {}

    def reset(self, slot: int, draw: Draw) -> None:
        for in_use in self._faults.values():
            in_use.present[slot] = False
        for drawn in draw.faults:
            kind = self._spec.faults[drawn.name]
            if not issubclass(kind, SignalFault):
                continue
            if drawn.key not in self._faults:
                self._add(kind, drawn)
            in_use = self._faults[drawn.key]
            rng = stream(draw.seed, f"signal/{drawn.name}/{drawn.label}")
            in_use.fault.reset(slot, kind.filled(drawn.values), rng)
            in_use.present[slot] = True

    def _add(self, kind: type[SignalFault], drawn: FaultDraw) -> None:
        spec = self._spec
        if kind.acts_on == "observation":
            rest = np.zeros(spec.observations.get(drawn.target, 0) + _stamps(kind))
        else:
            rest = np.array(spec.actions.rest)[self._columns(kind)]
        is_discrete = kind.acts_on != "observation" and spec.actions.discrete
        fault = kind(self._size, spec.ticks, spec.period_s, rest, is_discrete)
        self._faults[drawn.key] = _InUse(fault, drawn.target, drawn.nth, np.zeros(self._size, bool))
        # The catalogue's order, and never the order in which the batch happened to meet them.
        self._faults = dict(sorted(self._faults.items(), key=lambda item: place_of(item[1].fault.name, item[1].nth)))

    def sense(self, slots: Ints, ticks: Ints, truth: Observations) -> tuple[Observations, dict[str, Floats]]:
        """What the policy sees, and for each observation that may be stale, the tick that it is from.

        That tick travels through the fault as one more column. For an image it is all that does.
        """
        seen, stamps = dict(truth), dict[str, Floats]()
        for name, fault, rows, since in self._acting(slots, ticks, True):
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

    def _acting(self, slots: Ints, ticks: Ints, sensing: bool) -> Iterator[tuple[str, SignalFault, Ints, Ints]]:
        """Yield each fault on observations, or on actions, with its target, its rows and their ticks since onset."""
        for key, in_use in self._faults.items():
            if (in_use.fault.acts_on == "observation") != sensing:
                continue
            rows = np.flatnonzero(in_use.present[slots])
            if len(rows):
                yield in_use.target, in_use.fault, rows, self._schedule.since(key, slots[rows], ticks[rows])


def _stamps(fault: SignalFault | type[SignalFault]) -> bool:
    return fault.ages and fault.acts_on == "observation"


def _applied(
    fault: SignalFault, slots: Ints, ticks: Ints, rows: Ints, since: Ints, signal: Floats, columns: slice | list[int]
) -> Floats:
    whole = signal[rows]
    signal = signal.astype(np.float64)
    healthy = whole[:, columns]
    faulty = fault.apply(slots[rows], ticks[rows], since, healthy)
    if np.shape(faulty) != healthy.shape:
        raise InputError(f"the fault {fault.name} returned {faulty!r:.60}, and must return the whole changed signal.")
    whole[:, columns] = np.where(since[:, None] >= 0, faulty, whole[:, columns])
    signal[rows] = whole
    return signal
