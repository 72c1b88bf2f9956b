"""Detectors of samples that are missing or late."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Floats
from simgate.fleet.detectors.base import Detector, Finding, Positive, trace_around
from simgate.fleet.logs.recording import TOLERANCE_S, RecordingWindow, Role, Signal
from simgate.stats.signals import lasting_runs, quantile, robust_std
from simgate.workspace.registration import register_detector

_MEASURED_ROLES: tuple[Role, ...] = ("position", "force", "sensor", "effort", "velocity", "policy")
_MIN_SAMPLES = 10
_REMEMBERED_CLOCKS = 8
_SHUTDOWN_S = 2.0
"""Recorders stop their topics one by one, so a signal may end this long before the recording does."""
_NORMAL_90TH_PERCENTILE = 1.28
_SAME_CLOCK_S = 5.0
"""A usual latency that is negative, or this long, is the difference between two clocks."""


@dataclass(frozen=True)
class _Gap:
    """A time in which a signal has no sample. It runs from the sample before to the sample after."""

    signal: Signal
    start_s: float
    end_s: float
    usual_interval_s: float
    others_went_on: bool
    """Whether anything else was logged meanwhile."""

    def finding(self, incident_type: str, text: str, dropout_s: float) -> Finding:
        return Finding(
            incident_type,
            self.signal.channel,
            self.start_s,
            self.end_s,
            text,
            measures={"dropout_s": dropout_s},
            trace=trace_around(self.signal.time_s, self.signal.values, self.start_s, self.end_s),
        )


class _GapDetector(Detector):
    min_s: Positive = 0.1
    periods: Positive = 3.5
    """A gap is longer than this many of the signal's usual intervals. For an irregular signal, three times as many."""

    def _gaps(self, stretch: RecordingWindow) -> Iterator[_Gap]:
        """Yield the gaps in the measured signals. Of the signals that share their times, only the first is examined."""
        clocks: list[Floats] = []
        for signal in self.watched(stretch, *_MEASURED_ROLES):
            if len(signal.time_s) < _MIN_SAMPLES or any(np.array_equal(signal.time_s, clock) for clock in clocks):
                continue
            clocks = [signal.time_s, *clocks][:_REMEMBERED_CLOCKS]
            yield from self._gaps_in(signal, stretch)

    def _gaps_in(self, signal: Signal, stretch: RecordingWindow) -> Iterator[_Gap]:
        logged_s = stretch.logged_times_s
        intervals_s = np.diff(signal.time_s)
        usual_s = quantile(intervals_s, 0.5)
        slow_s = quantile(intervals_s, 0.9)
        limit_s = self.periods * slow_s
        if slow_s > 2 * usual_s:  # The signal is irregular.
            limit_s *= 3
        limit_s = max(self.min_s, limit_s)

        next_times_s = np.append(signal.time_s[1:], logged_s[-1])
        for index in np.flatnonzero(next_times_s - signal.time_s > limit_s):
            start_s = signal.time_s[index]
            end_s = next_times_s[index]
            resume_s = _next_resume_s(stretch, start_s)
            is_last_sample = index == len(intervals_s)
            if is_last_sample or resume_s <= end_s:
                # The signal never comes back, so its gap ends where the recording stops or pauses.
                end_s = logged_s[np.searchsorted(logged_s, min(end_s + TOLERANCE_S, resume_s)) - 1]
                if end_s - start_s < max(limit_s, _SHUTDOWN_S):
                    continue
            first, end = np.searchsorted(logged_s, (start_s, end_s))
            longest_silence_s = np.diff(logged_s[first:end], append=end_s).max()
            others_went_on = longest_silence_s < 0.8 * (end_s - start_s - usual_s)
            yield _Gap(signal, start_s, end_s, usual_interval_s=usual_s, others_went_on=others_went_on)


def _next_resume_s(stretch: RecordingWindow, after_s: float) -> float:
    """Return when logging next resumes after a pause or starts a new episode, or inf if it never does."""
    resumes_s = stretch.resume_times_s
    index = np.searchsorted(resumes_s, after_s)
    return float(resumes_s[index]) if index < len(resumes_s) else np.inf


@register_detector
class Dropout(_GapDetector):
    """Finds a sensor that gives no value while the recording goes on."""

    name = "dropout"

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for gap in self._gaps(stretch):
            if gap.others_went_on:
                usual_s = gap.usual_interval_s
                lost_s = gap.end_s - gap.start_s - usual_s
                text = f"{gap.signal.channel} gave no value for {lost_s:.3g} s, where it gives one each {usual_s:.3g} s"
                yield gap.finding("sensor_dropout", text, dropout_s=lost_s)


@register_detector
class TimingGap(_GapDetector):
    """Finds a time, shorter than a pause, in which nothing at all is logged."""

    name = "timing_gap"

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for gap in self._gaps(stretch):
            if not gap.others_went_on:
                length_s = gap.end_s - gap.start_s
                text = (
                    f"nothing was logged for {length_s:.3g} s, where a sample comes each {gap.usual_interval_s:.3g} s"
                )
                yield gap.finding("timing_gap", text, dropout_s=length_s)


@register_detector
class LatencySpike(Detector):
    """Finds a latency that rises above its median. In a bag, that is the time from a message's stamp to its arrival."""

    name = "latency_spike"
    min_s: Positive = 0.05
    """The least rise that counts."""
    deviations: Positive = 10.0
    """A spike also rises by this many of the latency's standard deviations."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for signal in self.watched(stretch, "latency"):
            usual_s = quantile(signal.values, 0.5)
            excess_s = signal.values - usual_s
            limit_s = max(self.min_s, self.deviations * _upper_deviation(excess_s))
            for first, last in lasting_runs(excess_s > limit_s, signal.time_s, 0.0):
                start_s = signal.time_s[first]
                end_s = signal.time_s[last]
                peak_s = excess_s[first : last + 1].max()
                latency_s = peak_s + usual_s if 0 < usual_s < _SAME_CLOCK_S else peak_s
                peak_ms = peak_s * 1e3
                limit_ms = limit_s * 1e3
                text = f"{signal.channel} rose {peak_ms:.0f} ms above its usual value (limit {limit_ms:.0f} ms)"
                trace = trace_around(signal.time_s, excess_s, start_s, end_s)
                yield Finding("latency", signal.channel, start_s, end_s, text, {"latency_s": latency_s}, trace)


def _upper_deviation(excess_s: Floats) -> float:
    """Estimate a standard deviation for latencies, which lean to the long side. Their tail may at most triple it."""
    from_middle_s = robust_std(excess_s)
    from_tail_s = quantile(excess_s, 0.9) / _NORMAL_90TH_PERCENTILE
    return min(max(from_middle_s, from_tail_s), 3 * from_middle_s)
