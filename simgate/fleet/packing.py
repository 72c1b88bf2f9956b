"""Files packed with gzip or Zstandard."""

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
_GZIP_MAGIC, ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file itself, or a temporary one of the same name."""
    limits.check(path.stat().st_size, limits.FILE_BYTES, "bytes")
    if not (head := head_of(path)).startswith((_GZIP_MAGIC, ZSTD_MAGIC)):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="simgate-") as folder:
        plain = Path(folder) / path.name
        try:
            with path.open("rb") as packed, plain.open("wb") as target:
                for piece in _gunzipped(packed) if head.startswith(_GZIP_MAGIC) else _unzstd(packed):
                    target.write(piece)
                    limits.check_unpacked(target.tell(), packed.tell())
        except (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
            raise InputError(f"it does not unpack ({error}). Is it cut short?") from error
        yield plain


def _gunzipped(packed: IO[bytes]) -> Iterator[bytes]:
    with gzip.open(packed) as source:
        while piece := source.read(1 << 22):
            yield piece


def _unzstd(packed: IO[bytes]) -> Iterator[bytes]:
    """Zstandard's own reader does not notice a file that is cut short. A KiB unpacks to 32 MiB at most."""
    frame = zstandard.ZstdDecompressor().decompressobj()
    while data := packed.read(1024):
        while data:
            frame = zstandard.ZstdDecompressor().decompressobj() if frame.eof else frame
            yield frame.decompress(data)
            data = frame.unused_data
    if not frame.eof:
        raise EOFError("it ends in the middle of a frame")
