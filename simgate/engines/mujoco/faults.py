"""Write an episode's physical values into a MuJoCo model. Every task on MuJoCo gets its faults from here."""

from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.mujoco.targets import FaultTargets, ratings
from simgate.errors import InputError
from simgate.faults.scene_setup import Setup

Values = dict[str, Any]
"""Arrays of a model, by their names."""
_USUALLY_WRITTEN = (
    *("body_mass", "body_inertia", "body_ipos", "dof_frictionloss", "pair_friction"),
    *("geom_friction", "geom_priority", "geom_condim", "actuator_gainprm", "actuator_biasprm"),
    *("actuator_forcerange", "actuator_forcelimited", "cam_pos", "cam_quat"),
)
_SPRINGS = ("geom_solref", "geom_solimp", "pair_solref", "pair_solimp")
_ALSO_WRITTEN = {
    "stiffness_share": _SPRINGS,
    "damping_ratio": _SPRINGS,
    "scale": ("geom_size", "geom_pos", "geom_rbound", "geom_aabb", "bvh_aabb"),
    "mass_centre": ("bvh_aabb", "body_sameframe", "geom_sameframe", "site_sameframe"),
    "effort_share": ("jnt_actfrcrange",),
}
"""By field of a setup. A task's own code may move a marker in mid-episode, so these are put back only where needed."""


def values_before(model: mujoco.MjModel, of_any_fault: bool = False) -> Values:
    """Copy what faults write. Each change then starts from those values."""
    names = [*_USUALLY_WRITTEN, *(name for names in _ALSO_WRITTEN.values() if of_any_fault for name in names)]
    return {name: getattr(model, name).copy() for name in names}


class MujocoFaultWriter:
    def __init__(self, targets: FaultTargets, limits_joints: bool = False) -> None:
        """With `limits_joints`, effort is limited at the joint, as Isaac Lab does it, and not in the actuator."""
        self.targets = targets
        self._limits_joints = limits_joints
        self._scratch = mujoco.MjData(targets.model)

    def plain_setup(self, before: Values, faulty: Collection[str]) -> Setup:
        """Return what faults on these targets start from, for a task that makes no setup of its own."""
        bodies = {name: body for name, body in self.targets.bodies.items() if name in faulty}
        return Setup(
            mass_kg={name: float(before["body_mass"][body]) for name, body in bodies.items()},
            halves={name: self._halves(before, body) for name, body in bodies.items()},
        )

    def write(self, model: mujoco.MjModel, before: Values, setup: Setup, stands_for: Ints | None = None) -> None:
        """`before` gains each array that is written for the first time. `stands_for` is as `Ground` has it."""
        for field, names in _ALSO_WRITTEN.items():
            if getattr(setup, field):
                before |= {name: getattr(model, name).copy() for name in names if name not in before}
        for name, values in before.items():
            getattr(model, name)[:] = values
        self._write_bodies(model, before, setup)
        self._write_surfaces(model, before, setup, stands_for)
        self._write_actuators(model, setup)
        for name, shift in setup.camera_shifts.items():
            camera = model.camera(name)
            camera.pos += shift[:3]
            mujoco.mju_quatIntegrate(camera.quat, shift[3:], 1.0)
        scratch = self._scratch if stands_for is None else mujoco.MjData(model)
        mujoco.mj_setConst(model, scratch)  # For what the task's own code changed, too.

    def _write_bodies(self, model: mujoco.MjModel, before: Values, setup: Setup) -> None:
        for name, mass_kg in setup.mass_kg.items():
            body = self.targets.bodies[name]
            scale = setup.scale.get(name, 1.0)
            if mass_kg != before["body_mass"][body] or scale != 1:  # Another name for the body may have a fault.
                model.body_inertia[body] *= scale**2 * mass_kg / model.body_mass[body]
                model.body_mass[body] = mass_kg
        for name, scale in setup.scale.items():
            body = self.targets.bodies[name]
            geoms = model.geom_bodyid == body
            for lengths in (model.geom_size, model.geom_pos, model.geom_rbound, model.geom_aabb):
                lengths[geoms] *= scale
            model.body_ipos[body] *= scale
            _bounding_boxes(model, body)[:] *= scale
        for name, shift in setup.mass_centre.items():
            _shift_mass(model, self.targets.bodies[name], shift)

    def _write_surfaces(self, model: mujoco.MjModel, before: Values, setup: Setup, stands_for: Ints | None) -> None:
        def geoms_and_pairs(name: str) -> tuple[Ints, Any]:
            geoms = self.targets.surfaces[name]
            if stands_for is not None:
                geoms = np.flatnonzero(np.isin(stands_for, geoms))
            if not model.npair:
                return geoms, []
            return geoms, np.flatnonzero(np.isin(model.pair_geom1, geoms) | np.isin(model.pair_geom2, geoms))

        top_priority = before["geom_priority"].max(initial=0)
        for name in dict.fromkeys([*setup.stiffness_share, *setup.damping_ratio]):
            geoms, pairs = geoms_and_pairs(name)
            _let_decide(model, geoms, top_priority + 1)
            for geom in geoms:
                _soften(model.geom_solref[geom], model.geom_solimp[geom], setup, name)
            for pair in pairs:
                _soften(model.pair_solref[pair], model.pair_solimp[pair], setup, name)
        for name, coefficient in setup.friction.items():
            geoms, pairs = geoms_and_pairs(name)
            model.geom_friction[geoms, 0] = coefficient
            _let_decide(model, geoms, top_priority + 1)
            model.pair_friction[pairs, :2] = coefficient

    def _write_actuators(self, model: mujoco.MjModel, setup: Setup) -> None:
        for name, group in self.targets.groups.items():
            if setup.friction_share.get(name):
                dofs = model.jnt_dofadr[model.actuator_trnid[group, 0]]
                gears = np.abs(model.actuator_gear[group, 0])
                model.dof_frictionloss[dofs] += setup.friction_share[name] * ratings(model, group) * gears
            if setup.effort_share.get(name, 1.0) < 1:
                self._limit_effort(model, group, setup.effort_share[name])
            if name in setup.gain_share:
                _scale_gain(model, group, setup.gain_share[name])

    def _limit_effort(self, model: mujoco.MjModel, group: Ints, share: float) -> None:
        if self._limits_joints:
            model.jnt_actfrcrange[model.actuator_trnid[group, 0]] *= share
            return
        most = share * ratings(model, group)[:, None]
        own = np.where(model.actuator_forcelimited[group, None], model.actuator_forcerange[group], (-np.inf, np.inf))
        model.actuator_forcerange[group] = np.clip(own, -most, most)
        model.actuator_forcelimited[group] = True

    def _halves(self, before: Values, body: int) -> Floats:
        """Return half the extents of the box that has the body's inertia."""
        inertia = before["body_inertia"][body]
        halves = np.sqrt(np.maximum(1.5 * (inertia.sum() - 2 * inertia) / before["body_mass"][body], 0))
        return np.asarray(np.abs(_axes(self.targets.model.body_iquat[body])) @ halves)


