"""A UR3 built from primitives, and its kinematics.

Lengths, masses, torque limits and speed limits are Universal Robots' published figures. The shapes, inertias, servo
gains and gripper are our own estimates.
"""

import numpy as np

from simgate.batched import ROBOT, Floats, Joint

D1, D4, D5, D6 = 0.1519, 0.11235, 0.08535, 0.0819
UPPER_ARM_M, FOREARM_M = 0.24365, 0.21325
TOOL_M = 0.125
"""From the flange to the point between the finger pads."""
FINGER_TRAVEL_M = 0.0425
SPEED_LIMITS_RAD_S = np.radians([180, 180, 180, 360, 360, 360])

# Much stiffer servos shake the part out of the grip under an implicit integrator.
JOINTS = (
    Joint("shoulder_pan", "arm", 600.0, 45.0, 56.0, 0.1),
    Joint("shoulder_lift", "arm", 600.0, 45.0, 56.0, 0.1),
    Joint("elbow", "arm", 600.0, 45.0, 28.0, 0.1),
    Joint("wrist_1", "arm", 200.0, 15.0, 12.0, 0.1),
    Joint("wrist_2", "arm", 200.0, 15.0, 12.0, 0.1),
    Joint("wrist_3", "arm", 200.0, 15.0, 12.0, 0.1),
    Joint("finger_left", "gripper", 1000.0, 60.0, 30.0, 0.2),
    Joint("finger_right", "gripper", 1000.0, 60.0, 30.0, 0.2),
)
FINGERS = ("finger_left_link", "finger_right_link")

# Each link's origin in its parent, its twist about x in degrees, its mass, and the radius and ends of its capsule.
_LINKS = (
    ((0, 0, 0), 0, 2.0, 0.045, (0, 0, 0.11), (0, 0, D1)),
    ((0, 0, D1), 90, 3.42, 0.04, (0, 0, 0.11), (-UPPER_ARM_M, 0, 0.11)),
    ((-UPPER_ARM_M, 0, 0), 0, 1.26, 0.033, (0, 0, 0.027), (-FOREARM_M, 0, 0.027)),
    ((-FOREARM_M, 0, 0), 0, 0.8, 0.032, (0, 0, 0.06), (0, 0, D4)),
    ((0, 0, D4), 90, 0.8, 0.032, (0, 0, 0.035), (0, 0, D5)),
    ((0, 0, D5), -90, 0.35, 0.032, (0, 0, 0.03), (0, 0, D6)),
)
_HAND_KG = 0.7
_LEAD_RAD = SPEED_LIMITS_RAD_S * [joint.damping / joint.stiffness for joint in JOINTS[:6]]
_PALE, _DARK = 'rgba="0.62 0.7 0.78 1"', 'rgba="0.25 0.25 0.28 1"'


def _text(values: tuple[float, ...]) -> str:
    return " ".join(f"{value:.7g}" for value in values)


def _link(index: int) -> str:
    origin, twist_deg, mass_kg, radius_m, start, end = _LINKS[index]
    name, limit = JOINTS[index].name, np.pi if index == 2 else 2 * np.pi
    return (
        f'<body name="{name}_link" pos="{_text(origin)}" euler="{np.radians(twist_deg)} 0 0" gravcomp="1">'
        f'<joint name="{name}" range="{-limit} {limit}"/>'
        f'<geom type="capsule" size="{radius_m}" fromto="{_text(start + end)}" mass="{mass_kg}" {_PALE}/>'
    )


def _finger(name: str, side: int) -> str:
    return (
        f'<body name="{name}_link" pos="0 0 {D6 + TOOL_M - 0.025}" gravcomp="1">'
        f'<joint name="{name}" type="slide" axis="0 {side} 0" range="-0.002 {FINGER_TRAVEL_M + 0.002}"/>'
        f'<geom type="box" size="0.011 0.005 0.035" pos="0 {side * 0.005} 0" mass="0.05" {_DARK}/></body>'
    )


def mjcf(tool: str = "") -> str:
    """The base is turned so that the arm reaches along +x. At a yaw of 0 the fingers open along x.

    `tool` is what the hand bears in place of its fingers.
    """
    return (
        f'<body name="{ROBOT}" euler="0 0 {np.pi}">'
        '<geom type="capsule" size="0.045" fromto="0 0 0.06 0 0 0.07" mass="2"/>'
        + "".join(_link(index) for index in range(6))
        + f'<geom type="box" size="0.022 0.055 0.033" pos="0 0 {D6 + 0.033}" mass="{_HAND_KG}" {_DARK}/>'
        + (tool or _finger("finger_left", 1) + _finger("finger_right", -1))
        + "</body>" * 7
    )


