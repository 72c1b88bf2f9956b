"""The script that a team writes before it has a gate: one process, one episode at a time, and only success counted."""

from collections import deque

import mujoco
import numpy as np
import onnxruntime

from simgate.engines.mujoco.batched_stepper import BatchedStepper
from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint
from simgate.tasks.batched import build_task
from simgate.tasks.scene import pose_wxyz, setup_of, substeps
from simgate.tasks.zoo import zoo_task
from simgate.workspace.folder import WorkspaceFolder
from simgate.zoo.ur3 import cell, robot


class UsualScript:
    """It knows physical faults and command latency. It watches no force, and writes nothing."""

    def __init__(self, workspace: WorkspaceFolder, checkpoint: Checkpoint) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._policy = onnxruntime.InferenceSession(workspace.root / checkpoint.folder / "policy.onnx", options)
        self._task = zoo_task(checkpoint.task)
        self._scene = BatchedStepper(build_task(self._task), 1)  # Only to write each episode's values into a model.
        self._scene.start(0, Draw(0))
        self._model = self._scene.worlds[0].model
        self._data, self._input = mujoco.MjData(self._model), self._policy.get_inputs()[0].name

    def succeeds(self, drawn: Draw) -> bool:
        task, model, data = self._task, self._model, self._data
        setup, spec = setup_of(task, drawn), task.spec
        self._scene.start(0, drawn)
        mujoco.mj_resetData(model, data)
        data.qpos = np.concatenate([setup.joint_pos, pose_wxyz(setup.poses["part"])])
        late_s = sum(fault.values["seconds"] for fault in drawn.faults if fault.name == "command_latency")
        waiting, settled = deque([np.array([spec.actions.rest])] * round(late_s / spec.period_s)), 0
        bin_pos, obstacle = setup.poses["bin"][:3], np.maximum(setup.poses["obstacle"][:3], (-np.inf, -np.inf, 0.0))
        for _ in range(spec.ticks):
            joints, part, (w, x, y, z) = data.qpos[None, :8], data.qpos[8:11], data.qpos[11:15]
            yaw = (np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)) + np.pi / 4) % (np.pi / 2) - np.pi / 4
            seen = np.concatenate([part, [yaw], robot.tool_pose(joints)[0], [joints[0, 6:].sum()], bin_pos, obstacle])
            waiting.append(self._policy.run(None, {self._input: seen[None].astype(np.float32)})[0].clip(-1, 1))
            data.ctrl = task.control(joints, waiting.popleft())[0]
            mujoco.mj_step(model, data, substeps(task))
            placed = np.abs(data.qpos[8:10] - bin_pos[:2]).max() < cell.BIN_HALF_M and data.qpos[10] < 0.035
            settled = settled + 1 if placed and not data.sensordata[:6].any() else 0
            if settled * spec.period_s >= (spec.settle_s or 0):
                return True
        return False
