"""Turn the messages of a bag into a recording."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from datetime import UTC, datetime

import numpy as np

from simgate.errors import InputError, describe_error
from simgate.fleet import limits
from simgate.fleet.fields import FIELDS
from simgate.fleet.logs import topics
from simgate.fleet.logs.bag_buffers import STAMP_TRUSTED_NS, MessageBatch, Route, SampleBuffer
from simgate.fleet.logs.containers import Message, Topic, decompress
from simgate.fleet.logs.decoding import Decoder, short_type
from simgate.fleet.logs.flattening import FlatMessage, flatten, header_stamp_ns
from simgate.fleet.logs.log_messages import LEVELS_BY_TYPE, warnings_and_errors
from simgate.fleet.logs.recording import EARLIEST_DATE_US, Channel, Recording
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.packing import ZSTD_MAGIC
from simgate.fleet.tables.cells import word_key
from simgate.system.text import count, short_list

MAX_LAYOUTS_PER_TOPIC = 32
"""The messages of a topic's first layouts are decoded in bulk, and those of any further layout one by one."""
_MAX_BULK_MESSAGE_BYTES = 16_384
_MAX_BATCH_BYTES = 1 << 20
_MAX_BUFFERED_NUMBERS = 1_000_000
"""The buffers of all topics are written to the recording once they contain this many numbers."""
_MAX_USELESS_MESSAGES = 100
"""A topic is decoded no further if this many of its first messages contain nothing to read."""
_MAX_ROUTES_PER_TOPIC = 1000
_HEARTBEAT_US = 20_000
"""The times of all messages, skipped ones too, are stored at this resolution to show when the recorder was running."""
_LATEST_NS = 2**62
_LABELS = ("robot", "task", "checkpoint", "origin")


@dataclass
class MessageAccount:
    """What became of the messages of one file. `read` and `skipped` count them by topic."""

    read: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    unreadable: list[tuple[int, str, str]] = field(default_factory=list)
    """Each message that does not decode, as its number in the file, its topic and the reason."""
    last_ns: int = 0
    """When the latest message was recorded."""

    @property
    def total(self) -> int:
        """How many messages the file has."""
        return self.read.total() + self.skipped.total() + len(self.unreadable)

    @property
    def last_time(self) -> str:
        """The time of the latest message, as a date or else in seconds."""
        last_s = self.last_ns / 1e9
        if self.last_ns // 1000 < EARLIEST_DATE_US:
            return f"{last_s:.3f} s"
        return datetime.fromtimestamp(last_s, UTC).isoformat(" ", "milliseconds")


@dataclass
class _TopicState:
    topic: Topic
    type_name: str
    is_mapped: bool
    decoder: Decoder | None = None
    """None for a topic that is skipped."""
    routes: dict[object, Route] = field(default_factory=dict)
    """The route for each shape of message."""
    batches: dict[int, list[MessageBatch]] = field(default_factory=dict)
    """The batch for each layout, by the length of its messages."""
    layouts_tried: int = 0
    useless_messages: int = 0
    has_been_useful: bool = False


