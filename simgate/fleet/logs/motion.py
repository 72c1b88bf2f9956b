"""A joint's command and its measured position, side by side on an even grid of times."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.fleet.logs.recording import Channel, RecordingWindow, Signal
from simgate.stats.series import pooled, quantile, runs, span

LEAST_SAMPLES = 20
"""In a segment."""


@dataclass(frozen=True)
class Motion:
    channel: Channel
    """The position's."""
    period_s: float
    time_s: Floats
    command: Floats
    measured: Floats
    segment: Ints
    """It rises at each pause or gap."""

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, index: slice | Ints) -> "Motion":
        time_s, command, measured = self.time_s[index], self.command[index], self.measured[index]
        return Motion(self.channel, self.period_s, time_s, command, measured, self.segment[index])

    def segments(self) -> list[slice]:
        edges = [0, *(np.flatnonzero(np.diff(self.segment)) + 1).tolist(), len(self)]
        return [slice(start, end) for start, end in pairwise(edges)]

    def age(self) -> Ints:
        """For each sample, how many came before it in its segment."""
        return np.arange(len(self)) - np.searchsorted(self.segment, self.segment)

    def speed_limit(self) -> float | None:
        """In the command's unit for each sample, where much of its travel is at one speed that its command outruns."""
        gain, inside = span(self.measured) / max(span(self.command), 1e-300), self.segment[3:] == self.segment[:-3]
        speed, asked = (np.abs(values[3:] - values[:-3])[inside] for values in (self.measured, gain * self.command))
        top = quantile(speed, 0.995)
        flat_out = speed > 0.9 * top
        if speed[flat_out].sum() <= 0.4 * speed.sum() or asked[asked > 1.5 * top].sum() <= 0.3 * asked.sum():
            return None
        return quantile(speed[flat_out], 0.5) / 3 / gain

    def slowed(self, period_s: float) -> "Motion":
        """Averaged down to about that period."""
        if (size := math.floor(period_s / self.period_s + 0.01)) < 2:
            return self
        ids = pooled(self.segment.astype(float), size)
        arrays = {name: pooled(getattr(self, name), size) for name in ("time_s", "command", "measured")}
        slow = replace(self, period_s=size * self.period_s, segment=ids.astype(np.intp), **arrays)  # type: ignore[arg-type]
        return slow[np.flatnonzero(ids == self.segment[::size][: len(ids)])]


def pairs(channels: list[Channel]) -> list[tuple[Channel, Channel]]:
    """Each commanded joint's command and position. Of several positions, the one on the nearest topic is taken."""
    found: dict[Channel, Channel] = {}
    for command in (channel for channel in channels if channel.role == "command"):
        if positions := [c for c in channels if c.role == "position" and c.name == command.name]:
            nearest = max(positions, key=lambda c: _nearness(c.topic, command.topic))
            found.setdefault(nearest, command)
    return [(command, position) for position, command in found.items()]


def _nearness(topic: str, other: str) -> tuple[int, int]:
    """The namespaces that they share, and then how few the first has besides."""
    shared = sum(
        1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(topic.split("/"), other.split("/"), strict=False))
    )
    return shared, -topic.count("/")


def motions(stretch: RecordingWindow) -> Iterator[Motion]:
    for command, position in pairs(stretch.recording.channels):
        if motion := _side_by_side(stretch, stretch.signal(command), stretch.signal(position)):
            yield motion


def _side_by_side(stretch: RecordingWindow, command: Signal, position: Signal) -> Motion | None:
    if not len(command.values):
        return None
    command, position = _unwrapped(command, position)
    first = np.searchsorted(position.time_s, command.time_s[0] - 1e-7)
    time_s, values = position.time_s[first:], position.values[first:]
    steps = np.diff(time_s)
    joined = (steps <= 4 * quantile(steps, 0.9)) & (np.diff(stretch.sessions(time_s)) == 0)
    if joined.sum() < LEAST_SAMPLES:
        return None
    usual_s = quantile(steps[joined], 0.5)
    regular = np.abs(steps / usual_s - 1) < 0.3
    even = regular[joined].mean() > 0.9
    period_s = float(steps[joined & regular if even else joined].mean())
    grids = []
    for start, end in zip(*runs(joined), strict=True):
        times = time_s[start : end + 2]
        if not even:
            grids.append(np.arange(times[0], times[-1], period_s))
        elif regular[start : end + 1].all():
            grids.append(times)
        else:  # The samples keep their own times, and the few that are missing are filled in.
            places = np.concatenate([[0], np.maximum(np.round(np.diff(times) / period_s), 1).cumsum()])
            grids.append(np.interp(np.arange(places[-1] + 1), places, times))
    if not (grids := [grid for grid in grids if len(grid) >= LEAST_SAMPLES]):
        return None
    grid, segment = np.concatenate(grids), np.repeat(np.arange(len(grids)), list(map(len, grids)))
    measured = values if np.array_equal(grid, time_s) else np.interp(grid, time_s, values)
    return Motion(position.channel, period_s, grid, _in_force(command, grid, period_s), measured, segment)


def _unwrapped(command: Signal, position: Signal) -> tuple[Signal, Signal]:
    """An angle that jumps by a whole turn has not moved."""
    leap = np.abs(np.diff(position.values)).max(initial=0.0)
    if not (turn := next((turn for turn in (2 * math.pi, 360.0) if 0.95 < leap / turn < 1.001), None)):
        return command, position
    commands, positions = (np.unwrap(signal.values, period=turn) for signal in (command, position))
    turns = np.round(np.median(positions - np.interp(position.time_s, command.time_s, commands)) / turn)
    return replace(command, values=commands + turn * turns), replace(position, values=positions)


def _in_force(command: Signal, grid: Floats, period_s: float) -> Floats:
    """The mean of the command over the period that starts at each time. A command stands until the next."""
    if np.array_equal(command.time_s, grid):
        return command.values
    nearest = np.maximum(np.searchsorted(command.time_s, grid + 1e-7) - 1, 0)
    if (np.abs(command.time_s[nearest] - grid) < 1e-6).mean() > 0.9:
        return command.values[nearest]
    times = np.append(command.time_s, max(grid[-1], command.time_s[-1]) + period_s)
    centre = command.values[0]
    area = np.concatenate([[0], ((command.values - centre) * np.diff(times)).cumsum()])
    mean: Floats = centre + (np.interp(grid + period_s, times, area) - np.interp(grid, times, area)) / period_s
    return mean
