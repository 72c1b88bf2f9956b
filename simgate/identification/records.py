"""A robot's fit, as it is shown, proposed and pinned."""

from datetime import datetime
from typing import Literal

from pydantic import Field, model_validator

from simgate.workspace.documents import Document

QUANTITIES = ("lag_s", "delay_s", "time_constant_s", "gain", "offset", "backlash", "noise")
TIMES = ("lag_s", "delay_s", "time_constant_s")
WIDE_RANGES: dict[str, tuple[float, float]] = {
    "lag_s": (0.0, 0.4),
    "delay_s": (0.0, 0.2),
    "time_constant_s": (0.0, 0.2),
    "gain": (0.7, 1.1),
    "offset": (-0.05, 0.05),
    "backlash": (0.0, 0.05),
    "noise": (0.0, 0.005),
}
"""The range that is assumed for a quantity that no log has identified. Angles are in radians."""
NEVER_COMMANDED = "it is never commanded to move"
"""The reason why a joint that stays still has no estimates."""
LOADED = "it does not move as a lone servo would, so a load or another joint moves it too"
"""The reason why a joint such as a leg's has no estimates, unless its log is replayed in a model."""
UNNAMED = "unnamed"
"""The robot of logs that name none."""


def rounded(value: float, digits: int = 4) -> float:
    """Round a value to some significant digits."""
    return float(f"{value:.{digits}g}")


class Estimate(Document):
    """A quantity's value, with its 95% interval.

    Where the log cannot show the quantity, there is no value, the interval is the wide range, and `reason` says why.
    """

    value: float | None = None
    low: float
    high: float
    reason: str | None = None

    @model_validator(mode="after")
    def _in_order(self) -> "Estimate":
        value = self.low if self.value is None else self.value
        if not self.low <= value <= self.high:
            raise ValueError("it takes low <= value <= high.")
        return self

    @classmethod
    def unknown(cls, quantity: str, reason: str) -> "Estimate":
        """Return the estimate of a quantity that a log cannot show."""
        low, high = WIDE_RANGES[quantity]
        return cls(low=low, high=high, reason=reason)

    def scaled(self, factor: float) -> "Estimate":
        """Return the estimate in another unit."""
        value = None if self.value is None else rounded(self.value * factor)
        return Estimate(
            value=value, low=rounded(self.low * factor), high=rounded(self.high * factor), reason=self.reason
        )

    def __str__(self) -> str:
        return "unknown" if self.value is None else f"{self.value:.3g} ({self.low:.3g} to {self.high:.3g})"


class JointFit(Document):
    """How one joint follows its command. docs/identification.md defines each quantity."""

    name: str
    period_s: float
    unit: Literal["rad", "as logged"] = "rad"
    """The unit of offset, backlash and noise. A sliding joint's metres count as `rad`."""
    method: Literal["servo", "model"] = Field(default="servo", exclude_if=lambda method: method == "servo")
    """Whether it was fitted alone as a servo, or with the whole robot in its task's model."""
    lag_s: Estimate
    delay_s: Estimate
    time_constant_s: Estimate
    gain: Estimate
    offset: Estimate
    backlash: Estimate
    noise: Estimate
    explained: float | None = None
    """The share of the measurement's variance that a lone servo explains."""
    frames: dict[str, Estimate] = Field(default={}, exclude_if=lambda frames: not frames)
    """Each identified one of TIMES in frames, if the log's timestamps are only frame ÷ fps."""

    def as_stamped(self, quantity: str) -> Estimate:
        """Return an estimate with the timestamps taken at their word, to compare two logs of one recorder."""
        if quantity in self.frames:
            return self.frames[quantity].scaled(self.period_s)
        return self.estimate(quantity)

    def estimate(self, quantity: str) -> Estimate:
        """Return the estimate of one of the QUANTITIES."""
        estimate: Estimate = getattr(self, quantity)
        return estimate


class RobotFit(Document):
    """The fit of each joint of one robot, and the logs that it came from. A file in robots/ contains one."""

    format: Literal[1] = 1
    robot: str
    task: str | None = None
    origin: Literal["real", "synthetic"] = "real"
    logged_at: datetime | None = None
    sources: tuple[str, ...] = ()
    timestamps: Literal["logged", "nominal"] = Field(default="logged", exclude_if=lambda kind: kind == "logged")
    """`nominal` timestamps are only frame ÷ fps."""
    notes: tuple[str, ...] = ()
    joints: tuple[JointFit, ...]

    @property
    def identified(self) -> bool:
        """Whether at least one joint's lag is known, or was replayed in a model."""
        return any(joint.lag_s.value is not None or joint.method == "model" for joint in self.joints)

    @property
    def is_loaded(self) -> bool:
        """Whether some joint moved, but could not be measured without a model."""
        return any(joint.lag_s.reason == LOADED for joint in self.joints)


class FitTrace(Document):
    """A few seconds of one joint's log with the fit over it, for drawing."""

    period_s: float
    command: tuple[float, ...]
    """It is empty for a joint that was replayed in a model, since an action need not be a position."""
    measured: tuple[float, ...]
    fitted: tuple[float | None, ...]


class FitWithTraces(Document):
    """A robot's fit, with what is needed to draw it."""

    fit: RobotFit
    traces: tuple[FitTrace, ...]
    """One trace for each joint, in the same order."""
