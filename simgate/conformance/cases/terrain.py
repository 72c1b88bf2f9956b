"""What the faults of the ground must do."""

import math

import numpy as np

from simgate.conformance.bench_parts import GRAVITY, HALF_M
from simgate.conformance.cases.case import CaseList
from simgate.conformance.cases.mechanics import (
    expect_slide,
    moved_m,
    shove,
    slide_m,
)
from simgate.conformance.expectations import expect_between, expect_close
from simgate.rollout.loop.traces import TracedOutcome

cases = CaseList()


@cases.add("slope", {"angle_rad": 0.1})
def _ball_rolls_downhill(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expected_m = 5 / 7 * GRAVITY * math.sin(0.1) / 2
    expect_close("the ball's roll in m", np.linalg.norm(moved_m(episode, "ball")), expected_m, share=0.05)


@cases.add("stairs", {"rise_m": 0.05}, {"parameters": {"ball_x_m": 2, "ball_z_m": 0.2}})
def _ball_lands_on_the_second_step(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the ball's last height in m", episode.trace["true.ball"][-1, 2], 2 * 0.05 + HALF_M, within=2e-3)


@cases.add("rough_ground", {"height_m": 0.04, "spacing_m": 0.1}, {"push": shove("ball", 3)})
def _ball_rides_over_bumps(episode: TracedOutcome, plain: TracedOutcome) -> None:
    bump_m = np.abs(episode.trace["true.ball"][:, 2] - HALF_M).max()
    expect_between("the ball's greatest change of height in m", bump_m, 0.003, 0.1)


@cases.add("friction_patch", {"coefficient": 0.2, "x_m": -1}, {"push": shove(force_n=3)})
def _crate_slides_on_the_patch(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_slide(episode, slide_m(3, friction=0.2))
