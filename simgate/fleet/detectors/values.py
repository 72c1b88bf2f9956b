"""Values that one signal should not show: frozen, at a limit, or spiking."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

import numpy as np

from simgate.arrays import Floats
from simgate.fleet.detectors.base import GRIPPERS, Detector, Finding, Names, Positive, trace
from simgate.fleet.logs.recording import Signal, Stretch
from simgate.stats.series import lasting, quantile, quantum, scatter, span, white_noise

_AROUND = 12
"""The samples on each side of a flat run that tell how the signal behaves there."""


class Frozen(Detector):
    """A sensor repeats one value exactly, and either jumps to catch up afterwards or is never that quiet.

    A joint at rest, an encoder between two counts and a value clipped at the end of its range are none of those.
    """

    min_s: Positive = 0.2

    def scan(self, stretch: Stretch) -> Iterator[Finding]:
        for signal in self.watched(stretch, "position", "force", "sensor"):
            time_s, values = signal.time_s, signal.values
            same = values[1:] == values[:-1]
            if not same.any() or signal.channel.name.endswith(".vel"):
                continue
            sessions = stretch.sessions(time_s)
            flat = lasting(same & (np.diff(sessions) == 0), time_s[1:], self.min_s - quantile(np.diff(time_s), 0.5), 4)
            if not flat:
                continue
            step, reach, ends = quantum(values), span(values), (0.0, values.min(), values.max())
            repeats = (same.sum() - sum(last - first + 1 for first, last in flat)) / len(same)
            for first, last in ((first, last + 1) for first, last in flat):
                before, after = values[max(first - _AROUND, 0) : first + 1], values[last + 1 : last + 2 + _AROUND]
                after = after[sessions[last + 1 : last + 2 + _AROUND] == sessions[last]]
                noisy = repeats < 0.02 and _noisy(before, step) and (len(after) < 4 or _noisy(after, step))
                if noisy and values[first] not in ends:
                    sign = "though it is never that quiet"
                elif _catches_up(values[last], before, after, step, reach) and values[first] not in ends[noisy:]:
                    sign = f"and then jumped by {after[0] - values[last]:.3g}"
                else:
                    continue
                window = time_s[first], time_s[last]
                text = f"{signal.channel} stood at {values[first]:.6g} for {window[1] - window[0]:.3g} s, {sign}"
                measures = {"dropout_s": window[1] - window[0]}
                yield Finding("sensor_frozen", signal.channel, *window, text, measures, trace(time_s, values, *window))


def _noisy(values: Floats, step: float) -> bool:
    bends = np.diff(values, 2)
    if len(bends) < 6 or not np.diff(values).all():
        return False
    return bool((bends[1:] * bends[:-1] < 0).mean() > 0.3 and np.median(np.abs(bends)) > 3 * step)


def _catches_up(held: float, before: Floats, after: Floats, step: float, reach: float) -> bool:
    """A signal that only moves in jumps, as a switch does, never catches up."""
    if len(after) < 4 or np.count_nonzero(np.diff(before[-6:])) + np.count_nonzero(np.diff(after[:6])) < 6:
        return False
    pace = max(np.abs(np.diff(after[:5])).max(), np.abs(np.diff(before[-4:])).max(initial=0.0))
    return bool(abs(after[0] - held) > max(3 * pace, 8 * step, 0.005 * reach))


class Saturation(Detector):
    """A joint's effort stays at its limit. Where no limit is set, that is a flat top at the highest effort logged."""

    ignore: Names = GRIPPERS
    min_s: Positive = 0.1
    limits: dict[str, Positive] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By joint, or by a pattern of joints, in the log's unit."""

    def scan(self, stretch: Stretch) -> Iterator[Finding]:
        for signal in self.watched(stretch, "effort"):
            size, name = np.abs(signal.values), signal.channel.name.lower()
            stated = next((limit for joint, limit in self.limits.items() if fnmatchcase(name, joint.lower())), None)
            top, noise = stated or size.max(), white_noise(signal.values)
            at_top = size >= top - max(0.02 * top if stated else 0.0, min(7 * noise, 0.1 * top))
            if not stated and (at_top.mean() > 0.2 or top < 1.25 * quantile(size[~at_top], 0.95)):
                continue  # Holding a load looks like this too.
            for first, last in lasting(at_top, signal.time_s, self.min_s, 4):
                run, window = size[first : last + 1], (signal.time_s[first], signal.time_s[last])
                clipped = (run == top).mean() > 0.6 and noise > 0
                if stated or clipped or _level(run, noise):
                    limit = (
                        f"its limit of {top:.4g}" if stated else f"{np.median(run):.4g}, the most that it ever gave,"
                    )
                    text = f"{signal.channel} stayed at {limit} for {window[1] - window[0]:.3g} s"
                    seen = trace(signal.time_s, signal.values, *window)
                    supports = not (stated or clipped)
                    yield Finding("saturation", signal.channel, *window, text, trace=seen, supports=supports)


def _level(run: Floats, noise: float) -> bool:
    return scatter(run) <= 1.5 * noise


class ForceSpike(Detector):
    """A force leaves its usual level by far more than it usually does."""

    min_n: Positive = 20.0
    times_usual: Positive = 3.0
    """Usual is the departure that 95% of the samples stay within."""
    limit_n: Positive | None = None
    """A force of this size is a spike, however usual it is."""

    def scan(self, stretch: Stretch) -> Iterator[Finding]:
        sensors: dict[tuple[str, str], list[Signal]] = defaultdict(list)
        for signal in self.watched(stretch, "force"):
            sensors[signal.channel.name, signal.channel.topic].append(signal)
        for axes in sensors.values():
            lead = max(axes, key=lambda axis: len(axis.values))
            time_s, forces = lead.time_s, [np.interp(lead.time_s, axis.time_s, axis.values) for axis in axes]
            departure = np.sqrt(sum((force - quantile(force, 0.5)) ** 2 for force in forces))
            size = np.sqrt(sum(force**2 for force in forces))
            limit_n = max(self.min_n, self.times_usual * quantile(departure, 0.95))
            for first, last in lasting((departure > limit_n) | (size >= (self.limit_n or np.inf)), time_s, 0.0):
                peak = first + int(departure[first : last + 1].argmax())
                text = (
                    f"{lead.channel} reached {size[peak]:.4g} N, {departure[peak]:.4g} N from its usual level "
                    f"(limit {limit_n:.3g} N{f', or {self.limit_n:g} N in all' if self.limit_n else ''})"
                )
                window = time_s[first], time_s[last]
                seen = trace(time_s, size, *window)
                yield Finding("force_spike", lead.channel, *window, text, {"force_n": size[peak]}, seen)
