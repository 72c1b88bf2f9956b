"""A batch of environments: all that the episode loop knows of a task or an engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.faults.base import Draw, SignalFault
from simgate.faults.catalogue import FAULTS

ACTION, GRIPPER = "action", "gripper"


@dataclass(frozen=True)
class TaskSpec:
    """What a task offers to policies and scenarios."""

    name: str
    period_s: float
    time_limit_s: float
    settle_s: float
    """How long the goal must hold to count as a success."""
    observations: Mapping[str, int]
    """The width of each."""
    rest_action: tuple[float, ...]
    """The action that does nothing. Every action lies in [-1, 1]."""
    physical_faults: Mapping[str, tuple[str, ...]]
    """The targets of each supported fault, the default first."""
    gripper_actions: tuple[int, ...] = ()
    """The places in an action that work the gripper."""
    nominal: Mapping[tuple[str, str, str], tuple[float, float]] = field(default_factory=dict)
    """By fault, target and quantity: its range with no fault, where a fault could also make the task easier."""

    @property
    def ticks(self) -> int:
        return round(self.time_limit_s / self.period_s)

    def targets(self, name: str) -> tuple[str, ...]:
        """What the fault can act on here, the default first. Empty where the task does not support it."""
        fault = FAULTS[name]
        if issubclass(fault, SignalFault):
            grippers = (GRIPPER,) if self.gripper_actions else ()
            return {"observation": tuple(self.observations), "action": (ACTION,), "gripper": grippers}[fault.acts_on]
        return self.physical_faults.get(name, ())


@dataclass(frozen=True)
class Measurements:
    """The truth that monitors read, which no fault touches. Each is (slots,)."""

    goal: Bools
    progress: Floats
    """From 0 to 1."""
    held: Bools
    aloft: Bools
    may_release: Bools
    unwanted_force_n: Floats
    """The peak, since the last tick, of contacts that should never happen."""
    force_n: Floats
    """The peak, since the last tick, of any contact with the surroundings."""
    diverged: Bools


@dataclass(frozen=True)
class Frame:
    """Some slots at one control tick."""

    observations: Observations
    measurements: Measurements
    state: Floats
    """(slots, width): the physical state, for the digest."""


class Envs(Protocol):
    spec: TaskSpec
    size: int

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each of the slots, with the draw's start state and physical faults."""

    def change(self, slot: int, draw: Draw) -> None:
        """In mid-episode, give a slot the masses, frictions and efforts that a reset to `draw` would."""

    def step(self, slots: Ints, actions: Floats) -> None:
        """Advance the slots by one control tick. The other slots are undefined until they are reset."""

    def read(self, slots: Ints) -> Frame: ...

    def close(self) -> None: ...
