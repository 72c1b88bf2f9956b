"""What the faults of servos and gears must do."""

import numpy as np

from simgate.conformance.bench_parts import EFFORT, INERTIA, PERIOD_S, TARGET_RAD
from simgate.conformance.cases.case import CaseList
from simgate.conformance.cases.mechanics import (
    SERVO_TOLERANCE_RAD,
    angles_rad,
    servo_angles_rad,
)
from simgate.conformance.expectations import expect_between, expect_close
from simgate.rollout.loop.traces import TracedOutcome

cases = CaseList()


def _expect_path(episode: TracedOutcome, expected_rad: list[float], quantity: str = "the arm's angle in rad") -> None:
    expect_close(quantity, angles_rad(episode), expected_rad, within=SERVO_TOLERANCE_RAD)


def _expect_last_angles(episode: TracedOutcome, observed_rad: float, true_rad: float) -> None:
    expect_close("the last observed angle in rad", episode.trace["angle"][-1, 0], observed_rad, within=0.01)
    expect_close("the last true angle in rad", angles_rad(episode)[-1], true_rad, within=0.01)


@cases.add("weak_gain", {"share": 0.3})
def _arm_follows_the_weaker_servo(episode: TracedOutcome, plain: TracedOutcome) -> None:
    _expect_path(episode, servo_angles_rad(gain=0.3))
    _expect_path(plain, servo_angles_rad(), "the arm's angle with no fault in rad")


@cases.add("actuator_saturation", {"effort_share": 0.01})
def _arm_speeds_up_at_the_limit(episode: TracedOutcome, plain: TracedOutcome) -> None:
    times_s = np.arange(13) * PERIOD_S
    expected_rad = 0.01 * EFFORT / INERTIA * times_s**2 / 2
    expect_close("the arm's angle in rad", angles_rad(episode)[:13], expected_rad, within=0.02)


@cases.add("thermal_fade", {"effort_share": 0, "time_constant_s": 0.05}, {"weak_gain": {"share": 0.2}})
def _arm_coasts(episode: TracedOutcome, plain: TracedOutcome) -> None:
    """Check that the arm keeps its speed, since a servo with no torque left cannot brake."""
    speeds_rad_s = np.diff(angles_rad(episode)) / PERIOD_S
    expect_close("the arm's last speed in rad/s", speeds_rad_s[-1], speeds_rad_s[-8], share=0.1)
    expect_between("the arm's last speed in rad/s", speeds_rad_s[-1], above=0.25)


@cases.add("joint_friction", {"effort_share": 0.1})
def _arm_stops_short(episode: TracedOutcome, plain: TracedOutcome) -> None:
    _expect_path(episode, servo_angles_rad(friction=0.1 * EFFORT))


@cases.add("joint_offset", {"offset_rad": 0.1})
def _encoder_hides_the_offset(episode: TracedOutcome, plain: TracedOutcome) -> None:
    _expect_last_angles(episode, observed_rad=TARGET_RAD, true_rad=TARGET_RAD - 0.1)


@cases.add("backlash", {"width_rad": 0.2})
def _arm_lags_its_motor(episode: TracedOutcome, plain: TracedOutcome) -> None:
    _expect_last_angles(episode, observed_rad=TARGET_RAD, true_rad=TARGET_RAD - 0.1)
    expect_close("the first observed angle in rad", episode.trace["angle"][0, 0], 0)


@cases.add("deadband", {"width_rad": 0.2})
def _arm_stops_at_the_edge_of_the_band(episode: TracedOutcome, plain: TracedOutcome) -> None:
    _expect_last_angles(episode, observed_rad=TARGET_RAD - 0.1, true_rad=TARGET_RAD - 0.1)
