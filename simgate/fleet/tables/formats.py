"""Open any table. Its format is told from its content, since names mislead."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from simgate.errors import InputError
from simgate.fleet.packing import head_of, unpacked
from simgate.fleet.tables.base import Recognise, Sheet
from simgate.fleet.tables.delimited import read_delimited
from simgate.fleet.tables.json_records import read_json
from simgate.fleet.tables.parquet import read_parquet
from simgate.fleet.tables.workbooks import read_workbook
from simgate.system.text import decode

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".json", ".jsonl", ".ndjson", ".parquet")
_BY_MAGIC: dict[bytes, Callable[[Path, Recognise], list[Sheet]]] = {
    b"PAR1": read_parquet,
    b"PK\x03\x04": read_workbook,
    b"\xd0\xcf\x11\xe0": read_workbook,
}


@contextmanager
def open_table(path: Path, recognise: Recognise) -> Iterator[list[Sheet]]:
    """The file's sheets, of which there is at least one. An error's message does not name the file."""
    with unpacked(path) as plain:
        head = head_of(plain)
        is_json = (
            re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]])', decode(head)) or ".json" in "".join(path.suffixes[-2:]).lower()
        )
        sheets = _BY_MAGIC.get(head[:4], read_json if is_json else read_delimited)(plain, recognise) if head else []
        if not any(header.strip() for sheet in sheets for header in sheet.headers):
            raise InputError("it is empty.")
        yield sheets
