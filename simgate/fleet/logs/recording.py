"""What one robot logged, whatever the format. Samples wait on disk, and come back a stretch of time at once."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import IO, Literal

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.stats.series import quantile
from simgate.system.hashing import hash_value

SignalRole = Literal["command", "position", "velocity", "effort", "force", "sensor", "latency", "policy"]
Role = SignalRole | Literal["flag", "measure"]

STRETCH_SAMPLES = 1_000_000
"""About the most samples of one signal that are in memory at once."""
EARLIEST_US = 631_152_000 * 10**6
"""1990. A clock that reads less counts from when the robot or the recording started."""
_LEAD_IN = 0.01
"""The share of a stretch that the next one repeats, so that an event on the border is seen whole."""


@dataclass(frozen=True)
class Channel:
    role: Role
    name: str
    """A joint or a sensor; for a flag, the type of incident; for a measure, its field."""
    topic: str = ""
    """In a table, a flag's or a measure's column."""
    axis: str = ""
    """Of a force. For a latency, `stamp` means the time from a message's stamp to its arrival."""

    def __str__(self) -> str:
        if self.role in ("flag", "measure"):
            return self.topic
        if self.axis == "stamp":
            return f"the latency of {self.topic}"
        name = f"joint {self.name}" if self.name.isdecimal() else self.name
        what = " ".join(
            filter(
                None,
                (name, self.role if self.role not in ("sensor", "policy") and self.role[:3] not in self.name else ""),
            )
        )
        return f"{what} on {self.topic}" if self.topic else what


@dataclass(frozen=True)
class Signal:
    channel: Channel
    time_s: Floats
    """Rising, from the recording's origin. Samples without a value are left out."""
    values: Floats


@dataclass
class LogMessage:
    """Log or diagnostic messages of one source that came close together."""

    source: str
    level: str
    start_s: float
    end_s: float
    row: int
    count: int = 0
    texts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Block:
    """In the spool: times, row numbers, and then each channel, `size` float64 values each."""

    offset: int
    size: int
    first_s: float
    last_s: float


class Recording:
    def __init__(self, spool: IO[bytes], robot: str | None) -> None:
        self.robot = robot
        self.origin_us: int | None = None
        self.fingerprint = ""
        """Of its first sample. It tells apart recordings whose clocks all start at zero."""
        self.starts: list[tuple[float, str, float]] = []
        """Where each episode starts, its name, and what its own clock read then."""
        self.remarks: list[LogMessage] = []
        self._labels: dict[str, list[tuple[float, str]]] = defaultdict(list)
        self._last_remarks: dict[tuple[str, str], LogMessage] = {}
        self._spool = spool
        self._streams: dict[tuple[Channel, ...], list[_Block]] = defaultdict(list)

    @property
    def dated(self) -> bool:
        return (self.origin_us or 0) >= EARLIEST_US

    @property
    def channels(self) -> list[Channel]:
        return list(dict.fromkeys(channel for stream in self._streams for channel in stream))

    def seconds(self, time_us: int) -> float:
        if self.origin_us is None:
            self.origin_us = time_us
        return (time_us - self.origin_us) / 1e6

    def add(self, channels: Sequence[Channel], time_us: Ints, rows: Ints, values: Floats) -> None:
        """`values` is (channels, samples), NaN where there is none. With no channel, it only shows signs of life."""
        self.seconds(int(time_us[0]))
        time_s = (time_us - (self.origin_us or 0)) / 1e6
        if channels and not self.fingerprint:
            self.fingerprint = hash_value(sorted(f"{value:.6g}" for value in values[:, 0]))
        offset = self._spool.seek(0, 2)
        for array in (time_s, rows, values):
            self._spool.write(np.ascontiguousarray(array, np.float64).ravel().data)
        self._streams[tuple(channels)].append(_Block(offset, len(time_s), time_s.min(), time_s.max()))

    def add_remark(self, time_us: int, row: int, source: str, level: str, text: str) -> None:
        time_s, last = self.seconds(time_us), self._last_remarks.get((source, level))
        if last is None or abs(time_s - last.end_s) > 0.5:
            self.remarks.append(last := LogMessage(source, level, time_s, time_s, row))
            self._last_remarks[source, level] = last
        last.end_s, last.count = max(last.end_s, time_s), last.count + 1
        # A thousand texts may differ only by a counter, and one that differs by its words may be the one that matters.
        if len(last.texts) < 20 and _words(text) not in map(_words, last.texts):
            last.texts.append(text[:300])

    def add_label(self, name: str, time_us: int, value: str) -> None:
        """A field such as `checkpoint` has this value from then on."""
        bisect.insort(self._labels[name], (self.seconds(time_us), value))

    def labels_at(self, time_s: float) -> dict[str, str]:
        return {
            name: changes[max(bisect.bisect_right(changes, time_s, key=lambda change: change[0]) - 1, 0)][1]
            for name, changes in self._labels.items()
        }

    def own_clock(self, time_s: float) -> tuple[str, float]:
        """The episode, and what its clock read."""
        index = bisect.bisect_right(self.starts, time_s + 1e-6, key=lambda start: start[0]) - 1
        start_s, name, clock_s = self.starts[index] if index >= 0 else (0.0, "", (self.origin_us or 0) / 1e6)
        return name, round(clock_s + time_s - start_s, 6)

    def stretches(self, pause_s: float) -> Iterator["RecordingWindow"]:
        """In time order. There is always one."""
        self.starts.sort()
        cuts = max((_cuts(blocks) for blocks in self._streams.values()), key=len, default=[-np.inf, np.inf])
        flags: dict[Channel, float] = {}
        first_s = min((block.first_s for blocks in self._streams.values() for block in blocks), default=0.0)
        for index, (start_s, end_s) in enumerate(pairwise(cuts)):
            lead_s = _LEAD_IN * (start_s - max(cuts[index - 1], first_s)) if index else 0.0
            stretch = RecordingWindow(self, start_s, end_s, lead_s, pause_s, dict(flags))
            yield stretch
            flags |= {flag.channel: flag.values[-1] for flag in stretch.signals("flag")}

    def streams_of(self, channel: Channel | None) -> tuple[tuple[Channel, ...], ...]:
        return tuple(stream for stream in self._streams if channel is None or channel in stream)

    def read(self, streams: Sequence[tuple[Channel, ...]], what: Channel | int, low_s: float, high_s: float) -> Floats:
        """A channel, or the times (0) or rows (1), of each block that reaches into a range."""
        parts = [np.empty(0)]
        for stream in streams:
            column = what if isinstance(what, int) else 2 + stream.index(what)
            for block in self._streams[stream]:
                if block.last_s >= low_s and block.first_s < high_s:
                    self._spool.seek(block.offset + 8 * column * block.size)
                    parts.append(np.frombuffer(self._spool.read(8 * block.size)))
        return np.concatenate(parts)


