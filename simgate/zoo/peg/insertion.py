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

RADIUS_M, ROOM_M, DEPTH_M = 0.01, 0.0005, 0.03
"""The peg's radius, the gap to each wall, and how far its tip must go in."""
FORCE_LIMIT_N = 40.0
FRICTION = 0.3
STEP_M = 0.01
"""How far from the tip an action of 1 puts the servo's target."""

_TOP_M, _WALL_M, _SCATTER_M = 0.05, 0.03, 0.02
_TIP_M = robot.D6 + robot.TOOL_M
_PEG = (
    f'<geom type="capsule" size="{RADIUS_M}" fromto="0 0 {robot.D6 + 0.06} 0 0 {_TIP_M - RADIUS_M}" mass="0.1" '
    'rgba="0.85 0.6 0.1 1"/>'
)
_OUT_M = RADIUS_M + ROOM_M + _WALL_M / 2
# Its origin is the middle of the hole's mouth.
_HOLE = Prop(
    "hole",
    "".join(
        f'<geom type="box" size="{half_x:.5f} {half_y:.5f} {_TOP_M / 2}" pos="{x:.5f} {y:.5f} {-_TOP_M / 2}" '
        'rgba="0.35 0.45 0.6 1"/>'
        for out in (_OUT_M, -_OUT_M)
        for half_x, half_y, x, y in (
            (_WALL_M / 2, _OUT_M + _WALL_M / 2, out, 0),
            (_OUT_M + _WALL_M / 2, _WALL_M / 2, 0, out),
        )
    ),
    (0.33, -0.05, _TOP_M),
)
_ON_HOLE, _ON_TABLE = Contact(ROBOT, "hole"), Contact(ROBOT, "table")
_VIEW = Camera(eye=(0.62, -0.36, 0.26), aim=(0.33, -0.05, 0.1), focal_px=160.0, size_px=96)


class PegInsertion(BatchedTask):
    version = Version(1)
    spec = TaskSpec(
        name="peg-insertion",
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
        joints=tuple(joint.name for joint in robot.JOINTS[:6]),
        physical_faults={
            **dict.fromkeys(("friction", "part_pose"), ("hole",)),
            **dict.fromkeys(("actuator_saturation", "thermal_fade", "weak_gain", "joint_friction"), ("arm",)),
            **dict.fromkeys(("backlash", "deadband"), ("arm",)),
            "push": (TOOL,),
            "joint_offset": tuple(joint.name for joint in robot.JOINTS[:6]),
        },
        ranges={
            ("push", "force_n"): (0.0, 200.0),
            **dict.fromkeys((("part_pose", "x_m"), ("part_pose", "y_m")), (-0.09, 0.09)),
        },
        nominal={
            ("friction", "hole", "coefficient"): (FRICTION, FRICTION),
            **dict.fromkeys((("part_pose", "hole", "x_m"), ("part_pose", "hole", "y_m")), (-_SCATTER_M, _SCATTER_M)),
        },
        either=("friction",),
        penetration_m=0.003,
        top_speed_m_s=5.0,
    )
    scene = Scene(
        robot=robot.mjcf(_PEG),
        joints=robot.JOINTS[:6],
        props=(cell.FIXTURES[0], _HOLE),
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
        drives={place: ("tool_pos", place) for place in range(3)},
    )

    def setup(self, rng: np.random.Generator, parameters: Mapping[str, float]) -> Setup:
        spots = {prop.name: prop.spot for prop in self.scene.props}
        poses = {name: np.array([*spot, 0.0]) for name, spot in spots.items()}
        hole, tool = rng.uniform(-1.0, 1.0, (2, 4))
        poses["hole"] += hole * (_SCATTER_M, _SCATTER_M, 0.0, 0.3)
        start = np.array([*_HOLE.spot[:2], _TOP_M + 0.035, 0.0]) + tool * (0.02, 0.02, 0.005, 0.0)
        return Setup(
            joint_pos=robot.arm_joints(start[None])[0],
            poses=poses,
            spots=spots,
            friction={"hole": FRICTION},
        )

    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        return robot.toward(joint_pos, np.pad(actions * STEP_M, ((0, 0), (0, 1))))

    def observe(self, state: State) -> Observations:
        return {
            "hole_pos": state.poses["hole"][:, :3],
            "tool_pos": robot.tool_pose(state.joint_pos)[:, :3],
            "force": state.force_vectors_n[_ON_HOLE],
            "joint_pos": state.joint_pos,
            "joint_vel": state.joint_vel,
        }

    def measure(self, state: State, observations: Observations) -> Measurements:
        from_hole = observations["tool_pos"] - observations["hole_pos"]
        off_m, in_m = np.hypot(*from_hole.T[:2]), -from_hole[:, 2]
        inside, on_hole_n, on_table_n = off_m < RADIUS_M / 2, state.peak_n([_ON_HOLE]), state.peak_n([_ON_TABLE])
        return Measurements.of(
            len(off_m),
            goal=inside & (in_m >= DEPTH_M),
            progress=0.4 * np.maximum(1 - off_m / 0.05, 0) + 0.55 * inside * np.clip(in_m / DEPTH_M, 0, 1),
            unwanted_force_n=on_table_n,
            force_n=np.maximum(on_hole_n, on_table_n),
            forbidden=on_hole_n > FORCE_LIMIT_N,
            diverged=state.diverged,
            tool_pos=observations["tool_pos"],
        )
