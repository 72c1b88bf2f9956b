"""Run a task that a team has registered with Isaac Lab, manager-based or direct, without changing its code."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch

from simgate.arrays import Ints
from simgate.engines.instruction_signal import InstructionSignal
from simgate.engines.rules import OutcomeRules
from simgate.engines.scenery import Scenery
from simgate.engines.task_code import import_modules
from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.plugins import load_catalogue
from simgate.faults.variants import TIMESTEP, VARIANT
from simgate.system.devices import ALL_SLOTS, Array, Device, torch_device
from simgate.system.hashing import derive_seed
from simgate.tasks.batched_env import Tick
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec

from ..configuration.asset_files import find_asset_files
from ..configuration.gated import load_config
from ..kernels import replay_solver_steps
from ..launch import launched
from ..physical.scene_parts import SceneParts
from ..physical.targets import find_fault_targets
from ..physical.waves import WaveFaults
from ..physical.writer import refuse_mujoco_faults
from ..seeding.calls import SeededCalls, seed_global_streams
from ..seeding.habits import find_unseeded_habits
from ..seeding.parameter_effects import check_parameters_have_effect
from ..seeding.parameters import SlotParameters
from ..seeding.resets import SeededResets
from ..seeding.scene import AssetVariants, Terrain, TooFewSlots
from ..seeding.start_up import START_UP_REASON, StartUpEvents
from ..seeding.step_counters import StepCounters
from ..solver import OverflowFlags
from ..tensors import unwrapped
from .extremes import WaveExtremes
from .images import refuse_unreachable_faults
from .metrics import WaveMetrics
from .monitors import WaveMonitors
from .observations import RegisteredObservations, SentActions
from .poses import BodyPoses
from .scenery import export_scenery
from .signals import describe_actions, learners_action_clip, read_physics

_MIN_SLOTS = 2
"""With fewer, nothing would show whether a slot affects its neighbour."""


def open_registered(source: TaskSource, size: int, structure: Structure) -> "RegisteredEnv":
    """Open the task with `size` slots, or with more if each variant of its assets needs one."""
    import_modules(source)
    try:
        return RegisteredEnv(source, max(size, _MIN_SLOTS), structure)
    except TooFewSlots as shortage:
        variant_count = shortage.variant_count
    return RegisteredEnv(source, variant_count, structure)


class RegisteredEnv:
    """A `WaveEnv` in which each slot is one of Isaac Lab's environments. `env` is Isaac Lab's own."""

    def __init__(self, source: TaskSource, size: int, structure: Structure) -> None:
        self._source = source
        self._structure = structure
        self.size = size
        gated = load_config(source, size)
        config = gated.config
        self.notes = gated.notes
        self.undecided = gated.undecided
        with gated.log.because("A parameter's default"):
            self._parameters = SlotParameters(source, config)
        with gated.log.because(START_UP_REASON):
            self._start_up = StartUpEvents(config, source.binding["keep_events"])
        self.files = find_asset_files(config)
        if (VARIANT, TIMESTEP) in structure:  # Halve the physics step, and keep the control rate.
            config.sim.dt /= 2
            config.decimation *= 2
            config.sim.render_interval *= 2
        self._variants = AssetVariants(config)

        with ExitStack() as stack:
            stack.enter_context(launched(config))
            with self._start_up.intercepted():
                self.env = gymnasium.make(source.binding["id"], cfg=config).unwrapped
            stack.callback(self.env.close)
            if not hasattr(self.env, "max_episode_length") or hasattr(self.env, "possible_agents"):
                raise InputError("id: it must be a ManagerBasedRLEnv or a DirectRLEnv, with one agent.")
            self.device: Device = torch_device(self.env.device)
            self.spec = self._describe_task(config)
            self._take_over_draws()
            self.config_changes = [*gated.log.changes(), *self._start_up.changes()]
            self._resources = stack.pop_all()  # Nothing failed, so all stays open until `close`.

    def _describe_task(self, config: Any) -> TaskSpec:
        """Find out what the new environment offers."""
        env = self.env
        source = self._source
        physics = getattr(config.sim, "physics", None)
        if getattr(physics, "use_cuda_graph", False):  # A task that forbids graphs on a GPU gets none on a CPU.
            replay_solver_steps(env, None)
        self._parameters.attach(env)
        self._sent_actions = SentActions(env)
        uses_images = (CAMERA, "") in self._structure
        self._observations = RegisteredObservations(env, source, env.reset()[0], uses_images)
        layout = self._observations.layout
        self.images = self._observations.images

        self._termination_terms = env.termination_manager.active_terms if hasattr(env, "termination_manager") else []
        histories = self._observations.histories
        self._rules = OutcomeRules(source, self.size, layout.widths, self._termination_terms, self.device, histories)
        self._instructions = InstructionSignal(source, self.size)
        fault_writers, fault_fields = find_fault_targets(env, source.binding, self._structure)
        parts = SceneParts(env, source.binding)
        self._metrics = WaveMetrics(env, source.binding, self._rules.metrics, parts)
        self._monitors = WaveMonitors(env, source.binding, parts)
        self.notes += self._monitors.notes
        _, contact_forces_n = read_physics(env)
        action_clip, clip_notes = learners_action_clip(source)
        self.notes += clip_notes
        spec = layout.make_spec(
            env.step_dt,
            env.max_episode_length * env.step_dt,
            describe_actions(source, env, action_clip),
            self._observations.plain_last_action,
            **fault_fields,
            **self._observations.image_fields,
            monitors=self._monitors.monitors,
            events=self._monitors.events,
            metrics=self._rules.metrics,
            bodies=[*env.scene.articulations, *env.scene.rigid_objects],
            contacts=list(contact_forces_n),
            histories=histories,
            flagged_modes=self._rules.flagged_modes,
            instruction_signal=self._instructions.name,
            in_waves=True,
            structure=self._structure,
            faults=load_catalogue(source.plugins),
        )
        self._rules.limit_ticks = min(spec.ticks, round(config.episode_length_s / env.step_dt))
        self._faults = WaveFaults(fault_writers, spec)
        self._robot = parts.robot
        self._joint_ones = torch.ones(parts.robot.num_joints, device=env.device)
        self._overflow = OverflowFlags(env)
        return spec

    def _take_over_draws(self) -> None:
        """Have all that the task draws follow the episodes' seeds, and say where that cannot be done."""
        env = self.env
        start_up = self._start_up
        self._calls = SeededCalls(env)
        self._resets = SeededResets(env, self._calls, self._parameters)
        self._terrain = Terrain(env)
        self._variants.attach(env)
        self._poses = BodyPoses(env, self._robot, self._variants.recorded.get("variant"))
        start_up.attach(env, self._calls)
        self.slot_variants = self._variants.slot_variants
        self._next_seeds = np.arange(self.size)
        self.pairs_waves = False

        habits = [f"its event {name} gives each environment a draw of its own" for name in start_up.fixed_by_slot]
        if self._terrain.is_fixed_by_slot:
            habits.append("each environment has its own place on the terrain")
        if self._variants.are_fixed_by_slot:
            habits.append("each environment has its own variant of the assets")
        self._counters = StepCounters(env, self._source.binding.get("training_step"))
        with self._counters.watched():
            habits += find_unseeded_habits(self, self._resets, self._calls)
        self.undecided += self._counters.undecided
        self.pairs_waves = bool(habits)
        check_parameters_have_effect(self, self._parameters)

        if start_up.at_midpoint:
            self.notes.append(f"these start-up events run at their midpoint: {', '.join(start_up.at_midpoint)}")
        if start_up.per_episode:
            self.notes.append(f"these start-up events are drawn for each episode: {', '.join(start_up.per_episode)}")
        if habits:
            self.notes.append(
                f"{', and '.join(habits)}. So an episode does not follow from its seed alone, and checkpoints are "
                "compared wave against wave, with each seed in the same slot"
            )

    def variants_of(self, seeds: Sequence[int]) -> Ints:
        """Return the variant of the assets that each seed draws."""
        return self._variants.of_seeds(seeds)

    def lay_out(self, slots: Ints, seeds: Sequence[int]) -> None:
        """Set the seeds that the slots start from at the next reset."""
        self._next_seeds[slots] = seeds

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start a wave. Every environment is reset, and those in `slots` get an episode."""
        refuse_mujoco_faults(self.spec, draws)
        refuse_unreachable_faults(self.spec, draws)
        self.lay_out(slots, [draw.seed for draw in draws])
        self._calls.set_seeds(self._next_seeds)
        self._wave_seed = derive_seed(self._next_seeds.tobytes().hex())
        self._next_seeds = np.arange(self.size)
        self._parameters.start(slots, draws)
        self._resets.set_running(slots)
        self._sent_actions.clear()
        self._counters.rewind()

        escaping_count = len(self._calls.escaping)
        observations_by_group = self._reset_scene(slots, draws)
        while self._calls.may_split and len(self._calls.escaping) > escaping_count:
            escaping_count = len(self._calls.escaping)  # Those purposes now run for one environment at a time.
            observations_by_group = self._reset_scene(slots, draws)

        self._overflow.clear(ALL_SLOTS)
        self._extremes = WaveExtremes(self.env, slots, draws)
        self._course = self.device.zeros(self.size)
        self._rules.reset(ALL_SLOTS)
        self._instructions.reset(ALL_SLOTS)
        self._record_tick(observations_by_group, flags={}, extras={})

    def _reset_scene(self, slots: Ints, draws: Sequence[Draw]) -> Any:
        def record_draws_and_apply_faults() -> None:
            self._scene = self._terrain.recorded() | self._variants.recorded | self._start_up.recorded()
            self._faults.start(slots, draws)

        seed_global_streams(self._wave_seed, "reset")
        self._faults.undo()
        self._terrain.draw(self._calls)
        self._start_up.draw()
        return self._resets.reset_all(after_reset=record_draws_and_apply_faults)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Change the slots' physical faults in mid-episode."""
        self._faults.change(slots, draws)

    def step(self, sent: Array, applied: Array) -> None:
        """Step every environment."""
        self._resets.tick += 1
        if self.pairs_waves:  # What the task draws in a step is then the same for each checkpoint's wave.
            seed_global_streams(self._wave_seed, self._resets.tick)
        applied_actions = applied.float()
        # A task may write into the tensor that it is given.
        self._sent_actions.send(applied_actions.clone() if sent is applied else sent.float())
        observations_by_group, reward, terminated, truncated, extras = self.env.step(applied_actions)
        self._extremes.record(self._resets.is_idle)

        flags = {"reward": reward, "terminated": terminated, "truncated": truncated}
        for name in self._termination_terms:
            flags[name] = self.env.termination_manager.get_term(name)
        self._record_tick(observations_by_group, flags, extras)

    def _record_tick(
        self, observations_by_group: Mapping[str, Any], flags: Mapping[str, Any], extras: Mapping[str, Any]
    ) -> None:
        """Judge what a reset or a step returned. A slot has diverged if it observes a NaN, or has lost contacts."""
        rules = self._rules
        observations, vectors = self._observations.read(observations_by_group)
        rules.update(ALL_SLOTS, self.env, observations, flags, extras)
        self._instructions.update(ALL_SLOTS, self.env, observations, extras)

        sums = unwrapped(self._robot.data.joint_pos) @ self._joint_ones  # This is faster than `sum` for short rows.
        for values in vectors:
            sums += values.sum(dim=1)
        # The state is the sum of all that the episode has observed, so that its digest depends on its whole course.
        self._course = self._course + sums
        judged = rules.measure(ALL_SLOTS, diverged=torch.isnan(sums) | self._overflow.lost_contacts())
        has_stepped = bool(flags)
        self._tick = Tick(
            observations,
            self._monitors.measure(judged, has_stepped),
            state=self._course[:, None],
            unjudgeable=rules.doubts(ALL_SLOTS),
            extremes=self._extremes,
            rewards=self.device.copy(rules.rewards),
            metrics=rules.metric_values(ALL_SLOTS) | self._metrics.read(has_stepped),
            scene=self._scene,
            flagged_modes=rules.flags(ALL_SLOTS),
            instructions=self._instructions.latest(ALL_SLOTS),
            body_poses=self._poses.read,
            loads=self._metrics.loads,
            physics=partial(read_physics, self.env),
        )

    def read(self, slots: slice) -> Tick:
        """Return the current tick of all slots."""
        return self._tick

    def stop(self, slots: Array) -> None:
        """Let Isaac Lab reset these slots as it likes for the rest of the wave."""
        self._resets.is_idle[slots] = True

    def bare(self) -> AbstractContextManager[None]:
        """Return a context in which `env` resets itself as it would without simgate, to be timed against."""
        return self._resets.suspended()

    def export_scenery(self) -> Scenery:
        """Return the shapes that this task's videos are drawn with."""
        if self._variants.are_fixed_by_slot:
            return Scenery(problem="Each environment has its own variant of the assets, which no seed decides.")
        return export_scenery(self.env, self._poses)

    def close(self) -> None:
        """Close the environment, and stop its back ends."""
        self._resources.close()
