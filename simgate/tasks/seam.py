"""A batch of environments: all that the episode loop knows of a task or an engine."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.faults.base import CAMERA, DEPTH, RGB, Draw, SignalFault, Structure
from simgate.faults.catalogue import FAULTS
from simgate.faults.images import ImageFault, Shot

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
    move_actions: tuple[int, ...] = ()
    """The places in an action that set the tool's velocity."""
    top_speed_m_s: float = 0.0
    """The tool's speed where those have a length of 1."""
    image_px: int = 0
    """The side of the camera's images, or 0 where there is no camera."""
    surfaces: tuple[str, ...] = ()
    """The props whose look a fault can change."""
    structure: Structure = ()

    @property
    def images(self) -> dict[str, tuple[int, ...]]:
        """The observations that are images, with their shapes."""
        side = self.image_px
        return {RGB: (side, side, 3), DEPTH: (side, side)} if side else {}

    @property
    def renders(self) -> bool:
        return (CAMERA, "") in self.structure

    def reaches(self, name: str, target: str, taken: Collection[str]) -> bool:
        """Whether a fault can make any difference to a policy that takes these observations."""
        fault = FAULTS[name]
        through = (target,) if issubclass(fault, SignalFault) and fault.acts_on == "observation" else fault.reaches
        return not through or any(observation in taken for observation in through)

    @property
    def ticks(self) -> int:
        return round(self.time_limit_s / self.period_s)

    def targets(self, name: str) -> tuple[str, ...]:
        """What the fault can act on here, the default first. Empty where the task does not support it."""
        fault = FAULTS[name]
        if issubclass(fault, SignalFault):
            grippers = (GRIPPER,) if self.gripper_actions else ()
            seen = (*self.observations, *(self.images if fault.ages else ()))
            return {"observation": seen, "action": (ACTION,), "gripper": grippers}[fault.acts_on]
        if issubclass(fault, ImageFault) and self.images:
            return self.surfaces if fault.on_prop else (CAMERA,)
        return self.physical_faults.get(name, ())


@dataclass(frozen=True)
class Measurements:
    """The truth that monitors read, which no fault touches. Each is (slots,), unless it says otherwise."""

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
    tool_pos: Floats
    """(slots, 3)."""
    person_distance_m: Floats
    """From any part of the robot. Infinite where there is no person."""
    person_force_n: Floats
    """The peak since the last tick, from the robot or the part."""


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

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """In mid-episode, give the slots the physical values that a reset to the draws would, and move nothing."""

    def step(self, slots: Ints, actions: Floats) -> None:
        """Advance the slots by one control tick. The other slots are undefined until they are reset."""

    def read(self, slots: Ints) -> Frame: ...

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        """What the camera sees, where the structure has one. `masks` says which of the shots need theirs."""

    def close(self) -> None: ...
