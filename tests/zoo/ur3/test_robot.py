"""The UR3's model and its kinematics agree."""

import mujoco
import numpy as np
import pytest

from simgate.engines.mujoco.scene_model import build_model
from simgate.tasks.zoo import zoo_task
from simgate.zoo.ur3 import robot
from tests.support.workspaces import TASK


def test_the_gripper_hangs_on_six_joints_and_nothing_is_welded():
    model = build_model(zoo_task(TASK).scene)
    body, hinges = model.body("finger_left_link").parentid[0], 0
    while body:
        hinges, body = hinges + model.body_jntnum[body], model.body_parentid[body]
    assert (hinges, model.neq) == (6, 0)


def test_the_kinematics_agree_with_the_model():
    model = build_model(zoo_task(TASK).scene)
    data = mujoco.MjData(model)
    for pose in np.random.default_rng(0).uniform([0.22, -0.2, 0.03, -0.7], [0.38, 0.2, 0.15, 0.7], (20, 4)):
        data.qpos[:6] = robot.arm_joints(pose[None])[0]
        mujoco.mj_kinematics(model, data)
        wrist = data.body("wrist_3_link")
        assert wrist.xpos + wrist.xmat.reshape(3, 3)[:, 2] * (robot.D6 + robot.TOOL_M) == pytest.approx(
            pose[:3], abs=1e-5
        )
        assert robot.tool_pose(data.qpos[None])[0] == pytest.approx(pose, abs=1e-6)