def _words(text: str) -> str:
    return "".join(filter(str.isalpha, text[:300]))


def _cuts(blocks: list[_Block]) -> list[float]:
    cuts, size = [-np.inf], 0
    for block in sorted(blocks, key=lambda block: block.first_s):
        if size >= STRETCH_SAMPLES and block.first_s > cuts[-1]:
            cuts, size = [*cuts, block.first_s], 0
        size += block.size
    return [*cuts, np.inf]


class RecordingWindow:
    """A recording between two times, and a little before."""

    def __init__(
        self,
        recording: Recording,
        start_s: float,
        end_s: float,
        lead_s: float,
        pause_s: float,
        flags_before: dict[Channel, float],
    ) -> None:
        self.recording, self.start_s, self.end_s, self.flags_before = recording, start_s, end_s, flags_before
        self._range, self._pause_s = (start_s - lead_s, end_s), pause_s
        self._clocks: dict[object, tuple[Floats, Ints | slice]] = {}

    def signals(self, *roles: Role) -> Iterator[Signal]:
        for channel in self.recording.channels:
            if channel.role in roles and len((signal := self.signal(channel)).values):
                yield signal

    def signal(self, channel: Channel) -> Signal:
        streams = self.recording.streams_of(channel)
        time_s, order = self._clock(streams)
        values = self.recording.read(streams, channel, *self._range)[order]
        finite = np.isfinite(values)
        if not finite.all():
            time_s, values = time_s[finite], values[finite]
        if channel.role != "flag" and not (later := np.diff(time_s, prepend=-np.inf) > 0).all():
            time_s, values = time_s[later], values[later]
        return Signal(channel, time_s, values)

    def rows_at(self, channel: Channel, time_s: Floats) -> Ints:
        """The numbers of the rows or messages at those times."""
        streams = self.recording.streams_of(channel)
        times, order = self._clock(streams)
        rows = self.recording.read(streams, 1, *self._range)[order]
        return rows.take(np.searchsorted(times, time_s - 1e-7), mode="clip").astype(np.intp)

    @cached_property
    def beats_s(self) -> Floats:
        """Each time at which anything was logged."""
        return np.unique(self._clock(self.recording.streams_of(None))[0])

    @cached_property
    def resumes_s(self) -> Floats:
        """When logging went on after a pause, or a new episode began."""
        gaps = np.diff(self.beats_s)
        pauses = self.beats_s[1:][gaps >= max(self._pause_s, 10 * quantile(gaps, 0.9))]
        return np.union1d(pauses, [start_s for start_s, _, _ in self.recording.starts]) - 1e-7

    def sessions(self, time_s: Floats) -> Ints:
        """For each time, a number that changes at each pause."""
        return np.searchsorted(self.resumes_s, time_s)

    def _clock(self, streams: Sequence[tuple[Channel, ...]]) -> tuple[Floats, Ints | slice]:
        """The times in order, and the index that puts a channel in that order."""
        if streams not in self._clocks:
            time_s = self.recording.read(streams, 0, *self._range)
            order = np.argsort(time_s, kind="stable") if (np.diff(time_s) < 0).any() else None
            inside = slice(*np.searchsorted(time_s if order is None else time_s[order], self._range))
            index = inside if order is None else order[inside].copy()
            self._clocks[streams] = time_s[index], index
        return self._clocks[streams]


@dataclass
class Log:
    """One file's recordings, by robot."""

    spool: IO[bytes]
    recordings: dict[str | None, Recording] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)

    def of(self, robot: str | None) -> Recording:
        if robot not in self.recordings:
            self.recordings[robot] = Recording(self.spool, robot)
        return self.recordings[robot]
