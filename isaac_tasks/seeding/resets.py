"""Take over all that a registered task draws in an episode: its reset, its events and its commands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from isaaclab.envs import DirectRLEnv

from simgate.arrays import Ints

from .calls import EnvIds, SeededCalls
from .parameters import SlotParameters

RESET = "reset"
"""The purpose of all that a reset draws outside its events and commands."""
_DUE_S = 1e-6
"""An interval event is due when less than this is left, as in Isaac Lab."""


class SeededResets:
    """Replaces three of Isaac Lab's methods on a live environment.

    - `_reset_idx`, because Isaac Lab resets an environment in the very step that ends it, before it can be read.
    - The event manager's `apply` and each command's `_resample`, so that each term has streams of its own. Otherwise
      one term that cannot be drawn in bulk would slow all the others.
    """

    def __init__(self, env: Any, calls: SeededCalls, parameters: SlotParameters) -> None:
        self._env = env
        self._calls = calls
        self._parameters = parameters
        self.tick = 0
        """How many steps the wave has taken, with the one that is under way."""
        self.is_idle = torch.zeros(env.num_envs, dtype=torch.bool, device=env.device)
        """Whether no episode runs in each slot."""

        self._original_reset_idx = env._reset_idx
        env._reset_idx = self._reset_idle_slots
        if hasattr(env, "_reset_envs_from_buffer"):  # A direct task may override this, to reset by a mask instead.
            env._reset_envs_from_buffer = partial(DirectRLEnv._reset_envs_from_buffer, env)
        self.interval_events: list[str] = []
        """The interval events that follow each episode's seed."""
        self.global_events: list[str] = []
        """The interval events on the global clock. They act on the whole scene at once, and so cannot."""
        self._time_left_s: dict[str, torch.Tensor] = {}
        if hasattr(env, "event_manager"):
            self._take_over_events(env.event_manager)
        commands: Any = getattr(env, "command_manager", None)
        for name in commands.active_terms if commands else ():
            term = commands.get_term(name)
            term._resample = partial(self._run_term, f"commands.{name}", term._resample)
            parameters.try_in_bulk(name, term)

    def reset_all(self, after_reset: Callable[[], None]) -> Any:
        """Reset every environment, and return the first observations. `after_reset` runs just before those are made."""
        env = self._env
        self.tick = 0

        def reset_idx(env_ids: EnvIds) -> None:
            self.reset_some(env_ids)
            for name in self.interval_events:
                self._calls.run(f"timers.{name}", partial(self._restart_timer, name), slice(None))
            env.episode_length_buf[:] = 0  # Some tasks start each episode at a random time, to spread the resets.
            after_reset()
            # Next, Isaac Lab would send the last episode's commands, which an actuator with a memory would keep.
            env.scene.write_data_to_sim = lambda: None

        write_data_to_sim = env.scene.write_data_to_sim
        # Isaac Lab's `reset` calls `_reset_idx`, and then computes the first observations.
        env._reset_idx = reset_idx
        try:
            return env.reset()[0]
        finally:
            env.scene.write_data_to_sim = write_data_to_sim
            env._reset_idx = self._reset_idle_slots

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Let Isaac Lab reset and draw in its own way within the block."""
        self._env._reset_idx = self._original_reset_idx
        try:
            with self._calls.bypassed():
                yield
        finally:
            self._env._reset_idx = self._reset_idle_slots

    def reset_some(self, env_ids: EnvIds) -> None:
        """Run the task's own reset for these environments, with their seeds."""
        self._calls.run(RESET, self._original_reset_idx, env_ids)

    def set_running(self, slots: Ints) -> None:
        """Mark every slot but these as idle."""
        self.is_idle[:] = True
        self.is_idle[torch.tensor(slots, device=self._env.device)] = False

    def _reset_idle_slots(self, env_ids: torch.Tensor) -> None:
        """Replace `_reset_idx` during a step, and leave each episode as it ended.

        An idle slot is reset as usual, so that no fallen robot fills the solver's buffers.
        """
        idle_ids = env_ids[self.is_idle[env_ids]]
        if self._calls.may_split and len(idle_ids):
            with self._calls.bypassed():
                self._original_reset_idx(idle_ids)

    def _run_term(self, term: str, function: Callable[[EnvIds], object], env_ids: EnvIds) -> None:
        """Call an event or a command, such as `commands.base_velocity`, with its episodes' seeds and parameters."""
        if self._calls.is_bypassed:
            function(env_ids)
        else:
            self._parameters.call_term(term, partial(self._calls.run, term, function, tick=self.tick), env_ids)

    def _take_over_events(self, manager: Any) -> None:
        original_apply = manager.apply
        interval_names = manager.active_terms.get("interval", [])
        if interval_names:
            original_apply("interval", dt=0.0)  # Isaac Lab constructs a term's class when its mode first runs.
        self.global_events = [name for name in interval_names if manager.get_term_cfg(name).is_global_time]
        if not self.global_events:
            self.interval_events = interval_names
        self._time_left_s = {name: torch.zeros_like(self.is_idle, dtype=torch.float32) for name in interval_names}

        def apply(mode: str, env_ids: EnvIds = None, dt: float | None = None, **options: Any) -> None:
            if mode == "reset":
                for name in manager.active_terms[mode]:
                    self.run_event(name, slice(None) if env_ids is None else env_ids)
            elif mode == "interval" and dt is not None and self.interval_events:
                self._run_due_events(dt)
            else:
                original_apply(mode, env_ids, dt, **options)

        manager.apply = apply

    def run_event(self, name: str, env_ids: EnvIds) -> None:
        """Run one event for these environments."""
        term = self._env.event_manager.get_term_cfg(name)
        self._run_term(f"events.{name}", lambda ids: term.func(self._env, ids, **term.params), env_ids)

    def _run_due_events(self, period_s: float) -> None:
        for name in self.interval_events:
            self._time_left_s[name] -= period_s
            due_ids = (self._time_left_s[name] < _DUE_S).nonzero()[:, 0]
            if len(due_ids):
                self._calls.run(f"timers.{name}", partial(self._restart_timer, name), due_ids, self.tick)
                self.run_event(name, due_ids)

    def _restart_timer(self, name: str, env_ids: EnvIds) -> None:
        time_left_s = self._time_left_s[name]
        interval_range_s = self._env.event_manager.get_term_cfg(name).interval_range_s
        time_left_s[env_ids] = torch.empty_like(time_left_s[env_ids]).uniform_(*interval_range_s)
