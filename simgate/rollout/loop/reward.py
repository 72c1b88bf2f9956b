"""A reward for any task, from what the gate judges."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.rollout.loop.monitored_env import MonitoredEnv
from simgate.tasks.batched_env import Tick


@dataclass(frozen=True)
class StepReward:
    """By the step that led to a tick. Each is (slots,)."""

    progress: Floats
    """What it gained. The gains add up to the last progress less the first, so going back and forth earns nothing."""
    success: Bools
    violations: Floats
    total: Floats
    """The task's own reward where it has one, or else progress + success - violations."""


class Reward:
    def __init__(self, batch: MonitoredEnv, violation_limits: Mapping[str, float]) -> None:
        self._batch, self._limits, self._before = batch, violation_limits, np.zeros((2, len(batch.ticks)))

    def take(self, slots: Ints, now: Tick, over: Bools) -> StepReward:
        """Each time that the batch has judged the slots. A start earns nothing, and neither does an error."""
        monitors, failed = self._batch.monitors, np.isin(slots, [*now.errors, *now.doubts]) & over
        counts = (self._batch.ticks[slots] > 0) & ~now.measurements.diverged & ~failed
        levels = np.array([now.measurements.progress, monitors.violations(slots, self._limits)])
        (progress, violations), self._before[:, slots] = np.where(counts, levels - self._before[:, slots], 0.0), levels
        success = counts & over & monitors.at_goal(slots)
        total = progress + success - violations if now.rewards is None else np.where(counts, now.rewards, 0.0)
        return StepReward(progress, success, violations, total)
