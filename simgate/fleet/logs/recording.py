"""What one robot logged, whatever the format.

The samples wait in a temporary file, the spool, and are read back one stretch of time after another. A long log
therefore needs no more memory than a short one.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import IO, Literal, NamedTuple

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.stats.signals import quantile
from simgate.system.hashing import hash_value

SignalRole = Literal["command", "position", "velocity", "effort", "force", "sensor", "latency", "policy", "attitude"]
Role = SignalRole | Literal["flag", "measure"]
ActionSpace = Literal["position", "delta", "velocity", "end_effector"]

STRETCH_SAMPLES = 1_000_000
"""About the most samples of one signal that are in memory at once."""
EARLIEST_DATE_US = 631_152_000 * 10**6
"""The start of 1990. A clock that reads less counts from when the robot or the recording started."""
TOLERANCE_S = 1e-7
"""Times are logged in whole microseconds, so two that are this close differ only by rounding."""

_OVERLAP_SHARE = 0.01
"""The share of a stretch that the next one repeats, so that an event on the border is seen whole."""
_MESSAGE_GAP_S = 0.5
"""Log messages of one source and level that come this close together are merged."""
_MAX_MESSAGE_TEXTS = 20
_MAX_TEXT_LENGTH = 300
_TIMES_COLUMN = 0
_ROWS_COLUMN = 1
_FIRST_CHANNEL_COLUMN = 2
_FLOAT_BYTES = 8


@dataclass(frozen=True)
class Channel:
    """Identifies one logged quantity, such as the elbow's position on /joint_states. `str` describes it in words."""

    role: Role
    name: str
    """The joint or the sensor. For a flag it is the type of incident, and for a measure it is the field."""
    topic: str = ""
    """The topic in a bag. For a flag or a measure, it is the column or the field's address."""
    axis: str = ""
    """The axis of a force. For a latency, `stamp` means the time from a message's stamp to its arrival."""

    def __str__(self) -> str:
        if self.role in ("flag", "measure"):
            return self.topic
        if self.axis == "stamp":
            return f"the latency of {self.topic}"
        words = []
        if self.name:
            words.append(f"joint {self.name}" if self.name.isdecimal() else self.name)
        name_says_role = self.role[:3] in self.name
        if self.role not in ("sensor", "policy", "attitude") and not name_says_role:
            words.append(self.role)
        description = " ".join(words)
        return f"{description} on {self.topic}" if self.topic else description


Stream = tuple[Channel, ...]
"""Channels that are sampled together, and so share their times."""


@dataclass(frozen=True)
class Signal:
    """The samples of one channel. Samples without a value are left out."""

    channel: Channel
    time_s: Floats
    """The times of the samples in rising order, counted from the recording's origin."""
    values: Floats


@dataclass
class LogMessage:
    """Log or diagnostic messages of one source and level that came close together."""

    source: str
    level: str
    start_s: float
    end_s: float
    row: int
    count: int = 0
    texts: list[str] = field(default_factory=list)


class EpisodeStart(NamedTuple):
    """A time at which a new episode begins, or at which the log's clock starts again."""

    time_s: float
    name: str
    clock_s: float
    """What the episode's own clock read then."""


@dataclass(frozen=True)
class _Block:
    """Samples of one stream in the spool: times, row numbers, and then each channel, as `size` float64 values each."""

    offset: int
    size: int
    first_s: float
    last_s: float


