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
"""The width of the aisle, which lies between x = 0 and this."""
GOAL = np.array([2.5, 0.0])
SPEEDS = np.array([1.0, 1.5])
"""What an action of 1 asks for: m/s ahead, and rad/s to the left."""
LOAD_KG = 8.0
LOAD_FRICTION = 0.6

_ARRIVED_M = 0.25
_STOPPED_M_S = 0.15
_ROUTE_M = 3.5
"""The distance from the nominal start to the goal."""
_START = np.array([-1.0, 0.0, 0.0])
_START_SCATTER = (0.1, 0.1, 0.15)
"""How far the start varies: x and y in m, and yaw in rad."""

# The robot is a box on two slides and a hinge.
_BASE_HALVES_M = np.array([0.35, 0.25])
_DECK_HEIGHT_M = 0.3
_JOINTS = (
    Joint("x", group="drive", stiffness=4000.0, damping=800.0, effort=120.0, armature=0.0),
    Joint("y", group="drive", stiffness=4000.0, damping=800.0, effort=120.0, armature=0.0),
    Joint("yaw", group="drive", stiffness=400.0, damping=80.0, effort=30.0, armature=0.0),
)
_LIGHT_INERTIA = '<inertial pos="0 0 0" mass="0.5" diaginertia="0.01 0.01 0.01"/>'
_ROBOT = (
    f'<body name="{ROBOT}">{_LIGHT_INERTIA}'
    f'<body name="x_link"><joint name="x" type="slide" axis="1 0 0" range="-20 20"/>{_LIGHT_INERTIA}'
    f'<body name="y_link"><joint name="y" type="slide" axis="0 1 0" range="-20 20"/>{_LIGHT_INERTIA}'
    '<body name="base"><joint name="yaw" axis="0 0 1" range="-25 25"/>'
    f'<geom type="box" size="{_BASE_HALVES_M[0]} {_BASE_HALVES_M[1]} 0.135" pos="0 0 {_DECK_HEIGHT_M - 0.135}" '
    'mass="45" rgba="0.2 0.45 0.75 1"/></body></body></body></body>'
)

_PERSON_RADIUS_M = 0.25
_WALK_M = 55.0
"""How far the person walks. It is far enough that they never stop within an episode."""
_PERSON = Prop(
    "person",
    f'<geom type="capsule" size="{_PERSON_RADIUS_M}" fromto="0 0 0.27 0 0 1.45" mass="70" rgba="0.9 0.5 0.15 1"/>',
    spot=(AISLE_M / 2, 4.0, 0.0),
    slide=Joint("walk", group="person", stiffness=20000.0, damping=2400.0, effort=600.0, armature=0.0),
    travel_m=60.0,
)
_FLOOR = Prop(
    "floor",
    '<geom type="box" size="6 10 0.05" pos="0 0 -0.05" rgba="0.72 0.72 0.7 1"/>',
    spot=(0.0, 0.0, 0.0),
)

_SHELF_DEPTH_M = 1.6
_SHELF_LENGTH_M = 9.0
_HALF_GAP_M = 0.7
_SHELF_CORNERS = np.array(
    [
        [(x, y), (x + _SHELF_DEPTH_M, y + _SHELF_LENGTH_M)]
        for x in (-_SHELF_DEPTH_M, AISLE_M)
        for y in (_HALF_GAP_M, -_HALF_GAP_M - _SHELF_LENGTH_M)
    ]
)
"""The low and the high corner of each shelf, (4, 2, 2). Two stand on each side of the aisle, with a gap between."""
_SHELF_SIZE = f"{_SHELF_DEPTH_M / 2} {_SHELF_LENGTH_M / 2} 0.4"
_SHELF_GEOMS = [
    f'<geom type="box" size="{_SHELF_SIZE}" pos="{x:.2f} {y:.2f} 0.4" rgba="0.45 0.45 0.5 1"/>'
    for x, y in _SHELF_CORNERS.mean(axis=1)
]
_SHELVES = Prop("shelves", "".join(_SHELF_GEOMS), spot=(0.0, 0.0, 0.0))

