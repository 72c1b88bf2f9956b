"""One unit of a robot. It differs a little from its model, and its sensors are noisy."""

import math

import mujoco
import numpy as np

from plain_fleet.robots import PERIOD_S, TIMESTEP_S, Floats, Robot, Signals

TOLERANCE = 0.04
"""Each link's mass and each joint's gain, damping, inertia and friction is off by up to this share, as is the grip."""
LATENCY_S = (0.001, 0.006)
"""The range of a healthy unit's delay, from reading the sensors to the servos' new targets."""

# The noise and the constant errors are standard deviations.
ENCODER_STEP_RAD = 2 * math.pi / 2**14
ENCODER_NOISE_RAD = 0.0005
ENCODER_ZERO_ERROR_RAD = 0.002
JOINT_VELOCITY_NOISE_RAD_S = 0.05
GYRO_NOISE_RAD_S = 0.01
GYRO_BIAS_RAD_S = 0.003
ATTITUDE_NOISE_RAD = 0.005
ATTITUDE_BIAS_RAD = 0.003
VELOCITY_ESTIMATE_NOISE_M_S = 0.03
CAMERA_NOISE_M = 0.0005
CAMERA_BIAS_M = 0.0005
ESTIMATOR_MEMORY_S = 0.1
"""The attitude and the velocity come from a filter, so their errors are correlated over about this time."""

# A rough unit has this many times the tolerance, and this many times each sensor's noise.
ROUGH_TOLERANCE_FACTOR = 2
ROUGH_NOISE_FACTOR = 3


