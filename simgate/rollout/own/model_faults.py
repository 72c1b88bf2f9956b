"""The physical faults on any MuJoCo model: its file names the bodies and the actuators that they act on."""

import fnmatch
import math
from collections.abc import Collection, Mapping
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.errors import InputError, suggest
from simgate.faults.base import Draw, Setup
from simgate.faults.catalogue import apply_physical
from simgate.rollout.own.ground import TERRAIN, find_floors

_WRITTEN = (
    *("body_mass", "body_inertia", "body_ipos", "dof_frictionloss", "pair_friction"),
    *("geom_friction", "geom_priority", "geom_condim", "actuator_gainprm", "actuator_biasprm"),
    *("actuator_forcerange", "actuator_forcelimited", "cam_pos", "cam_quat"),
)
_NEEDS = {
    **dict.fromkeys(("payload", "added_mass", "push"), "a body that moves and has mass, under `objects`"),
    "centre_of_mass": "a body under `objects` whose mass does not lie at its origin",
    **dict.fromkeys(("actuator_saturation", "thermal_fade"), "actuators with a limit on their force"),
    "friction": "a body or a geom that collides, under `objects`",
    "part_pose": "a body with a free joint, under `objects`",
    "weak_gain": "an actuator",
    "camera_pose": "one of the model's cameras, under `cameras`",
    "joint_friction": "actuators on joints, with a limit on their force",
    **dict.fromkeys(TERRAIN, "a plane for a floor, and a body with a free joint"),
}
_FREE, _ON_JOINT = mujoco.mjtJoint.mjJNT_FREE, mujoco.mjtTrn.mjTRN_JOINT


def find_geoms(model: mujoco.MjModel, name: str, key: str) -> tuple[int, Ints]:
    """A body and its geoms, or a geom of that name and its body."""
    if (body := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, name)) >= 0:
        return body, np.flatnonzero(model.geom_bodyid == body)
    if (geom := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, name)) >= 0:
        return int(model.geom_bodyid[geom]), np.array([geom])
    names = filter(
        None, [*(model.body(i).name for i in range(model.nbody)), *(model.geom(i).name for i in range(model.ngeom))]
    )
    raise InputError(f"{key}: the model has no body or geom '{name}'. {suggest(name, names)[:400]}")


def colliding(model: mujoco.MjModel) -> Bools:
    """By geom."""
    touch: Bools = (model.geom_contype | model.geom_conaffinity) != 0
    touch[np.concatenate([model.pair_geom1, model.pair_geom2])] = True
    return touch


def box_halves(mass_kg: float, inertia: Floats) -> Floats:
    """Of the box that has these principal moments."""
    return np.sqrt(np.maximum(1.5 * (inertia.sum() - 2 * inertia) / mass_kg, 0))


