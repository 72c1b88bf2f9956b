"""Pick a 4 cm cube off the table and set it down in a bin. Only friction keeps it in the gripper."""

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
from simgate.zoo.ur3.geometry import depth_below, length, segment_distance, yaw_of

PART_FRICTION = 0.8
RELEASE_HEIGHT_M = 0.05
"""The longest fall into the bin that is not a drop."""
STEP = np.array([0.05, 0.05, 0.05, 0.25])
"""How far from the tool an action of 1 puts the servo's target: x, y, z in m and yaw in rad."""
TOUCH_N = 0.1
"""The least force that counts as a touch."""

_ALOFT_M = 0.01
"""The part is off the table when its underside is higher than this."""
_AT_REST_M_S = 0.02
_NEAR_M = 0.15
"""Progress begins when the tool comes this near the part."""

# How the start varies from one episode to the next. The tuples are x, y and z in m, and yaw in rad.
_PART_SCATTER_M = 0.04
_PART_SCATTER_RAD = 0.3
_PART_SCATTER = (_PART_SCATTER_M, _PART_SCATTER_M, 0.0, _PART_SCATTER_RAD)
_BIN_SCATTER = (0.02, 0.01, 0.0, 0.0)
_TOOL_SCATTER = (0.03, 0.03, 0.01, 0.1)
_TOOL_START = np.array([0.30, -0.10, 0.17, 0.0])

_CUBE = cell.part()
_CARRY_M = float(np.hypot(*np.subtract(cell.BIN.spot, _CUBE.spot)[:2]))
"""The nominal distance from the part to the bin."""

# The contacts whose forces are measured.
_PADS = tuple(Contact(finger, "part") for finger in robot.FINGER_LINKS)
_UNWANTED = (Contact(ROBOT, "table"), Contact(ROBOT, "bin"), Contact(ROBOT, "obstacle"), Contact("part", "obstacle"))
_ALLOWED = (Contact("part", "table"), Contact("part", "bin"))
_ON_PERSON = (Contact(ROBOT, "person"), Contact("part", "person"))


