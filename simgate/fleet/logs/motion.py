"""Put a joint's command and its measured position side by side, on an even grid of times."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.fleet.logs.recording import TOLERANCE_S, Channel, Recording, RecordingWindow, Signal
from simgate.stats.signals import block_means, quantile, robust_range, true_runs

_MIN_SEGMENT_SAMPLES = 20
_SPEED_SAMPLES = 3
"""A speed is measured over this many samples."""


@dataclass(frozen=True)
class Motion:
    """One joint's command and measured position, sampled every `period_s` except between segments."""

    channel: Channel
    """The channel of the measured position."""
    period_s: float
    time_s: Floats
    command: Floats
    measured: Floats
    segment: Ints
    """The number of each sample's segment, which rises at each pause or gap."""

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, index: slice | Ints) -> "Motion":
        return replace(
            self,
            time_s=self.time_s[index],
            command=self.command[index],
            measured=self.measured[index],
            segment=self.segment[index],
        )

    def segments(self) -> list[slice]:
        """Return the slice of samples of each segment."""
        starts = np.flatnonzero(np.diff(self.segment)) + 1
        return [slice(start, end) for start, end in pairwise([0, *starts.tolist(), len(self)])]

    def samples_into_segment(self) -> Ints:
        """Return, for each sample, how many came before it in its segment."""
        return np.arange(len(self)) - np.searchsorted(self.segment, self.segment)

    def speed_limit(self) -> float | None:
        """Return the joint's speed limit, in the command's unit per sample, or None if the motion shows none.

        A limit shows where much of the joint's travel is at one top speed, and its command often moves faster.
        """
        gain = robust_range(self.measured) / max(robust_range(self.command), 1e-300)
        speed = self._speeds(self.measured)
        commanded_speed = self._speeds(gain * self.command)
        top_speed = quantile(speed, 0.995)
        at_top_speed = speed[speed > 0.9 * top_speed]
        too_fast = commanded_speed[commanded_speed > 1.5 * top_speed]
        if at_top_speed.sum() <= 0.4 * speed.sum() or too_fast.sum() <= 0.3 * commanded_speed.sum():
            return None
        return quantile(at_top_speed, 0.5) / _SPEED_SAMPLES / gain

    def downsampled(self, period_s: float) -> "Motion":
        """Return the motion averaged down to about this period, without the averages that span two segments."""
        factor = math.floor(period_s / self.period_s + 0.01)
        if factor < 2:
            return self
        mean_segment = block_means(self.segment.astype(float), factor)
        averaged = Motion(
            channel=self.channel,
            period_s=factor * self.period_s,
            time_s=block_means(self.time_s, factor),
            command=block_means(self.command, factor),
            measured=block_means(self.measured, factor),
            segment=mean_segment.astype(np.intp),
        )
        first_segment = self.segment[::factor][: len(averaged)]
        return averaged[np.flatnonzero(mean_segment == first_segment)]

    def most_active_part(self, samples: int) -> "Motion":
        """Return this many samples in a row, over which the command travels furthest."""
        if len(self) <= samples:
            return self
        travel = np.abs(np.diff(self.command, prepend=self.command[0])).cumsum()
        start = int((travel[samples:] - travel[:-samples]).argmax())
        return self[np.arange(start, start + samples)]  # Unlike a slice this copies, so the rest can be freed.

    def _speeds(self, values: Floats) -> Floats:
        """Return the distance covered over each _SPEED_SAMPLES samples that lie in one segment."""
        in_one_segment = self.segment[_SPEED_SAMPLES:] == self.segment[:-_SPEED_SAMPLES]
        distances: Floats = np.abs(values[_SPEED_SAMPLES:] - values[:-_SPEED_SAMPLES])[in_one_segment]
        return distances


def commands_by_position(recording: Recording) -> dict[Channel, Channel]:
    """Map each joint's position to its position command. Of several positions, the one on the nearest topic counts."""
    channels = recording.channels
    commands: dict[Channel, Channel] = {}
    for command in channels:
        if command.role != "command" or command in recording.other_actions:
            continue
        positions = [channel for channel in channels if channel.role == "position" and channel.name == command.name]
        if positions:
            nearest = max(positions, key=lambda position: _nearness(position.topic, command.topic))
            commands.setdefault(nearest, command)
    return commands


def joint_motions(stretch: RecordingWindow) -> Iterator[Motion]:
    """Yield the motion of each joint that has a command, a position and enough samples in a row."""
    for position, command in commands_by_position(stretch.recording).items():
        motion = _align(stretch, stretch.signal(command), stretch.signal(position))
        if motion:
            yield motion


