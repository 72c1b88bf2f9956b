"""A set of scenarios as a Gymnasium vector environment. Only `make_env` is public."""

import secrets
from collections.abc import Iterator
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.engines.catalogue import open_env
from simgate.errors import InputError
from simgate.faults.base import RGB, Draw, Structure
from simgate.faults.catalogue import structure_of
from simgate.rollout.loop.monitored_env import MonitoredEnv, error_message, select_rows
from simgate.rollout.loop.reward import Reward
from simgate.rollout.randomisation import Randomisation
from simgate.tasks.spec import Actions, TaskSpec

__all__ = ["make_env"]

_STATE = "@state"
"""The vector of all observations that are not images. The @ keeps it apart from an image that is named `state`."""


def make_env(randomisation: str | PathLike[str], num_envs: int = 64) -> VectorEnv:
    """Open what `simgate dataset randomise` wrote, as `num_envs` environments in this process."""
    if num_envs < 1:
        raise InputError(f"num_envs is {num_envs}, and must be at least 1.")
    stored = Randomisation.read(Path(randomisation))
    if stored.task.kind == "isaaclab":
        raise InputError(
            f"{stored.task.name} is an Isaac Lab task, so Isaac Lab has to build it. Train Simgate-Randomised-v0, "
            "or pass your environment to `simgate.isaac_tasks.scenarios.add_scenarios`."
        )
    return _ScenarioEnv(stored, num_envs)


class _Scene:
    """The simulation for the episodes of one structure. It has a slot for each of the learner's environments."""

    def __init__(self, randomisation: Randomisation, size: int, structure: Structure) -> None:
        self.env = open_env(randomisation.task, "mujoco", size, structure)
        if self.env.size < size:
            self.env.close()
            raise InputError(f"The task's model is so large that num_envs can be at most {self.env.size}.")
        self.monitored = MonitoredEnv(self.env, randomisation.cell, sense_after_end=True)
        self.reward = Reward(self.monitored, randomisation.violation_limits)


class _StepResult:
    """What one step led to in each of the learner's environments. Each array is (num_envs,)."""

    def __init__(self, size: int) -> None:
        self.rewards = np.zeros(size)
        self.progress = np.zeros(size)
        self.violations = np.zeros(size)
        self.success = np.zeros(size, dtype=bool)
        self.terminated = np.zeros(size, dtype=bool)
        self.errors = np.full(size, "", dtype=object)


