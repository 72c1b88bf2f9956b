"""What the readers of MCAP files, ROS 2 databases and ROS 1 bags have in common."""

import bz2
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import lz4.frame
import zstandard

from simgate.errors import InputError
from simgate.fleet import limits


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    encoding: str
    """Of its messages: cdr, ros1, json, or one that simgate does not decode."""
    definition: str = ""
    is_idl: bool = False


Message = tuple[Topic, int, bytes | memoryview]
"""Its topic, when it was recorded in ns, and its data."""


@dataclass
class Bag:
    """What a reader learns besides the messages."""

    metadata: dict[str, str] = field(default_factory=dict)
    damage: list[str] = field(default_factory=list)
    """Each says what could not be read, and at which byte."""


ReadBag = Callable[[Path, Bag], Iterator[Message]]


def unpack(compression: str, data: bytes | memoryview, size: int) -> bytes | memoryview:
    """Up to `size` bytes: as much as there is, where the data is cut short or damaged."""
    limits.check(size, limits.IN_MEMORY_BYTES, "bytes in one chunk", "Write it again with smaller chunks.")
    if compression in ("", "none"):
        return data
    openers: dict[str, Callable[[io.BytesIO], io.BufferedIOBase]] = {
        "zstd": lambda packed: zstandard.ZstdDecompressor().stream_reader(packed),  # type: ignore[dict-item, return-value]
        "lz4": lz4.frame.LZ4FrameFile,
        "bz2": bz2.BZ2File,
    }
    if compression not in openers:
        raise InputError(f"its chunks are packed with '{compression[:20]}'. simgate reads {', '.join(openers)}.")
    plain, source = bytearray(), openers[compression](io.BytesIO(data))
    try:
        while len(plain) < size and (piece := source.read1(min(size - len(plain), 1 << 20))):
            plain += piece
    except (EOFError, OSError, RuntimeError, zstandard.ZstdError):
        pass  # The caller sees that it is shorter than it should be.
    return memoryview(plain)
