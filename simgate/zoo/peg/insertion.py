"""Put a round peg into a square hole with half a millimetre of room on each side, and do not force it."""

from collections.abc import Mapping

import numpy as np

from simgate.batched import (
    ROBOT,
    TOOL,
    Actions,
    BatchedTask,
    Camera,
    Causes,
    Contact,
    Floats,
    Measurements,
    Observations,
    Prop,
    Scene,
    Setup,
    Solver,
    State,
    TaskSpec,
    Version,
    between,
    late_commands,
)
from simgate.zoo.ur3 import cell, robot

PEG_RADIUS_M = 0.01
CLEARANCE_M = 0.0005
"""The gap between the peg and each wall of the hole."""
DEPTH_M = 0.03
"""How far the peg's tip must go in."""
FORCE_LIMIT_N = 40.0
"""A force on the hole above this is a violation."""
FRICTION = 0.3
STEP_M = 0.01
"""How far from the tip an action of 1 puts the servo's target."""

_HOLE_HEIGHT_M = 0.05
_WALL_M = 0.03
_NEAR_M = 0.05
"""Progress begins when the tip comes this near the hole's axis."""

# How the start varies from one episode to the next. The tuples are x, y and z in m, and yaw in rad.
_HOLE_SCATTER_M = 0.02
_HOLE_SCATTER = (_HOLE_SCATTER_M, _HOLE_SCATTER_M, 0.0, 0.3)
_TOOL_SCATTER = (0.02, 0.02, 0.005, 0.0)
_START_ABOVE_HOLE_M = 0.035


def _wall(half_x: float, half_y: float, x: float, y: float) -> str:
    half_z = _HOLE_HEIGHT_M / 2
    return (
        f'<geom type="box" size="{half_x:.5f} {half_y:.5f} {half_z}" pos="{x:.5f} {y:.5f} {-half_z}" '
        'rgba="0.35 0.45 0.6 1"/>'
    )


def _hole_walls() -> str:
    half_thickness_m = _WALL_M / 2
    from_axis_m = PEG_RADIUS_M + CLEARANCE_M + half_thickness_m
    half_length_m = from_axis_m + half_thickness_m
    walls = ""
    for offset_m in (from_axis_m, -from_axis_m):
        walls += _wall(half_x=half_thickness_m, half_y=half_length_m, x=offset_m, y=0)
        walls += _wall(half_x=half_length_m, half_y=half_thickness_m, x=0, y=offset_m)
    return walls


_PEG = (
    f'<geom type="capsule" size="{PEG_RADIUS_M}" fromto="0 0 {robot.D6 + 0.06} 0 0 {robot.TIP_M - PEG_RADIUS_M}" '
    'mass="0.1" rgba="0.85 0.6 0.1 1"/>'
)
_HOLE = Prop("hole", _hole_walls(), spot=(0.33, -0.05, _HOLE_HEIGHT_M))
"""Four walls, whose origin is the middle of the hole's mouth."""
_ON_HOLE = Contact(ROBOT, "hole")
_ON_TABLE = Contact(ROBOT, "table")
_VIEW = Camera(eye=(0.62, -0.36, 0.26), aim=(0.33, -0.05, 0.1), focal_px=160.0, size_px=96)


