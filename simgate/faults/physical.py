"""Faults of contacts, forces and bodies that are not as they were modelled."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.faults.base import PhysicalFault, Quantity
from simgate.faults.scene_setup import Setup
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version


@register_fault
class Friction(PhysicalFault):
    """An object has another coefficient of sliding friction against all that it touches."""

    name = "friction"
    version = Version(1)
    category = "physics"
    quantities: ClassVar = {
        "coefficient": Quantity("The Coulomb coefficient of sliding friction", 0.05, 2.0, harsher="lower")
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.friction[target] = values["coefficient"]


@register_fault
class Slip(Friction):
    """An object's friction changes once it has been lifted, so that it can slide out of the grip."""

    name = "slip"
    version = Version(1)
    after = "lift"


@register_fault
class ContactStiffness(PhysicalFault):
    """An object's contacts are softer, so it gives more where it is touched.

    They cannot be made stiffer than the task's own, because the time step does not allow it.
    """

    name = "contact_stiffness"
    version = Version(1)
    category = "physics"
    quantities: ClassVar = {
        "share": Quantity("The contact stiffness, as a share of the nominal", 0.01, 1.0, harsher="lower")
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.stiffness_share[target] = values["share"]


@register_fault
class Restitution(PhysicalFault):
    """An object bounces when it hits something.

    The coefficient is limited to 0.6, above which the solver's contact would chatter in the grip.
    """

    name = "restitution"
    version = Version(1)
    category = "physics"
    quantities: ClassVar = {
        "coefficient": Quantity("Roughly the share of its speed that the object keeps in a bounce", 0.0, 0.6)
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        # This is the damping ratio of a linear spring and damper that rebounds with that share of its speed.
        decay = -math.log(max(values["coefficient"], 1e-9))
        setup.damping_ratio[target] = decay / math.hypot(math.pi, decay)


@register_fault
class Push(PhysicalFault):
    """A constant horizontal force acts on an object or on the tool. Pushes that overlap in time add up."""

    name = "push"
    version = Version(1)
    category = "physics"
    quantities: ClassVar = {
        "force_n": Quantity("The size of the force", 0.0, 100_000.0),
        "heading_rad": Quantity(
            "The direction of the force, from x toward y. Without this, each episode draws one",
            -math.pi,
            math.pi,
            required=False,
            harsher="either",
        ),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        heading = values.get("heading_rad", rng.uniform(-math.pi, math.pi))
        force_n = values["force_n"] * np.array([math.cos(heading), math.sin(heading), 0.0])
        if target in setup.push_n:
            force_n = setup.push_n[target] + force_n
        setup.push_n[target] = force_n


@register_fault
class Payload(PhysicalFault):
    """An object, such as the one that the robot carries, has another mass. Its inertia scales with it.

    The value replaces the whole mass, so it can also make the object lighter. To add to the mass, use `added_mass`.
    """

    name = "payload"
    version = Version(1)
    category = "modelling"
    quantities: ClassVar = {"mass_kg": Quantity("The whole mass of the object", 0.001, 10_000.0)}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.mass_kg[target] = values["mass_kg"]


@register_fault
class AddedMass(PhysicalFault):
    """An object or a link is heavier by some mass. Its inertia scales with it."""

    name = "added_mass"
    version = Version(1)
    category = "modelling"
    quantities: ClassVar = {
        "mass_kg": Quantity("The mass that is added to the target's own, or to its `payload`", 0.0, 10_000.0)
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.mass_kg[target] += values["mass_kg"]


@register_fault
class PartSize(PhysicalFault):
    """An object is larger or smaller, at the same mass. Its inertia scales with its size."""

    name = "part_size"
    version = Version(1)
    category = "modelling"
    sets_start = True
    quantities: ClassVar = {"scale": Quantity("The factor on each of the object's lengths", 0.4, 2.2, harsher="either")}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.scale[target] = values["scale"]
        setup.halves[target] = setup.halves[target] * values["scale"]
        if target in setup.poses:  # It still rests on the table.
            setup.poses[target][2] = setup.halves[target][2]


@register_fault
class CentreOfMass(PhysicalFault):
    """An object's centre of mass lies to one side, in a horizontal direction that each episode draws."""

    name = "centre_of_mass"
    version = Version(2, {2: "On MuJoCo, a body whose mass has shifted no longer misses contacts on its far side."})
    category = "modelling"
    quantities: ClassVar = {
        "share": Quantity("The shift, as a share of the way from the object's middle to its side", 0.0, 0.9)
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        heading = rng.uniform(-math.pi, math.pi)
        direction = (math.cos(heading), math.sin(heading), 0)
        setup.mass_centre[target] = values["share"] * setup.halves[target] * direction


@register_fault
class JointOffset(PhysicalFault):
    """A joint's encoder has the wrong zero, so the tool is not where the robot and the policy think."""

    name = "joint_offset"
    version = Version(1)
    category = "modelling"
    quantities: ClassVar = {
        "offset_rad": Quantity("How much the encoder reads too high", -0.3, 0.3, harsher="farther", measured="offset")
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.offset[target] = values["offset_rad"]
