"""Find what the physical faults can act on in a MuJoCo model, from the names in its task.yaml."""

from collections.abc import Collection, Mapping
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.mujoco.names import (
    colliding,
    drives_a_joint,
    find_actuators,
    find_body_and_geoms,
    single_actuators,
)
from simgate.engines.mujoco.terrain import find_floors
from simgate.errors import InputError, suggest
from simgate.faults.terrain import TERRAIN_FAULTS

_BODY_FAULTS = ("payload", "added_mass", "push")
_EFFORT_FAULTS = ("actuator_saturation", "thermal_fade")
_SURFACE_FAULTS = ("friction", "slip", "contact_stiffness", "restitution")
_FAULT_NEEDS = {
    **dict.fromkeys(_BODY_FAULTS, "a body that moves and has mass, under `objects`"),
    "centre_of_mass": "a body under `objects` whose mass does not lie at its origin",
    **dict.fromkeys(_EFFORT_FAULTS, "actuators with a limit on their force"),
    **dict.fromkeys(_SURFACE_FAULTS, "a body or a geom that collides, under `objects`"),
    "part_pose": "a body with a free joint, under `objects`",
    "part_size": "a body under `objects` with a free joint, no mesh and no body below it",
    "weak_gain": "an actuator",
    "camera_pose": "one of the model's cameras, under `cameras`",
    "joint_friction": "actuators on joints, with a limit on their force",
    **dict.fromkeys(TERRAIN_FAULTS, "a plane for a floor, and a body with a free joint"),
}
"""What a task must have for each fault, in the words of the message to a user whose task lacks it."""


class FaultTargets:
    """The bodies, geoms and actuators of a model, by the names that a fault can have as its target."""

    def __init__(
        self,
        model: mujoco.MjModel,
        objects: Mapping[str, str],
        actuators: Mapping[str, Any],
        cameras: Collection[str],
    ) -> None:
        """Look up `objects`, `actuators` and `cameras`, which are as task.yaml gives them."""
        _check_cameras(model, cameras)
        self.model = model
        self.cameras = list(cameras)
        self.objects = {name: find_body_and_geoms(model, body, "objects") for name, body in objects.items()}
        """The body and all the geoms of each object."""
        self.surfaces: dict[str, Ints] = {}
        """The geoms that collide, of each object that has some."""
        self.bodies: dict[str, int] = {}
        """The body of each object that moves and has mass."""
        self.free: dict[str, int] = {}
        """Where its pose lies in `qpos`, for each of those that has a free joint."""
        collides = colliding(model)
        for name, (body, geoms) in self.objects.items():
            if collides[geoms].any():
                self.surfaces[name] = geoms[collides[geoms]]
            if model.body_weldid[body] and model.body_mass[body] > 0:
                self.bodies[name] = body
                joint = model.body_jntadr[body]
                if model.body_jntnum[body] and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
                    self.free[name] = int(model.jnt_qposadr[joint])

        self.groups = {name: find_actuators(model, name, patterns) for name, patterns in actuators.items()}
        """The actuators of each group. Each single joint is a group too."""
        if not self.groups and model.nu:
            self.groups["actuators"] = np.arange(model.nu)
        singles = {name: group for name, group in single_actuators(model).items() if name not in self.groups}
        self.groups |= singles
        self.single_joints = list(singles)
        self.floors = find_floors(model, self.surfaces)

    def spec_fields(self, more_targets: Mapping[str, list[str]], more_needs: Mapping[str, str]) -> dict[str, Any]:
        """Return the fields of a task's spec that say which faults it takes, and why it does not take the others.

        Both arguments are by fault. They add to, or replace, what follows from the model alone.
        """
        targets = self._targets_by_fault() | dict(more_targets)
        needs = _FAULT_NEEDS | dict(more_needs)
        return {
            "physical_faults": {fault: names for fault, names in targets.items() if names},
            "lacks": {fault: need for fault, need in needs.items() if not targets.get(fault)},
            "nominal": self._nominal_ranges(),
            "single_joints": self.single_joints,
            "surfaces": [name for name, (_, geoms) in self.objects.items() if len(geoms)],
            "surveyed_views": self.cameras,
            "on_mujoco": True,
        }

    def _targets_by_fault(self) -> dict[str, list[str]]:
        """Return the targets of each fault that needs only the model. Some have none."""
        model = self.model
        rated = [name for name, group in self.groups.items() if np.isfinite(rated_forces(model, group)).all()]
        is_off_centre = model.body_simple == 0  # MuJoCo compiles a short cut for the others, which ignores a shift.
        return {
            **{fault: list(self.bodies) for fault in _BODY_FAULTS},
            "centre_of_mass": [name for name, body in self.bodies.items() if is_off_centre[body]],
            **dict.fromkeys(_EFFORT_FAULTS, rated),
            **{fault: list(self.surfaces) for fault in _SURFACE_FAULTS},
            "part_pose": list(self.free),
            "part_size": [name for name in self.free if self._can_scale(self.bodies[name])],
            "weak_gain": list(self.groups),
            "joint_friction": [name for name in rated if drives_a_joint(model)[self.groups[name]].all()],
            "camera_pose": self.cameras,
            **{fault: list(self.floors) for fault in TERRAIN_FAULTS},
        }

    def _can_scale(self, body: int) -> bool:
        model = self.model
        has_mesh = (model.geom_dataid[model.geom_bodyid == body] >= 0).any()
        has_children = body in model.body_parentid[1:]
        return not has_mesh and not has_children

    def _nominal_ranges(self) -> dict[tuple[str, str, str], tuple[float, float]]:
        """Return the model's own value, as a range of no width, by fault, target and fault parameter."""
        values = {}
        for name, body in self.bodies.items():
            values["payload", name, "mass_kg"] = float(self.model.body_mass[body])
        for name in self.free:
            values["part_size", name, "scale"] = 1.0
        for name, geoms in self.surfaces.items():
            friction = float(self.model.geom_friction[geoms, 0].min())
            values["friction", name, "coefficient"] = friction
            values["slip", name, "coefficient"] = friction
        return {key: (value, value) for key, value in values.items()}


def rated_forces(model: mujoco.MjModel, group: Ints) -> Floats:
    """Return each actuator's greatest force, which is infinite where nothing limits it.

    It is the lowest of the actuator's own limit, its joint's limit, and for a motor the limit of its control.
    """
    actuator_limits = np.abs(model.actuator_forcerange[group]).max(axis=1)
    forces = np.where(model.actuator_forcelimited[group], actuator_limits, np.inf)
    is_on_joint = drives_a_joint(model)
    for row, actuator in enumerate(group):
        joint = model.actuator_trnid[actuator, 0]
        if is_on_joint[actuator] and model.jnt_actfrclimited[joint]:
            joint_limit = np.abs(model.jnt_actfrcrange[joint]).max() / abs(model.actuator_gear[actuator, 0])
            forces[row] = min(forces[row], joint_limit)
        is_motor = model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE
        if is_motor and model.actuator_ctrllimited[actuator]:
            control_limit = np.abs(model.actuator_ctrlrange[actuator] * model.actuator_gainprm[actuator, 0]).max()
            forces[row] = min(forces[row], control_limit)
    return forces


def _check_cameras(model: mujoco.MjModel, cameras: Collection[str]) -> None:
    names = [model.camera(index).name for index in range(model.ncam)]
    for camera in cameras:
        if camera not in names:
            raise InputError(f"cameras: the model has no camera '{camera}'. {suggest(camera, filter(None, names))}")
