"""Pick a 4 cm cube off the table and set it down in a bin. Only friction holds it."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from simgate.batched import (
    ARM_RADIUS_M,
    CAMERA,
    EVENTS,
    ROBOT,
    TOOL,
    Actions,
    BatchedTask,
    Contact,
    Floats,
    Measurements,
    Observations,
    Scene,
    Setup,
    Solver,
    State,
    Structure,
    TaskSpec,
    Version,
)
from simgate.zoo.ur3 import cell, robot
from simgate.zoo.ur3.causes import CAUSES
from simgate.zoo.ur3.cell import BIN_HALF_M, PART_HALF_M, PART_KG
from simgate.zoo.ur3.geometry import depth_below, segment_distance

PART_FRICTION = 0.8
RELEASE_HEIGHT_M = 0.05
"""The longest fall into the bin that is not a drop."""
STEP = np.array([0.05, 0.05, 0.05, 0.25])
"""How far from the tool an action of 1 puts the servo's target: x, y, z in m and yaw in rad."""
TOUCH_N = 0.1

_PROPS = (*cell.FIXTURES, cell.part())
_SPOTS = {prop.name: prop.spot for prop in _PROPS}
_PADS = tuple(Contact(finger, "part") for finger in robot.FINGERS)
_UNWANTED = (*(Contact(ROBOT, name) for name in ("table", "bin", "obstacle")), Contact("part", "obstacle"))
_ALLOWED = (Contact("part", "table"), Contact("part", "bin"))
_ON_PERSON = (Contact(ROBOT, "person"), Contact("part", "person"))
_GROUPS = ("arm", "gripper")
_SCATTER_M, _SCATTER_RAD = 0.04, 0.3
_START = np.array([0.30, -0.10, 0.17, 0.0])
_CARRY_M = float(np.hypot(*np.subtract(_SPOTS["bin"], _SPOTS["part"])[:2]))


