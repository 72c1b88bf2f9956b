"""Contacts, forces and bodies that are not as they were modelled."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.faults.base import PhysicalFault, Quantity, Setup
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version


@register_fault
class Friction(PhysicalFault):
    """The sliding friction between an object and all that it touches."""

    name = "friction"
    version = Version(1)
    category = "physics"
    quantities: ClassVar = {"coefficient": Quantity("Coulomb coefficient", 0.05, 2.0, harsher="lower")}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.friction[target] = values["coefficient"]


@register_fault
class Slip(Friction):
    """An object's friction falls once it has been lifted."""

    name = "slip"
    version = Version(1)
    after = "lift"


@register_fault
class ContactStiffness(PhysicalFault):
    """An object gives more where it is touched. The time step allows no stiffer contact than the task's own."""

    name = "contact_stiffness"
    version = Version(1)
    category = "physics"
    quantities: ClassVar = {"share": Quantity("Of the usual stiffness", 0.01, 1.0, harsher="lower")}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.stiffness_share[target] = values["share"]


@register_fault
class Restitution(PhysicalFault):
    """An object bounces."""

    name = "restitution"
    version = Version(1)
    category = "physics"
    quantities: ClassVar = {"coefficient": Quantity("The share of its speed that it keeps, roughly", 0.0, 0.6)}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        decay = -math.log(max(values["coefficient"], 1e-9))
        setup.damping_ratio[target] = decay / math.hypot(math.pi, decay)


@register_fault
class Push(PhysicalFault):
    """A level force acts on an object or on the tool."""

    name = "push"
    version = Version(1)
    category = "physics"
    quantities: ClassVar = {
        "force_n": Quantity("Its size", 0.0, 100_000.0),
        "heading_rad": Quantity(
            "From x toward y. Without this, each episode draws one", -math.pi, math.pi, required=False, harsher="either"
        ),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        heading = values.get("heading_rad", rng.uniform(-math.pi, math.pi))
        force_n = values["force_n"] * np.array([math.cos(heading), math.sin(heading), 0.0])
        setup.push_n[target] = setup.push_n[target] + force_n if target in setup.push_n else force_n


@register_fault
class Payload(PhysicalFault):
    """The mass of an object, such as the one that the robot carries. Its inertia follows."""

    name = "payload"
    version = Version(1)
    category = "modelling"
    quantities: ClassVar = {"mass_kg": Quantity("The whole mass", 0.001, 10_000.0)}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.mass_kg[target] = values["mass_kg"]


@register_fault
class AddedMass(PhysicalFault):
    """An object or a link carries more than its own mass. Its inertia follows."""

    name = "added_mass"
    version = Version(1)
    category = "modelling"
    quantities: ClassVar = {"mass_kg": Quantity("On top of what it weighs", 0.0, 10_000.0)}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.mass_kg[target] += values["mass_kg"]


@register_fault
class PartSize(PhysicalFault):
    """An object is larger or smaller, at the same mass. Its inertia follows."""

    name = "part_size"
    version = Version(1)
    category = "modelling"
    sets_start = True
    quantities: ClassVar = {"scale": Quantity("Of each of its lengths", 0.4, 2.2, harsher="either")}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.scale[target] = values["scale"]
        setup.halves[target] = setup.halves[target] * values["scale"]
        if target in setup.poses:
            setup.poses[target][2] = setup.halves[target][2]


@register_fault
class CentreOfMass(PhysicalFault):
    """An object's mass lies to one side, in a level direction that each episode draws."""

    name = "centre_of_mass"
    version = Version(2, {2: "On MuJoCo, a body whose mass has shifted no longer misses contacts on its far side."})
    category = "modelling"
    quantities: ClassVar = {"share": Quantity("Of the way from its middle to its side", 0.0, 0.9)}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        heading = rng.uniform(-math.pi, math.pi)
        setup.mass_centre[target] = values["share"] * setup.halves[target] * (math.cos(heading), math.sin(heading), 0)


@register_fault
class JointOffset(PhysicalFault):
    """A joint's encoder has the wrong zero, so the tool is not where the robot and the policy think."""

    name = "joint_offset"
    version = Version(1)
    category = "modelling"
    quantities: ClassVar = {
        "offset_rad": Quantity("What it reads too much", -0.3, 0.3, harsher="farther", measured="offset")
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.offset[target] = values["offset_rad"]
