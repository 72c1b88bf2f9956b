"""Each fault of the drives, the contacts and the bodies has its effect, on each engine."""

import itertools

import numpy as np
import pytest

from simgate.rollout.loop.safety import CellRules
from simgate.zoo.ur3.expert import Expert
from tests.support.episodes import play, record, steady

STILL, LEFT = steady(0, 0, 0, 0, -1), steady(0, 0.3, 0, 0, -1)


def travel_m(envs, faults, policy=LEFT, **keys):
    tool = record(envs, policy, faults, 0.5, **keys)["true.tool_pos"]
    return np.linalg.norm(tool[-1] - tool[0], axis=1)


def test_a_weak_gain_covers_that_share_of_the_way(envs):
    assert travel_m(envs, {"weak_gain": {"share": 0.3}}) / travel_m(envs, {}) == pytest.approx(0.36, abs=0.06)


def test_a_deadband_swallows_small_commands_and_not_large_ones(envs):
    dead = {"deadband": {"width_rad": 0.04}}
    assert travel_m(envs, dead, steady(0, 0.05, 0, 0, -1)).max() < 1e-3 < 0.03 < travel_m(envs, dead).min()


def test_joint_friction_holds_against_a_smaller_torque(envs):
    creep = steady(0, 0.05, 0, 0, -1)
    stuck = travel_m(envs, {"joint_friction": {"effort_share": 0.3}}, creep)
    assert (stuck < 0.25 * travel_m(envs, {}, creep)).all()


def test_backlash_puts_the_link_behind_the_encoder_on_whichever_side_it_came_from(envs):
    ticks = itertools.count()
    run = record(
        envs,
        lambda seen: steady(0, 0.4 if next(ticks) < 5 else -0.4, 0, 0, -1)(seen),
        {"backlash": {"width_rad": 0.04}},
        0.5,
    )
    error = run["joint_pos"][..., 0] - run["@state"][:-1, :, 0]
    assert (error[4], error[9]) == (pytest.approx(0.02, abs=1e-6), pytest.approx(-0.02, abs=1e-6))


def test_a_joint_offset_misplaces_the_tool_by_its_lever(envs):
    run = record(envs, STILL, {"joint_offset": {"target": "shoulder_pan", "offset_rad": 0.05}}, 0.2)
    truth = run["true.tool_pos"][3]
    assert np.linalg.norm(run["tool_pos"][3] - truth, axis=1) == pytest.approx(0.05 * np.hypot(*truth.T[:2]), rel=0.01)
    assert truth == pytest.approx(run["true.tool_pos"][0], abs=1e-3)


def test_a_fading_gripper_lets_go_once_friction_no_longer_carries_the_weight(envs):
    def hold_up(seen):
        return np.where(seen["part_pos"][:, 2:] > 0.06, steady(0, 0, 0, 0, 1)(seen), Expert()(seen))

    fade = {"target": "gripper", "effort_share": 0.0, "time_constant_s": 0.3, "after": "lift"}
    for outcome in play(envs, hold_up, {"thermal_fade": fade}, detail="all", time_limit_s=2.6):
        lifted, dropped = outcome.trace["@measured.aloft"].argmax(), outcome.trace["@events"][:, 0].argmax()
        assert 0 < (dropped - lifted) * 0.05 - 0.3 * np.log(2 * 0.8 * 30 / (0.25 * 9.81)) < 0.4


def test_a_push_slides_the_part_as_newtons_law_says(envs):
    push = {"force_n": 0.75, "heading_rad": 0.0, "onset_s": 0.2}
    part = record(envs, STILL, {"push": push, "friction": {"coefficient": 0.1}}, 0.5)["true.part_pos"]
    assert part[4] == pytest.approx(part[0], abs=5e-4)
    assert (part[10] - part[4])[:, 0] == pytest.approx((0.75 / 0.25 - 0.981) * 0.3**2 / 2, rel=0.08)


def test_a_push_on_the_tool_moves_it_only_while_it_lasts(envs):
    push = {"target": "tool", "force_n": 40, "heading_rad": 1.5708, "duration_s": 0.3}
    left = record(envs, STILL, {"push": push})["true.tool_pos"][..., 1]
    assert (left[8] - left[0]).min() > 0.01 and np.abs(left[20] - left[14]).max() < 0.002


