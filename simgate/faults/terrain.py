"""Faults of the ground: slopes, stairs, bumps and slippery patches.

The target is a floor, and positions are in its frame. They can be combined, and each lasts the whole episode.
"""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.faults.base import Category, PhysicalFault, Quantity
from simgate.faults.scene_setup import Setup
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version

_HEADING = Quantity(
    "The direction in which the ground rises, from x toward y",
    -math.pi,
    math.pi,
    required=False,
    harsher="either",
    default=0.0,
)


class TerrainFault(PhysicalFault):
    """A fault from whose values the engine builds the ground."""

    category: ClassVar[Category] = "content"
    sets_start = True

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        """Leave `setup` as it is, since the engine builds the ground."""


@register_fault
class Slope(TerrainFault):
    """The whole floor is tilted about its origin, and free bodies start tilted with it.

    Gravity stays vertical and heights are the world's, so judge a fall by tilt or by contact, and not by height.
    """

    name = "slope"
    version = Version(1)
    quantities: ClassVar = {
        "angle_rad": Quantity(
            "The tilt, uphill along the heading if positive and downhill if negative", -0.8, 0.8, harsher="farther"
        ),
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
        "count": Quantity("The number of steps, rounded to a whole number", 1.0, 40.0, required=False, default=8.0),
        "start_m": Quantity(
            "The distance from the floor's origin to the first step",
            0.0,
            100.0,
            required=False,
            harsher="either",
            default=1.5,
        ),
        "heading_rad": _HEADING,
    }


@register_fault
class RoughGround(TerrainFault):
    """The floor has random bumps and hollows, and is level only where bodies start.

    An episode in which the robot leaves the rough area ends as an error.
    """

    name = "rough_ground"
    version = Version(1)
    quantities: ClassVar = {
        "height_m": Quantity("The height from the deepest hollow to the highest bump", 0.001, 0.5),
        "spacing_m": Quantity("The distance between bumps", 0.05, 2.0, required=False, harsher="either", default=0.2),
    }


@register_fault
class FrictionPatch(TerrainFault):
    """A rectangle of the floor has another friction, like a spill or a mat.

    A geom whose centre is over it, and that is within 5 cm of the ground, has that friction against all it touches.
    """

    name = "friction_patch"
    version = Version(1)
    category = "physics"
    quantities: ClassVar = {
        "coefficient": Quantity("The Coulomb coefficient of sliding friction on the patch", 0.01, 2.0, harsher="lower"),
        "x_m": Quantity("The x of the patch's centre", -100.0, 100.0, required=False, harsher="either", default=2.0),
        "y_m": Quantity("The y of the patch's centre", -100.0, 100.0, required=False, harsher="either", default=0.0),
        "length_m": Quantity("The patch's extent along x", 0.01, 200.0, required=False, default=1.0),
        "width_m": Quantity("The patch's extent along y", 0.01, 200.0, required=False, default=4.0),
    }


TERRAIN_FAULTS = (Slope.name, Stairs.name, RoughGround.name, FrictionPatch.name)
"""The names of all faults of the ground."""
