"""Faults that change which objects and people are in the cell, and where. Objects rest on the table, apart."""

import itertools
import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.arrays import Floats
from simgate.faults.base import PhysicalFault, Quantity
from simgate.faults.scene_setup import Setup
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version

SHAPES = ("cylinder", "sphere")
"""The named options of `part_shape`. Any other option lists the corners of a convex hull, which `hull_of` reads."""
PIECES = tuple(f"clutter_{number}" for number in range(4))
"""The names of the props that a scene needs for the fault `clutter`."""
ARM_RADIUS_M = 0.04
"""The radius of the capsule that is a person's arm, in the fault `person`."""
TALLEST_WALL_M = 3.0

_CLEARANCE_M = 0.002
"""The least gap between two objects that a fault places."""
_ATTEMPTS_PER_RING = 20
_RING_STEP_M = 0.005
"""After that many attempts to place a block of clutter, the search moves this much farther out."""

# The indices in a pose of `Setup.poses`.
_X, _Y, _Z, _YAW = range(4)


def hull_of(option: str) -> Floats:
    """Return the corners of the convex hull that an option of `part_shape` lists, (corners, 3), in m."""
    return np.array(option.split(), dtype=np.float64).reshape(-1, 3)


def _footprint_radius_m(setup: Setup, prop: str) -> float:
    """Return the radius of a circle that contains the prop's footprint at any yaw."""
    return math.hypot(*setup.halves[prop][:2])


def _distance_to_footprint_m(setup: Setup, point: Floats, prop: str) -> float:
    """Return the distance from a point of the table to a prop's footprint, which is 0 inside it."""
    pose = setup.poses[prop]
    x_m, y_m = point[:2] - pose[:2]
    cos = math.cos(pose[_YAW])
    sin = math.sin(pose[_YAW])
    in_prop_frame = [cos * x_m + sin * y_m, cos * y_m - sin * x_m]
    outside_m = np.abs(in_prop_frame) - setup.halves[prop][:2]
    return math.hypot(*np.maximum(outside_m, 0.0))


@register_fault
class PartShape(PhysicalFault):
    """The part is a cylinder, a sphere or the convex hull of a mesh, at the same mass.

    Give it a `shape`, a `mesh` file or the hull's `corners`. Only a mesh's convex hull counts, with 64 corners at most.
    """

    name = "part_shape"
    version = Version(1)
    category = "content"
    sets_start = True
    builds = True
    quantities: ClassVar = {}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        """Leave `setup` as it is, since the scene was built with the shape."""


