"""Turn the messages of a bag into a recording."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from simgate.errors import InputError, describe_error
from simgate.fleet import limits
from simgate.fleet.fields import FIELDS
from simgate.fleet.logs import topics
from simgate.fleet.logs.containers import Message, Topic
from simgate.fleet.logs.decoding import Decode, make_decoder, short_type
from simgate.fleet.logs.flattening import FlatMessage, flatten, header_stamp_ns
from simgate.fleet.logs.log_messages import LEVELS_BY_TYPE, warnings_and_errors
from simgate.fleet.logs.recording import EARLIEST_DATE_US, Channel, Recording
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.tables.cells import word_key
from simgate.system.text import count, short_list

_MAX_BUFFERED_NUMBERS = 1_000_000
"""The buffers of all topics are written to the recording once they contain this many numbers."""
_STAMP_TRUSTED_NS = 5 * 10**9
"""A header's stamp that lies farther than this from the time of recording is on another clock."""
_MAX_USELESS_MESSAGES = 100
"""A topic is decoded no further if this many of its first messages contain nothing to read."""
_MAX_ROUTES_PER_TOPIC = 1000
_HEARTBEAT_US = 20_000
"""The times of all messages, skipped ones too, are stored at this resolution to show when the recorder was running."""
_LATEST_NS = 2**62
_LABELS = ("robot", "task", "checkpoint", "origin")


@dataclass
class _Buffer:
    """Samples of some channels that have not been written to the recording yet."""

    channels: tuple[Channel, ...]
    times_us: "array[int]" = field(default_factory=lambda: array("q"))
    rows: "array[int]" = field(default_factory=lambda: array("q"))
    numbers: list[object] = field(default_factory=list)


@dataclass(frozen=True)
class _Route:
    """How the messages of one topic that have one shape get into a buffer."""

    fields: topics.TopicFields
    indices: list[int]
    """For each channel of the buffer, an index into the message's numbers, then the derived ones, then the latency."""
    buffer: _Buffer


@dataclass
class _TopicState:
    decode: Decode | None
    """None for a topic that is skipped."""
    type_name: str
    routes: dict[object, _Route] = field(default_factory=dict)
    """The route for each shape of message."""
    useless_messages: int = 0


