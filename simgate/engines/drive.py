"""From a batched task's actions to its servos' targets. Every engine uses it alike."""

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.gears import Gears, within
from simgate.faults.scene_setup import Setup
from simgate.tasks.scene import BatchedTask, State


class Drive:
    """With no fault, each target is the controller's own, bit for bit."""

    def __init__(self, task: BatchedTask, size: int) -> None:
        scene = task.scene
        self._task = task
        self._slides = list(scene.slides)
        self._gears = Gears(size, [joint.name for joint in scene.joints], scene.groups)
        self._goals_m = np.zeros((size, len(self._slides)))
        self._strides_m = np.zeros((size, len(self._slides)))
        self._slid_m = np.zeros((size, len(self._slides)))
        self._scales = {prop.name: np.ones(size) for prop in scene.props if prop.free}
        self._parameters = {name: np.zeros(size) for name in task.spec.parameters}
        self._targets = np.zeros((size, len(scene.joints)))
        self._stiffnesses = np.zeros((size, len(scene.joints)))
        self._efforts = np.zeros((size, len(scene.joints)))
        self._dampings = np.array([joint.damping for joint in scene.joints])
        self.setups: dict[int, Setup] = {}

    def reset(self, slot: int, setup: Setup) -> None:
        self._gears.reset(slot)
        self._slid_m[slot] = 0.0
        self._targets[slot] = setup.joint_pos
        for name, scales in self._scales.items():
            scales[slot] = setup.scale.get(name, 1.0)
        for name, values in self._parameters.items():
            values[slot] = setup.parameters[name]
        self.change(slot, setup)

    def change(self, slot: int, setup: Setup) -> None:
        joints = self._task.scene.joints
        self.setups[slot] = setup
        self._gears.change(slot, setup)
        self._stiffnesses[slot] = [joint.stiffness * setup.gain_share.get(joint.group, 1.0) for joint in joints]
        self._efforts[slot] = [joint.effort * setup.effort_share.get(joint.group, 1.0) for joint in joints]
        for column, name in enumerate(self._slides):
            self._goals_m[slot, column], speed_m_s = setup.slides.get(name, (0.0, 0.0))
            self._strides_m[slot, column] = speed_m_s * self._task.spec.period_s

    def encoder_error(self, slots: Ints) -> Floats:
        return self._gears.encoder_error(slots)

    def scales(self, slots: Ints) -> dict[str, Floats]:
        return {name: scales[slots] for name, scales in self._scales.items()}

    def parameters(self, slots: Ints) -> dict[str, Floats]:
        return {name: values[slots] for name, values in self._parameters.items()}

    def targets(self, slots: Ints, joint_pos: Floats, actions: Floats) -> Floats:
        """Return the joints' targets for one tick, and then the slides'."""
        if self._gears.are_worn(slots):
            readings = joint_pos + self.encoder_error(slots)
            targets = self._gears.pass_on(slots, readings, self._task.control(readings, actions))
        else:
            targets = self._task.control(joint_pos, actions)
        self._targets[slots] = targets
        if not self._slides:
            return targets
        self._slid_m[slots] += within(self._goals_m[slots] - self._slid_m[slots], self._strides_m[slots])
        return np.column_stack([targets, self._slid_m[slots]])

    def loads(self, slots: Ints, state: State) -> dict[str, Floats]:
        """Return what a frame has as its loads: each servo's effort, and each contact's peak force in the tick."""
        efforts = self._stiffnesses[slots] * (self._targets[slots] - state.joint_pos) - self._dampings * state.joint_vel
        loads = {"torques": within(efforts, self._efforts[slots])}
        if state.forces_n:
            loads["contacts_n"] = np.stack(list(state.forces_n.values()), axis=1).max(axis=2)
        return loads
