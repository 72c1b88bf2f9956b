"""Build the terrain faults into any MuJoCo model that has a plane for a floor.

Rough ground replaces the plane under the same geom. Stairs are further geoms, whose contacts are then reported as the
floor's. So a task's own code, its contact sensors and `avoid` take all terrain for the floor.
"""

import copy
import math
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.mujoco.quaternions import from_axis_angle, multiply, rotation_matrix
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.faults.catalogue import FAULTS
from simgate.faults.terrain import TERRAIN_FAULTS, FrictionPatch, RoughGround, Slope, Stairs
from simgate.system.hashing import random_stream

_FASTEST_M_S = 3.0
"""The ground reaches as far as a robot gets at this speed."""
_MAX_BUMPS = 1001
"""The most bumps along each side of rough ground."""
_LEVEL_HEIGHT = 0.5
"""The value in the height field at which rough ground is as high as the floor was."""
_NEAR_M = 0.05
"""A geom this close above a patch gets its friction, so that it has that when it lands."""
_CONTACT_KEYS = ("contype", "conaffinity", "condim", "priority", "friction", "solref", "solimp", "margin")
_PAIR_KEYS = ("condim", "friction", "solref", "solreffriction", "solimp", "margin", "gap")


def find_floors(model: mujoco.MjModel, named_geoms: Mapping[str, Ints]) -> dict[str, int]:
    """Return the geom of each fixed plane, by its name among the task's objects or else by its name in the model.

    A model with no free joint has no floor to offer, since nothing in it stands on one.
    """
    if not (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE).any():
        return {}
    is_floor = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (model.body_weldid[model.geom_bodyid] == 0)
    floors: dict[str, int] = {}
    for geom in np.flatnonzero(is_floor).tolist():
        object_names = [name for name, geoms in named_geoms.items() if geom in geoms]
        for name in object_names or [_name_in_model(model, geom)]:
            floors.setdefault(name, geom)
    return floors


def _name_in_model(model: mujoco.MjModel, floor: int) -> str:
    body = model.geom_bodyid[floor]
    body_name = model.body(body).name if body else ""  # Body 0 is the world.
    return str(model.geom(floor).name or body_name or "floor")