class ModelFaults:
    def __init__(
        self, model: mujoco.MjModel, objects: Mapping[str, str], actuators: Mapping[str, Any], cameras: Collection[str]
    ) -> None:
        """The last three are as a task's file gives them."""
        for camera in cameras:
            if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, camera) < 0:
                hint = suggest(camera, filter(None, (model.camera(index).name for index in range(model.ncam))))
                raise InputError(f"cameras: the model has no camera '{camera}'. {hint}")
        found = {name: find_geoms(model, body, "objects") for name, body in objects.items()}
        touch = colliding(model)
        self._geoms = {name: geoms[touch[geoms]] for name, (_, geoms) in found.items() if touch[geoms].any()}
        self._bodies = {
            name: body for name, (body, _) in found.items() if model.body_weldid[body] and model.body_mass[body] > 0
        }
        joints = {name: model.body_jntadr[body] for name, body in self._bodies.items() if model.body_jntnum[body]}
        self._free = {
            name: model.jnt_qposadr[joint] for name, joint in joints.items() if model.jnt_type[joint] == _FREE
        }
        self._groups = {name: _actuators(model, name, patterns) for name, patterns in actuators.items()}
        self._groups = self._groups or ({"actuators": np.arange(model.nu)} if model.nu else {})
        singles = {name: group for name, group in _single_actuators(model).items() if name not in self._groups}
        self._groups |= singles
        self.single_joints = list(singles)
        self.floors = find_floors(model, self._geoms)
        self._model, self._scratch = model, mujoco.MjData(model)
        rated = [name for name, group in self._groups.items() if np.isfinite(_ratings(model, group)).all()]
        on_joints = [name for name in rated if (model.actuator_trntype[self._groups[name]] == _ON_JOINT).all()]
        targets = {
            **dict.fromkeys(("payload", "added_mass", "push"), tuple(self._bodies)),
            # MuJoCo takes short cuts for a body whose mass lies at its origin, and would ignore a shift.
            "centre_of_mass": [
                n for n, b in self._bodies.items() if not (model.body_simple[b] or model.body_sameframe[b])
            ],
            **dict.fromkeys(("actuator_saturation", "thermal_fade"), rated),
            "friction": list(self._geoms),
            "part_pose": list(self._free),
            "weak_gain": list(self._groups),
            "joint_friction": on_joints,
            "camera_pose": list(cameras),
            **dict.fromkeys(TERRAIN, tuple(self.floors)),
        }
        self.targets = {fault: names for fault, names in targets.items() if names}
        self.lacks = {fault: _NEEDS[fault] for fault, names in targets.items() if not names}
        self.nominal = {
            ("payload", name, "mass_kg"): (float(model.body_mass[body]),) * 2 for name, body in self._bodies.items()
        }
        for name, geoms in self._geoms.items():
            self.nominal["friction", name, "coefficient"] = (float(model.geom_friction[geoms, 0].min()),) * 2

    def before(self, model: mujoco.MjModel) -> dict[str, Any]:
        """The values as the task's own code has left them, from which each change starts."""
        return {name: getattr(model, name).copy() for name in _WRITTEN}

    def place(self, data: mujoco.MjData, draw: Draw) -> None:
        moved = {fault.target: self._free[fault.target] for fault in draw.faults if fault.name == "part_pose"}
        starts = {name: self._model.qpos0[at : at + 7] for name, at in moved.items()}
        setup = Setup(
            {}, poses={name: np.full(4, np.nan) for name in moved}, spots={n: tuple(s[:3]) for n, s in starts.items()}
        )
        apply_physical(setup, Draw(draw.seed, tuple(fault for fault in draw.faults if fault.name == "part_pose")))
        for name, at in moved.items():
            x_m, y_m, _, yaw = setup.poses[name]
            data.qpos[at : at + 2] = np.where(np.isnan([x_m, y_m]), data.qpos[at : at + 2], [x_m, y_m])
            if not math.isnan(yaw):
                turn = np.array([math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)])
                mujoco.mju_mulQuat(data.qpos[at + 3 : at + 7], turn, starts[name][3:])

    def write(
        self,
        model: mujoco.MjModel,
        data: mujoco.MjData,
        draw: Draw,
        before: Mapping[str, Any],
        stands_for: Ints | None = None,
    ) -> None:
        """`stands_for` is as `Ground` has it, for a model with terrain."""
        for name, values in before.items():
            getattr(model, name)[:] = values
        loaded = [fault.target for fault in draw.faults if fault.name == "added_mass"]
        setup = Setup(
            dict.fromkeys(self._groups, 1.0),
            mass_kg={name: float(model.body_mass[self._bodies[name]]) for name in loaded},
            halves={name: _halves(model, body) for name, body in self._bodies.items()},
        )
        apply_physical(setup, Draw(draw.seed, tuple(fault for fault in draw.faults if fault.name != "part_pose")))
        for name, mass_kg in setup.mass_kg.items():
            model.body_inertia[self._bodies[name]] *= mass_kg / model.body_mass[self._bodies[name]]
            model.body_mass[self._bodies[name]] = mass_kg
        for name, shift in setup.mass_centre.items():
            model.body_ipos[self._bodies[name]] += shift
        for name in (fault.target for fault in (*draw.faults, *draw.waiting) if fault.name == "push"):
            data.xfrc_applied[self._bodies[name], :3] = setup.push_n.get(name, 0.0)
        for name, coefficient in setup.friction.items():
            # A contact takes the larger friction of its pair, unless one side has priority.
            geoms = self._geoms[name]
            if stands_for is not None:
                geoms = np.flatnonzero(np.isin(stands_for, geoms))
            model.geom_friction[geoms, 0], model.geom_priority[geoms] = coefficient, before["geom_priority"].max() + 1
            model.geom_condim[geoms] = np.maximum(model.geom_condim[geoms], 3)
            model.pair_friction[np.isin(model.pair_geom1, geoms) | np.isin(model.pair_geom2, geoms), :2] = coefficient
        for fault in (fault for fault in draw.faults if fault.name == "camera_pose"):
            move = apply_physical(Setup({}), Draw(draw.seed, (fault,))).camera_shift
            assert move is not None
            camera = model.camera(fault.target)
            camera.pos += move[:3]
            mujoco.mju_quatIntegrate(camera.quat, move[3:], 1.0)
        faulty = {fault.target for fault in draw.faults}
        for name, group in self._groups.items():
            if name not in faulty:
                continue
            _weaken(
                model,
                group,
                setup.gain_share.get(name, 1.0),
                setup.effort_share[name],
                setup.friction_share.get(name, 0.0),
            )
        scratch = self._scratch if stands_for is None else mujoco.MjData(model)
        mujoco.mj_setConst(model, scratch)  # For what the task's own code changed, too.


