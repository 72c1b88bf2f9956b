"""Write an episode's physical values into a MuJoCo model. Every task on MuJoCo gets its faults from here."""

from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.mujoco.quaternions import rotation_matrix
from simgate.engines.mujoco.targets import FaultTargets, rated_forces
from simgate.errors import InputError
from simgate.faults.scene_setup import Setup

ModelArrays = dict[str, Any]
"""Arrays of a model, by their names."""
_ALWAYS_RESTORED = (
    "body_mass",
    "body_inertia",
    "body_ipos",
    "dof_frictionloss",
    "pair_friction",
    "geom_friction",
    "geom_priority",
    "geom_condim",
    "actuator_gainprm",
    "actuator_biasprm",
    "actuator_forcerange",
    "actuator_forcelimited",
    "cam_pos",
    "cam_quat",
)
"""The arrays that are put back to their nominal values before any faults are written."""
_SPRINGS = ("geom_solref", "geom_solimp", "pair_solref", "pair_solimp")
_RESTORED_IF_USED = {
    "stiffness_share": _SPRINGS,
    "damping_ratio": _SPRINGS,
    "scale": ("geom_size", "geom_pos", "geom_rbound", "geom_aabb", "bvh_aabb"),
    "mass_centre": ("bvh_aabb", "body_sameframe", "geom_sameframe", "site_sameframe"),
    "effort_share": ("jnt_actfrcrange",),
}
"""The further arrays that each field of a setup writes.

A task's own code may move a marker in mid-episode, so these are put back only once that field has been used.
"""
_MIN_IMPEDANCE = 1e-4


def copy_nominal_arrays(model: mujoco.MjModel, of_any_fault: bool = False) -> ModelArrays:
    """Copy the arrays that most faults write, or all with `of_any_fault`. Each change then starts from the copies."""
    names = list(_ALWAYS_RESTORED)
    if of_any_fault:
        for further_names in _RESTORED_IF_USED.values():
            names += further_names
    return {name: getattr(model, name).copy() for name in names}


class MujocoFaultWriter:
    """Writes a `Setup` into any copy of one model."""

    def __init__(self, targets: FaultTargets, limits_joints: bool = False) -> None:
        """Prepare to write. With `limits_joints`, effort is limited at the joint as in Isaac Lab, not the actuator."""
        self.targets = targets
        self._limits_joints = limits_joints
        self._scratch = mujoco.MjData(targets.model)

    def plain_setup(self, nominal: ModelArrays, faulty_targets: Collection[str]) -> Setup:
        """Return what faults on these targets start from, for a task that makes no setup of its own."""
        bodies = {name: body for name, body in self.targets.bodies.items() if name in faulty_targets}
        return Setup(
            mass_kg={name: float(nominal["body_mass"][body]) for name, body in bodies.items()},
            halves={name: self._equivalent_box_halves(nominal, body) for name, body in bodies.items()},
        )

    def write(self, model: mujoco.MjModel, nominal: ModelArrays, setup: Setup, level_geoms: Ints | None = None) -> None:
        """Put the model back to `nominal`, and then give it the setup's values.

        `nominal` gains each array that is written for the first time. For a model with terrain, `level_geoms` is
        `Terrain.level_geoms`.
        """
        for field, names in _RESTORED_IF_USED.items():
            if getattr(setup, field):
                nominal |= {name: getattr(model, name).copy() for name in names if name not in nominal}
        for name, values in nominal.items():
            getattr(model, name)[:] = values
        self._write_bodies(model, nominal, setup)
        self._write_surfaces(model, nominal, setup, level_geoms)
        self._write_actuators(model, setup)
        for name, shift in setup.camera_shifts.items():
            camera = model.camera(name)
            camera.pos += shift[:3]
            mujoco.mju_quatIntegrate(camera.quat, shift[3:], 1.0)
        scratch = self._scratch if level_geoms is None else mujoco.MjData(model)  # Terrain changes the model's sizes.
        mujoco.mj_setConst(model, scratch)  # This also covers what the task's own code has changed.

    def _write_bodies(self, model: mujoco.MjModel, nominal: ModelArrays, setup: Setup) -> None:
        for name, mass_kg in setup.mass_kg.items():
            body = self.targets.bodies[name]
            scale = setup.scale.get(name, 1.0)
            if mass_kg != nominal["body_mass"][body] or scale != 1:  # Another name for the body may have a fault.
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

    def _write_surfaces(
        self, model: mujoco.MjModel, nominal: ModelArrays, setup: Setup, level_geoms: Ints | None
    ) -> None:
        priority = nominal["geom_priority"].max(initial=0) + 1
        for name in dict.fromkeys([*setup.stiffness_share, *setup.damping_ratio]):
            geoms, pairs = self._geoms_and_pairs(model, name, level_geoms)
            _give_priority(model, geoms, priority)
            for geom in geoms:
                _soften(model.geom_solref[geom], model.geom_solimp[geom], setup, name)
            for pair in pairs:
                _soften(model.pair_solref[pair], model.pair_solimp[pair], setup, name)
        for name, coefficient in setup.friction.items():
            geoms, pairs = self._geoms_and_pairs(model, name, level_geoms)
            model.geom_friction[geoms, 0] = coefficient
            _give_priority(model, geoms, priority)
            model.pair_friction[pairs, :2] = coefficient

    def _geoms_and_pairs(self, model: mujoco.MjModel, surface: str, level_geoms: Ints | None) -> tuple[Ints, Any]:
        """Return a surface's geoms, with any terrain that counts as one of them, and their explicit contact pairs."""
        geoms = self.targets.surfaces[surface]
        if level_geoms is not None:
            geoms = np.flatnonzero(np.isin(level_geoms, geoms))
        if not model.npair:
            return geoms, []
        return geoms, np.flatnonzero(np.isin(model.pair_geom1, geoms) | np.isin(model.pair_geom2, geoms))

    def _write_actuators(self, model: mujoco.MjModel, setup: Setup) -> None:
        for name, group in self.targets.groups.items():
            if setup.friction_share.get(name):
                dofs = model.jnt_dofadr[model.actuator_trnid[group, 0]]
                gears = np.abs(model.actuator_gear[group, 0])
                model.dof_frictionloss[dofs] += setup.friction_share[name] * rated_forces(model, group) * gears
            if setup.effort_share.get(name, 1.0) < 1:
                self._limit_effort(model, group, setup.effort_share[name])
            if name in setup.gain_share:
                _scale_gain(model, group, setup.gain_share[name])

    def _limit_effort(self, model: mujoco.MjModel, group: Ints, share: float) -> None:
        if self._limits_joints:
            model.jnt_actfrcrange[model.actuator_trnid[group, 0]] *= share
            return
        limits = share * rated_forces(model, group)[:, None]
        is_limited = model.actuator_forcelimited[group, None]
        ranges = np.where(is_limited, model.actuator_forcerange[group], (-np.inf, np.inf))
        model.actuator_forcerange[group] = np.clip(ranges, -limits, limits)
        model.actuator_forcelimited[group] = True

    def _equivalent_box_halves(self, nominal: ModelArrays, body: int) -> Floats:
        """Return the half-extents, along the body's axes, of the uniform box that has the body's inertia."""
        inertia = nominal["body_inertia"][body]
        halves_squared = 1.5 * (inertia.sum() - 2 * inertia) / nominal["body_mass"][body]
        halves_m = np.sqrt(np.maximum(halves_squared, 0))
        principal_axes = rotation_matrix(self.targets.model.body_iquat[body])
        return np.asarray(np.abs(principal_axes) @ halves_m)


