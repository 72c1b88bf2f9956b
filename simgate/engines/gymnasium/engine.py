"""Run a registered Gymnasium environment as a batch. One that is built on MuJoCo takes physical faults too."""

import math
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools, Floats, Ints
from simgate.engines import opengl
from simgate.engines.gymnasium.environments import EnvMaker
from simgate.engines.gymnasium.period import find_period_s
from simgate.engines.gymnasium.physics import find_physics
from simgate.engines.gymnasium.rehearsal import rehearse, remembers_episodes
from simgate.engines.gymnasium.spaces import describe_actions, in_space_order, named_arrays, unflatten_actions
from simgate.engines.instruction_signal import InstructionSignal, named_texts
from simgate.engines.latest_readings import LatestReadings
from simgate.engines.layout import RawObservations, SignalLayout, declared_parameters
from simgate.engines.rules import OutcomeRules
from simgate.engines.slot_errors import SlotErrors
from simgate.engines.task_code import import_modules
from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.catalogue import FAULTS, Catalogue
from simgate.faults.images import Shot
from simgate.faults.parameters import parameter_values_of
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
_LOOP_TICK_S = 3e-4
"""Roughly what a tick of the episode loop costs, however many slots share it."""
_MAX_MODEL_BYTES = 128 << 20
"""Once the slots' MuJoCo models are this large together, a further one costs more in misses of the CPU's cache."""


