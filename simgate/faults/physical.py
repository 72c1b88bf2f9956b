"""Faults that change the scene."""

import math
from collections.abc import Mapping
from typing import ClassVar

from simgate.faults.base import PhysicalFault, Quantity, Setup


class Friction(PhysicalFault):
    """The sliding friction between an object and all that it touches."""

    name = "friction"
    quantities: ClassVar = {"coefficient": Quantity("Coulomb coefficient", 0.05, 2.0, harsher="lower")}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float]) -> None:
        setup.friction[target] = values["coefficient"]


class Slip(Friction):
    """An object's friction falls once it has been lifted."""

    name = "slip"
    after = "lift"


class Payload(PhysicalFault):
    """The mass of the object that the robot carries. Its inertia follows."""

    name = "payload"
    quantities: ClassVar = {"mass_kg": Quantity("The whole mass", 0.05, 5.0)}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float]) -> None:
        setup.mass_kg[target] = values["mass_kg"]


class PartPose(PhysicalFault):
    """Where an object starts, measured from its nominal spot. An axis left out keeps its usual scatter."""

    name = "part_pose"
    sets_start = True
    quantities: ClassVar = {
        "x_m": Quantity("Away from the robot", -0.09, 0.09, required=False, harsher="farther"),
        "y_m": Quantity("To the robot's left", -0.09, 0.09, required=False, harsher="farther"),
        "yaw_rad": Quantity("About the vertical", -math.pi, math.pi, required=False, harsher="farther"),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float]) -> None:
        x_m, y_m, _ = setup.spots[target]
        for name, axis, nominal in (("x_m", 0, x_m), ("y_m", 1, y_m), ("yaw_rad", 3, 0.0)):
            if name in values:
                setup.poses[target][axis] = nominal + values[name]


class Obstacle(PhysicalFault):
    """A wall stands across the robot's path."""

    name = "obstacle"
    sets_start = True
    quantities: ClassVar = {
        "height_m": Quantity("Above the table", 0.01, 0.15),
        "x_m": Quantity("Shift along the wall, away from the robot", -0.05, 0.1, required=False, harsher="either"),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float]) -> None:
        x_m, y_m, _ = setup.spots[target]
        setup.poses[target][:3] = x_m + values.get("x_m", 0.0), y_m, values["height_m"]


class ActuatorSaturation(PhysicalFault):
    """A group of joints reaches its limit at a share of its rated torque or force."""

    name = "actuator_saturation"
    quantities: ClassVar = {
        "effort_share": Quantity("What is left after gravity compensation", 0.01, 1.0, harsher="lower")
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float]) -> None:
        setup.effort_share[target] = values["effort_share"]
