"""Apply faults to the observations on their way to a policy, and to the actions on their way back."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.errors import InputError
from simgate.faults.base import Draw, FaultDraw, FaultKey, SignalFault
from simgate.faults.catalogue import application_order
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.hashing import random_stream
from simgate.tasks.spec import TaskSpec

_Columns = slice | list[int]
_ALL_COLUMNS = slice(None)


@dataclass(frozen=True)
class _SharedFault:
    """One instance of a fault on one target, which serves all the slots."""

    fault: SignalFault
    target: str
    nth: int
    present: Bools
    """(slots,): whether the slot's episode has the fault."""


class SignalPipeline:
    """The signal faults of all slots, applied in the catalogue's order."""

    def __init__(self, spec: TaskSpec, size: int, schedule: FaultSchedule) -> None:
        self._spec = spec
        self._size = size
        self._schedule = schedule
        self._faults: dict[FaultKey, _SharedFault] = {}

    def reset(self, slot: int, draw: Draw) -> None:
        """Start an episode in the slot, with the signal faults of its draw."""
        for shared in self._faults.values():
            shared.present[slot] = False
        for drawn in draw.faults:
            fault_class = self._spec.faults[drawn.name]
            if not issubclass(fault_class, SignalFault):
                continue
            if drawn.key not in self._faults:
                self._add_fault(fault_class, drawn)
            shared = self._faults[drawn.key]
            rng = random_stream(draw.seed, f"signal/{drawn.name}/{drawn.label}")
            shared.fault.reset(slot, fault_class.filled(drawn.values), rng)
            shared.present[slot] = True

    def sense(self, slots: Ints, ticks: Ints, observations: Observations) -> tuple[Observations, dict[str, Floats]]:
        """Return the faulty observations and, for each one that may be stale, the tick that it comes from.

        That source tick travels through the fault as one more column. For an image it is the only column, and the
        image pipeline then looks up the frame of that tick.
        """
        sensed = dict(observations)
        source_ticks: dict[str, Floats] = {}
        for name, fault, rows, age in self._present_faults(slots, ticks, on_observations=True):
            signal = sensed.get(name, np.empty((len(slots), 0)))
            may_be_stale = _makes_stale(fault)
            if may_be_stale:
                signal = np.column_stack([signal, source_ticks.get(name, ticks)])
            signal = _apply_fault(fault, signal, rows, _ALL_COLUMNS, slots, ticks, age)
            if may_be_stale:
                source_ticks[name] = signal[:, -1]
                signal = signal[:, :-1]
            if name in sensed:
                sensed[name] = signal
        return sensed, source_ticks

    def command(self, slots: Ints, ticks: Ints, actions: Floats) -> Floats:
        """Return the actions as the faults leave them."""
        for _, fault, rows, age in self._present_faults(slots, ticks, on_observations=False):
            actions = _apply_fault(fault, actions, rows, self._action_columns(fault), slots, ticks, age)
        return actions

    def _add_fault(self, fault_class: type[SignalFault], drawn: FaultDraw) -> None:
        spec = self._spec
        if fault_class.acts_on == "observation":
            source_tick_columns = 1 if _makes_stale(fault_class) else 0
            rest = np.zeros(spec.observations.get(drawn.target, 0) + source_tick_columns)
            is_discrete = False
        else:
            rest = np.array(spec.actions.rest)[self._action_columns(fault_class)]
            is_discrete = spec.actions.discrete
        fault = fault_class(self._size, spec.ticks, spec.period_s, rest, is_discrete)
        self._faults[drawn.key] = _SharedFault(fault, drawn.target, drawn.nth, present=np.zeros(self._size, bool))
        # Faults apply in the catalogue's order, and never in the order in which the batch happened to meet them.
        positions = {key: application_order(shared.fault.name, shared.nth) for key, shared in self._faults.items()}
        self._faults = {key: self._faults[key] for key in sorted(positions, key=lambda key: positions[key])}

    def _action_columns(self, fault: SignalFault | type[SignalFault]) -> _Columns:
        return list(self._spec.actions.gripper) if fault.acts_on == "gripper" else _ALL_COLUMNS

    def _present_faults(
        self, slots: Ints, ticks: Ints, on_observations: bool
    ) -> Iterator[tuple[str, SignalFault, Ints, Ints]]:
        """Yield each fault on observations, or else on actions, that any of the slots has.

        Each comes as its target, the fault, the rows of `slots` that have it, and their ticks since its onset.
        """
        for key, shared in self._faults.items():
            if (shared.fault.acts_on == "observation") != on_observations:
                continue
            rows = np.flatnonzero(shared.present[slots])
            if len(rows):
                age = self._schedule.ticks_since_onset(key, slots[rows], ticks[rows])
                yield shared.target, shared.fault, rows, age


def _makes_stale(fault: SignalFault | type[SignalFault]) -> bool:
    """Return whether the fault can hand the policy an observation from an earlier tick."""
    return fault.ages and fault.acts_on == "observation"


def _apply_fault(
    fault: SignalFault, signal: Floats, rows: Ints, columns: _Columns, slots: Ints, ticks: Ints, age: Ints
) -> Floats:
    """Return a copy of `signal`, (slots, width), with the fault applied to the given rows and columns.

    `age` is each row's ticks since the onset. The fault is shown every row, so that it can remember what came before
    its onset, but its answer is used only where it is in force.
    """
    affected = signal[rows]
    result = signal.astype(np.float64)
    healthy = affected[:, columns]
    faulty = fault.apply(slots[rows], ticks[rows], age, healthy)
    if np.shape(faulty) != healthy.shape:
        raise InputError(f"the fault {fault.name} returned {faulty!r:.60}, and must return the whole changed signal.")
    affected[:, columns] = np.where(age[:, None] >= 0, faulty, affected[:, columns])
    result[rows] = affected
    return result
