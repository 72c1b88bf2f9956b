"""The ready-made metrics that are measured on a MuJoCo model. Each episode has its own instruments."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from simgate.arrays import Ints
from simgate.metrics.declared import Better, Reduction
from simgate.workspace.registration import register_metric


class Instrument:
    """Measures one metric on a MuJoCo model. Each episode has its own instance.

    A task's file may override `unit`, `better` and `reduce`. The model and the data are typed as `Any`, because tasks
    that have no MuJoCo import this class too.
    """

    name: ClassVar[str]
    """The name by which a task's file declares the metric."""
    unit: ClassVar[str] = ""
    """The unit of an episode's value, after the reduction. It is for display only."""
    better: ClassVar[Better]
    """Whether `lower` or `higher` values are better."""
    reduce: ClassVar[Reduction]
    """How the values of `at_tick` make one number: `mean`, `rms`, `max`, `min`, `sum`, `integral` or `last`."""
    needs: ClassVar[tuple[str, ...]] = ()
    """The keys that a task's file must give for it. With `("feet",)`, the file must name the robot's feet."""
    watches_steps: ClassVar[bool] = False
    """Whether it must see every physics step. This is set for you, by whether the class overrides `after_step`."""

    def __init_subclass__(cls) -> None:
        cls.watches_steps = cls.after_step is not Instrument.after_step

    def __init__(self, model: Any, period_s: float, feet: Mapping[str, Ints]) -> None:
        """Start measuring one episode."""
        self.model = model
        """The episode's `mujoco.MjModel`."""
        self.period_s = period_s
        """The length of a control tick."""
        self.feet = feet
        """By foot that the task's file names: the ids of its geoms, (geoms,)."""

    def after_step(self, data: Any, step_s: float) -> None:
        """Record one physics step of `step_s` seconds, given the `mujoco.MjData` after it. By default, do nothing."""

    def at_tick(self, data: Any) -> float:
        """Return the metric's value for the control tick that has just ended, given the `mujoco.MjData`."""
        raise NotImplementedError


@register_metric
class MechanicalPower(Instrument):
    """The actuators' mean mechanical power. Braking counts as driving does, since few robots recover that energy."""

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
    """The actuators' mechanical work over the episode. Braking counts as driving does."""

    name = "mechanical_energy"
    unit = "J"
    reduce = "integral"


@register_metric
class PeakTorque(Instrument):
    """The highest torque or force that the actuators put on any joint, at any physics step."""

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
    """The root mean square of the jerk of the hinges and slides, by finite differences between control ticks."""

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
    """The distance that the feet slide over what they touch, summed over the feet. Rolling is not slip.

    The value at a tick is a speed in m/s, which the reduction integrates.
    """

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
        is_active = contacts.efc_address >= 0
        is_between_geoms = (contacts.geom >= 0).all(axis=1)
        pressing = np.flatnonzero(is_active & is_between_geoms)
        geoms = contacts.geom[pressing]  # (contacts, 2)
        bodies = self.model.geom_bodyid[geoms]

        # MuJoCo gives a body's velocity at the centre of mass of its whole tree, so move it to the contact.
        levers = contacts.pos[pressing, None] - data.subtree_com[self.model.body_rootid[bodies]]
        velocities = data.cvel[bodies, 3:] + np.cross(data.cvel[bodies, :3], levers)
        relative_velocities = velocities[:, 1] - velocities[:, 0]
        tangents = contacts.frame[pressing, 3:].reshape(-1, 2, 3)
        sliding_speeds = np.linalg.norm(np.einsum("cij,cj->ci", tangents, relative_velocities), axis=1)

        touches = self._is_of_foot[:, geoms].any(axis=2)  # (feet, contacts)
        mean_speeds = touches @ sliding_speeds / np.maximum(touches.sum(axis=1), 1)
        return float(mean_speeds.sum())
