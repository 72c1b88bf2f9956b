"""Apply faults to the observations on their way to a policy, and to the actions on their way back."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import InputError
from simgate.faults.base import Draw, FaultDraw, FaultKey, SignalFault
from simgate.faults.catalogue import application_order, is_built_in, stream_for
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.devices import HOST, Array, Device, Slots, to_host
from simgate.tasks.spec import TaskSpec

_ALL_COLUMNS = slice(None)


class _SharedFault:
    """One instance of a fault on one target, which serves all the slots.

    A fault draws an episode's values with NumPy. On another device, a built-in fault is then applied by a twin whose
    arrays are tensors. A plug-in's is written for NumPy alone, so its signal goes to the host and back.
    """

    def __init__(self, fault: SignalFault, drawn: FaultDraw, columns: slice | Array, device: Device) -> None:
        self.fault = fault
        self.key = drawn.key
        self.target = drawn.target
        self.nth = drawn.nth
        self.present = device.zeros(fault.slots, bool)
        """(slots,): whether the slot's episode has the fault."""
        self._columns = columns
        self._device = device
        self._twin: SignalFault | None = None
        if device is not HOST and is_built_in(type(fault)):
            self._twin = copy.copy(fault)
            vars(self._twin).update({name: device.from_host(values) for name, values in self._state().items()})

    def _state(self) -> dict[str, Array]:
        """Return the arrays that the fault has allocated, each with a row for every slot."""
        arrays = {name: values for name, values in vars(self.fault).items() if isinstance(values, np.ndarray)}
        return {name: values for name, values in arrays.items() if values is not self.fault.rest}

    def switch_on(self, slots: Ints) -> None:
        """Apply the fault from now on in these slots, for which its `reset` has been called."""
        rows = self._device.from_host(slots)
        self.present[rows] = True
        if self._twin:
            for name, values in self._state().items():
                getattr(self._twin, name)[rows] = self._device.from_host(values[slots])

    def apply(self, signal: Floats, rows: Ints, slots: Ints, ticks: Ints, age: Ints) -> Floats:
        """Return a copy of `signal` with the fault applied to some rows. `slots`, `ticks` and `age` are of those rows.

        `age` is the ticks since the onset. The fault is shown every row, so that it can remember what came before its
        onset, but its answer is used only where it is in force.
        """
        device = self._device
        result: Floats = device.floats(signal)
        affected = device.take(result, rows)
        healthy = affected[:, self._columns]
        if self._twin:
            faulty = self._twin.apply(slots, ticks, age, healthy)
        else:
            faulty = device.from_host(self._apply_on_host(*map(to_host, (slots, ticks, age, healthy))))
        affected[:, self._columns] = device.xp.where(age[:, None] >= 0, faulty, affected[:, self._columns])
        result[rows] = affected
        return result

    def _apply_on_host(self, slots: Ints, ticks: Ints, age: Ints, healthy: Floats) -> Floats:
        faulty = self.fault.apply(slots, ticks, age, healthy)
        if np.shape(faulty) != healthy.shape:
            name = self.fault.name
            raise InputError(f"the fault {name} returned {faulty!r:.60}, and must return the whole changed signal.")
        return faulty


