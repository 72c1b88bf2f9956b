"""What every fault declares, and how one acts on the scene or on a signal."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.workspace.versions import Version

ActsOn = Literal["observation", "action", "gripper"]
Category = Literal["sensing", "appearance", "actuation", "timing", "physics", "modelling", "content"]
Harsher = Literal["higher", "lower", "farther", "either"]
"""Which values make an episode harder. `farther` is from zero, and `either` means that no direction is known to."""


@dataclass(frozen=True)
class Quantity:
    """One number that a fault takes, and the range in which it makes sense."""

    meaning: str
    low: float
    high: float
    required: bool = True
    harsher: Harsher = "higher"
    measured: str | None = None
    """What `simgate identify` calls it, where it measures it."""
    measured_on: str | None = None
    """The one target for which that holds."""
    default: float | None = None
    """Where it may be left out, and then has one fixed value."""


ONSET, DURATION = "onset_s", "duration_s"
TIMING = {
    ONSET: Quantity(
        "When it begins, from the episode's start or from the event in `after`", 0.0, 3600.0, required=False
    ),
    DURATION: Quantity("How long it lasts. Without this, it lasts to the end", 0.001, 3600.0, required=False),
}
"""What any fault takes besides its own quantities, unless it only sets the start."""
EVENTS = ("grasp", "lift")
"""The first touch of the part, and the first time that it is held off the table."""
SINCE = "since_s"
"""Among the values of a fault that grows: how long it has been in force."""
CAMERA, RGB, DEPTH = "camera", "rgb", "depth"

Structure = tuple[tuple[str, str], ...]
"""What a scene is built with beyond the usual: each such fault with its option, and CAMERA for a policy that looks.

Episodes share a batch only where they share a structure, so that none depends on what its neighbours needed.
"""


FaultKey = tuple[str, str]
"""A fault's name and its label. No scenario has the same key twice."""


def label_of(target: str, nth: int) -> str:
    """Return the target, with a number after it for a fault's second and later uses. Random streams are named by it."""
    return target if nth == 1 else f"{target}#{nth}"


@dataclass(frozen=True)
class FaultDraw:
    """A fault with the values that one episode drew for it."""

    name: str
    target: str
    values: Mapping[str, float]
    after: str = ""
    option: str = ""
    """What it drew that is no number, such as a shape."""
    nth: int = 1
    """Counts from 1, where a scenario gives the same fault to one target several times."""

    @property
    def label(self) -> str:
        return label_of(self.target, self.nth)

    @property
    def key(self) -> FaultKey:
        return self.name, self.label

    @property
    def timed(self) -> bool:
        return bool(self.after) or not TIMING.keys().isdisjoint(self.values)

    def stored(self) -> dict[str, Any]:
        """Return it as tables and datasets hold it. An episode's key hashes these keys, in this order."""
        return {
            "name": self.name,
            "target": self.target,
            "values": self.values,
            "after": self.after,
            "option": self.option,
        } | ({"nth": self.nth} if self.nth > 1 else {})

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            stored["name"], stored["target"], stored["values"], stored["after"], stored["option"], stored.get("nth", 1)
        )


@dataclass(frozen=True)
class Draw:
    """All that is random about one episode."""

    seed: int
    faults: tuple[FaultDraw, ...] = ()
    time_limit_s: float | None = None
    """Where it is shorter than the task's."""
    waiting: tuple[FaultDraw, ...] = ()
    """In mid-episode: the faults of the scene that are not in force."""
    variant: str = ""
    """For a probe: one of `faults.variants`."""

    @property
    def faults_json(self) -> str:
        """The column `faults` of a table of episodes."""
        return json.dumps([fault.stored() for fault in self.faults])


