"""A scripted policy for robosuite's Lift."""

from typing import Any

import numpy as np

_GAIN = 12.0
_CLOSING_STEPS = 10


class Lift:
    """Moves over the cube, comes down, closes the gripper and rises."""

    def __init__(self) -> None:
        self._steps_closed = 0

    def __call__(self, observations: dict[str, Any]) -> Any:
        to_cube = observations["object"][:3] - observations["robot0_eef_pos"]
        if self._steps_closed > _CLOSING_STEPS:
            return _move(np.array([0, 0, 0.05]), grip=1.0)
        if self._steps_closed or np.linalg.norm(to_cube) < 0.012:
            self._steps_closed += 1
            return _move(to_cube, grip=1.0)
        if np.linalg.norm(to_cube[:2]) > 0.02:
            return _move(to_cube + np.array([0, 0, 0.08]), grip=-1.0)
        return _move(to_cube, grip=-1.0)


def _move(offset_m: Any, grip: float) -> Any:
    return np.concatenate([np.clip(_GAIN * offset_m, -1, 1), np.zeros(3), [grip]])
