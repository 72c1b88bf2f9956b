"""Put a wall, clutter and people into a team's model, and move its loose objects to where the faults want them.

What is added has no joint, so `qpos` and `qvel` stay as the task's own code knows them. Nothing can push it away.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Bools, Floats
from simgate.engines.gears import within
from simgate.engines.mujoco.names import find_geoms
from simgate.engines.mujoco.targets import FaultTargets
from simgate.faults.base import Draw, FaultDraw, Structure
from simgate.faults.catalogue import apply_physical
from simgate.faults.content import ARM_RADIUS_M, PIECES, TALLEST_WALL_M
from simgate.faults.scene_setup import Setup
from simgate.system.hashing import stream
from simgate.tasks.scene import pose_wxyz

NEEDS = {
    "centre_of_mass": "a body that moves and has mass, under `objects`",
    "obstacle": "the wall's place, under `obstacle`",
    "clutter": "a loose object named as `part`",
    "part_shape": "a batched task that builds each shape",
    **dict.fromkeys(("person", "walker"), "`people: true` and a `tool`"),
}
_SHIFT = "centre_of_mass"
MAY_BE_BUILT_FOR = ("obstacle", "walker", _SHIFT)
_PREFIX = "simgate_"
_PIECE_HALVES_M = np.array([0.015, 0.015, 0.025])
_ARM_M = 0.4
_REACH_M = 0.6
"""How far behind the place where it stops an arm waits."""
_WALKER_RADIUS_M = 0.25
_WALKER = {"x_m": 2.0, "speed_m_s": 1.2, "passes_s": 3.0}
_OUT_OF_THE_WAY = (0.0, 0.0, 100.0)
_SKIN = [0.8, 0.62, 0.5, 1.0]


def objects_in(binding: Mapping[str, Any]) -> dict[str, str]:
    """Return the body or the geom behind each name that a fault can have as its target."""
    return dict(binding["objects"]) | {name: name for name in (*binding["parts"], *binding["scenery"])}


def built_for(binding: Mapping[str, Any], plain: mujoco.MjModel) -> list[str]:
    """Return the faults that need another scene here, as clutter and a person's arm do everywhere."""
    bodies = (find_geoms(plain, name, "objects")[0] for name in objects_in(binding).values())
    needed = {
        "obstacle": binding.get("obstacle"),
        "walker": binding.get("people") is not None,
        _SHIFT: any(plain.body_simple[body] and plain.body_weldid[body] for body in bodies),
    }
    return [fault for fault in MAY_BE_BUILT_FOR if needed[fault]]


def by_fault(binding: Mapping[str, Any], targets: FaultTargets) -> dict[str, list[str]]:
    people = [] if binding.get("people") is None else ["person"]
    return {
        _SHIFT: list(targets.bodies),
        "obstacle": ["obstacle"] if binding.get("obstacle") else [],
        "clutter": [binding["part"]] if binding.get("part") else [],
        "person": people,
        "walker": people,
    }


def with_props(
    spec: mujoco.MjSpec, plain: mujoco.MjModel, binding: Mapping[str, Any], structure: Structure
) -> mujoco.MjModel:
    """Add to the spec what the structure asks for, and return its model. Every other body and geom keeps its id."""
    objects = objects_in(binding)
    wanted = dict(structure).keys() & {"obstacle", "clutter", "person", "walker"}
    shifted = {find_geoms(plain, objects[target], "objects")[0] for name, target in structure if name == _SHIFT}
    centred = [body for body in shifted if plain.body_simple[body]]
    if not wanted and not centred:
        return plain
    for body in centred:
        _free_mass_centre(spec, plain, body)
    # MuJoCo would work these out from all the bodies, and the cameras' clipping planes follow them.
    spec.stat.extent = plain.stat.extent
    spec.stat.center = plain.stat.center
    box = mujoco.mjtGeom.mjGEOM_BOX
    capsule = mujoco.mjtGeom.mjGEOM_CAPSULE
    if "obstacle" in wanted:
        halves_m = [binding["obstacle"]["length_m"] / 2, binding["obstacle"]["thickness_m"] / 2, TALLEST_WALL_M / 2]
        _add(spec, "obstacle", type=box, size=halves_m, rgba=[0.8, 0.75, 0.2, 1])
    for piece in PIECES if "clutter" in wanted else ():
        _add(spec, piece, type=box, size=_PIECE_HALVES_M, rgba=[0.2, 0.35, 0.8, 1])
    if "person" in wanted:  # Its origin is at the fingertips.
        ends = [ARM_RADIUS_M, 0, 0, _ARM_M - ARM_RADIUS_M, 0, 0]
        _add(spec, "person", type=capsule, size=[ARM_RADIUS_M, 0, 0], fromto=ends, rgba=_SKIN)
    if "walker" in wanted:
        _add(spec, "walker", type=capsule, size=[_WALKER_RADIUS_M, 0, 0], fromto=[0, 0, 0.27, 0, 0, 1.45], rgba=_SKIN)
    return spec.compile()


