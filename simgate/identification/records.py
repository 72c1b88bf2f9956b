"""A robot's fit, as it is shown, proposed and pinned."""

from datetime import datetime
from typing import Literal

from pydantic import model_validator

from simgate.workspace.documents import Document

QUANTITIES = ("lag_s", "delay_s", "time_constant_s", "gain", "offset", "backlash", "noise")
WIDE: dict[str, tuple[float, float]] = {
    "lag_s": (0.0, 0.4),
    "delay_s": (0.0, 0.2),
    "time_constant_s": (0.0, 0.2),
    "gain": (0.7, 1.1),
    "offset": (-0.05, 0.05),
    "backlash": (0.0, 0.05),
    "noise": (0.0, 0.005),
}
"""What is assumed of a quantity that no log has identified. Angles are in radians."""


class Estimate(Document):
    """With its 95% interval. Where the log cannot tell, there is no value, and the interval is the wide range."""

    value: float | None = None
    low: float
    high: float
    reason: str | None = None

    @model_validator(mode="after")
    def _in_order(self) -> "Estimate":
        if not self.low <= (self.low if self.value is None else self.value) <= self.high:
            raise ValueError("it takes low <= value <= high.")
        return self

    def __str__(self) -> str:
        return "unknown" if self.value is None else f"{self.value:.3g} ({self.low:.3g} to {self.high:.3g})"


class JointFit(Document):
    name: str
    period_s: float
    unit: Literal["rad", "as logged"] = "rad"
    """Of offset, backlash and noise. A sliding joint's metres count as `rad`."""
    lag_s: Estimate
    delay_s: Estimate
    time_constant_s: Estimate
    gain: Estimate
    offset: Estimate
    backlash: Estimate
    noise: Estimate
    explained: float | None = None
    """The share of the measurement's variance that the fit explains."""

    def estimate(self, quantity: str) -> Estimate:
        found: Estimate = getattr(self, quantity)
        return found


class RobotFit(Document):
    format: Literal[1] = 1
    robot: str
    task: str | None = None
    origin: Literal["real", "synthetic"] = "real"
    logged_at: datetime | None = None
    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    joints: tuple[JointFit, ...]

    @property
    def identified(self) -> bool:
        return any(joint.lag_s.value is not None for joint in self.joints)


class FitTrace(Document):
    """A stretch of one joint's log with the fit over it, for drawing."""

    period_s: float
    command: tuple[float, ...]
    measured: tuple[float, ...]
    fitted: tuple[float | None, ...]


class FitWithTraces(Document):
    fit: RobotFit
    traces: tuple[FitTrace, ...]
    """One for each joint."""
