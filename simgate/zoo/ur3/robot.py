"""A UR3 built from primitives, and its kinematics.

Lengths, masses, torque limits and speed limits are Universal Robots' published figures. The shapes, inertias, servo
gains and gripper are our own estimates.
"""

from dataclasses import dataclass

import numpy as np

from simgate.batched import ROBOT, Floats, Joint

# The Denavit-Hartenberg offsets and link lengths, in m.
D1 = 0.1519
D4 = 0.11235
D5 = 0.08535
D6 = 0.0819
UPPER_ARM_M = 0.24365
FOREARM_M = 0.21325

TOOL_M = 0.125
"""The distance from the flange to the tool point, which lies between the finger pads."""
TIP_M = D6 + TOOL_M
"""The distance from the last link's origin to the tool point."""
FINGER_TRAVEL_M = 0.0425
SPEED_LIMITS_RAD_S = np.radians([180, 180, 180, 360, 360, 360])

# Much stiffer servos shake the part out of the grip under an implicit integrator.
ARM_JOINTS = (
    Joint("shoulder_pan", group="arm", stiffness=600.0, damping=45.0, effort=56.0, armature=0.1),
    Joint("shoulder_lift", group="arm", stiffness=600.0, damping=45.0, effort=56.0, armature=0.1),
    Joint("elbow", group="arm", stiffness=600.0, damping=45.0, effort=28.0, armature=0.1),
    Joint("wrist_1", group="arm", stiffness=200.0, damping=15.0, effort=12.0, armature=0.1),
    Joint("wrist_2", group="arm", stiffness=200.0, damping=15.0, effort=12.0, armature=0.1),
    Joint("wrist_3", group="arm", stiffness=200.0, damping=15.0, effort=12.0, armature=0.1),
)
FINGER_JOINTS = (
    Joint("finger_left", group="gripper", stiffness=1000.0, damping=60.0, effort=30.0, armature=0.2),
    Joint("finger_right", group="gripper", stiffness=1000.0, damping=60.0, effort=30.0, armature=0.2),
)
JOINTS = ARM_JOINTS + FINGER_JOINTS
FINGER_LINKS = ("finger_left_link", "finger_right_link")

_Point = tuple[float, float, float]


@dataclass(frozen=True)
class _Link:
    """One link of the arm, whose shape is a capsule."""

    origin: _Point
    """Where it lies in its parent's frame."""
    twist_deg: float
    """Its rotation about its parent's x."""
    mass_kg: float
    radius_m: float
    ends: tuple[_Point, _Point]
    """The two ends of the capsule, in the link's frame."""


_LINKS = (
    _Link((0, 0, 0), twist_deg=0, mass_kg=2.0, radius_m=0.045, ends=((0, 0, 0.11), (0, 0, D1))),
    _Link((0, 0, D1), twist_deg=90, mass_kg=3.42, radius_m=0.04, ends=((0, 0, 0.11), (-UPPER_ARM_M, 0, 0.11))),
    _Link(
        (-UPPER_ARM_M, 0, 0), twist_deg=0, mass_kg=1.26, radius_m=0.033, ends=((0, 0, 0.027), (-FOREARM_M, 0, 0.027))
    ),
    _Link((-FOREARM_M, 0, 0), twist_deg=0, mass_kg=0.8, radius_m=0.032, ends=((0, 0, 0.06), (0, 0, D4))),
    _Link((0, 0, D4), twist_deg=90, mass_kg=0.8, radius_m=0.032, ends=((0, 0, 0.035), (0, 0, D5))),
    _Link((0, 0, D5), twist_deg=-90, mass_kg=0.35, radius_m=0.032, ends=((0, 0, 0.03), (0, 0, D6))),
)
_HAND_KG = 0.7
_FINGER_Z_M = TIP_M - 0.025
"""Where the middle of each finger lies along the last link."""
_FINGER_HALF_THICKNESS_M = 0.005
_MAX_LEAD_RAD = SPEED_LIMITS_RAD_S * [joint.damping / joint.stiffness for joint in ARM_JOINTS]
"""How far a target may be ahead of its joint. A servo's speed is that lead times its stiffness over its damping."""
_PALE = 'rgba="0.62 0.7 0.78 1"'
_DARK = 'rgba="0.25 0.25 0.28 1"'


