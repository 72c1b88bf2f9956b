"""Open any table. Its format is told from its content, since names mislead."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from simgate.errors import InputError
from simgate.fleet.packing import read_head, unpacked
from simgate.fleet.tables.base import Recognise, Sheet
from simgate.fleet.tables.delimited import read_delimited
from simgate.fleet.tables.json_records import read_json
from simgate.fleet.tables.lines import TextFile
from simgate.fleet.tables.parquet import read_parquet
from simgate.fleet.tables.workbooks import read_workbook

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".parquet")

_PARQUET_MAGIC = b"PAR1"
_ZIP_MAGIC = b"PK\x03\x04"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_JSON_START = r'\s*(\{\s*["}]|\[\s*[\[{\]])'


@contextmanager
def open_table(path: Path, recognise: Recognise, encoding: str | None = None) -> Iterator[list[Sheet]]:
    """Yield the file's sheets, of which there is at least one. An error's message does not name the file.

    `encoding` is that of a text file, and is detected if it is not given.
    """
    with unpacked(path) as plain:
        sheets = _read_sheets(plain, recognise, encoding)
        if not any(header.strip() for sheet in sheets for header in sheet.headers):
            raise InputError("it is empty.")
        yield sheets


def _read_sheets(path: Path, recognise: Recognise, encoding: str | None) -> list[Sheet]:
    head = read_head(path)
    if not head:
        return []
    if head.startswith(_PARQUET_MAGIC):
        return read_parquet(path)
    if head.startswith((_ZIP_MAGIC, _XLS_MAGIC)):
        return read_workbook(path, recognise)
    file = TextFile.at(path, encoding)
    is_named_json = ".json" in "".join(path.suffixes[-2:]).lower()
    if is_named_json or re.match(_JSON_START, file.head()):
        sheets = read_json(file, recognise)
    else:
        sheets = read_delimited(file, recognise)
    if encoding or file.encoding.lower().startswith("utf"):
        return sheets
    return [replace(sheet, guessed_code_page=file.encoding) for sheet in sheets]