def _shift_mass(model: mujoco.MjModel, body: int, shift_m: Floats) -> None:
    """Move a body's centre of mass, and leave its geoms and its sites where they are."""
    if model.body_simple[body]:
        raise InputError("the model's compiler takes the mass from the geoms, so centre_of_mass cannot move it")
    model.body_ipos[body] += shift_m
    _bounding_boxes(model, body)[:, :3] -= shift_m @ _axes(model.body_iquat[body])  # They are placed from there.
    model.body_sameframe[body] = 0
    model.geom_sameframe[model.geom_bodyid == body] = 0
    model.site_sameframe[model.site_bodyid == body] = 0


def _let_decide(model: mujoco.MjModel, geoms: Ints, priority: int) -> None:
    """Without priority, a contact would take the larger friction of its two sides, and the mean of their springs."""
    model.geom_priority[geoms] = priority
    model.geom_condim[geoms] = np.maximum(model.geom_condim[geoms], 3)


def _soften(spring: Floats, impedance: Floats, setup: Setup, name: str) -> None:
    """Change one `solref` and one `solimp` in place."""
    if spring[0] <= 0:  # MuJoCo's other form, which is minus the stiffness and minus the damping.
        stiffness, damping = -spring
        spring[:] = 2 / damping, damping / (2 * stiffness**0.5)
    spring[:] = setup.contact_spring(name, *spring)
    impedance[:2] = np.maximum(impedance[:2] - setup.impedance_loss(name), 1e-4)


def _scale_gain(model: mujoco.MjModel, group: Ints, share: float) -> None:
    """A position servo keeps its damping. For a velocity servo, that is its gain."""
    on_velocity = group[model.actuator_biasprm[group, 1] == 0]
    model.actuator_biasprm[on_velocity, 2] *= share
    model.actuator_gainprm[group, 0] *= share
    model.actuator_biasprm[group, 1] *= share


def _bounding_boxes(model: mujoco.MjModel, body: int) -> Any:
    """Return a view of those by which MuJoCo rules out a body's collisions: each a centre and half-extents."""
    return model.bvh_aabb[model.body_bvhadr[body] :][: model.body_bvhnum[body]]


def _axes(quaternion: Floats) -> Floats:
    axes = np.zeros(9)
    mujoco.mju_quat2Mat(axes, quaternion)
    return axes.reshape(3, 3)