class Terrain:
    """One episode's terrain, and the model that has it."""

    def __init__(
        self, spec: mujoco.MjSpec, level: mujoco.MjModel, floors: Mapping[str, int], draw: Draw, time_limit_s: float
    ) -> None:
        """Build the draw's terrain. `level` is the model that `spec` compiles to. Neither is changed."""
        faults = [fault for fault in draw.faults if fault.name in TERRAIN_FAULTS]
        if len({floors[fault.target] for fault in faults}) > 1:
            raise InputError("the terrain faults of one scenario must all be on one floor")
        self._faults = {fault.name: FAULTS[fault.name].filled(fault.values) for fault in faults}
        """The values of each terrain fault of the episode, by the fault's name."""
        self._floor = floors[faults[0].target]
        self._seed = draw.seed
        self._reach_m = max(10.0, _FASTEST_M_S * time_limit_s)
        self._first_stair_geom = level.ngeom
        self._find_floor_frame(level)
        self.model = self._build(spec, level)
        self.level_geoms = np.arange(self.model.ngeom)
        """By geom: the geom of the level model that it is, or that it counts as."""
        self.level_geoms[self._first_stair_geom :] = self._floor
        self._free_joints = np.flatnonzero(level.jnt_type == mujoco.mjtJoint.mjJNT_FREE)
        self._frictions_off_patch: dict[str, Any] = {}
        # The sensor's type goes by name, because older releases of MuJoCo lack it.
        is_contact_sensor = [mujoco.mjtSensor(kind).name == "mjSENS_CONTACT" for kind in level.sensor_type]
        self._is_contact_sensor_value = np.repeat(is_contact_sensor, level.sensor_dim)

    @property
    def is_rough(self) -> bool:
        return RoughGround.name in self._faults

    @property
    def has_stairs(self) -> bool:
        return Stairs.name in self._faults

    def _find_floor_frame(self, level: mujoco.MjModel) -> None:
        """Find the floor's origin, the rotation that tilts it, and its axes once it is tilted, all in the world."""
        data = mujoco.MjData(level)
        mujoco.mj_kinematics(level, data)
        self._origin = data.geom_xpos[self._floor].copy()
        level_axes = data.geom_xmat[self._floor].reshape(3, 3)
        slope = self._faults.get(Slope.name, {"angle_rad": 0.0, "heading_rad": 0.0})
        across = np.array([math.sin(slope["heading_rad"]), -math.cos(slope["heading_rad"]), 0.0])
        self._local_tilt = from_axis_angle(across, slope["angle_rad"])  # The same rotation, in the floor's frame.
        self._tilt = from_axis_angle(level_axes @ across, slope["angle_rad"])
        self._axes = rotation_matrix(self._tilt) @ level_axes

    def _build(self, spec: mujoco.MjSpec, level: mujoco.MjModel) -> mujoco.MjModel:
        """Return a model with the terrain. Only stairs and rough ground need it compiled anew."""
        if self.has_stairs or self.is_rough:
            index = next(index for index, geom in enumerate(spec.geoms) if geom.id == self._floor)
            spec = spec.copy()
            floor = spec.geoms[index]
            if self.has_stairs:
                self._add_stairs(spec, floor)
            if self.is_rough:
                self._add_height_field(spec, floor)
            model = spec.compile()
        else:
            model = copy.copy(level)
        if self.is_rough or Slope.name in self._faults:
            tilted = multiply(model.geom_quat[self._floor], self._local_tilt)
            if self.is_rough:  # A height field only rises from its origin, so sink it by half its height.
                normal = rotation_matrix(tilted)[:, 2]
                model.geom_pos[self._floor] -= normal * self._faults[RoughGround.name]["height_m"] / 2
            model.geom_quat[self._floor] = tilted
            model.geom_sameframe[self._floor] = 0
            # Its bounding boxes are compiled in, and would not follow the floor.
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
        return model

    def _add_stairs(self, spec: mujoco.MjSpec, floor: mujoco.MjsGeom) -> None:
        """Add a box for each step, which collides as the floor does. The last is a landing to the ground's end."""
        stairs = self._faults[Stairs.name]
        orientation = np.zeros(4)
        mujoco.mju_mat2Quat(orientation, self._axes.ravel())
        heading = from_axis_angle(np.array([0.0, 0.0, 1.0]), stairs["heading_rad"])
        # As the last body, it leaves every other body and geom its id.
        flight = spec.worldbody.add_body(pos=self._origin, quat=multiply(orientation, heading))
        pairs = [pair for pair in spec.pairs if floor.name in (pair.geomname1, pair.geomname2)]
        count = round(stairs["count"])
        for number in range(count):
            depth_m = self._reach_m if number == count - 1 else stairs["tread_m"]
            height_m = (number + 1) * stairs["rise_m"]
            grey = 0.5 + 0.15 * (number % 2)
            step = flight.add_geom(
                name=f"simgate_step_{number}",
                type=mujoco.mjtGeom.mjGEOM_BOX,
                size=[depth_m / 2, self._reach_m, height_m / 2],
                pos=[stairs["start_m"] + number * stairs["tread_m"] + depth_m / 2, 0.0, height_m / 2],
                rgba=[grey, grey, grey, 1.0],
                group=floor.group,
            )
            _copy_attributes(floor, step, _CONTACT_KEYS)
            for pair in pairs:
                other = pair.geomname1 if pair.geomname2 == floor.name else pair.geomname2
                step_pair = spec.add_pair(geomname1=other, geomname2=step.name)
                _copy_attributes(pair, step_pair, _PAIR_KEYS)

    def _add_height_field(self, spec: mujoco.MjSpec, floor: mujoco.MjsGeom) -> None:
        """Turn the floor into a height field, which stays flat until `place` draws its bumps."""
        rough = self._faults[RoughGround.name]
        bumps = min(2 * math.ceil(self._reach_m / rough["spacing_m"]) + 1, _MAX_BUMPS)
        self._half_width_m = (bumps - 1) / 2 * rough["spacing_m"]
        field = spec.add_hfield(name="simgate_ground", nrow=bumps, ncol=bumps)
        field.size = [self._half_width_m, self._half_width_m, rough["height_m"], 1.0]
        field.userdata = np.zeros(bumps**2)
        floor.type = mujoco.mjtGeom.mjGEOM_HFIELD
        floor.hfieldname = field.name

    def place(self, data: mujoco.MjData) -> None:
        """Stand the free bodies on the terrain. Call this once the task has set its start on level ground."""
        if Slope.name in self._faults:
            self._tilt_free_bodies(data)
        mujoco.mj_kinematics(self.model, data)
        if self.is_rough:
            self._draw_bumps(data)

    def lift_onto_slope(self, data: mujoco.MjData) -> None:
        """Raise or lower the free bodies, which stood on level ground, by the slope's height where they are."""
        normal = self._axes[:, 2]
        for joint in self._free_joints:
            position = data.qpos[self.model.jnt_qposadr[joint] :][:3]
            position[2] -= normal[:2] @ (position - self._origin)[:2] / normal[2]

    def _tilt_free_bodies(self, data: mujoco.MjData) -> None:
        rotation = rotation_matrix(self._tilt)
        for joint in self._free_joints:
            pose = data.qpos[self.model.jnt_qposadr[joint] :][:7]
            pose[:3] = self._origin + rotation @ (pose[:3] - self._origin)
            pose[3:] = multiply(self._tilt, pose[3:])
            velocity = data.qvel[self.model.jnt_dofadr[joint] :][:3]
            velocity[:] = rotation @ velocity

    def _draw_bumps(self, data: mujoco.MjData) -> None:
        """Fill the height field at random, and leave a level disc under each free body."""
        model = self.model
        field = model.hfield(model.geom_dataid[self._floor])
        heights = random_stream(self._seed, "scene/rough_ground").random(field.data.shape)
        along_m = np.linspace(-self._half_width_m, self._half_width_m, len(heights))
        spacing_m = along_m[1] - along_m[0]
        for body in model.jnt_bodyid[self._free_joints]:
            geoms = np.flatnonzero(model.body_rootid[model.geom_bodyid] == body)
            x_m, y_m, _ = self._in_floor_frame(data.xpos[body])
            geom_distances_m = np.linalg.norm(self._in_floor_frame(data.geom_xpos[geoms])[:, :2] - (x_m, y_m), axis=1)
            radius_m = (geom_distances_m + model.geom_rbound[geoms]).max(initial=0.0) + 1.5 * spacing_m
            is_under_body = np.hypot(along_m[None] - x_m, along_m[:, None] - y_m) <= radius_m
            heights[is_under_body] = _LEVEL_HEIGHT
        field.data[:] = heights

    def _in_floor_frame(self, points: Floats) -> Floats:
        """Return points of the world in the floor's frame."""
        return np.asarray((points - self._origin) @ self._axes)

    def report_stairs_as_floor(self, data: mujoco.MjData) -> None:
        """Relabel each contact with the stairs as one with the floor.

        Call this after MuJoCo has found the contacts. It finds them anew in its next step.
        """
        geoms = data.contact.geom
        on_stairs = geoms >= self._first_stair_geom
        if on_stairs.any():
            geoms[on_stairs] = self._floor
            data.contact.geom1[:] = geoms[:, 0]
            data.contact.geom2[:] = geoms[:, 1]
            self._read_contact_sensors(data)

    def _read_contact_sensors(self, data: mujoco.MjData) -> None:
        """Compute the contact sensors again, and leave the other sensors' values as they are."""
        if not self._is_contact_sensor_value.any():
            return
        before = data.sensordata.copy()
        mujoco.mj_sensorPos(self.model, data)
        mujoco.mj_sensorAcc(self.model, data)
        data.sensordata = np.where(self._is_contact_sensor_value, data.sensordata, before)

    def store_frictions(self) -> None:
        """Store the frictions that apply outside the patch. Call this after the other faults have been written."""
        names = ("geom_friction", "geom_priority", "geom_condim", "pair_friction")
        self._frictions_off_patch = {name: getattr(self.model, name).copy() for name in names}

    def before_tick(self, data: mujoco.MjData) -> None:
        """Check that no free body has left the rough ground, and apply the patch of friction."""
        if self.is_rough:
            places_m = self._in_floor_frame(data.xpos[self.model.jnt_bodyid[self._free_joints]])
            if np.abs(places_m[:, :2]).max() > self._half_width_m:
                raise InputError(f"the rough ground ends {self._half_width_m:g} m out. Give it a larger spacing_m")
        if FrictionPatch.name in self._faults:
            self._apply_patch(data)

    def _apply_patch(self, data: mujoco.MjData) -> None:
        """Give the patch's friction to each moving geom that is on it."""
        model = self.model
        patch = self._faults[FrictionPatch.name]
        x_m, y_m, height_m = self._in_floor_frame(data.geom_xpos).T
        is_low = height_m < model.geom_rbound + _NEAR_M
        touching = data.contact.geom[(data.contact.geom == self._floor).any(axis=1)]
        is_low[touching[touching >= 0]] = True
        is_on_patch = (
            is_low
            & (model.body_weldid[model.geom_bodyid] != 0)
            & (np.abs(x_m - patch["x_m"]) <= patch["length_m"] / 2)
            & (np.abs(y_m - patch["y_m"]) <= patch["width_m"] / 2)
        )
        for name, values in self._frictions_off_patch.items():
            getattr(model, name)[:] = values
        # A contact takes the larger friction of its pair, unless one side has priority.
        model.geom_friction[is_on_patch, 0] = patch["coefficient"]
        model.geom_priority[is_on_patch] = self._frictions_off_patch["geom_priority"].max() + 1
        model.geom_condim[is_on_patch] = np.maximum(model.geom_condim[is_on_patch], 3)
        pairs = np.column_stack([model.pair_geom1, model.pair_geom2])
        with_floor = (self.level_geoms[pairs] == self._floor).any(axis=1)
        model.pair_friction[with_floor & is_on_patch[pairs].any(axis=1), :2] = patch["coefficient"]


def _copy_attributes(source: object, target: object, names: tuple[str, ...]) -> None:
    for name in names:
        setattr(target, name, getattr(source, name))