@dataclass(slots=True)
class Setup:
    """The physical values of one episode, in terms that no engine owns. A misspelt one cannot be set."""

    effort_share: dict[str, float] = field(default_factory=dict)
    """By joint group: the share of the rated effort that is available. By default that is all of it."""
    joint_pos: Floats = field(default_factory=lambda: np.zeros(0))
    """(joints,) in rad or m."""
    poses: dict[str, Floats] = field(default_factory=dict)
    """By prop: x, y, z in m and yaw in rad."""
    spots: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    """By prop: where it belongs, before any scatter."""
    mass_kg: dict[str, float] = field(default_factory=dict)
    friction: dict[str, float] = field(default_factory=dict)
    halves: dict[str, Floats] = field(default_factory=dict)
    """By prop that stands on the table: half of its extent in x, y and z."""

    # What these leave out is as the scene was built.
    gain_share: dict[str, float] = field(default_factory=dict)
    friction_share: dict[str, float] = field(default_factory=dict)
    backlash: dict[str, float] = field(default_factory=dict)
    deadband: dict[str, float] = field(default_factory=dict)
    """All four are by joint group."""
    offset: dict[str, float] = field(default_factory=dict)
    """By joint: what its encoder reads too much."""
    scale: dict[str, float] = field(default_factory=dict)
    mass_centre: dict[str, Floats] = field(default_factory=dict)
    stiffness_share: dict[str, float] = field(default_factory=dict)
    damping_ratio: dict[str, float] = field(default_factory=dict)
    """All four are by free prop. The last two are of its contacts."""
    push_n: dict[str, Floats] = field(default_factory=dict)
    """By free prop or the tool, in the world's frame."""
    slides: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By sliding prop: where it is going, in m, and how fast, in m/s."""
    camera_shifts: dict[str, Floats] = field(default_factory=dict)
    """By camera, (6,): a move in m, and a rotation vector in the camera's frame."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    """The task's own, as the episode drew them."""

    def contact_spring(self, prop: str, time_s: Any, ratio: Any = 1.0) -> tuple[Any, Any]:
        """Return a contact's time constant and damping ratio, as MuJoCo states them, given those with no fault.

        Another ratio leaves the stiffness as it is.
        """
        faulty_ratio = self.damping_ratio.get(prop, ratio)
        return time_s * ratio / self.stiffness_share.get(prop, 1.0) ** 0.5 / faulty_ratio, faulty_ratio

    def impedance_loss(self, prop: str) -> tuple[float, float]:
        """Return how much a contact's impedance falls, at first touch and at full depth.

        At MuJoCo's usual values, a bouncy contact would chatter for ever.
        """
        undamped = 1 - self.damping_ratio.get(prop, 1.0)
        return 0.4 * undamped, 0.2 * undamped


class Fault:
    name: ClassVar[str]
    """Seeds and records hold it, and the keys of its quantities, so they never change."""
    version: ClassVar[Version]
    category: ClassVar[Category]
    quantities: ClassVar[Mapping[str, Quantity]]
    sets_start: ClassVar[bool] = False
    """Whether it only says how the episode starts, and so has no onset."""
    after: ClassVar[str] = ""
    """The event that its onset counts from, unless a scenario names another."""
    builds: ClassVar[bool] = False
    """Whether it changes the scene's structure."""
    reaches: ClassVar[tuple[str, ...]] = ()
    """The images through which alone it can act."""

    @classmethod
    def all_quantities(cls) -> Mapping[str, Quantity]:
        return cls.quantities if cls.sets_start else {**cls.quantities, **TIMING}

    @classmethod
    def filled(cls, values: Mapping[str, float]) -> dict[str, float]:
        """With the defaults."""
        return {key: one.default for key, one in cls.quantities.items() if one.default is not None} | dict(values)

    @classmethod
    def summary(cls) -> str:
        return (cls.__doc__ or "").strip().partition("\n")[0]


class PhysicalFault(Fault, ABC):
    """Changes the scene. A task lists the ones that it supports, with their targets."""

    grows: ClassVar[bool] = False
    """Whether it changes while it is in force. Its values then hold SINCE."""
    targets_as: ClassVar[str] = ""
    """For a plug-in: the fault of simgate's own whose targets it takes."""

    @staticmethod
    @abstractmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        """`rng` starts anew at each call, so that a change in mid-episode draws what the reset drew."""

    @staticmethod
    def wait(setup: Setup, target: str, values: Mapping[str, float]) -> None:
        """What it sets before its onset and after its end."""


class SignalFault(Fault, ABC):
    """Changes one signal between the policy and the robot, on any task and engine.

    One instance serves a whole batch, and is only given the slots whose episodes have the fault.
    """

    acts_on: ClassVar[ActsOn] = "observation"
    ages: ClassVar[bool] = False
    """Whether it only hands on earlier values. It can then act on an image, and a safety layer can notice it."""

    def __init__(self, slots: int, ticks: int, period_s: float, rest: Floats, discrete: bool = False) -> None:
        """`rest` is (width,): the signal before the episode's first value. `discrete` values cannot be blended."""
        self.slots = slots
        self.ticks = ticks
        self.period_s = period_s
        self.rest = rest
        self.discrete = discrete
        self.allocate()

    @abstractmethod
    def allocate(self) -> None:
        """Make the arrays that it keeps, with a row for each of the `slots`."""

    @abstractmethod
    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        """Start an episode in one slot. Draw all that is random here."""

    @abstractmethod
    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        """`signal` is (len(slots), width), at each slot's own control tick.

        `since` counts the ticks from the onset. Where it is negative the fault only listens, and its answer is unused.
        """
