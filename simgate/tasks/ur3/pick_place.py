"""Pick a 4 cm cube off the table and set it down in a bin. Only friction holds it."""

import numpy as np

from simgate.arrays import Floats, Observations
from simgate.faults.base import Setup
from simgate.tasks.scene import ROBOT, Contact, Prop, Scene, Solver, State
from simgate.tasks.seam import Measurements, TaskSpec
from simgate.tasks.ur3 import robot

PART_HALF_M = 0.02
PART_KG = 0.25
PART_FRICTION = 0.8
BIN_HALF_M = 0.075
BIN_HEIGHT_M = 0.04
RELEASE_HEIGHT_M = 0.05
"""The longest fall into the bin that is not a drop."""
STEP = np.array([0.05, 0.05, 0.05, 0.25])
"""How far from the tool an action of 1 puts the servo's target: x, y, z in m and yaw in rad."""
TOUCH_N = 0.1

_BIN_WALLS = "".join(
    f'<geom type="box" size="{half_x} {half_y} {BIN_HEIGHT_M / 2}" pos="{x} {y} {BIN_HEIGHT_M / 2}"/>'
    for offset in (BIN_HALF_M + 0.005, -BIN_HALF_M - 0.005)
    for half_x, half_y, x, y in ((0.005, BIN_HALF_M + 0.01, offset, 0), (BIN_HALF_M, 0.005, 0, offset))
)
_PROPS = (
    Prop("table", '<geom type="box" size="0.7 0.7 0.05" pos="0 0 -0.05"/>', (0.0, 0.0, 0.0)),
    Prop("bin", _BIN_WALLS, (0.31, 0.16, 0.0)),
    # Its origin is the middle of its top. It waits below the table until a fault raises it.
    Prop("obstacle", '<geom type="box" size="0.1 0.015 0.08" pos="0 0 -0.08"/>', (0.32, 0.02, -0.2)),
    Prop(
        "part",
        f'<geom type="box" size="{PART_HALF_M} {PART_HALF_M} {PART_HALF_M}" mass="{PART_KG}"/>',
        (0.33, -0.13, PART_HALF_M),
        free=True,
    ),
)
_SPOTS = {prop.name: prop.spot for prop in _PROPS}
_PADS = tuple(Contact(finger, "part") for finger in robot.FINGERS)
_UNWANTED = (*(Contact(ROBOT, name) for name in ("table", "bin", "obstacle")), Contact("part", "obstacle"))
_ALLOWED = (Contact("part", "table"), Contact("part", "bin"))
_SCATTER_M, _SCATTER_RAD = 0.04, 0.3
_START = np.array([0.30, -0.10, 0.17, 0.0])
_LEAD_RAD = robot.SPEED_LIMITS_RAD_S * [joint.damping / joint.stiffness for joint in robot.JOINTS[:6]]
_CARRY_M = float(np.hypot(*np.subtract(_SPOTS["bin"], _SPOTS["part"])[:2]))


class PickPlace:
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
        },
        rest_action=(0.0, 0.0, 0.0, 0.0, -1.0),
        physical_faults={
            "friction": ("part",),
            "slip": ("part",),
            "payload": ("part",),
            "part_pose": ("part",),
            "obstacle": ("obstacle",),
            "actuator_saturation": ("arm", "gripper"),
        },
        gripper_actions=(4,),
        nominal={
            ("friction", "part", "coefficient"): (PART_FRICTION, PART_FRICTION),
            ("slip", "part", "coefficient"): (PART_FRICTION, PART_FRICTION),
            ("payload", "part", "mass_kg"): (PART_KG, PART_KG),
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
    )

    def setup(self, rng: np.random.Generator) -> Setup:
        poses = {name: np.array([*spot, 0.0]) for name, spot in _SPOTS.items()}
        part, bin_, tool = rng.uniform(-1.0, 1.0, (3, 4))
        poses["part"] += part * (_SCATTER_M, _SCATTER_M, 0.0, _SCATTER_RAD)
        poses["bin"] += bin_ * (0.02, 0.01, 0.0, 0.0)
        arm = robot.arm_joints((_START + tool * (0.03, 0.03, 0.01, 0.1))[None])[0]
        return Setup(
            joint_pos=np.append(arm, [robot.FINGER_TRAVEL_M] * 2),
            poses=poses,
            spots=_SPOTS,
            mass_kg={"part": PART_KG},
            friction={"part": PART_FRICTION},
            effort_share={"arm": 1.0, "gripper": 1.0},
        )

    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        arm = joint_pos[:, :6]
        lead = robot.arm_joints(robot.tool_pose(arm) + actions[:, :4] * STEP) - arm
        # A servo's speed is its lead times stiffness over damping. All joints slow alike, so the path keeps its line.
        lead /= np.maximum((np.abs(lead) / _LEAD_RAD).max(axis=1, keepdims=True), 1.0)
        finger = (1.0 - actions[:, 4:]) * (robot.FINGER_TRAVEL_M / 2)
        return np.concatenate([arm + lead, finger, finger], axis=1)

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
        }

    def measure(self, state: State, observations: Observations) -> Measurements:
        part = observations["part_pos"]
        height_m = part[:, 2] - PART_HALF_M
        from_bin = part[:, :2] - observations["bin_pos"][:, :2]
        over_bin = np.abs(from_bin).max(axis=1) < BIN_HALF_M
        left, right = (state.forces_n[pad][:, -1] > TOUCH_N for pad in _PADS)
        held, aloft = left | right, height_m > 0.01
        goal = over_bin & ~aloft & (height_m > -0.01) & ~held & (_length(state.velocities["part"]) < 0.02)
        near = np.maximum(1 - _length(part - observations["tool_pos"]) / 0.15, 0.0)
        carried = np.maximum(1 - _length(from_bin) / _CARRY_M, 0.0)
        progress = np.where(left & right, np.where(aloft, 0.5 + 0.4 * carried, 0.4), 0.25 * near)
        unwanted_n = np.stack([state.forces_n[contact] for contact in _UNWANTED]).max(axis=(0, 2))
        allowed_n = np.stack([state.forces_n[contact] for contact in _ALLOWED]).max(axis=(0, 2))
        return Measurements(
            goal=goal,
            progress=np.where(goal, 0.95, progress),
            held=held,
            aloft=aloft,
            may_release=over_bin & (height_m < RELEASE_HEIGHT_M),
            unwanted_force_n=unwanted_n,
            force_n=np.maximum(unwanted_n, allowed_n),
            diverged=state.diverged,
        )


def _length(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt((vectors * vectors).sum(axis=1))
    return lengths
