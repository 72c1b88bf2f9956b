"""The interface of a batch of environments, which is all that the episode loop knows of a task or an engine."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools, Floats, Ints, Observations, Texts
from simgate.faults.base import Draw
from simgate.faults.images import Shot
from simgate.system.devices import Device
from simgate.tasks.spec import TaskSpec

CONTACT_THRESHOLD_N = 1.0
"""The force above which an unwanted contact counts."""
TOUCH_N = 0.1
"""The force above which the robot holds a part, or touches a person."""
RELEASE_HEIGHT_M = 0.05
"""The longest fall of a part that is not a drop."""

_FLAGS = ("goal", "held", "aloft", "may_release", "diverged", "forbidden", "ended", "dropped", "fallen")
_AMOUNTS = ("progress", "unwanted_force_n", "force_n", "person_force_n")


@dataclass(frozen=True)
class Measurements:
    """The ground truth that the monitors read at one control tick. No fault of a sensor touches it.

    Each field is (slots,), unless it says otherwise. Build it with `Measurements.of`, and list what the task really
    measures in `TaskSpec.monitors`.
    """

    goal: Bools
    """Whether the task's goal is met at this tick."""
    progress: Floats
    """How far the episode has come toward the goal, from 0 to 1."""
    held: Bools
    """Whether the robot grips or carries the part."""
    aloft: Bools
    """Whether the part is off the surface that it rested on."""
    may_release: Bools
    """Whether the robot may let go of the part here. Anywhere else, to let go of a part that is aloft is a drop."""
    unwanted_force_n: Floats
    """The peak force, since the last tick, of the contacts that should never happen."""
    force_n: Floats
    """The peak force, since the last tick, of any contact with the surroundings."""
    diverged: Bools
    """Whether the physics has diverged, which makes the episode an error."""
    tool_pos: Floats
    """The tool's position in the world, (slots, 3), in m."""
    person_distance_m: Floats
    """The distance from a person to the nearest part of the robot. It is infinite if there is no person."""
    person_force_n: Floats
    """The peak force on a person since the last tick, from the robot or the part."""
    forbidden: Bools
    """Whether the task's own rule for a violation is true."""
    ended: Bools
    """Whether the task has ended the episode."""
    dropped: Bools
    """Whether a drop has just happened, for a task in which that does not follow from `held` and `may_release`."""
    fallen: Bools
    """Whether the robot has fallen. A fall is a violation, and ends the episode as a failure."""

    @classmethod
    def of(cls, count: int, **measured: Any) -> Self:
        """Build measurements for `count` slots from the fields that are given as keywords.

        Omitted flags are False, and omitted forces and progress are zero. The tool's position is then NaN, and the
        distance to a person is infinite.
        """
        fields: dict[str, Any] = dict.fromkeys(_FLAGS, np.zeros(count, dtype=bool))
        fields.update(dict.fromkeys(_AMOUNTS, np.zeros(count)))
        fields["tool_pos"] = np.full((count, 3), np.nan)
        fields["person_distance_m"] = np.full(count, np.inf)
        fields.update(measured)
        return cls(**fields)

    @staticmethod
    @functools.lru_cache(maxsize=512)
    def nothing(count: int, device: Device) -> "Measurements":
        """Return measurements in which nothing happens. They are shared, so nothing may write into them.

        An engine can `replace` the fields that it measures. The monitors then skip those that it has left.
        """
        return Measurements(**{name: device.from_host(values) for name, values in vars(Measurements.of(count)).items()})

    def stored(self) -> dict[str, NDArray[Any]]:
        """Return the fields that trajectories and datasets store, by their names there."""
        return {
            "goal": self.goal,
            "progress": self.progress,
            "held": self.held,
            "aloft": self.aloft,
            "may_release": self.may_release,
            "unwanted_force_n": self.unwanted_force_n,
            "force_n": self.force_n,
            "diverged": self.diverged,
            "tool_pos": self.tool_pos,
            "person_distance_m": self.person_distance_m,
            "person_force_n": self.person_force_n,
            "forbidden": self.forbidden,
            "ended": self.ended,
        }


Physics = tuple[Mapping[str, Floats], Mapping[str, Floats]]
"""The poses and the contact forces that a dataset records.

The first has (slots, 7) for each of `TaskSpec.bodies`: the position in m, then the quaternion as wxyz. The second has
(slots,) for each of `TaskSpec.contacts`: the force in N.
"""


@dataclass(frozen=True)
class Tick:
    """What an engine reports of some slots at one control tick."""

    observations: Observations
    measurements: Measurements
    state: Floats
    """The physical state, (slots, width). An outcome stores a hash of the last one."""
    errors: Mapping[int, str] = field(default_factory=dict)
    """By slot: what went wrong in the task's own code."""
    unjudgeable: Mapping[int, str] = field(default_factory=dict)
    """By slot: why its episode could not be judged if it ended at this tick."""
    truth: Observations | None = None
    """What the observations would be without the error of the robot's encoders, if the engine models that."""
    extremes: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """By slot, for a plain probe: the deepest overlap of two bodies so far in m, and the top speed of one in m/s."""
    rewards: Floats | None = None
    """The task's own reward for its last step, (slots,), if it has one."""
    metrics: Mapping[str, Floats] = field(default_factory=dict)
    """By metric of the spec: its value at this tick, (slots,)."""
    scene: Mapping[str, Floats] = field(default_factory=dict)
    """What each slot's seed drew of the task's own scene, such as `terrain_row`, as (slots,). Outcomes record it."""
    instructions: Texts | None = None
    """What the environment asks for at this tick, on the host, if the task has an `instruction_signal`."""
    flagged_modes: Mapping[str, Bools] = field(default_factory=dict)
    """By name in the spec's `flagged_modes`: whether the episode shows that failure mode at this tick, (slots,)."""
    loads: Callable[[], Mapping[str, Floats]] = dict
    """Returns `torques` and `contacts_n` for a trajectory, each (slots, width), if the engine has them."""
    body_poses: Callable[[int], Mapping[str, Floats]] = lambda slot_count: {}
    """Returns the signals that a video is drawn from, for the first slots, if `state` is not enough to draw it."""
    physics: Callable[[], Physics] = lambda: ({}, {})
    """Returns the poses and forces for a dataset. Call these three before the next step."""


class BatchedEnv(Protocol):
    """A number of copies of one task on one engine. Each copy is a slot, and runs one episode at a time."""

    spec: TaskSpec
    size: int
    """The number of slots."""

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each of the slots, with the draw's start state and physical faults."""

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Give running slots the physical values that a reset to the draws would, and move nothing."""

    def step(self, slots: Ints, actions: Floats) -> None:
        """Advance the slots by one control tick. The other slots are undefined until they are reset."""

    def read(self, slots: Ints) -> Tick:
        """Return the slots' observations and measurements at the current tick."""

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        """Return each slot's camera frame, if the structure has a camera. `masks` says which frames need masks."""

    def close(self) -> None:
        """Release what the engine has allocated."""


@runtime_checkable
class CostlySlots(Protocol):
    """A batched environment that has to build something for each slot when it is first used.

    It never writes into the arrays of a `Tick` that it has returned.
    """

    def slots_worth_filling(self, episode_count: int) -> int:
        """Return how many of its first slots to use for so many episodes, if the policy gains nothing by a batch."""


@runtime_checkable
class LabelledViews(Protocol):
    """A batched environment that knows the depth and the objects in the images among its observations."""

    def survey(self, slot: int, view: str) -> Shot:
        """Return one of `TaskSpec.surveyed_views` with its depth, its world points, and a mask for each object."""
