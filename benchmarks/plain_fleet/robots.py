"""The fleet's three robots: each one's model, its on-board controller, and how it tells that it has failed."""

import importlib
import math
import runpy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Signals = dict[str, Floats]
Policy = Callable[[Signals], Floats]

PERIOD_S = 0.02
TIMESTEP_S = 0.002
CARRY_ARM = Path(__file__).parents[1] / "carry_arm"
SUCCESS = "success"


@dataclass
class Progress:
    """What an episode's result depends on, besides the present state."""

    speed_m_s: float
    """The speed that a walker is told."""
    has_touched: bool = False
    """Whether the robot has touched anything, at any physics step."""
    goal_errors_m: list[float] = field(default_factory=list)
    """The load's distance from its goal, at each control tick."""


class Robot(ABC):
    """One type of robot, with its policy loaded. `policies` is the folder with a subfolder for the T1 and the Go2."""

    task: str
    checkpoint: str
    time_limit_s: float
    failures: tuple[str, ...]
    """The flags that its log has, one for each way to fail."""
    home_rad: Floats
    start_scatter_rad: float
    start_height_m = 0.0
    speed_m_s = 0.0
    """The speed that it is told to walk at. An episode may set another."""
    feet: tuple[str, ...] = ()
    """The geoms that it walks on."""
    foot_friction = 0.0

    def __init__(self, policies: Path) -> None:
        self.policies = policies

    @abstractmethod
    def load_spec(self) -> mujoco.MjSpec:
        """Load the nominal model, with its floor."""

    @abstractmethod
    def new_policy(self) -> Policy:
        """Return the policy, ready for an episode's first tick."""

    @abstractmethod
    def observations(self, readings: Signals, last_action: Floats, time_s: float, speed_m_s: float) -> Signals:
        """Turn the sensors' readings, in SI units, into what the policy takes."""

    @abstractmethod
    def joint_targets(self, action: Floats) -> Floats:
        """Return the servos' targets for an action, in rad."""

    def servos(self, model: mujoco.MjModel) -> tuple[Floats, Floats, Floats]:
        """Return each servo's nominal stiffness, damping and torque limit."""
        joint_limits_nm = model.jnt_actfrcrange[model.actuator_trnid[:, 0], 1]
        limits_nm = np.maximum(joint_limits_nm, model.actuator_forcerange[:, 1])
        return model.actuator_gainprm[:, 0].copy(), -model.actuator_biasprm[:, 2], limits_nm

    def draw_goal(self, rng: np.random.Generator) -> Floats | None:
        """Return where the load must go, for a robot that carries one."""
        return None

    @abstractmethod
    def result(self, data: mujoco.MjData, progress: Progress) -> str | None:
        """Return how the episode ends at this tick, or None if it goes on.

        That is SUCCESS, one of `failures`, or `too_slow` for a walker that stayed up, which raises no flag.
        """


class Walker(Robot):
    """A legged robot, which is told to walk straight ahead for 10 s."""

    time_limit_s = 10.0
    failures = ("fall",)
    fallen_tilt_rad: float

    def result(self, data: mujoco.MjData, progress: Progress) -> str | None:
        cos_tilt = 1 - 2 * (data.qpos[4] ** 2 + data.qpos[5] ** 2)
        if cos_tilt < math.cos(self.fallen_tilt_rad):
            return "fall"
        if data.time < self.time_limit_s - PERIOD_S / 2:
            return None
        walked_m = math.hypot(*data.qpos[:2])
        return SUCCESS if walked_m > progress.speed_m_s * self.time_limit_s / 2 else "too_slow"


