"""Other shapes, clutter and a person have their effects in a running simulator, on each engine."""

import itertools

import numpy as np
import pytest

from simgate.rollout.loop.safety import CellRules
from simgate.zoo.ur3.expert import Expert
from tests.support.episodes import play, record, steady

STILL = steady(0, 0, 0, 0, -1)
REACH = {"x_m": 0.25, "y_m": 0.0, "height_m": 0.12, "speed_m_s": 1.0}


def test_a_round_part_rolls_under_a_push_that_a_cube_stands(scenes):
    faults = {"part_shape": {"shape": "sphere"}, "push": {"force_n": 0.25, "heading_rad": 0.0}}
    part = record(scenes(faults), STILL, faults, 0.4)["true.part_pos"]
    assert (part[-1] - part[0])[:, 0] == pytest.approx(5 / 7 * 1.0 * 0.4**2 / 2, rel=0.1)


def test_a_hull_stands_at_its_own_height_and_is_gripped_at_its_own_width(scenes):
    corners = [list(corner) for corner in itertools.product((0, 0.034), (0, 0.05), (0, 0.03))]
    faults = {"part_shape": {"corners": corners}}
    for outcome in play(scenes(faults), Expert(), faults, detail="all"):
        assert outcome.success and outcome.trace["part_pos"][5, 2] == pytest.approx(0.015, abs=5e-4)
        assert np.quantile(outcome.trace["gripper_width"], 0.2) == pytest.approx(0.034, abs=0.003)


def test_close_clutter_is_knocked_and_distant_clutter_is_not(scenes):
    def knocked(gap_m):
        faults = {"clutter": {"count": 4, "gap_m": gap_m}}
        return sum(bool(outcome.contacts) for outcome in play(scenes(faults), Expert(), faults, time_limit_s=1.0))

    assert knocked(0.1) == 0 and knocked(0.0) >= 4


def test_a_persons_arm_comes_and_goes_at_its_speed(scenes):
    faults = {"person": REACH | {"y_m": 0.3, "x_m": 0.6, "onset_s": 0.2, "duration_s": 0.7}}
    hand = record(scenes(faults), STILL, faults, 1.6)["true.person_pos"][:, 0]
    assert hand[[4, 18, 32]] == pytest.approx(np.array([[x_m, 0.3, 0.12] for x_m in (0.9, 0.6, 0.9)]), abs=0.005)
    assert hand[7, 0] - hand[9, 0] == pytest.approx(0.1, rel=0.15)


def test_a_robot_that_carries_on_strikes_the_person(scenes):
    faults = {"person": REACH}
    for outcome in play(scenes(faults), steady(0, 0.25, -0.05, 0, -1), faults, time_limit_s=1.2):
        assert outcome.person_force_n > 5 and outcome.person_distance_m == 0
        assert 0.1 < outcome.speed_near_person_m_s < 0.4 and not outcome.contacts


def test_a_close_pass_is_a_near_miss(scenes):
    faults = {"person": REACH | {"x_m": {"uniform": [0.36, 0.45]}, "y_m": -0.1, "height_m": 0.2, "speed_m_s": 0.8}}
    outcomes = play(scenes(faults), STILL, faults, time_limit_s=1.0)
    missed = [0 < outcome.person_distance_m < 0.05 for outcome in outcomes]
    assert [outcome.near_misses for outcome in outcomes] == missed and 0 < sum(missed) < 8
    assert max(outcome.speed_near_person_m_s for outcome in outcomes if outcome.person_distance_m) < 0.01


def test_the_safety_layer_stops_short_of_the_person(scenes):
    faults = {"person": REACH | {"y_m": 0.16, "height_m": 0.18, "speed_m_s": 2.0}}
    move, cell = steady(0, 0.4, -0.05, 0, -1), CellRules(distance_m=0.08)
    free, guarded = (play(scenes(faults), move, faults, cell=c, time_limit_s=1.5) for c in (None, cell))
    assert sum(outcome.person_force_n > 1 for outcome in free) >= 6 and not any(one.safety_stops for one in free)
    assert all(outcome.safety_stops == 1 and outcome.person_distance_m > 0.03 for outcome in guarded)
