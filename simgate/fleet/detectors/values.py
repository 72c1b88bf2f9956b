"""Values that one signal should not show: frozen, at a limit, or spiking."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

import numpy as np

from simgate.arrays import Floats
from simgate.fleet.detectors.base import GRIPPERS, Detector, Finding, Names, Positive, trace
from simgate.fleet.logs.motion import pairs
from simgate.fleet.logs.recording import Channel, RecordingWindow, Signal
from simgate.stats.series import lasting, quantile, quantum, scatter, span, white_noise
from simgate.workspace.registration import register_detector

_AROUND = 12
"""The samples on each side of a flat run that tell how the signal behaves there."""


@register_detector
class Frozen(Detector):
    """A sensor repeats one value exactly, and either jumps to catch up afterwards or is never that quiet.

    A joint at rest, an encoder between two counts and a value clipped at the end of its range are none of those.
    """

    name = "frozen"
    min_s: Positive = 0.2

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        commands = {position: command for command, position in pairs(stretch.recording.channels)}
        for signal in self.watched(stretch, "position", "force", "sensor"):
            if not signal.channel.name.endswith(".vel"):
                yield from self._scan(stretch, signal, commands.get(signal.channel))

    def _scan(self, stretch: RecordingWindow, signal: Signal, commanded: Channel | None) -> list[Finding]:
        time_s, values, steps_s = signal.time_s, signal.values, np.diff(signal.time_s)
        same, period_s = values[1:] == values[:-1], quantile(steps_s, 0.9)
        timely = (steps_s < 2.5 * period_s) & (np.diff(stretch.sessions(time_s)) == 0)
        if not (flat := lasting(same & timely, time_s[1:], self.min_s - period_s, 4)):
            return []
        lengths = np.array([last - first + 2 for first, last in flat], dtype=float)
        if (
            len(flat) > 10
            and lengths.sum() > len(values) / 2
            and quantile(lengths, 0.7) < 1.25 * quantile(lengths, 0.2)
        ):
            return []  # It comes more slowly than the table's rows, which repeat it.
        step, ends = quantum(values), (0.0, values.min(), values.max())
        least_jump = max(3 * quantile(np.abs(np.diff(values))[~same], 0.5), 0.005 * span(values))
        lively = (same.sum() - sum(last - first + 1 for first, last in flat)) / len(same) < 0.02
        command, quiet, jumped = stretch.signal(commanded) if commanded else None, [], []
        for first, last in ((first, last + 1) for first, last in flat):
            before, after = values[max(first - _AROUND, 0) : first + 1], values[last + 1 : last + 2 + _AROUND]
            after = after[np.logical_and.accumulate(timely[last : last + len(after)])]
            clipped, window = values[first] in ends, (time_s[first], time_s[last])
            if lively and not clipped and _noisy(before, step) and (len(after) < 4 or _noisy(after, step)):
                quiet.append(_frozen(signal, values[first], window, "though it is never that quiet"))
            elif clipped and signal.channel.role != "position":
                continue
            elif _catches_up(values[last], before, after, step, least_jump) and not _just_told(command, *window):
                jumped.append(
                    _frozen(signal, values[first], window, f"and then jumped by {after[0] - values[last]:.3g}")
                )
        habit = len(jumped) > max(len(flat) / 3, 10) and not lively
        return quiet if habit else quiet + jumped


def _frozen(signal: Signal, value: float, window: tuple[float, float], sign: str) -> Finding:
    held_s, seen = window[1] - window[0], trace(signal.time_s, signal.values, *window)
    text = f"{signal.channel} stood at {value:.6g} for {held_s:.3g} s, {sign}"
    return Finding("sensor_frozen", signal.channel, *window, text, {"dropout_s": held_s}, seen)


def _just_told(command: Signal | None, start_s: float, end_s: float) -> bool:
    """Whether the command stood still too, until a moment ago. A quick servo then jumps, and has not frozen."""
    if command is None:
        return False
    first, recent, last = np.searchsorted(command.time_s, (start_s - 0.05, max(end_s - 0.25, start_s), end_s + 0.05))
    earlier, whole = command.values[max(first - 1, 0) : recent], command.values[max(first - 1, 0) : last]
    return bool(len(earlier) and np.ptp(earlier) <= 0.02 * np.ptp(whole))


def _noisy(values: Floats, step: float) -> bool:
    bends = np.diff(values, 3)
    if len(bends) < 6 or not np.diff(values).all():
        return False
    return bool((bends[1:] * bends[:-1] < 0).mean() > 0.3 and np.median(np.abs(bends)) > 5 * step)


def _catches_up(held: float, before: Floats, after: Floats, step: float, least: float) -> bool:
    """`least` is more than the signal's usual step, so one that only moves in jumps, as a switch does, never does."""
    if len(after) < 4:
        return False
    into, jump, out = np.abs(np.diff(before[-4:])), abs(after[0] - held), np.abs(np.diff(after[:5])).max()
    if len(into) == 3 and into.min() > max(4 * step, 0.5 * into.max()):  # It stopped dead, at speed.
        return bool(jump > max(1.5 * out, 4 * step))
    return bool(jump > max(3 * out, 3 * into.max(initial=0.0), 8 * step, least))


@register_detector
class Saturation(Detector):
    """A joint's effort stays at its limit. Where no limit is set, that is a flat top at the highest effort logged."""

    name = "saturation"
    ignore: Names = GRIPPERS
    min_s: Positive = 0.1
    limits: dict[str, Positive] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By joint, or by a pattern of joints, in the log's unit."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for signal in self.watched(stretch, "effort"):
            size, name = np.abs(signal.values), signal.channel.name.lower()
            stated = next((limit for joint, limit in self.limits.items() if fnmatchcase(name, joint.lower())), None)
            top, noise = stated or size.max(), white_noise(signal.values)
            at_top = size >= top - max(0.02 * top if stated else 0.0, min(7 * noise, 0.1 * top))
            height = top / max(quantile(size[~at_top], 0.95), 1e-300)
            if not stated and (at_top.mean() > 0.2 or height < 1.1):
                continue  # Holding a load looks like this too.
            varies = noise > 3 * quantum(signal.values)
            for first, last in lasting(at_top, signal.time_s, self.min_s, 4):
                run, window = size[first : last + 1], (signal.time_s[first], signal.time_s[last])
                clipped = varies and (run == top).sum() >= max(4, len(run) / 2)
                if stated or clipped or (height > 1.5 and scatter(run) <= 1.5 * noise):
                    limit = f"its limit of {top:.4g}" if stated else f"{np.median(run):.4g}, the most that it gave,"
                    text = f"{signal.channel} stayed at {limit} for {window[1] - window[0]:.3g} s"
                    seen = trace(signal.time_s, signal.values, *window)
                    yield Finding("saturation", signal.channel, *window, text, trace=seen)


@register_detector
class ForceSpike(Detector):
    """A force leaves its usual level by far more than it usually does."""

    name = "force_spike"
    min_n: Positive = 20.0
    times_usual: Positive = 3.0
    """Usual is the departure that 95% of the samples stay within."""
    limit_n: Positive | None = None
    """A force of this size is a spike, however usual it is."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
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