def test_a_soft_part_sinks_in_further(envs):
    sunk_m = [
        0.02 - record(envs, STILL, {"contact_stiffness": {"share": share}}, 0.6)["true.part_pos"][-1, :, 2]
        for share in (1.0, 0.02)
    ]
    assert sunk_m[0].max() < 1e-4 and (sunk_m[1] > 10 * sunk_m[0]).all()


def test_a_bouncy_part_rises_again_after_a_fall(envs):
    def rebounds_m(faults):
        fell = np.zeros(8, dtype=bool)

        def let_go(seen):
            fell[:] |= seen["part_pos"][:, 2] > 0.065
            return np.where(fell[:, None], STILL(seen), Expert()(seen))

        heights = record(envs, let_go, faults, 2.2)["true.part_pos"][..., 2].T
        return np.array([np.diff(one[one.argmax() :]).max(initial=0) for one in heights])

    assert np.median(rebounds_m({})) < 0.004 and np.median(rebounds_m({"restitution": {"coefficient": 0.6}})) > 0.006


def test_a_bouncy_part_is_held_as_well_as_any(envs):
    assert sum(outcome.success for outcome in play(envs, Expert(), {"restitution": {"coefficient": 0.6}})) >= 7


def test_a_part_whose_mass_lies_to_one_side_tips_under_a_push_that_a_centred_one_stands(envs):
    def tipped(faults):
        pushed = {"push": {"force_n": 1.5, "duration_s": 0.3}, "friction": {"coefficient": 1.5}}
        return np.sum(record(envs, STILL, pushed | faults, 0.4)["true.part_pos"][..., 2].max(axis=0) > 0.022)

    assert tipped({}) == 0 < tipped({"centre_of_mass": {"share": 0.9}}) < 8


def test_a_larger_part_stands_higher_and_holds_the_fingers_further_apart(envs):
    outcomes = play(envs, Expert(), {"part_size": {"scale": {"choice": [0.8, 1.15]}}}, detail="all")
    sizes = np.array([2 * outcome.trace["part_pos"][5, 2] for outcome in outcomes])
    assert set(sizes.round(3)) == {0.032, 0.046} and all(outcome.success for outcome in outcomes)
    assert sizes == pytest.approx([np.quantile(one.trace["gripper_width"], 0.2) for one in outcomes], abs=0.003)


def test_a_fault_that_would_begin_after_the_end_is_counted(envs):
    faults = {"slip": {"coefficient": 0.1}, "push": {"force_n": 0.1, "onset_s": 0.1}}
    assert {outcome.unreached_faults for outcome in play(envs, STILL, faults, time_limit_s=0.2)} == {1}


def test_each_entry_into_a_keep_out_zone_counts(envs):
    ticks, cell = itertools.count(), CellRules(keep_out=[[(-1, 1), (-0.04, 1), (-1, 1)]])
    outcomes = play(
        envs, lambda seen: steady(0, 1 - 2 * (next(ticks) // 6 % 2), 0, 0, -1)(seen), cell=cell, time_limit_s=1.0
    )
    assert [outcome.keep_out_entries for outcome in outcomes] == [2] * 8


def test_the_safety_layer_caps_the_speed(envs):
    fast = steady(0, 1, 0, 0, -1)
    assert (
        travel_m(envs, {}, fast, cell=CellRules(speed_limit_m_s=0.2)).max() / 0.5 < 0.2 < travel_m(envs, {}, fast).min()
    )


def test_the_safety_layer_stops_for_as_long_as_sensing_is_stale(envs):
    faults, cell = {"sensor_frozen": {"onset_s": 0.1, "duration_s": 0.5}}, CellRules(stale_s=0.1)
    outcomes = play(envs, LEFT, faults, cell=cell, detail="all", time_limit_s=0.8)
    assert {outcome.safety_stops for outcome in outcomes} == {1}
    assert np.flatnonzero(outcomes[0].trace["@applied"][:, 1] == 0).tolist() == list(range(5, 12))


def test_the_safety_layer_stops_for_good_on_a_high_force(envs):
    outcomes = play(envs, steady(0, 0, -1, 0, -1), cell=CellRules(force_limit_n=30), detail="all", time_limit_s=1.0)
    assert all(outcome.safety_stops == 1 and not outcome.trace["@applied"][-4:, :4].any() for outcome in outcomes)
