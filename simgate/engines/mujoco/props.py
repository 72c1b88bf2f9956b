"""Put an episode's props and loose objects where its faults want them, and move its people.

Each fault is applied to a small `Setup` that describes only what the fault needs to know, and the result is read back.
So the faults place objects in a user's model by the same code as in a batched task.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats
from simgate.engines.gears import clamp
from simgate.engines.mujoco.prop_model import PIECE_HALVES_M, PROP_PREFIX
from simgate.engines.mujoco.targets import FaultTargets
from simgate.faults.base import Draw, FaultDraw
from simgate.faults.catalogue import apply_physical
from simgate.faults.content import PIECES
from simgate.faults.scene_setup import Setup
from simgate.system.hashing import random_stream
from simgate.tasks.scene import pose_wxyz

_ARM_REACH_M = 0.6
"""An arm waits this far behind the place where it stops."""

# The walker's path, as far as the fault does not say.
_WALKER_X_M = 2.0
_WALKER_SPEED_M_S = 1.2
_WALKER_PASSES_S = 3.0


@dataclass
class _Person:
    """A person, who slides along their own -x."""

    mocap: int
    start: Floats
    """Their x, y, z and yaw."""
    goal_m: float
    speed_m_s: float
    moved_m: float = 0.0


class Props:
    """The props and the loose objects of one episode."""

    def __init__(
        self, targets: FaultTargets, binding: Mapping[str, Any], model: mujoco.MjModel, data: mujoco.MjData
    ) -> None:
        self._targets = targets
        self._binding = binding
        self._model = model
        self._data = data
        self._people: dict[str, _Person] = {}

    @property
    def has_people(self) -> bool:
        return bool(self._people)

    def move_objects(self, draw: Draw) -> None:
        """Move the loose objects. Call this once the task has set its start, and before the faults change the model."""
        for fault in draw.faults:
            if fault.name == "part_pose":
                self._move_object(fault, draw.seed)
            elif fault.name == "part_size":
                self._lift_for_scale(fault)

    def _move_object(self, fault: FaultDraw, seed: int) -> None:
        address = self._targets.free[fault.target]
        nominal = self._targets.model.qpos0[address : address + 7]
        # What the fault leaves as NaN stays as the task has set it.
        setup = Setup(poses={fault.target: np.full(4, np.nan)}, spots={fault.target: tuple(nominal[:3])})
        x_m, y_m, _, yaw = apply_physical(setup, Draw(seed, (fault,))).poses[fault.target]
        pose = self._data.qpos[address : address + 7]
        pose[:2] = np.where(np.isnan([x_m, y_m]), pose[:2], [x_m, y_m])
        if not math.isnan(yaw):
            turn = np.array([math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)])
            mujoco.mju_mulQuat(pose[3:], turn, nominal[3:])

    def _lift_for_scale(self, fault: FaultDraw) -> None:
        """Raise or lower an object that is about to be scaled, so that its underside stays where it was."""
        mujoco.mj_kinematics(self._model, self._data)
        low, _ = self._bounding_box(fault.target)
        above_underside_m = self._data.xpos[self._targets.bodies[fault.target], 2] - low[2]
        z_address = self._targets.free[fault.target] + 2
        self._data.qpos[z_address] += (fault.values["scale"] - 1) * above_underside_m

    def place(self, draw: Draw) -> None:
        """Place the wall and the clutter. Call this once the faults have been written."""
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
        self._model.geom(PROP_PREFIX + "obstacle").size[2] = height_m / 2
        self._set_pose(self._mocap("obstacle"), np.append(middle, yaw))

    def _place_clutter(self, fault: FaultDraw, seed: int) -> None:
        mujoco.mj_kinematics(self._model, self._data)
        setup = Setup(
            poses={piece: np.array([np.inf, np.inf, -1.0, 0.0]) for piece in PIECES},
            halves=dict.fromkeys(PIECES, PIECE_HALVES_M),
        )
        for name, body in self._targets.bodies.items():
            is_single_loose_body = name in self._targets.free and body not in self._model.body_parentid
            if name == fault.target or is_single_loose_body:
                low, high = self._bounding_box(name)
                x_m, y_m, _ = (low + high) / 2
                setup.poses[name] = np.array([x_m, y_m, 0.0, 0.0])
                setup.halves[name] = (high - low) / 2
        pieces = PIECES[: round(fault.values["count"])]
        for piece in pieces:
            setup.poses[piece][:3] = (1e6, 1e6, 0.0)  # On the table, so that the later ones keep clear of it.
        apply_physical(setup, Draw(seed, (fault,)))
        part_low, _ = self._bounding_box(fault.target)
        table_height_m = part_low[2]
        for piece in pieces:
            setup.poses[piece][2] = table_height_m + PIECE_HALVES_M[2]
            self._set_pose(self._mocap(piece), setup.poses[piece])

    def direct_people(self, draw: Draw) -> None:
        """Say where each person is going. Call this at the start, and whenever a fault begins or ends."""
        for fault in (*draw.waiting, *draw.faults):
            if fault.name in ("person", "walker"):
                self._direct_person(fault, draw)
        self.move_people(0.0)

    def _direct_person(self, fault: FaultDraw, draw: Draw) -> None:
        default = _waiting_arm(fault) if fault.name == "person" else _default_walker(fault, draw.seed)
        only_this_fault = Draw(draw.seed, waiting=(fault,)) if fault in draw.waiting else Draw(draw.seed, (fault,))
        setup = apply_physical(default, only_this_fault)
        goal_m, speed_m_s = setup.slides[fault.target]
        person = _Person(self._mocap(fault.name), setup.poses[fault.target], goal_m, speed_m_s)
        if fault.name in self._people:
            person.moved_m = self._people[fault.name].moved_m
        self._people[fault.name] = person

    def move_people(self, seconds: float) -> None:
        """Move each person toward their goal for so long."""
        for person in self._people.values():
            to_go_m = np.array(person.goal_m - person.moved_m)
            person.moved_m += float(clamp(to_go_m, np.array(person.speed_m_s * seconds)))
            yaw = person.start[3]
            x_axis = np.array([math.cos(yaw), math.sin(yaw), 0, 0])
            self._set_pose(person.mocap, person.start - person.moved_m * x_axis)

    def _mocap(self, name: str) -> int:
        return int(self._model.body(PROP_PREFIX + name).mocapid[0])

    def _set_pose(self, mocap: int, pose: Floats) -> None:
        """Put a prop at an x, y, z and yaw."""
        full_pose = pose_wxyz(pose)
        self._data.mocap_pos[mocap] = full_pose[:3]
        self._data.mocap_quat[mocap] = full_pose[3:]

    def _bounding_box(self, name: str) -> tuple[Floats, Floats]:
        """Return the lowest and the highest corner of a box around an object, along the world's axes."""
        _, all_geoms = self._targets.objects[name]
        geoms = self._targets.surfaces.get(name, all_geoms)
        axes = self._data.geom_xmat[geoms].reshape(-1, 3, 3)
        boxes = self._model.geom_aabb[geoms]
        middles = self._data.geom_xpos[geoms] + np.einsum("gij,gj->gi", axes, boxes[:, :3])
        halves = np.einsum("gij,gj->gi", np.abs(axes), boxes[:, 3:])
        return (middles - halves).min(axis=0), (middles + halves).max(axis=0)


def _waiting_arm(fault: FaultDraw) -> Setup:
    x_m = fault.values["x_m"] + _ARM_REACH_M
    return Setup(poses={fault.target: np.array([x_m, 0, 0, 0.0])}, spots={fault.target: (x_m, 0.0, 0.0)})


def _default_walker(fault: FaultDraw, seed: int) -> Setup:
    side = random_stream(seed, "scene/walker").choice([-1.0, 1.0])
    start = np.array([_WALKER_X_M, side * _WALKER_SPEED_M_S * _WALKER_PASSES_S, 0.0, side * math.pi / 2])
    return Setup(poses={fault.target: start}, slides={fault.target: (math.inf, _WALKER_SPEED_M_S)})
