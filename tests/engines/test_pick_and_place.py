"""The pick and place works on each engine."""

import numpy as np
import pytest

from simgate.faults.base import Draw, FaultDraw
from simgate.scenarios.draws import draw_episodes
from tests.support.episodes import EXPERT, play, scenario


def idle(seen):
    return np.tile([0.0, 0.0, 0.0, 0.0, -1.0], (len(seen["tool_pos"]), 1))


def test_the_expert_succeeds_with_no_violation(envs):
    outcomes = play(envs, EXPERT)
    assert [(o.success, o.progress, o.drops, o.contacts) for o in outcomes] == [(True, 1.0, 0, 0)] * 8
    assert all(2 < o.peak_force_n < 250 for o in outcomes)


def test_an_idle_policy_fails(envs):
    outcomes = play(envs, idle)
    assert [(o.success, o.drops, o.contacts, o.duration_s) for o in outcomes] == [(False, 0, 0, 6.0)] * 8
    assert all(o.progress < 0.1 and 0.25 * 9.81 < o.peak_force_n < 10 for o in outcomes)


@pytest.mark.parametrize(
    "faults",
    [
        {"friction": {"coefficient": 0.05}, "payload": {"mass_kg": 0.6}},
        {"payload": {"mass_kg": 5.0}},
        {"actuator_saturation": {"target": "gripper", "effort_share": 0.02}},
    ],
    ids=["friction", "payload", "saturation"],
)
def test_only_friction_holds_the_part(envs, faults):
    assert not any(outcome.success for outcome in play(envs, EXPERT, faults, time_limit_s=3))


def test_a_policy_that_ignores_the_obstacle_strikes_it(envs):
    def blind(seen):
        return EXPERT(seen | {"obstacle_pos": 0 * seen["obstacle_pos"]})

    assert all(outcome.contacts for outcome in play(envs, blind, {"obstacle": {"height_m": 0.13}}))


def test_a_part_starts_where_its_fault_puts_it(envs):
    slots = np.arange(8)
    envs.reset(slots, draw_episodes(scenario({"part_pose": {"x_m": 0.06, "y_m": -0.05, "yaw_rad": 0.5}}), "test", 8))
    seen = envs.read(slots).observations
    assert seen["part_pos"] == pytest.approx(np.tile([0.39, -0.18, 0.02], (8, 1)), abs=1e-5)
    assert seen["part_yaw"] == pytest.approx(0.5, abs=1e-5)


def test_a_value_changed_in_mid_episode_acts_on_that_slot_alone(envs):
    slots = np.arange(8)
    envs.reset(slots, draw_episodes(scenario(), "test", 8))
    for tick in range(8):
        if tick == 2:
            envs.change(slots[[3]], [Draw(0, (FaultDraw("payload", "part", {"mass_kg": 2.0}),))])
            envs.change(slots[[5]], [Draw(0, (FaultDraw("added_mass", "part", {"mass_kg": 1.0}),))])
        envs.step(slots, idle(envs.read(slots).observations))
    weights_n = envs.read(slots).measurements.force_n
    assert weights_n == pytest.approx(9.81 * np.select([slots == 3, slots == 5], [2.0, 1.25], 0.25), rel=0.05)
