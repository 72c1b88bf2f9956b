"""MCAP files, read from the front, so that one with no index or no end still gives its messages."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from simgate.fleet import limits
from simgate.fleet.logs.containers import Bag, Message, Topic, unpack

MAGIC = b"\x89MCAP0\r\n"
_FRAME = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<HIQQ")
_CHUNK = struct.Struct("<QQQII")
_READ = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK, Opcode.METADATA)
_DAMAGE = (McapError, struct.error, KeyError, ValueError, OverflowError)


def read_mcap(path: Path, bag: Bag) -> Iterator[Message]:
    reader, size = _Reader(bag), path.stat().st_size
    with path.open("rb") as file:
        reader.learn_topics(_summary(file, size))
        at = len(MAGIC)
        while file.seek(at) and len(frame := file.read(_FRAME.size)) == _FRAME.size and frame[0]:
            opcode, length = _FRAME.unpack(frame)
            if opcode in (Opcode.DATA_END, Opcode.FOOTER):
                return
            whole = at + _FRAME.size + length <= size
            if opcode in _READ and (whole or opcode == Opcode.CHUNK):
                present = min(length, size - at)
                limits.check(present, limits.IN_MEMORY_BYTES, "bytes in one record", "Is it damaged?")
                try:
                    yield from reader.take(opcode, memoryview(file.read(present)), whole)
                except _DAMAGE:
                    bag.damage += [f"the record at byte {at:,} is damaged, and was left out"] * whole
            if not whole:
                break
            at += _FRAME.size + length
    bag.damage.append(f"it is cut short after {size:,} bytes, in a record that starts at byte {at:,}")


def _summary(file: IO[bytes], size: int) -> bytes:
    """A whole file repeats its topics at its end, so those of a damaged chunk are not lost with it."""
    file.seek(max(size - 28, 0))
    footer = file.read()
    start = int.from_bytes(footer[:8], "little") if footer.endswith(MAGIC) else 0
    file.seek(min(start, size))
    return file.read(limits.COMPANION_BYTES) if start else b""


def _records(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at + _FRAME.size <= len(data):
        opcode, length = _FRAME.unpack_from(data, at)
        at += _FRAME.size + length
        if at <= len(data):
            yield opcode, data[at - length : at]


class _Reader:
    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self._schemas: dict[int, records.Schema] = {}
        self._topics: dict[int, Topic] = {}

    def take(self, opcode: int, body: memoryview, whole: bool = True) -> Iterator[Message]:
        if opcode == Opcode.CHUNK:
            yield from self._chunk(body, whole)
        elif opcode == Opcode.MESSAGE:
            channel, _, time_ns, _ = _MESSAGE.unpack_from(body)
            yield self._topics[channel], time_ns, body[_MESSAGE.size :]
        elif opcode == Opcode.SCHEMA:
            schema = records.Schema.read(ReadDataStream(io.BytesIO(body)))
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            self._add_topic(records.Channel.read(ReadDataStream(io.BytesIO(body))))
        elif opcode == Opcode.METADATA:
            record = records.Metadata.read(ReadDataStream(io.BytesIO(body)))
            self._bag.metadata |= {f"{record.name}.{key}": value for key, value in record.metadata.items()}

    def _add_topic(self, channel: records.Channel) -> None:
        schema = self._schemas.get(channel.schema_id, records.Schema(0, b"", "", ""))
        definition = schema.data.decode(errors="replace") if schema.encoding.startswith("ros") else ""
        topic = Topic(channel.topic, schema.name, channel.message_encoding, definition, schema.encoding == "ros2idl")
        self._topics[channel.id] = topic

    def _chunk(self, body: memoryview, whole: bool) -> Iterator[Message]:
        _, _, size, crc, name_length = _CHUNK.unpack_from(body)
        name_end = _CHUNK.size + name_length
        plain = memoryview(unpack(str(body[_CHUNK.size : name_end], "utf-8"), body[name_end + 8 :], size))[:size]
        if whole and (len(plain) < size or (crc and zlib.crc32(plain) != crc)):
            raise ValueError("the chunk is not what was written")
        for opcode, record in _records(plain):
            if opcode != Opcode.CHUNK:
                yield from self.take(opcode, record)

    def learn_topics(self, summary: bytes) -> None:
        with suppress(*_DAMAGE):
            for opcode, record in _records(memoryview(summary)):
                if opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
                    list(self.take(opcode, record))
