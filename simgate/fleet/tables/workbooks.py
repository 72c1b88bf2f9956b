"""Excel workbooks."""

import re
import zipfile
from datetime import date, datetime, time
from functools import partial
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import HEADER_SEARCH_ROWS, Recognise, Row, Sheet, find_header, sheet_of_rows


def read_workbook(path: Path, recognise: Recognise) -> list[Sheet]:
    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            grids = {name: _rows(book.get_sheet_by_name(name)) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"it does not open as a workbook ({error}). Is it cut short, or locked by a password?"
        ) from error
    sheets = []
    for name, rows in grids.items():
        if rows:
            _, index = find_header(rows[:HEADER_SEARCH_ROWS], recognise)
            sheets.append(sheet_of_rows(name, rows[index][1], partial(iter, rows[index + 1 :])))
    return sheets


def _check_size(path: Path) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell in a far corner could take all memory."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        limits.check_unpacked(sum(part.file_size for part in parts), path.stat().st_size, limits.IN_MEMORY_BYTES)
        for part in parts:
            if "worksheets/" in part.filename and part.filename.endswith(".xml"):
                filled = set(re.findall(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>', archive.read(part)))
                width = max((_column_number(letters) for letters in {cell[0] for cell in filled}), default=0)
                height = max((int(cell[1]) for cell in filled), default=0)
                limits.check(width * height, limits.SHEET_CELLS, "cells in a sheet", "Delete stray cells, or use CSV.")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters)))


def _rows(sheet: CalamineSheet) -> list[Row]:
    grid = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)] if sheet.height else []
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in grid[top + 1 : bottom + 1]:  # A cell merged downwards speaks for each of its rows.
            if left < len(row):
                row[left] = grid[top][left]
    return [(number, cells, None) for number, cells in enumerate(grid, 1)]


def _text(cell: object) -> str:
    if isinstance(cell, float):
        # A spare zero keeps 1.234 from reading as a thousand and more.
        return str(int(cell)) if cell.is_integer() else re.sub(r"^(-?\d+\.\d{3})$", r"\g<1>0", repr(cell))
    return cell.isoformat() if isinstance(cell, datetime | date | time) else str(cell)
