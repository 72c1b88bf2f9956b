import mujoco
import numpy as np
import pytest
from signal_behaviour import *  # noqa: F403
from support import TASK, play
from task_behaviour import *  # noqa: F403
from task_behaviour import EXPERT

from simgate.rollout.mujoco_engine import MujocoEnvs, build_model
from simgate.tasks.registry import TASKS
from simgate.tasks.ur3 import robot


@pytest.fixture(scope="module")
def envs():
    return MujocoEnvs(TASKS[TASK], 8)


def test_the_gripper_hangs_on_six_joints_and_nothing_is_welded():
    model = build_model(TASKS[TASK].scene)
    body, hinges = model.body("finger_left_link").parentid[0], 0
    while body:
        hinges, body = hinges + model.body_jntnum[body], model.body_parentid[body]
    assert (hinges, model.neq) == (6, 0)


def test_the_kinematics_agree_with_the_model():
    model = build_model(TASKS[TASK].scene)
    data = mujoco.MjData(model)
    for pose in np.random.default_rng(0).uniform([0.22, -0.2, 0.03, -0.7], [0.38, 0.2, 0.15, 0.7], (20, 4)):
        data.qpos[:6] = robot.arm_joints(pose[None])[0]
        mujoco.mj_kinematics(model, data)
        wrist = data.body("wrist_3_link")
        assert wrist.xpos + wrist.xmat.reshape(3, 3)[:, 2] * (robot.D6 + robot.TOOL_M) == pytest.approx(
            pose[:3], abs=1e-5
        )
        assert robot.tool_pose(data.qpos[None])[0] == pytest.approx(pose, abs=1e-6)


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
