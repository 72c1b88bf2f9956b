"""A leg of two heavy links on soft servos, as a workspace's task, and its synthetic logs, made with MuJoCo alone."""

from collections import deque

import mujoco
import numpy as np
import polars as pl

from tests.support.workspaces import write_files

JOINTS = ("hip", "knee")
NOISE_RAD = 0.0005
_PERIOD_S = 0.02
_STEP_S = 0.002
MODEL = """
    <mujoco>
      <option timestep="0.002"/>
      <default>
        <joint axis="0 1 0" damping="0.4" armature="0.02"/>
        <geom type="capsule" size="0.03" fromto="0 0 0 0 0 -0.35" mass="2" contype="0"/>
        <position kp="20"/>
      </default>
      <worldbody>
        <body name="thigh" pos="0 0 1">
          <joint name="hip"/><geom/>
          <body name="shin" pos="0 0 -0.35"><joint name="knee"/><geom/></body>
        </body>
      </worldbody>
      <actuator><position name="hip" joint="hip"/><position name="knee" joint="knee"/></actuator>
    </mujoco>
"""
_CODE = """
    class Swing:
        def __init__(self, model, data, rng):
            self.data = data

        def observe(self):
            return {"angles": self.data.qpos, "speeds": self.data.qvel}

        def act(self, action):
            self.data.ctrl = action

        def success(self):
            return True
"""
_BINDING = {
    "kind": "mujoco",
    "model": "leg.xml",
    "entry": "task.py:Swing",
    "period_s": _PERIOD_S,
    "time_limit_s": 6,
    "violation": "none",
}


def leg_task(workspace, model=MODEL):
    """Write the task `swing`, and a checkpoint `still` for it."""
    manifest = {"task": "swing", "kind": "python", "entry": "p.py:act", "observations": ["angles"]}
    files = {
        "tasks/swing/task.yaml": _BINDING,
        "tasks/swing/leg.xml": model,
        "tasks/swing/task.py": _CODE,
        "checkpoints/still/p.py": "def act(seen):\n    return [0.0, 0.0]\n",
        "checkpoints/still/manifest.yaml": manifest,
    }
    write_files(workspace.root, files)


def leg_log(delay_s=0.014, knee_gain=1.0, knee_deadband_rad=0.0, kicked_at_s=None, seed=0):
    """Return 6 s in which the leg follows sums of sines, with the policy's signals and each joint's own."""
    rng = np.random.default_rng(seed)
    model = mujoco.MjModel.from_xml_string(MODEL)
    model.actuator_gainprm[1, 0] *= knee_gain
    model.actuator_biasprm[1, 1] *= knee_gain
    data = mujoco.MjData(model)
    rates_rad_s = rng.uniform(2, 16, (len(JOINTS), 4))
    on_the_way = deque([np.zeros(len(JOINTS))] * round(delay_s / _STEP_S))
    rows = []
    for tick in range(300):
        time_s = tick * _PERIOD_S
        action = 0.15 * np.sin(rates_rad_s * time_s).sum(axis=1)
        angles = data.qpos + rng.normal(0, NOISE_RAD, len(JOINTS))
        speeds = data.qvel + rng.normal(0, 0.03, len(JOINTS))
        row = {"time": time_s, "robot": "leg-1", "task": "swing", "episode": 1}
        for index, joint in enumerate(JOINTS):
            row |= {f"policy.angles.{index}": angles[index], f"policy.speeds.{index}": speeds[index]}
            row |= {f"policy.action.{index}": action[index]}
            row |= {f"command.{joint}": action[index], f"position.{joint}": angles[index]}
        rows.append(row)

        is_kicked = kicked_at_s is not None and 0 <= time_s - kicked_at_s < 0.3
        data.qfrc_applied[1] = 4.0 if is_kicked else 0.0
        for _ in range(round(_PERIOD_S / _STEP_S)):
            on_the_way.append(action)
            data.ctrl = on_the_way.popleft()
            data.ctrl[1] -= np.clip(data.ctrl[1] - data.qpos[1], -knee_deadband_rad / 2, knee_deadband_rad / 2)
            mujoco.mj_step(model, data)
    return pl.DataFrame(rows)
