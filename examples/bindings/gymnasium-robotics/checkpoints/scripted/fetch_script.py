"""Scripted policies for Fetch. An action is the gripper's motion, and then +1 to open it or -1 to close it."""

from typing import Any

import numpy as np

_GAIN = 10.0


def reach(observations: dict[str, Any]) -> Any:
    return _move(observations["desired_goal"] - observations["observation"][:3], grip=0.0)


def pick_and_place(observations: dict[str, Any]) -> Any:
    state = observations["observation"]
    to_block = state[6:9]
    opening_m = state[9:11].sum()
    if np.linalg.norm(to_block[:2]) > 0.015:
        return _move(to_block + np.array([0, 0, 0.07]), grip=1.0)
    if abs(to_block[2]) > 0.015:
        return _move(to_block, grip=1.0)
    if opening_m > 0.055:
        return _move(to_block, grip=-1.0)
    return _move(observations["desired_goal"] - state[3:6], grip=-1.0)


def _move(offset_m: Any, grip: float) -> Any:
    return np.append(np.clip(_GAIN * offset_m, -1, 1), grip)
