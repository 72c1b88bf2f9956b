"""On MuJoCo, the pick and place measures what happens, and no episode depends on another."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgate.faults.catalogue import structure_of
from simgate.faults.content import PIECES
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.scenarios.draws import draw_episode
from tests.support.episodes import EXPERT, Scripted, batched_envs, play, record, scenario, steady


def test_letting_go_in_mid_air_is_a_drop(envs):
    def clumsy(seen):
        actions = EXPERT(seen)
        actions[seen["part_pos"][:, 2] > 0.07, 4] = -1.0
        return actions

    assert all(outcome.drops for outcome in play(envs, clumsy))


def test_a_part_that_is_still_held_in_the_bin_is_no_success(envs):
    def clinging(seen):
        actions = EXPERT(seen)
        actions[seen["gripper_width"][:, 0] < 0.05, 4] = 1.0
        return actions

    assert all(not outcome.success and outcome.progress > 0.8 for outcome in play(envs, clinging))


def test_pressing_on_the_table_is_a_contact_with_a_high_force(envs):
    outcomes = play(envs, lambda seen: np.tile([0.0, 0.0, -1.0, 0.0, -1.0], (len(seen["tool_pos"]), 1)))
    assert sum(bool(outcome.contacts) for outcome in outcomes) >= 6
    assert all(outcome.peak_force_n > 50 for outcome in outcomes)


def test_a_weak_arm_is_slower(envs):
    weak = play(envs, EXPERT, {"actuator_saturation": {"target": "arm", "effort_share": 0.01}})
    assert min(outcome.duration_s for outcome in weak) > max(outcome.duration_s for outcome in play(envs, EXPERT))


def test_the_distance_to_a_person_is_mujocos_own(scenes):
    faults = {
        "person": {"x_m": {"uniform": [0.3, 0.6]}, "y_m": {"uniform": [-0.3, 0.3]}, "height_m": {"uniform": [0.1, 0.4]}}
    }
    envs = scenes(faults)
    run = record(envs, steady(0.1, 0.2, 0, 0.1, 0), faults)
    for slot, world in envs.stepper.simulations.items():
        model = world.model
        data, arm = mujoco.MjData(model), model.body("person").geomadr[0]
        links = np.flatnonzero(model.body_rootid[model.geom_bodyid] == model.body("robot").id)
        for state, ours in zip(run["@state"][::4, slot], run["@measured.person_distance_m"][::4, slot], strict=True):
            data.qpos = state[: model.nq]
            mujoco.mj_kinematics(model, data)
            theirs = min(mujoco.mj_geomDistance(model, data, arm, link, 2.0, None) for link in links)
            assert ours == pytest.approx(max(theirs, 0), abs=0.015)


@given(st.integers(0, 10**6), st.floats(0.4, 2.2), st.floats(0, 0.03))
def test_things_rest_on_the_table_and_do_not_overlap(seed, scale, gap_m):
    anywhere = {"uniform": [-0.09, 0.09]}
    faults = {
        "part_size": {"scale": scale},
        "part_pose": {"x_m": anywhere, "y_m": anywhere, "yaw_rad": {"uniform": [-3, 3]}},
        "obstacle": {"height_m": {"uniform": [0.01, 0.15]}},
        "clutter": {"count": 4, "gap_m": gap_m},
    }
    drawn = draw_episode(scenario(faults).fault_specs, seed)
    envs = batched_envs(1, structure_of(drawn, False))
    envs.reset(np.array([0]), [drawn])
    data = mujoco.MjData(model := envs.stepper.simulations[0].model)
    data.qpos = envs.stepper.states[0, 1 : 1 + model.nq]
    data.qpos[10::7] -= 1e-6
    mujoco.mj_forward(model, data)
    pairs = {tuple(sorted(model.body(model.geom_bodyid[geom]).name for geom in pair)) for pair in data.contact.geom}
    assert pairs == {(name, "table") for name in ("part", *PIECES)} and data.contact.dist.min() > -1e-5


def test_an_episode_owes_nothing_to_its_neighbours_or_to_its_slots_last_one():
    mixes = [
        {},
        {"push": [{"target": "tool", "force_n": 20}, {"force_n": 1}], "part_size": {"scale": 1.3}},
        {"backlash": {"width_rad": 0.02}, "deadband": {"width_rad": 0.005}, "joint_offset": {"offset_rad": 0.02}},
        {
            "restitution": {"coefficient": 0.5},
            "centre_of_mass": {"share": 0.5},
            "joint_friction": {"effort_share": 0.1},
        },
        {"weak_gain": {"share": 0.5}, "thermal_fade": {"effort_share": 0.2, "time_constant_s": 1}},
    ]
    jobs = [
        QueuedEpisode(index, 0, draw_episode(scenario(mixes[index % 5]).fault_specs, index, 2.0)) for index in range(10)
    ]
    alone = dict(next(run_episodes(batched_envs(1), [Scripted(EXPERT)], [job])) for job in jobs)
    assert dict(run_episodes(batched_envs(3), [Scripted(EXPERT)], jobs[::-1])) == alone
