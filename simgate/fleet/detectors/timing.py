"""Samples that are missing or late."""

from collections.abc import Iterator

import numpy as np

from simgate.fleet.detectors.base import MEASURED, Detector, Finding, Positive, trace
from simgate.fleet.logs.recording import RecordingWindow, Signal
from simgate.stats.series import lasting, quantile, scatter
from simgate.workspace.registration import register_detector


class _Gaps(Detector):
    min_s: Positive = 0.1
    periods: Positive = 3.5
    """A gap is longer than this many of the signal's usual intervals. For an irregular signal, three times as many."""

    def gaps(self, stretch: RecordingWindow, others_went_on: bool) -> Iterator[tuple[Signal, float, float, float]]:
        """The signal, the samples on either side of the gap, and the usual interval."""
        clocks: list[np.ndarray] = []
        for signal in self.watched(stretch, *MEASURED):
            time_s, beats_s = signal.time_s, stretch.beats_s
            if len(time_s) < 10 or any(np.array_equal(time_s, seen) for seen in clocks):
                continue
            clocks = [time_s, *clocks[:7]]
            steps = np.diff(time_s)
            usual_s, slow_s = quantile(steps, 0.5), quantile(steps, 0.9)
            longest_s = max(self.min_s, self.periods * slow_s * (3 if slow_s > 2 * usual_s else 1))
            ends_s = np.append(time_s[1:], beats_s[-1])
            for index in np.flatnonzero(ends_s - time_s > longest_s):
                start_s, end_s = time_s[index], ends_s[index]
                resumes_s = stretch.resumes_s[np.searchsorted(stretch.resumes_s, start_s) :][:1]
                stops = index == len(steps) or bool((resumes_s <= end_s).any())
                if stops:  # The signal ends before the recording does. Recorders stop their topics one by one.
                    end_s = beats_s[np.searchsorted(beats_s, min([end_s + 1e-7, *resumes_s])) - 1]
                    if end_s - start_s < max(longest_s, 2.0):
                        continue
                inside_s = beats_s[slice(*np.searchsorted(beats_s, (start_s, end_s)))]
                silence_s = np.diff(inside_s, append=end_s).max()
                if (silence_s < 0.8 * (end_s - start_s - usual_s)) == others_went_on:
                    yield signal, start_s, end_s, usual_s


@register_detector
class Dropout(_Gaps):
    """A sensor gives no value, while the recording goes on."""

    name = "dropout"

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for signal, start_s, end_s, usual_s in self.gaps(stretch, others_went_on=True):
            lost_s = end_s - start_s - usual_s
            text = f"{signal.channel} gave no value for {lost_s:.3g} s, where it gives one each {usual_s:.3g} s"
            seen = trace(signal.time_s, signal.values, start_s, end_s)
            yield Finding("sensor_dropout", signal.channel, start_s, end_s, text, {"dropout_s": lost_s}, seen)


@register_detector
class TimingGap(_Gaps):
    """Nothing at all is logged, for less than a pause."""

    name = "timing_gap"

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for signal, start_s, end_s, usual_s in self.gaps(stretch, others_went_on=False):
            text = f"nothing was logged for {end_s - start_s:.3g} s, where a sample comes each {usual_s:.3g} s"
            seen = trace(signal.time_s, signal.values, start_s, end_s)
            yield Finding("timing_gap", signal.channel, start_s, end_s, text, {"dropout_s": end_s - start_s}, seen)


@register_detector
class LatencySpike(Detector):
    """A latency rises above its usual value. In a bag, that is the time from a message's stamp to its arrival."""

    name = "latency_spike"
    min_s: Positive = 0.05
    deviations: Positive = 10.0

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for signal in self.watched(stretch, "latency"):
            usual_s = quantile(signal.values, 0.5)
            excess_s = signal.values - usual_s
            tail_s = quantile(excess_s, 0.9) / 1.28  # Latencies lean to the long side.
            limit_s = max(self.min_s, self.deviations * min(max(scatter(excess_s), tail_s), 3 * scatter(excess_s)))
            for first, last in lasting(excess_s > limit_s, signal.time_s, 0.0):
                peak_s, window = excess_s[first : last + 1].max(), (signal.time_s[first], signal.time_s[last])
                text = (
                    f"{signal.channel} rose {peak_s * 1e3:.0f} ms above its usual value (limit {limit_s * 1e3:.0f} ms)"
                )
                whole_s = peak_s + (usual_s if 0 < usual_s < 5 else 0)  # Otherwise the two clocks differ.
                seen = trace(signal.time_s, excess_s, *window)
                yield Finding("latency", signal.channel, *window, text, {"latency_s": whole_s}, seen)
