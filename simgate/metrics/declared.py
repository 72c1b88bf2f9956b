"""What a metric is."""

from dataclasses import dataclass
from typing import Literal

Better = Literal["lower", "higher"]
Reduction = Literal["mean", "rms", "max", "min", "sum", "integral", "last"]
"""How an episode's ticks make one number. `integral` is the sum times the control period."""

PROGRESS = "progress"
TIME_TO_SUCCESS = "time_to_success_s"
"""These two follow from an episode's outcome, so no task has to declare them."""
TRACKING_ERROR = "tracking_error"


@dataclass(frozen=True)
class Metric:
    unit: str
    better: Better
    reduce: Reduction
    low: float = 0.0
    high: float = 0.0
    """The range that an episode's value lies in. The bounds on a mean rest on it."""
    ready_made: str = ""
    """The ready-made metric or the plug-in that measures it. Empty where the task's own code does."""
    actual: str = ""
    target: str = ""
    """For a ready-made tracking error: the two observations whose distance it is."""
