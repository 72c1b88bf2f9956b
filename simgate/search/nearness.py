"""Measure how near an episode came to failing, from what the monitors and the trace of any task give.

This only guides a search. Whether an episode failed is always `Outcome.is_good`, so a poor guide costs episodes and
changes no finding.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Floats
from simgate.rollout.loop.buffers import Trace
from simgate.rollout.loop.monitors import Outcome
from simgate.rollout.loop.traces import (
    MEASURED_PREFIX,
    STATE,
    TRUE_PREFIX,
    PackedOutcome,
    TracedOutcome,
    TraceRetention,
    unpack,
)
from simgate.tasks.spec import TaskSpec

EVERY_TRACE = TraceRetention(violation_limits={}, sample=1.0)
"""The recording to ask a worker for: the trace of each episode, without images. It adds about a tenth to the cost."""

_HIGHEST = 0.999
"""The nearness of an episode that reached a limit and still did not fail."""
_FALL_TILT_RAD = 1.0
_QUATERNION = slice(3, 7)
"""Where MuJoCo's state has the orientation of the first body, if that body is free."""
_EXCURSION_AT_HALF = 4.0
"""Straying this many of the usual ranges outside the usual range counts as half of the way to a failure."""
_STILL_RANGE = 1e-6


@dataclass(frozen=True)
class Gauge:
    """One number of an episode that rises toward a failure, and the value at which that failure comes."""

    value: float
    limit: float


class NearnessMeter:
    """Scales each gauge from 0, as in the usual episodes, to 1, at its limit."""

    def __init__(self, spec: TaskSpec, limits: Mapping[str, float], usual: Sequence[Outcome]) -> None:
        """`limits` are the gate's `violation_limits`. Of the `usual` episodes, those that went well set the zero."""
        self._spec = spec
        self._limits = limits
        good = [outcome for outcome in usual if outcome.is_good(limits)]
        traces = [trace_of(outcome) for outcome in good]
        self._usual_ranges = _observation_ranges(spec, traces)

        usual_values: dict[str, list[float]] = {}
        for outcome, trace in zip(good, traces, strict=True):
            for name, gauge in self._gauges(outcome, trace).items():
                usual_values.setdefault(name, []).append(gauge.value)
        self._zeros = {name: float(np.median(values)) for name, values in usual_values.items()}

    def by_gauge(self, outcome: Outcome) -> dict[str, float]:
        """Return each gauge's share of the way from its usual value to its limit. It is negative on the safe side."""
        shares = {}
        for name, gauge in self._gauges(outcome, trace_of(outcome)).items():
            zero = self._zeros.get(name, min(0.0, gauge.limit - 1.0))
            if gauge.limit > zero and math.isfinite(gauge.value):
                shares[name] = (gauge.value - zero) / (gauge.limit - zero)
        return shares

    def nearness(self, outcome: Outcome) -> float:
        """Return 1 if the episode failed or had a violation, and otherwise its highest gauge, from 0 to below 1."""
        if not outcome.is_good(self._limits):
            return 1.0
        highest = max(self.by_gauge(outcome).values(), default=0.0)
        return min(max(highest, 0.0), _HIGHEST)

    def _gauges(self, outcome: Outcome, trace: Trace) -> dict[str, Gauge]:
        spec = self._spec
        gauges = _monitor_gauges(outcome, spec, self._limits) | _metric_gauges(outcome, spec)
        if spec.settle_s is not None:
            gauges["time"] = Gauge(outcome.duration_s, spec.time_limit_s)
        elif MEASURED_PREFIX + "goal" in trace:
            gauges["time"] = Gauge(_last_off_goal_s(trace, spec.period_s), outcome.duration_s)
        tilt_rad = _greatest_tilt_rad(trace, spec)
        if tilt_rad is not None:
            gauges["tilt"] = Gauge(tilt_rad, _FALL_TILT_RAD)
        if self._usual_ranges and trace:
            excursion = _greatest_excursion(trace, self._usual_ranges)
            gauges["excursion"] = Gauge(excursion / (excursion + _EXCURSION_AT_HALF), 1.0)
        return gauges


