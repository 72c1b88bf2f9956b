"""What the physical faults can act on in a MuJoCo model, given the names in its task's file."""

from collections.abc import Collection, Mapping
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.mujoco.names import colliding, find_actuators, find_geoms, on_joints, single_actuators
from simgate.engines.mujoco.terrain import find_floors
from simgate.errors import InputError, suggest
from simgate.faults.terrain import TERRAIN

_ON_SURFACES = ("friction", "slip", "contact_stiffness", "restitution")
_NEEDS = {
    **dict.fromkeys(("payload", "added_mass", "push"), "a body that moves and has mass, under `objects`"),
    "centre_of_mass": "a body under `objects` whose mass does not lie at its origin",
    **dict.fromkeys(("actuator_saturation", "thermal_fade"), "actuators with a limit on their force"),
    **dict.fromkeys(_ON_SURFACES, "a body or a geom that collides, under `objects`"),
    "part_pose": "a body with a free joint, under `objects`",
    "part_size": "a body under `objects` with a free joint, no mesh and no body below it",
    "weak_gain": "an actuator",
    "camera_pose": "one of the model's cameras, under `cameras`",
    "joint_friction": "actuators on joints, with a limit on their force",
    **dict.fromkeys(TERRAIN, "a plane for a floor, and a body with a free joint"),
}


class FaultTargets:
    def __init__(
        self,
        model: mujoco.MjModel,
        objects: Mapping[str, str],
        actuators: Mapping[str, Any],
        cameras: Collection[str],
    ) -> None:
        """The last three are as a task's file gives them."""
        _check_cameras(model, cameras)
        self.model = model
        self.cameras = list(cameras)
        self.objects = {name: find_geoms(model, body, "objects") for name, body in objects.items()}
        """By name: its body, and all its geoms."""
        collides = colliding(model)
        self.surfaces = {
            name: geoms[collides[geoms]] for name, (_, geoms) in self.objects.items() if collides[geoms].any()
        }
        self.bodies = {
            name: body
            for name, (body, _) in self.objects.items()
            if model.body_weldid[body] and model.body_mass[body] > 0
        }
        """Those that move."""
        self.free = {
            name: int(model.jnt_qposadr[model.body_jntadr[body]])
            for name, body in self.bodies.items()
            if model.body_jntnum[body] and model.jnt_type[model.body_jntadr[body]] == mujoco.mjtJoint.mjJNT_FREE
        }
        """By name: where its pose lies in `qpos`."""
        self.groups = {name: find_actuators(model, name, patterns) for name, patterns in actuators.items()}
        self.groups = self.groups or ({"actuators": np.arange(model.nu)} if model.nu else {})
        singles = {name: group for name, group in single_actuators(model).items() if name not in self.groups}
        self.groups |= singles
        self.single_joints = list(singles)
        self.floors = find_floors(model, self.surfaces)

    def by_fault(self) -> dict[str, list[str]]:
        """Return the targets of each fault that needs only the model. Some have none."""
        model = self.model
        rated = [name for name, group in self.groups.items() if np.isfinite(ratings(model, group)).all()]
        off_centre = model.body_simple == 0  # MuJoCo compiles a short cut for the others, which ignores a shift.
        return {
            **{fault: list(self.bodies) for fault in ("payload", "added_mass", "push")},
            "centre_of_mass": [name for name, body in self.bodies.items() if off_centre[body]],
            **dict.fromkeys(("actuator_saturation", "thermal_fade"), rated),
            **{fault: list(self.surfaces) for fault in _ON_SURFACES},
            "part_pose": list(self.free),
            "part_size": [name for name in self.free if self._can_scale(self.bodies[name])],
            "weak_gain": list(self.groups),
            "joint_friction": [name for name in rated if on_joints(model)[self.groups[name]].all()],
            "camera_pose": self.cameras,
            **{fault: list(self.floors) for fault in TERRAIN},
        }

    def offers(self, targets: Mapping[str, list[str]], needs: Mapping[str, str]) -> dict[str, Any]:
        """Return the keys of a task's spec. `targets` and `needs` are by fault, and go before the model's own."""
        by_fault = self.by_fault() | dict(targets)
        all_needs = _NEEDS | dict(needs)
        return {
            "physical_faults": {fault: names for fault, names in by_fault.items() if names},
            "lacks": {fault: need for fault, need in all_needs.items() if not by_fault.get(fault)},
            "nominal": self._nominal(),
            "single_joints": self.single_joints,
            "surfaces": [name for name, (_, geoms) in self.objects.items() if len(geoms)],
            "surveyed_views": self.cameras,
            "on_mujoco": True,
        }

    def _can_scale(self, body: int) -> bool:
        model = self.model
        has_mesh = (model.geom_dataid[model.geom_bodyid == body] >= 0).any()
        return not has_mesh and body not in model.body_parentid[1:]

    def _nominal(self) -> dict[tuple[str, str, str], tuple[float, float]]:
        model = self.model
        usual = {("payload", name, "mass_kg"): model.body_mass[body] for name, body in self.bodies.items()}
        usual |= {("part_size", name, "scale"): 1.0 for name in self.free}
        for name, geoms in self.surfaces.items():
            usual["friction", name, "coefficient"] = model.geom_friction[geoms, 0].min()
            usual["slip", name, "coefficient"] = model.geom_friction[geoms, 0].min()
        return {key: (float(value), float(value)) for key, value in usual.items()}


def ratings(model: mujoco.MjModel, group: Ints) -> Floats:
    """Return each actuator's most force: by its own limit, by its joint's, or for a motor by its control's."""
    most = np.where(model.actuator_forcelimited[group], np.abs(model.actuator_forcerange[group]).max(axis=1), np.inf)
    is_on_joint = on_joints(model)
    for row, index in enumerate(group):
        joint = model.actuator_trnid[index, 0]
        if is_on_joint[index] and model.jnt_actfrclimited[joint]:
            most[row] = min(most[row], np.abs(model.jnt_actfrcrange[joint]).max() / abs(model.actuator_gear[index, 0]))
        if model.actuator_ctrllimited[index] and model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_NONE:
            most[row] = min(most[row], np.abs(model.actuator_ctrlrange[index] * model.actuator_gainprm[index, 0]).max())
    return most


def _check_cameras(model: mujoco.MjModel, cameras: Collection[str]) -> None:
    names = [model.camera(index).name for index in range(model.ncam)]
    for camera in cameras:
        if camera not in names:
            raise InputError(f"cameras: the model has no camera '{camera}'. {suggest(camera, filter(None, names))}")