# The load stands on four feet, because Isaac Lab's box collider can lose a box that lies flat on another.
_LOAD_HALF_HEIGHT_M = 0.1
_LOAD_COLOUR = 'rgba="0.75 0.6 0.35 1"'
_LOAD_BOX = f'<geom type="box" size="0.15 0.15 {_LOAD_HALF_HEIGHT_M - 0.01}" mass="{LOAD_KG - 0.04}" {_LOAD_COLOUR}/>'
_LOAD_FEET = [
    f'<geom type="sphere" size="0.04" pos="{x} {y} {0.04 - _LOAD_HALF_HEIGHT_M}" mass="0.01" {_LOAD_COLOUR}/>'
    for x in (-0.11, 0.11)
    for y in (-0.11, 0.11)
]
_LOAD = Prop("load", _LOAD_BOX + "".join(_LOAD_FEET), spot=(-1.0, 0.0, _DECK_HEIGHT_M + _LOAD_HALF_HEIGHT_M), free=True)

_PROPS = (_PERSON, _FLOOR, _SHELVES, _LOAD)
_UNWANTED = (Contact(ROBOT, "shelves"), Contact("load", "shelves"))
_ON_PERSON = (Contact(ROBOT, "person"), Contact("load", "person"))
_VIEW = Camera(eye=(-3.2, -2.6, 7.5), aim=(0.8, 0.0, 0.0), focal_px=160.0, size_px=96)


