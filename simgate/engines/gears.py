"""The faults between a servo's target and its joint: an encoder's offset, backlash and a deadband.

Every engine uses this one model of them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.scene_setup import Setup


class Gears:
    """The offset, the backlash and the deadband of each joint, in each slot."""

    def __init__(self, size: int, joints: Sequence[str], groups: Mapping[str, Sequence[int]]) -> None:
        """Start with no fault. `groups` has the indices in `joints` of each group's joints."""
        self._single_joints = {name: [index] for index, name in enumerate(joints)}
        self._groups = groups
        self._offsets = np.zeros((size, len(joints)))
        self._half_backlash = np.zeros((size, len(joints)))
        self._half_deadband = np.zeros((size, len(joints)))
        self._slack = np.zeros((size, len(joints)))
        """Where each motor stands within its backlash."""
        self._has_fault = np.zeros(size, dtype=bool)

    def reset(self, slot: int) -> None:
        """Put each motor in the middle of its backlash."""
        self._slack[slot] = 0.0

    def change(self, slot: int, setup: Setup) -> None:
        """Give the slot the faults of a setup, at the start of an episode or in the middle."""
        had_fault = self._has_fault[slot]
        self._has_fault[slot] = bool(setup.offset or setup.backlash or setup.deadband)
        if not (had_fault or self._has_fault[slot]):
            return
        self._offsets[slot] = self._by_joint(setup.offset, self._single_joints)
        self._half_backlash[slot] = self._by_joint(setup.backlash, self._groups) / 2
        self._half_deadband[slot] = self._by_joint(setup.deadband, self._groups) / 2
        self._slack[slot] = clamp(self._slack[slot], self._half_backlash[slot])

    def _by_joint(self, values: Mapping[str, float], groups: Mapping[str, Sequence[int]]) -> Floats:
        """Spread each group's value over its joints. A joint that is in several groups gets the sum of theirs."""
        by_joint = np.zeros(self._offsets.shape[1])
        for name, value in values.items():
            by_joint[groups[name]] += value
        return by_joint

    def any_faulty(self, slots: Ints) -> bool:
        """Return whether any of the slots has one of these faults."""
        return bool(self._has_fault[slots].any())

    def encoder_error(self, slots: Ints) -> Floats:
        """Return what each encoder reads, less where its joint is."""
        return self._offsets[slots] + self._slack[slots]

    def transmit(self, slots: Ints, readings: Floats, targets: Floats) -> Floats:
        """Return where the joints are really driven, when the servos are given these targets at these readings."""
        targets = targets - clamp(targets - readings, self._half_deadband[slots])
        # A motor crosses its backlash with no load, and so at once.
        self._slack[slots] = clamp(self._slack[slots] + targets - readings, self._half_backlash[slots])
        return targets - self.encoder_error(slots)


def clamp(values: Floats, limits: Floats) -> Floats:
    """Clip the values to plus or minus their limits."""
    return np.minimum(np.maximum(values, -limits), limits)
