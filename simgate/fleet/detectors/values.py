"""Detectors of values that a signal should not show: frozen, at a limit, or spiking."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

import numpy as np

from simgate.arrays import Floats
from simgate.fleet.detectors.base import GRIPPERS, Detector, Finding, Names, Positive, trace_around
from simgate.fleet.logs.motion import commands_by_position
from simgate.fleet.logs.recording import Channel, RecordingWindow, Signal
from simgate.stats.signals import lasting_runs, quantile, robust_range, robust_std, smallest_step, white_noise_std
from simgate.workspace.registration import register_detector

_CONTEXT_SAMPLES = 12
"""This many samples on each side of a flat run tell how the signal behaves there."""
_MIN_RUN = 4
"""The fewest samples in a row that count as frozen or saturated."""
_DEADBAND_COUNTS = 40
"""A coarse joint at rest, such as a finger, may start with a jump of this many counts of its encoder."""
_FINGER_LAG_S = 0.6
"""A finger may take this long to answer its command."""


@register_detector
class Frozen(Detector):
    """Finds a sensor that repeats one value exactly, and either jumps to catch up afterwards or is never that quiet.

    A joint at rest, an encoder between two counts and a value clipped at the end of its range do neither. A
    signal that updates more slowly than the table's rows is judged by its own updates.
    """

    name = "frozen"
    min_s: Positive = 0.2

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        commands = commands_by_position(stretch.recording)
        for signal in self.watched(stretch, "position", "force", "sensor"):
            if not signal.channel.name.endswith(".vel"):
                yield from self._scan_signal(stretch, signal, commands.get(signal.channel))

    def _scan_signal(self, stretch: RecordingWindow, signal: Signal, command_channel: Channel | None) -> list[Finding]:
        time_s = signal.time_s
        values = signal.values
        # These masks, and so the flat runs, are over the steps from one sample to the next.
        intervals_s = np.diff(time_s)
        period_s = quantile(intervals_s, 0.9)
        repeats = values[1:] == values[:-1]
        unbroken = (intervals_s < 2.5 * period_s) & (np.diff(stretch.sessions(time_s)) == 0)
        flat_runs = lasting_runs(repeats & unbroken, time_s[1:], self.min_s - period_s, _MIN_RUN)
        if _is_slower_than_rows(flat_runs, len(values)):
            usual_length = np.median([last - first + 2 for first, last in flat_runs])
            flat_runs = [(first, last) for first, last in flat_runs if last - first + 2 > _MIN_RUN * usual_length]
        if not flat_runs:
            return []

        resolution = smallest_step(values)
        range_ends = (0.0, values.min(), values.max())
        usual_step = quantile(np.abs(np.diff(values))[~repeats], 0.5)
        least_jump = max(3 * usual_step, 0.005 * robust_range(values))
        other_repeats = repeats.sum() - sum(last - first + 1 for first, last in flat_runs)
        rarely_repeats = other_repeats / len(repeats) < 0.02
        command = stretch.signal(command_channel) if command_channel else None

        update_rows = _rows_per_update(values, resolution)
        is_coarse = update_rows > 1 or usual_step < 3.5 * resolution
        is_finger = any(fnmatchcase(signal.channel.name.lower(), pattern) for pattern in GRIPPERS)

        too_quiet = []
        jumped = []
        for first, last_step in flat_runs:
            last = last_step + 1
            if last - first < (_MIN_RUN - 1) * update_rows:
                continue
            context = _CONTEXT_SAMPLES * update_rows
            before = values[max(first - context, first % update_rows) : first + 1 : update_rows]
            after = values[last + 1 : last + 2 + context]
            after = after[np.logical_and.accumulate(unbroken[last : last + len(after)])]  # Up to the next gap.
            after = after[::update_rows]
            is_clipped = values[first] in range_ends
            is_told_to_move = _was_told_to_move(command, signal, first, last)
            if is_finger and command and not is_told_to_move:
                continue
            if rarely_repeats and not is_clipped and _is_noisy_around(before, after, resolution):
                too_quiet.append(_frozen_finding(signal, first, last, "though it is never that quiet"))
                continue
            if is_clipped and signal.channel.role != "position":
                continue
            catches_up = _catches_up(values[last], before, after, resolution, least_jump)
            if catches_up and is_coarse and (is_finger or update_rows > 1 or not is_told_to_move):
                catches_up = abs(after[0] - values[last]) > _DEADBAND_COUNTS * resolution
            if catches_up and is_finger:  # A finger also jumps as it leaves a part or its end stop.
                at_end_stop = is_clipped or after[0] in range_ends
                catches_up = not at_end_stop and abs(after[0] - values[last]) > 0.3 * robust_range(values)
            if catches_up and not _was_just_commanded(command, time_s[first], time_s[last]):
                jump = after[0] - values[last]
                jumped.append(_frozen_finding(signal, first, last, f"and then jumped by {jump:.3g}"))
            elif is_finger and command:
                too_quiet += _ignored_command(command, signal, first, last)
        usually_jumps = len(jumped) > max(len(flat_runs) / 3, 10) and not rarely_repeats
        return too_quiet if usually_jumps else too_quiet + jumped


def _is_slower_than_rows(flat_runs: list[tuple[int, int]], samples: int) -> bool:
    """Return whether the signal only updates more slowly than the table's rows, which repeat it.

    It then has many flat runs of about one length, which make up most of its samples.
    """
    lengths = np.array([last - first + 2 for first, last in flat_runs], dtype=float)
    if len(flat_runs) <= 10 or lengths.sum() <= samples / 2:
        return False
    return quantile(lengths, 0.7) < 1.25 * quantile(lengths, 0.2)


def _rows_per_update(values: Floats, resolution: float) -> int:
    """Return how many rows a moving signal keeps each value for. Steps of one count may be noise, and are left out."""
    steps = np.abs(np.diff(values))
    moves = np.flatnonzero(steps > 1.5 * resolution)
    if len(moves) < 4 or (steps == 0).mean() < 0.4:
        return 1
    rows_between = np.diff(moves)
    if (rows_between == 1).mean() > 0.25:
        return 1
    return min(int(np.quantile(rows_between, 0.4, method="higher")), _CONTEXT_SAMPLES)


def _was_told_to_move(command: Signal | None, signal: Signal, first: int, last: int) -> bool:
    """Return whether the command changed during a flat run."""
    if command is None:
        return False
    start, end = np.searchsorted(command.time_s, (signal.time_s[first], signal.time_s[last]))
    return bool(np.diff(command.values[start:end]).any())


def _ignored_command(command: Signal, signal: Signal, first: int, last: int) -> list[Finding]:
    """Return a finding if the command went well above and below a flat run. A part in the grasp blocks only one way."""
    start, end = np.searchsorted(command.time_s, (signal.time_s[first], signal.time_s[last] - _FINGER_LAG_S))
    if end <= start:
        return []
    asked = command.values[start:end] - signal.values[first]
    count = smallest_step(np.unique(signal.values))  # A finger with a deadband never steps by a single count.
    margin = max(0.15 * robust_range(command.values), _DEADBAND_COUNTS * count)
    if asked.max() < margin or asked.min() > -margin:
        return []
    # That means something only if the two are on one scale, so that the finger is near its command at other times.
    error = np.abs(signal.values - np.interp(signal.time_s, command.time_s, command.values))
    if quantile(np.delete(error, slice(first, last + 1)), 0.5) >= margin / 2:
        return []
    # Until the command left, the finger may only have been resting.
    left_at = np.searchsorted(signal.time_s, command.time_s[start + np.argmax(np.abs(asked) >= margin)])
    return [_frozen_finding(signal, int(left_at), last, "though its command moved both ways")]


def _frozen_finding(signal: Signal, first: int, last: int, symptom: str) -> Finding:
    start_s = signal.time_s[first]
    end_s = signal.time_s[last]
    frozen_s = end_s - start_s
    text = f"{signal.channel} stood at {signal.values[first]:.6g} for {frozen_s:.3g} s, {symptom}"
    trace = trace_around(signal.time_s, signal.values, start_s, end_s)
    return Finding("sensor_frozen", signal.channel, start_s, end_s, text, {"dropout_s": frozen_s}, trace)


def _was_just_commanded(command: Signal | None, start_s: float, end_s: float) -> bool:
    """Return whether the command stood still too, until a moment ago. A quick servo then jumps, and has not frozen."""
    if command is None:
        return False
    moment_ago_s = max(end_s - 0.25, start_s)
    first, moment_ago, end = np.searchsorted(command.time_s, (start_s - 0.05, moment_ago_s, end_s + 0.05))
    first = max(first - 1, 0)  # The command that applied when the run began.
    earlier = command.values[first:moment_ago]
    throughout = command.values[first:end]
    return bool(len(earlier) and np.ptp(earlier) <= 0.02 * np.ptp(throughout))


def _is_noisy_around(before: Floats, after: Floats, resolution: float) -> bool:
    """Return whether the signal is noisy before a flat run and, if it goes on, after it too."""
    return _is_noisy(before, resolution) and (len(after) < 4 or _is_noisy(after, resolution))


def _is_noisy(values: Floats, resolution: float) -> bool:
    """Return whether the values never repeat, and their third differences are large and often change sign."""
    third_differences = np.diff(values, 3)
    if len(third_differences) < 6 or not np.diff(values).all():
        return False
    changes_sign = third_differences[1:] * third_differences[:-1] < 0
    return bool(changes_sign.mean() > 0.3 and np.median(np.abs(third_differences)) > 5 * resolution)


def _catches_up(flat_value: float, before: Floats, after: Floats, resolution: float, least_jump: float) -> bool:
    """Return whether the signal leaves a flat run with a jump that is much larger than its steps around there.

    `least_jump` is more than the signal's usual step, so a signal that only moves in jumps, as a switch does, never
    catches up.
    """
    if len(after) < 4:
        return False
    steps_before = np.abs(np.diff(before[-4:]))
    jump = abs(after[0] - flat_value)
    largest_step_after = np.abs(np.diff(after[:5])).max()
    stopped_at_speed = len(steps_before) == 3 and steps_before.min() > max(4 * resolution, 0.5 * steps_before.max())
    if stopped_at_speed:
        return bool(jump > max(1.5 * largest_step_after, 4 * resolution))
    return bool(jump > max(3 * largest_step_after, 3 * steps_before.max(initial=0.0), 8 * resolution, least_jump))


@register_detector
class Saturation(Detector):
    """Finds a joint whose effort stays at its limit. With no stated limit, that is a flat top at its highest effort."""

    name = "saturation"
    ignore: Names = GRIPPERS
    min_s: Positive = 0.1
    limits: dict[str, Positive] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The limit of each joint, or of each pattern of joints, in the log's unit."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for signal in self.watched(stretch, "effort"):
            yield from self._scan_signal(signal)

    def _scan_signal(self, signal: Signal) -> Iterator[Finding]:
        effort = np.abs(signal.values)
        stated_limit = self._stated_limit(signal.channel.name)
        top = stated_limit or effort.max()
        noise = white_noise_std(signal.values)
        tolerance = min(7 * noise, 0.1 * top)
        if stated_limit:
            tolerance = max(0.02 * top, tolerance)
        at_top = effort >= top - tolerance
        top_over_rest = top / max(quantile(effort[~at_top], 0.95), 1e-300)
        if not stated_limit and (at_top.mean() > 0.2 or top_over_rest < 1.1):
            return  # Carrying a load looks like this too.

        is_noisy = noise > 3 * smallest_step(signal.values)
        for first, last in lasting_runs(at_top, signal.time_s, self.min_s, _MIN_RUN):
            run = effort[first : last + 1]
            is_clipped = is_noisy and (run == top).sum() >= max(_MIN_RUN, len(run) / 2)
            if stated_limit:
                level = f"its limit of {top:.4g}"
            elif is_clipped or (top_over_rest > 1.5 and robust_std(run) <= 1.5 * noise):
                level = f"{np.median(run):.4g}, the most that it gave,"
            else:
                continue
            start_s = signal.time_s[first]
            end_s = signal.time_s[last]
            text = f"{signal.channel} stayed at {level} for {end_s - start_s:.3g} s"
            trace = trace_around(signal.time_s, signal.values, start_s, end_s)
            yield Finding("saturation", signal.channel, start_s, end_s, text, trace=trace)

    def _stated_limit(self, joint: str) -> float | None:
        for pattern, limit in self.limits.items():
            if fnmatchcase(joint.lower(), pattern.lower()):
                return limit
        return None


@register_detector
class ForceSpike(Detector):
    """Finds a force that leaves its median by far more than it usually does."""

    name = "force_spike"
    min_n: Positive = 20.0
    """The least departure from the median that counts."""
    times_usual: Positive = 3.0
    """A spike is this many times the usual departure, which is the one that 95% of the samples stay within."""
    limit_n: Positive | None = None
    """A force of this size is a spike, however usual it is."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        axes_by_sensor: dict[tuple[str, str], list[Signal]] = defaultdict(list)
        for signal in self.watched(stretch, "force"):
            axes_by_sensor[signal.channel.name, signal.channel.topic].append(signal)
        for axes in axes_by_sensor.values():
            yield from self._scan_sensor(axes)

    def _scan_sensor(self, axes: list[Signal]) -> Iterator[Finding]:
        densest = max(axes, key=lambda axis: len(axis.values))
        time_s = densest.time_s
        forces_n = [np.interp(time_s, axis.time_s, axis.values) for axis in axes]
        magnitude_n = np.sqrt(sum(force**2 for force in forces_n))
        departure_n = np.sqrt(sum((force - quantile(force, 0.5)) ** 2 for force in forces_n))
        max_departure_n = max(self.min_n, self.times_usual * quantile(departure_n, 0.95))
        is_spike = (departure_n > max_departure_n) | (magnitude_n >= (self.limit_n or np.inf))
        limits = f"limit {max_departure_n:.3g} N"
        if self.limit_n:
            limits += f", or {self.limit_n:g} N in all"
        for first, last in lasting_runs(is_spike, time_s, 0.0):
            start_s = time_s[first]
            end_s = time_s[last]
            peak = first + int(departure_n[first : last + 1].argmax())
            text = (
                f"{densest.channel} reached {magnitude_n[peak]:.4g} N, "
                f"{departure_n[peak]:.4g} N from its usual level ({limits})"
            )
            trace = trace_around(time_s, magnitude_n, start_s, end_s)
            yield Finding("force_spike", densest.channel, start_s, end_s, text, {"force_n": magnitude_n[peak]}, trace)
