"""The ready-made metrics that are measured on a MuJoCo model. Each episode has its own instruments."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from simgate.arrays import Ints
from simgate.metrics.declared import Better, Reduction
from simgate.workspace.registration import register_metric


class Instrument:
    """Measures one metric in one episode. A task that is not on MuJoCo imports this too, so its types are loose."""

    name: ClassVar[str]
    unit: ClassVar[str] = ""
    better: ClassVar[Better]
    reduce: ClassVar[Reduction]
    """A task's file may state these three otherwise."""
    needs: ClassVar[tuple[str, ...]] = ()
    """With `feet`, the task's file has to name those."""
    watches_steps: ClassVar[bool] = False
    """Whether it has to see every physics step, and not only every control tick."""

    def __init_subclass__(cls) -> None:
        cls.watches_steps = cls.after_step is not Instrument.after_step

    def __init__(self, model: Any, period_s: float, feet: Mapping[str, Ints]) -> None:
        self.model = model
        self.period_s = period_s
        self.feet = feet
        """The geoms of each foot that the task's file names."""

    def after_step(self, data: Any, step_s: float) -> None:
        """Take in one physics step of that length."""

    def at_tick(self, data: Any) -> float:
        """Return its value for the control tick that has just ended."""
        raise NotImplementedError


@register_metric
class MechanicalPower(Instrument):
    """The actuators' power. Braking counts as driving does, since few robots recover that energy."""

    name = "mechanical_power"
    unit = "W"
    better = "lower"
    reduce: ClassVar[Reduction] = "mean"
    _work_j = 0.0

    def after_step(self, data: Any, step_s: float) -> None:
        self._work_j += np.abs(data.actuator_force) @ np.abs(data.actuator_velocity) * step_s

    def at_tick(self, data: Any) -> float:
        power_w = self._work_j / self.period_s
        self._work_j = 0.0
        return power_w


@register_metric
class MechanicalEnergy(MechanicalPower):
    """The actuators' power, summed over the episode."""

    name = "mechanical_energy"
    unit = "J"
    reduce = "integral"


@register_metric
class PeakTorque(Instrument):
    """The highest torque or force that the actuators put on any joint."""

    name = "peak_torque"
    unit = "N m"
    better = "lower"
    reduce = "max"
    _peak = 0.0

    def after_step(self, data: Any, step_s: float) -> None:
        self._peak = max(self._peak, np.abs(data.qfrc_actuator).max(initial=0.0))

    def at_tick(self, data: Any) -> float:
        peak = self._peak
        self._peak = 0.0
        return peak


@register_metric
class Jerk(Instrument):
    """The root mean square over the hinges and slides of the change in acceleration, between control ticks."""

    name = "jerk"
    unit = "rad/s³"
    better = "lower"
    reduce = "rms"

    def __init__(self, model: Any, period_s: float, feet: Mapping[str, Ints]) -> None:
        super().__init__(model, period_s, feet)
        has_one_axis = np.diff(model.jnt_dofadr, append=model.nv) == 1
        self._dofs = model.jnt_dofadr[has_one_axis]
        self._velocities: list[np.ndarray] = []

    def at_tick(self, data: Any) -> float:
        self._velocities = [*self._velocities[-2:], data.qvel[self._dofs]]
        if len(self._velocities) < 3 or not len(self._dofs):
            return 0.0
        earliest, middle, latest = self._velocities
        jerks = (latest - 2 * middle + earliest) / self.period_s**2
        return float(np.sqrt(np.mean(jerks**2)))


@register_metric
class FootSlip(Instrument):
    """The speed in m/s at which each foot slides over what it touches, summed over the feet. Rolling is no slip."""

    name = "foot_slip"
    unit = "m"
    better = "lower"
    reduce = "integral"
    needs = ("feet",)

    def __init__(self, model: Any, period_s: float, feet: Mapping[str, Ints]) -> None:
        super().__init__(model, period_s, feet)
        self._is_of_foot = np.zeros((len(feet), model.ngeom), dtype=bool)
        for row, geoms in enumerate(feet.values()):
            self._is_of_foot[row, geoms] = True

    def at_tick(self, data: Any) -> float:
        contacts = data.contact
        pressing = np.flatnonzero((contacts.efc_address >= 0) & (contacts.geom >= 0).all(axis=1))
        geoms = contacts.geom[pressing]
        bodies = self.model.geom_bodyid[geoms]
        # MuJoCo gives a body's velocity at the centre of mass of its whole tree.
        levers = contacts.pos[pressing, None] - data.subtree_com[self.model.body_rootid[bodies]]
        velocities = data.cvel[bodies, 3:] + np.cross(data.cvel[bodies, :3], levers)
        tangents = contacts.frame[pressing, 3:].reshape(-1, 2, 3)
        speeds = np.linalg.norm(np.einsum("cij,cj->ci", tangents, velocities[:, 1] - velocities[:, 0]), axis=1)
        touches = self._is_of_foot[:, geoms].any(axis=2)  # By foot and contact.
        mean_speeds = touches @ speeds / np.maximum(touches.sum(axis=1), 1)
        return float(mean_speeds.sum())