class Hardware:
    """The simulated unit of one episode. A hidden cause may change its model and any of its arrays.

    The arrays over joints are in the order of the action. The servos are this class's own PD loops, and the model's
    actuators are switched off.
    """

    def __init__(self, robot: Robot, spec: mujoco.MjSpec, seed: int, *, is_rough: bool = False) -> None:
        self._tolerance = TOLERANCE * (ROUGH_TOLERANCE_FACTOR if is_rough else 1)
        self._noise_factor = ROUGH_NOISE_FACTOR if is_rough else 1
        self.joint_names = [actuator.target for actuator in spec.actuators]
        for key in list(spec.keys):
            spec.delete(key)  # A cause may have added joints, which the keyframes lack.
        self.model = spec.compile()
        self.model.opt.timestep = TIMESTEP_S
        self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION | mujoco.mjtDisableBit.mjDSBL_SENSOR
        self.data = mujoco.MjData(self.model)

        self.qpos_indices = np.array([self.model.joint(name).qposadr[0] for name in self.joint_names])
        self.dof_indices = np.array([self.model.joint(name).dofadr[0] for name in self.joint_names])
        self.feet = [self.model.geom(name).id for name in robot.feet]
        self.stiffness, self.damping, self.torque_limits_nm = robot.servos(self.model)
        self._target_ranges_rad = np.where(
            self.model.actuator_ctrllimited[:, np.newaxis], self.model.actuator_ctrlrange, [-np.inf, np.inf]
        )

        # Each purpose has its own stream, so that a seed gives the same unit and noise with and without a cause.
        unit_rng, start_rng, self._noise_rng, self.cause_rng = np.random.default_rng(seed).spawn(4)
        self._draw_sensor_errors(unit_rng)
        self._draw_tolerances(robot, unit_rng)
        self._start(robot, start_rng)

    def joint(self, name: str) -> int:
        """Return a joint's index in the action, and in this class's arrays."""
        return self.joint_names.index(name)

    def command(self, targets_rad: Floats) -> None:
        """Give the servos new targets."""
        self.targets_rad = targets_rad.clip(*self._target_ranges_rad.T)

    def encoders_rad(self) -> Floats:
        """Return the joint angles as the servos see them."""
        angles_rad: Floats = self.data.qpos[self.qpos_indices] + self.encoder_offsets_rad
        return angles_rad

    def servo_torques_nm(self, targets_rad: Floats) -> Floats:
        """Return the torques that the servos ask of their motors, to reach these targets."""
        error_rad = targets_rad - self.encoders_rad()
        torques_nm: Floats = self.stiffness * error_rad - self.damping * self.data.qvel[self.dof_indices]
        return np.minimum(np.maximum(torques_nm, -self.torque_limits_nm), self.torque_limits_nm)

    def read_sensors(self) -> Signals:
        """Return one sample of each sensor, in SI units."""
        joints = len(self.joint_names)
        angles_rad = self.encoders_rad() + self._noise(ENCODER_NOISE_RAD, joints)
        readings = {
            "joint_angles": np.round(angles_rad / ENCODER_STEP_RAD) * ENCODER_STEP_RAD,
            "joint_velocities": self.data.qvel[self.dof_indices] + self._noise(JOINT_VELOCITY_NOISE_RAD_S, joints),
        }
        if self.goal_m is None:
            return readings | self._read_state_estimator()
        return readings | {
            "load_pos": self.data.body("load").xpos + self._camera_bias_m + self._noise(CAMERA_NOISE_M),
            "goal_pos": self.goal_m + self._camera_bias_m + self._noise(CAMERA_NOISE_M),
        }

    def _read_state_estimator(self) -> Signals:
        """Return a walker's angular velocity, direction of gravity and velocity, all in its trunk's frame."""
        kept = math.exp(-PERIOD_S / ESTIMATOR_MEMORY_S)
        self._estimator_errors *= kept
        self._estimator_errors += self._noise(math.sqrt(1 - kept**2), 6)
        axes = self.data.body(self.model.jnt_bodyid[0]).xmat.reshape(3, 3)
        tilt_error_rad = self._attitude_bias_rad + ATTITUDE_NOISE_RAD * self._estimator_errors[:3]
        gravity = -axes[2] + np.cross(tilt_error_rad, -axes[2])
        return {
            "gyro": self.data.qvel[3:6] + self._gyro_bias_rad_s + self._noise(GYRO_NOISE_RAD_S),
            "gravity": gravity / np.linalg.norm(gravity),
            "linear_velocity": self.data.qvel[:3] @ axes + VELOCITY_ESTIMATE_NOISE_M_S * self._estimator_errors[3:],
        }

    def _noise(self, deviation: float, size: int = 3) -> Floats:
        return self._noise_rng.normal(0, self._noise_factor * deviation, size)

    def _draw_sensor_errors(self, rng: np.random.Generator) -> None:
        self.latency_s = rng.uniform(*LATENCY_S)
        self.encoder_offsets_rad = rng.normal(0, ENCODER_ZERO_ERROR_RAD, len(self.joint_names))
        self._gyro_bias_rad_s = rng.normal(0, GYRO_BIAS_RAD_S, 3)
        self._attitude_bias_rad = rng.normal(0, ATTITUDE_BIAS_RAD, 3)
        self._camera_bias_m = rng.normal(0, CAMERA_BIAS_M, 3)
        self._estimator_errors: Floats = rng.normal(0, self._noise_factor, 6)

    def _draw_tolerances(self, robot: Robot, rng: np.random.Generator) -> None:
        def factors(size: int) -> Floats:
            return rng.uniform(1 - self._tolerance, 1 + self._tolerance, size)

        model = self.model
        joints = len(self.joint_names)
        self.stiffness *= factors(joints)
        self.damping *= factors(joints)
        for values in (model.dof_damping, model.dof_armature, model.dof_frictionloss):
            values[self.dof_indices] *= factors(joints)

        # The feet decide their contacts with the ground, so that a cause can change the grip of each.
        model.geom_priority[self.feet] = 2
        model.geom_condim[self.feet] = np.maximum(model.geom_condim[self.feet], 3)
        model.geom_friction[self.feet, 0] = robot.foot_friction * factors(1)

        links = np.flatnonzero(model.body_rootid == model.body_rootid[model.dof_bodyid[self.dof_indices[0]]])
        mass_factors = factors(len(links))
        model.body_mass[links] *= mass_factors
        model.body_inertia[links] *= mass_factors[:, np.newaxis]
        self.update_constants()

    def update_constants(self) -> None:
        """Recompute what MuJoCo derives from the model. Call it after a change to a mass or to a link's shape."""
        mujoco.mj_setConst(self.model, mujoco.MjData(self.model))

    def _start(self, robot: Robot, rng: np.random.Generator) -> None:
        scatter_rad = rng.uniform(-robot.start_scatter_rad, robot.start_scatter_rad, len(self.joint_names))
        self.data.qpos[self.qpos_indices] = robot.home_rad + scatter_rad
        if robot.feet:
            self.data.qpos[2] = robot.start_height_m
        self.goal_m = robot.draw_goal(rng)
        self.targets_rad = robot.home_rad + scatter_rad
        mujoco.mj_kinematics(self.model, self.data)