class GymnasiumBatchedEnv:
    """A `BatchedEnv` with one Gymnasium environment in each slot.

    An environment is made when its slot is first reset, and then runs one episode after another.
    """

    def __init__(self, source: TaskSource, size: int, structure: Structure, filmed: bool = False) -> None:
        """Learn the task's spec from a first environment. With `filmed`, the slots can give a `picture`."""
        import_modules(source)
        self._binding = source.binding
        self.size = size
        self._uses_images = (CAMERA, "") in structure
        catalogue = load_catalogue(source.plugins)

        self._maker = EnvMaker(self._binding)
        env = self._maker.make()
        default_options = parameter_values_of(Draw(0), declared_parameters(source))
        sample = None
        if self._binding["without_images"] and not (self._uses_images or filmed):
            with closing(env):  # The spec lists its images all the same.
                sample = _sample(self._maker.reset(env, 0, default_options)[0], env)
            self._maker.arguments |= self._binding["without_images"]
            env = self._maker.make()
        rehearsal = rehearse(self._maker, env, 0, default_options)
        observation = rehearsal.observation
        sample = sample or _sample(observation, env)
        period_s, self.notes = find_period_s(env, self._binding["period_s"], rehearsal.step_durations_s)
        self._reuses_envs = self._binding["reuse"]
        if self._reuses_envs and remembers_episodes(self._maker, env, rehearsal, default_options):
            self._reuses_envs = False
            self.notes.append("its reset leaves traces of the last episode, so each episode gets a new environment")

        max_steps = env.spec and env.spec.max_episode_steps
        self._action_space = env.action_space
        self.files = _model_files(env)
        self._model = _reach_model(env, source, catalogue)
        if self._model:
            self.files += self._model.metrics.files
            sample |= _blank_images(self._model.cameras.sizes, sample)

        layout = SignalLayout(source, sample)
        model_metrics = self._model.metrics.names if self._model else []
        model_modes = self._model.monitored.flagged_modes if self._model else []
        self._latest = LatestReadings(layout, sample, size, self._uses_images, model_metrics, model_modes)
        self._slot_observations = [self._latest.observations(slice(slot, slot + 1)) for slot in range(size)]
        """Views of each slot's latest observations."""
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
            flagged_modes=list(dict.fromkeys([*model_modes, *self._rules.flagged_modes])),
            instruction_signal=self._instructions.name,
            **(self._model.spec_fields() if self._model else _SPEC_FIELDS_WITHOUT_MODEL),
        )
        self._rules.limit_ticks = self.spec.ticks

        further_arguments: dict[str, Any] = _filming_arguments(env) if filmed else {}
        if max_steps != self.spec.ticks:
            further_arguments["max_episode_steps"] = self.spec.ticks
        self._maker.arguments |= further_arguments
        self._envs: dict[int, Any] = {}
        if further_arguments:
            env.close()
        else:
            self._envs[0] = env
        self._episodes: dict[int, ModelEpisode] = {}
        self._observation_sums = np.zeros(size)
        """The sum of all that each slot's episode has observed so far."""
        self._errors = SlotErrors()
        self._episode_count = 0
        self._step_count = 0

    def slots_worth_filling(self, episode_count: int) -> int:
        """Return how many slots run so many further episodes at the least cost, if the policy gains nothing by a batch.

        Each slot costs an environment, and k slots share the cost of a tick. The sum is least at the root below.
        """
        if not self._reuses_envs:
            return self.size
        expected_steps = self._step_count * (1 + episode_count / max(self._episode_count, 1))
        best_count = math.sqrt(expected_steps * _LOOP_TICK_S / max(self._maker.make_s, 1e-6))
        if self._model:
            best_count = min(best_count, _MAX_MODEL_BYTES / self._model.size_bytes)
        return min(max(round(best_count), len(self._envs), 1), self.size)

    def _monitors(self) -> list[str]:
        model_monitors = self._model.monitored.monitors if self._model else []
        if "fall" in model_monitors:  # A fall counts as breaking a rule, even where task.yaml states none.
            return ["rule", *model_monitors]
        return [*self._rules.monitors, *model_monitors]

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        for slot in self._errors.keys() & slots.tolist():
            self._discard_env(slot)  # An environment that has raised may be in any state.
        self._errors.forget(slots)
        self._errors.call_for_each(self._reset_slot, slots, draws)
        self._observation_sums[slots] = self._latest.sums(slots)

    def _discard_env(self, slot: int) -> None:
        if slot in self._envs:
            with suppress(Exception):
                self._envs.pop(slot).close()

    def _reset_slot(self, slot: int, draw: Draw) -> None:
        self._episode_count += 1
        if slot in self._episodes:
            self._episodes.pop(slot).undo_faults()
        if not self._reuses_envs:
            self._discard_env(slot)
        if slot not in self._envs:
            self._envs[slot] = self._maker.make()
        env = self._envs[slot]
        seed = derive_seed(draw.seed, "start") % 2**31
        observation, info = self._maker.reset(env, seed, parameter_values_of(draw, self.spec.parameters))
        if self._model:
            from simgate.engines.gymnasium.model import ModelEpisode

            self._episodes[slot] = ModelEpisode(self._model, env, draw, self.spec.period_s)
        self._rules.reset(np.array([slot]))
        self._instructions.reset(np.array([slot]))
        self._record(slot, observation, flags={}, info=info)

    def step(self, slots: Ints, actions: Floats) -> None:
        self._step_count += len(slots)
        self._errors.call_for_each(self._step_slot, slots, unflatten_actions(self._action_space, actions))
        self._observation_sums[slots] += self._latest.sums(slots)

    def _step_slot(self, slot: int, action: Any) -> None:
        env = self._envs[slot]
        answer = self._episodes[slot].step(env, action) if self._model else env.step(action)
        observation, reward, terminated, truncated, info = answer
        flags = {"reward": reward, "terminated": terminated, "truncated": truncated}
        self._record(slot, observation, flags, info)

    def _record(self, slot: int, observation: object, flags: Mapping[str, Any], info: Mapping[str, Any]) -> None:
        """Store what a reset or a step has returned, for the next `read`."""
        env = self._envs[slot]
        raw = named_arrays(observation)
        if self._model:
            raw |= self._read_model(self._model, slot)
        self._latest.store_observations(slot, raw)
        self._rules.update_slot(slot, env, self._slot_observations[slot], flags, info)
        self._instructions.update(slice(slot, slot + 1), env, observation, info)

    def _read_model(self, model: "GymModel", slot: int) -> RawObservations:
        """Store the model's measurements and metrics, and return its cameras' images if the policy uses images."""
        episode = self._episodes[slot]
        if model.monitored.monitors:
            self._latest.store_measurements(slot, episode.measurer.at_tick())
            self._latest.store_flags(slot, episode.measurer.flags())
        if episode.instruments:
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
        vectors = self._latest.vectors(slots)
        measurements = self._rules.measure(slots, diverged=np.isnan(vectors).any(axis=1))
        if self._model and self._model.monitored.monitors:
            measurements = replace(measurements, **self._latest.stored_measurements(slots))
        state = np.zeros((len(slots), vectors.shape[1] + 2))
        state[:, 1:-1] = vectors
        state[:, -1] = self._observation_sums[slots]
        return Tick(
            observations=self._latest.observations(slots),
            measurements=measurements,
            state=state,
            errors=self._errors,
            unjudgeable=self._rules.doubts(slots),
            rewards=self._rules.rewards[slots],
            metrics=self._rules.metric_values(slots) | self._latest.metrics(slots),
            instructions=self._instructions.latest(slots),
            flagged_modes=self._latest.flags(slots) | self._rules.flags(slots),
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


def _sample(observation: object, env: Any) -> dict[str, NDArray[Any]]:
    return named_arrays(in_space_order(observation, env.observation_space))


def _model_files(env: Any) -> list[str]:
    """Return the file of the environment's MuJoCo model, where it has one."""
    path = getattr(env.unwrapped, "fullpath", None)
    return [path] if isinstance(path, str) else []


def _reach_model(env: Any, source: TaskSource, catalogue: Catalogue) -> "GymModel | None":
    """Return the environment's MuJoCo model. If it has none, task.yaml may not name parts of one."""
    physics = find_physics(env)
    if physics:
        from simgate.engines.gymnasium.model import GymModel  # Other environments need not have MuJoCo installed.

        return GymModel(physics.model, source, catalogue)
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