class BagRecorder:
    """Decodes a bag's messages, and adds their signals, flags, labels and log messages to a recording.

    The bag may come in several files. The recording's rows are the messages' numbers, counted through all of them.
    """

    def __init__(self, recording: Recording, mapping: SourceMapping) -> None:
        self._recording = recording
        self._mapping = mapping
        self._rows = 0
        self._has_unreadable = False
        self._topics: dict[tuple[object, ...], _TopicState] = {}
        self._buffers: dict[frozenset[Channel], SampleBuffer] = {}
        self._batches: list[MessageBatch] = []
        self._heartbeats = SampleBuffer(channels=())
        self._buffered_numbers = 0
        self._channel_order: dict[Channel, int] = {}
        self._matched_addresses: set[str] = set()
        self._why_undecoded: dict[str, str] = {}
        self._labels: dict[str, str] = {}

    def needs(self, topic: Topic) -> bool:
        """Return whether the topic's messages may be decoded. Of the others, only the times are used."""
        is_log = short_type(topic) in LEVELS_BY_TYPE
        return is_log or topics.is_read_by_default(topic) or topics.is_mapped(topic, self._mapping)

    def add_messages(self, messages: Iterable[Message]) -> MessageAccount:
        """Record all the messages of one file."""
        account = MessageAccount()
        states: dict[Topic, _TopicState] = {}
        heartbeats = self._heartbeats
        for row, (topic, time_ns, data) in enumerate(messages, self._rows + 1):
            state = states.get(topic) or states.setdefault(topic, self._state_of(topic))
            try:
                if not 0 <= time_ns < _LATEST_NS:
                    raise ValueError("its time is out of range")
                used = state.decoder is not None and self._add_encoded(state, state.decoder, row, time_ns, data)
            except OSError:
                raise
            except Exception as error:  # Damaged bytes make a decoder raise any kind.
                reason = f"it does not decode as {topic.type} ({describe_error(error)[:200]})"
                account.unreadable.append((row - self._rows, topic.name, reason))
                limits.check(len(account.unreadable), limits.RECORDS, "messages that do not decode", "Is it damaged?")
                continue
            counter = account.read if used else account.skipped
            counter[topic.name] += 1
            if time_ns > account.last_ns:
                account.last_ns = time_ns
            time_us = time_ns // 1000
            if not heartbeats.times_us or abs(time_us - heartbeats.times_us[-1]) > _HEARTBEAT_US:
                heartbeats.times_us.append(time_us)
                heartbeats.rows.append(row)
                self._buffered_numbers += 2
            if self._buffered_numbers > _MAX_BUFFERED_NUMBERS:
                self._flush()
        self._flush()
        self._rows += account.total
        self._has_unreadable |= bool(account.unreadable)
        return account

    def notes(self, account: MessageAccount) -> list[str]:
        """Return notes on what was read and skipped in a file. Refuse a bag that has nothing that its mapping names."""
        addresses = topics.mapped_addresses(self._mapping)
        missing = [address for address in addresses if address not in self._matched_addresses]
        if addresses and len(missing) == len(addresses) and not self._has_unreadable:
            names = {f"{state.topic.name} ({state.type_name})" for state in self._topics.values()}
            raise InputError(
                f"it has nothing that its mapping names, such as '{missing[0]}'. "
                f"Its topics are: {short_list(sorted(names), 40)}."
            )
        notes = []
        if missing:
            notes.append(f"The mapping names what it lacks: {short_list(missing)}.")
        for name, reason in list(self._why_undecoded.items())[:5]:
            notes.append(f"{name} was not decoded: {reason}.")
        for verb, counter in (("Read", account.read), ("Skipped", account.skipped)):
            if counter:
                entries = [f"{name} ({count(number, 'message')})" for name, number in counter.most_common()]
                notes.append(f"{verb}: {short_list(entries, 8)}.")
        return notes

    def _state_of(self, topic: Topic) -> _TopicState:
        """Return a topic's state. For a new topic, decide whether it is decoded: one that is mapped has to be."""
        key = astuple(topic)
        if key in self._topics:
            return self._topics[key]
        state = _TopicState(topic, short_type(topic), topics.is_mapped(topic, self._mapping))
        if self.needs(topic):
            try:
                state.decoder = Decoder(topic, self._mapping.definitions)
            except InputError as error:
                if state.is_mapped:
                    raise InputError(f"the mapping names {topic.name}, and {error}.") from error
                self._why_undecoded[topic.name] = str(error)
        self._topics[key] = state
        return state

    def _add_encoded(
        self, state: _TopicState, decoder: Decoder, row: int, time_ns: int, data: bytes | memoryview
    ) -> bool:
        """Put a message in the batch of its layout, or else decode it now. Return whether it has anything to read."""
        if data[:4] == ZSTD_MAGIC:  # rosbag2 can compress each message by itself.
            data = decompress("zstd", data, limits.IN_MEMORY_BYTES)
        for batch in state.batches.get(len(data), ()):
            if batch.layout.skeleton.unpack_from(data) == batch.layout.skeleton_bytes:
                batch.data += data
                batch.times_ns.append(time_ns)
                batch.rows.append(row)
                self._buffered_numbers += len(batch.route.indices)
                if len(batch.data) > _MAX_BATCH_BYTES:
                    batch.move_to_buffer()
                return True
        return self._add_singly(state, decoder, row, time_ns, data)

    def _add_singly(
        self, state: _TopicState, decoder: Decoder, row: int, time_ns: int, data: bytes | memoryview
    ) -> bool:
        """Decode and record one message, and return whether it contained anything to read."""
        topic = state.topic
        message = decoder.decode(data)
        is_log_message = state.type_name in LEVELS_BY_TYPE
        if is_log_message:
            for source, level, text in warnings_and_errors(state.type_name, topic.name, message):
                self._recording.add_log_message(time_ns // 1000, row, source, level, text)
            if not state.is_mapped:
                return True

        flat = flatten(message)
        shape = (*flat.shape, *flat.texts)
        route = state.routes.get(shape) or self._add_route(topic, state, shape, flat)
        if not route.fields:
            state.useless_messages += 1
            if state.useless_messages > _MAX_USELESS_MESSAGES and not state.has_been_useful and not state.is_mapped:
                state.decoder = None
            return is_log_message

        self._add_numbers(topic, route, row, time_ns, header_stamp_ns(message), flat)
        state.has_been_useful = True
        # Labels and log messages are recorded in the order of their messages, so those cannot wait in a batch.
        if not is_log_message and not route.fields.texts and len(data) <= _MAX_BULK_MESSAGE_BYTES:
            self._start_batch(state, decoder, route, data, flat)
        return True

    def _start_batch(
        self, state: _TopicState, decoder: Decoder, route: Route, data: bytes | memoryview, flat: FlatMessage
    ) -> None:
        """Start a batch for the later messages that have the layout of this one, if it has a fixed layout."""
        if state.layouts_tried >= MAX_LAYOUTS_PER_TOPIC:
            return
        state.layouts_tried += 1
        layout = decoder.layout_of(bytes(data), flat)
        if layout:
            batch = MessageBatch(layout, route, decoder.decode)
            state.batches.setdefault(len(data), []).append(batch)
            self._batches.append(batch)

    def _add_numbers(
        self, topic: Topic, route: Route, row: int, time_ns: int, stamp_ns: int, flat: FlatMessage
    ) -> None:
        """Record what the route reads from one message. `MessageBatch` does the same for many."""
        trusts_stamp = stamp_ns and abs(time_ns - stamp_ns) < STAMP_TRUSTED_NS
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

    def _add_route(self, topic: Topic, state: _TopicState, shape: object, flat: FlatMessage) -> Route:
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
        buffer = self._buffers.setdefault(frozenset(channels), SampleBuffer(channels))
        route = Route(fields, [index_of[channel] for channel in channels], buffer)
        if len(state.routes) > _MAX_ROUTES_PER_TOPIC:
            state.routes.clear()
        state.routes[shape] = route
        return route

    def _flush(self) -> None:
        for batch in self._batches:
            batch.move_to_buffer()
        for buffer in (*self._buffers.values(), self._heartbeats):
            samples = buffer.take()
            if samples:
                self._recording.add(buffer.channels, *samples)
        self._buffered_numbers = 0
