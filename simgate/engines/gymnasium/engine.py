"""A registered Gymnasium environment. One that is built on MuJoCo takes physical faults too."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from simgate.arrays import Bools, Floats, Ints
from simgate.engines import opengl
from simgate.engines.global_generators import BUILD_SEED, seed_globals, seeded_globals
from simgate.engines.latest import LatestReadings
from simgate.engines.layout import Raw, SignalLayout, actions_of, parameters_of
from simgate.engines.rules import OutcomeRules
from simgate.engines.slot_errors import SlotErrors
from simgate.engines.task_code import blame, import_modules
from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.catalogue import FAULTS, Catalogue
from simgate.faults.images import Shot
from simgate.faults.parameters import Parameter, values_in
from simgate.faults.plugins import load_catalogue
from simgate.system.hashing import derive_seed
from simgate.tasks.batched_env import Tick
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import Actions

if TYPE_CHECKING:
    from simgate.engines.gymnasium.model import GymModel, ModelEpisode

_OF_A_MODEL = ("objects", "actuators", "tool", "avoid", "cameras", "force", "part", "upright")
"""The keys of a task's file that name parts of a MuJoCo model."""
_WITH_NO_MODEL = {"lacks": dict.fromkeys(FAULTS, "an environment that keeps a MuJoCo model as `model` and `data`")}


class GymnasiumBatchedEnv:
    def __init__(self, source: TaskSource, size: int, structure: Structure, filmed: bool = False) -> None:
        """With `filmed`, its environments can give a `picture`."""
        import_modules(source)
        self._binding = source.binding
        self.size = size
        self.notes: list[str] = []
        catalogue = load_catalogue(source.plugins)
        env = self._make()
        first, _ = env.reset(seed=0, **_options(Draw(0), parameters_of(source)))
        sample = _named(_in_order(first, env.observation_space))
        own = env.unwrapped
        if not (period_s := source.binding["period_s"] or getattr(own, "dt", None) or getattr(own, "tau", None)):
            raise InputError("period_s: the environment does not say how long a step is, so give it.")
        steps, self._space = env.spec and env.spec.max_episode_steps, env.action_space
        self.files = [own.fullpath] if isinstance(getattr(own, "fullpath", None), str) else []  # A MuJoCo model.
        self._arguments = _filming_arguments(env) if filmed else {}
        self._model = _reach_model(env, source, catalogue)
        self.files += self._model.metrics.files if self._model else []
        cameras = self._model.cameras.sizes if self._model else {}
        if sample.keys() & cameras.keys():
            raise InputError(f"cameras: it has an observation '{min(sample.keys() & cameras.keys())}' already.")
        sample = {**sample, **{name: np.zeros((1, *shape, 3), np.uint8) for name, shape in cameras.items()}}
        env.close()
        layout = SignalLayout(source, sample)
        self._looks = (CAMERA, "") in structure
        self._latest = LatestReadings(
            layout, sample, size, self._looks, self._model.metrics.names if self._model else ()
        )
        self._rules = OutcomeRules(source, size, layout.widths)
        watched = self._model.watched.monitors if self._model else []
        if not self._model:
            self._rules.refuse_metrics_of_a_model()
        self.spec = layout.spec(
            float(period_s),
            steps and steps * float(period_s),
            _actions(source, self._space),
            monitors=[*(["rule"] if "fall" in watched else self._rules.monitors), *watched],
            faults=catalogue,
            metrics=self._rules.metrics,
            structure=structure,
            **(self._model.offers if self._model else _WITH_NO_MODEL),
        )
        self._rules.limit_ticks = self.spec.ticks
        self._envs: dict[int, Any] = {}
        self._paths = np.zeros(size)
        self._episodes: dict[int, ModelEpisode] = {}
        self._errors = SlotErrors()

    def _make(self, **more: Any) -> Any:
        try:
            with seeded_globals(BUILD_SEED):
                arguments = self._binding["arguments"] | more
                return gymnasium.make(self._binding["id"], disable_env_checker=True, **arguments)
        except Exception as error:
            raise InputError(f"id: {self._binding['id']} cannot be made: {blame(error)}") from error

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._errors.forget(slots)
        self._errors.call_for_each(self._start, slots, draws)

    def step(self, slots: Ints, actions: Floats) -> None:
        self._errors.call_for_each(self._advance, slots, actions.copy())

    def _start(self, slot: int, draw: Draw) -> None:
        if slot not in self._envs:
            self._envs[slot] = self._make(max_episode_steps=self.spec.ticks, **self._arguments)
        if slot in self._episodes:
            self._episodes.pop(slot).undo()
        seed = derive_seed(draw.seed, "start") % 2**31
        seed_globals(seed)  # For an environment that draws its start from the global streams.
        seen, info = self._envs[slot].reset(seed=seed, **_options(draw, self.spec.parameters))
        if self._model:
            from simgate.engines.gymnasium.model import ModelEpisode

            self._episodes[slot] = ModelEpisode(self._model, self._envs[slot], draw, self.spec.period_s)
        self._paths[slot] = 0.0
        self._rules.reset(np.array([slot]))
        self._take(slot, seen, {}, info)

    def _advance(self, slot: int, action: Floats) -> None:
        with self._episodes[slot].watching_steps() if self._model else nullcontext():
            seen, reward, terminated, truncated, info = self._envs[slot].step(_in_space(self._space, action))
        self._take(slot, seen, {"reward": reward, "terminated": terminated, "truncated": truncated}, info)

    def _take(self, slot: int, observation: object, flags: Mapping[str, Any], info: Mapping[str, Any]) -> None:
        slots = np.array([slot])
        self._latest.keep_observations(slot, {**_named(observation), **self._take_from_model(slot)})
        seen = self._latest.observations(slots)
        self._rules.update(slots, self._envs[slot], seen, flags, info)
        self._paths[slot] += sum(float(values.sum()) for values in seen.values())

    def _take_from_model(self, slot: int) -> Raw:
        """Note the forces and the metrics, and return the cameras' images if the policy looks."""
        if not self._model:
            return {}
        episode = self._episodes[slot]
        self._latest.keep_measurements(slot, episode.watch.at_tick())
        self._latest.keep_metrics(slot, episode.metrics())
        cameras = self._model.cameras
        views = cameras.sizes if self._looks else ()
        return {name: cameras.picture(episode.world, episode.data, name)[None] for name in views}

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._errors.call_for_each(lambda slot, draw: self._episodes[slot].write(draw), slots, draws)

    def read(self, slots: Ints) -> Tick:
        """Its state is hidden, so the last observation and a sum over the whole path stand for it."""
        seen = self._latest.observations(slots)
        values = np.column_stack([np.zeros(len(slots)), *(seen[name] for name in self.spec.observations)])
        rules = self._rules
        judged = rules.measure(slots, np.isnan(values).any(axis=1))
        measured = replace(
            self._latest.measurements(slots),
            goal=judged.goal,
            forbidden=judged.forbidden,
            ended=judged.ended,
            diverged=judged.diverged,
        )
        return Tick(
            seen,
            measured,
            np.column_stack([values, self._paths[slots]]),
            self._errors,
            rules.doubts(slots),
            rewards=rules.rewards[slots],
            metrics=rules.metric_values(slots) | self._latest.metrics(slots),
        )

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        raise NotImplementedError("its images come among its observations")

    def survey(self, slot: int, view: str) -> Shot:
        assert self._model
        episode = self._episodes[slot]
        return self._model.cameras.survey(episode.world, episode.data, view)

    def picture(self, slot: int) -> NDArray[np.uint8]:
        picture = np.asarray(self._envs[slot].render())
        if picture.ndim != 3 or picture.shape[2] != 3 or picture.dtype != np.uint8:
            raise InputError("The environment's render() returned no RGB bytes.")
        return picture

    def close(self) -> None:
        for env in self._envs.values():
            env.close()
        if self._model:
            self._model.cameras.close()