def _nearness(topic: str, other: str) -> tuple[int, int]:
    """Rank a topic by how many leading namespaces it shares with another, and then by how few it has."""
    shared = 0
    for part, other_part in zip(topic.split("/"), other.split("/"), strict=False):
        if part != other_part:
            break
        shared += 1
    return shared, -topic.count("/")


def _align(stretch: RecordingWindow, command: Signal, position: Signal) -> Motion | None:
    """Resample both signals onto one grid, from the first command on. Return None if no segment is long enough."""
    if not len(command.values):
        return None
    command, position = _unwrap_angles(command, position)
    first = np.searchsorted(position.time_s, command.time_s[0] - TOLERANCE_S)
    time_s = position.time_s[first:]
    measured = position.values[first:]
    steps_s = np.diff(time_s)
    no_gap = steps_s <= 4 * quantile(steps_s, 0.9)
    no_pause = np.diff(stretch.sessions(time_s)) == 0
    unbroken = no_gap & no_pause
    if unbroken.sum() < _MIN_SEGMENT_SAMPLES:
        return None
    period_s, grids = _segment_grids(time_s, unbroken)
    if not grids:
        return None
    grid = np.concatenate(grids)
    if not np.array_equal(grid, time_s):
        measured = np.interp(grid, time_s, measured)
    return Motion(
        channel=position.channel,
        period_s=period_s,
        time_s=grid,
        command=_command_on_grid(command, grid, period_s),
        measured=measured,
        segment=np.repeat(np.arange(len(grids)), list(map(len, grids))),
    )


def _segment_grids(time_s: Floats, unbroken: Bools) -> tuple[float, list[Floats]]:
    """Return the sampling period, and an even grid of times for each long enough run of `unbroken` steps."""
    steps_s = np.diff(time_s)
    usual_s = quantile(steps_s[unbroken], 0.5)
    regular = np.abs(steps_s / usual_s - 1) < 0.3
    has_fixed_rate = regular[unbroken].mean() > 0.9
    counted = unbroken & regular if has_fixed_rate else unbroken
    period_s = float(steps_s[counted].mean())
    grids = []
    for first, last in zip(*true_runs(unbroken), strict=True):
        times_s = time_s[first : last + 2]
        if not has_fixed_rate:
            grid = np.arange(times_s[0], times_s[-1], period_s)
        elif regular[first : last + 1].all():
            grid = times_s
        else:  # The samples keep their own times, and the few that are missing are filled in.
            periods = np.maximum(np.round(np.diff(times_s) / period_s), 1)
            positions = np.concatenate([[0], periods.cumsum()])
            grid = np.interp(np.arange(positions[-1] + 1), positions, times_s)
        if len(grid) >= _MIN_SEGMENT_SAMPLES:
            grids.append(grid)
    return period_s, grids


def _unwrap_angles(command: Signal, position: Signal) -> tuple[Signal, Signal]:
    """Remove jumps by a whole turn, in radians or in degrees, since such an angle has not moved."""
    largest_jump = np.abs(np.diff(position.values)).max(initial=0.0)
    for turn in (2 * math.pi, 360.0):
        if 0.95 < largest_jump / turn < 1.001:
            commands = np.unwrap(command.values, period=turn)
            positions = np.unwrap(position.values, period=turn)
            difference = positions - np.interp(position.time_s, command.time_s, commands)
            turns_apart = np.round(np.median(difference) / turn)
            return replace(command, values=commands + turn * turns_apart), replace(position, values=positions)
    return command, position


def _command_on_grid(command: Signal, grid: Floats, period_s: float) -> Floats:
    """Return the mean of the command over the period that starts at each time. A command applies until the next."""
    if np.array_equal(command.time_s, grid):
        return command.values
    latest = np.maximum(np.searchsorted(command.time_s, grid + TOLERANCE_S) - 1, 0)
    on_grid = np.abs(command.time_s[latest] - grid) < 1e-6
    if on_grid.mean() > 0.9:
        return command.values[latest]
    # Integrate the command, and take the integral's rise over each period.
    edges_s = np.append(command.time_s, max(grid[-1], command.time_s[-1]) + period_s)
    first_value = command.values[0]
    areas = (command.values - first_value) * np.diff(edges_s)
    integral = np.concatenate([[0], areas.cumsum()])
    rise = np.interp(grid + period_s, edges_s, integral) - np.interp(grid, edges_s, integral)
    mean: Floats = first_value + rise / period_s
    return mean
