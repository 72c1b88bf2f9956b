"""Read MCAP files from the front, so that one with no index or no end still gives its messages.

`mcap` parses the records, and this module walks from one record to the next. The library's own readers cannot do that
here: they drop the whole of a chunk that is cut short, stop at the first damaged chunk, and decompress without a limit.
The reader in `rosbags` refuses a file that has no footer or is not from ROS 2.
"""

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
from simgate.fleet.logs.containers import Bag, Message, Topic, check_record_size, decompress

MAGIC = b"\x89MCAP0\r\n"
_RECORD_HEADER = struct.Struct("<BQ")
"""A record's opcode, and the length of its body."""
_MESSAGE_HEADER = struct.Struct("<HIQQ")
"""Channel, sequence number, log time and publish time. `mcap`'s parser for messages would triple the time to read."""
_MESSAGE_HEADER_BYTES = _MESSAGE_HEADER.size
_MESSAGE_OPCODE = int(Opcode.MESSAGE)
_FOOTER_BODY_BYTES = 20
_NEEDED_OPCODES = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK, Opcode.METADATA)
_CHUNK_OPCODES = (_MESSAGE_OPCODE, Opcode.SCHEMA, Opcode.CHANNEL)
_LAST_OPCODE = max(Opcode)
_FIRST_PRIVATE_OPCODE = 0x80
"""From here on, the format leaves the opcodes to applications."""
_NO_SCHEMA = records.Schema(id=0, data=b"", encoding="", name="")
_DAMAGE_ERRORS = (McapError, struct.error, KeyError, ValueError, OverflowError)


def read_mcap(path: Path, bag: Bag) -> Iterator[Message]:
    """Yield the messages of an MCAP file in the order in which they were written. Note any damage in `bag`."""
    parser = _RecordParser(bag)
    file_size = path.stat().st_size
    with path.open("rb") as file:
        parser.read_summary(file, file_size)
        start = len(MAGIC)
        while True:
            file.seek(start)
            header = file.read(_RECORD_HEADER.size)
            if len(header) < _RECORD_HEADER.size or header[0] == 0:  # A loss of power can leave zeros at the end.
                break
            opcode, length = _RECORD_HEADER.unpack(header)
            if opcode in (Opcode.DATA_END, Opcode.FOOTER):
                parser.check_message_count()
                return
            end = start + _RECORD_HEADER.size + length
            is_complete = end <= file_size
            times_only = parser.messages_from_index(file, start) if opcode == Opcode.CHUNK else None
            if times_only:
                yield from times_only
            elif opcode in _NEEDED_OPCODES and (is_complete or opcode == Opcode.CHUNK):
                length = min(length, file_size - start)
                check_record_size(length)
                try:
                    yield from parser.parse(opcode, file.read(length), is_complete)
                except _DAMAGE_ERRORS:
                    if is_complete:
                        bag.damage.append(f"the record at byte {start:,} is damaged, and was left out")
            elif is_complete and _LAST_OPCODE < opcode < _FIRST_PRIVATE_OPCODE:
                bag.damage.append(f"the record at byte {start:,} is of no known kind, and was left out")
            if not is_complete:
                break
            start = end
    bag.note_cut_short(file_size, start)