class AisleCrossing(BatchedTask):
    """A mobile robot with a range scanner crosses an aisle. An action is its speed ahead and its rate of turn."""

    version = Version(1)
    spec = TaskSpec(
        name="aisle-crossing",
        instruction="Carry the load across the aisle.",
        period_s=0.1,
        time_limit_s=15.0,
        settle_s=0.2,
        observations={"ranges": scanner.RAYS, "position": 2, "heading": 1, "velocity": 2, "goal": 2},
        units={"ranges": "m", "position": "m", "heading": "rad", "velocity": "m/s", "goal": "m"},
        actions=Actions(rest=(0.0, 0.0), mode="velocity", scale=SPEEDS.tolist(), moves=(0,), top_speed_m_s=SPEEDS[0]),
        monitors=("drop", "contact", "person", "tool"),
        joints=tuple(joint.name for joint in _JOINTS),
        # The physical faults that a scenario may use, each with its targets.
        physical_faults={
            "payload": ("load",),
            "added_mass": ("load",),
            "friction": ("load",),
            "centre_of_mass": ("load",),
            "actuator_saturation": ("drive",),
            "thermal_fade": ("drive",),
            "weak_gain": ("drive",),
            "joint_friction": ("drive",),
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
        # The lowest and the highest value that each fault parameter has in an episode with no fault.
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
        """Draw one episode's start: the loaded robot in the gap, and a person who walks toward its path."""
        spots = {prop.name: prop.spot for prop in _PROPS}
        poses = {name: np.array([*spot, 0.0]) for name, spot in spots.items()}
        start = _START + rng.uniform(-1.0, 1.0, 3) * _START_SCATTER
        poses["load"][[0, 1, 3]] = start  # The load has the robot's x, y and yaw.

        lane_m = rng.uniform(0.6, AISLE_M - 0.4)
        speed_m_s = rng.uniform(0.8, 1.5)
        passes_s = rng.uniform(1.5, 6.0)  # When the person crosses the robot's path.
        side = rng.choice([-1.0, 1.0])
        poses["person"] = np.array([lane_m, side * speed_m_s * passes_s, 0.0, side * math.pi / 2])
        return Setup(
            joint_pos=start,
            poses=poses,
            spots=spots,
            mass_kg={"load": LOAD_KG},
            friction={"load": LOAD_FRICTION},
            halves={"load": np.array([0.15, 0.15, _LOAD_HALF_HEIGHT_M])},
            slides={"person": (_WALK_M, speed_m_s)},
        )

    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        """Return the servos' targets, (slots, 3), which lead the base so that it moves at the speeds asked for."""
        ahead_m_s, turn_rad_s = (actions * SPEEDS).T
        heading = joint_pos[:, 2]
        velocities = np.column_stack([ahead_m_s * np.cos(heading), ahead_m_s * np.sin(heading), turn_rad_s])
        # A servo's speed is its lead times stiffness over damping. The lead shrinks by what it covers within the tick.
        lead_s = _JOINTS[0].damping / _JOINTS[0].stiffness + self.spec.period_s / 2
        return np.asarray(joint_pos + lead_s * velocities)

    def observe(self, state: State) -> Observations:
        """Return what a policy may observe, before any sensor fault. The scanner is on the robot's nose."""
        position = state.joint_pos[:, :2]
        heading = state.joint_pos[:, 2]
        nose = position + _BASE_HALVES_M[0] * _unit_vectors(heading)
        return {
            "ranges": scanner.scan(nose, heading, _SHELF_CORNERS, _person_position(state), _PERSON_RADIUS_M),
            "position": position,
            "heading": heading[:, None],
            "velocity": state.joint_vel[:, :2],
            "goal": np.tile(GOAL, (len(heading), 1)),
        }

    def measure(self, state: State, observations: Observations) -> Measurements:
        """Return the truth for the monitors. The goal is a robot that stands at `GOAL` with the load on its deck."""
        position = observations["position"]
        heading = observations["heading"][:, 0]
        to_go_m = np.hypot(*(GOAL - position).T)
        speed_m_s = np.hypot(*observations["velocity"].T)
        is_loaded = state.poses["load"][:, 2] > _DECK_HEIGHT_M
        unwanted_n = state.peak_n(_UNWANTED)
        person_n = state.peak_n(_ON_PERSON)
        gap_m = _gap_to_person_m(_person_position(state) - position, heading)
        return Measurements.of(
            len(heading),
            goal=(to_go_m < _ARRIVED_M) & is_loaded & (speed_m_s < _STOPPED_M_S),
            progress=0.95 * np.maximum(1 - to_go_m / _ROUTE_M, 0.0),
            held=is_loaded,
            aloft=is_loaded,
            unwanted_force_n=unwanted_n,
            force_n=unwanted_n,
            diverged=state.diverged,
            tool_pos=np.column_stack([position, np.full(len(heading), _DECK_HEIGHT_M)]),
            person_distance_m=np.where(person_n > 0, 0.0, gap_m),
            person_force_n=person_n,
        )


def _person_position(state: State) -> Floats:
    """Return the person's x and y, (slots, 2). They walk from their pose along their own -x."""
    pose = state.poses["person"]
    yaw = 2 * np.arctan2(pose[:, 6], pose[:, 3])  # From the quaternion's z and w.
    walked_m = state.slides["person"][:, None]
    return np.asarray(pose[:, :2] - walked_m * _unit_vectors(yaw))


def _gap_to_person_m(to_person: Floats, heading: Floats) -> Floats:
    """Return the gap between the robot's rectangle and the person's circle. `to_person` is from centre to centre."""
    x_m, y_m = to_person.T
    cos = np.cos(heading)
    sin = np.sin(heading)
    ahead_m = cos * x_m + sin * y_m
    left_m = cos * y_m - sin * x_m
    beyond_edges_m = np.maximum(np.abs([ahead_m, left_m]) - _BASE_HALVES_M[:, None], 0.0)
    return np.asarray(np.maximum(np.hypot(*beyond_edges_m) - _PERSON_RADIUS_M, 0.0))


def _unit_vectors(angles_rad: Floats) -> Floats:
    return np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
