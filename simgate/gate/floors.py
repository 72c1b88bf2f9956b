"""Test whether some cells of a family, such as those of one task, are under the floor.

A task's few trials cannot show that it is above the floor, and seldom that it is under. So they serve as a screen. If
their running mean is ever under the floor, the task is flagged, and from then on it needs a bound of its own. The
bounds are betting bounds, so trials may be added until one of them decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from simgate.arrays import Floats
from simgate.gate.trial_series import TrialSeries
from simgate.gate.trial_tests import TrialSample

FloorFinding = Literal[
    "not flagged",
    "flagged",  # The mean has been under the floor, and the bounds lie on both sides of it.
    "cleared",  # It was flagged, and the lower bound is now on or above the floor.
    "under",  # The upper bound is under the floor, which holds the candidate.
]

_ROUNDING_TOLERANCE = 1e-12


@dataclass(frozen=True)
class FloorTest:
    """The result of testing some cells against the floor."""

    finding: FloorFinding
    sample: TrialSample
    """The same number of trials from each cell, so that more trials in an easy stratum cannot clear a flag."""
    flagged_by: Floats
    """The values of the first trials, up to the round at which their mean was under the floor. Empty if never."""


def judge_floor(
    cells: Sequence[TrialSeries], floor: float, first_rounds: int, correlation: float, confidences: tuple[float, float]
) -> FloorTest:
    """Test the mean of these cells against the floor. Stale trials count too, so that a flag does not expire.

    A round is one trial from each cell, and the screen starts once there are `first_rounds` of them. `correlation` is
    that within a session. `confidences` are those for clearing a flag and for a hold.
    """
    confidence, hold_confidence = confidences
    rounds = min(len(cell.values) for cell in cells)
    values = np.stack([cell.values[:rounds] for cell in cells], axis=1)  # (rounds, cells)
    _, session_sizes = np.unique([cell.sessions[:rounds] for cell in cells], return_counts=True)
    sample = TrialSample(
        values.ravel(), anytime=True, session_sizes=tuple(session_sizes.tolist()), correlation=correlation
    )

    round_counts = np.arange(1, rounds + 1)
    running_means = values.mean(axis=1).cumsum() / round_counts
    is_under = running_means < floor - _ROUNDING_TOLERANCE
    flagging_counts = round_counts[is_under & (round_counts >= first_rounds)]
    flagged_by = values[: flagging_counts[0]].ravel() if len(flagging_counts) else np.zeros(0)

    finding: FloorFinding = "not flagged"
    if rounds and is_under[-1] and sample.upper_bound(hold_confidence) < floor:
        finding = "under"
    elif len(flagged_by):
        finding = "cleared" if sample.lower_bound(confidence) >= floor else "flagged"
    return FloorTest(finding, sample, flagged_by)
