"""Servos and gears that do less than they are told."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.faults.base import SINCE, PhysicalFault, Quantity, Setup
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version


@register_fault
class ActuatorSaturation(PhysicalFault):
    """A group of joints reaches its limit at a share of its rated torque or force."""

    name = "actuator_saturation"
    version = Version(1)
    category = "actuation"
    quantities: ClassVar = {
        "effort_share": Quantity("What is left after gravity compensation", 0.01, 1.0, harsher="lower")
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.effort_share[target] = values["effort_share"]


@register_fault
class ThermalFade(PhysicalFault):
    """A group of joints loses torque or force as it heats up."""

    name = "thermal_fade"
    version = Version(1)
    category = "actuation"
    grows = True
    quantities: ClassVar = {
        "effort_share": Quantity("What is left in the end", 0.0, 1.0, harsher="lower"),
        "time_constant_s": Quantity("The time in which 63% of the loss sets in", 0.05, 3600.0, harsher="lower"),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        lost = (1 - values["effort_share"]) * -math.expm1(-values.get(SINCE, 0.0) / values["time_constant_s"])
        setup.effort_share[target] = setup.effort_share.get(target, 1.0) * max(1 - lost, 1e-4)


@register_fault
class WeakGain(PhysicalFault):
    """A group of servos pulls toward its target less hard, so it moves less far in a tick, or grips less."""

    name = "weak_gain"
    version = Version(1)
    category = "actuation"
    quantities: ClassVar = {
        "share": Quantity("Of the usual stiffness", 0.02, 1.0, harsher="lower", measured="gain", measured_on="arm")
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.gain_share[target] = values["share"]


@register_fault
class Backlash(PhysicalFault):
    """There is play between each motor and its link. The encoder is on the motor, and does not see it."""

    name = "backlash"
    version = Version(1)
    category = "actuation"
    quantities: ClassVar = {"width_rad": Quantity("The whole play", 0.0, 0.3, measured="backlash")}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.backlash[target] = values["width_rad"]


@register_fault
class Deadband(PhysicalFault):
    """A servo ignores a small error."""

    name = "deadband"
    version = Version(1)
    category = "actuation"
    quantities: ClassVar = {"width_rad": Quantity("The whole band, half of it on each side", 0.0, 0.3)}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.deadband[target] = values["width_rad"]


@register_fault
class JointFriction(PhysicalFault):
    """A group of joints has dry friction."""

    name = "joint_friction"
    version = Version(1)
    category = "actuation"
    quantities: ClassVar = {"effort_share": Quantity("Of each joint's rated torque or force", 0.0, 1.0)}

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.friction_share[target] = values["effort_share"]
