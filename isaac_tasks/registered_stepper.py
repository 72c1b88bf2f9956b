"""Step a team's registered Isaac Lab task, manager-based or direct. Its code is not changed."""

import math
import random
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints
from simgate.engines.layout import Raw, SignalLayout, actions_of
from simgate.engines.rules import OutcomeRules
from simgate.engines.task_code import import_modules
from simgate.errors import InputError, suggest
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.catalogue import apply_physical
from simgate.faults.images import Shot
from simgate.faults.plugins import load_catalogue
from simgate.faults.scene_setup import Setup
from simgate.faults.variants import TIMESTEP, VARIANT
from simgate.system.hashing import derive_seed
from simgate.tasks.batched_env import Measurements, Physics, Tick
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec

from .faults import as_ids
from .kernels import replay_solver_steps
from .parameters import SlotParameters
from .registered_config import assets_of, load_config
from .registered_targets import open_faults
from .solver import clear_flags, lost_contacts

_MODES = {
    "JointPositionAction": "absolute",
    "RelativeJointPositionAction": "delta",
    "JointVelocityAction": "velocity",
    "JointEffortAction": "effort",
}


class RegisteredStepper:
    """Isaac Lab resets an environment in the very step that ends it. Here that waits until it has been read."""

    def __init__(self, source: TaskSource, size: int, structure: Structure) -> None:
        import_modules(source)
        self._source = source
        self._structure = structure
        self.size = size
        self._groups = source.binding["groups"]
        self._looks = (CAMERA, "") in structure
        self.config, self.notes = load_config(source, size)
        self.files = assets_of(self.config)
        if (VARIANT, TIMESTEP) in structure:
            self.config.sim.dt /= 2
            self.config.decimation *= 2
            self.config.sim.render_interval *= 2
        self._parameters = SlotParameters(source, self.config)
        self._everyone = np.arange(size)
        self._seeds = [0] * size
        self._tick = 0
        self._live = np.zeros(size, dtype=bool)
        self._paths = np.zeros(size)
        self._seen: dict[str, NDArray[Any]] = {}

    def make_env(self) -> Any:
        return gymnasium.make(self._source.binding["id"], cfg=self.config).unwrapped

    def attach(self, env: Any) -> TaskSpec:
        if not hasattr(env, "max_episode_length") or hasattr(env, "possible_agents"):
            raise InputError("id: it must be a ManagerBasedRLEnv or a DirectRLEnv, with one agent.")
        self.env = env
        physics = getattr(self.config.sim, "physics", None)
        if getattr(physics, "use_cuda_graph", False):  # A task that forbids graphs on a GPU gets none on a CPU.
            replay_solver_steps(env, None)
        self._parameters.attach(env)
        self._layout = SignalLayout(self._source, self._raw(env.reset()[0]))
        self._terms = env.termination_manager.active_terms if hasattr(env, "termination_manager") else []
        self._rules = OutcomeRules(self._source, self.size, self._layout.widths, self._terms)
        self._rules.refuse_metrics_of_a_model()
        self._faults, offers = open_faults(env, self._source.binding, self._structure)
        self._defaults = self._faults.before
        self.spec = self._layout.spec(
            env.step_dt,
            env.max_episode_length * env.step_dt,
            _actions(self._source, env),
            self._echo(),
            **offers,
            monitors=self._rules.monitors,
            metrics=self._rules.metrics,
            bodies=[*env.scene.articulations, *env.scene.rigid_objects],
            contacts=list(self._physics(self._everyone)[1]),
            in_waves=True,
            structure=self._structure,
            faults=load_catalogue(self._source.plugins),
        )
        self._rules.limit_ticks = min(self.spec.ticks, round(self.config.episode_length_s / env.step_dt))
        self._reset_idx = env._reset_idx
        env._reset_idx = self._reset_the_idle
        commands: Any = getattr(env, "command_manager", None)
        for name in commands.active_terms if commands else ():
            self._seed_resampling(name, commands.get_term(name))
        return self.spec

    def _ids(self, slots: Sequence[int]) -> Any:
        return as_ids(slots, self.env)

    def _seed(self, *parts: int | str) -> None:
        seed = derive_seed(*parts) % 2**31
        for seed_with in (random.seed, np.random.seed, torch.manual_seed):
            seed_with(seed)

    def _reset_the_idle(self, env_ids: Any) -> None:
        """A slot that no episode uses is reset as usual, so that no fallen robot fills the solver's buffers."""
        if idle := [slot for slot in env_ids.tolist() if not self._live[slot]]:
            self._reset_idx(self._ids(idle))

    def _seed_resampling(self, name: str, term: Any) -> None:
        resample = term._resample

        def one_at_a_time(env_ids: Any) -> None:
            for slot in self._everyone[env_ids if isinstance(env_ids, slice) else env_ids.tolist()].tolist():
                self._seed(self._seeds[slot], "command", name, self._tick)
                self._parameters.configure_for(slot)
                resample(self._ids([slot]).long())

        term._resample = one_at_a_time

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Each is reset alone, just after the global streams have been given its seed."""
        self._live[:], self._tick, self._paths[:] = False, 0, 0.0
        self._live[slots] = True
        self._parameters.start(slots.tolist(), draws)
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            self._seeds[slot] = draw.seed

        def reset_each(env_ids: Any) -> None:
            self._faults.before = self._defaults  # So that no episode builds on the last one's faults.
            self._faults.write(self._everyone.tolist(), [Setup()] * self.size)
            for slot in range(self.size):
                self._seed(self._seeds[slot], "start")
                self._parameters.configure_for(slot)
                self._reset_idx(self._ids([slot]))
            self.env.episode_length_buf[:] = 0  # Some tasks start each episode at a random time, to spread the resets.
            self._faults.before = self._faults.values()  # As the task's own reset has left them.
            self.change(slots, draws)

        self.env._reset_idx = reset_each
        try:
            seen = self.env.reset()[0]
        finally:
            self.env._reset_idx = self._reset_the_idle
        clear_flags(self.env, self._everyone.tolist())
        self._rules.reset(self._everyone)
        self._take(seen, {}, {})

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        setups = [
            apply_physical(self._faults.plain_setup(slot), draw, self.spec.faults)
            for slot, draw in zip(slots.tolist(), draws, strict=True)
        ]
        self._faults.write(slots.tolist(), setups)

    def step(self, slots: Ints, actions: Any) -> None:
        self._live[:] = False
        self._live[slots] = True
        self._tick += 1
        seen, *signals, extras = self.env.step(actions)
        flags = dict(zip(("reward", "terminated", "truncated"), signals, strict=True))
        flags |= {name: self.env.termination_manager.get_term(name) for name in self._terms}
        self._take(seen, {name: _array(values) for name, values in flags.items()}, extras)

    def _take(self, seen: Mapping[str, Any], flags: Mapping[str, Any], extras: Mapping[str, Any]) -> None:
        self._seen = self._layout.split(self._raw(seen), self._looks)
        self._rules.update(self._everyone, self.env, self._seen, flags, extras)
        self._paths += sum(values.reshape(self.size, -1).sum(axis=1) for values in self._seen.values())

    def read(self, slots: Ints) -> Tick:
        seen = {name: values[slots] for name, values in self._seen.items()}
        state = np.column_stack([self._paths[slots], *(seen[name] for name in self.spec.observations)])
        lost = lost_contacts(self.env)[slots]
        measured: Measurements = self._rules.measure(slots, np.isnan(state[:, 1:]).any(axis=1) | lost)
        return Tick(
            seen,
            measured,
            state,
            doubts=self._rules.doubts(slots),
            rewards=self._rules.rewards[slots],
            metrics=self._rules.metric_values(slots),
            physics=lambda: self._physics(slots),
        )

    def _physics(self, slots: Ints) -> Physics:
        """The root of each asset, and the net force on each body of each contact sensor."""
        scene, poses, forces_n = self.env.scene, {}, dict[str, Floats]()
        for name, asset in {**scene.articulations, **scene.rigid_objects}.items():
            place = _array(asset.data.root_link_pos_w) - _array(scene.env_origins)
            poses[name] = np.hstack([place, np.roll(_array(asset.data.root_link_quat_w), 1, axis=1)])[slots]
        for name, sensor in scene.sensors.items():
            if "ContactSensor" in type(sensor).__name__:
                sizes_n = np.linalg.norm(_array(sensor.data.net_forces_w)[slots], axis=2).T
                forces_n |= {f"{name}/{body}": n for body, n in zip(sensor.body_names, sizes_n, strict=True)}
        return poses, forces_n

    def _raw(self, groups: Mapping[str, Any]) -> Raw:
        """By term, where a group has terms that can be told apart."""
        found, manager = dict[str, Any](), getattr(self.env, "observation_manager", None)
        for group in self._groups:
            if group not in groups:
                raise InputError(f"groups: the task has no observations '{group}'. {suggest(group, groups)}")
            values = groups[group]
            terms = (
                {name: _array(term) for name, term in values.items()}
                if isinstance(values, Mapping)
                else {group: _array(values)}
            )
            interleaved = getattr(manager, "_group_obs_time_major", {}).get(group)
            if manager and not isinstance(values, Mapping) and not interleaved:
                names, shapes = manager.active_terms[group], manager.group_obs_term_dim[group]
                if values.ndim == 2 or len(names) == 1:
                    ends = np.cumsum([math.prod(shape) for shape in shapes])[:-1]
                    terms = dict(zip(names, np.split(terms[group], ends, axis=1), strict=True))
            found |= {f"{group}.{name}" if name in found else name: term for name, term in terms.items()}
        return found

    def _echo(self) -> str:
        """Isaac Lab's own term would show the action after our faults, and a real policy knows only what it sent."""
        config = getattr(self.env.cfg, "observations", None)
        for name in self._layout.widths:
            for group in (
                config[key] if isinstance(config, dict) else getattr(config, key, None) for key in self._groups
            ):
                term: Any = getattr(group, name, None)
                is_plain = term and not any(
                    getattr(term, key) for key in ("params", "scale", "clip", "history_length", "modifiers")
                )
                if is_plain and str(getattr(term.func, "__name__", term.func)).endswith("last_action"):
                    return name
        return ""

    def render(self, slots: Ints) -> list[Shot]:
        raise NotImplementedError("its images come among its observations")


def _array(tensor: Any) -> NDArray[Any]:
    return np.array(getattr(tensor, "torch", tensor).detach().cpu().numpy())


def _actions(source: TaskSource, env: Any) -> Any:
    if not hasattr(space := env.single_action_space, "low"):
        raise InputError(f"its actions are {space}, and simgate takes only a box of numbers from Isaac Lab.")
    known = {"low": space.low.ravel(), "high": space.high.ravel()}
    if manager := getattr(env, "action_manager", None):
        terms = [manager.get_term(name) for name in manager.active_terms]
        if len(modes := {_MODES.get(type(term).__name__) for term in terms}) == 1 and None not in modes:
            scales = (term._scale if isinstance(term._scale, float) else _array(term._scale)[0] for term in terms)
            known["mode"] = modes.pop()
            known["scale"] = np.concatenate(
                [np.broadcast_to(scale, term.action_dim) for scale, term in zip(scales, terms, strict=True)]
            )
    return actions_of(source, space.low.size, **known)
