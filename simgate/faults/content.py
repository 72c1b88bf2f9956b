"""What is in the cell, and where. Things rest on the table and do not overlap."""

import itertools
import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.arrays import Floats
from simgate.faults.base import PhysicalFault, Quantity, Setup
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version

SHAPES = ("cylinder", "sphere")
"""Any other option of `part_shape` lists the corners of a convex hull."""
PIECES = tuple(f"clutter_{number}" for number in range(4))
ARM_RADIUS_M = 0.04
TALLEST_WALL_M = 3.0
_CLEAR_M = 0.002


def hull_of(option: str) -> Floats:
    """(corners, 3), in m."""
    return np.array(option.split(), dtype=np.float64).reshape(-1, 3)


def _radius(setup: Setup, name: str) -> float:
    """Of a circle that holds the prop's footprint at any yaw."""
    return math.hypot(*setup.halves[name][:2])


def _room(setup: Setup, at: Floats, name: str) -> float:
    """From a point of the table to a prop's footprint."""
    x_m, y_m = at[:2] - setup.poses[name][:2]
    cos, sin = math.cos(setup.poses[name][3]), math.sin(setup.poses[name][3])
    outside = np.abs([cos * x_m + sin * y_m, cos * y_m - sin * x_m]) - setup.halves[name][:2]
    return math.hypot(*np.maximum(outside, 0.0))


@register_fault
class PartShape(PhysicalFault):
    """The part has another shape, or that of a mesh's convex hull, at the same mass."""

    name = "part_shape"
    version = Version(1)
    category = "content"
    sets_start = builds = True
    quantities: ClassVar = {}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        """The scene was built with it."""


@register_fault
class PartPose(PhysicalFault):
    """Where an object starts, measured from its nominal spot. An axis left out keeps its usual scatter."""

    name = "part_pose"
    version = Version(1)
    category = "content"
    sets_start = True
    quantities: ClassVar = {
        "x_m": Quantity("Away from the robot", -100.0, 100.0, required=False, harsher="farther"),
        "y_m": Quantity("To the robot's left", -100.0, 100.0, required=False, harsher="farther"),
        "yaw_rad": Quantity("About the vertical", -math.pi, math.pi, required=False, harsher="farther"),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        x_m, y_m, _ = setup.spots[target]
        for name, axis, nominal in (("x_m", 0, x_m), ("y_m", 1, y_m), ("yaw_rad", 3, 0.0)):
            if name in values:
                setup.poses[target][axis] = nominal + values[name]


@register_fault
class Obstacle(PhysicalFault):
    """A wall stands across the robot's path. A part that it would touch lies just before it."""

    name = "obstacle"
    version = Version(1)
    category = "content"
    sets_start = True
    quantities: ClassVar = {
        "height_m": Quantity("Above what it stands on", 0.01, TALLEST_WALL_M),
        "x_m": Quantity("Shift along the wall", -100.0, 100.0, required=False, harsher="either", default=0.0),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        x_m, y_m, _ = setup.spots[target]
        setup.poses[target][:3] = x_m + values["x_m"], y_m, values["height_m"]
        for name in setup.mass_kg:
            farthest = y_m - setup.halves[target][1] - _radius(setup, name) - _CLEAR_M
            setup.poses[name][1] = min(setup.poses[name][1], farthest)


@register_fault
class Clutter(PhysicalFault):
    """Loose blocks stand around an object. To knock one is an unwanted contact."""

    name = "clutter"
    version = Version(1)
    category = "content"
    sets_start = builds = True
    quantities: ClassVar = {
        "count": Quantity("Rounded to a whole number", 1.0, len(PIECES)),
        "gap_m": Quantity("From the object's corners, or more where there is no room", 0.0, 0.1, harsher="lower"),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        for piece in PIECES[: round(values["count"])]:
            others = [name for name in setup.halves if name != piece and setup.poses[name][2] >= 0]
            radius = _radius(setup, piece) + _CLEAR_M
            for tried in itertools.count():
                heading, yaw = rng.uniform(-math.pi, math.pi, 2)
                away = _radius(setup, target) + radius + values["gap_m"] + tried // 20 * 0.005
                at = setup.poses[target][:2] + away * np.array([math.cos(heading), math.sin(heading)])
                if all(_room(setup, at, name) >= radius for name in others):
                    setup.poses[piece][[0, 1, 3]] = *at, yaw
                    break


@register_fault
class Person(PhysicalFault):
    """A person's arm reaches toward the robot from across the table, and withdraws when the fault ends."""

    name = "person"
    version = Version(1)
    category = "content"
    builds = True
    quantities: ClassVar = {
        "x_m": Quantity("Where the fingertips stop. The arm comes along -x", -100.0, 100.0, harsher="lower"),
        "y_m": Quantity("To the robot's left", -100.0, 100.0, required=False, default=0.0, harsher="either"),
        "height_m": Quantity("Of the arm's middle", 0.0, 3.0, required=False, default=0.12, harsher="either"),
        "speed_m_s": Quantity("How fast it moves", 0.05, 2.0, required=False, default=0.8),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        Person.wait(setup, target, values)
        setup.slides[target] = setup.spots[target][0] - values["x_m"], setup.slides[target][1]

    @staticmethod
    def wait(setup: Setup, target: str, values: Mapping[str, float]) -> None:
        y_m, height_m, clear_m = values["y_m"], values["height_m"], ARM_RADIUS_M + _CLEAR_M
        if (wall := setup.poses.get("obstacle")) is not None:
            crosses = abs(y_m - wall[1]) < setup.halves["obstacle"][1] + clear_m
            height_m = max(height_m, wall[2] + clear_m) if crosses else height_m
        setup.poses[target][1:3] = y_m, height_m
        setup.slides[target] = 0.0, values["speed_m_s"]


@register_fault
class Walker(PhysicalFault):
    """A person walks along y, across the robot's path. They do not give way."""

    name = "walker"
    version = Version(1)
    category = "content"
    sets_start = True
    quantities: ClassVar = {
        "speed_m_s": Quantity("How fast", 0.2, 3.0, required=False, harsher="either"),
        "passes_s": Quantity("When they cross the robot's path", 1.0, 10.0, required=False, harsher="either"),
        "x_m": Quantity("Of their lane", -100.0, 100.0, required=False, harsher="either"),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.poses[target][0] = values.get("x_m", setup.poses[target][0])
        (goal_m, usual_m_s), y_m = setup.slides[target], setup.poses[target][1]
        speed_m_s = values.get("speed_m_s", usual_m_s)
        setup.poses[target][1] = math.copysign(speed_m_s * values.get("passes_s", abs(y_m) / usual_m_s), y_m)
        setup.slides[target] = goal_m, speed_m_s