class BagRecorder:
    """Decodes a bag's messages, and adds their signals, flags, labels and log messages to a recording.

    `read` and `skipped` count messages by topic. `unreadable` lists each message that does not decode, as its number,
    its topic and the reason.
    """

    def __init__(self, recording: Recording, mapping: SourceMapping) -> None:
        self.read: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.unreadable: list[tuple[int, str, str]] = []
        self._recording = recording
        self._mapping = mapping
        self._last_ns = 0
        self._topics: dict[Topic, _TopicState] = {}
        self._buffers: dict[frozenset[Channel], _Buffer] = {}
        self._heartbeats = _Buffer(channels=())
        self._buffered_numbers = 0
        self._channel_order: dict[Channel, int] = {}
        self._matched_addresses: set[str] = set()
        self._why_undecoded: dict[str, str] = {}
        self._labels: dict[str, str] = {}

    def add_messages(self, messages: Iterable[Message]) -> None:
        """Record all the messages of a bag."""
        heartbeats = self._heartbeats
        for row, (topic, time_ns, data) in enumerate(messages, 1):
            state = self._topics.get(topic) or self._add_topic(topic)
            try:
                if not 0 <= time_ns < _LATEST_NS:
                    raise ValueError("its time is out of range")
                used = state.decode is not None and self._add_message(topic, state, row, time_ns, state.decode(data))
            except OSError:
                raise
            except Exception as error:  # Damaged bytes make a decoder raise any kind.
                reason = f"it does not decode as {topic.type} ({describe_error(error)[:200]})"
                self.unreadable.append((row, topic.name, reason))
                limits.check(len(self.unreadable), limits.RECORDS, "messages that do not decode", "Is it damaged?")
                continue
            counter = self.read if used else self.skipped
            counter[topic.name] += 1
            self._last_ns = max(self._last_ns, time_ns)
            time_us = time_ns // 1000
            if not heartbeats.times_us or abs(time_us - heartbeats.times_us[-1]) > _HEARTBEAT_US:
                heartbeats.times_us.append(time_us)
                heartbeats.rows.append(row)
                self._buffered_numbers += 2
            if self._buffered_numbers > _MAX_BUFFERED_NUMBERS:
                self._flush()
        self._flush()

    def notes(self) -> list[str]:
        """Return notes on what was read and what was skipped. Refuse a bag that has nothing that its mapping names."""
        addresses = topics.mapped_addresses(self._mapping)
        missing = [address for address in addresses if address not in self._matched_addresses]
        if addresses and len(missing) == len(addresses) and not self.unreadable:
            listed = short_list(sorted({f"{topic.name} ({short_type(topic)})" for topic in self._topics}), 40)
            raise InputError(
                f"it has nothing that its mapping names, such as '{missing[0]}'. Its topics are: {listed}."
            )
        notes = []
        if missing:
            notes.append(f"The mapping names what it lacks: {short_list(missing)}.")
        for name, reason in list(self._why_undecoded.items())[:5]:
            notes.append(f"{name} was not decoded: {reason}.")
        for verb, counter in (("Read", self.read), ("Skipped", self.skipped)):
            if counter:
                entries = [f"{name} ({count(number, 'message')})" for name, number in counter.most_common()]
                notes.append(f"{verb}: {short_list(entries, 8)}.")
        return notes

    @property
    def last_time(self) -> str:
        """The time of the latest message, as a date or else in seconds."""
        last_s = self._last_ns / 1e9
        if self._last_ns // 1000 < EARLIEST_DATE_US:
            return f"{last_s:.3f} s"
        return datetime.fromtimestamp(last_s, UTC).isoformat(" ", "milliseconds")

    def _add_topic(self, topic: Topic) -> _TopicState:
        """Decide whether a new topic is decoded. One that the mapping names has to be."""
        is_mapped = topics.is_mapped(topic, self._mapping)
        state = _TopicState(decode=None, type_name=short_type(topic))
        if is_mapped or state.type_name in LEVELS_BY_TYPE or topics.is_read_by_default(topic):
            try:
                state.decode = make_decoder(topic, self._mapping.definitions)
            except InputError as error:
                if is_mapped:
                    raise InputError(f"the mapping names {topic.name}, and {error}.") from error
                self._why_undecoded[topic.name] = str(error)
        self._topics[topic] = state
        return state

    def _add_message(self, topic: Topic, state: _TopicState, row: int, time_ns: int, message: object) -> bool:
        """Record a decoded message, and return whether it contained anything to read."""
        is_log_message = state.type_name in LEVELS_BY_TYPE
        if is_log_message:
            for source, level, text in warnings_and_errors(state.type_name, topic.name, message):
                self._recording.add_log_message(time_ns // 1000, row, source, level, text)
            if not topics.is_mapped(topic, self._mapping):
                return True

        flat = flatten(message)
        shape = (*flat.shape, *flat.texts)
        route = state.routes.get(shape) or self._add_route(topic, state, shape, flat)
        if not route.fields:
            state.useless_messages += 1
            looks_useless = state.useless_messages > _MAX_USELESS_MESSAGES and topic.name not in self.read
            if looks_useless and not topics.is_mapped(topic, self._mapping):
                state.decode = None
            return is_log_message

        stamp_ns = header_stamp_ns(message)
        trusts_stamp = stamp_ns and abs(time_ns - stamp_ns) < _STAMP_TRUSTED_NS
        time_us = (stamp_ns if trusts_stamp else time_ns) // 1000
        latency_s = (time_ns - stamp_ns) / 1e9 if stamp_ns else None
        numbers = flat.numbers + [derive(flat) for derive in route.fields.derived.values()]
        numbers.append(latency_s)
        for index, scale in route.fields.scales.items():
            numbers[index] = float(numbers[index]) * scale
        values = [numbers[index] for index in route.indices]
        if topic.encoding == "json":
            values = np.array(values, dtype=float).tolist()  # Text among the numbers must fail here, for this message.
        if values:
            route.buffer.numbers += values
            route.buffer.times_us.append(time_us)
            route.buffer.rows.append(row)
            self._buffered_numbers += len(values)
        if route.fields.texts:
            texts = {name: read(flat) for name, read in route.fields.texts.items()}
            self._add_texts(topic, row, time_us, texts)
        return True

    def _add_texts(self, topic: Topic, row: int, time_us: int, texts: dict[str, str]) -> None:
        """Record the labels that changed, and the log message, among the texts that the mapping names."""
        for name, logged in texts.items():
            text = self._mapping.custom_words_for(name).get(word_key(logged), logged)
            texts[name] = text
            if name in _LABELS and text not in ("", self._labels.get(name)):
                self._recording.add_label(name, time_us, text)
                self._labels[name] = text
        level = FIELDS["log"]["level"].words.get(word_key(texts.get("level", "error")), "info")
        if texts.get("message") and level != "info":
            source = texts.get("node") or topic.name
            self._recording.add_log_message(time_us, row, source, level, texts["message"])

    def _add_route(self, topic: Topic, state: _TopicState, shape: object, flat: FlatMessage) -> _Route:
        """Work out how to read a new shape of message. Those that list the same joints in any order share a buffer."""
        fields = topics.select_fields(topic, flat, self._mapping)
        self._matched_addresses |= fields.matched_addresses
        index_of = {channel: index for index, channel in fields.numbers.items()}
        for index, channel in enumerate(fields.derived, len(flat.numbers)):
            index_of[channel] = index
        sensors = [channel.name for channel in index_of if channel.role in ("position", "force", "sensor")]
        if sensors:
            # Publishers that share a topic each have their own latency, so it is named after one of their sensors.
            index_of[Channel("latency", min(sensors), topic.name, axis="stamp")] = -1

        for channel in index_of:
            self._channel_order.setdefault(channel, len(self._channel_order))
        channels = tuple(sorted(index_of, key=self._channel_order.__getitem__))
        buffer = self._buffers.setdefault(frozenset(channels), _Buffer(channels))
        route = _Route(fields, [index_of[channel] for channel in channels], buffer)
        if len(state.routes) > _MAX_ROUTES_PER_TOPIC:
            state.routes.clear()
        state.routes[shape] = route
        return route

    def _flush(self) -> None:
        for buffer in (*self._buffers.values(), self._heartbeats):
            if buffer.times_us:
                samples = np.array(buffer.numbers, dtype=float).reshape(len(buffer.rows), len(buffer.channels))
                self._recording.add(buffer.channels, np.array(buffer.times_us), np.array(buffer.rows), samples.T)
                del buffer.times_us[:], buffer.rows[:], buffer.numbers[:]
        self._buffered_numbers = 0