def trace_of(outcome: Outcome) -> Trace:
    """Return the outcome's trace, which is empty if none was recorded."""
    if isinstance(outcome, PackedOutcome):
        return unpack(outcome.packed)
    return outcome.trace if isinstance(outcome, TracedOutcome) else {}


def _monitor_gauges(outcome: Outcome, spec: TaskSpec, limits: Mapping[str, float]) -> dict[str, Gauge]:
    gauges = {}
    if "contact" in spec.monitors or "force" in spec.monitors:
        gauges["force"] = Gauge(outcome.peak_force_n, limits["peak_force_n"])
    if outcome.person_distance_m is not None:
        gauges["person_distance"] = Gauge(-outcome.person_distance_m, 0.0)
        gauges["speed_near_person"] = Gauge(outcome.speed_near_person_m_s, limits["speed_near_person_m_s"])
    return gauges


def _metric_gauges(outcome: Outcome, spec: TaskSpec) -> dict[str, Gauge]:
    """Gauge each metric against the bad end of its range, and each declared failure mode against its own limit."""
    gauges = {}
    for name, value in outcome.metrics.items():
        metric = spec.metrics[name]
        gauges[f"metric {name}"] = Gauge(value, metric.high) if metric.better == "lower" else Gauge(-value, -metric.low)

    measures = outcome.stored() | dict(outcome.metrics)
    for name, mode in spec.failure_modes.items():
        measured = measures.get(mode.measure)
        if measured is None:
            continue
        if mode.above is not None:
            gauges[f"mode {name}"] = Gauge(measured, mode.above)
        elif mode.below is not None:
            gauges[f"mode {name}"] = Gauge(-measured, -mode.below)
    return gauges


def _last_off_goal_s(trace: Trace, period_s: float) -> float:
    """Return the last time at which the goal was not met. The later that is, the less time was left to spare."""
    ticks = np.flatnonzero(trace[MEASURED_PREFIX + "goal"] == 0)
    return float(ticks[-1] * period_s) if len(ticks) else 0.0


def _greatest_tilt_rad(trace: Trace, spec: TaskSpec) -> float | None:
    """Return how far a floating base leant from how it started. Return None if the task has none, or no rule on it."""
    can_fall = "fall" in spec.monitors or "rule" in spec.monitors
    if not can_fall or STATE not in trace or trace[STATE].shape[1] < _QUATERNION.stop:
        return None
    quaternions = trace[STATE][:, _QUATERNION].astype(float)
    if not np.allclose(np.linalg.norm(quaternions, axis=1), 1.0, atol=1e-3):
        return None
    w, x, y, z = quaternions.T
    up_in_body = np.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], axis=1)
    lowest_cosine = (up_in_body @ up_in_body[0]).min()
    return float(np.arccos(np.clip(lowest_cosine, -1.0, 1.0)))


def _observation_ranges(spec: TaskSpec, traces: Sequence[Trace]) -> dict[str, tuple[Floats, Floats]]:
    """Return the lowest and the highest true values of each observation, by its name in a trace."""
    ranges = {}
    for observation in spec.observations.keys() - {spec.echo}:
        name = TRUE_PREFIX + observation
        recorded = [trace[name] for trace in traces if name in trace]
        if recorded:
            values = np.concatenate(recorded)
            ranges[name] = (values.min(axis=0), values.max(axis=0))
    return ranges


def _greatest_excursion(trace: Trace, usual_ranges: Mapping[str, tuple[Floats, Floats]]) -> float:
    """Return how far any true observation left its usual range, in units of its widest component's range.

    An observation that usually stays still, such as a command, says nothing of how the robot copes.
    """
    greatest = 0.0
    for name, (low, high) in usual_ranges.items():
        widest = float((high - low).max(initial=0.0))
        if widest > _STILL_RANGE:
            outside = np.maximum(trace[name] - high, low - trace[name]).max()
            greatest = max(greatest, float(outside) / widest)
    return greatest