def _reach_model(env: Any, source: TaskSource, catalogue: Catalogue) -> "GymModel | None":
    if "mujoco" in sys.modules:  # Other environments need not have it installed.
        from simgate.engines.gymnasium.model import GymModel, model_of

        simulation = model_of(env)
        if simulation:
            return GymModel(simulation[0], source, catalogue)
    for key in _OF_A_MODEL:
        if source.binding.get(key):
            raise InputError(f"{key}: that needs an environment which keeps a MuJoCo model as `model` and `data`.")
    return None


def _filming_arguments(env: Any) -> dict[str, str]:
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise InputError("The environment does not offer the render mode rgb_array.")
    if "mujoco" in sys.modules:  # Its renderer reads these when it first draws.
        os.environ["MUJOCO_GL"] = os.environ["PYOPENGL_PLATFORM"] = opengl.backend()
    return {"render_mode": "rgb_array"}


def _options(draw: Draw, parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """Return the further arguments of `reset`. An environment with no parameters need not take any."""
    return {"options": values_in(draw, parameters)} if parameters else {}


def _in_order(observation: Any, space: Any) -> object:
    """That of its space, which is how Gymnasium flattens it for training."""
    if not (isinstance(observation, Mapping) and isinstance(space, spaces.Dict)):
        return observation
    keys = [key for key in dict.fromkeys([*space.spaces, *observation]) if key in observation]
    return {key: _in_order(observation[key], space.spaces.get(key)) for key in keys}


def _named(observation: object, name: str = "") -> Raw:
    """Nested keys are joined by dots. Text is left out."""
    if isinstance(observation, Mapping | tuple):
        parts = observation.items() if isinstance(observation, Mapping) else enumerate(observation)
        below = (_named(part, f"{name}.{key}" if name else str(key)) for key, part in parts)
        return {key: values for part in below for key, values in part.items()}
    return {} if isinstance(observation, str) else {name or "observation": np.asarray(observation)[None]}


def _actions(source: TaskSource, space: Any) -> Actions:
    if isinstance(space, spaces.Discrete):
        return actions_of(source, 1, True, low=space.start, high=space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return actions_of(
            source, space.nvec.size, True, low=space.start.ravel(), high=(space.start + space.nvec - 1).ravel()
        )
    if isinstance(space, spaces.MultiBinary):
        return actions_of(source, int(np.prod(space.shape)), True, low=0, high=1)
    parts = space.values() if isinstance(space, spaces.Dict) else space if isinstance(space, spaces.Tuple) else [space]
    if not all(isinstance(part, spaces.Box) for part in parts):
        raise InputError(f"its actions are {space}. Wrap it so that they are discrete, or boxes of numbers.")
    flat: Any = spaces.flatten_space(space)
    return actions_of(source, flat.low.size, low=flat.low, high=flat.high)


def _in_space(space: Any, action: NDArray[Any]) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(action[0])
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return spaces.unflatten(space, action)
    return action.astype(space.dtype).reshape(space.shape)
