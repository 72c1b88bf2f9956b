"""Where the labels of the sim-against-real scatter go."""

from collections.abc import Sequence
from dataclasses import dataclass

from simgate.gate.validity.records import SimRealPoint

LINE = 0.05
"""The height of a label, as a share of the plot."""


@dataclass(frozen=True)
class ScatterLabel:
    point: SimRealPoint
    label_y: float
    is_candidate: bool


def marks(points: Sequence[SimRealPoint], candidate: str) -> list[ScatterLabel]:
    """The labels stand in a column beside the plot, each as near its point's height as the others allow."""
    ordered = sorted(points, key=lambda point: (-point.real, -point.sim))
    line, heights = min(LINE, 1 / max(len(points), 1)), list[float]()
    for index, point in enumerate(ordered):
        room_below = line * (len(ordered) - 1 - index)
        heights.append(min(max(point.real, room_below), heights[-1] - line if heights else 1.0))
    return [
        ScatterLabel(point, height, point.policy == candidate) for point, height in zip(ordered, heights, strict=True)
    ]