def _free_mass_centre(spec: mujoco.MjSpec, plain: mujoco.MjModel, index: int) -> None:
    """MuJoCo compiles a short cut for a body whose mass lies at its origin. Moving that by 0.01 mm prevents it."""
    [body] = (body for body in spec.bodies if body.id == index)
    body.explicitinertial = True
    body.mass = plain.body_mass[index]
    body.fullinertia[0] = math.nan  # It is then unset.
    body.inertia = plain.body_inertia[index]
    body.iquat = plain.body_iquat[index]
    body.ipos = plain.body_ipos[index] - (0.0, 0.0, 1e-5)


def _add(spec: mujoco.MjSpec, name: str, **shape: Any) -> None:
    """It collides with all that collides with anything."""
    paired = {geom for pair in spec.pairs for geom in (pair.geomname1, pair.geomname2)}
    only_in_pairs = [
        geom.name
        for geom in spec.geoms
        if geom.name in paired and not (geom.contype or geom.conaffinity) and geom.type != mujoco.mjtGeom.mjGEOM_PLANE
    ]
    body = spec.worldbody.add_body(name=_PREFIX + name, mocap=True, pos=_OUT_OF_THE_WAY)
    body.add_geom(name=_PREFIX + name, contype=2**31 - 1, conaffinity=2**31 - 1, condim=3, group=0, **shape)
    for other in only_in_pairs:
        spec.add_pair(geomname1=other, geomname2=_PREFIX + name)


def geoms_of(model: mujoco.MjModel, *names: str) -> Bools:
    """Mark the geoms of those of these props that the model has."""
    marked = np.zeros(model.ngeom, dtype=bool)
    geoms = (mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, _PREFIX + name) for name in names)
    marked[[geom for geom in geoms if geom >= 0]] = True
    return marked


@dataclass
class _Mover:
    """A person, who slides along their own -x."""

    mocap: int
    start: Floats
    """x, y, z and yaw."""
    goal_m: float
    speed_m_s: float
    gone_m: float = 0.0