class PickPlace(BatchedTask):
    version = Version(1)
    spec = TaskSpec(
        name="ur3-pick-place",
        period_s=0.05,
        time_limit_s=6.0,
        settle_s=0.15,
        observations={
            "part_pos": 3,
            "part_yaw": 1,
            "tool_pos": 3,
            "tool_yaw": 1,
            "gripper_width": 1,
            "bin_pos": 3,
            "obstacle_pos": 3,
            "joint_pos": 6,
            "joint_vel": 6,
            "person_pos": 3,
        },
        units={
            **dict.fromkeys(("part_pos", "tool_pos", "bin_pos", "obstacle_pos", "person_pos", "gripper_width"), "m"),
            **dict.fromkeys(("part_yaw", "tool_yaw", "joint_pos"), "rad"),
            "joint_vel": "rad/s",
        },
        actions=Actions(
            rest=(0.0, 0.0, 0.0, 0.0, -1.0),
            mode="delta",
            scale=(*STEP.tolist(), 1.0),
            gripper=(4,),
            moves=(0, 1, 2),
            top_speed_m_s=STEP[0] * robot.JOINTS[0].stiffness / robot.JOINTS[0].damping,
        ),
        monitors=("drop", "contact", "person", "tool"),
        events=EVENTS,
        joints=tuple(joint.name for joint in robot.JOINTS),
        physical_faults={
            **dict.fromkeys(("friction", "slip", "contact_stiffness", "restitution", "clutter"), ("part",)),
            **dict.fromkeys(
                ("payload", "added_mass", "part_size", "centre_of_mass", "part_shape", "part_pose"), ("part",)
            ),
            **dict.fromkeys(("actuator_saturation", "thermal_fade", "weak_gain", "joint_friction"), _GROUPS),
            **dict.fromkeys(("backlash", "deadband"), ("arm",)),
            "push": ("part", TOOL),
            "joint_offset": tuple(joint.name for joint in robot.JOINTS[:6]),
            "obstacle": ("obstacle",),
            "person": ("person",),
            "camera_pose": (CAMERA,),
        },
        image_px=cell.CAMERA.size_px,
        surfaces=("part", "table", "bin"),
        ranges={
            ("payload", "mass_kg"): (0.05, 5.0),
            ("added_mass", "mass_kg"): (0.0, 4.0),
            ("push", "force_n"): (0.0, 200.0),
            **dict.fromkeys((("part_pose", "x_m"), ("part_pose", "y_m")), (-0.09, 0.09)),
            ("obstacle", "height_m"): (0.01, 0.15),
            ("obstacle", "x_m"): (-0.05, 0.1),
            ("person", "x_m"): (0.2, 0.8),
            ("person", "y_m"): (-0.4, 0.4),
            ("person", "height_m"): (0.09, 0.4),
        },
        expert="expert.py:STEADY",
        penetration_m=0.01,
        top_speed_m_s=5.0,
        nominal={
            ("friction", "part", "coefficient"): (PART_FRICTION, PART_FRICTION),
            ("slip", "part", "coefficient"): (PART_FRICTION, PART_FRICTION),
            ("payload", "part", "mass_kg"): (PART_KG, PART_KG),
            ("part_size", "part", "scale"): (1.0, 1.0),
            ("part_pose", "part", "x_m"): (-_SCATTER_M, _SCATTER_M),
            ("part_pose", "part", "y_m"): (-_SCATTER_M, _SCATTER_M),
            ("part_pose", "part", "yaw_rad"): (-_SCATTER_RAD, _SCATTER_RAD),
        },
    )
    scene = Scene(
        robot=robot.mjcf(),
        joints=robot.JOINTS,
        props=_PROPS,
        contacts=_PADS + _UNWANTED + _ALLOWED,
        solver=Solver(timestep_s=0.005, contact_time_s=0.01, friction=0.05),
        tool="wrist_3_link",
        camera=cell.CAMERA,
        audience=replace(cell.CAMERA, eye=(0.85, -0.6, 0.5), aim=(0.26, 0.0, 0.14)),
    )
    causes = CAUSES
    _unwanted: tuple[Contact, ...] = _UNWANTED
    _corners, _halves = cell.corners(""), cell.part_halves("")

    def built(self, structure: Structure) -> Self:
        options, task = dict(structure), copy.copy(self)
        shape, clutter = options.get("part_shape", ""), cell.CLUTTER if "clutter" in options else ()
        person = (cell.PERSON,) if "person" in options else ()
        task._corners, task._halves = cell.corners(shape), cell.part_halves(shape)
        task._unwanted = (*_UNWANTED, *(Contact(body, piece.name) for piece in clutter for body in (ROBOT, "part")))
        task.scene = replace(
            self.scene,
            props=(*person, *cell.FIXTURES, cell.part(shape), *clutter),
            contacts=(*_PADS, *task._unwanted, *_ALLOWED, *(_ON_PERSON if person else ())),
        )
        return task

    def setup(self, rng: np.random.Generator, parameters: Mapping[str, float]) -> Setup:
        spots = {prop.name: prop.spot for prop in self.scene.props}
        poses = {name: np.array([*spot, 0.0]) for name, spot in spots.items()}
        part, bin_, tool = rng.uniform(-1.0, 1.0, (3, 4))
        poses["part"] += part * (_SCATTER_M, _SCATTER_M, 0.0, _SCATTER_RAD)
        poses["bin"] += bin_ * (0.02, 0.01, 0.0, 0.0)
        arm = robot.arm_joints((_START + tool * (0.03, 0.03, 0.01, 0.1))[None])[0]
        return Setup(
            joint_pos=np.append(arm, [robot.FINGER_TRAVEL_M] * 2),
            poses=poses,
            spots=spots,
            mass_kg={"part": PART_KG},
            friction={"part": PART_FRICTION},
            halves={"part": self._halves} | {name: cell.HALVES[name] for name in spots if name in cell.HALVES},
        )

    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        finger = (1.0 - actions[:, 4:]) * (robot.FINGER_TRAVEL_M / 2)
        return np.concatenate([robot.toward(joint_pos[:, :6], actions[:, :4] * STEP), finger, finger], axis=1)

    def observe(self, state: State) -> Observations:
        tool, part = robot.tool_pose(state.joint_pos), state.poses["part"]
        w, x, y, z = part.T[3:]
        yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        return {
            "part_pos": part[:, :3],
            "part_yaw": (yaw[:, None] + np.pi / 4) % (np.pi / 2) - np.pi / 4,  # A cube repeats every quarter turn.
            "tool_pos": tool[:, :3],
            "tool_yaw": tool[:, 3:],
            "gripper_width": state.joint_pos[:, 6:7] + state.joint_pos[:, 7:8],
            "bin_pos": state.poses["bin"][:, :3],
            "obstacle_pos": np.maximum(state.poses["obstacle"][:, :3], (-np.inf, -np.inf, 0.0)),
            "joint_pos": state.joint_pos[:, :6],
            "joint_vel": state.joint_vel[:, :6],
            "person_pos": _fingertips(state),
        }

    def measure(self, state: State, observations: Observations) -> Measurements:
        part = observations["part_pos"]
        below_m = PART_HALF_M if self._corners is None else depth_below(state.poses["part"][:, 3:], self._corners)
        height_m = part[:, 2] - below_m * state.scales["part"]
        from_bin = part[:, :2] - observations["bin_pos"][:, :2]
        over_bin = np.abs(from_bin).max(axis=1) < BIN_HALF_M
        left, right = (state.forces_n[pad][:, -1] > TOUCH_N for pad in _PADS)
        held, aloft = left | right, height_m > 0.01
        goal = over_bin & ~aloft & (height_m > -0.01) & ~held & (_length(state.velocities["part"]) < 0.02)
        near = np.maximum(1 - _length(part - observations["tool_pos"]) / 0.15, 0.0)
        carried = np.maximum(1 - _length(from_bin) / _CARRY_M, 0.0)
        progress = np.where(left & right, np.where(aloft, 0.5 + 0.4 * carried, 0.4), 0.25 * near)
        unwanted_n, allowed_n = state.peak_n(self._unwanted), state.peak_n(_ALLOWED)
        distance_m, person_n = np.full(len(part), np.inf), np.zeros(len(part))
        if state.slides:
            person_n = state.peak_n(_ON_PERSON)
            distance_m = np.where(person_n > TOUCH_N, 0.0, _from_person_m(state, observations["person_pos"]))
        return Measurements.of(
            len(part),
            goal=goal,
            progress=np.where(goal, 0.95, progress),
            held=held,
            aloft=aloft,
            may_release=over_bin & (height_m < RELEASE_HEIGHT_M),
            unwanted_force_n=unwanted_n,
            force_n=np.maximum(unwanted_n, allowed_n),
            diverged=state.diverged,
            tool_pos=observations["tool_pos"],
            person_distance_m=distance_m,
            person_force_n=person_n,
        )


def _fingertips(state: State) -> Floats:
    """With no person, where they would wait."""
    if not state.slides:
        return np.full((len(state.joint_pos), 3), cell.PERSON.spot)
    return np.asarray(state.poses["person"][:, :3] - state.slides["person"][:, None] * np.array([1.0, 0.0, 0.0]))


def _from_person_m(state: State, fingertips: Floats) -> Floats:
    starts, ends, radii = robot.capsules(state.joint_pos)
    hand, elbow = (fingertips[:, None] + np.array([x_m, 0, 0]) for x_m in (ARM_RADIUS_M, cell.ARM_M - ARM_RADIUS_M))
    distances: Floats = np.maximum((segment_distance(starts, ends, hand, elbow) - radii).min(axis=1) - ARM_RADIUS_M, 0)
    return distances


def _length(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt((vectors * vectors).sum(axis=1))
    return lengths
