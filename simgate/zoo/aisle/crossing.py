"""Carry a loose load out of a gap in the shelves and across an aisle, in which a person walks.

The robot goes along x, and the aisle runs along y. Its base slides under servos whose force is that of its wheels'
grip, so there is no wheel to slip or to catch. All figures are our own estimates.
"""

import math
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
    Joint,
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
from simgate.zoo.aisle import scanner

AISLE_M = 1.8
"""It lies between x = 0 and this."""
GOAL = np.array([2.5, 0.0])
SPEEDS = np.array([1.0, 1.5])
"""What an action of 1 asks for: m/s ahead, and rad/s to the left."""
LOAD_KG, LOAD_FRICTION = 8.0, 0.6

_HALVES = np.array([0.35, 0.25])
_DECK_M, _LOAD_HALF_M, _PERSON_M, _GAP_M = 0.3, 0.1, 0.25, 0.7
_JOINTS = (
    Joint("x", "drive", 4000.0, 800.0, 120.0, 0.0),
    Joint("y", "drive", 4000.0, 800.0, 120.0, 0.0),
    Joint("yaw", "drive", 400.0, 80.0, 30.0, 0.0),
)
_LIGHT = '<inertial pos="0 0 0" mass="0.5" diaginertia="0.01 0.01 0.01"/>'
_ROBOT = (
    f'<body name="{ROBOT}">{_LIGHT}'
    f'<body name="x_link"><joint name="x" type="slide" axis="1 0 0" range="-20 20"/>{_LIGHT}'
    f'<body name="y_link"><joint name="y" type="slide" axis="0 1 0" range="-20 20"/>{_LIGHT}'
    '<body name="base"><joint name="yaw" axis="0 0 1" range="-25 25"/>'
    f'<geom type="box" size="{_HALVES[0]} {_HALVES[1]} 0.135" pos="0 0 {_DECK_M - 0.135}" mass="45" '
    'rgba="0.2 0.45 0.75 1"/></body></body></body></body>'
)
_SHELVES = np.array(
    [[(x, y), (x + 1.6, y + 9.0)] for x in (-1.6, AISLE_M) for y in (_GAP_M, -_GAP_M - 9.0)], dtype=np.float64
)
_PROPS = (
    Prop(
        "person",
        f'<geom type="capsule" size="{_PERSON_M}" fromto="0 0 0.27 0 0 1.45" mass="70" rgba="0.9 0.5 0.15 1"/>',
        (AISLE_M / 2, 4.0, 0.0),
        slide=Joint("walk", "person", 20000.0, 2400.0, 600.0, 0.0),
        travel_m=60.0,
    ),
    Prop("floor", '<geom type="box" size="6 10 0.05" pos="0 0 -0.05" rgba="0.72 0.72 0.7 1"/>', (0.0, 0.0, 0.0)),
    Prop(
        "shelves",
        "".join(
            f'<geom type="box" size="0.8 4.5 0.4" pos="{x:.2f} {y:.2f} 0.4" rgba="0.45 0.45 0.5 1"/>'
            for x, y in _SHELVES.mean(axis=1)
        ),
        (0.0, 0.0, 0.0),
    ),
    Prop(
        "load",
        # On four feet: Isaac Lab's box collider can lose a box that lies flat on another.
        f'<geom type="box" size="0.15 0.15 {_LOAD_HALF_M - 0.01}" mass="{LOAD_KG - 0.04}" rgba="0.75 0.6 0.35 1"/>'
        + "".join(
            f'<geom type="sphere" size="0.04" pos="{x} {y} {0.04 - _LOAD_HALF_M}" mass="0.01" rgba="0.75 0.6 0.35 1"/>'
            for x in (-0.11, 0.11)
            for y in (-0.11, 0.11)
        ),
        (-1.0, 0.0, _DECK_M + _LOAD_HALF_M),
        free=True,
    ),
)
_UNWANTED = (Contact(ROBOT, "shelves"), Contact("load", "shelves"))
_ON_PERSON = (Contact(ROBOT, "person"), Contact("load", "person"))
_VIEW = Camera(eye=(-3.2, -2.6, 7.5), aim=(0.8, 0.0, 0.0), focal_px=160.0, size_px=96)


