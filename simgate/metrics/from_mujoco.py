"""The ready-made metrics that are measured on a MuJoCo model. Each episode has its own instruments."""

from collections.abc import Mapping
from typing import ClassVar

import mujoco
import numpy as np

from simgate.arrays import Ints


class Instrument:
    """Measures one metric in one episode. `feet` has the geoms of each foot that the metric names."""

    watches_steps: ClassVar[bool] = False
    """Whether it has to see every physics step, and not only every control tick."""

    def __init__(self, model: mujoco.MjModel, period_s: float, feet: Mapping[str, Ints]) -> None:
        self._model = model
        self._period_s = period_s
        self._feet = feet

    def after_step(self, data: mujoco.MjData, step_s: float) -> None:
        """Take in one physics step of that length."""

    def at_tick(self, data: mujoco.MjData) -> float:
        """Return its value for the control tick that has just ended."""
        raise NotImplementedError


class MechanicalPower(Instrument):
    """The actuators' power in W. Braking counts as driving does, since few robots recover that energy."""

    watches_steps = True
    _work_j = 0.0

    def after_step(self, data: mujoco.MjData, step_s: float) -> None:
        self._work_j += np.abs(data.actuator_force) @ np.abs(data.actuator_velocity) * step_s

    def at_tick(self, data: mujoco.MjData) -> float:
        power_w = self._work_j / self._period_s
        self._work_j = 0.0
        return power_w


class PeakTorque(Instrument):
    """The highest torque or force that the actuators put on any joint."""

    watches_steps = True
    _peak = 0.0

    def after_step(self, data: mujoco.MjData, step_s: float) -> None:
        self._peak = max(self._peak, np.abs(data.qfrc_actuator).max(initial=0.0))

    def at_tick(self, data: mujoco.MjData) -> float:
        peak = self._peak
        self._peak = 0.0
        return peak


class Jerk(Instrument):
    """The root mean square over the hinges and slides of the change in acceleration, between control ticks."""

    def __init__(self, model: mujoco.MjModel, period_s: float, feet: Mapping[str, Ints]) -> None:
        super().__init__(model, period_s, feet)
        has_one_axis = np.isin(model.jnt_type, [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)])
        self._dofs = model.jnt_dofadr[has_one_axis]
        self._velocities: list[np.ndarray] = []

    def at_tick(self, data: mujoco.MjData) -> float:
        self._velocities = [*self._velocities[-2:], data.qvel[self._dofs]]
        if len(self._velocities) < 3 or not len(self._dofs):
            return 0.0
        earliest, middle, latest = self._velocities
        jerks = (latest - 2 * middle + earliest) / self._period_s**2
        return float(np.sqrt(np.mean(jerks**2)))


class FootSlip(Instrument):
    """The speed in m/s at which each foot slides over what it touches, summed over the feet. Rolling is no slip."""

    def at_tick(self, data: mujoco.MjData) -> float:
        contacts = data.contact
        pressing = np.flatnonzero((contacts.efc_address >= 0) & (contacts.geom >= 0).all(axis=1))
        geoms = contacts.geom[pressing]
        bodies = self._model.geom_bodyid[geoms]
        # MuJoCo gives a body's velocity at the centre of mass of its whole tree.
        levers = contacts.pos[pressing, None] - data.subtree_com[self._model.body_rootid[bodies]]
        velocities = data.cvel[bodies, 3:] + np.cross(data.cvel[bodies, :3], levers)
        tangents = contacts.frame[pressing, 3:].reshape(-1, 2, 3)
        speeds = np.linalg.norm(np.einsum("cij,cj->ci", tangents, velocities[:, 1] - velocities[:, 0]), axis=1)
        of_each_foot = (speeds[np.isin(geoms, foot).any(axis=1)] for foot in self._feet.values())
        return float(sum(of_foot.mean() for of_foot in of_each_foot if len(of_foot)))


INSTRUMENTS: dict[str, type[Instrument]] = {
    "mechanical_energy": MechanicalPower,
    "mechanical_power": MechanicalPower,
    "peak_torque": PeakTorque,
    "jerk": Jerk,
    "foot_slip": FootSlip,
}