def _shift_mass(model: mujoco.MjModel, body: int, shift_m: Floats) -> None:
    """Move a body's centre of mass, and leave its geoms and its sites where they are."""
    if model.body_simple[body]:
        raise InputError("the model's compiler takes the mass from the geoms, so centre_of_mass cannot move it")
    model.body_ipos[body] += shift_m
    # The bounding boxes are placed from the centre of mass, so they have to move back.
    _bounding_boxes(model, body)[:, :3] -= shift_m @ rotation_matrix(model.body_iquat[body])
    model.body_sameframe[body] = 0
    model.geom_sameframe[model.geom_bodyid == body] = 0
    model.site_sameframe[model.site_bodyid == body] = 0


def _give_priority(model: mujoco.MjModel, geoms: Ints, priority: int) -> None:
    """Let these geoms decide the friction and the spring of their contacts.

    A contact would otherwise take the larger friction of its two sides, and the mean of their springs.
    """
    model.geom_priority[geoms] = priority
    model.geom_condim[geoms] = np.maximum(model.geom_condim[geoms], 3)


def _soften(solref: Floats, solimp: Floats, setup: Setup, surface: str) -> None:
    """Give one contact's parameters, in place, the stiffness and the damping that the setup has for a surface."""
    if solref[0] <= 0:  # This is MuJoCo's other form: minus the stiffness, and minus the damping.
        stiffness, damping = -solref
        time_constant_s = 2 / damping
        damping_ratio = damping / (2 * stiffness**0.5)
        solref[:] = (time_constant_s, damping_ratio)
    solref[:] = setup.contact_spring(surface, *solref)
    solimp[:2] = np.maximum(solimp[:2] - setup.impedance_loss(surface), _MIN_IMPEDANCE)


def _scale_gain(model: mujoco.MjModel, group: Ints, share: float) -> None:
    """Scale the actuators' gains. A position servo keeps its damping, but for a velocity servo that is the gain."""
    without_stiffness = group[model.actuator_biasprm[group, 1] == 0]
    model.actuator_biasprm[without_stiffness, 2] *= share
    model.actuator_gainprm[group, 0] *= share
    model.actuator_biasprm[group, 1] *= share


def _bounding_boxes(model: mujoco.MjModel, body: int) -> Any:
    """Return a view of the boxes by which MuJoCo rules out a body's collisions. Each is a centre and half-extents."""
    return model.bvh_aabb[model.body_bvhadr[body] :][: model.body_bvhnum[body]]
