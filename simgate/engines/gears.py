"""The faults between a servo's target and its joint: an encoder's offset, backlash and a deadband.

Every engine uses this one model of them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.scene_setup import Setup


class Gears:
    def __init__(self, size: int, joints: Sequence[str], groups: Mapping[str, Sequence[int]]) -> None:
        """`groups` has the places of each group's joints."""
        self._places = {name: [place] for place, name in enumerate(joints)}
        self._groups = groups
        self._offsets = np.zeros((size, len(joints)))
        self._half_play = np.zeros((size, len(joints)))
        self._half_deadband = np.zeros((size, len(joints)))
        self._slack = np.zeros((size, len(joints)))
        """Where each motor stands within its play."""
        self._is_worn = np.zeros(size, dtype=bool)

    def reset(self, slot: int) -> None:
        self._slack[slot] = 0.0

    def change(self, slot: int, setup: Setup) -> None:
        was_worn = self._is_worn[slot]
        self._is_worn[slot] = bool(setup.offset or setup.backlash or setup.deadband)
        if not (was_worn or self._is_worn[slot]):
            return
        self._offsets[slot] = self._by_joint(setup.offset, self._places)
        self._half_play[slot] = self._by_joint(setup.backlash, self._groups) / 2
        self._half_deadband[slot] = self._by_joint(setup.deadband, self._groups) / 2
        self._slack[slot] = within(self._slack[slot], self._half_play[slot])

    def _by_joint(self, values: Mapping[str, float], places: Mapping[str, Sequence[int]]) -> Floats:
        """A joint that is in several groups gets the sum of theirs."""
        by_joint = np.zeros(self._offsets.shape[1])
        for name, value in values.items():
            by_joint[places[name]] += value
        return by_joint

    def are_worn(self, slots: Ints) -> bool:
        return bool(self._is_worn[slots].any())

    def encoder_error(self, slots: Ints) -> Floats:
        """Return what each encoder reads, less where its joint is."""
        return self._offsets[slots] + self._slack[slots]

    def pass_on(self, slots: Ints, readings: Floats, targets: Floats) -> Floats:
        """Return where the joints are really driven, when the servos are given these targets at these readings."""
        targets = targets - within(targets - readings, self._half_deadband[slots])
        # A motor crosses its play with no load, and so at once.
        self._slack[slots] = within(self._slack[slots] + targets - readings, self._half_play[slots])
        return targets - self.encoder_error(slots)


def within(values: Floats, most: Floats) -> Floats:
    return np.minimum(np.maximum(values, -most), most)
