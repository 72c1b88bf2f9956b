"""Unpack files that are compressed with gzip or Zstandard."""

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import zstandard

from simgate.errors import InputError
from simgate.fleet import limits

SUFFIXES = (".gz", ".zst", ".zstd")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_GZIP_MAGIC = b"\x1f\x8b"
_HEAD_BYTES = 4096
_GZIP_OUTPUT_BYTES = 4 << 20
_ZSTD_INPUT_BYTES = 1024
"""A KiB unpacks to 32 MiB at most, so memory stays bounded."""


def read_head(path: Path) -> bytes:
    """Return the first bytes of a file, which are enough to tell its format."""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yield the file itself if it is not compressed, or else an unpacked temporary copy of the same name."""
    limits.check(path.stat().st_size, limits.FILE_BYTES, "bytes")
    head = read_head(path)
    if not head.startswith((_GZIP_MAGIC, ZSTD_MAGIC)):
        yield path
        return
    read_blocks = _read_gzip if head.startswith(_GZIP_MAGIC) else _read_zstd
    with tempfile.TemporaryDirectory(prefix="simgate-") as folder:
        plain = Path(folder) / path.name
        try:
            with path.open("rb") as packed, plain.open("wb") as target:
                for block in read_blocks(packed):
                    target.write(block)
                    limits.check_unpacked(target.tell(), packed.tell())
        except (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
            raise InputError(f"it does not unpack ({error}). Is it cut short?") from error
        yield plain


def _read_gzip(packed: IO[bytes]) -> Iterator[bytes]:
    with gzip.open(packed) as source:
        while block := source.read(_GZIP_OUTPUT_BYTES):
            yield block


def _read_zstd(packed: IO[bytes]) -> Iterator[bytes]:
    """Decompress frame by frame, because the stream reader of `zstandard` does not notice a file that is cut short."""
    frame = zstandard.ZstdDecompressor().decompressobj()
    while data := packed.read(_ZSTD_INPUT_BYTES):
        while data:
            if frame.eof:
                frame = zstandard.ZstdDecompressor().decompressobj()
            yield frame.decompress(data)
            data = frame.unused_data
    if not frame.eof:
        raise EOFError("it ends in the middle of a frame")
