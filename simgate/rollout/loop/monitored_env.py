"""All that stands between a batch of environments and whoever acts in them: faults, the safety layer and monitors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.faults.base import Draw
from simgate.metrics.totals import MetricTotals, tracking_errors
from simgate.rollout.loop.dither import Dither
from simgate.rollout.loop.failure_watch import FailureWatch
from simgate.rollout.loop.images.in_batches import BatchedViews
from simgate.rollout.loop.images.slot_by_slot import CameraPipeline, ViewPipeline
from simgate.rollout.loop.instructions import Instructions
from simgate.rollout.loop.monitors import Monitors, Outcome
from simgate.rollout.loop.safety import CellRules, SafetyLayer
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.rollout.loop.signal_pipeline import SignalPipeline
from simgate.system.devices import HOST, Array, Slots, device_of, to_host
from simgate.tasks.batched_env import Tick
from simgate.tasks.wave_env import WaveEnv

_DIVERGED = "the physics diverged"


@dataclass(frozen=True)
class Endings:
    """All that the outcomes of some episodes are made from, as it was when they ended. It is still on the device.

    Each array and each list has a row for each of the slots.
    """

    slots: Array
    totals: Mapping[str, Array]
    """The monitors' totals, with `ticks`, `state`, `diverged`, `safety_stops` and `unreached_faults`."""
    modes: Mapping[str, Array]
    """By failure mode: whether the episode showed it."""
    metrics: Mapping[str, Array]
    scene: Mapping[str, Array]
    task_errors: list[Mapping[int, str]]
    unjudgeable: list[Mapping[int, str]]
    extremes: list[Mapping[int, tuple[float, float]]]
    """These three are those of the `Tick` in which each episode ended."""

    @staticmethod
    def joined(parts: Sequence["Endings"]) -> "Endings":
        """Return several endings as one, so that each of its arrays takes one copy to the host."""
        xp = device_of(parts[0].slots).xp

        def join(arrays: list[Mapping[str, Array]]) -> dict[str, Array]:
            return {name: xp.concatenate([part[name] for part in arrays]) for name in arrays[0]}

        return Endings(
            slots=xp.concatenate([part.slots for part in parts]),
            totals=join([part.totals for part in parts]),
            modes=join([part.modes for part in parts]),
            metrics=join([part.metrics for part in parts]),
            scene=join([part.scene for part in parts]),
            task_errors=[row for part in parts for row in part.task_errors],
            unjudgeable=[row for part in parts for row in part.unjudgeable],
            extremes=[row for part in parts for row in part.extremes],
        )

    def errors(self) -> list[str | None]:
        """Return why each episode has no outcome, or None for one that has."""
        slots = to_host(self.slots).tolist()
        diverged = to_host(self.totals["diverged"]).tolist()
        return [
            _first_error(slot, self.task_errors[row], diverged[row], self.unjudgeable[row])
            for row, slot in enumerate(slots)
        ]


