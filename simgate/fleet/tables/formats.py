"""Open any table. Its format is told from its content, since names mislead."""

import gzip
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import Recognise, Sheet
from simgate.fleet.tables.delimited import read_delimited
from simgate.fleet.tables.json_records import read_json
from simgate.fleet.tables.parquet import read_parquet
from simgate.fleet.tables.workbooks import read_workbook
from simgate.text import decode

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".json", ".jsonl", ".ndjson", ".parquet")
_BY_MAGIC: dict[bytes, Callable[[Path, Recognise], list[Sheet]]] = {
    b"PAR1": read_parquet,
    b"PK\x03\x04": read_workbook,
    b"\xd0\xcf\x11\xe0": read_workbook,
}


@contextmanager
def open_table(path: Path, recognise: Recognise) -> Iterator[list[Sheet]]:
    """The file's sheets, of which there is at least one. An error's message does not name the file."""
    limits.check(path.stat().st_size, limits.FILE_BYTES, "bytes")
    with _unpacked(path) as plain:
        head = _head(plain)
        is_json = (
            re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]])', decode(head)) or ".json" in "".join(path.suffixes[-2:]).lower()
        )
        sheets = _BY_MAGIC.get(head[:4], read_json if is_json else read_delimited)(plain, recognise) if head else []
        if not any(header.strip() for sheet in sheets for header in sheet.headers):
            raise InputError("it is empty.")
        yield sheets


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    if not _head(path).startswith(b"\x1f\x8b"):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="simgate-") as folder:
        plain = Path(folder) / "unpacked"
        try:
            with path.open("rb") as packed, gzip.open(packed) as source, plain.open("wb") as target:
                while chunk := source.read(1 << 22):
                    target.write(chunk)
                    limits.check_unpacked(target.tell(), packed.tell())
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"it does not unpack ({error}). Is it cut short?") from error
        yield plain