class Props:
    """Those of one episode."""

    def __init__(
        self, targets: FaultTargets, binding: Mapping[str, Any], model: mujoco.MjModel, data: mujoco.MjData
    ) -> None:
        self._targets = targets
        self._binding = binding
        self._model = model
        self._data = data
        self._movers: dict[str, _Mover] = {}

    @property
    def has_people(self) -> bool:
        return bool(self._movers)

    def move_objects(self, draw: Draw) -> None:
        """Call this once the task has set its start, and before the faults have changed the model."""
        for fault in draw.faults:
            if fault.name == "part_pose":
                self._move_object(fault, draw.seed)
            elif fault.name == "part_size":  # Its underside stays where it was.
                mujoco.mj_kinematics(self._model, self._data)
                height_m = self._data.xpos[self._targets.bodies[fault.target], 2] - self._extent(fault.target)[0][2]
                self._data.qpos[self._targets.free[fault.target] + 2] += (fault.values["scale"] - 1) * height_m

    def _move_object(self, fault: FaultDraw, seed: int) -> None:
        at = self._targets.free[fault.target]
        nominal = self._targets.model.qpos0[at : at + 7]
        setup = Setup(poses={fault.target: np.full(4, np.nan)}, spots={fault.target: tuple(nominal[:3])})
        x_m, y_m, _, yaw = apply_physical(setup, Draw(seed, (fault,))).poses[fault.target]
        pose = self._data.qpos[at : at + 7]
        pose[:2] = np.where(np.isnan([x_m, y_m]), pose[:2], [x_m, y_m])
        if not math.isnan(yaw):
            mujoco.mju_mulQuat(pose[3:], np.array([math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)]), nominal[3:])

    def place(self, draw: Draw) -> None:
        """Call this once the faults have been written."""
        for fault in draw.faults:
            if fault.name == "obstacle":
                self._place_wall(fault, draw.seed)
            elif fault.name == "clutter":
                self._place_clutter(fault, draw.seed)

    def _place_wall(self, fault: FaultDraw, seed: int) -> None:
        wall = self._binding["obstacle"]
        setup = Setup(poses={fault.target: np.zeros(4)}, spots={fault.target: (0.0, 0.0, 0.0)})
        along_m, _, height_m, _ = apply_physical(setup, Draw(seed, (fault,))).poses[fault.target]
        yaw = wall["yaw_rad"]
        middle = np.add(wall["position_m"], [along_m * math.cos(yaw), along_m * math.sin(yaw), height_m / 2])
        self._model.geom(_PREFIX + "obstacle").size[2] = height_m / 2
        self._set_pose(self._mocap("obstacle"), np.append(middle, yaw))

    def _place_clutter(self, fault: FaultDraw, seed: int) -> None:
        mujoco.mj_kinematics(self._model, self._data)
        setup = Setup(
            poses={piece: np.array([np.inf, np.inf, -1.0, 0.0]) for piece in PIECES},
            halves=dict.fromkeys(PIECES, _PIECE_HALVES_M),
        )
        for name, body in self._targets.bodies.items():
            if name == fault.target or (name in self._targets.free and body not in self._model.body_parentid):
                low, high = self._extent(name)
                setup.poses[name] = np.array([*(low + high)[:2] / 2, 0.0, 0.0])
                setup.halves[name] = (high - low) / 2
        for piece in PIECES[: round(fault.values["count"])]:
            setup.poses[piece][:3] = 1e6, 1e6, 0.0  # On the table, so that the later ones keep clear of it.
        apply_physical(setup, Draw(seed, (fault,)))
        table_m = self._extent(fault.target)[0][2]
        for piece in PIECES[: round(fault.values["count"])]:
            setup.poses[piece][2] = table_m + _PIECE_HALVES_M[2]
            self._set_pose(self._mocap(piece), setup.poses[piece])

    def direct_people(self, draw: Draw) -> None:
        """Say where each person is going, at the start and whenever a fault begins or ends."""
        for fault in (*draw.waiting, *draw.faults):
            if fault.name in ("person", "walker"):
                plain = _waiting_arm(fault) if fault.name == "person" else _usual_walker(fault, draw.seed)
                alone = Draw(draw.seed, waiting=(fault,)) if fault in draw.waiting else Draw(draw.seed, (fault,))
                setup = apply_physical(plain, alone)
                mover = _Mover(self._mocap(fault.name), setup.poses[fault.target], *setup.slides[fault.target])
                mover.gone_m = self._movers.get(fault.name, mover).gone_m
                self._movers[fault.name] = mover
        self.move_people(0.0)

    def move_people(self, seconds: float) -> None:
        for mover in self._movers.values():
            mover.gone_m += float(within(np.array(mover.goal_m - mover.gone_m), np.array(mover.speed_m_s * seconds)))
            yaw = mover.start[3]
            self._set_pose(mover.mocap, mover.start - mover.gone_m * np.array([math.cos(yaw), math.sin(yaw), 0, 0]))

    def _mocap(self, name: str) -> int:
        return int(self._model.body(_PREFIX + name).mocapid[0])

    def _set_pose(self, mocap: int, pose: Floats) -> None:
        self._data.mocap_pos[mocap], self._data.mocap_quat[mocap] = np.split(pose_wxyz(pose), [3])

    def _extent(self, name: str) -> tuple[Floats, Floats]:
        """Return the lowest and the highest corner of a box around an object, along the world's axes."""
        geoms = self._targets.surfaces.get(name, self._targets.objects[name][1])
        axes = self._data.geom_xmat[geoms].reshape(-1, 3, 3)
        boxes = self._model.geom_aabb[geoms]
        middles = self._data.geom_xpos[geoms] + np.einsum("gij,gj->gi", axes, boxes[:, :3])
        halves = np.einsum("gij,gj->gi", np.abs(axes), boxes[:, 3:])
        return (middles - halves).min(axis=0), (middles + halves).max(axis=0)


def _waiting_arm(fault: FaultDraw) -> Setup:
    waits_m = fault.values["x_m"] + _REACH_M
    return Setup(poses={fault.target: np.array([waits_m, 0, 0, 0.0])}, spots={fault.target: (waits_m, 0.0, 0.0)})


def _usual_walker(fault: FaultDraw, seed: int) -> Setup:
    side = stream(seed, "scene/walker").choice([-1.0, 1.0])
    start = np.array([_WALKER["x_m"], side * _WALKER["speed_m_s"] * _WALKER["passes_s"], 0.0, side * math.pi / 2])
    return Setup(poses={fault.target: start}, slides={fault.target: (math.inf, _WALKER["speed_m_s"])})
