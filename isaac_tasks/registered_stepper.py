"""Step a task that a team has registered with Isaac Lab, manager-based or direct, without changing its code."""

import random
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray

from simgate.arrays import Ints
from simgate.engines.layout import SignalLayout
from simgate.engines.rules import OutcomeRules
from simgate.engines.task_code import import_modules
from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.catalogue import apply_physical
from simgate.faults.images import Shot
from simgate.faults.plugins import load_catalogue
from simgate.faults.scene_setup import Setup
from simgate.faults.variants import TIMESTEP, VARIANT
from simgate.system.hashing import derive_seed
from simgate.tasks.batched_env import Measurements, Tick
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec

from .kernels import replay_solver_steps
from .parameters import SlotParameters
from .registered_config import find_asset_files, load_config
from .registered_signals import describe_actions, find_last_action_term, read_physics, split_into_terms
from .registered_targets import find_fault_targets
from .solver import clear_overflow_flags, lost_contacts
from .tensors import as_ids, as_numpy


class RegisteredStepper:
    """The `IsaacStepper` for a registered task. All its episodes start together, in waves.

    It replaces two of Isaac Lab's methods on the live environment:

    - `_reset_idx`, because Isaac Lab resets an environment in the very step that ends it, before it can be read.
    - Each command's `_resample`, because commands are drawn from global random streams, and must follow the seed.
    """

    def __init__(self, source: TaskSource, size: int, structure: Structure) -> None:
        import_modules(source)
        self._source = source
        self._structure = structure
        self.size = size
        self._observation_groups = source.binding["groups"]
        self._uses_images = (CAMERA, "") in structure

        self.config, self.notes = load_config(source, size)
        self.files = find_asset_files(self.config)
        if (VARIANT, TIMESTEP) in structure:  # Halve the physics step, and keep the control rate.
            self.config.sim.dt /= 2
            self.config.decimation *= 2
            self.config.sim.render_interval *= 2
        self._parameters = SlotParameters(source, self.config)

        self._all_slots = np.arange(size)
        self._seeds = [0] * size
        self._tick = 0
        self._in_episode = np.zeros(size, dtype=bool)
        self._observations: dict[str, NDArray[Any]] = {}
        self._observation_sums = np.zeros(size)
        """The sum of all that each episode has observed, so that its digest depends on its whole course."""

    def make_env(self) -> Any:
        """Make the registered environment, without Gymnasium's wrappers."""
        return gymnasium.make(self._source.binding["id"], cfg=self.config).unwrapped

    def attach(self, env: Any) -> TaskSpec:
        """Find out what the new environment offers, take over its resets and commands, and return the task's spec."""
        if not hasattr(env, "max_episode_length") or hasattr(env, "possible_agents"):
            raise InputError("id: it must be a ManagerBasedRLEnv or a DirectRLEnv, with one agent.")
        self.env = env
        physics = getattr(self.config.sim, "physics", None)
        if getattr(physics, "use_cuda_graph", False):  # A task that forbids graphs on a GPU gets none on a CPU.
            replay_solver_steps(env, None)
        self._parameters.attach(env)

        first_observations = split_into_terms(env, env.reset()[0], self._observation_groups)
        self._layout = SignalLayout(self._source, first_observations)
        self._termination_terms = env.termination_manager.active_terms if hasattr(env, "termination_manager") else []
        self._rules = OutcomeRules(self._source, self.size, self._layout.widths, self._termination_terms)
        self._rules.refuse_mujoco_metrics()
        self._fault_writer, fault_fields = find_fault_targets(env, self._source.binding, self._structure)
        self._start_up_values = self._fault_writer.base_values
        self.spec = self._describe_task(fault_fields)
        self._rules.limit_ticks = min(self.spec.ticks, round(self.config.episode_length_s / env.step_dt))

        self._original_reset_idx = env._reset_idx
        env._reset_idx = self._reset_only_idle_slots
        commands: Any = getattr(env, "command_manager", None)
        if commands:
            for name in commands.active_terms:
                self._seed_resampling(name, commands.get_term(name))
        return self.spec

    def _describe_task(self, fault_fields: Mapping[str, Any]) -> TaskSpec:
        env = self.env
        period_s = env.step_dt
        time_limit_s = env.max_episode_length * env.step_dt
        actions = describe_actions(self._source, env)
        last_action = find_last_action_term(env, self._layout.widths, self._observation_groups)
        _, contact_forces_n = read_physics(env, self._all_slots)
        return self._layout.make_spec(
            period_s,
            time_limit_s,
            actions,
            last_action,
            **fault_fields,
            monitors=self._rules.monitors,
            metrics=self._rules.metrics,
            bodies=[*env.scene.articulations, *env.scene.rigid_objects],
            contacts=list(contact_forces_n),
            in_waves=True,
            structure=self._structure,
            faults=load_catalogue(self._source.plugins),
        )

    def _reset_only_idle_slots(self, env_ids: Any) -> None:
        """Replace `_reset_idx` during a step, and leave each episode as it ended.

        A slot that no episode uses is reset as usual, so that no fallen robot fills the solver's buffers.
        """
        idle_slots = [slot for slot in env_ids.tolist() if not self._in_episode[slot]]
        if idle_slots:
            self._original_reset_idx(as_ids(idle_slots, self.env))

    def _seed_resampling(self, name: str, term: Any) -> None:
        """Have a command term draw for one slot at a time, from a seed that belongs to that episode and tick."""
        original_resample = term._resample

        def resample_each_slot(env_ids: Any) -> None:
            selection = env_ids if isinstance(env_ids, slice) else env_ids.tolist()
            for slot in self._all_slots[selection].tolist():
                _seed_global_streams(self._seeds[slot], "command", name, self._tick)
                self._parameters.configure_for(slot)
                original_resample(as_ids([slot], self.env).long())

        term._resample = resample_each_slot

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start a wave. Every environment is reset, and those in `slots` get an episode."""
        self._tick = 0
        self._observation_sums[:] = 0.0
        self._in_episode[:] = False
        self._in_episode[slots] = True
        self._parameters.start(slots.tolist(), draws)
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            self._seeds[slot] = draw.seed

        # Isaac Lab's `reset` calls `_reset_idx`, and then computes the first observations.
        self.env._reset_idx = lambda env_ids: self._reset_each_slot(slots, draws)
        try:
            observations_by_group = self.env.reset()[0]
        finally:
            self.env._reset_idx = self._reset_only_idle_slots
        clear_overflow_flags(self.env, self._all_slots.tolist())
        self._rules.reset(self._all_slots)
        self._record_tick(observations_by_group, flags={}, extras={})

    def _reset_each_slot(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Reset each environment alone, just after giving the global streams its seed. Then apply the draws' faults."""
        writer = self._fault_writer
        # Undo the last wave's faults, so that no episode builds on them.
        writer.base_values = self._start_up_values
        writer.write(self._all_slots.tolist(), [Setup()] * self.size)

        for slot in range(self.size):
            _seed_global_streams(self._seeds[slot], "start")
            self._parameters.configure_for(slot)
            self._original_reset_idx(as_ids([slot], self.env))
        self.env.episode_length_buf[:] = 0  # Some tasks start each episode at a random time, to spread the resets.

        # Faults start from the values as the task's own reset has left them.
        writer.base_values = writer.read_values()
        self.change(slots, draws)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Write the draws' physical faults into the slots."""
        setups = [
            apply_physical(self._fault_writer.plain_setup(slot), draw, self.spec.faults)
            for slot, draw in zip(slots.tolist(), draws, strict=True)
        ]
        self._fault_writer.write(slots.tolist(), setups)

    def step(self, slots: Ints, actions: Any) -> None:
        """Step every environment. Those that are not among the slots count as idle from here on."""
        self._in_episode[:] = False
        self._in_episode[slots] = True
        self._tick += 1
        observations_by_group, reward, terminated, truncated, extras = self.env.step(actions)

        flags = {"reward": as_numpy(reward), "terminated": as_numpy(terminated), "truncated": as_numpy(truncated)}
        for name in self._termination_terms:
            flags[name] = as_numpy(self.env.termination_manager.get_term(name))
        self._record_tick(observations_by_group, flags, extras)

    def _record_tick(
        self, observations_by_group: Mapping[str, Any], flags: Mapping[str, Any], extras: Mapping[str, Any]
    ) -> None:
        """Store what a reset or a step returned, and update the rules that judge each episode."""
        terms = split_into_terms(self.env, observations_by_group, self._observation_groups)
        self._observations = self._layout.split(terms, self._uses_images)
        self._rules.update(self._all_slots, self.env, self._observations, flags, extras)
        sums_by_term = [values.reshape(self.size, -1).sum(axis=1) for values in self._observations.values()]
        self._observation_sums += sum(sums_by_term)

    def read(self, slots: Ints) -> Tick:
        """Return the slots' current tick. A slot has diverged if it observes a NaN, or its solver lost contacts."""
        observations = {name: values[slots] for name, values in self._observations.items()}
        vectors = [observations[name] for name in self.spec.observations]
        state = np.column_stack([self._observation_sums[slots], *vectors])
        observes_nan = np.isnan(state[:, 1:]).any(axis=1)
        diverged = observes_nan | lost_contacts(self.env)[slots]
        measurements: Measurements = self._rules.measure(slots, diverged)
        return Tick(
            observations,
            measurements,
            state,
            unjudgeable=self._rules.doubts(slots),
            rewards=self._rules.rewards[slots],
            metrics=self._rules.metric_values(slots),
            physics=partial(read_physics, self.env, slots),
        )

    def render(self, slots: Ints) -> list[Shot]:
        """Refuse, since a registered task has no camera of simgate's."""
        raise NotImplementedError("its images come among its observations")


def _seed_global_streams(*parts: int | str) -> None:
    """Seed the generators that Isaac Lab and a task's code draw from."""
    seed = derive_seed(*parts) % 2**31
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
