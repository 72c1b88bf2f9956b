"""Turn a batched task's actions into its servos' targets, in the same way on every engine."""

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.gears import Gears, clamp
from simgate.faults.scene_setup import Setup
from simgate.tasks.scene import BatchedTask, State


class Drive:
    """The servos of a batch: those of the robot's joints, and those that slide props such as a person.

    With no fault, each joint's target is the one that the task's `control` returned, bit for bit.
    """

    def __init__(self, task: BatchedTask, size: int) -> None:
        scene = task.scene
        self._task = task
        self._slides = list(scene.slides)
        self._gears = Gears(size, [joint.name for joint in scene.joints], scene.groups)
        self._slide_goals_m = np.zeros((size, len(self._slides)))
        self._slide_per_tick_m = np.zeros((size, len(self._slides)))
        self._slide_targets_m = np.zeros((size, len(self._slides)))
        self._scales = {prop.name: np.ones(size) for prop in scene.props if prop.free}
        self._parameters = {name: np.zeros(size) for name in task.spec.parameters}
        self._targets = np.zeros((size, len(scene.joints)))
        self._stiffnesses = np.zeros((size, len(scene.joints)))
        self._effort_limits = np.zeros((size, len(scene.joints)))
        self._dampings = np.array([joint.damping for joint in scene.joints])
        self.setups: dict[int, Setup] = {}

    def reset(self, slot: int, setup: Setup) -> None:
        """Start an episode in the slot."""
        self._gears.reset(slot)
        self._slide_targets_m[slot] = 0.0
        self._targets[slot] = setup.joint_pos
        for name, scales in self._scales.items():
            scales[slot] = setup.scale.get(name, 1.0)
        for name, values in self._parameters.items():
            values[slot] = setup.parameters[name]
        self.change(slot, setup)

    def change(self, slot: int, setup: Setup) -> None:
        """Give the slot a setup's faults and the goals of its slides, and move nothing."""
        joints = self._task.scene.joints
        self.setups[slot] = setup
        self._gears.change(slot, setup)
        self._stiffnesses[slot] = [joint.stiffness * setup.gain_share.get(joint.group, 1.0) for joint in joints]
        self._effort_limits[slot] = [joint.effort * setup.effort_share.get(joint.group, 1.0) for joint in joints]
        for column, name in enumerate(self._slides):
            goal_m, speed_m_s = setup.slides.get(name, (0.0, 0.0))
            self._slide_goals_m[slot, column] = goal_m
            self._slide_per_tick_m[slot, column] = speed_m_s * self._task.spec.period_s

    def encoder_error(self, slots: Ints) -> Floats:
        """Return what each encoder reads, less where its joint is."""
        return self._gears.encoder_error(slots)

    def scales(self, slots: Ints) -> dict[str, Floats]:
        """Return the size of each free prop, as a multiple of its nominal size."""
        return {name: scales[slots] for name, scales in self._scales.items()}

    def parameters(self, slots: Ints) -> dict[str, Floats]:
        """Return the value of each of the task's parameters."""
        return {name: values[slots] for name, values in self._parameters.items()}

    def targets(self, slots: Ints, joint_pos: Floats, actions: Floats) -> Floats:
        """Advance by one tick, and return the joints' targets and then the slides'."""
        if self._gears.any_faulty(slots):
            readings = joint_pos + self.encoder_error(slots)
            targets = self._gears.transmit(slots, readings, self._task.control(readings, actions))
        else:
            targets = self._task.control(joint_pos, actions)
        self._targets[slots] = targets
        if not self._slides:
            return targets
        to_go_m = self._slide_goals_m[slots] - self._slide_targets_m[slots]
        self._slide_targets_m[slots] += clamp(to_go_m, self._slide_per_tick_m[slots])
        return np.column_stack([targets, self._slide_targets_m[slots]])

    def loads(self, slots: Ints, state: State) -> dict[str, Floats]:
        """Return `Tick.loads`: each servo's effort, and each contact's peak force in the tick."""
        position_errors = self._targets[slots] - state.joint_pos
        efforts = self._stiffnesses[slots] * position_errors - self._dampings * state.joint_vel
        loads = {"torques": clamp(efforts, self._effort_limits[slots])}
        if state.forces_n:
            loads["contacts_n"] = np.stack(list(state.forces_n.values()), axis=1).max(axis=2)
        return loads
