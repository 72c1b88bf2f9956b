"""What the readers of MCAP files, ROS 2 databases and ROS 1 bags have in common.

A bag is any of those three. Its reader yields the messages, still encoded, and `decoding` turns them into fields.
"""

import bz2
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lz4.frame
import zstandard

from simgate.errors import InputError
from simgate.fleet import limits

_DECOMPRESSORS: dict[str, Callable[[io.BytesIO], Any]] = {
    "zstd": lambda compressed: zstandard.ZstdDecompressor().stream_reader(compressed),
    "lz4": lz4.frame.LZ4FrameFile,
    "bz2": bz2.BZ2File,
}
_BYTES_PER_READ = 1 << 20


@dataclass(frozen=True, eq=False)  # It is looked up for each message, and its identity is the quickest key.
class Topic:
    """A topic of a bag, with all that is needed to decode its messages."""

    name: str
    type: str
    encoding: str
    """How its messages are encoded: cdr, ros1, protobuf, json, or in a way that simgate does not decode."""
    definition: str = ""
    """The text that defines the message type, if the file has it."""
    is_idl: bool = False
    """Whether the definition is in IDL. Otherwise it is in the .msg format."""
    descriptors: bytes = b""
    """What defines a Protobuf type: a serialized FileDescriptorSet."""


Message = tuple[Topic, int, bytes | memoryview]
"""A message's topic, the time at which it was recorded in ns, and its encoded data."""


@dataclass
class Bag:
    """What is needed from a bag, and what its reader learns besides the messages. The reader fills that in."""

    needs: Callable[[Topic], bool] = lambda topic: True
    """Says whether a topic's messages are decoded. For the others, a reader may yield empty data."""
    metadata: dict[str, str] = field(default_factory=dict)
    damage: list[str] = field(default_factory=list)
    """Each entry says what could not be read, and at which byte."""

    def note_cut_short(self, file_size: int, record_start: int) -> None:
        """Record that the file ends in the middle of a record."""
        self.damage.append(
            f"it is cut short after {file_size:,} bytes, in a record that starts at byte {record_start:,}"
        )


ReadBag = Callable[[Path, Bag], Iterator[Message]]


def check_record_size(size: int) -> None:
    """Refuse the file if a record of `size` bytes is too large to read into memory."""
    limits.check(size, limits.IN_MEMORY_BYTES, "bytes in one record", "Is it damaged?")


def decompress(compression: str, data: bytes | memoryview, size: int) -> bytes | memoryview:
    """Decompress up to `size` bytes. If the data is cut short or damaged, return as much as can be read.

    `mcap` and `rosbags` decompress a chunk in one call. That gives nothing of a chunk that is cut short, and lets a
    chunk that understates its size fill the memory.
    """
    limits.check(size, limits.IN_MEMORY_BYTES, "bytes in one chunk", "Write it again with smaller chunks.")
    if compression in ("", "none"):
        return data
    if compression not in _DECOMPRESSORS:
        supported = ", ".join(_DECOMPRESSORS)
        raise InputError(f"its chunks are packed with '{compression[:20]}'. simgate reads {supported}.")
    stream = _DECOMPRESSORS[compression](io.BytesIO(data))
    plain = bytearray()
    # After an error, the caller sees that the result is shorter than it should be.
    with suppress(EOFError, OSError, RuntimeError, zstandard.ZstdError):
        while len(plain) < size:
            block = stream.read1(min(size - len(plain), _BYTES_PER_READ))
            if not block:
                break
            plain += block
    return memoryview(plain)
