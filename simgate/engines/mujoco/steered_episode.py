"""An episode of a task's class whose state can be saved, restored and nudged, so that it can follow a robot's log."""

import copy
from collections import deque
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats
from simgate.engines.mujoco.class_stepper import ClassStepper
from simgate.engines.mujoco.task_class import call_observe
from simgate.errors import SimgateError
from simgate.faults.base import Draw

_SAVED = (
    int(mujoco.mjtState.mjSTATE_FULLPHYSICS)
    | int(mujoco.mjtState.mjSTATE_WARMSTART)
    | int(mujoco.mjtState.mjSTATE_CTRL)
    | int(mujoco.mjtState.mjSTATE_EQ_ACTIVE)
    | int(mujoco.mjtState.mjSTATE_MOCAP_POS)
    | int(mujoco.mjtState.mjSTATE_MOCAP_QUAT)
)
_STAGES_WITHOUT_FORCES = (mujoco.mj_fwdPosition, mujoco.mj_sensorPos, mujoco.mj_fwdVelocity, mujoco.mj_sensorVel)
_BLOWN_UP = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
    int(mujoco.mjtWarning.mjWARN_BADCTRL),
]
_PROBE_STEP = 1e-5
_NO_CONTEXT = nullcontext()


@dataclass(frozen=True)
class SavedState:
    """An episode between two control ticks."""

    physics: Floats
    memory: Mapping[str, Any]
    """What the task's class keeps for itself, such as a target that it integrates."""

    def qpos(self, model: mujoco.MjModel) -> Floats:
        """Return the positions, which come right after the time."""
        return self.physics[1 : 1 + model.nq]


class SteeredEpisode:
    """One episode, with nothing around it: no policy, no monitors and no faults on its signals."""

    def __init__(self, stepper: ClassStepper, draw: Draw, model_factors: Mapping[str, Floats]) -> None:
        """Begin the episode. `model_factors` multiply some of the model's arrays, by name."""
        self._episode = stepper.begin_episode(draw)
        self._steps_per_tick = stepper.steps_per_tick
        self._simulation = self._episode.simulation
        self._task = self._episode.task
        self._control = getattr(self._task, "control", None)
        self.model = self._simulation.model
        self.data = self._simulation.data
        self._qvel = self.data.qvel
        self._vector_names = stepper.vector_names
        if model_factors:
            self._simulation.scale_nominal(dict(model_factors))
            self.write_faults(draw)

    def write_faults(self, draw: Draw) -> None:
        """Put the draw's physical faults in force."""
        self._episode.write_faults(draw)

    def observe(self, through_encoders: bool = True) -> Floats:
        """Return the task's observations that are vectors, side by side."""
        encoders = self._episode.encoders if through_encoders else None
        with encoders.showing_readings() if encoders else _NO_CONTEXT:
            observations = call_observe(self._task)
            return np.concatenate([observations[name] for name in self._vector_names], axis=None, dtype=np.float64)

    def run_tick(self, action: Floats, arrival_step: int) -> None:
        """Simulate one control tick. The last command stays in force until the action arrives, at a physics step.

        An action that arrives after the tick's last step is lost.
        """
        terrain = self._simulation.terrain
        if terrain:
            terrain.before_tick(self.data)
        self._step(min(arrival_step, self._steps_per_tick))
        if arrival_step < self._steps_per_tick:
            self._act(action)
            self._step(self._steps_per_tick - arrival_step)
        self._simulation.forward()
        # MuJoCo resets a state that has blown up, and counts a warning.
        if self._episode.arrays.warnings[_BLOWN_UP].any():
            raise SimgateError("the physics diverged")

    def _act(self, action: Floats) -> None:
        encoders = self._episode.encoders
        self._episode.act(action.copy())
        if encoders and not self._control:
            encoders.drive()

    def _step(self, steps: int) -> None:
        encoders = self._episode.encoders
        if not self._control:
            if steps:
                self._simulation.step(steps)
            return
        for _ in range(steps):
            if encoders:
                encoders.run_control(self._control)
            else:
                self._control()
            self._simulation.step()

    def nudge(self, change: Floats) -> None:
        """Move the state. `change` has a value for the position of each degree of freedom, and then for its speed."""
        dofs = len(self._qvel)
        mujoco.mj_integratePos(self.model, self._episode.arrays.qpos, change[:dofs], 1.0)
        self._qvel += change[dofs:]

    def peek(self, through_encoders: bool = True) -> Floats:
        """Return what the task would observe in the present state, and leave its memory as it is."""
        memory = _copy_memory(vars(self._task))
        for stage in _STAGES_WITHOUT_FORCES:
            stage(self.model, self.data)
        observation = self.observe(through_encoders)
        self._restore_memory(memory)
        return observation

    def observation_jacobian(self) -> Floats:
        """Return how each observed value changes with each value of a `nudge`. Forces count as not changing."""
        saved = self.save()
        centre = self.peek()
        columns = []
        for change in _PROBE_STEP * np.eye(2 * len(self._qvel)):
            self.nudge(change)
            columns.append((self.peek() - centre) / _PROBE_STEP)
            mujoco.mj_setState(self.model, self.data, saved.physics, _SAVED)
        self.peek()
        return np.column_stack(columns)

    def save(self) -> SavedState:
        """Return the present state."""
        physics = np.empty(mujoco.mj_stateSize(self.model, _SAVED))
        mujoco.mj_getState(self.model, self.data, physics, _SAVED)
        return SavedState(physics, _copy_memory(vars(self._task)))

    def restore(self, state: SavedState) -> None:
        """Go to a state that this or another episode has saved."""
        mujoco.mj_setState(self.model, self.data, state.physics, _SAVED)
        self._restore_memory(_copy_memory(state.memory))
        if self._episode.encoders:
            self._episode.encoders.adopt_controls()
        self._simulation.forward()

    def leave_level_ground(self) -> None:
        """Stand on this episode's slope, after restoring a state from an episode on level ground."""
        if self._simulation.terrain:
            self._simulation.terrain.lift_onto_slope(self.data)
            self._simulation.forward()

    def _restore_memory(self, memory: Mapping[str, Any]) -> None:
        vars(self._task).update(memory)


def _copy_memory(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Copy the attributes that hold plain values. Views of the simulation, and other objects, are left out."""
    return {
        name: copy.deepcopy(value) if _is_nested(value) else copy.copy(value)
        for name, value in attributes.items()
        if _is_plain(value)
    }


def _is_nested(value: object) -> bool:
    return isinstance(value, list | deque | np.random.Generator)


def _is_plain(value: object) -> bool:
    if isinstance(value, np.ndarray):
        owner = value
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        return owner.base is None and owner.flags.owndata
    if isinstance(value, list | deque):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | np.generic | np.random.Generator)
