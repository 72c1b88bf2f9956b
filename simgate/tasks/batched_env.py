"""A batch of environments: all that the episode loop knows of a task or an engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.faults.base import Draw
from simgate.faults.images import Shot
from simgate.tasks.spec import TaskSpec

CONTACT_N = 1.0
"""The least force that counts as an unwanted contact."""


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
    forbidden: Bools
    """Whether the task's own rule for a violation holds."""
    ended: Bools
    """Whether the task has ended the episode."""
    dropped: Bools
    """Whether a drop has just been seen, where that does not follow from `held` and `may_release`."""
    fallen: Bools
    """A fall is a violation, and ends the episode as a failure."""

    @classmethod
    def of(cls, count: int, **given: Any) -> Self:
        """Build measurements for `count` slots. Omitted flags are False and omitted forces are zero."""
        flag_names = ("goal", "held", "aloft", "may_release", "diverged", "forbidden", "ended", "dropped", "fallen")
        flags = dict.fromkeys(flag_names, np.zeros(count, dtype=bool))
        sizes = dict.fromkeys(("progress", "unwanted_force_n", "force_n", "person_force_n"), np.zeros(count))
        nowhere = {"tool_pos": np.full((count, 3), np.nan), "person_distance_m": np.full(count, np.inf)}
        values: dict[str, Any] = {**flags, **sizes, **nowhere, **given}
        return cls(**values)

    def stored(self) -> dict[str, NDArray[Any]]:
        """Return them by the names that trajectories and datasets have for them."""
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
"""By a spec's bodies, (slots, 7): position, then the quaternion as wxyz. By its contacts, (slots,): the force in N."""


@dataclass(frozen=True)
class Tick:
    """Some slots at one control tick."""

    observations: Observations
    measurements: Measurements
    state: Floats
    """(slots, width): the physical state, for the digest."""
    errors: Mapping[int, str] = field(default_factory=dict)
    """By slot: what went wrong in the task's own code."""
    doubts: Mapping[int, str] = field(default_factory=dict)
    """By slot: why its episode could not be judged if it ended now."""
    truth: Observations | None = None
    """Where the robot's own encoders are off: what the observations should be."""
    extremes: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """By slot, for a plain probe: the deepest overlap of two things so far in m, and the top speed of one in m/s."""
    rewards: Floats | None = None
    """(slots,): the task's own for its last step, where it has one."""
    metrics: Mapping[str, Floats] = field(default_factory=dict)
    """By each of the spec's metrics, (slots,): its value at this tick."""
    loads: Callable[[], Mapping[str, Floats]] = dict
    """What else a trajectory keeps, where the engine has it: `torques` and `contacts_n`, each (slots, width)."""
    physics: Callable[[], Physics] = lambda: ({}, {})
    """Only a dataset asks. Call this and `loads` before the next step."""


class BatchedEnv(Protocol):
    spec: TaskSpec
    size: int

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each of the slots, with the draw's start state and physical faults."""

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """In mid-episode, give the slots the physical values that a reset to the draws would, and move nothing."""

    def step(self, slots: Ints, actions: Floats) -> None:
        """Advance the slots by one control tick. The other slots are undefined until they are reset."""

    def read(self, slots: Ints) -> Tick: ...

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        """What the camera sees, where the structure has one. `masks` says which of the shots need theirs."""

    def close(self) -> None: ...


@runtime_checkable
class LabelledViews(Protocol):
    """Environments with views, which know what those show."""

    def survey(self, slot: int, view: str) -> Shot:
        """Return one of the spec's surveyed views with its depth, its world points, and a mask for each thing."""
