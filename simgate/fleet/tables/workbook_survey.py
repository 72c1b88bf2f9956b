"""Look through a workbook before it is loaded, and refuse one that is too large.

calamine loads a sheet as a full rectangle, so one stray cell in a far corner could take all memory.
"""

import re
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.parsers import expat

from simgate.fleet import limits

MergedRange = tuple[tuple[int, int], tuple[int, int]]
"""The row and the column of the first and of the last of some merged cells, counted from 0."""

_XLSX_FILLED_CELL = rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>'
"""The tag that opens a filled cell in a worksheet's XML. Its groups are the column's letters and the row's number."""
_XLSB_ROW_RECORD = 0
_XLSB_FILLED_CELL_RECORDS = range(2, 12)
_ODS_CELLS = ("table:table-cell", "table:covered-table-cell")


def survey_workbook(path: Path) -> dict[str, list[MergedRange]]:
    """Check the workbook against the limits. Return the merged cells of each sheet of an .ods, as calamine does not."""
    if not zipfile.is_zipfile(path):  # A sheet of an .xls file has room for only 17 million cells.
        limits.check(path.stat().st_size, limits.IN_MEMORY_BYTES, "bytes of workbook")
        return {}
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        unpacked_bytes = sum(part.file_size for part in parts)
        limits.check_unpacked(unpacked_bytes, path.stat().st_size, limits.IN_MEMORY_BYTES)
        for part in parts:
            if "worksheets/" in part.filename and part.filename.endswith(".xml"):
                _check_cells(_cells_in_xlsx_sheet(archive.read(part)))
            elif "worksheets/sheet" in part.filename and part.filename.endswith(".bin"):
                _check_cells(_cells_in_xlsb_sheet(archive.read(part)))
        if "content.xml" not in archive.namelist():
            return {}
        with archive.open("content.xml") as content:
            return _OdsSurvey().run(content)


def _check_cells(cell_count: int) -> None:
    limits.check(cell_count, limits.SHEET_CELLS, "cells in a sheet", "Delete stray cells, or use CSV.")


def _cells_in_xlsx_sheet(worksheet_xml: bytes) -> int:
    addresses = set(re.findall(_XLSX_FILLED_CELL, worksheet_xml))
    columns = {letters for letters, _ in addresses}
    width = max(map(_column_number, columns), default=0)
    height = max((int(row) for _, row in addresses), default=0)
    return width * height


def _column_number(letters: bytes) -> int:
    """Return 1 for column A, and 27 for column AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _cells_in_xlsb_sheet(worksheet: bytes) -> int:
    """Count the cells up to the last filled row and column. A row's or a cell's record starts with its index."""
    row = 0
    height = 0
    width = 0
    try:
        for record_type, start in _xlsb_records(worksheet):
            if record_type == _XLSB_ROW_RECORD:
                (row,) = struct.unpack_from("<I", worksheet, start)
            elif record_type in _XLSB_FILLED_CELL_RECORDS:
                (column,) = struct.unpack_from("<I", worksheet, start)
                height = max(height, row + 1)
                width = max(width, column + 1)
    except (IndexError, struct.error) as error:
        raise ValueError("a sheet ends in the middle of a record") from error
    return width * height


def _xlsb_records(worksheet: bytes) -> Iterator[tuple[int, int]]:
    """Yield the type of each record, and the position at which its data start."""
    position = 0
    while position < len(worksheet):
        record_type, position = _read_varint(worksheet, position)
        size, position = _read_varint(worksheet, position)
        yield record_type, position
        position += size


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    """Return a number of up to four bytes, with seven bits in each, and the position after it."""
    number = 0
    for offset in range(4):
        byte = data[start + offset]
        number |= (byte & 0x7F) << (7 * offset)
        if byte < 0x80:
            break
    return number, start + offset + 1


class _OdsSurvey:
    """Follows the XML of an .ods file, in which one short tag can repeat a row, a cell or a space a million times."""

    def __init__(self) -> None:
        self._merged_by_sheet: dict[str, list[MergedRange]] = {}
        self._merged: list[MergedRange] = []
        self._rows = range(0)
        self._columns = range(0)
        self._width = 0
        self._characters = 0
        self._copies = 1
        """How many cells share the text that is being read."""

    def run(self, content: IO[bytes]) -> dict[str, list[MergedRange]]:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element
        parser.CharacterDataHandler = lambda text: self._count_characters(len(text))
        parser.ParseFile(content)
        return self._merged_by_sheet

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _ODS_CELLS:
            self._start_cell(attributes)
        elif tag == "table:table-row":
            self._rows = _following(self._rows, attributes.get("table:number-rows-repeated", "1"))
            self._columns = range(0)
        elif tag == "text:s":
            self._count_characters(abs(int(attributes.get("text:c", "1"))))
        elif tag == "table:table":
            self._merged = self._merged_by_sheet.setdefault(attributes.get("table:name", ""), [])
            self._rows = range(0)
            self._width = 0

    def _end_element(self, tag: str) -> None:
        if tag in _ODS_CELLS:
            self._copies = 1

    def _start_cell(self, attributes: dict[str, str]) -> None:
        self._columns = _following(self._columns, attributes.get("table:number-columns-repeated", "1"))
        if not any(name.startswith("office:") for name in attributes):
            return  # The cell is blank. LibreOffice repeats such cells to the edge of the sheet.
        self._copies = len(self._rows) * len(self._columns)
        self._width = max(self._width, self._columns.stop)
        _check_cells(self._width * self._rows.stop)
        self._count_characters(len(attributes.get("office:string-value", "")))
        rows_spanned = int(attributes.get("table:number-rows-spanned", "1"))
        if rows_spanned > 1:
            top = self._rows.start
            left = self._columns.start
            self._merged.append(((top, left), (top + rows_spanned - 1, left)))

    def _count_characters(self, count: int) -> None:
        self._characters += count * self._copies
        limits.check(self._characters, limits.IN_MEMORY_BYTES, "bytes when unpacked")


def _following(previous: range, repeats: str) -> range:
    """Return the indices of the rows or the columns that come after `previous`."""
    count = int(repeats)
    if not 0 < count < 2**31:
        raise ValueError(f"a row or a cell is repeated {count} times")
    return range(previous.stop, previous.stop + count)
