"""Read ROS 1 bags from the front, so that one with no index or no end still gives its messages.

`rosbags` decodes the records' fields, and this module walks from one record to the next. The library's own `Reader`
cannot do that here: it refuses a bag with no index, keeps an index entry for every message in memory, and decompresses
without a limit.
"""

import io
import re
import struct
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_bytes, read_uint32

from simgate.fleet import limits
from simgate.fleet.logs.containers import Bag, Message, Topic, check_record_size, decompress

MAGIC = b"#ROSBAG V2.0\n"
_DAMAGE_ERRORS = (ReaderError, EOFError, KeyError, ValueError)
_MESSAGE_START = re.compile(
    rb"\x26\0\0\0(?:\x04\0\0\0op=\x02\x09\0\0\0conn=(....)|\x09\0\0\0conn=(....)\x04\0\0\0op=\x02)"
    rb"\x0d\0\0\0time=(.{12})",
    re.DOTALL,
)
"""The header of a message as the usual writers spell it, and the length of its data. Splitting each header is slow."""
_TIME_AND_LENGTH = struct.Struct("<III")


def read_ros1(path: Path, bag: Bag) -> Iterator[Message]:
    """Yield the messages of a ROS 1 bag in the order in which they were written. Note any damage in `bag`."""
    topics: dict[int, Topic] = {}
    file_size = path.stat().st_size
    index_start = 0  # It stays 0 in a bag that was never closed.
    with path.open("rb") as file:
        start = file.seek(len(MAGIC))
        try:
            while index_start == 0 or start < index_start:
                header = _read_header(file)
                record_type = _record_type(header)
                length = read_uint32(file)
                if record_type == RecordType.CHUNK and length == 0 and header["compression"] != b"none":
                    length = file_size  # A recorder fills in a chunk's sizes only when it closes the chunk.
                available = min(length, file_size - start)
                check_record_size(available)
                data = file.read(available)
                is_complete = len(data) == length
                if record_type == RecordType.BAGHEADER:
                    index_start = header.get_uint64("index_pos")
                elif record_type == RecordType.CHUNK:
                    is_intact = yield from _parse_chunk(header, data, topics)
                    if is_complete and not is_intact:
                        bag.damage.append(f"the chunk at byte {start:,} is damaged, and its end was left out")
                elif is_complete:
                    is_misread_chunk = "compression" in header
                    if is_misread_chunk:
                        bag.damage.append(f"the chunk at byte {start:,} is damaged, and was left out")
                    yield from _parse_record(header, data, topics)
                if not is_complete:
                    raise EOFError
                start = file.tell()
        except _DAMAGE_ERRORS:
            bag.note_cut_short(file_size, start)


def _read_header(file: BinaryIO) -> Header:
    length = read_uint32(file)
    if length > limits.LINE_BYTES:
        raise ValueError("no header is that long")
    return _split_fields(read_bytes(file, length))


def _split_fields(data: bytes) -> Header:
    """Split a header into its `name=value` fields.

    `Header.read` would read up to 4 GiB where the header's length is damaged. It would also give up over one malformed
    field, even where the record can be read without it.
    """
    header = Header()
    position = 0
    while position < len(data):
        start = position + 4
        position = start + int.from_bytes(data[position:start], "little")
        name, _, value = data[start:position].partition(b"=")
        header[name.decode("latin-1")] = value
    return header


def _record_type(header: Header) -> int:
    return int.from_bytes(header["op"], "little")


def _parse_chunk(header: Header, data: bytes, topics: dict[int, Topic]) -> Generator[Message, None, bool]:
    """Yield a chunk's messages up to any damage, and return whether the chunk was intact."""
    stated_size = header.get_uint32("size")
    plain = decompress(header.get_string("compression"), data, stated_size or limits.IN_MEMORY_BYTES)
    chunk = io.BytesIO(plain)
    is_intact = len(plain) >= stated_size
    try:
        while chunk.tell() < len(plain):
            usual = _MESSAGE_START.match(plain, chunk.tell())
            if usual:
                seconds, nanoseconds, length = _TIME_AND_LENGTH.unpack(usual[3])
                end = chunk.seek(usual.end() + length)
                if end > len(plain):
                    return False
                topic = topics[int.from_bytes(usual[1] or usual[2], "little")]
                yield topic, seconds * 10**9 + nanoseconds, plain[usual.end() : end]
                continue
            record_header = _read_header(chunk)
            record_data = read_bytes(chunk, read_uint32(chunk))
            yield from _parse_record(record_header, record_data, topics)
            if _record_type(record_header) not in (RecordType.MSGDATA, RecordType.CONNECTION):
                is_intact = False
    except _DAMAGE_ERRORS:
        return False
    return is_intact


def _parse_record(header: Header, data: bytes, topics: dict[int, Topic]) -> Iterator[Message]:
    """Yield the record if it is a message. If it is a connection, add it to `topics`."""
    record_type = _record_type(header)
    if record_type == RecordType.MSGDATA:
        yield topics[header.get_uint32("conn")], header.get_time("time"), data
    elif record_type == RecordType.CONNECTION:
        connection = _split_fields(data)
        topics[header.get_uint32("conn")] = Topic(
            name="/" + header["topic"].decode(errors="replace").lstrip("/"),
            type=connection["type"].decode(errors="replace"),
            encoding="ros1",
            definition=connection.get("message_definition", b"").decode(errors="replace"),
        )
