"""Run a registered Gymnasium environment as a batch. One that is built on MuJoCo takes physical faults too."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools, Floats, Ints
from simgate.engines import opengl
from simgate.engines.global_generators import BUILD_SEED, seed_globals, seeded_globals
from simgate.engines.gymnasium.spaces import describe_actions, in_space_order, named_arrays, unflatten_action
from simgate.engines.instruction_signal import InstructionSignal, named_texts
from simgate.engines.latest_readings import LatestReadings
from simgate.engines.layout import RawObservations, SignalLayout, declared_parameters
from simgate.engines.rules import OutcomeRules
from simgate.engines.slot_errors import SlotErrors
from simgate.engines.task_code import describe_user_error, import_modules
from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.catalogue import FAULTS, Catalogue
from simgate.faults.images import Shot
from simgate.faults.parameters import Parameter, parameter_values_of
from simgate.faults.plugins import load_catalogue
from simgate.system.hashing import derive_seed
from simgate.tasks.batched_env import Tick
from simgate.tasks.source import TaskSource

if TYPE_CHECKING:
    from simgate.engines.gymnasium.model import GymModel, ModelEpisode

_MODEL_KEYS = ("objects", "actuators", "tool", "avoid", "cameras", "force", "part", "upright")
"""The keys of task.yaml that name parts of a MuJoCo model."""
_SPEC_FIELDS_WITHOUT_MODEL = {
    "lacks": dict.fromkeys(FAULTS, "an environment that keeps a MuJoCo model as `model` and `data`")
}


class GymnasiumBatchedEnv:
    """A `BatchedEnv` with one Gymnasium environment in each slot, which is made when the slot is first reset."""

    def __init__(self, source: TaskSource, size: int, structure: Structure, filmed: bool = False) -> None:
        """Learn the task's spec from a throwaway environment. With `filmed`, the slots can give a `picture`."""
        import_modules(source)
        self._binding = source.binding
        self.size = size
        self.notes: list[str] = []
        catalogue = load_catalogue(source.plugins)

        env = self._make()
        observation, _ = env.reset(seed=0, **_reset_arguments(Draw(0), declared_parameters(source)))
        sample = named_arrays(in_space_order(observation, env.observation_space))
        period_s = _period_s(env, source)
        max_steps = env.spec and env.spec.max_episode_steps
        self._action_space = env.action_space
        self.files = _model_files(env)
        self._render_arguments = _filming_arguments(env) if filmed else {}
        self._model = _reach_model(env, source, catalogue)
        if self._model:
            self.files += self._model.metrics.files
            sample |= _blank_images(self._model.cameras.sizes, sample)
        env.close()

        layout = SignalLayout(source, sample)
        self._uses_images = (CAMERA, "") in structure
        model_metrics = self._model.metrics.names if self._model else []
        self._latest = LatestReadings(layout, sample, size, self._uses_images, model_metrics)
        self._rules = OutcomeRules(source, size, layout.widths)
        self._instructions = InstructionSignal(source, size, named_texts(observation))
        if not self._model:
            self._rules.refuse_mujoco_metrics()
        self.spec = layout.make_spec(
            period_s=period_s,
            limit_s=max_steps * period_s if max_steps else None,
            actions=describe_actions(source, self._action_space),
            monitors=self._monitors(),
            faults=catalogue,
            metrics=self._rules.metrics,
            structure=structure,
            instruction_signal=self._instructions.name,
            **(self._model.spec_fields() if self._model else _SPEC_FIELDS_WITHOUT_MODEL),
        )
        self._rules.limit_ticks = self.spec.ticks

        self._envs: dict[int, Any] = {}
        self._episodes: dict[int, ModelEpisode] = {}
        self._observation_sums = np.zeros(size)
        """The sum of all that each slot's episode has observed so far."""
        self._errors = SlotErrors()

    def _make(self, **overrides: Any) -> Any:
        try:
            with seeded_globals(BUILD_SEED):
                arguments = self._binding["arguments"] | overrides
                return gymnasium.make(self._binding["id"], disable_env_checker=True, **arguments)
        except Exception as error:
            raise InputError(f"id: {self._binding['id']} cannot be made: {describe_user_error(error)}") from error

    def _monitors(self) -> list[str]:
        model_monitors = self._model.monitored.monitors if self._model else []
        if "fall" in model_monitors:  # A fall counts as breaking a rule, even where task.yaml states none.
            return ["rule", *model_monitors]
        return [*self._rules.monitors, *model_monitors]

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._errors.forget(slots)
        self._errors.call_for_each(self._reset_slot, slots, draws)

    def _reset_slot(self, slot: int, draw: Draw) -> None:
        if slot not in self._envs:
            self._envs[slot] = self._make(max_episode_steps=self.spec.ticks, **self._render_arguments)
        if slot in self._episodes:
            self._episodes.pop(slot).undo_faults()
        env = self._envs[slot]
        seed = derive_seed(draw.seed, "start") % 2**31
        seed_globals(seed)  # For an environment that draws its start from the global generators.
        observation, info = env.reset(seed=seed, **_reset_arguments(draw, self.spec.parameters))
        if self._model:
            from simgate.engines.gymnasium.model import ModelEpisode

            self._episodes[slot] = ModelEpisode(self._model, env, draw, self.spec.period_s)
        self._observation_sums[slot] = 0.0
        self._rules.reset(np.array([slot]))
        self._instructions.reset(np.array([slot]))
        self._record(slot, observation, flags={}, info=info)

    def step(self, slots: Ints, actions: Floats) -> None:
        self._errors.call_for_each(self._step_slot, slots, actions.copy())

    def _step_slot(self, slot: int, action: Floats) -> None:
        with self._episodes[slot].intercepting_steps() if self._model else nullcontext():
            env_action = unflatten_action(self._action_space, action)
            observation, reward, terminated, truncated, info = self._envs[slot].step(env_action)
        flags = {"reward": reward, "terminated": terminated, "truncated": truncated}
        self._record(slot, observation, flags, info)

    def _record(self, slot: int, observation: object, flags: Mapping[str, Any], info: Mapping[str, Any]) -> None:
        """Store what a reset or a step has returned, for the next `read`."""
        raw = named_arrays(observation)
        if self._model:
            raw |= self._read_model(self._model, slot)
        self._latest.store_observations(slot, raw)
        slots = np.array([slot])
        observations = self._latest.observations(slots)
        self._rules.update(slots, self._envs[slot], observations, flags, info)
        self._instructions.update(slots, self._envs[slot], observation, info)
        self._observation_sums[slot] += sum(float(values.sum()) for values in observations.values())

    def _read_model(self, model: "GymModel", slot: int) -> RawObservations:
        """Store the model's measurements and metrics, and return its cameras' images if the policy uses images."""
        episode = self._episodes[slot]
        self._latest.store_measurements(slot, episode.measurer.at_tick())
        self._latest.store_metrics(slot, episode.metrics())
        if not self._uses_images:
            return {}
        cameras = model.cameras
        return {name: cameras.picture(episode.simulation, episode.data, name)[None] for name in cameras.sizes}

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._errors.call_for_each(self._change_slot, slots, draws)

    def _change_slot(self, slot: int, draw: Draw) -> None:
        self._episodes[slot].write_faults(draw)

    def read(self, slots: Ints) -> Tick:
        """Return the slots' latest tick.

        An environment's state is hidden. In its place, the tick has the last observation and a sum over all of them.
        """
        observations = self._latest.observations(slots)
        terms = [observations[name] for name in self.spec.observations]
        vectors = np.column_stack([np.zeros(len(slots)), *terms])
        judged = self._rules.measure(slots, diverged=np.isnan(vectors).any(axis=1))
        measurements = replace(
            self._latest.measurements(slots),
            goal=judged.goal,
            forbidden=judged.forbidden,
            ended=judged.ended,
            diverged=judged.diverged,
        )
        return Tick(
            observations=observations,
            measurements=measurements,
            state=np.column_stack([vectors, self._observation_sums[slots]]),
            errors=self._errors,
            unjudgeable=self._rules.doubts(slots),
            rewards=self._rules.rewards[slots],
            metrics=self._rules.metric_values(slots) | self._latest.metrics(slots),
            instructions=self._instructions.latest(slots),
        )

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        raise NotImplementedError("its images come among its observations")

    def survey(self, slot: int, view: str) -> Shot:
        assert self._model
        episode = self._episodes[slot]
        return self._model.cameras.survey(episode.simulation, episode.data, view)

    def picture(self, slot: int) -> NDArray[np.uint8]:
        """Return the environment's own rendering of the slot, for a video."""
        picture = np.asarray(self._envs[slot].render())
        if picture.ndim != 3 or picture.shape[2] != 3 or picture.dtype != np.uint8:
            raise InputError("The environment's render() returned no RGB bytes.")
        return picture

    def close(self) -> None:
        for env in self._envs.values():
            env.close()
        if self._model:
            self._model.cameras.close()