class _ScenarioEnv(VectorEnv):  # type: ignore[misc]
    """Runs an endless stream of episodes, each in the scene that its draw needs.

    An environment whose episode has ended starts a new one at the next step, and ignores that step's action.
    """

    def __init__(self, randomisation: Randomisation, size: int) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = size
        self._randomisation = randomisation
        self._scenes: dict[Structure, _Scene] = {}

        _, first_draw = randomisation.draws[0]
        spec = self._scene_for(first_draw).env.spec
        for name in randomisation.observations:
            if name not in spec.observations and name not in spec.images:
                raise InputError(f"The task no longer has '{name}'. Run `simgate dataset randomise` again.")

        self._state_names = [name for name in randomisation.observations if name in spec.observations]
        boxes = self._observation_boxes(spec)
        self._observations = {name: np.zeros((size, *box.shape), box.dtype) for name, box in boxes.items()}
        space = self._for_learner(boxes)
        self.single_observation_space = spaces.Dict(space) if isinstance(space, dict) else space
        self.observation_space = batch_space(self.single_observation_space, size)

        self._actions = spec.actions
        self.single_action_space = _action_space(spec.actions)
        self.action_space = batch_space(self.single_action_space, size)

        self._seed = secrets.randbits(63)
        self._episode_numbers = count()

        # These are indexed by slot, and describe its current episode.
        self._slot_scenes = np.full(size, None)
        self._scenarios = np.full(size, None)
        self._episode_seeds = np.zeros(size, np.int64)
        self._over = np.ones(size, dtype=bool)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start a new episode in every environment. A `seed` fixes the whole stream of episodes that follows."""
        if options:
            raise InputError(f"reset takes no options, and got {', '.join(options)}.")
        super().reset(seed=seed)
        if seed is not None:
            self._seed = seed
            self._episode_numbers = count()
        self._over[:] = True
        self._restart_finished_episodes()
        result = self._judge_and_sense()
        return self._current_observations(), self._info(result)

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        """Advance by one control tick, and return the observations, rewards, terminations, truncations and info."""
        if self._slot_scenes[0] is None:
            raise InputError("Call reset before step.")
        actions = self._parse_actions(actions)
        for scene, slots in self._slots_by_scene(~self._over):
            applied = scene.monitored.command(slots, scene.monitored.clip_actions(actions[slots]))
            scene.env.step(slots, applied)
        self._restart_finished_episodes()
        result = self._judge_and_sense()
        truncated = self._over & ~result.terminated
        return self._current_observations(), result.rewards, result.terminated, truncated, self._info(result)

    def close_extras(self, **keys: Any) -> None:
        """Close all the scenes."""
        while self._scenes:
            _, scene = self._scenes.popitem()
            scene.env.close()

    def _parse_actions(self, actions: Any) -> Floats:
        """Return the learner's actions as floats of shape (num_envs, action size)."""
        values = np.asarray(actions, dtype=np.float64)
        shape = (self.num_envs, self._actions.size)
        if values.shape not in (self.action_space.shape, shape) or not np.isfinite(values).all():
            raise InputError(f"The actions must be finite, and of the shape {self.action_space.shape}.")
        if self._actions.discrete:
            values = np.rint(values)
        return values.reshape(shape)

    def _restart_finished_episodes(self) -> None:
        draws = {}
        for slot in np.flatnonzero(self._over).tolist():
            scenario, draw = self._randomisation.draw_episode(self._seed, next(self._episode_numbers))
            draws[slot] = draw
            self._scenarios[slot] = scenario
            self._slot_scenes[slot] = self._scene_for(draw)
            self._episode_seeds[slot] = draw.seed
        for scene, slots in self._slots_by_scene(self._over):
            scene.monitored.start(slots, [draws[slot] for slot in slots.tolist()])

    def _judge_and_sense(self) -> _StepResult:
        """Score every slot, note which episodes are over, and update the observations."""
        result = _StepResult(self.num_envs)
        for scene, slots in self._slots_by_scene(np.ones(self.num_envs, dtype=bool)):
            monitored = scene.monitored
            now, over = monitored.judge(slots)
            reward = scene.reward.score_step(slots, now, over)
            self._over[slots] = over
            result.rewards[slots] = reward.total
            result.success[slots] = reward.success
            result.progress[slots] = reward.progress
            result.violations[slots] = reward.violations
            for row in np.flatnonzero(over).tolist():
                result.errors[slots[row]] = error_message(slots[row], row, now) or ""

            # An error truncates an episode. So does the time limit, unless the episode ended at its goal just then.
            has_no_error = result.errors[slots] == ""
            ended_at_goal = reward.success & (monitored.spec.settle_s is not None)
            result.terminated[slots] = over & has_no_error & (ended_at_goal | ~monitored.timed_out(slots))

            rows = np.flatnonzero(has_no_error)  # After an error, the last observation stays.
            if len(rows):
                sensed = monitored.sense(slots[rows], select_rows(now.observations, rows))
                self._set_observations(slots[rows], sensed)
        return result

    def _info(self, result: _StepResult) -> dict[str, Any]:
        info: dict[str, Any] = {
            "success": result.success,
            "progress": result.progress,
            "violations": result.violations,
            "error": result.errors,
            "scenario": self._scenarios.copy(),
            "seed": self._episode_seeds.copy(),
        }
        # Gymnasium expects a mask for each key, which says which of the environments have it.
        masks = {f"_{name}": np.ones(self.num_envs, dtype=bool) for name in info}
        return info | masks

    def _scene_for(self, draw: Draw) -> _Scene:
        """Return the scene of the draw's structure, which is built the first time that it is needed."""
        randomisation = self._randomisation
        structure = structure_of(draw, randomisation.uses_images, randomisation.builds)
        if structure not in self._scenes:
            self._scenes[structure] = _Scene(randomisation, self.num_envs, structure)
        return self._scenes[structure]

    def _slots_by_scene(self, selected: Bools) -> Iterator[tuple[_Scene, Ints]]:
        """Yield each scene in which any of the selected slots is running, with those slots."""
        for scene in self._scenes.values():
            slots = np.flatnonzero(selected & (self._slot_scenes == scene))
            if len(slots):
                yield scene, slots

    def _observation_boxes(self, spec: TaskSpec) -> dict[str, Any]:
        """Return the space of the state vector, and of each image that the learner takes."""
        state_width = sum(spec.observations[name] for name in self._state_names)
        boxes = {_STATE: _unbounded_box((state_width,))}
        colour_images = spec.colour_views if spec.views else (RGB,)
        for name in self._randomisation.observations:
            if name not in spec.images:
                continue
            shape = spec.images[name]
            boxes[name] = spaces.Box(0, 255, shape, np.uint8) if name in colour_images else _unbounded_box(shape)
        return boxes

    def _set_observations(self, slots: Ints, sensed: Observations) -> None:
        no_columns = np.zeros((len(slots), 0))  # The learner may take only images.
        state_parts = [sensed[name] for name in self._state_names]
        state = np.column_stack([no_columns, *state_parts])
        for name, values in self._observations.items():
            values[slots] = state if name == _STATE else sensed[name]

    def _current_observations(self) -> Any:
        return self._for_learner({name: values.copy() for name, values in self._observations.items()})

    def _for_learner(self, parts: dict[str, Any]) -> Any:
        """Arrange observations, or their spaces, as the learner gets them: one vector, or with images a dictionary."""
        if not self._randomisation.uses_images:
            return parts[_STATE]
        return {name.removeprefix("@"): part for name, part in parts.items() if name != _STATE or self._state_names}


def _action_space(actions: Actions) -> Any:
    low = np.broadcast_to(actions.low, actions.size)
    high = np.broadcast_to(actions.high, actions.size)
    if not actions.discrete:
        return spaces.Box(low.astype(np.float32), high.astype(np.float32))
    if actions.size == 1:
        return spaces.Discrete(int(high[0] - low[0]) + 1, start=int(low[0]))
    return spaces.MultiDiscrete(high - low + 1, start=low)


def _unbounded_box(shape: tuple[int, ...]) -> Any:
    return spaces.Box(-np.inf, np.inf, shape, np.float32)
