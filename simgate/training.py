"""A set of scenarios as a Gymnasium vector environment. `make_env` is public."""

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

from simgate.arrays import Bools, Floats, Ints
from simgate.engines.catalogue import open_envs
from simgate.errors import InputError
from simgate.faults.base import RGB, Structure
from simgate.faults.catalogue import structure_of
from simgate.rollout.loop.monitored_env import MonitoredEnv, error_of, rows_of
from simgate.rollout.loop.reward import Reward
from simgate.rollout.randomisation import Randomisation

__all__ = ["make_env"]
_STATE = "@state"


def make_env(randomisation: str | PathLike[str], num_envs: int = 64) -> VectorEnv:
    """Open what `simgate dataset randomise` wrote, as `num_envs` environments in this process."""
    if num_envs < 1:
        raise InputError(f"num_envs is {num_envs}, and must be at least 1.")
    return _ScenarioEnv(Randomisation.read(Path(randomisation)), num_envs)


class _Scene:
    """For the episodes of one structure."""

    def __init__(self, randomisation: Randomisation, size: int, structure: Structure) -> None:
        self.envs = open_envs(randomisation.task, "mujoco", size, structure)
        if self.envs.size < size:
            self.envs.close()
            raise InputError(f"The task's model is so large that num_envs can be at most {self.envs.size}.")
        self.batch = MonitoredEnv(self.envs, randomisation.cell, senses_end=True)
        self.reward = Reward(self.batch, randomisation.violation_limits)


class _ScenarioEnv(VectorEnv):  # type: ignore[misc]
    def __init__(self, randomisation: Randomisation, size: int) -> None:
        self.metadata, self.num_envs = {"autoreset_mode": AutoresetMode.NEXT_STEP}, size
        self._randomisation, self._scenes = randomisation, dict[Structure, _Scene]()
        spec = self._scene(structure_of(randomisation.draws[0][1], randomisation.looks, randomisation.builds)).envs.spec
        if gone := [name for name in randomisation.observations if name not in {*spec.observations, *spec.images}]:
            raise InputError(f"The task no longer has '{gone[0]}'. Run `simgate dataset randomise` again.")
        self._values = [name for name in randomisation.observations if name in spec.observations]
        boxes = {_STATE: _unbounded((sum(spec.observations[name] for name in self._values),))}
        for name in (name for name in randomisation.observations if name in spec.images):
            colour = name in (spec.colour_views if spec.views else (RGB,))
            boxes[name] = spaces.Box(0, 255, spec.images[name], np.uint8) if colour else _unbounded(spec.images[name])
        self._seen = {name: np.zeros((size, *box.shape), box.dtype) for name, box in boxes.items()}
        self.single_observation_space = spaces.Dict(shown) if isinstance(shown := self._shown(boxes), dict) else shown
        low, high = (np.broadcast_to(end, spec.actions.size) for end in (spec.actions.low, spec.actions.high))
        self._discrete, self._width = spec.actions.discrete, spec.actions.size
        if not self._discrete:
            self.single_action_space = spaces.Box(low.astype(np.float32), high.astype(np.float32))
        elif self._width == 1:
            self.single_action_space = spaces.Discrete(int(high[0] - low[0]) + 1, start=int(low[0]))
        else:
            self.single_action_space = spaces.MultiDiscrete(high - low + 1, start=low)
        self.observation_space = batch_space(self.single_observation_space, size)
        self.action_space = batch_space(self.single_action_space, size)
        self._seed, self._numbers = secrets.randbits(63), count()
        self._owners, self._scenarios = np.full((2, size), None)
        self._seeds, self._over = np.zeros(size, np.int64), np.ones(size, dtype=bool)

    def _shown(self, parts: dict[str, Any]) -> Any:
        """With no image it is one vector."""
        if not self._randomisation.looks:
            return parts[_STATE]
        return {name.removeprefix("@"): part for name, part in parts.items() if name != _STATE or self._values}

    def _scene(self, structure: Structure) -> _Scene:
        if structure not in self._scenes:
            self._scenes[structure] = _Scene(self._randomisation, self.num_envs, structure)
        return self._scenes[structure]

    def _by_scene(self, which: Bools) -> Iterator[tuple[_Scene, Ints]]:
        for scene in self._scenes.values():
            if len(slots := np.flatnonzero(which & (self._owners == scene))):
                yield scene, slots

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if options:
            raise InputError(f"reset takes no options, and got {', '.join(options)}.")
        super().reset(seed=seed)
        if seed is not None:
            self._seed, self._numbers = seed, count()
        self._over[:] = True
        seen, *_, info = self._start_and_read()
        return seen, info

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        if self._owners[0] is None:
            raise InputError("Call reset before step.")
        given = np.asarray(actions, dtype=np.float64)
        if given.shape not in (self.action_space.shape, (self.num_envs, self._width)) or not np.isfinite(given).all():
            raise InputError(f"The actions must be finite, and of the shape {self.action_space.shape}.")
        given = (np.rint(given) if self._discrete else given).reshape(self.num_envs, self._width)
        for scene, slots in self._by_scene(~self._over):
            scene.envs.step(slots, scene.batch.command(slots, scene.batch.bounded(given[slots])))
        return self._start_and_read()

    def _start_and_read(self) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        told, draws, size = self._randomisation, {}, self.num_envs
        for slot in np.flatnonzero(self._over).tolist():
            self._scenarios[slot], draws[slot] = told.episode(self._seed, next(self._numbers))
            self._owners[slot] = self._scene(structure_of(draws[slot], told.looks, told.builds))
            self._seeds[slot] = draws[slot].seed
        for scene, slots in self._by_scene(self._over):
            scene.batch.start(slots, [draws[slot] for slot in slots.tolist()])
        rewards, progress, violations = np.zeros((3, size))
        (terminated, success), errors = np.zeros((2, size), dtype=bool), np.full(size, "", dtype=object)
        for scene, slots in self._by_scene(np.ones(size, dtype=bool)):
            now, over = scene.batch.judge(slots)
            earned, self._over[slots] = scene.reward.take(slots, now, over), over
            rewards[slots], success[slots] = earned.total, earned.success
            progress[slots], violations[slots] = earned.progress, earned.violations
            for row in np.flatnonzero(over).tolist():
                errors[slots[row]] = error_of(slots[row], row, now) or ""
            sound, timed_out = errors[slots] == "", scene.batch.timed_out(slots)
            settled = earned.success & (scene.batch.spec.settle_s is not None)
            terminated[slots] = over & sound & (settled | ~timed_out)
            if len(rows := np.flatnonzero(sound)):  # After an error, the last observation stands.
                self._keep(slots[rows], scene.batch.sense(slots[rows], rows_of(now.observations, rows)))
        info = {"success": success, "progress": progress, "violations": violations, "error": errors}
        info |= {"scenario": self._scenarios.copy(), "seed": self._seeds.copy()}
        info |= {f"_{name}": np.ones(size, dtype=bool) for name in info}
        seen = self._shown({name: values.copy() for name, values in self._seen.items()})
        return seen, rewards, terminated, self._over & ~terminated, info

    def _keep(self, slots: Ints, seen: dict[str, Floats]) -> None:
        state = np.column_stack([np.zeros((len(slots), 0)), *(seen[name] for name in self._values)])
        for name, values in self._seen.items():
            values[slots] = state if name == _STATE else seen[name]

    def close_extras(self, **keys: Any) -> None:
        while self._scenes:
            self._scenes.popitem()[1].envs.close()


def _unbounded(shape: tuple[int, ...]) -> Any:
    return spaces.Box(-np.inf, np.inf, shape, np.float32)
