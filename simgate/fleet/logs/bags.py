"""From the messages of a bag to a recording."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from simgate.errors import InputError, describe
from simgate.fleet import limits
from simgate.fleet.fields import FIELDS
from simgate.fleet.logs import topics
from simgate.fleet.logs.containers import Message, Topic
from simgate.fleet.logs.decoding import Decode, FlatMessage, decoder, flatten, short_type, stamp_ns
from simgate.fleet.logs.recording import EARLIEST_US, Channel, Recording
from simgate.fleet.logs.remarks import LEVELS, remarks
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.tables.cells import word_key
from simgate.system.text import count, some

_BUFFERED = 1_000_000
"""Numbers, over all topics."""
_STAMP_TRUSTED_NS = 5 * 10**9
"""A header's stamp that lies farther from the time of recording is on another clock."""
_TRIES = 100
"""A topic whose first messages hold nothing to read is decoded no further."""
_LATEST_NS = 2**62


@dataclass
class _Buffer:
    channels: tuple[Channel, ...]
    times_us: "array[int]" = field(default_factory=lambda: array("q"))
    rows: "array[int]" = field(default_factory=lambda: array("q"))
    numbers: list[object] = field(default_factory=list)


@dataclass(frozen=True)
class _Route:
    plan: topics.TopicFields
    picks: list[int]
    """Into the message's numbers, then the derived ones, then the latency."""
    buffer: _Buffer


@dataclass
class _Stream:
    decode: Decode | None
    kind: str
    routes: dict[object, _Route] = field(default_factory=dict)
    misses: int = 0


