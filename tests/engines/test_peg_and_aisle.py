"""Peg insertion and the aisle crossing work on each engine."""

import numpy as np
import pytest

from tests.support.episodes import example_policy, play, record, steady

PEG, AISLE = "peg-insertion", "aisle-crossing"
MISJUDGED = {"sensor_bias": {"target": "hole_pos", "size": 0.004}}


def test_the_peg_goes_in_by_feel_where_the_camera_is_off(scenes):
    outcomes = play(scenes(task=PEG), example_policy("peg", "compliant"), MISJUDGED)
    assert all(one.success and not one.task_violations for one in outcomes)
    assert 2 < max(one.peak_force_n for one in outcomes) < 40


def test_a_peg_that_is_rammed_breaks_the_force_limit_and_is_pushed_back(scenes):
    def ram(seen):
        return np.column_stack(
            [50 * (seen["hole_pos"] - seen["tool_pos"])[:, :2] + (1, 0), -np.ones(len(seen["force"]))]
        )

    outcomes = play(scenes(task=PEG), ram, detail="all", time_limit_s=1.0)
    assert all(not one.success and one.task_violations and one.trace["force"][-1, 2] > 20 for one in outcomes)


def test_a_rough_fixture_drags_on_the_peg(scenes):
    def drag_n(coefficient):
        def scrape(seen):
            on_it = seen["force"][:, 2:] > 1
            across = np.where(on_it, (0, 0.3), 50 * ((seen["hole_pos"] - seen["tool_pos"])[:, :2] + (0.022, -0.01)))
            return np.column_stack([across, np.full(len(across), -0.5)])

        force = record(scenes(task=PEG), scrape, {"friction": {"coefficient": coefficient}}, 1.0)["force"][-1]
        return np.median(np.hypot(*force.T[:2]) / force[:, 2])

    assert drag_n(0.1) == pytest.approx(0.1, abs=0.03) and drag_n(0.4) == pytest.approx(0.4, abs=0.08)


def test_the_robot_lets_the_person_pass_and_crosses(scenes):
    for one in play(scenes(task=AISLE), example_policy("aisle", "yielding")):
        assert one.success and one.person_distance_m > 0.2 and not (one.drops or one.contacts)


def test_the_scanner_sees_the_walker_where_the_fault_puts_them_and_a_robot_in_their_way_is_struck(scenes):
    def into_the_aisle(seen):
        return np.column_stack([np.clip(2 * (0.9 - seen["position"][:, 0]), -1, 0.8), -3 * seen["heading"]])

    trace = record(scenes(task=AISLE), into_the_aisle, {"walker": {"speed_m_s": 2.0, "passes_s": 4.5}}, 4.6)
    assert trace["velocity"][15, :, 0] == pytest.approx(0.8, abs=0.05)
    assert trace["@measured.person_distance_m"][32] - trace["@measured.person_distance_m"][37] == pytest.approx(
        1.0, abs=0.06
    )
    assert trace["ranges"][40].min(axis=1) == pytest.approx(0.85, abs=0.25)
    assert (trace["@measured.person_force_n"].max(axis=0) > 50).all()


def test_a_slippery_load_slides_off_a_robot_that_starts_hard(scenes):
    drops = [
        sum(
            one.drops
            for one in play(scenes(task=AISLE), steady(-1, 0), {"friction": {"coefficient": mu}}, time_limit_s=1.5)
        )
        for mu in (0.05, 0.6)
    ]
    assert drops == [8, 0]
