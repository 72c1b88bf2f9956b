"""Place the labels of the report's scatter plot of simulated against real success."""

from collections.abc import Sequence
from dataclasses import dataclass

from simgate.gate.validity.records import SimRealPoint

_LINE_HEIGHT = 0.05
"""The height of a label, as a share of the plot's."""


@dataclass(frozen=True)
class ScatterLabel:
    """One checkpoint's point, and where its label goes."""

    point: SimRealPoint
    y: float
    """The label's height, from 0 at the bottom of the plot to 1 at the top."""
    is_candidate: bool


def place_labels(points: Sequence[SimRealPoint], candidate_name: str) -> list[ScatterLabel]:
    """Stack the labels in a column beside the plot, from the top, each as near its point as the others allow."""
    from_top = sorted(points, key=lambda point: (-point.real, -point.sim))
    line_height = min(_LINE_HEIGHT, 1 / max(len(points), 1))
    labels = []
    highest_free_y = 1.0
    for index, point in enumerate(from_top):
        labels_below = len(from_top) - 1 - index
        lowest_y = line_height * labels_below
        y = min(max(point.real, lowest_y), highest_free_y)
        labels.append(ScatterLabel(point, y, is_candidate=point.policy == candidate_name))
        highest_free_y = y - line_height
    return labels
