"""What a replay measured, as it travels back from the task's interpreter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

NO_BACKLASH = "the log shows none, but an encoder on the motor sees play only while a load crosses it"


@dataclass(frozen=True)
class Measurement:
    """A value with its 95% interval, or the reason why the log cannot show it."""

    interval: Sequence[float] = ()
    """The value, the low end and the high end."""
    reason: str | None = None


@dataclass(frozen=True)
class MeasuredJoint:
    """One joint of the model."""

    name: str
    quantities: Mapping[str, Measurement]
    """Its `delay_s`, `gain`, `offset`, `backlash` and `noise`."""
    logged: Sequence[float]
    """Its position at each tick as the policy saw it, in rad or m."""
    predicted: Sequence[float]
    """The same, as the fitted model predicts it from the tick before. It is NaN at the ticks left out."""


@dataclass(frozen=True)
class MeasuredRobot:
    """The joints that a log shows, or the reason why it shows none."""

    joints: Sequence[MeasuredJoint] = ()
    used_s: float = 0.0
    """For how long the robot follows its model. The other ticks were left out."""
    reason: str | None = None

    @classmethod
    def decode(cls, fields: dict[str, Any]) -> "MeasuredRobot":
        """Rebuild it from the JSON that `encode` returned for it."""
        joints = []
        for joint in fields["joints"]:
            quantities = {name: Measurement(**measurement) for name, measurement in joint["quantities"].items()}
            joints.append(MeasuredJoint(**(joint | {"quantities": quantities})))
        return cls(joints, fields["used_s"], fields["reason"])