class T1(Walker):
    """The Booster T1 humanoid, with MuJoCo Playground's ONNX policy."""

    task = "t1-walk"
    checkpoint = "playground"
    home_rad = np.array([0, 0, 0, -1.4, 0, -0.4, 0, 1.4, 0, 0.4, 0, *[-0.2, 0, 0, 0.4, -0.2, 0] * 2])
    start_scatter_rad = 0.03
    start_height_m = 0.665
    speed_m_s = 0.5
    feet = tuple(f"{side}_foot_{corner}" for side in ("left", "right") for corner in (1, 2, 3, 4))
    foot_friction = 0.6
    fallen_tilt_rad = 1.0

    def __init__(self, policies: Path) -> None:
        super().__init__(policies)
        onnxruntime = importlib.import_module("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(str(policies / "t1" / "t1_policy.onnx"), options)

    def load_spec(self) -> mujoco.MjSpec:
        return mujoco.MjSpec.from_file(str(self.policies / "t1" / "scene_mjx_feetonly_flat_terrain.xml"))

    def new_policy(self) -> Policy:
        return lambda observations: self._session.run(None, {"obs": _one_row(observations)})[0][0].astype(float)

    def observations(self, readings: Signals, last_action: Floats, time_s: float, speed_m_s: float) -> Signals:
        angles_rad = readings["joint_angles"] - self.home_rad
        velocities_rad_s = readings["joint_velocities"].copy()
        angles_rad[:2] = 0  # The policy was trained with the head's two joints reading zero.
        velocities_rad_s[:2] = 0
        phases = 2 * math.pi * 1.5 * time_s + np.array([0, math.pi])
        return {
            "linear_velocity": readings["linear_velocity"],
            "gyro": readings["gyro"],
            "gravity": readings["gravity"],
            "command": np.array([speed_m_s, 0, 0]),
            "joint_angles": angles_rad,
            "joint_velocities": velocities_rad_s,
            "last_action": last_action,
            "gait": np.concatenate([np.cos(phases), np.sin(phases)]),
        }

    def joint_targets(self, action: Floats) -> Floats:
        return np.asarray(self.home_rad + action)


class Go2(Walker):
    """The Unitree Go2 quadruped, with one of RoboGauge's TorchScript policies."""

    task = "go2-walk"
    checkpoint = "moe"
    home_rad = np.array([0.1, 0.8, -1.5, -0.1, 0.8, -1.5, 0.1, 1.0, -1.5, -0.1, 1.0, -1.5])
    start_scatter_rad = 0.05
    start_height_m = 0.35
    speed_m_s = 0.8
    feet = ("FL", "FR", "RL", "RR")
    foot_friction = 0.4
    fallen_tilt_rad = math.acos(0.3)

    def __init__(self, policies: Path) -> None:
        super().__init__(policies)
        self._torch = importlib.import_module("torch")
        self._torch.set_num_threads(1)
        self._module = self._torch.jit.load(str(policies / "go2" / "go2_moe_cts_124k.pt"))

    def load_spec(self) -> mujoco.MjSpec:
        spec = mujoco.MjSpec.from_file(str(self.policies / "go2" / "go2.xml"))
        spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.1])
        return spec

    def new_policy(self) -> Policy:
        self._module.reset()  # The module keeps its own history.
        return self._act

    def _act(self, observations: Signals) -> Floats:
        with self._torch.no_grad():
            action = self._module(self._torch.from_numpy(_one_row(observations)))[0]
        return np.array(action.numpy()[0], dtype=float)

    def observations(self, readings: Signals, last_action: Floats, time_s: float, speed_m_s: float) -> Signals:
        return {
            "gyro": 0.25 * readings["gyro"],
            "gravity": readings["gravity"],
            "command": np.array([2 * speed_m_s, 0, 0]),
            "joint_angles": readings["joint_angles"] - self.home_rad,
            "joint_velocities": 0.05 * readings["joint_velocities"],
            "last_action": last_action,
        }

    def joint_targets(self, action: Floats) -> Floats:
        return np.asarray(self.home_rad + 0.25 * action)

    def servos(self, model: mujoco.MjModel) -> tuple[Floats, Floats, Floats]:
        """Return the gains that the policy was trained with, and the motors' rated torques, which the model lacks."""
        return np.full(12, 20.0), np.full(12, 0.5), np.array([23.7, 23.7, 45.43] * 4)


class Arm(Robot):
    """The bench arm of benchmarks/carry_arm, which carries a load over a divider with a scripted policy."""

    task = "arm-carry"
    checkpoint = "visual-servo"
    time_limit_s = 6.0
    failures = ("collision", "misplacement")
    home_rad = np.array([-0.6, -0.81, 1.74, -0.93, 0.6])
    start_scatter_rad = 0.03
    tolerance_m = 0.008
    settling_ticks = 15

    def load_spec(self) -> mujoco.MjSpec:
        return mujoco.MjSpec.from_file(str(CARRY_ARM / "task" / "arm.xml"))

    def new_policy(self) -> Policy:
        policy: Policy = runpy.run_path(str(CARRY_ARM / "checkpoint" / "visual_servo.py"))["VisualServo"]()
        return policy

    def observations(self, readings: Signals, last_action: Floats, time_s: float, speed_m_s: float) -> Signals:
        return {name: readings[name] for name in ("joint_angles", "joint_velocities", "load_pos", "goal_pos")}

    def joint_targets(self, action: Floats) -> Floats:
        return action

    def draw_goal(self, rng: np.random.Generator) -> Floats:
        return np.array([rng.uniform(0.33, 0.43), rng.uniform(0.23, 0.33), 0.05])

    def result(self, data: mujoco.MjData, progress: Progress) -> str | None:
        if progress.has_touched:
            return "collision"
        if max(progress.goal_errors_m[-self.settling_ticks :]) < self.tolerance_m:
            return SUCCESS
        return "misplacement" if data.time > self.time_limit_s - PERIOD_S / 2 else None


def _one_row(observations: Signals) -> NDArray[Any]:
    return np.concatenate(list(observations.values()), dtype=np.float32)[np.newaxis]


ROBOTS: dict[str, type[Robot]] = {"t1": T1, "go2": Go2, "arm": Arm}
