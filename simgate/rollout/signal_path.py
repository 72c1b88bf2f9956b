"""The faults between a batch of environments and its policies."""

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.faults.base import Draw, SignalFault
from simgate.faults.catalogue import FAULTS
from simgate.hashing import stream
from simgate.rollout.schedule import Schedule
from simgate.tasks.seam import ACTION, TaskSpec


class SignalPath:
    def __init__(self, spec: TaskSpec, size: int, schedule: Schedule) -> None:
        self._spec, self._size, self._schedule = spec, size, schedule
        self._faults: dict[tuple[str, str], tuple[SignalFault, Bools]] = {}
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
        seen = kind.acts_on == "observation"
        rest = np.zeros(spec.observations[target]) if seen else np.array(spec.rest_action)[self._columns(kind)]
        self._faults[kind.name, target] = kind(self._size, spec.ticks, spec.period_s, rest), np.zeros(self._size, bool)
        # The catalogue's order, and never the order in which the batch happened to meet them.
        self._faults = dict(sorted(self._faults.items(), key=lambda item: list(FAULTS).index(item[0][0])))

    def sense(self, slots: Ints, ticks: Ints, truth: Observations) -> Observations:
        return self._apply(slots, ticks, dict(truth))

    def command(self, slots: Ints, ticks: Ints, actions: Floats) -> Floats:
        return self._apply(slots, ticks, {ACTION: actions})[ACTION]

    def _columns(self, fault: SignalFault | type[SignalFault]) -> slice | list[int]:
        return list(self._spec.gripper_actions) if fault.acts_on == "gripper" else slice(None)

    def _apply(self, slots: Ints, ticks: Ints, signals: Observations) -> Observations:
        for key, (fault, present) in self._faults.items():
            name = key[1] if fault.acts_on == "observation" else ACTION
            if name in signals and len(rows := np.flatnonzero(present[slots])):
                since, columns = self._schedule.since(key, slots[rows], ticks[rows]), self._columns(fault)
                whole = signals[name][rows]
                faulty = fault.apply(slots[rows], ticks[rows], since, whole[:, columns])
                whole[:, columns] = np.where(since[:, None] >= 0, faulty, whole[:, columns])
                signals[name] = signals[name].copy()
                signals[name][rows] = whole
        return signals