class PegInsertion(BatchedTask):
    """A UR3 with a force sensor inserts a peg that is fixed to its hand. An action is the tip's move in x, y and z."""

    version = Version(1)
    spec = TaskSpec(
        name="peg-insertion",
        instruction="Put the peg into the hole.",
        period_s=0.04,
        time_limit_s=5.0,
        settle_s=0.12,
        observations={"hole_pos": 3, "tool_pos": 3, "force": 3, "joint_pos": 6, "joint_vel": 6},
        units={"hole_pos": "m", "tool_pos": "m", "force": "N", "joint_pos": "rad", "joint_vel": "rad/s"},
        actions=Actions(
            rest=(0.0, 0.0, 0.0),
            mode="delta",
            scale=(STEP_M,) * 3,
            moves=(0, 1, 2),
            top_speed_m_s=STEP_M * robot.JOINTS[0].stiffness / robot.JOINTS[0].damping,
        ),
        monitors=("contact", "tool", "rule"),
        joints=tuple(joint.name for joint in robot.ARM_JOINTS),
        # The physical faults that a scenario may use, each with its targets.
        physical_faults={
            "friction": ("hole",),
            "part_pose": ("hole",),
            "actuator_saturation": ("arm",),
            "thermal_fade": ("arm",),
            "weak_gain": ("arm",),
            "joint_friction": ("arm",),
            "backlash": ("arm",),
            "deadband": ("arm",),
            "push": (TOOL,),
            "joint_offset": tuple(joint.name for joint in robot.ARM_JOINTS),
        },
        ranges={
            ("push", "force_n"): (0.0, 200.0),
            ("part_pose", "x_m"): (-0.09, 0.09),
            ("part_pose", "y_m"): (-0.09, 0.09),
        },
        # The lowest and the highest value that each fault parameter has in an episode with no fault.
        nominal={
            ("friction", "hole", "coefficient"): (FRICTION, FRICTION),
            ("part_pose", "hole", "x_m"): (-_HOLE_SCATTER_M, _HOLE_SCATTER_M),
            ("part_pose", "hole", "y_m"): (-_HOLE_SCATTER_M, _HOLE_SCATTER_M),
        },
        either=("friction",),
        penetration_m=0.003,
        top_speed_m_s=5.0,
    )
    scene = Scene(
        robot=robot.mjcf(_PEG),
        joints=robot.ARM_JOINTS,
        props=(cell.TABLE, _HOLE),
        contacts=(_ON_HOLE, _ON_TABLE),
        felt=(_ON_HOLE,),
        solver=Solver(timestep_s=0.005, contact_time_s=0.01, friction=0.05),
        tool="wrist_3_link",
        camera=_VIEW,
        audience=_VIEW,
    )
    causes = Causes(
        plausible=(
            {"sensor_bias": {"target": "hole_pos", "size": between(0.003, 0.02)}},
            {"sensor_bias": {"target": "force", "size": between(3, 30)}},
            {"sensor_noise": {"target": "force", "std": between(2, 20)}},
            {"sensor_frozen": {"target": "force", "onset_s": between(0.0, 1.5)}},
            {"observation_latency": {"target": "force", "seconds": between(0.05, 0.4)}},
            {"friction": {"coefficient": between(0.6, 2.0)}},
            {"backlash": {"width_rad": between(0.005, 0.05)}},
            {"push": {"force_n": between(10, 80), "onset_s": between(0.5, 2.0)}},
            *late_commands(spec.period_s),
        ),
        drives={0: ("tool_pos", 0), 1: ("tool_pos", 1), 2: ("tool_pos", 2)},
    )

    def setup(self, rng: np.random.Generator, parameters: Mapping[str, float]) -> Setup:
        """Draw one episode's start: the hole near its nominal place, and the peg somewhere above that place."""
        spots = {prop.name: prop.spot for prop in self.scene.props}
        poses = {name: np.array([*spot, 0.0]) for name, spot in spots.items()}
        hole_noise, tool_noise = rng.uniform(-1.0, 1.0, (2, 4))
        poses["hole"] += hole_noise * _HOLE_SCATTER
        x_m, y_m, mouth_m = _HOLE.spot
        tool_pose = np.array([x_m, y_m, mouth_m + _START_ABOVE_HOLE_M, 0.0]) + tool_noise * _TOOL_SCATTER
        return Setup(
            joint_pos=robot.arm_joints(tool_pose[None])[0],
            poses=poses,
            spots=spots,
            friction={"hole": FRICTION},
        )

    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        """Return the servos' targets, (slots, 6). The peg is round, so it is never turned."""
        no_turn = np.zeros(len(actions))
        return robot.servo_targets(joint_pos, move=np.column_stack([actions * STEP_M, no_turn]))

    def observe(self, state: State) -> Observations:
        """Return what a policy may observe, before any sensor fault."""
        return {
            "hole_pos": state.poses["hole"][:, :3],
            "tool_pos": robot.tool_pose(state.joint_pos)[:, :3],
            "force": state.force_vectors_n[_ON_HOLE],
            "joint_pos": state.joint_pos,
            "joint_vel": state.joint_vel,
        }

    def measure(self, state: State, observations: Observations) -> Measurements:
        """Return the truth for the monitors. The goal is a tip that is `DEPTH_M` deep in the hole."""
        from_hole = observations["tool_pos"] - observations["hole_pos"]
        off_axis_m = np.hypot(from_hole[:, 0], from_hole[:, 1])
        depth_m = -from_hole[:, 2]
        is_aligned = off_axis_m < PEG_RADIUS_M / 2
        approached = np.maximum(1 - off_axis_m / _NEAR_M, 0)
        inserted = np.clip(depth_m / DEPTH_M, 0, 1)
        on_hole_n = state.peak_n([_ON_HOLE])
        on_table_n = state.peak_n([_ON_TABLE])
        return Measurements.of(
            len(from_hole),
            goal=is_aligned & (depth_m >= DEPTH_M),
            progress=0.4 * approached + 0.55 * is_aligned * inserted,
            unwanted_force_n=on_table_n,
            force_n=np.maximum(on_hole_n, on_table_n),
            forbidden=on_hole_n > FORCE_LIMIT_N,
            diverged=state.diverged,
            tool_pos=observations["tool_pos"],
        )
