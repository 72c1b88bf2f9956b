"""Admittance control: once the peg touches, the force steers it more than the camera does."""

from typing import Any

import numpy as np


def act(seen: dict[str, Any]) -> Any:
    to_hole, force = seen["hole_pos"] - seen["tool_pos"], seen["force"]
    off_m, above_m = np.hypot(to_hole[:, 0], to_hole[:, 1]), -to_hole[:, 2]
    trust = np.clip(above_m / 0.012, 0.0, 1.0)  # In the hole, the walls know better.
    across = 30 * to_hole[:, :2] * trust[:, None] + 0.035 * force[:, :2]
    hovering = (above_m > 0.008) * np.clip((off_m - 0.002) / 0.004, 0.0, 1.0)
    down = np.clip(25 * np.maximum(above_m - 0.008, 0.0) + 0.19, 0.0, 0.7) * (1 - hovering)
    return np.clip(np.column_stack([across, 0.008 * force[:, 2] - down]), -0.7, 0.7)