def mjcf(tool: str = "") -> str:
    """Return the robot's MJCF. `tool` is the MJCF of what the hand bears in place of its fingers.

    The base is turned so that the arm reaches along +x. At a yaw of 0 the fingers open along x.
    """
    base = (
        f'<body name="{ROBOT}" euler="0 0 {np.pi}">'
        '<geom type="capsule" size="0.045" fromto="0 0 0.06 0 0 0.07" mass="2"/>'
    )
    links = "".join(_open_link(link, joint.name) for link, joint in zip(_LINKS, ARM_JOINTS, strict=True))
    hand = f'<geom type="box" size="0.022 0.055 0.033" pos="0 0 {D6 + 0.033}" mass="{_HAND_KG}" {_DARK}/>'
    fingers = _finger("finger_left", side=1) + _finger("finger_right", side=-1)
    closing_tags = "</body>" * (1 + len(_LINKS))
    return base + links + hand + (tool or fingers) + closing_tags


def _open_link(link: _Link, joint_name: str) -> str:
    """Return a link's MJCF with its body left open, so that the next link nests inside it."""
    limit_rad = np.pi if joint_name == "elbow" else 2 * np.pi
    twist_rad = np.radians(link.twist_deg)
    start, end = link.ends
    return (
        f'<body name="{joint_name}_link" pos="{_numbers(link.origin)}" euler="{twist_rad} 0 0" gravcomp="1">'
        f'<joint name="{joint_name}" range="{-limit_rad} {limit_rad}"/>'
        f'<geom type="capsule" size="{link.radius_m}" fromto="{_numbers(start + end)}" mass="{link.mass_kg}" {_PALE}/>'
    )


def _finger(joint_name: str, side: int) -> str:
    half_m = _FINGER_HALF_THICKNESS_M
    return (
        f'<body name="{joint_name}_link" pos="0 0 {_FINGER_Z_M}" gravcomp="1">'
        f'<joint name="{joint_name}" type="slide" axis="0 {side} 0" range="-0.002 {FINGER_TRAVEL_M + 0.002}"/>'
        f'<geom type="box" size="0.011 {half_m} 0.035" pos="0 {side * half_m} 0" mass="0.05" {_DARK}/></body>'
    )


def _numbers(values: tuple[float, ...]) -> str:
    return " ".join(f"{value:.7g}" for value in values)


def tool_pose(joint_pos: Floats) -> Floats:
    """Return the tool's x, y, z and yaw, (n, 4), by forward kinematics. The yaw is valid while the tool points down."""
    pan, lift, elbow, wrist_1, wrist_2, wrist_3 = joint_pos.T[:6]
    angles = np.stack([pan, lift, lift + elbow, lift + elbow + wrist_1, wrist_2])
    cos_pan, cos_upper_arm, cos_forearm, cos_wrist_1, cos_wrist_2 = np.cos(angles)
    sin_pan, sin_upper_arm, sin_forearm, sin_wrist_1, sin_wrist_2 = np.sin(angles)

    # The arm moves in a vertical plane, which the first joint turns. `sideways_m` is the distance from that plane.
    tip_in_plane_m = TIP_M * sin_wrist_2
    outward_m = UPPER_ARM_M * cos_upper_arm + FOREARM_M * cos_forearm - D5 * sin_wrist_1 + tip_in_plane_m * cos_wrist_1
    z_m = D1 - UPPER_ARM_M * sin_upper_arm - FOREARM_M * sin_forearm - D5 * cos_wrist_1 - tip_in_plane_m * sin_wrist_1
    sideways_m = D4 + TIP_M * cos_wrist_2

    x_m = cos_pan * outward_m - sin_pan * sideways_m
    y_m = sin_pan * outward_m + cos_pan * sideways_m
    return np.stack([x_m, y_m, z_m, pan - wrist_3], axis=1)