class SignalPipeline:
    """The signal faults of all slots, applied in the catalogue's order."""

    def __init__(self, spec: TaskSpec, size: int, schedule: FaultSchedule, device: Device) -> None:
        self._spec = spec
        self._size = size
        self._schedule = schedule
        self._device = device
        self._faults: dict[FaultKey, _SharedFault] = {}
        self._histories: dict[str, Array] = {}
        """By observation that has a history and a fault: the readings that each policy got, the oldest first."""
        self.passed_ticks: dict[FaultKey, Floats] = {}
        """By fault that makes an observation stale: the source ticks as it passed them on in the last `sense`."""

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each slot, with the signal faults of its draw."""
        self.stop(self._device.from_host(slots))
        slots_by_fault: dict[FaultKey, list[int]] = {}
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            for drawn in draw.faults:
                fault_class = self._spec.faults[drawn.name]
                if not issubclass(fault_class, SignalFault):
                    continue
                key = drawn.key
                if key not in self._faults:
                    self._add_fault(fault_class, drawn)
                rng = stream_for(fault_class, draw.seed, f"signal/{drawn.name}/{drawn.label}")
                self._faults[key].fault.reset(slot, fault_class.filled(drawn.values), rng)
                slots_by_fault.setdefault(key, []).append(slot)
        for key, faulty_slots in slots_by_fault.items():
            self._faults[key].switch_on(np.array(faulty_slots))

    def stop(self, slots: Array) -> None:
        """Switch off all faults in these slots."""
        for shared in self._faults.values():
            shared.present[slots] = False

    def sense(self, slots: Slots, ticks: Ints, observations: Observations) -> tuple[Observations, dict[str, Floats]]:
        """Return the faulty observations and, for each one that may be stale, the tick that it comes from.

        That source tick travels through the fault as one more column. For an image it is the only column, and the
        image pipeline then looks up the frame of that tick.

        A sensor's fault acts on each reading once. So in an observation with a history, it gets only the newest.
        """
        device = self._device
        sensed = dict(observations)
        for name in self._histories:
            sensed[name] = observations[name][:, -self._spec.reading_width(name) :]

        source_ticks: dict[str, Floats] = {}
        self.passed_ticks = {}
        for shared, rows, row_slots, row_ticks, age in self._present_faults(slots, ticks, on_observations=True):
            name = shared.target
            signal = sensed[name] if name in sensed else device.zeros((len(ticks), 0))
            may_be_stale = _makes_stale(shared.fault)
            if may_be_stale:
                sources = source_ticks[name] if name in source_ticks else device.floats(ticks)
                signal = device.xp.concatenate([signal, sources[:, None]], axis=1)
            signal = shared.apply(signal, rows, row_slots, row_ticks, age)
            if may_be_stale:
                source_ticks[name] = signal[:, -1]
                self.passed_ticks[shared.key] = source_ticks[name]
                signal = signal[:, :-1]
            if name in sensed:
                sensed[name] = signal

        for name in self._histories:
            sensed[name] = self._extend_history(name, slots, ticks, sensed[name], observations[name])
        return sensed, source_ticks

    def _extend_history(self, name: str, slots: Slots, ticks: Ints, reading: Floats, true_history: Floats) -> Floats:
        """Add a faulty reading to each slot's history, and return those. An episode's first reading fills it."""
        device = self._device
        xp = device.xp
        reading = device.floats(reading)
        filled = xp.concatenate([reading] * self._spec.histories[name], axis=1)
        shifted = xp.concatenate([self._histories[name][slots][:, reading.shape[1] :], reading], axis=1)
        history = xp.where(ticks[:, None] == 0, filled, shifted)
        self._histories[name][slots] = history

        has_fault = xp.stack([shared.present[slots] for shared in self._faults.values() if shared.target == name])
        sensed: Floats = xp.where(has_fault.any(axis=0)[:, None], history, true_history)
        return sensed

    def command(self, slots: Slots, ticks: Ints, actions: Floats) -> Floats:
        """Return the actions as the faults leave them."""
        for shared, rows, row_slots, row_ticks, age in self._present_faults(slots, ticks, on_observations=False):
            actions = shared.apply(actions, rows, row_slots, row_ticks, age)
        return actions

    def _add_fault(self, fault_class: type[SignalFault], drawn: FaultDraw) -> None:
        spec = self._spec
        device = self._device
        columns: slice | Array = _ALL_COLUMNS
        rest = np.array(spec.actions.rest)
        is_discrete = spec.actions.discrete
        if fault_class.acts_on == "observation":
            source_tick_columns = 1 if _makes_stale(fault_class) else 0
            rest = np.zeros(spec.reading_width(drawn.target) + source_tick_columns)
            is_discrete = False
            if drawn.target in spec.histories and drawn.target not in self._histories:
                self._histories[drawn.target] = device.zeros((self._size, spec.observations[drawn.target]))
        elif fault_class.acts_on == "gripper":
            gripper = np.array(spec.actions.gripper, np.intp)
            rest = rest[gripper]
            columns = device.from_host(gripper)
        fault = fault_class(self._size, spec.ticks, spec.period_s, rest, is_discrete)
        self._faults[drawn.key] = _SharedFault(fault, drawn, columns, device)
        # Faults apply in the catalogue's order, and never in the order in which the batch happened to meet them.
        positions = {key: application_order(shared.fault.name, shared.nth) for key, shared in self._faults.items()}
        self._faults = {key: self._faults[key] for key in sorted(positions, key=lambda key: positions[key])}

    def _present_faults(
        self, slots: Slots, ticks: Ints, on_observations: bool
    ) -> Iterator[tuple[_SharedFault, Ints, Ints, Ints, Ints]]:
        """Yield each fault on observations, or else on actions, that any of the slots has.

        Each comes with the rows that have it, and with those rows' slots, their ticks, and their ticks since its onset.
        """
        device = self._device
        for key, shared in self._faults.items():
            if (shared.fault.acts_on == "observation") != on_observations:
                continue
            rows = device.indices(shared.present[slots])
            if len(rows):
                row_slots = rows if isinstance(slots, slice) else slots[rows]
                row_ticks = device.take(ticks, rows)
                yield shared, rows, row_slots, row_ticks, self._schedule.ticks_since_onset(key, row_slots, row_ticks)


def _makes_stale(fault: SignalFault | type[SignalFault]) -> bool:
    """Return whether the fault can hand the policy an observation from an earlier tick."""
    return fault.ages and fault.acts_on == "observation"
