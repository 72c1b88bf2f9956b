"""Rule out the candidate causes that a log contradicts on its face, and limit the strength of others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from simgate.arrays import Floats
from simgate.faults.base import DURATION
from simgate.rollout.loop.traces import SENT, TracedOutcome
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.values import Choice, Distribution, LogUniform, Normal, Uniform
from simgate.search.candidate_causes import CandidateCause
from simgate.search.command_delay import DelayedEpisode, DelayMeter
from simgate.search.runner import SearchRunner
from simgate.search.signature import AttemptSignals
from simgate.system.hashing import derive_seed
from simgate.tasks.spec import ACTION, TaskSpec

_ENDING_TICKS = 20
"""A fault may begin in mid-episode, so noise and rounding are measured in a log's last ticks as well."""
_NOISE_ALLOWANCE = 2.5
"""How far the true noise may exceed its estimate from so few ticks."""
_MEDIAN_BEND_OF_UNIT_NOISE = 0.6745 * math.sqrt(6)
_ROUNDING_ALLOWANCE = 1.05
_DELAY_EPISODES = 12
_MEAN_DELAY_SHARE = {"command_latency": 1.0, "jitter": 0.5}
"""The mean delay under each of these faults, as a share of its `seconds`."""


@dataclass(frozen=True)
class QuantityLimit:
    """What a log allows of one quantity of a fault."""

    key: str
    low: float
    high: float
    why: str
    """What the log shows, as a sentence."""


@dataclass(frozen=True)
class LogLimits:
    """What one log allows of the candidate causes. Both mappings are by a cause's name."""

    ruled_out: Mapping[str, str] = field(default_factory=dict)
    limits: Mapping[str, QuantityLimit] = field(default_factory=dict)

    def allows(self, name: str, spec: FaultSpec) -> bool:
        """Return whether the log allows some of the values that `spec` gives to the cause of this name."""
        return name not in self.ruled_out and (name not in self.limits or _overlaps(self.limits[name], spec))


def limits_of_log(
    attempt: AttemptSignals, causes: Sequence[CandidateCause], task: TaskSpec, delay_meter: DelayMeter | None
) -> LogLimits:
    """Return what the log's stalls, noise, rounding and delay say of each cause."""
    limits = _delay_limits(attempt, task, delay_meter) if delay_meter else {}
    for name, values in attempt.signals.items():
        if name in task.observations:
            newest = values[:, -task.reading_width(name) :]
            limits |= _sensor_limits(name, newest, task.period_s)

    ruled_out = {}
    for cause in causes:
        limit = limits.get(cause.name)
        if limit and not _overlaps(limit, cause.spec):
            ruled_out[cause.name] = limit.why
    return LogLimits(ruled_out, limits)


def causes_within(causes: Sequence[CandidateCause], all_limits: Sequence[LogLimits]) -> list[CandidateCause]:
    """Return the causes that some log allows, each cut to the values that those logs allow."""
    allowed = []
    for cause in causes:
        of_logs = [log.limits.get(cause.name) for log in all_limits if log.allows(cause.name, cause.spec)]
        limits = [limit for limit in of_logs if limit]
        if limits and len(limits) == len(of_logs):
            allowed.append(_cut(cause, limits))
        elif of_logs:
            allowed.append(cause)
    return allowed


def calibrate_delay_meter(
    runner: SearchRunner, task: TaskSpec, signal_names: Sequence[str], causes: Sequence[CandidateCause]
) -> DelayMeter | None:
    """Run episodes with known delays. Return None if no delay is a candidate, or such logs cannot show one."""
    delay_causes = [cause for cause in causes if cause.spec.name in _MEAN_DELAY_SHARE]
    observations = [name for name in signal_names if name not in (SENT, task.echo)]
    if not delay_causes or not observations or SENT not in signal_names:
        return None
    longest_s = max(
        cause.spec.values["seconds"].bounds[1] * _MEAN_DELAY_SHARE[cause.spec.name] for cause in delay_causes
    )
    delays_s = np.linspace(0, longest_s, _DELAY_EPISODES).tolist()
    draws = []
    for index, delay_s in enumerate(delays_s):
        latency = FaultSpec("command_latency", ACTION, {"seconds": Choice((delay_s,))})
        draws.append(draw_episode([latency], derive_seed("expand", "delay", index)))

    episodes = []
    for delay_s, outcome in zip(delays_s, runner.run(draws, "signals"), strict=True):
        if isinstance(outcome, TracedOutcome) and len(outcome.trace.get(SENT, ())) > 2:
            episodes.append(DelayedEpisode(outcome.trace, delay_s / task.period_s))
    if len(episodes) < _DELAY_EPISODES // 2:
        return None
    return DelayMeter(episodes, observations, longest_s / task.period_s)


