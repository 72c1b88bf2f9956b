"""How a metric is declared: its unit, its range, and how an episode's ticks make one number."""

from dataclasses import dataclass
from typing import Literal

Better = Literal["lower", "higher"]
Reduction = Literal["mean", "rms", "max", "min", "sum", "integral", "last"]
"""How the values at an episode's ticks make one number. `integral` is their sum times the control period."""

# These two follow from an episode's outcome, so no task has to declare them.
PROGRESS = "progress"
TIME_TO_SUCCESS = "time_to_success_s"

TRACKING_ERROR = "tracking_error"
"""The ready-made metric that is the distance between two observations."""


@dataclass(frozen=True)
class Metric:
    """A number besides success by which an episode is judged, such as the energy that it used."""

    unit: str
    """Its unit, for display only."""
    better: Better
    """Whether `lower` or `higher` values are better."""
    reduce: Reduction
    """How the ticks after the reset make one number: `mean`, `rms`, `max`, `min`, `sum`, `integral` or `last`."""
    low: float = 0.0
    """The lowest value that an episode can have. The confidence bounds on a mean rest on this and on `high`."""
    high: float = 0.0
    """The highest value that an episode can have."""
    ready_made: str = ""
    """The ready-made metric or the plug-in that measures it. Empty if the task's own code does."""
    actual: str = ""
    """For the ready-made tracking error: the observation that should follow `target`."""
    target: str = ""
    """For the ready-made tracking error: the observation from which the distance is measured."""