class BagRecorder:
    def __init__(self, recording: Recording, mapping: SourceMapping) -> None:
        self.read: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        """Messages, by topic."""
        self.unreadable: list[tuple[int, str, str]] = []
        """Each message's number, its topic and the reason."""
        self.last_ns = 0
        self._recording, self._mapping = recording, mapping
        self._streams: dict[Topic, _Stream] = {}
        self._buffers: dict[frozenset[Channel], _Buffer] = {}
        self._order: dict[Channel, int] = {}
        self._signs_of_life, self._buffered = _Buffer(()), 0
        self._found: set[str] = set()
        self._undecoded: dict[str, str] = {}
        self._labels: dict[str, str] = {}

    def take(self, messages: Iterable[Message]) -> None:
        for row, (topic, time_ns, data) in enumerate(messages, 1):
            stream = self._streams.get(topic) or self._open(topic)
            try:
                if not 0 <= time_ns < _LATEST_NS:
                    raise ValueError("its time is out of range")
                used = stream.decode is not None and self._take(topic, stream, row, time_ns, stream.decode(data))
            except Exception as error:  # Damaged bytes make a decoder raise any kind.
                if isinstance(error, OSError):
                    raise
                self.unreadable.append(
                    (row, topic.name, f"it does not decode as {topic.type} ({describe(error)[:200]})")
                )
                limits.check(len(self.unreadable), limits.RECORDS, "messages that do not decode", "Is it damaged?")
                continue
            (self.read if used else self.skipped)[topic.name] += 1
            self.last_ns, beats = max(self.last_ns, time_ns), self._signs_of_life
            if not beats.times_us or abs(time_ns // 1000 - beats.times_us[-1]) > 20_000:
                beats.times_us.append(time_ns // 1000)
                beats.rows.append(row)
                self._buffered += 2
            if self._buffered > _BUFFERED:
                self._flush()
        self._flush()

    def notes(self) -> list[str]:
        asked = topics.addresses(self._mapping)
        missing = [address for address in asked if address not in self._found]
        if asked and len(missing) == len(asked) and not self.unreadable:
            listed = some(sorted({f"{topic.name} ({short_type(topic)})" for topic in self._streams}), 40)
            raise InputError(
                f"it has nothing that its mapping names, such as '{missing[0]}'. Its topics are: {listed}."
            )
        notes = [f"The mapping names what it lacks: {some(missing)}."] if missing else []
        notes += [f"{name} was not decoded: {reason}." for name, reason in list(self._undecoded.items())[:5]]
        for verb, counts in (("Read", self.read), ("Skipped", self.skipped)):
            listed = some([f"{name} ({count(number, 'message')})" for name, number in counts.most_common()], 8)
            notes += [f"{verb}: {listed}."] if counts else []
        return notes

    @property
    def last_time(self) -> str:
        if self.last_ns // 1000 < EARLIEST_US:
            return f"{self.last_ns / 1e9:.3f} s"
        return datetime.fromtimestamp(self.last_ns / 1e9, UTC).isoformat(" ", "milliseconds")

    def _open(self, topic: Topic) -> _Stream:
        asked, kind, decode = topics.asked_for(topic, self._mapping), short_type(topic), None
        if asked or kind in LEVELS or topics.understood(topic):
            try:
                decode = decoder(topic, self._mapping.definitions)
            except InputError as error:
                if asked:
                    raise InputError(f"the mapping names {topic.name}, and {error}.") from error
                self._undecoded[topic.name] = str(error)
        return self._streams.setdefault(topic, _Stream(decode, kind))

    def _take(self, topic: Topic, stream: _Stream, row: int, time_ns: int, message: object) -> bool:
        if stream.kind in LEVELS:
            for remark in remarks(stream.kind, topic.name, message):
                self._recording.add_remark(time_ns // 1000, row, *remark)
            if not topics.asked_for(topic, self._mapping):
                return True
        flat = flatten(message)
        shape = (*flat.shape, *flat.texts)
        route = stream.routes.get(shape) or self._route(topic, stream, shape, flat)
        if not route.plan:
            stream.misses += 1
            if stream.misses > _TRIES and topic.name not in self.read and not topics.asked_for(topic, self._mapping):
                stream.decode = None
            return stream.kind in LEVELS
        stamp = stamp_ns(message)
        time_us = (stamp if stamp and abs(time_ns - stamp) < _STAMP_TRUSTED_NS else time_ns) // 1000
        numbers = flat.numbers + [derive(flat) for derive in route.plan.derived.values()]
        numbers.append((time_ns - stamp) / 1e9 if stamp else None)
        for index, scale in route.plan.scales.items():
            numbers[index] = float(numbers[index]) * scale
        picked = [numbers[index] for index in route.picks]
        if topic.encoding == "json":
            picked = np.array(picked, dtype=float).tolist()  # Text among the numbers must fail here, for this message.
        if picked:
            route.buffer.numbers += picked
            route.buffer.times_us.append(time_us)
            route.buffer.rows.append(row)
            self._buffered += len(picked)
        if route.plan.texts:
            self._take_texts(topic, row, time_us, {name: read(flat) for name, read in route.plan.texts.items()})
        return True

    def _take_texts(self, topic: Topic, row: int, time_us: int, texts: dict[str, str]) -> None:
        for name, text in texts.items():
            own = self._mapping.words_of(name)
            texts[name] = own.get(word_key(text), text)
            if name in ("robot", "task", "checkpoint", "origin") and texts[name] not in ("", self._labels.get(name)):
                self._recording.add_label(name, time_us, texts[name])
                self._labels[name] = texts[name]
        level = FIELDS["log"]["level"].words.get(word_key(texts.get("level", "error")), "info")
        if texts.get("message") and level != "info":
            self._recording.add_remark(time_us, row, texts.get("node") or topic.name, level, texts["message"])

    def _route(self, topic: Topic, stream: _Stream, shape: object, flat: FlatMessage) -> _Route:
        """Messages that list the same joints in another order share a buffer."""
        plan = topics.plan(topic, flat, self._mapping)
        self._found |= plan.found
        places = {channel: index for index, channel in plan.numbers.items()}
        places |= {channel: len(flat.numbers) + index for index, channel in enumerate(plan.derived)}
        if sensed := sorted(channel.name for channel in places if channel.role in ("position", "force", "sensor")):
            places[Channel("latency", sensed[0], topic.name, "stamp")] = -1  # Each publisher has its own.
        channels = tuple(sorted(places, key=lambda channel: self._order.setdefault(channel, len(self._order))))
        buffer = self._buffers.setdefault(frozenset(channels), _Buffer(channels))
        if len(stream.routes) > 1000:
            stream.routes.clear()
        return stream.routes.setdefault(shape, _Route(plan, [places[channel] for channel in channels], buffer))

    def _flush(self) -> None:
        for buffer in (*self._buffers.values(), self._signs_of_life):
            if buffer.times_us:
                values = np.array(buffer.numbers, dtype=float).reshape(len(buffer.rows), len(buffer.channels)).T
                self._recording.add(buffer.channels, np.array(buffer.times_us), np.array(buffer.rows), values)
                del buffer.times_us[:], buffer.rows[:], buffer.numbers[:]
        self._buffered = 0