class PickPlace(BatchedTask):
    """A UR3 with a parallel gripper moves a part into a bin.

    An action is the tool's move in x, y, z and yaw, and then the gripper, from -1 for open to 1 for closed.
    """

    version = Version(1)
    spec = TaskSpec(
        name="ur3-pick-place",
        instruction="Pick up the part and put it in the bin.",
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
            "part_pos": "m",
            "tool_pos": "m",
            "bin_pos": "m",
            "obstacle_pos": "m",
            "person_pos": "m",
            "gripper_width": "m",
            "part_yaw": "rad",
            "tool_yaw": "rad",
            "joint_pos": "rad",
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
        # The physical faults that a scenario may use, each with its targets.
        physical_faults={
            "friction": ("part",),
            "slip": ("part",),
            "contact_stiffness": ("part",),
            "restitution": ("part",),
            "clutter": ("part",),
            "payload": ("part",),
            "added_mass": ("part",),
            "part_size": ("part",),
            "centre_of_mass": ("part",),
            "part_shape": ("part",),
            "part_pose": ("part",),
            "actuator_saturation": ("arm", "gripper"),
            "thermal_fade": ("arm", "gripper"),
            "weak_gain": ("arm", "gripper"),
            "joint_friction": ("arm", "gripper"),
            "backlash": ("arm",),
            "deadband": ("arm",),
            "push": ("part", TOOL),
            "joint_offset": tuple(joint.name for joint in robot.ARM_JOINTS),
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
            ("part_pose", "x_m"): (-0.09, 0.09),
            ("part_pose", "y_m"): (-0.09, 0.09),
            ("obstacle", "height_m"): (0.01, 0.15),
            ("obstacle", "x_m"): (-0.05, 0.1),
            ("person", "x_m"): (0.2, 0.8),
            ("person", "y_m"): (-0.4, 0.4),
            ("person", "height_m"): (0.09, 0.4),
        },
        expert="expert.py:STEADY",
        penetration_m=0.01,
        top_speed_m_s=5.0,
        # The lowest and the highest value that each fault parameter has in an episode with no fault.
        nominal={
            ("friction", "part", "coefficient"): (PART_FRICTION, PART_FRICTION),
            ("slip", "part", "coefficient"): (PART_FRICTION, PART_FRICTION),
            ("payload", "part", "mass_kg"): (PART_KG, PART_KG),
            ("part_size", "part", "scale"): (1.0, 1.0),
            ("part_pose", "part", "x_m"): (-_PART_SCATTER_M, _PART_SCATTER_M),
            ("part_pose", "part", "y_m"): (-_PART_SCATTER_M, _PART_SCATTER_M),
            ("part_pose", "part", "yaw_rad"): (-_PART_SCATTER_RAD, _PART_SCATTER_RAD),
        },
    )
    scene = Scene(
        robot=robot.mjcf(),
        joints=robot.JOINTS,
        props=(*cell.FIXTURES, _CUBE),
        contacts=_PADS + _UNWANTED + _ALLOWED,
        solver=Solver(timestep_s=0.005, contact_time_s=0.01, friction=0.05),
        tool="wrist_3_link",
        camera=cell.CAMERA,
        audience=replace(cell.CAMERA, eye=(0.85, -0.6, 0.5), aim=(0.26, 0.0, 0.14)),
    )
    causes = CAUSES

    # `built` replaces these where a fault changes the scene.
    _unwanted: tuple[Contact, ...] = _UNWANTED
    _part_corners = cell.hull_corners("")
    _part_halves_m = cell.part_halves_m("")

    def built(self, structure: Structure) -> Self:
        """Return a copy whose scene has what the faults ask for: another shape of part, clutter or a person."""
        options = dict(structure)
        shape = options.get("part_shape", "")
        clutter = cell.CLUTTER if "clutter" in options else ()
        people = (cell.PERSON,) if "person" in options else ()
        on_people = _ON_PERSON if people else ()

        task = copy.copy(self)
        task._part_corners = cell.hull_corners(shape)
        task._part_halves_m = cell.part_halves_m(shape)
        task._unwanted = _UNWANTED
        for piece in clutter:
            task._unwanted += (Contact(ROBOT, piece.name), Contact("part", piece.name))
        task.scene = replace(
            self.scene,
            props=(*people, *cell.FIXTURES, cell.part(shape), *clutter),
            contacts=_PADS + task._unwanted + _ALLOWED + on_people,
        )
        return task

    def setup(self, rng: np.random.Generator, parameters: Mapping[str, float]) -> Setup:
        """Draw one episode's start: the part, the bin and the open gripper, each near its nominal place."""
        spots = {prop.name: prop.spot for prop in self.scene.props}
        poses = {name: np.array([*spot, 0.0]) for name, spot in spots.items()}
        part_noise, bin_noise, tool_noise = rng.uniform(-1.0, 1.0, (3, 4))
        poses["part"] += part_noise * _PART_SCATTER
        poses["bin"] += bin_noise * _BIN_SCATTER
        tool_pose = _TOOL_START + tool_noise * _TOOL_SCATTER
        arm_pos = robot.arm_joints(tool_pose[None])[0]
        open_fingers = [robot.FINGER_TRAVEL_M, robot.FINGER_TRAVEL_M]
        prop_halves_m = {name: cell.HALVES_M[name] for name in spots if name in cell.HALVES_M}
        return Setup(
            joint_pos=np.append(arm_pos, open_fingers),
            poses=poses,
            spots=spots,
            mass_kg={"part": PART_KG},
            friction={"part": PART_FRICTION},
            halves={"part": self._part_halves_m, **prop_halves_m},
        )

    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        """Return the servos' targets, (slots, 8): the arm's six joints and the two fingers."""
        arm_targets = robot.servo_targets(joint_pos[:, :6], move=actions[:, :4] * STEP)
        finger_target = (1.0 - actions[:, 4:]) * (robot.FINGER_TRAVEL_M / 2)
        return np.concatenate([arm_targets, finger_target, finger_target], axis=1)

    def observe(self, state: State) -> Observations:
        """Return what a policy may observe, before any sensor fault."""
        tool_pose = robot.tool_pose(state.joint_pos)
        part_pose = state.poses["part"]
        part_yaw = yaw_of(part_pose[:, 3:])[:, None]
        return {
            "part_pos": part_pose[:, :3],
            "part_yaw": (part_yaw + np.pi / 4) % (np.pi / 2) - np.pi / 4,  # A cube repeats every quarter turn.
            "tool_pos": tool_pose[:, :3],
            "tool_yaw": tool_pose[:, 3:],
            "gripper_width": state.joint_pos[:, 6:7] + state.joint_pos[:, 7:8],
            "bin_pos": state.poses["bin"][:, :3],
            # An obstacle that waits below the table has a height of 0.
            "obstacle_pos": np.maximum(state.poses["obstacle"][:, :3], (-np.inf, -np.inf, 0.0)),
            "joint_pos": state.joint_pos[:, :6],
            "joint_vel": state.joint_vel[:, :6],
            "person_pos": _fingertips(state),
        }

    def measure(self, state: State, observations: Observations) -> Measurements:
        """Return the truth for the monitors. The goal is a part that lies still in the bin, with no finger on it."""
        part_pos = observations["part_pos"]
        height_m = self._underside_height_m(state, part_pos)
        from_bin = part_pos[:, :2] - observations["bin_pos"][:, :2]
        over_bin = np.abs(from_bin).max(axis=1) < BIN_HALF_M
        left_touches, right_touches = (state.forces_n[pad][:, -1] > TOUCH_N for pad in _PADS)
        held = left_touches | right_touches
        aloft = height_m > _ALOFT_M
        on_table = ~aloft & (height_m > -_ALOFT_M)
        at_rest = length(state.velocities["part"]) < _AT_REST_M_S
        goal = over_bin & on_table & ~held & at_rest

        # Progress is up to 0.25 for reaching, 0.4 for a grasp, 0.5 to 0.9 for carrying, and 0.95 at the goal.
        reached = np.maximum(1 - length(part_pos - observations["tool_pos"]) / _NEAR_M, 0.0)
        carried = np.maximum(1 - length(from_bin) / _CARRY_M, 0.0)
        progress_in_grasp = np.where(aloft, 0.5 + 0.4 * carried, 0.4)
        progress = np.where(left_touches & right_touches, progress_in_grasp, 0.25 * reached)

        unwanted_n = state.peak_n(self._unwanted)
        person_distance_m, person_force_n = _person_distance_and_force(state, observations["person_pos"])
        return Measurements.of(
            len(part_pos),
            goal=goal,
            progress=np.where(goal, 0.95, progress),
            held=held,
            aloft=aloft,
            may_release=over_bin & (height_m < RELEASE_HEIGHT_M),
            unwanted_force_n=unwanted_n,
            force_n=np.maximum(unwanted_n, state.peak_n(_ALLOWED)),
            diverged=state.diverged,
            tool_pos=observations["tool_pos"],
            person_distance_m=person_distance_m,
            person_force_n=person_force_n,
        )

    def _underside_height_m(self, state: State, part_pos: Floats) -> Floats:
        """Return how far the part's lowest point is above the table."""
        below_origin_m: Floats | float = PART_HALF_M
        if self._part_corners is not None:
            below_origin_m = depth_below(state.poses["part"][:, 3:], self._part_corners)
        return np.asarray(part_pos[:, 2] - below_origin_m * state.scales["part"])


