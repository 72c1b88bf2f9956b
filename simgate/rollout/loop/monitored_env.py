"""All that stands between a batch of environments and whoever acts in them: faults, the safety layer and monitors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.faults.base import Draw
from simgate.metrics.totals import MetricTotals, tracking_errors
from simgate.rollout.loop.dither import Dither
from simgate.rollout.loop.image_pipeline import CameraPipeline, ViewPipeline
from simgate.rollout.loop.monitors import Monitors, Outcome
from simgate.rollout.loop.safety import CellRules, SafetyLayer
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.rollout.loop.signal_pipeline import SignalPipeline
from simgate.tasks.batched_env import BatchedEnv, Tick


class MonitoredEnv:
    """A slot is started. Each tick it is judged and, unless it is over, sensed and commanded. The caller steps it."""

    def __init__(
        self, envs: BatchedEnv, cell: CellRules, things: Sequence[str] | None = None, senses_end: bool = False
    ) -> None:
        """`things` is as an image path takes it. With `senses_end`, a slot that is over may be sensed once more."""
        self._envs, self.spec, spec, size = envs, envs.spec, envs.spec, envs.size
        self.monitors, self.schedule = Monitors(spec, size, cell), FaultSchedule(spec, size)
        longest = replace(spec, time_limit_s=spec.time_limit_s + spec.period_s * senses_end)
        self._signals = SignalPipeline(longest, size, self.schedule)
        self._images = (
            (ViewPipeline if spec.views else CameraPipeline)(envs, self.schedule, things) if spec.renders else None
        )
        self._safety, self._dither = SafetyLayer(spec, size, cell), Dither(spec)
        self._metrics = MetricTotals(spec.metrics, size, spec.period_s)
        self.low, self.high = np.array(spec.actions.low), np.array(spec.actions.high)
        self.sent = np.zeros((size, spec.actions.size))
        self.ticks, self._limits = np.zeros((2, size), dtype=np.intp)

    def start(self, slots: Ints, draws: Sequence[Draw]) -> None:
        spec, pairs = self.spec, list(zip(slots.tolist(), draws, strict=True))
        self._envs.reset(slots, [self.schedule.reset(slot, draw) for slot, draw in pairs])
        self.monitors.reset(slots)
        self._safety.reset(slots)
        self.ticks[slots], self.sent[slots] = 0, 0.0
        for slot, draw in pairs:
            self._limits[slot] = round((draw.time_limit_s or spec.time_limit_s) / spec.period_s)
            self._signals.reset(slot, draw)
            self._dither.reset(slot, draw)
            if self._images:
                self._images.reset(slot, draw)

    def judge(self, slots: Ints) -> tuple[Tick, Bools]:
        """The slots as they now are, and which of them are over."""
        with np.errstate(invalid="ignore", over="ignore"):  # A diverged slot holds NaN.
            now = self._envs.read(slots)
            settled = self.monitors.update(slots, now.measurements)
            if self.spec.metrics:
                tracked = tracking_errors(self.spec.metrics, now.truth or now.observations)
                now = replace(now, metrics={**now.metrics, **tracked})
                self._metrics.update(slots, self.ticks[slots], now.metrics)
        self.schedule.observe(slots, self.ticks[slots], now.measurements)
        self._safety.observe(slots, now.measurements)
        over = settled | now.measurements.diverged | now.measurements.ended | now.measurements.fallen
        over |= self.timed_out(slots)
        return now, over | np.isin(slots, list(now.errors)) if now.errors else over

    def timed_out(self, slots: Ints) -> Bools:
        return self.ticks[slots] >= self._limits[slots]

    def sense(self, slots: Ints, given: Observations) -> Observations:
        """What a policy sees of a frame's observations."""
        ticks, spec = self.ticks[slots], self.spec
        views = {name: given[name] for name in spec.views if name in given}
        values = {name: given[name] for name in spec.observations} if views else given
        seen, stamps = self._signals.sense(slots, ticks, self.echoed(slots, values))
        seen = self._dither.apply(slots, seen)
        self._safety.notice(slots, ticks, stamps)
        return seen | self._images.sense(slots, ticks, stamps, views) if self._images else seen

    def echoed(self, slots: Ints, values: Observations) -> Observations:
        return values | {self.spec.echo: self.sent[slots]} if self.spec.echo else values

    def bounded(self, actions: Floats) -> Floats:
        within: Floats = np.minimum(np.maximum(actions, self.low), self.high)
        return within

    def command(self, slots: Ints, actions: Floats) -> Floats:
        """From bounded actions to those that reach the robot."""
        ticks, self.sent[slots] = self.ticks[slots], actions
        changed, draws = self.schedule.changes(slots, ticks)
        if draws:
            self._envs.change(changed, draws)
        self.ticks[slots] += 1
        return self._safety.limit(slots, self._signals.command(slots, ticks, actions))

    def outcome(self, slot: int, row: int, now: Tick) -> Outcome:
        ticks, stops = int(self.ticks[slot]), int(self._safety.stops[slot])
        unreached = self.schedule.unreached(slot, ticks)
        outcome = self.monitors.outcome(slot, ticks, now.state[row], stops, unreached, now.extremes.get(slot))
        return replace(outcome, metrics=self._metrics.of_episode(slot, ticks)) if self.spec.metrics else outcome


def error_of(slot: int, row: int, now: Tick) -> str | None:
    """Why an episode that is over has no outcome."""
    diverged = "the physics diverged" if now.measurements.diverged[row] else None
    return now.errors.get(slot) or diverged or now.doubts.get(slot)


def rows_of(observations: Observations, rows: Ints) -> Observations:
    return {name: values[rows] for name, values in observations.items()}