def arm_joints(pose: Floats) -> Floats:
    """Return the joint angles, (n, 6), that give the tool an x, y, z and yaw, by inverse kinematics.

    The tool points down and the elbow is up. For a pose out of reach, the arm stretches as near as it can.
    """
    x, y, z, yaw = np.ascontiguousarray(pose.T)
    reach_m = np.sqrt(np.maximum(x * x + y * y - D4 * D4, 0.01))
    pan = np.arctan2(y * reach_m - x * D4, x * reach_m + y * D4)

    # The shoulder, the elbow and the wrist form a triangle, which the law of cosines solves.
    outward_m = reach_m - D5
    upward_m = z + (TIP_M - D1)
    span_squared = outward_m * outward_m + upward_m * upward_m
    cos_elbow = (span_squared - UPPER_ARM_M**2 - FOREARM_M**2) / (2 * UPPER_ARM_M * FOREARM_M)
    cos_elbow = np.minimum(np.maximum(cos_elbow, -0.95), 0.995)
    elbow = np.arccos(cos_elbow)
    at_shoulder = np.arctan2(FOREARM_M * np.sin(elbow), UPPER_ARM_M + FOREARM_M * cos_elbow)
    lift = -np.arctan2(upward_m, outward_m) - at_shoulder

    wrist_1 = -np.pi / 2 - lift - elbow
    wrist_2 = np.full_like(pan, -np.pi / 2)
    return np.stack([pan, lift, elbow, wrist_1, wrist_2, pan - yaw], axis=1)


def servo_targets(arm_pos: Floats, move: Floats) -> Floats:
    """Return the arm's targets, (n, 6), that lead the tool by `move`: x, y and z in m, and yaw in rad."""
    lead_rad = arm_joints(tool_pose(arm_pos) + move) - arm_pos
    # Where one joint would pass its speed limit, all slow down alike, so that the path keeps its line.
    share_of_limit = (np.abs(lead_rad) / _MAX_LEAD_RAD).max(axis=1, keepdims=True)
    lead_rad /= np.maximum(share_of_limit, 1.0)
    return arm_pos + lead_rad


def capsules(joint_pos: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the moving links as capsules: their starts and their ends, each (n, links, 3), and their radii in m.

    The capsules of the hand are within 15 mm of its true shape.
    """
    count = len(joint_pos)
    origin = np.zeros((count, 3))
    axes = np.tile(np.diag([-1.0, -1.0, 1.0]), (count, 1, 1))  # The base is turned by half a turn.
    starts = []
    ends = []
    radii_m = []

    def add_capsule(start: _Point | Floats, end: _Point | Floats, radius_m: float) -> None:
        """Add a capsule that is given in the frame of the latest link."""
        starts.append(_in_world(origin, axes, start))
        ends.append(_in_world(origin, axes, end))
        radii_m.append(radius_m)

    for angle_rad, link in zip(joint_pos.T[:6, :, None], _LINKS, strict=True):
        origin = _in_world(origin, axes, link.origin)
        axes = _next_axes(axes, np.radians(link.twist_deg), angle_rad)
        add_capsule(*link.ends, link.radius_m)

    for palm_z_m in (D6 + 0.015, D6 + 0.051):
        add_capsule((0, -0.04, palm_z_m), (0, 0.04, palm_z_m), radius_m=0.025)

    half_finger = np.array([0, 0, 0.028])
    for side, opening_m in ((1, joint_pos[:, 6:7]), (-1, joint_pos[:, 7:8])):
        middle = side * (opening_m + _FINGER_HALF_THICKNESS_M) * np.array([0, 1, 0]) + (0, 0, _FINGER_Z_M)
        add_capsule(middle - half_finger, middle + half_finger, radius_m=0.01)
    return np.stack(starts, axis=1), np.stack(ends, axis=1), np.array(radii_m)


def _in_world(origin: Floats, axes: Floats, point: _Point | Floats) -> Floats:
    """Return a point of a link's frame in the world's, (n, 3). `axes` is (n, 3, 3), with an axis in each column."""
    local = np.asarray(point, dtype=np.float64).reshape(-1, 1, 3)
    return np.asarray(origin + (axes * local).sum(axis=2))


def _next_axes(axes: Floats, twist_rad: float, angle_rad: Floats) -> Floats:
    """Return a link's axes from its parent's: twist them about x, then turn them about the new z by the joint."""
    x, y, z = np.moveaxis(axes, 2, 0)
    twisted_y = np.cos(twist_rad) * y + np.sin(twist_rad) * z
    twisted_z = np.cos(twist_rad) * z - np.sin(twist_rad) * y
    turned_x = np.cos(angle_rad) * x + np.sin(angle_rad) * twisted_y
    turned_y = np.cos(angle_rad) * twisted_y - np.sin(angle_rad) * x
    return np.stack([turned_x, turned_y, twisted_z], axis=2)
