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
    """A `BatchedEnv` with the faults, the safety layer and the monitors around it.

    Call `start` to begin an episode in a slot. At each tick call `judge` and then, unless the episode is over, `sense`
    and `command`. The caller steps the `BatchedEnv` itself, with what `command` returned.
    """

    def __init__(
        self,
        env: BatchedEnv,
        cell: CellRules,
        labelled_objects: Sequence[str] | None = None,
        sense_after_end: bool = False,
    ) -> None:
        """Wrap `env`.

        With `labelled_objects`, each colour image also gets a depth image and a segmentation of those objects.
        `sense_after_end` allows one more call to `sense` after an episode is over, as a learner needs.
        """
        spec = env.spec
        size = env.size
        self._env = env
        self.spec = spec
        self.monitors = Monitors(spec, size, cell)
        self.schedule = FaultSchedule(spec, size)

        extra_s = spec.period_s if sense_after_end else 0.0
        self._signals = SignalPipeline(replace(spec, time_limit_s=spec.time_limit_s + extra_s), size, self.schedule)
        self._images: CameraPipeline | None = None
        if spec.renders:
            pipeline_class = ViewPipeline if spec.views else CameraPipeline
            self._images = pipeline_class(env, self.schedule, labelled_objects)
        self._safety = SafetyLayer(spec, size, cell)
        self._dither = Dither(spec)
        self._metrics = MetricTotals(spec.metrics, size, spec.period_s)
        self._action_low = np.array(spec.actions.low)
        self._action_high = np.array(spec.actions.high)

        self.last_actions = np.zeros((size, spec.actions.size))
        """(slots, action size): what each policy last sent, before any fault."""
        self.ticks = np.zeros(size, dtype=np.intp)
        """(slots,): how many control ticks each episode has run."""
        self._tick_limits = np.zeros(size, dtype=np.intp)

    def start(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each of the slots."""
        spec = self.spec
        starts = list(zip(slots.tolist(), draws, strict=True))
        self._env.reset(slots, [self.schedule.reset(slot, draw) for slot, draw in starts])
        self.monitors.reset(slots)
        self._safety.reset(slots)
        self.ticks[slots] = 0
        self.last_actions[slots] = 0.0
        for slot, draw in starts:
            time_limit_s = draw.time_limit_s or spec.time_limit_s
            self._tick_limits[slot] = round(time_limit_s / spec.period_s)
            self._signals.reset(slot, draw)
            self._dither.reset(slot, draw)
            if self._images:
                self._images.reset(slot, draw)

    def judge(self, slots: Ints) -> tuple[Tick, Bools]:
        """Read the slots and update their monitors. Return what was read, and which of the episodes are over."""
        with np.errstate(invalid="ignore", over="ignore"):  # A diverged slot contains NaN.
            now = self._env.read(slots)
            measurements = now.measurements
            succeeded = self.monitors.update(slots, measurements)
            if self.spec.metrics:
                tracking = tracking_errors(self.spec.metrics, now.truth or now.observations)
                now = replace(now, metrics={**now.metrics, **tracking})
                self._metrics.update(slots, self.ticks[slots], now.metrics)
        self.schedule.observe(slots, self.ticks[slots], measurements)
        self._safety.observe(slots, measurements)

        over = succeeded | measurements.diverged | measurements.ended | measurements.fallen
        over |= self.timed_out(slots)
        if now.errors:
            over |= np.isin(slots, list(now.errors))
        return now, over

    def timed_out(self, slots: Ints) -> Bools:
        """Return which of the slots have reached their time limit."""
        return self.ticks[slots] >= self._tick_limits[slots]

    def sense(self, slots: Ints, observations: Observations) -> Observations:
        """Pass a tick's observations through the faults, and return what the policy gets."""
        spec = self.spec
        ticks = self.ticks[slots]
        views = {name: observations[name] for name in spec.views if name in observations}
        vectors = {name: observations[name] for name in spec.observations} if views else observations

        sensed, source_ticks = self._signals.sense(slots, ticks, self.with_last_action(slots, vectors))
        sensed = self._dither.apply(slots, sensed)
        self._safety.update_stops(slots, ticks, source_ticks)
        if self._images:
            return sensed | self._images.sense(slots, ticks, source_ticks, views)
        return sensed

    def with_last_action(self, slots: Ints, observations: Observations) -> Observations:
        """Add the policy's last action to the observations, if the task echoes it."""
        if not self.spec.echo:
            return observations
        return observations | {self.spec.echo: self.last_actions[slots]}

    def clip_actions(self, actions: Floats) -> Floats:
        """Return the actions within the task's bounds."""
        clipped: Floats = np.minimum(np.maximum(actions, self._action_low), self._action_high)
        return clipped

    def command(self, slots: Ints, actions: Floats) -> Floats:
        """Pass clipped actions through the faults and the safety layer, and return what reaches the robot.

        This also changes the scene for the faults that begin, grow or end at this tick, and advances `ticks`.
        """
        ticks = self.ticks[slots]
        self.last_actions[slots] = actions
        changed_slots, draws = self.schedule.scene_changes(slots, ticks)
        if draws:
            self._env.change(changed_slots, draws)
        self.ticks[slots] += 1
        faulty_actions = self._signals.command(slots, ticks, actions)
        return self._safety.limit(slots, faulty_actions)

    def outcome(self, slot: int, row: int, now: Tick) -> Outcome:
        """Return the outcome of the slot's episode so far. `row` is the slot's row in `now`."""
        ticks = int(self.ticks[slot])
        outcome = self.monitors.outcome(
            slot,
            ticks,
            state=now.state[row],
            safety_stops=int(self._safety.stops[slot]),
            unreached_faults=self.schedule.count_unreached(slot, ticks),
            extremes=now.extremes.get(slot),
        )
        if self.spec.metrics:
            return replace(outcome, metrics=self._metrics.episode_metrics(slot, ticks))
        return outcome


def error_message(slot: int, row: int, now: Tick) -> str | None:
    """Return why an episode that is over has no outcome, or None if it has one. `row` is the slot's row in `now`."""
    task_error = now.errors.get(slot)
    if task_error:
        return task_error
    if now.measurements.diverged[row]:
        return "the physics diverged"
    return now.unjudgeable.get(slot)


def select_rows(observations: Observations, rows: Ints) -> Observations:
    """Return the given rows of each observation."""
    return {name: values[rows] for name, values in observations.items()}
