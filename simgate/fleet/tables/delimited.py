"""Text whose cells are set apart by commas, semicolons, tabs, bars or spaces."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import HEADER_SEARCH_ROWS, Recognise, Row, Sheet, find_header, sheet_of_rows
from simgate.fleet.tables.lines import read_lines

SEPARATORS = ",;\t| "
_END = "\0end"


def read_delimited(path: Path, recognise: Recognise) -> list[Sheet]:
    csv.field_size_limit(limits.LINE_BYTES)
    head = list(islice(read_lines(path), 2 * HEADER_SEARCH_ROWS))
    tried = []
    for separator in SEPARATORS:
        rows = list(islice(_split(head, separator), HEADER_SEARCH_ROWS))
        (known, cells), index = find_header(rows, recognise)
        # Words in a title or a header split at spaces too, so spaces count only where the rows below agree.
        even = rows and 2 * sum(len(row[1]) == len(rows[index][1]) for row in rows[index:]) > len(rows) - index + 1
        if rows and (separator != " " or (even and not any(mark in "".join(rows[index][1]) for mark in ",;\t|"))):
            tried.append(((known, cells > 1 and separator != " ", cells), separator, index, rows[index][1]))
    if not tried:
        return []
    _, separator, index, headers = max(tried, key=lambda attempt: attempt[0])
    return [sheet_of_rows("", headers, lambda: islice(_whole(path, separator, len(headers)), index + 1, None))]


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    start = 1
    try:
        for cells in reader:
            yield start, cells, None if reader.line_num == start else ""
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {start} cannot be read: {error}. Is a quotation mark left open?") from error


def _whole(path: Path, separator: str, width: int) -> Iterator[Row]:
    """Every row. A quotation mark that is left open swallows the rows after it, which must not pass unseen."""
    for number, cells, flaw in _split(chain(read_lines(path), [_END]), separator):
        if flaw is not None:  # The row spans lines.
            if cells and cells[-1].endswith(_END):
                raise InputError(f"line {number} opens a quotation mark that is never closed.")
            swallowed = width > 2 and any(_holds_a_row(cell, separator, width) for cell in cells)
            flaw = (
                "a quoted cell holds what looks like other rows. Is a quotation mark left open?" if swallowed else None
            )
        elif cells == [_END]:
            return
        yield number, cells, flaw


def _holds_a_row(cell: str, separator: str, width: int) -> bool:
    return separator != " " and any(line.count(separator) >= width - 1 for line in cell.split("\n")[1:])
