"""The hooks by which a hidden cause acts on a unit."""

import math
from dataclasses import dataclass

import mujoco

from plain_fleet.hardware import Hardware
from plain_fleet.robots import Floats, Signals


@dataclass(kw_only=True)
class Cause:
    """Something that is wrong with a robot or its surroundings. This base class is the healthy robot.

    A subclass is a dataclass that overrides the hooks it needs. Each episode gets its own copy, so it may keep state.
    `edit_model` and `watch` always run. The other hooks run only from `onset_s`, for `duration_s`.
    """

    onset_s: float = 0.0
    duration_s: float = math.inf

    def acts_at(self, time_s: float) -> bool:
        return self.onset_s <= time_s + 1e-9 < self.onset_s + self.duration_s

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        """Change the model before it is compiled. Add any new body after the robot's."""

    def begin(self, hardware: Hardware) -> None:
        """Change the unit, once, at the onset. What this changes stays changed."""

    def watch(self, readings: Signals) -> None:
        """See each control tick's true readings, also before the onset. Do not change them."""

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        """Return the readings that replace some of this control tick's. They are in SI units, by observation."""
        return {}

    def command_delay_s(self, hardware: Hardware) -> float:
        """Return how much later than usual this control tick's command arrives. Infinity means that it is lost."""
        return 0.0

    def motor_torques_nm(self, hardware: Hardware, asked_nm: Floats) -> Floats:
        """Return the torques that the joints get in this physics step, given those that the servos ask for."""
        return asked_nm

    def before_step(self, hardware: Hardware) -> None:
        """Act before each physics step. `data.xfrc_applied` has just been cleared."""
