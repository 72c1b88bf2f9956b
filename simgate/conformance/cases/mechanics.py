"""What mechanics predicts for the bench, and how to read the same quantities from an episode."""

import math
from collections.abc import Callable
from typing import Any

from simgate.arrays import Floats
from simgate.conformance.bench_parts import (
    CRATE_KG,
    DAMPING,
    EFFORT,
    FRICTION,
    GRAVITY,
    INERTIA,
    PERIOD_S,
    STIFFNESS,
    TARGET_RAD,
)
from simgate.conformance.expectations import expect_close
from simgate.rollout.loop.traces import TracedOutcome

SLIDE_TOLERANCE = 0.08
"""The share by which a slide may differ from `slide_m`."""
SERVO_TOLERANCE_RAD = 0.025
"""How far the arm may be from `servo_angles_rad`."""

_STEP_S = 1e-4
_EPISODE_S = 1.0


def shove(target: str = "crate", force_n: float = 6.0) -> dict[str, Any]:
    """Return the values of a push along y."""
    return {"target": target, "force_n": force_n, "heading_rad": math.pi / 2}


def moved_m(episode: TracedOutcome, name: str) -> Floats:
    """Return how far an object moved during the episode, along each axis."""
    places: Floats = episode.trace[f"true.{name}"]
    movement_m: Floats = places[-1] - places[0]
    return movement_m


def angles_rad(episode: TracedOutcome) -> Floats:
    """Return where the arm really was at each tick."""
    return episode.trace["@metric.true_angle"]


def slide_m(force_n: float, mass_kg: float = CRATE_KG, friction: float = FRICTION) -> float:
    """Return how far a steady force slides the crate in one second."""
    return (force_n / mass_kg - friction * GRAVITY) / 2


def expect_slide(episode: TracedOutcome, expected_m: float) -> None:
    """Raise unless the crate slid about so far along y."""
    expect_close("the crate's slide in m", moved_m(episode, "crate")[1], expected_m, share=SLIDE_TOLERANCE)


def servo_angles_rad(
    gain: float = 1.0, effort: Callable[[float], float] = lambda time_s: EFFORT, friction: float = 0.0
) -> list[float]:
    """Return the arm's angle at each tick, by Newton's law. `effort` gives the torque limit, and both are in N m."""
    angle_rad = 0.0
    speed_rad_s = 0.0
    angles = [angle_rad]
    steps_per_tick = round(PERIOD_S / _STEP_S)
    for step in range(round(_EPISODE_S / _STEP_S)):
        limit = effort(step * _STEP_S)
        demand = gain * STIFFNESS * (TARGET_RAD - angle_rad) - DAMPING * speed_rad_s
        torque = min(max(demand, -limit), limit)
        drag = friction if speed_rad_s > 0 else min(friction, torque)
        speed_rad_s += (torque - drag) / INERTIA * _STEP_S
        angle_rad += speed_rad_s * _STEP_S
        if (step + 1) % steps_per_tick == 0:
            angles.append(angle_rad)
    return angles
