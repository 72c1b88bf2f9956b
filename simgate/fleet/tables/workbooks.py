"""Read Excel workbooks."""

import re
import zipfile
from datetime import date, datetime, time
from functools import partial
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import HEADER_SEARCH_ROWS, Recognise, Row, Sheet, find_header, sheet_of_rows

_FILLED_CELL = rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>'
"""The tag that opens a filled cell in a worksheet's XML. Its groups are the column's letters and the row's number."""


def read_workbook(path: Path, recognise: Recognise) -> list[Sheet]:
    """Return a table for each worksheet that is not empty. Every cell is read as text."""
    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
            rows_by_sheet = {name: _read_rows(workbook.get_sheet_by_name(name)) for name in workbook.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"it does not open as a workbook ({error}). Is it cut short, or locked by a password?"
        ) from error

    sheets = []
    for name, rows in rows_by_sheet.items():
        if not rows:
            continue
        header = find_header(rows[:HEADER_SEARCH_ROWS], recognise)
        _, headers, _ = rows[header.index]
        body = rows[header.index + 1 :]
        sheets.append(sheet_of_rows(name, headers, partial(iter, body)))
    return sheets


def _check_size(path: Path) -> None:
    """Refuse a workbook that is too large to load.

    A sheet is loaded as a full rectangle, so one stray cell in a far corner could take all memory.
    """
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        unpacked_bytes = sum(part.file_size for part in parts)
        limits.check_unpacked(unpacked_bytes, path.stat().st_size, limits.IN_MEMORY_BYTES)
        for part in parts:
            if "worksheets/" in part.filename and part.filename.endswith(".xml"):
                cell_count = _cells_in_rectangle(archive.read(part))
                limits.check(cell_count, limits.SHEET_CELLS, "cells in a sheet", "Delete stray cells, or use CSV.")


def _cells_in_rectangle(worksheet_xml: bytes) -> int:
    addresses = set(re.findall(_FILLED_CELL, worksheet_xml))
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


def _read_rows(sheet: CalamineSheet) -> list[Row]:
    values = sheet.to_python(skip_empty_area=False) if sheet.height else []
    grid = [[_cell_text(value) for value in row] for row in values]
    # A cell that is merged downwards applies to each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = grid[top][left]
    return [(number, cells, None) for number, cells in enumerate(grid, 1)]


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        if value.is_integer():
            return str(int(value))
        # A spare zero keeps the point in 1.234 from looking like a thousands mark.
        return re.sub(r"^(-?\d+\.\d{3})$", r"\g<1>0", repr(value))
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    return str(value)
