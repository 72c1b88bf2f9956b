"""ROS 1 bags, read from the front, so that one with no index or no end still gives its messages."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from simgate.fleet import limits
from simgate.fleet.logs.containers import Bag, Message, Topic, unpack

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = b"\x02", b"\x03", b"\x05", b"\x07"

Fields = dict[bytes, bytes]


def read_ros1(path: Path, bag: Bag) -> Iterator[Message]:
    topics: dict[bytes, Topic] = {}
    size, index_at = path.stat().st_size, 0
    with path.open("rb") as file:
        at = file.seek(len(MAGIC))
        try:
            while not 0 < index_at <= at:
                header, length = _header(file)
                if header[b"op"] == _CHUNK and not length and header[b"compression"] != b"none":
                    length = size  # A recorder fills in a chunk's sizes only when it closes it.
                limits.check(min(length, size - at), limits.IN_MEMORY_BYTES, "bytes in one record", "Is it damaged?")
                data = file.read(min(length, size - at))
                if header[b"op"] == _BAG_HEADER:
                    index_at = _number(header[b"index_pos"])
                elif header[b"op"] == _CHUNK:
                    stated = _number(header[b"size"])
                    plain = unpack(header[b"compression"].decode(), data, stated or limits.IN_MEMORY_BYTES)
                    try:
                        yield from _chunk(plain, topics)
                        damaged = len(plain) < stated
                    except (EOFError, KeyError, ValueError, struct.error):
                        damaged = True
                    if damaged and len(data) == length:
                        bag.damage.append(f"the chunk at byte {at:,} is damaged, and its end was left out")
                elif len(data) == length:
                    yield from _record(header, data, topics)
                if len(data) < length:
                    raise EOFError
                at = file.tell()
        except (EOFError, KeyError, ValueError, struct.error):
            bag.damage.append(f"it is cut short after {size:,} bytes, in a record that starts at byte {at:,}")


def _chunk(plain: bytes | memoryview, topics: dict[bytes, Topic]) -> Iterator[Message]:
    file = io.BytesIO(plain)
    while file.tell() < len(plain):
        header, length = _header(file)
        yield from _record(header, _exactly(file, length), topics)


def _record(header: Fields, data: bytes, topics: dict[bytes, Topic]) -> Iterator[Message]:
    if header[b"op"] == _MESSAGE:
        seconds, nanoseconds = struct.unpack("<II", header[b"time"])
        yield topics[header[b"conn"]], seconds * 10**9 + nanoseconds, data
    elif header[b"op"] == _CONNECTION:
        about = {key: value.decode(errors="replace") for key, value in _fields(data).items()}
        name = "/" + header[b"topic"].decode(errors="replace").lstrip("/")
        topics[header[b"conn"]] = Topic(name, about[b"type"], "ros1", about.get(b"message_definition", ""))


def _header(file: IO[bytes]) -> tuple[Fields, int]:
    """A record's fields, and the length of the data that follows."""
    if (length := _number(_exactly(file, 4))) > limits.LINE_BYTES:
        raise ValueError("no header is that long")
    return _fields(_exactly(file, length)), _number(_exactly(file, 4))


def _fields(data: bytes) -> Fields:
    fields, at = {}, 0
    while at < len(data):
        end = at + 4 + _number(data[at : at + 4])
        name, _, fields[name] = data[at + 4 : end].partition(b"=")
        at = end
    return fields


def _exactly(file: IO[bytes], length: int) -> bytes:
    if len(data := file.read(length)) < length:
        raise EOFError
    return data


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")