class _RecordParser:
    """Turns records into messages. It remembers the schemas and channels that later messages refer to."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self._schemas: dict[int, records.Schema] = {}
        self._topics: dict[int, Topic] = {}
        self._unneeded_chunks: dict[int, records.ChunkIndex] = {}
        self._messages_stated = 0
        self._messages_read = 0

    def read_summary(self, file: IO[bytes], file_size: int) -> None:
        """Learn from the end of a complete file its topics, and which chunks have none that is needed.

        This way no topic is lost with a chunk that is damaged or passed over.
        """
        file.seek(max(file_size - _FOOTER_BODY_BYTES - len(MAGIC), 0))
        tail = file.read()
        if not tail.endswith(MAGIC):
            return
        with suppress(*_DAMAGE_ERRORS):
            summary_start = records.Footer.read(_as_stream(tail)).summary_start
            if not summary_start:
                return
            file.seek(min(summary_start, file_size))
            chunks = []
            for opcode, body in _split_records(memoryview(file.read(limits.COMPANION_BYTES))):
                self._define(opcode, body)
                if opcode == Opcode.STATISTICS:
                    self._messages_stated = records.Statistics.read(_as_stream(body)).message_count
                elif opcode == Opcode.CHUNK_INDEX:
                    chunks.append(records.ChunkIndex.read(_as_stream(body)))
            unneeded = {channel for channel, topic in self._topics.items() if not self._bag.needs(topic)}
            for chunk in chunks:
                if chunk.message_index_offsets and chunk.message_index_offsets.keys() <= unneeded:
                    self._unneeded_chunks[chunk.chunk_start_offset] = chunk

    def messages_from_index(self, file: IO[bytes], chunk_start: int) -> list[Message] | None:
        """Return the messages of a chunk that has no needed topic, without their data, from the index that follows it.

        Return None if the chunk itself has to be read. The file's position stays as it was.
        """
        chunk = self._unneeded_chunks.get(chunk_start)
        if not chunk or chunk.message_index_length > limits.COMPANION_BYTES:
            return None
        position = file.tell()
        entries = []
        try:
            file.seek(chunk_start + chunk.chunk_length)
            indexes = [
                records.MessageIndex.read(_as_stream(body))
                for opcode, body in _split_records(memoryview(file.read(chunk.message_index_length)))
                if opcode == Opcode.MESSAGE_INDEX
            ]
        except _DAMAGE_ERRORS:
            return None
        finally:
            file.seek(position)
        if {index.channel_id for index in indexes} != chunk.message_index_offsets.keys():
            return None
        for index in indexes:
            entries += [(offset, index.channel_id, time_ns) for time_ns, offset in index.records]
        if not all(chunk.message_start_time <= time_ns <= chunk.message_end_time for _, _, time_ns in entries):
            return None
        self._messages_read += len(entries)
        return [(self._topics[channel], time_ns, b"") for _, channel, time_ns in sorted(entries)]

    def check_message_count(self) -> None:
        """Note messages that the summary counts and that were lost to damage which nothing else has shown."""
        if self._messages_read < self._messages_stated and not self._bag.damage:
            self._bag.damage.append(
                f"its summary counts {self._messages_stated:,} messages, and only {self._messages_read:,} are there"
            )

    def parse(self, opcode: int, body: bytes | memoryview, is_complete: bool = True) -> Iterator[Message]:
        """Yield the messages in one record."""
        if opcode == Opcode.CHUNK:
            yield from self._parse_chunk(records.Chunk.read(_as_stream(body)), is_complete)
        elif opcode == Opcode.MESSAGE:
            channel_id, _, time_ns, _ = _MESSAGE_HEADER.unpack_from(body)
            self._messages_read += 1
            yield self._topics[channel_id], time_ns, body[_MESSAGE_HEADER_BYTES:]
        elif opcode == Opcode.METADATA:
            record = records.Metadata.read(_as_stream(body))
            for key, value in record.metadata.items():
                self._bag.metadata[f"{record.name}.{key}"] = value
        else:
            self._define(opcode, body)

    def _parse_chunk(self, chunk: records.Chunk, is_complete: bool) -> Iterator[Message]:
        size = chunk.uncompressed_size
        plain = memoryview(decompress(chunk.compression, chunk.data, size))[:size]
        if is_complete:
            fails_checksum = chunk.uncompressed_crc and zlib.crc32(plain) != chunk.uncompressed_crc
            if len(plain) < size or fails_checksum:
                raise ValueError("the chunk is not what was written")
        bytes_understood = 0
        for opcode, body in _split_records(plain):
            if opcode == _MESSAGE_OPCODE:  # Nearly all records are messages, and a call of `parse` for each is slow.
                channel_id, _, time_ns, _ = _MESSAGE_HEADER.unpack_from(body)
                self._messages_read += 1
                yield self._topics[channel_id], time_ns, body[_MESSAGE_HEADER_BYTES:]
            elif opcode != Opcode.CHUNK:
                yield from self.parse(opcode, body)
            if opcode in _CHUNK_OPCODES or opcode >= _FIRST_PRIVATE_OPCODE:
                bytes_understood += _RECORD_HEADER.size + len(body)
        if bytes_understood != len(plain):  # A chunk need not have a checksum, so this may be the only sign of damage.
            raise ValueError("the chunk's records do not fill it")

    def _define(self, opcode: int, body: bytes | memoryview) -> None:
        """Remember a schema or a channel, and ignore any other record."""
        if opcode == Opcode.SCHEMA:
            schema = records.Schema.read(_as_stream(body))
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = records.Channel.read(_as_stream(body))
            schema = self._schemas.get(channel.schema_id, _NO_SCHEMA)
            self._topics[channel.id] = Topic(
                name=channel.topic,
                type=schema.name,
                encoding=channel.message_encoding,
                definition=schema.data.decode(errors="replace") if schema.encoding.startswith("ros") else "",
                is_idl=schema.encoding == "ros2idl",
                descriptors=schema.data if schema.encoding == "protobuf" else b"",
            )


def _split_records(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the opcode and the body of each complete record in a chunk or a summary."""
    position = 0
    while position + _RECORD_HEADER.size <= len(data):
        opcode, length = _RECORD_HEADER.unpack_from(data, position)
        position += _RECORD_HEADER.size + length
        if position <= len(data):
            yield opcode, data[position - length : position]


def _as_stream(body: bytes | memoryview) -> ReadDataStream:
    return ReadDataStream(io.BytesIO(body))
