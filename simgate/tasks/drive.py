"""From actions to servo targets, through the faults of gears and encoders. Every engine uses it alike."""

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.base import Setup
from simgate.tasks.scene import BuiltinTask


class Drive:
    """With no fault, each target is the controller's own, bit for bit."""

    def __init__(self, task: BuiltinTask, size: int) -> None:
        self._task, self._slides = task, list(task.scene.slides)
        self._offset, self._play, self._dead, self._slack = np.zeros((4, size, len(task.scene.joints)))
        self._goal, self._stride, self._slid = np.zeros((3, size, len(self._slides)))
        self._scales = {prop.name: np.ones(size) for prop in task.scene.props if prop.free}
        self._worn = np.zeros(size, dtype=bool)
        self.setups: dict[int, Setup] = {}

    def reset(self, slot: int, setup: Setup) -> None:
        self._slack[slot], self._slid[slot] = 0.0, 0.0
        for name, scales in self._scales.items():
            scales[slot] = setup.scale.get(name, 1.0)
        self.change(slot, setup)

    def change(self, slot: int, setup: Setup) -> None:
        self.setups[slot], joints = setup, self._task.scene.joints
        self._worn[slot] = bool(setup.offset or setup.backlash or setup.deadband)
        self._offset[slot] = [setup.offset.get(joint.name, 0.0) for joint in joints]
        play = self._play[slot] = [setup.backlash.get(joint.group, 0.0) / 2 for joint in joints]
        self._dead[slot] = [setup.deadband.get(joint.group, 0.0) / 2 for joint in joints]
        self._slack[slot] = _within(self._slack[slot], np.array(play))
        for column, name in enumerate(self._slides):
            self._goal[slot, column], speed_m_s = setup.slides.get(name, (0.0, 0.0))
            self._stride[slot, column] = speed_m_s * self._task.spec.period_s

    def encoder_error(self, slots: Ints) -> Floats:
        return self._offset[slots] + self._slack[slots]

    def scales(self, slots: Ints) -> dict[str, Floats]:
        return {name: scales[slots] for name, scales in self._scales.items()}

    def targets(self, slots: Ints, joint_pos: Floats, actions: Floats) -> Floats:
        """For one tick: the joints' targets, and then the slides'."""
        if self._worn[slots].any():
            read = joint_pos + self.encoder_error(slots)
            targets = self._task.control(read, actions)
            targets = targets - _within(targets - read, self._dead[slots])
            # A motor crosses its play with no load, so at once.
            self._slack[slots] = _within(self._slack[slots] + targets - read, self._play[slots])
            targets = targets - self.encoder_error(slots)
        else:
            targets = self._task.control(joint_pos, actions)
        if not self._slides:
            return targets
        self._slid[slots] += _within(self._goal[slots] - self._slid[slots], self._stride[slots])
        return np.column_stack([targets, self._slid[slots]])


def _within(values: Floats, most: Floats) -> Floats:
    return np.minimum(np.maximum(values, -most), most)
