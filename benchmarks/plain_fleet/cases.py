"""What a case of the benchmark is, and how to add one.

The cases come in two halves. `development_cases/` was at hand while the method was built. `held_out_cases.py` is
written after the method is fixed, by someone who has not read it. Each has a list `CASES`:

    CASES = [
        Case("t1-weak-knee", "t1", WeakServo("Left_Knee_Pitch", 0.25, onset_s=3), seed=1,
             answers=[Answer("weak_gain", "Left_Knee_Pitch")]),
        Case("go2-reversed-motor", "go2", ReversedMotor("FL_thigh_joint", onset_s=4), seed=2),
    ]

1. Take a cause from `listed_causes.py` or `unlisted_causes.py`, or subclass `Cause`. Choose it for realism.
2. If it is one of simgate's faults, give its `answers`. `simgate tasks NAME` lists a task's faults and their targets.
   A cause with no answer must differ physically from all of those, and from the T1's plug-in `foot_snag`.
3. Choose a size and a seed at which the robot fails, while the same seed succeeds without the cause. The fleet
   refuses to log any other case. To try it, run this in benchmarks/, in an interpreter with torch for the Go2:

       python -m plain_fleet POLICIES FOLDER t1-weak-knee

Once the method has been changed in the light of held-out cases, move them to the development half and write new ones.
"""

import importlib
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from plain_fleet.cause import Cause

HALVES = ("development", "held_out")


@dataclass(frozen=True)
class Answer:
    """A fault and its target, as simgate names them."""

    fault: str
    target: str

    def __str__(self) -> str:
        return f"{self.fault} on {self.target}"


@dataclass(frozen=True)
class Case:
    """One episode of one unit, and the truth about it."""

    name: str
    robot: str
    """`t1`, `go2` or `arm`."""
    cause: Cause
    """What is wrong. With a plain `Cause()` nothing is, and the case is a control that an operator stops."""
    seed: int
    answers: Sequence[Answer] = ()
    """The fault that the cause is. Give several only if they are physically the same, like a payload and added mass."""
    speed_m_s: float | None = None
    """The speed that a walker is told, if it is not the usual one."""
    is_rough: bool = False
    """Whether the unit is further from its model than usual, and has noisier sensors. `hardware.py` says how much."""

    @property
    def kind(self) -> Literal["listed", "unlisted", "control"]:
        if type(self.cause) is Cause:
            return "control"
        return "listed" if self.answers else "unlisted"


def load_cases() -> dict[str, list[Case]]:
    """Return the cases of each half that has been written."""
    modules = {half: f"plain_fleet.{half}_cases" for half in HALVES}
    halves: dict[str, list[Case]] = {
        half: importlib.import_module(module).CASES
        for half, module in modules.items()
        if importlib.util.find_spec(module)
    }
    names = [case.name for cases in halves.values() for case in cases]
    repeated = sorted({name for name in names if names.count(name) > 1})
    if repeated:
        raise ValueError(f"Each case needs a name of its own. These are used twice: {', '.join(repeated)}.")
    return halves