@register_fault
class PartPose(PhysicalFault):
    """An object starts at an offset from its nominal position. An axis that is left out keeps its usual scatter."""

    name = "part_pose"
    version = Version(1)
    category = "content"
    sets_start = True
    quantities: ClassVar = {
        "x_m": Quantity("The offset away from the robot", -100.0, 100.0, required=False, harsher="farther"),
        "y_m": Quantity("The offset to the robot's left", -100.0, 100.0, required=False, harsher="farther"),
        "yaw_rad": Quantity("The turn about the vertical", -math.pi, math.pi, required=False, harsher="farther"),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        x_m, y_m, _ = setup.spots[target]
        for key, axis, nominal in (("x_m", _X, x_m), ("y_m", _Y, y_m), ("yaw_rad", _YAW, 0.0)):
            if key in values:
                setup.poses[target][axis] = nominal + values[key]


@register_fault
class Obstacle(PhysicalFault):
    """A wall stands across the robot's path. A part that it would touch starts just in front of it."""

    name = "obstacle"
    version = Version(1)
    category = "content"
    sets_start = True
    quantities: ClassVar = {
        "height_m": Quantity("The wall's height above what it stands on", 0.01, TALLEST_WALL_M),
        "x_m": Quantity(
            "The wall's shift along its length", -100.0, 100.0, required=False, harsher="either", default=0.0
        ),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        x_m, y_m, _ = setup.spots[target]
        setup.poses[target][:3] = (x_m + values["x_m"], y_m, values["height_m"])
        for prop in setup.mass_kg:
            near_face_y_m = y_m - setup.halves[target][_Y]
            farthest_y_m = near_face_y_m - _footprint_radius_m(setup, prop) - _CLEARANCE_M
            setup.poses[prop][_Y] = min(setup.poses[prop][_Y], farthest_y_m)


@register_fault
class Clutter(PhysicalFault):
    """Loose blocks stand around an object, in directions that each episode draws.

    To knock one is an unwanted contact.
    """

    name = "clutter"
    version = Version(1)
    category = "content"
    sets_start = True
    builds = True
    quantities: ClassVar = {
        "count": Quantity("The number of blocks, rounded to a whole number", 1.0, len(PIECES)),
        "gap_m": Quantity(
            "The gap from the object's corners to a block, which grows if there is no room", 0.0, 0.1, harsher="lower"
        ),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        for block in PIECES[: round(values["count"])]:
            _place_block(setup, block, target, values["gap_m"], rng)


def _place_block(setup: Setup, block: str, target: str, gap_m: float, rng: np.random.Generator) -> None:
    """Put a block at a random free position on a ring around the target, and widen the ring until there is one."""
    on_table = [prop for prop in setup.halves if prop != block and setup.poses[prop][_Z] >= 0]
    block_radius_m = _footprint_radius_m(setup, block) + _CLEARANCE_M
    first_ring_m = _footprint_radius_m(setup, target) + block_radius_m + gap_m
    for attempt in itertools.count():
        heading, yaw = rng.uniform(-math.pi, math.pi, 2)
        ring_m = first_ring_m + attempt // _ATTEMPTS_PER_RING * _RING_STEP_M
        position = setup.poses[target][:2] + ring_m * np.array([math.cos(heading), math.sin(heading)])
        if all(_distance_to_footprint_m(setup, position, prop) >= block_radius_m for prop in on_table):
            setup.poses[block][:2] = position
            setup.poses[block][_YAW] = yaw
            return


@register_fault
class Person(PhysicalFault):
    """A person's arm reaches toward the robot from across the table, and withdraws when the fault ends.

    The arm passes above an obstacle. It is a rigid capsule of 2 kg that can push with 150 N, so a force on it shows
    how hard a contact was in the model, and not what a body would feel.
    """

    name = "person"
    version = Version(1)
    category = "content"
    builds = True
    quantities: ClassVar = {
        "x_m": Quantity(
            "The x at which the fingertips stop, as the arm moves along -x", -100.0, 100.0, harsher="lower"
        ),
        "y_m": Quantity(
            "How far the arm is to the robot's left", -100.0, 100.0, required=False, default=0.0, harsher="either"
        ),
        "height_m": Quantity("The height of the arm's axis", 0.0, 3.0, required=False, default=0.12, harsher="either"),
        "speed_m_s": Quantity("How fast the arm moves", 0.05, 2.0, required=False, default=0.8),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        Person.wait(setup, target, values)
        reach_m = setup.spots[target][_X] - values["x_m"]
        setup.slides[target] = (reach_m, values["speed_m_s"])

    @staticmethod
    def wait(setup: Setup, target: str, values: Mapping[str, float]) -> None:
        """Line the arm up with its path, above any wall that is in the way, and keep it withdrawn."""
        y_m = values["y_m"]
        height_m = values["height_m"]
        wall_pose = setup.poses.get("obstacle")
        if wall_pose is not None:
            clearance_m = ARM_RADIUS_M + _CLEARANCE_M
            is_over_wall = abs(y_m - wall_pose[_Y]) < setup.halves["obstacle"][_Y] + clearance_m
            if is_over_wall:
                height_m = max(height_m, wall_pose[_Z] + clearance_m)
        setup.poses[target][_Y] = y_m
        setup.poses[target][_Z] = height_m
        setup.slides[target] = (0.0, values["speed_m_s"])


@register_fault
class Walker(PhysicalFault):
    """A person walks along y, across the robot's path, and does not give way.

    A value that is left out stays as the task drew it.
    """

    name = "walker"
    version = Version(1)
    category = "content"
    sets_start = True
    quantities: ClassVar = {
        "speed_m_s": Quantity("How fast the person walks", 0.2, 3.0, required=False, harsher="either"),
        "passes_s": Quantity("When the person crosses y = 0", 1.0, 10.0, required=False, harsher="either"),
        "x_m": Quantity("The x of the person's lane", -100.0, 100.0, required=False, harsher="either"),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        pose = setup.poses[target]
        goal_m, usual_speed_m_s = setup.slides[target]
        speed_m_s = values.get("speed_m_s", usual_speed_m_s)
        passes_s = values.get("passes_s", abs(pose[_Y]) / usual_speed_m_s)

        pose[_X] = values.get("x_m", pose[_X])
        pose[_Y] = math.copysign(speed_m_s * passes_s, pose[_Y])  # They start on the same side as they would have.
        setup.slides[target] = (goal_m, speed_m_s)
