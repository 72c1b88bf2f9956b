"""Ground that is not level, smooth or even in its grip. The target is a floor, and places are in its own frame."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.faults.base import Category, PhysicalFault, Quantity, Setup
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version

_HEADING = Quantity("From x toward y", -math.pi, math.pi, required=False, harsher="either", default=0.0)


class TerrainFault(PhysicalFault):
    """An engine builds the ground from its values."""

    category: ClassVar[Category] = "content"
    sets_start = True

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        """The scene was built with it."""


@register_fault
class Slope(TerrainFault):
    """The whole floor is tilted about its origin, with all that stands loose on it."""

    name = "slope"
    version = Version(1)
    quantities: ClassVar = {
        "angle_rad": Quantity("Uphill along the heading, or below zero downhill", -0.8, 0.8, harsher="farther"),
        "heading_rad": _HEADING,
    }


@register_fault
class Stairs(TerrainFault):
    """A flight of stairs leads up to a landing."""

    name = "stairs"
    version = Version(1)
    quantities: ClassVar = {
        "rise_m": Quantity("The height of one step", 0.005, 0.5),
        "tread_m": Quantity("The depth of one step", 0.05, 2.0, required=False, harsher="either", default=0.3),
        "count": Quantity("Rounded to a whole number", 1.0, 40.0, required=False, default=8.0),
        "start_m": Quantity(
            "From the floor's origin to the first step", 0.0, 100.0, required=False, harsher="either", default=1.5
        ),
        "heading_rad": _HEADING,
    }


@register_fault
class RoughGround(TerrainFault):
    """The floor has random bumps and hollows, and is level only where things start."""

    name = "rough_ground"
    version = Version(1)
    quantities: ClassVar = {
        "height_m": Quantity("From the deepest hollow to the highest bump", 0.001, 0.5),
        "spacing_m": Quantity("Between bumps", 0.05, 2.0, required=False, harsher="either", default=0.2),
    }


@register_fault
class FrictionPatch(TerrainFault):
    """A rectangle of the floor has another friction, as a spill or a mat has."""

    name = "friction_patch"
    version = Version(1)
    category = "physics"
    quantities: ClassVar = {
        "coefficient": Quantity("Coulomb coefficient", 0.01, 2.0, harsher="lower"),
        "x_m": Quantity("Of its middle", -100.0, 100.0, required=False, harsher="either", default=2.0),
        "y_m": Quantity("Of its middle", -100.0, 100.0, required=False, harsher="either", default=0.0),
        "length_m": Quantity("Along x", 0.01, 200.0, required=False, default=1.0),
        "width_m": Quantity("Along y", 0.01, 200.0, required=False, default=4.0),
    }


TERRAIN = (Slope.name, Stairs.name, RoughGround.name, FrictionPatch.name)
