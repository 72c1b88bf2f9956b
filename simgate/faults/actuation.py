"""Faults of the actuators and gears. The target is a group of joints."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.faults.base import SINCE, PhysicalFault, Quantity
from simgate.faults.scene_setup import Setup
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version

_LEAST_EFFORT_SHARE = 1e-4


@register_fault
class ActuatorSaturation(PhysicalFault):
    """A group of joints can exert only a share of its rated torque or force."""

    name = "actuator_saturation"
    version = Version(1)
    category = "actuation"
    quantities: ClassVar = {
        "effort_share": Quantity(
            "The share of the rated torque or force that is left after gravity compensation", 0.01, 1.0, harsher="lower"
        )
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.effort_share[target] = values["effort_share"]


@register_fault
class ThermalFade(PhysicalFault):
    """A group of joints loses torque or force as it heats up.

    From the onset, the available share decays exponentially toward `effort_share`, in steps of 0.2 s.
    """

    name = "thermal_fade"
    version = Version(1)
    category = "actuation"
    grows = True
    quantities: ClassVar = {
        "effort_share": Quantity("The share of the torque or force that is left in the end", 0.0, 1.0, harsher="lower"),
        "time_constant_s": Quantity("The time in which 63% of the loss sets in", 0.05, 3600.0, harsher="lower"),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        final_loss = 1 - values["effort_share"]
        time_constants = values.get(SINCE, 0.0) / values["time_constant_s"]
        loss = final_loss * -math.expm1(-time_constants)
        share_left = max(1 - loss, _LEAST_EFFORT_SHARE)
        setup.effort_share[target] = setup.effort_share.get(target, 1.0) * share_left


@register_fault
class WeakGain(PhysicalFault):
    """A group of servos is less stiff, so it moves less far in a control tick, or grips less firmly."""

    name = "weak_gain"
    version = Version(1)
    category = "actuation"
    quantities: ClassVar = {
        "share": Quantity(
            "The servos' stiffness, as a share of the nominal",
            0.02,
            1.0,
            harsher="lower",
            measured="gain",
            measured_on="arm",
        )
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
    quantities: ClassVar = {
        "width_rad": Quantity("The whole play between motor and link", 0.0, 0.3, measured="backlash")
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.backlash[target] = values["width_rad"]


@register_fault
class Deadband(PhysicalFault):
    """A group of servos ignores a position error of less than half the band's width."""

    name = "deadband"
    version = Version(1)
    category = "actuation"
    quantities: ClassVar = {
        "width_rad": Quantity("The whole width of the band, half of it on each side of the target", 0.0, 0.3)
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.deadband[target] = values["width_rad"]


@register_fault
class JointFriction(PhysicalFault):
    """A group of joints has dry friction, which the servos must overcome before they move."""

    name = "joint_friction"
    version = Version(1)
    category = "actuation"
    quantities: ClassVar = {
        "effort_share": Quantity("The friction, as a share of each joint's rated torque or force", 0.0, 1.0)
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        setup.friction_share[target] = values["effort_share"]
