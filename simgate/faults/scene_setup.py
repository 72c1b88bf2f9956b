"""The physical values of one episode, which a task draws, faults change and an engine applies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simgate.arrays import Floats


@dataclass(slots=True)
class Setup:
    """The physical values of one episode, in terms that every engine understands.

    A task draws one with no fault, and each `PhysicalFault` then changes it. A prop, joint or group that the fields
    from `gain_share` on leave out stays as the scene was built. To set a misspelt field raises an error.
    """

    effort_share: dict[str, float] = field(default_factory=dict)
    """By joint group: the share of the rated torque or force that is available. By default that is all of it."""
    joint_pos: Floats = field(default_factory=lambda: np.zeros(0))
    """The joints' positions at the start, (joints,), in rad or m."""
    poses: dict[str, Floats] = field(default_factory=dict)
    """By prop: its pose at the start, (4,), as x, y and z in m and yaw in rad."""
    spots: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    """By prop: its nominal position in m, before any scatter."""
    mass_kg: dict[str, float] = field(default_factory=dict)
    """By object: its whole mass."""
    friction: dict[str, float] = field(default_factory=dict)
    """By object: its coefficient of sliding friction."""
    halves: dict[str, Floats] = field(default_factory=dict)
    """By prop that stands on the table: half of its extent in x, y and z, (3,), in m."""

    gain_share: dict[str, float] = field(default_factory=dict)
    """By joint group: the servos' stiffness, as a share of the nominal."""
    friction_share: dict[str, float] = field(default_factory=dict)
    """By joint group: the dry friction, as a share of each joint's rated torque or force."""
    backlash: dict[str, float] = field(default_factory=dict)
    """By joint group: the whole play between motor and link, in rad."""
    deadband: dict[str, float] = field(default_factory=dict)
    """By joint group: the whole width of the band of errors that the servos ignore, in rad."""
    offset: dict[str, float] = field(default_factory=dict)
    """By joint: how much its encoder reads too high, in rad."""
    scale: dict[str, float] = field(default_factory=dict)
    """By free prop: the factor on each of its lengths."""
    mass_centre: dict[str, Floats] = field(default_factory=dict)
    """By free prop: the shift of its centre of mass, (3,), in m."""
    stiffness_share: dict[str, float] = field(default_factory=dict)
    """By free prop: the stiffness of its contacts, as a share of the nominal."""
    damping_ratio: dict[str, float] = field(default_factory=dict)
    """By free prop: the damping ratio of its contacts. Below 1, it bounces."""
    push_n: dict[str, Floats] = field(default_factory=dict)
    """By free prop or the tool: the external force on it, (3,), in the world's frame."""
    slides: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By sliding prop: its goal along the slide in m, and its speed in m/s."""
    camera_shifts: dict[str, Floats] = field(default_factory=dict)
    """By camera, (6,): a translation in m, then a rotation vector in rad in the camera's frame."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    """The values that the episode drew for the task's parameters."""

    def contact_spring(self, prop: str, time_s: Any, ratio: Any = 1.0) -> tuple[Any, Any]:
        """Return the time constant in s and the damping ratio of a prop's contacts, as MuJoCo's `solref` has them.

        `time_s` and `ratio` are the values with no fault, as numbers or arrays. The time constant makes up for a
        changed damping ratio, so that the stiffness does not change with it.
        """
        faulty_ratio = self.damping_ratio.get(prop, ratio)
        stiffness_share = self.stiffness_share.get(prop, 1.0)
        faulty_time_s = time_s * ratio / stiffness_share**0.5 / faulty_ratio
        return faulty_time_s, faulty_ratio

    def impedance_loss(self, prop: str) -> tuple[float, float]:
        """Return how much the impedance of a prop's contacts falls, at first touch and at full depth.

        At MuJoCo's default impedance, a bouncy contact would chatter for ever.
        """
        missing_damping = 1 - self.damping_ratio.get(prop, 1.0)
        return 0.4 * missing_damping, 0.2 * missing_damping