def _period_s(env: Any, source: TaskSource) -> float:
    """Return the length of a step. Gymnasium's own environments call it `dt` or `tau`."""
    period_s = source.binding["period_s"] or getattr(env.unwrapped, "dt", None) or getattr(env.unwrapped, "tau", None)
    if not period_s:
        raise InputError("period_s: the environment does not say how long a step is, so give it.")
    return float(period_s)


def _model_files(env: Any) -> list[str]:
    """Return the file of the environment's MuJoCo model, where it has one."""
    path = getattr(env.unwrapped, "fullpath", None)
    return [path] if isinstance(path, str) else []


def _reach_model(env: Any, source: TaskSource, catalogue: Catalogue) -> "GymModel | None":
    """Return the environment's MuJoCo model. If it has none, task.yaml may not name parts of one."""
    if "mujoco" in sys.modules:  # Other environments need not have it installed.
        from simgate.engines.gymnasium.model import GymModel, model_and_data

        reached = model_and_data(env)
        if reached:
            model, _ = reached
            return GymModel(model, source, catalogue)
    for key in _MODEL_KEYS:
        if source.binding.get(key):
            raise InputError(f"{key}: that needs an environment which keeps a MuJoCo model as `model` and `data`.")
    return None


def _blank_images(cameras: Mapping[str, Sequence[int]], sample: RawObservations) -> RawObservations:
    """Return a sample image for each camera, whose name must not be taken by an observation."""
    clashes = sample.keys() & cameras.keys()
    if clashes:
        raise InputError(f"cameras: it has an observation '{min(clashes)}' already.")
    return {name: np.zeros((1, *shape, 3), np.uint8) for name, shape in cameras.items()}


def _filming_arguments(env: Any) -> dict[str, str]:
    """Return the arguments of `gymnasium.make` with which an environment renders to an array."""
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise InputError("The environment does not offer the render mode rgb_array.")
    if "mujoco" in sys.modules:  # Its renderer reads these when it first draws.
        backend = opengl.checked_backend()
        os.environ["MUJOCO_GL"] = backend
        os.environ["PYOPENGL_PLATFORM"] = backend
    return {"render_mode": "rgb_array"}


def _reset_arguments(draw: Draw, parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """Return the further arguments of `reset`. An environment with no parameters need not take any."""
    return {"options": parameter_values_of(draw, parameters)} if parameters else {}