class AisleCrossing(BatchedTask):
    version = Version(1)
    spec = TaskSpec(
        name="aisle-crossing",
        period_s=0.1,
        time_limit_s=15.0,
        settle_s=0.2,
        observations={"ranges": scanner.RAYS, "position": 2, "heading": 1, "velocity": 2, "goal": 2},
        units={"ranges": "m", "position": "m", "heading": "rad", "velocity": "m/s", "goal": "m"},
        actions=Actions(rest=(0.0, 0.0), mode="velocity", scale=SPEEDS.tolist(), moves=(0,), top_speed_m_s=SPEEDS[0]),
        monitors=("drop", "contact", "person", "tool"),
        joints=tuple(joint.name for joint in _JOINTS),
        physical_faults={
            **dict.fromkeys(("payload", "added_mass", "friction", "centre_of_mass"), ("load",)),
            **dict.fromkeys(("actuator_saturation", "thermal_fade", "weak_gain", "joint_friction"), ("drive",)),
            "push": (TOOL, "load"),
            "walker": ("person",),
        },
        ranges={
            ("payload", "mass_kg"): (1.0, 150.0),
            ("added_mass", "mass_kg"): (0.0, 100.0),
            ("push", "force_n"): (0.0, 500.0),
            ("walker", "x_m"): (0.3, AISLE_M - 0.3),
        },
        top_speed_m_s=5.0,
        nominal={
            ("payload", "load", "mass_kg"): (LOAD_KG, LOAD_KG),
            ("friction", "load", "coefficient"): (LOAD_FRICTION, LOAD_FRICTION),
        },
    )
    scene = Scene(
        robot=_ROBOT,
        joints=_JOINTS,
        props=_PROPS,
        contacts=_UNWANTED + _ON_PERSON,
        solver=Solver(timestep_s=0.02, contact_time_s=0.04, friction=0.05),
        tool="base",
        camera=_VIEW,
        audience=_VIEW,
    )
    causes = Causes(
        plausible=(
            {"walker": {"speed_m_s": between(1.5, 3.0), "passes_s": between(2.0, 8.0)}},
            {"sensor_frozen": {"target": "ranges", "duration_s": between(0.5, 5), "onset_s": between(0.0, 4.0)}},
            {"sensor_dropout": {"target": "ranges", "seconds": between(0.2, 2.0), "share": between(0.2, 0.7)}},
            {"observation_latency": {"target": "ranges", "seconds": between(0.2, 1.5)}},
            {"sensor_noise": {"target": "ranges", "std": between(0.03, 0.3)}},
            {"sensor_bias": {"target": "position", "size": between(0.1, 0.6)}},
            {"payload": {"mass_kg": between(30, 150)}},
            {"friction": {"coefficient": between(0.05, 0.2)}},
            {"actuator_saturation": {"effort_share": between(0.05, 0.4)}},
            *late_commands(spec.period_s),
        )
    )

    def setup(self, rng: np.random.Generator, parameters: Mapping[str, float]) -> Setup:
        spots = {prop.name: prop.spot for prop in _PROPS}
        poses = {name: np.array([*spot, 0.0]) for name, spot in spots.items()}
        start = np.array([-1.0, 0.0, 0.0]) + rng.uniform(-1.0, 1.0, 3) * (0.1, 0.1, 0.15)
        poses["load"][[0, 1, 3]] = start
        lane_m, speed_m_s, passes_s = rng.uniform((0.6, 0.8, 1.5), (AISLE_M - 0.4, 1.5, 6.0))
        side = rng.choice([-1.0, 1.0])
        poses["person"][:] = lane_m, side * speed_m_s * passes_s, 0.0, side * math.pi / 2
        return Setup(
            joint_pos=start,
            poses=poses,
            spots=spots,
            mass_kg={"load": LOAD_KG},
            friction={"load": LOAD_FRICTION},
            halves={"load": np.array([0.15, 0.15, _LOAD_HALF_M])},
            slides={"person": (55.0, speed_m_s)},
        )

    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        """A servo's speed is its lead times stiffness over damping, less what it covers within the tick."""
        (ahead, turn), heading = (actions * SPEEDS).T, joint_pos[:, 2]
        lead_s = _JOINTS[0].damping / _JOINTS[0].stiffness + self.spec.period_s / 2
        return np.asarray(
            joint_pos + lead_s * np.column_stack([ahead * np.cos(heading), ahead * np.sin(heading), turn])
        )

    def observe(self, state: State) -> Observations:
        position, heading = state.joint_pos[:, :2], state.joint_pos[:, 2]
        nose = position + _HALVES[0] * np.column_stack([np.cos(heading), np.sin(heading)])
        return {
            "ranges": scanner.scan(nose, heading, _SHELVES, _person(state), _PERSON_M),
            "position": position,
            "heading": heading[:, None],
            "velocity": state.joint_vel[:, :2],
            "goal": np.tile(GOAL, (len(heading), 1)),
        }

    def measure(self, state: State, observations: Observations) -> Measurements:
        position, heading = observations["position"], observations["heading"][:, 0]
        x_m, y_m = (_person(state) - position).T
        cos, sin = np.cos(heading), np.sin(heading)
        outside = np.maximum(np.abs([cos * x_m + sin * y_m, cos * y_m - sin * x_m]) - _HALVES[:, None], 0.0)
        person_n, unwanted_n = state.peak_n(_ON_PERSON), state.peak_n(_UNWANTED)
        to_go_m, loaded = np.hypot(*(GOAL - position).T), state.poses["load"][:, 2] > _DECK_M
        return Measurements.of(
            len(heading),
            goal=(to_go_m < 0.25) & loaded & (np.hypot(*observations["velocity"].T) < 0.15),
            progress=0.95 * np.maximum(1 - to_go_m / 3.5, 0.0),
            held=loaded,
            aloft=loaded,
            unwanted_force_n=unwanted_n,
            force_n=unwanted_n,
            diverged=state.diverged,
            tool_pos=np.column_stack([position, np.full(len(heading), _DECK_M)]),
            person_distance_m=np.where(person_n > 0, 0.0, np.maximum(np.hypot(*outside) - _PERSON_M, 0.0)),
            person_force_n=person_n,
        )


def _person(state: State) -> Floats:
    """(slots, 2). They walk along their own -x."""
    pose = state.poses["person"]
    yaw = 2 * np.arctan2(pose[:, 6], pose[:, 3])
    return np.asarray(pose[:, :2] - state.slides["person"][:, None] * np.column_stack([np.cos(yaw), np.sin(yaw)]))
