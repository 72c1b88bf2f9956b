"""Read the workbooks of Excel and LibreOffice."""

import re
import zipfile
import zlib
from datetime import date, datetime, time
from functools import partial
from pathlib import Path
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from simgate.errors import InputError
from simgate.fleet.tables.base import HEADER_SEARCH_ROWS, Recognise, Row, Sheet, find_header, sheet_of_rows
from simgate.fleet.tables.workbook_survey import MergedRange, survey_workbook


def read_workbook(path: Path, recognise: Recognise) -> list[Sheet]:
    """Return a table for each worksheet that is not empty. Every cell is read as text."""
    try:
        merged_by_sheet = survey_workbook(path)
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
            rows_by_sheet = {
                name: _read_rows(workbook.get_sheet_by_name(name), merged_by_sheet.get(name, []))
                for name in workbook.sheet_names
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error, ExpatError, ValueError) as error:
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


def _read_rows(sheet: CalamineSheet, surveyed_ranges: list[MergedRange]) -> list[Row]:
    values = sheet.to_python(skip_empty_area=False) if sheet.height else []
    grid = [[_cell_text(value) for value in row] for row in values]
    # A cell that is merged downwards applies to each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or surveyed_ranges:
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
