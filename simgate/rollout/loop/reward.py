"""A reward for any task, made from the same measurements that the gate judges."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.rollout.loop.monitored_env import MonitoredEnv
from simgate.system.devices import Slots
from simgate.tasks.batched_env import Tick


@dataclass(frozen=True)
class StepReward:
    """What the step that led to a tick earned. Each array is (slots,)."""

    progress: Floats
    """The progress gained. Gains add up to the last progress less the first, so going back and forth earns nothing."""
    success: Bools
    violations: Floats
    """The number of new violations."""
    total: Floats
    """The task's own reward where it has one, or else progress + success - violations."""


class Reward:
    """Scores each step of a `MonitoredEnv` by what has changed since the tick before."""

    def __init__(self, env: MonitoredEnv, violation_limits: Mapping[str, float]) -> None:
        self._env = env
        self._violation_limits = violation_limits
        self._previous = env.device.zeros((2, len(env.ticks)))
        """(2, slots): the progress and the number of violations at the tick before."""

    def score_step(self, slots: Slots, now: Tick, over: Bools) -> StepReward:
        """Return what the last step earned. Call this after each `judge`, with what that returned.

        The start of an episode earns nothing, and neither does a step that ends in an error.
        """
        monitors = self._env.monitors
        device = self._env.device
        xp = device.xp
        earns = (self._env.ticks[slots] > 0) & ~now.measurements.diverged
        if now.errors or now.unjudgeable:
            has_error = np.isin(np.arange(len(self._env.ticks)), [*now.errors, *now.unjudgeable])
            earns &= ~(device.from_host(has_error)[slots] & over)

        current = xp.stack([now.measurements.progress, monitors.count_violations(slots, self._violation_limits)])
        progress, violations = xp.where(earns, current - self._previous[:, slots], 0.0)
        self._previous[:, slots] = current

        success = earns & over & monitors.at_goal(slots)
        total = progress + success - violations if now.rewards is None else xp.where(earns, now.rewards, 0.0)
        return StepReward(progress, success, violations, total)
