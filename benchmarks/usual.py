"""The script that a team writes before it has a gate: one process, one episode at a time, and only success counted."""

from collections import deque

import mujoco
import numpy as np
import onnxruntime

from simgate.engines.mujoco.batched_stepper import BatchedStepper
from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint
from simgate.tasks.batched import build_task
from simgate.tasks.scene import physics_steps_per_tick, pose_wxyz, setup_of
from simgate.tasks.zoo import zoo_task
from simgate.workspace.folder import WorkspaceFolder
from simgate.zoo.ur3 import cell, robot

MAX_PLACED_HEIGHT_M = 0.035


class UsualScript:
    """A plain evaluation of a UR3 checkpoint.

    It applies only physical faults and command latency. It watches no force, and writes nothing.
    """

    def __init__(self, workspace: WorkspaceFolder, checkpoint: Checkpoint) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._policy = onnxruntime.InferenceSession(workspace.root / checkpoint.folder / "policy.onnx", options)
        self._input_name = self._policy.get_inputs()[0].name
        self._task = zoo_task(checkpoint.task)
        # simgate's stepper is used only to write each episode's fault values into the model.
        self._stepper = BatchedStepper(build_task(self._task), 1)
        self._stepper.start(0, Draw(0))
        self._model = self._stepper.simulations[0].model
        self._data = mujoco.MjData(self._model)

    def succeeds(self, draw: Draw) -> bool:
        """Run one episode, and return whether the part comes to rest in the bin."""
        task = self._task
        model = self._model
        data = self._data
        spec = task.spec
        setup = setup_of(task, draw)
        self._stepper.start(0, draw)
        mujoco.mj_resetData(model, data)
        data.qpos = np.concatenate([setup.joint_pos, pose_wxyz(setup.poses["part"])])
        bin_pos = setup.poses["bin"][:3]
        obstacle_pos = np.maximum(setup.poses["obstacle"][:3], (-np.inf, -np.inf, 0.0))

        latency_s = sum(fault.values["seconds"] for fault in draw.faults if fault.name == "command_latency")
        latency_ticks = round(latency_s / spec.period_s)
        delayed_actions = deque([np.array([spec.actions.rest])] * latency_ticks)

        settled_ticks = 0
        for _ in range(spec.ticks):
            # qpos has the arm's six joints, the two fingers, and the part's position and quaternion.
            joints = data.qpos[None, :8]
            part_pos = data.qpos[8:11]
            w, x, y, z = data.qpos[11:15]
            yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
            part_yaw = (yaw + np.pi / 4) % (np.pi / 2) - np.pi / 4  # The part looks the same after a quarter turn.
            tool_pose = robot.tool_pose(joints)[0]
            gripper_width = joints[0, 6:].sum()
            observation = np.concatenate([part_pos, [part_yaw], tool_pose, [gripper_width], bin_pos, obstacle_pos])

            action = self._policy.run(None, {self._input_name: observation[None].astype(np.float32)})[0]
            delayed_actions.append(action.clip(-1, 1))
            data.ctrl = task.control(joints, delayed_actions.popleft())[0]
            mujoco.mj_step(model, data, physics_steps_per_tick(task))

            is_over_bin = np.abs(data.qpos[8:10] - bin_pos[:2]).max() < cell.BIN_HALF_M
            is_in_bin = is_over_bin and data.qpos[10] < MAX_PLACED_HEIGHT_M
            if is_in_bin and not data.sensordata[:6].any():  # Neither finger touches it.
                settled_ticks += 1
            else:
                settled_ticks = 0
            if settled_ticks * spec.period_s >= (spec.settle_s or 0):
                return True
        return False
