"""A policy that is never told where the part is: it finds it by its colour, and places it by its depth."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]

# The camera as it was calibrated.
EYE, AIM, FOCAL_PX, SIZE_PX = np.array([0.33, -0.62, 0.36]), np.array([0.33, -0.1, 0.03]), 160.0, 96
PART_M = 0.04
FULL_VIEW_PX = 90
"""The part covers at least this much while nothing hides it."""


def _rays() -> Array:
    ahead, right = (AIM - EYE) / np.linalg.norm(AIM - EYE), np.array([1.0, 0.0, 0.0])
    steps = (np.arange(SIZE_PX) - (SIZE_PX - 1) / 2) / FOCAL_PX
    return np.asarray(ahead + steps[None, :, None] * right + steps[:, None, None] * np.cross(ahead, right))


def _network() -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(Path(__file__).with_name("controller.onnx")), options)


RAYS, NETWORK, YAWS = _rays(), _network(), np.linspace(-np.pi / 4, np.pi / 4, 31)


def find_part(rgb: Array, depth: Array) -> tuple[Array, float] | None:
    """Its middle and its yaw: those of the smallest upright box around the red points."""
    red, green, blue = np.moveaxis(rgb.astype(np.float64), 2, 0)
    found = (red > 50) & (red > 2 * np.maximum(green, blue)) & (depth > 0)
    if found.sum() < FULL_VIEW_PX:
        return None
    points = EYE + RAYS[found] * depth[found, None]
    points = points[np.linalg.norm(points - np.median(points, axis=0), axis=1) < 1.2 * PART_M]
    if not len(points):
        return None
    axes = np.array([[np.cos(YAWS), np.sin(YAWS)], [-np.sin(YAWS), np.cos(YAWS)]])
    along = np.einsum("ijy,pj->yip", axes, points[:, :2])
    best = int(np.ptp(along, axis=2).prod(axis=1).argmin())
    middle = (along[best].min(axis=1) + along[best].max(axis=1)) / 2 @ axes[..., best]
    return np.append(middle, points[:, 2].max() - PART_M / 2), float(YAWS[best])


class BySight:
    def __init__(self) -> None:
        self._part: Array | None = None
        self._yaw = 0.0

    def __call__(self, seen: dict[str, Array]) -> Array:
        tool, width_m = seen["tool_pos"], seen["gripper_width"][0]
        away_m = np.inf if self._part is None else np.linalg.norm(self._part - tool)
        if away_m < 0.06 and 0.02 < width_m < 0.05:  # It is in the grip, and mostly hidden.
            self._part, self._yaw = tool - np.array([0, 0, 0.003]), float(seen["tool_yaw"][0])
        elif away_m > 0.03 and (found := find_part(seen["rgb"], seen["depth"])):
            self._part, self._yaw = found
        if self._part is None:
            return np.array([0.0, 0.0, 0.0, 0.0, -1.0])
        rest = [seen[name] for name in ("tool_pos", "tool_yaw", "gripper_width", "bin_pos", "obstacle_pos")]
        values = np.concatenate([self._part, [self._yaw], *rest]).astype(np.float32)
        return np.asarray(NETWORK.run(None, {"obs": values[None]})[0][0])