def tool_pose(joint_pos: Floats) -> Floats:
    """Forward kinematics, (n, 4): the tool point, and its yaw while it points down."""
    pan, lift, elbow, wrist_1, wrist_2, wrist_3 = joint_pos.T[:6]
    angles = np.stack([pan, lift, lift + elbow, lift + elbow + wrist_1, wrist_2])
    (c1, c2, c3, c4, c5), (s1, s2, s3, s4, s5) = np.cos(angles), np.sin(angles)
    tip = D6 + TOOL_M
    out = UPPER_ARM_M * c2 + FOREARM_M * c3 - D5 * s4 + tip * s5 * c4
    up = D1 - UPPER_ARM_M * s2 - FOREARM_M * s3 - D5 * c4 - tip * s5 * s4
    side = D4 + tip * c5
    return np.stack([c1 * out - s1 * side, s1 * out + c1 * side, up, pan - wrist_3], axis=1)


def arm_joints(pose: Floats) -> Floats:
    """Inverse kinematics, (n, 6), with the tool down and the elbow up. A pose out of reach gets the nearest stretch."""
    x, y, z, yaw = np.ascontiguousarray(pose.T)
    reach = np.sqrt(np.maximum(x * x + y * y - D4 * D4, 0.01))
    pan = np.arctan2(y * reach - x * D4, x * reach + y * D4)
    out, up = reach - D5, z + (D6 + TOOL_M - D1)
    bend = (out * out + up * up - UPPER_ARM_M**2 - FOREARM_M**2) / (2 * UPPER_ARM_M * FOREARM_M)
    bend = np.minimum(np.maximum(bend, -0.95), 0.995)
    elbow = np.arccos(bend)
    lift = -np.arctan2(up, out) - np.arctan2(FOREARM_M * np.sin(elbow), UPPER_ARM_M + FOREARM_M * bend)
    return np.stack([pan, lift, elbow, -np.pi / 2 - lift - elbow, np.full_like(pan, -np.pi / 2), pan - yaw], axis=1)


def toward(arm: Floats, move: Floats) -> Floats:
    """Servo targets, (n, 6), that lead the tool by `move`: x, y, z and yaw."""
    lead = arm_joints(tool_pose(arm) + move) - arm
    # A servo's speed is its lead times stiffness over damping. All joints slow alike, so the path keeps its line.
    lead /= np.maximum((np.abs(lead) / _LEAD_RAD).max(axis=1, keepdims=True), 1.0)
    return arm + lead


def capsules(joint_pos: Floats) -> tuple[Floats, Floats, Floats]:
    """The moving links as capsules: their ends, each (n, links, 3), and their radii. The hand's are within 15 mm."""
    count = len(joint_pos)
    origin, axes = np.zeros((count, 3)), np.tile(np.diag([-1.0, -1.0, 1.0]), (count, 1, 1))

    def placed(point: object) -> Floats:
        return np.asarray(origin + (axes * np.asarray(point, dtype=np.float64).reshape(-1, 1, 3)).sum(axis=2))

    found = []
    for angle, (offset, twist_deg, _, radius_m, start, end) in zip(joint_pos.T[:6, :, None], _LINKS, strict=True):
        origin, (x, y, z), twist = placed(offset), np.moveaxis(axes, 2, 0), np.radians(twist_deg)
        y, z = np.cos(twist) * y + np.sin(twist) * z, np.cos(twist) * z - np.sin(twist) * y
        axes = np.stack([np.cos(angle) * x + np.sin(angle) * y, np.cos(angle) * y - np.sin(angle) * x, z], axis=2)
        found.append((placed(start), placed(end), radius_m))
    found += [(placed((0, -0.04, D6 + z)), placed((0, 0.04, D6 + z)), 0.025) for z in (0.015, 0.051)]
    half = np.array([0, 0, 0.028])
    for side, opening in ((1, joint_pos[:, 6:7]), (-1, joint_pos[:, 7:8])):
        middle = side * (opening + 0.005) * np.array([0, 1, 0]) + (0, 0, D6 + TOOL_M - 0.025)
        found.append((placed(middle - half), placed(middle + half), 0.01))
    starts, ends, radii = zip(*found, strict=True)
    return np.stack(starts, axis=1), np.stack(ends, axis=1), np.array(radii)