def _fingertips(state: State) -> Floats:
    """Return where the person's fingertips are, (slots, 3). With no person in the scene, that is where they'd wait."""
    if not state.slides:
        return np.full((len(state.joint_pos), 3), cell.PERSON.spot)
    reached_in = state.slides["person"][:, None] * np.array([1.0, 0.0, 0.0])
    return np.asarray(state.poses["person"][:, :3] - reached_in)


def _person_distance_and_force(state: State, fingertips: Floats) -> tuple[Floats, Floats]:
    """Return the gap in m between the robot and the person's forearm, and the peak force in N on that arm."""
    if not state.slides:
        return np.full(len(fingertips), np.inf), np.zeros(len(fingertips))
    force_n = state.peak_n(_ON_PERSON)
    starts, ends, radii_m = robot.capsules(state.joint_pos)
    hand = fingertips[:, None] + np.array([ARM_RADIUS_M, 0, 0])
    elbow = fingertips[:, None] + np.array([cell.FOREARM_M - ARM_RADIUS_M, 0, 0])
    to_arm_axis_m = (segment_distance(starts, ends, hand, elbow) - radii_m).min(axis=1)
    gap_m = np.maximum(to_arm_axis_m - ARM_RADIUS_M, 0)
    return np.where(force_n > TOUCH_N, 0.0, gap_m), force_n