class MonitoredEnv:
    """A batch of environments with the faults, the safety layer and the monitors around it.

    Call `start` to begin an episode in a slot. At each tick call `judge` and then, unless the episode is over, `sense`
    and `command`. The caller steps the environment itself, with what `command` returned.

    What passes at each tick is on `device`. That is the host, unless the environment has a `device` of its own.
    """

    def __init__(
        self,
        env: Any,
        cell: CellRules,
        labelled_objects: Sequence[str] | None = None,
        sense_after_end: bool = False,
        images_only_for_learners: bool = False,
    ) -> None:
        """Wrap `env`, which is a `BatchedEnv` or a `WaveEnv`.

        With `labelled_objects`, each colour image also gets a depth image and a segmentation of those objects.
        `sense_after_end` allows one more call to `sense` after an episode is over, as a learner needs.
        `images_only_for_learners` says that nothing needs a camera's own frames, or an image after the next step.
        """
        spec = env.spec
        size = env.size
        device = getattr(env, "device", HOST)
        self._env = env
        self.spec = spec
        self.device = device
        self.runs_waves = isinstance(env, WaveEnv)
        self.monitors = Monitors(spec, size, cell, device)
        self.schedule = FaultSchedule(spec, size, device)
        self.instructions = Instructions(spec, size, self.schedule)

        extra_s = spec.period_s if sense_after_end else 0.0
        sensed_spec = replace(spec, time_limit_s=spec.time_limit_s + extra_s)
        self._signals = SignalPipeline(sensed_spec, size, self.schedule, device)
        self._images: CameraPipeline | BatchedViews | None = None
        has_views_on_device = spec.renders and spec.views and (self.runs_waves or device is not HOST)
        if has_views_on_device or spec.camera_features:
            self._images = BatchedViews(env, self.schedule, images_only_for_learners)
        elif spec.renders and not self.runs_waves:
            pipeline_class = ViewPipeline if spec.views else CameraPipeline
            self._images = pipeline_class(env, self.schedule, labelled_objects)
        self._safety = SafetyLayer(spec, size, cell, device)
        self._failures = FailureWatch(spec, size, device, is_on=not sense_after_end)
        self._dither = Dither(sensed_spec, size, device)
        self._metrics = MetricTotals(spec.metrics, size, spec.period_s, device)
        self._has_action_bounds = bool(np.isfinite(np.append(spec.actions.low, spec.actions.high)).any())
        self._action_low = device.from_host(np.array(spec.actions.low, np.float64))
        self._action_high = device.from_host(np.array(spec.actions.high, np.float64))

        self.last_actions = device.zeros((size, spec.actions.size))
        """(slots, action size): what each policy last sent, before any fault."""
        self.ticks = device.zeros(size, np.intp)
        """(slots,): how many control ticks each episode has run."""
        self._tick_limits = device.zeros(size, np.intp)
        self.wave_slots: Ints = np.arange(size)
        """On the host: the slots that got an episode in the latest wave."""

    def start(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each of the slots, which are given on the host."""
        spec = self.spec
        self._env.reset(slots, self.schedule.reset(slots, draws))
        self._signals.reset(slots, draws)
        self._dither.reset(slots, draws)
        self.instructions.reset(slots, draws)
        if self._images:
            self._images.reset(slots, draws)

        rows = self.device.from_host(slots)
        self.monitors.reset(rows)
        self._safety.reset(rows)
        self.ticks[rows] = 0
        self.last_actions[rows] = 0.0
        tick_limits = [round((draw.time_limit_s or spec.time_limit_s) / spec.period_s) for draw in draws]
        self._tick_limits[rows] = self.device.from_host(np.array(tick_limits, np.intp))
        self._failures.reset(rows, tick_limits)

    def start_wave(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each of the slots, and leave all the others with no fault."""
        self.stop(self.device.from_host(np.arange(self._env.size)))
        self.ticks[:] = 0
        self.wave_slots = slots
        self.start(slots, draws)

    def stop(self, slots: Array) -> None:
        """Switch off the faults of slots whose episodes have ended, and which are stepped on with the rest."""
        self.schedule.stop(slots)
        self._signals.stop(slots)
        if self._images:
            self._images.stop(slots)

    def judge(self, slots: Slots) -> tuple[Tick, Bools]:
        """Read the slots and update their monitors. Return what was read, and which of the episodes are over."""
        with np.errstate(invalid="ignore", over="ignore"):  # A diverged slot contains NaN.
            now = self._env.read(slots)
            measurements = now.measurements
            succeeded = self.monitors.update(slots, measurements)
            if self.spec.metrics:
                tracking = tracking_errors(self.spec.metrics, self._newest_readings(now.truth or now.observations))
                now = replace(now, metrics={**now.metrics, **tracking})
                self._metrics.update(slots, self.ticks[slots], now.metrics)
            self._failures.update(slots, self.ticks[slots], now)
        self.schedule.observe(slots, self.ticks[slots], measurements)
        self._safety.observe(slots, measurements)
        self.instructions.update(slots, self.ticks[slots], now.instructions)

        over = succeeded | measurements.diverged | measurements.ended | measurements.fallen
        over |= self.timed_out(slots)
        if now.errors:
            over |= np.isin(np.arange(len(self.ticks))[slots], list(now.errors))
        return now, over

    def _newest_readings(self, observations: Observations) -> Observations:
        spec = self.spec
        return observations | {name: observations[name][:, -spec.reading_width(name) :] for name in spec.histories}

    def timed_out(self, slots: Slots) -> Bools:
        """Return which of the slots have reached their time limit."""
        has_timed_out: Bools = self.ticks[slots] >= self._tick_limits[slots]
        return has_timed_out

    def sense(self, slots: Slots, observations: Observations) -> Observations:
        """Pass a tick's observations through the faults, and return what the policy gets."""
        spec = self.spec
        ticks = self.ticks[slots]
        has_views = any(name in observations for name in spec.views)
        vectors = {name: observations[name] for name in spec.observations} if has_views else observations
        if isinstance(self._images, BatchedViews):
            vectors = vectors | self._images.sense_features(ticks, observations)

        sensed, source_ticks = self._signals.sense(slots, ticks, self.with_last_action(slots, vectors))
        sensed = self._dither.apply(slots, ticks, sensed)
        self._safety.update_stops(slots, ticks, source_ticks)
        if self._images:
            return sensed | self._images.sense(slots, ticks, self._signals.passed_ticks, observations)
        return sensed

    def with_last_action(self, slots: Slots, observations: Observations) -> Observations:
        """Add the policy's last action to the observations, if the task echoes it."""
        if not self.spec.echo:
            return observations
        return observations | {self.spec.echo: self.device.take(self.last_actions, slots)}

    def clip_actions(self, actions: Floats) -> Floats:
        """Return the actions within the task's bounds."""
        if not self._has_action_bounds:
            return actions
        xp = self.device.xp
        clipped: Floats = xp.minimum(xp.maximum(actions, self._action_low), self._action_high)
        return clipped

    def command(self, slots: Slots, actions: Floats) -> Floats:
        """Pass clipped actions through the faults and the safety layer, and return what reaches the robot.

        This also changes the scene for the faults that begin, grow or end at this tick, and advances `ticks`.
        """
        ticks = self.device.take(self.ticks, slots)
        self.last_actions[slots] = actions
        changed_slots, draws = self.schedule.scene_changes(slots, ticks)
        if draws:
            self._env.change(changed_slots, draws)
        self.ticks[slots] += 1
        faulty_actions = self._signals.command(slots, ticks, actions)
        return self._safety.limit(slots, faulty_actions)

    def endings(self, slots: Array, rows: Array, now: Tick) -> Endings:
        """Copy what is needed for the outcomes of episodes that end at this tick. `rows` are their rows in `now`."""
        take = self.device.take
        ticks = take(self.ticks, slots)
        totals = self.monitors.totals(slots)
        totals["ticks"] = ticks
        totals["state"] = take(now.state, rows)
        totals["diverged"] = take(now.measurements.diverged, rows)
        totals["safety_stops"] = take(self._safety.stops, slots)
        totals["unreached_faults"] = self.schedule.count_unreached(slots, ticks)
        return Endings(
            slots,
            totals,
            modes=self._failures.totals(slots, ticks >= take(self._tick_limits, slots)),
            metrics=self._metrics.totals(slots),
            scene={name: take(values, rows) for name, values in now.scene.items()},
            task_errors=[now.errors] * len(slots),
            unjudgeable=[now.unjudgeable] * len(slots),
            extremes=[now.extremes] * len(slots),
        )

    def outcomes(self, endings: Endings) -> list[Outcome]:
        """Return the outcome of each episode that has ended."""
        slots = to_host(endings.slots).tolist()
        states = to_host(endings.totals["state"])
        totals = _by_row({name: values for name, values in endings.totals.items() if name != "state"}, len(slots))
        metric_totals = _by_row(endings.metrics, len(slots))
        modes = _by_row(endings.modes, len(slots))
        scenes = _by_row(endings.scene, len(slots))
        for slot, row_totals in zip(slots, totals, strict=True):
            row_totals["unreached_faults"] += self.instructions.count_idle_faults(slot, row_totals["ticks"])
        return [
            self.monitors.outcome(
                totals[row],
                state=states[row],
                extremes=endings.extremes[row].get(slot),
                metrics=self._metrics.episode_metrics(metric_totals[row], totals[row]["ticks"]),
                scene=scenes[row],
                seen_modes=[mode for mode, was_seen in modes[row].items() if was_seen],
                instructions=self.instructions.history(slot, totals[row]["ticks"]),
            )
            for row, slot in enumerate(slots)
        ]


def _by_row(columns: Mapping[str, Array], count: int) -> list[dict[str, Any]]:
    """Copy named columns to the host, and return each of their `count` rows as plain numbers."""
    if not columns:
        return [{} for _ in range(count)]
    lists = [to_host(values).tolist() for values in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def error_message(slot: int, row: int, now: Tick) -> str | None:
    """Return why an episode that is over has no outcome, or None if it has one. `row` is the slot's row in `now`."""
    return _first_error(slot, now.errors, now.measurements.diverged[row], now.unjudgeable)


def _first_error(
    slot: int, task_errors: Mapping[int, str], has_diverged: bool, unjudgeable: Mapping[int, str]
) -> str | None:
    if task_errors.get(slot):
        return task_errors[slot]
    return _DIVERGED if has_diverged else unjudgeable.get(slot)


def select_rows(observations: Observations, rows: Ints) -> Observations:
    """Return the given rows of each observation."""
    return {name: values[rows] for name, values in observations.items()}