def _halves(model: mujoco.MjModel, body: int) -> Floats:
    axes = np.zeros(9)
    mujoco.mju_quat2Mat(axes, model.body_iquat[body])
    return np.asarray(np.abs(axes.reshape(3, 3)) @ box_halves(model.body_mass[body], model.body_inertia[body]))


def _actuators(model: mujoco.MjModel, group: str, patterns: list[str]) -> Ints:
    names = [model.actuator(index).name for index in range(model.nu)]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise InputError(
                f"actuators.{group}: no actuator is named like '{pattern}'. {suggest(pattern, names)[:400]}"
            )
    return np.flatnonzero([any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns) for name in names])


def _single_actuators(model: mujoco.MjModel) -> dict[str, Ints]:
    """Return each actuator as a group of one, by the name of its joint or else by its own."""
    groups: dict[str, list[int]] = {}
    for index in range(model.nu):
        joint = model.joint(model.actuator_trnid[index, 0]).name if model.actuator_trntype[index] == _ON_JOINT else ""
        groups.setdefault(joint or model.actuator(index).name, []).append(index)
    return {name: np.array(indices) for name, indices in groups.items() if name}


def _ratings(model: mujoco.MjModel, group: Ints) -> Floats:
    """The most force of each: by its own limit, by its joint's, or for a motor by its control's. Else infinite."""
    found = np.where(model.actuator_forcelimited[group], np.abs(model.actuator_forcerange[group]).max(axis=1), np.inf)
    for row, index in enumerate(group):
        joint = model.actuator_trnid[index, 0]
        if model.actuator_trntype[index] == _ON_JOINT and model.jnt_actfrclimited[joint]:
            found[row] = min(
                found[row], np.abs(model.jnt_actfrcrange[joint]).max() / abs(model.actuator_gear[index, 0])
            )
        if model.actuator_ctrllimited[index] and model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_NONE:
            found[row] = min(
                found[row], np.abs(model.actuator_ctrlrange[index] * model.actuator_gainprm[index, 0]).max()
            )
    return found


def _weaken(model: mujoco.MjModel, group: Ints, gain: float, effort: float, friction: float) -> None:
    if friction:
        dofs = model.jnt_dofadr[model.actuator_trnid[group, 0]]
        model.dof_frictionloss[dofs] += friction * _ratings(model, group) * np.abs(model.actuator_gear[group, 0])
    if effort < 1:
        most, own = effort * _ratings(model, group)[:, None], model.actuator_forcerange[group]
        own = np.where(model.actuator_forcelimited[group, None], own, (-np.inf, np.inf))
        model.actuator_forcerange[group], model.actuator_forcelimited[group] = np.clip(own, -most, most), True
    # A position servo keeps its damping. For a velocity servo, that is its gain.
    on_velocity = group[model.actuator_biasprm[group, 1] == 0]
    model.actuator_biasprm[on_velocity, 2] *= gain
    model.actuator_gainprm[group, 0] *= gain
    model.actuator_biasprm[group, 1] *= gain
