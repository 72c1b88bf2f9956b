"""What every fault declares, what an episode draws for it, and the base classes of faults on a scene or a signal."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.scene_setup import Setup
from simgate.workspace.versions import Version

ActsOn = Literal["observation", "action", "gripper"]
Category = Literal["sensing", "appearance", "actuation", "timing", "physics", "modelling", "content"]
Harsher = Literal["higher", "lower", "farther", "either"]
"""Which values make an episode harder. `farther` means farther from zero, and `either` that this is not known."""


@dataclass(frozen=True)
class Quantity:
    """One number that a fault takes, and the range in which it makes sense."""

    meaning: str
    """What the number is, with no full stop. Error messages and an editor's hints show it."""
    low: float
    """The lowest value that a scenario may give."""
    high: float
    """The highest value that a scenario may give."""
    required: bool = True
    """Whether a scenario must give it."""
    harsher: Harsher = "higher"
    """Which values make an episode harder: `higher`, `lower`, `farther` from zero, or `either` if that is unknown."""
    measured: str | None = None
    """Its name in the results of `simgate identify`, if that command measures it."""
    measured_on: str | None = None
    """The only target on which `simgate identify` measures it, or None for any target."""
    default: float | None = None
    """The value that it has if a scenario leaves it out, or None if the fault itself decides."""


ONSET = "onset_s"
DURATION = "duration_s"
TIMING_QUANTITIES = {
    ONSET: Quantity(
        "When the fault begins, from the episode's start or from the event in `after`", 0.0, 3600.0, required=False
    ),
    DURATION: Quantity("How long the fault lasts. Without this, it lasts to the end", 0.001, 3600.0, required=False),
}
"""The quantities that every fault takes besides its own, unless it only sets how the episode starts."""

EVENTS = ("grasp", "lift")
"""The events after which a fault can begin: the first touch of the part, and its first lift off the table."""

SINCE = "since_s"
"""The key, among the values of a fault that grows, of how long it has been in force."""

CAMERA = "camera"
"""The name of a batched task's camera, as a fault's target and in a `Structure`."""
RGB = "rgb"
DEPTH = "depth"

Structure = tuple[tuple[str, str], ...]
"""What must be added to a task's plain scene for an episode, as sorted pairs.

There is a `(fault, option)` for each fault that changes the model, and `(CAMERA, "")` if the policy uses images.
Episodes share a batch only if they share a structure, so that none depends on what its neighbours needed.
"""

FaultKey = tuple[str, str]
"""A fault's name and its label. No scenario has the same key twice."""


def fault_label(target: str, nth: int) -> str:
    """Return the target, with a number after it for a fault's second and later uses. Random streams are named by it."""
    return target if nth == 1 else f"{target}#{nth}"


