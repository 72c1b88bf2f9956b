"""Collect the samples of a bag's messages on their way to a recording, one by one or in bulk."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints
from simgate.fleet.logs.fixed_layout import FixedLayout
from simgate.fleet.logs.flattening import FlatMessage, flatten
from simgate.fleet.logs.recording import Channel
from simgate.fleet.logs.topics import TopicFields

STAMP_TRUSTED_NS = 5 * 10**9
"""A header's stamp that lies farther than this from the time of recording is on another clock."""


class Samples(NamedTuple):
    """Samples of some channels. `values` has the shape (channels, samples)."""

    times_us: Ints
    rows: Ints
    values: Floats


@dataclass
class SampleBuffer:
    """Samples of some channels that have not been written to the recording yet."""

    channels: tuple[Channel, ...]
    times_us: "array[int]" = field(default_factory=lambda: array("q"))
    rows: "array[int]" = field(default_factory=lambda: array("q"))
    numbers: list[object] = field(default_factory=list)
    blocks: list[Samples] = field(default_factory=list)
    """The samples that were decoded in bulk. The other fields have those that were decoded one by one."""

    def take(self) -> Samples | None:
        """Empty the buffer, and return its samples in the order of their messages, or None if it had none."""
        if self.rows:
            values = np.array(self.numbers, dtype=float).reshape(len(self.rows), len(self.channels))
            self.blocks.append(Samples(np.array(self.times_us), np.array(self.rows), values.T))
            del self.times_us[:], self.rows[:], self.numbers[:]
        if not self.blocks:
            return None
        times_us, rows, values = (np.concatenate(arrays, axis=-1) for arrays in zip(*self.blocks, strict=True))
        self.blocks.clear()
        order = np.argsort(rows)
        return Samples(times_us[order], rows[order], values[:, order])


@dataclass(frozen=True)
class Route:
    """How the messages of one topic that have one shape get into a buffer."""

    fields: TopicFields
    indices: list[int]
    """For each channel of the buffer, an index into the message's numbers, then the derived ones, then the latency."""
    buffer: SampleBuffer


@dataclass
class MessageBatch:
    """Messages of one topic and one layout that wait to be decoded together."""

    layout: FixedLayout
    route: Route
    decode: Callable[[bytes], object]
    """Decodes one message."""
    data: bytearray = field(default_factory=bytearray)
    times_ns: "array[int]" = field(default_factory=lambda: array("q"))
    rows: "array[int]" = field(default_factory=lambda: array("q"))

    def move_to_buffer(self) -> None:
        """Decode the waiting messages into the route's buffer, with the same result as one by one."""
        if not self.rows:
            return
        messages = np.frombuffer(self.data, np.uint8).reshape(len(self.rows), -1)
        times_ns = np.array(self.times_ns)
        stamps_ns = self.layout.stamps_ns(messages)
        has_stamp = stamps_ns != 0
        trusts_stamp = has_stamp & (np.abs(times_ns - stamps_ns) < STAMP_TRUSTED_NS)
        times_us = np.where(trusts_stamp, stamps_ns, times_ns) // 1000
        latencies_s = np.where(has_stamp, (times_ns - stamps_ns) / 1e9, np.nan)

        computed = [*self._derived_numbers(messages), latencies_s]
        values = np.empty((len(self.route.indices), len(messages)))
        with np.errstate(invalid="ignore", over="ignore"):  # A message may contain any NaN, or a huge number.
            for channel, index in enumerate(self.route.indices):
                if 0 <= index < len(self.layout.numbers):
                    values[channel] = self.layout.numbers[index].read(messages)
                    values[channel] *= self.route.fields.scales.get(index, 1.0)
                else:
                    values[channel] = computed[index if index < 0 else index - len(self.layout.numbers)]
        self.route.buffer.blocks.append(Samples(times_us, np.array(self.rows), values))
        self.data = bytearray()
        del self.times_ns[:], self.rows[:]

    def _derived_numbers(self, messages: NDArray[np.uint8]) -> list[Floats]:
        """Return the value of each flag in each message. A flag's field has few values, and each is decoded once."""
        fields = self.route.fields
        derived = []
        for channel, derive in fields.derived.items():
            index = fields.derived_from.get(channel)  # A flag that is a text is the same in all these messages.
            codes = np.zeros(len(messages)) if index is None else self.layout.numbers[index].read(messages)
            _, examples, example_of_message = np.unique(codes, return_index=True, return_inverse=True)
            values = np.array([derive(self._flat_message(messages[example])) for example in examples])
            derived.append(values[example_of_message])
        return derived

    def _flat_message(self, message: NDArray[np.uint8]) -> FlatMessage:
        return flatten(self.decode(message.tobytes()))