def longest_stall_ticks(values: Floats) -> int:
    """Return for how many ticks in a row, at most, a signal of the shape (ticks, width) repeats its last reading."""
    is_repeat = (np.diff(values, axis=0) == 0).all(axis=1)
    changes = np.flatnonzero(np.concatenate([[True], ~is_repeat, [True]]))
    return int(np.diff(changes).max() - 1)


def noise_level(values: Floats) -> Floats:
    """Return an upper estimate of the white noise on each column. A signal's own bends add to it."""
    return np.asarray(np.median(np.abs(np.diff(values, 2, axis=0)), axis=0) / _MEDIAN_BEND_OF_UNIT_NOISE)


def _sensor_limits(name: str, values: Floats, period_s: float) -> dict[str, QuantityLimit]:
    stall_ticks = longest_stall_ticks(values[:-1])  # The last tick may lie beyond the log's last row.
    if stall_ticks:
        stall_why = f"{name} never keeps a reading for longer than {stall_ticks * period_s:.3g} s."
    else:
        stall_why = f"{name} never repeats a reading."
    # A gap is rounded to whole ticks, and one that lasts to the log's end may have been of any length.
    ends_in_stall = stall_ticks and np.array_equal(values[-1], values[-2])
    longest_gap_s = math.inf if ends_in_stall else (stall_ticks + 1.5) * period_s if stall_ticks else -math.inf

    ending = values[-_ENDING_TICKS:]
    noise = _NOISE_ALLOWANCE * max(np.median(noise_level(part)) for part in (values, ending))
    steps = np.abs(np.diff(ending, axis=0))
    finest_step = _ROUNDING_ALLOWANCE * steps[steps > 0].min(initial=math.inf)
    return {
        f"sensor_dropout on {name}": QuantityLimit("seconds", 0.0, longest_gap_s, stall_why),
        f"sensor_frozen on {name}": QuantityLimit(DURATION, 0.0, longest_gap_s, stall_why),
        f"sensor_noise on {name}": QuantityLimit("std", 0.0, noise, f"The noise on {name} is below {noise:.2g}."),
        f"quantisation on {name}": QuantityLimit(
            "step", 0.0, finest_step, f"{name} moves in steps of less than {finest_step:.2g}."
        ),
    }


def _delay_limits(attempt: AttemptSignals, task: TaskSpec, meter: DelayMeter) -> dict[str, QuantityLimit]:
    bounds = meter.measure(attempt.signals)
    low_s = bounds.low * task.period_s
    high_s = bounds.high * task.period_s
    why = f"The robot responds to its commands after {low_s:.3g} to {high_s:.3g} s."
    return {
        f"{fault} on {ACTION}": QuantityLimit("seconds", low_s / share, high_s / share, why)
        for fault, share in _MEAN_DELAY_SHARE.items()
    }


def _overlaps(limit: QuantityLimit, spec: FaultSpec) -> bool:
    """Return whether the spec's range meets the limit's. A fault with no duration lasts for ever."""
    low, high = spec.values[limit.key].bounds if limit.key in spec.values else (math.inf, math.inf)
    return low <= limit.high and limit.low <= high


def _cut(cause: CandidateCause, limits: Sequence[QuantityLimit]) -> CandidateCause:
    key = limits[0].key
    if key not in cause.spec.values:
        return cause
    lowest = min(limit.low for limit in limits)
    highest = max(limit.high for limit in limits)
    return replace(cause, spec=cause.spec.with_value(key, _truncated(cause.spec.values[key], lowest, highest)))


def _truncated(values: Distribution, lowest: float, highest: float) -> Distribution:
    """Return the distribution without what lies outside these bounds."""
    if isinstance(values, Choice):
        return Choice(tuple(option for option in values.options if lowest <= option <= highest) or values.options)
    assert isinstance(values, Uniform | LogUniform | Normal)
    low, high = values.bounds
    return replace(values, bounds=(max(low, lowest), min(high, highest)))