@dataclass(frozen=True)
class FaultDraw:
    """A fault with the values that one episode drew for it."""

    name: str
    target: str
    values: Mapping[str, float]
    after: str = ""
    """The event that its onset counts from, or empty for the episode's start."""
    option: str = ""
    """A drawn value that is not a number, such as a shape."""
    nth: int = 1
    """Which use of the fault this is, from 1, if a scenario gives it to one target several times."""

    @property
    def label(self) -> str:
        """The target, numbered if this is not the fault's first use on it."""
        return fault_label(self.target, self.nth)

    @property
    def key(self) -> FaultKey:
        """What tells it from the episode's other faults."""
        return self.name, self.label

    @property
    def timed(self) -> bool:
        """Whether it waits for an event, or has an onset or a duration."""
        return bool(self.after) or ONSET in self.values or DURATION in self.values

    def stored(self) -> dict[str, Any]:
        """Return it as tables and datasets store it. An episode's key hashes these keys, in this order."""
        stored: dict[str, Any] = {
            "name": self.name,
            "target": self.target,
            "values": self.values,
            "after": self.after,
            "option": self.option,
        }
        if self.nth > 1:
            stored["nth"] = self.nth
        return stored

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild a draw from what `stored` returned."""
        return cls(
            name=stored["name"],
            target=stored["target"],
            values=stored["values"],
            after=stored["after"],
            option=stored["option"],
            nth=stored.get("nth", 1),
        )


@dataclass(frozen=True)
class Draw:
    """All that is random about one episode: its seed, and the values of its faults."""

    seed: int
    faults: tuple[FaultDraw, ...] = ()
    time_limit_s: float | None = None
    """The episode's time limit, if that is shorter than the task's."""
    waiting: tuple[FaultDraw, ...] = ()
    """In mid-episode: the physical faults that have not begun, or are over. They are then not among `faults`."""
    variant: str = ""
    """For a probe: how the simulation is varied, as named in `simgate.faults.variants`."""

    @property
    def faults_json(self) -> str:
        """The value of the column `faults` in a table of episodes."""
        return json.dumps([fault.stored() for fault in self.faults])


class Fault:
    """Something that a scenario can change about an episode. The first line of its docstring is shown to users."""

    name: ClassVar[str]
    """Its name in a scenario. Seeds and records depend on it and on the keys of `quantities`, so never change them."""
    version: ClassVar[Version]
    """Raised when a built-in fault's effect changes. A plug-in needs none, since its code is hashed."""
    category: ClassVar[Category]
    """One of `sensing`, `appearance`, `actuation`, `timing`, `physics`, `modelling` and `content`."""
    quantities: ClassVar[Mapping[str, Quantity]]
    """The numbers that it takes, by their keys in a scenario."""
    sets_start: ClassVar[bool] = False
    """Whether it only sets how the episode starts, and so has no onset and no duration."""
    after: ClassVar[str] = ""
    """The event that its onset counts from, unless a scenario names another. Empty means the episode's start."""
    builds: ClassVar[bool] = False
    """Whether the scene must be built differently for it. A plug-in may not set this."""
    reaches: ClassVar[tuple[str, ...]] = ()
    """The images (`rgb`, `depth`) through which alone it can affect a policy. Empty if it needs none."""

    @classmethod
    def all_quantities(cls) -> Mapping[str, Quantity]:
        """Return its quantities, with `onset_s` and `duration_s` if it takes those."""
        if cls.sets_start:
            return cls.quantities
        return {**cls.quantities, **TIMING_QUANTITIES}

    @classmethod
    def filled(cls, values: Mapping[str, float]) -> dict[str, float]:
        """Return the values, with the default of each quantity that they leave out."""
        defaults = {key: quantity.default for key, quantity in cls.quantities.items() if quantity.default is not None}
        return defaults | dict(values)

    @classmethod
    def summary(cls) -> str:
        """Return the first line of its docstring."""
        docstring = cls.__doc__ or ""
        return docstring.strip().partition("\n")[0]


class PhysicalFault(Fault, ABC):
    """A fault that changes the scene's physical values, such as a mass, a friction or a gain, on any engine.

    A task lists the physical faults that it supports, with their targets.
    """

    grows: ClassVar[bool] = False
    """Whether it changes while it is in force. Its values then include `since_s`, the time since its onset."""
    targets_as: ClassVar[str] = ""
    """For a plug-in: the built-in fault whose targets it takes, such as `payload`."""

    @staticmethod
    @abstractmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        """Change `setup` in place, given the values that the episode drew.

        `rng` starts anew at each call, so that a call in mid-episode draws what the call at the reset drew.
        """

    @staticmethod
    def wait(setup: Setup, target: str, values: Mapping[str, float]) -> None:
        """Change `setup` for the time before the onset and after the end. By default, change nothing."""


class SignalFault(Fault, ABC):
    """A fault that changes one signal between the policy and the robot, on any task and engine.

    One instance serves a whole batch, and is only given the slots whose episodes have the fault.
    """

    acts_on: ClassVar[ActsOn] = "observation"
    """The signal that it changes: one `observation`, the whole `action`, or the `gripper`'s part of the action."""
    ages: ClassVar[bool] = False
    """Whether it only passes on earlier values. It can then act on an image, and a safety layer can notice it."""

    def __init__(self, slots: int, ticks: int, period_s: float, rest: Floats, discrete: bool = False) -> None:
        """Store the batch's dimensions, and call `allocate`."""
        self.slots = slots
        """The number of episodes that run at once."""
        self.ticks = ticks
        """The most control ticks at which an episode can use the signal."""
        self.period_s = period_s
        """The length of a control tick."""
        self.rest = rest
        """The signal before an episode's first value, (width,)."""
        self.discrete = discrete
        """Whether the signal's values name choices, and so cannot be blended."""
        self.allocate()

    @classmethod
    def longest_delay_s(cls, values: Mapping[str, float]) -> float:
        """Return how long it may keep a value before passing it on. Repeating its last answer does not count.

        For a fault that `ages` an image, simgate keeps the frames of that long. By default it keeps them all.
        """
        return math.inf

    @abstractmethod
    def allocate(self) -> None:
        """Create the arrays of the fault's state, with a row for each of the `slots`."""

    @abstractmethod
    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        """Start an episode in one slot, with the values that it drew. Draw all that is random here."""

    @abstractmethod
    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        """Return the changed signal, in the shape in which it came: (len(slots), width).

        `ticks` is each slot's control tick, and `since` counts the ticks from the onset. Both are (len(slots),).
        Where `since` is negative the fault is not in force: it may record the signal, and that row is not used.
        """