class Recording:
    """The signals, log messages, labels and episodes that one robot logged in one file.

    Times in seconds count from `origin_us`, which is the first time that the recording is given.
    """

    def __init__(self, spool: IO[bytes], robot: str | None) -> None:
        self.robot = robot
        self.origin_us: int | None = None
        self.fingerprint = ""
        """A hash of the first sample. It tells apart recordings whose clocks all start at zero."""
        self.other_actions: dict[Channel, ActionSpace] = {}
        """The commands that have proved not to be joint positions, with what they are."""
        self.episode_starts: list[EpisodeStart] = []
        self.log_messages: list[LogMessage] = []
        self._label_changes: dict[str, list[tuple[float, str]]] = defaultdict(list)
        self._last_messages: dict[tuple[str, str], LogMessage] = {}
        self._spool = spool
        self._blocks: dict[Stream, list[_Block]] = defaultdict(list)

    @property
    def dated(self) -> bool:
        """Whether the clock gives dates. Otherwise it counts from when the robot or the recording started."""
        return (self.origin_us or 0) >= EARLIEST_DATE_US

    @property
    def channels(self) -> list[Channel]:
        """Every channel, in the order of first appearance."""
        return list(dict.fromkeys(channel for stream in self._blocks for channel in stream))

    def to_seconds(self, time_us: int) -> float:
        """Convert a logged time to seconds from the origin. The first call sets the origin."""
        if self.origin_us is None:
            self.origin_us = time_us
        return (time_us - self.origin_us) / 1e6

    def add(self, channels: Sequence[Channel], time_us: Ints, rows: Ints, values: Floats) -> None:
        """Add samples. `values` has the shape (channels, samples), and is NaN where there is no value.

        With no channel, the times only show that the recorder was running.
        """
        if self.origin_us is None:
            self.origin_us = int(time_us[0])
        time_s = (time_us - self.origin_us) / 1e6
        if channels:
            self.take_fingerprint(channels, values[:, 0])
        offset = self._spool.seek(0, 2)
        for array in (time_s, rows, values):
            self._spool.write(np.ascontiguousarray(array, np.float64).ravel().data)
        block = _Block(offset, size=len(time_s), first_s=time_s.min(), last_s=time_s.max())
        self._blocks[tuple(channels)].append(block)

    def take_fingerprint(self, channels: Sequence[Channel], sample: Floats) -> None:
        """Set the fingerprint from one sample of these channels, unless there is one.

        Incidents' ids depend on it, so it leaves out the role `attitude`, which earlier releases did not read.
        """
        if self.fingerprint:
            return
        values = [value for channel, value in zip(channels, sample, strict=True) if channel.role != "attitude"]
        if values:
            self.fingerprint = hash_value(sorted(f"{value:.6g}" for value in values))

    def add_log_message(self, time_us: int, row: int, source: str, level: str, text: str) -> None:
        """Add a log message, and merge it with the last one of its source and level if that is close in time."""
        time_s = self.to_seconds(time_us)
        message = self._last_messages.get((source, level))
        if message is None or abs(time_s - message.end_s) > _MESSAGE_GAP_S:
            message = LogMessage(source, level, start_s=time_s, end_s=time_s, row=row)
            self.log_messages.append(message)
            self._last_messages[source, level] = message
        message.end_s = max(message.end_s, time_s)
        message.count += 1
        # A thousand texts may differ only by a counter, and one that differs by its words may be the one that matters.
        text = text[:_MAX_TEXT_LENGTH]
        if len(message.texts) < _MAX_MESSAGE_TEXTS and only_letters(text) not in map(only_letters, message.texts):
            message.texts.append(text)

    def add_label(self, name: str, time_us: int, value: str) -> None:
        """Record that a field such as `checkpoint` has this value from this time on."""
        bisect.insort(self._label_changes[name], (self.to_seconds(time_us), value))

    def labels_at(self, time_s: float) -> dict[str, str]:
        """Return the value of each label at a time. A label's first value also applies before it was logged."""
        labels = {}
        for name, changes in self._label_changes.items():
            latest = bisect.bisect_right(changes, time_s, key=lambda change: change[0]) - 1
            _, labels[name] = changes[max(latest, 0)]
        return labels

    def episode_clock(self, time_s: float) -> tuple[str, float]:
        """Return the name of the episode at a time, which may be empty, and what that episode's clock read."""
        index = bisect.bisect_right(self.episode_starts, time_s + 1e-6, key=lambda start: start.time_s) - 1
        if index >= 0:
            start = self.episode_starts[index]
        else:
            start = EpisodeStart(time_s=0.0, name="", clock_s=(self.origin_us or 0) / 1e6)
        return start.name, round(start.clock_s + time_s - start.time_s, 6)

    def stretches(self, pause_s: float) -> Iterator["RecordingWindow"]:
        """Yield the recording in stretches that fit in memory, in time order. There is always at least one."""
        self.episode_starts.sort()
        # The stream with the most samples needs the most borders.
        borders_s = max(map(_stretch_borders, self._blocks.values()), key=len, default=[-np.inf, np.inf])
        first_s = min((block.first_s for blocks in self._blocks.values() for block in blocks), default=0.0)
        last_flags: dict[Channel, float] = {}
        overlap_s = 0.0
        for start_s, end_s in pairwise(borders_s):
            stretch = RecordingWindow(
                self, start_s, end_s, overlap_s=overlap_s, pause_s=pause_s, flags_before=dict(last_flags)
            )
            yield stretch
            for flag in stretch.signals("flag"):
                last_flags[flag.channel] = flag.values[-1]
            overlap_s = _OVERLAP_SHARE * (end_s - max(start_s, first_s))

    def streams_of(self, channel: Channel | None) -> tuple[Stream, ...]:
        """Return the streams that contain a channel, or all of them for None."""
        return tuple(stream for stream in self._blocks if channel is None or channel in stream)

    def read(self, streams: Sequence[Stream], column: Channel | int, low_s: float, high_s: float) -> Floats:
        """Read a channel, the times or the row numbers from each block of these streams that reaches into a range."""
        parts = [np.empty(0)]
        for stream in streams:
            index = column if isinstance(column, int) else _FIRST_CHANNEL_COLUMN + stream.index(column)
            for block in self._blocks[stream]:
                if block.last_s >= low_s and block.first_s < high_s:
                    column_bytes = _FLOAT_BYTES * block.size
                    self._spool.seek(block.offset + index * column_bytes)
                    parts.append(np.frombuffer(self._spool.read(column_bytes)))
        return np.concatenate(parts)


def only_letters(text: str) -> str:
    """Return a text's letters, so that messages that differ only in their numbers compare equal."""
    return "".join(filter(str.isalpha, text))


def _stretch_borders(blocks: list[_Block]) -> list[float]:
    """Return the times that cut one stream into stretches of about STRETCH_SAMPLES, from -inf to inf."""
    borders_s = [-np.inf]
    samples = 0
    for block in sorted(blocks, key=lambda block: block.first_s):
        if samples >= STRETCH_SAMPLES and block.first_s > borders_s[-1]:
            borders_s.append(block.first_s)
            samples = 0
        samples += block.size
    return [*borders_s, np.inf]


class RecordingWindow:
    """A stretch of a recording, from `start_s` to `end_s`. Its signals begin `overlap_s` earlier.

    The first stretch of a recording starts at -inf and the last ends at inf. `flags_before` has the last value of each
    flag in the earlier stretches. A silence of the whole log that lasts `pause_s` can be a pause.
    """

    def __init__(
        self,
        recording: Recording,
        start_s: float,
        end_s: float,
        overlap_s: float,
        pause_s: float,
        flags_before: dict[Channel, float],
    ) -> None:
        self.recording = recording
        self.start_s = start_s
        self.end_s = end_s
        self.flags_before = flags_before
        self._range_s = (start_s - overlap_s, end_s)
        self._pause_s = pause_s
        self._sorted_times: dict[tuple[Stream, ...], tuple[Floats, Ints | slice]] = {}

    def signals(self, *roles: Role) -> Iterator[Signal]:
        """Yield each signal that has one of these roles and has samples in this stretch."""
        for channel in self.recording.channels:
            if channel.role in roles:
                signal = self.signal(channel)
                if len(signal.values):
                    yield signal

    def signal(self, channel: Channel) -> Signal:
        """Return one channel's samples. Of several at the same time only the first counts, except in a flag."""
        streams = self.recording.streams_of(channel)
        time_s, order = self._times_and_order(streams)
        values = self.recording.read(streams, channel, *self._range_s)[order]
        finite = np.isfinite(values)
        if not finite.all():
            time_s = time_s[finite]
            values = values[finite]
        if channel.role != "flag":
            is_later = np.diff(time_s, prepend=-np.inf) > 0
            if not is_later.all():
                time_s = time_s[is_later]
                values = values[is_later]
        return Signal(channel, time_s, values)

    def rows_at(self, channel: Channel, time_s: Floats) -> Ints:
        """Return the numbers of the rows or messages in which the channel was logged at these times."""
        streams = self.recording.streams_of(channel)
        sample_times_s, order = self._times_and_order(streams)
        rows = self.recording.read(streams, _ROWS_COLUMN, *self._range_s)[order]
        samples = np.searchsorted(sample_times_s, time_s - TOLERANCE_S)
        return rows.take(samples, mode="clip").astype(np.intp)

    @cached_property
    def logged_times_s(self) -> Floats:
        """Each time at which anything was logged."""
        time_s, _ = self._times_and_order(self.recording.streams_of(None))
        return np.unique(time_s)

    @cached_property
    def resume_times_s(self) -> Floats:
        """The times just before logging went on after a pause, or a new episode began."""
        gaps_s = np.diff(self.logged_times_s)
        shortest_pause_s = max(self._pause_s, 10 * quantile(gaps_s, 0.9))
        after_pauses_s = self.logged_times_s[1:][gaps_s >= shortest_pause_s]
        episode_starts_s = [start.time_s for start in self.recording.episode_starts]
        return np.union1d(after_pauses_s, episode_starts_s) - TOLERANCE_S

    def sessions(self, time_s: Floats) -> Ints:
        """Return a number for each time that rises at each pause and each new episode."""
        return np.searchsorted(self.resume_times_s, time_s)

    def _times_and_order(self, streams: tuple[Stream, ...]) -> tuple[Floats, Ints | slice]:
        """Return the streams' sorted times in this stretch, and the index that picks a channel's values to match."""
        if streams not in self._sorted_times:
            time_s = self.recording.read(streams, _TIMES_COLUMN, *self._range_s)
            index: Ints | slice
            if (np.diff(time_s) < 0).any():
                order = np.argsort(time_s, kind="stable")
                first, end = np.searchsorted(time_s[order], self._range_s)
                index = order[first:end].copy()
            else:
                first, end = np.searchsorted(time_s, self._range_s)
                index = slice(first, end)
            self._sorted_times[streams] = (time_s[index], index)
        return self._sorted_times[streams]


@dataclass
class Log:
    """One file's recordings, by robot, and the file's metadata."""

    spool: IO[bytes]
    recordings: dict[str | None, Recording] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)

    def recording_of(self, robot: str | None) -> Recording:
        """Return a robot's recording, and start one if there is none. None is the robot of a log that names none."""
        if robot not in self.recordings:
            self.recordings[robot] = Recording(self.spool, robot)
        return self.recordings[robot]
