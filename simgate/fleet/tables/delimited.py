"""Text whose cells are set apart by commas, semicolons, tabs, bars or spaces."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import (
    FLAW,
    HEADER_SEARCH_ROWS,
    ROW,
    Recognise,
    Row,
    Sheet,
    find_header,
    frames_of,
    sheet_of_frames,
)
from simgate.fleet.tables.cells import no_problems
from simgate.fleet.tables.lines import lines_of, open_text, read_lines

SEPARATORS = ",;\t| "
BLOCK_CHARACTERS = 8 << 20
_END = "\0end"
_CLOSED = r'^(?:(?:"(?:[^"]|"")*"|[^"{0}]*)(?:{0}|$))*$'
"""A line that leaves no quotation mark open, given the separator."""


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
    first = next(islice(_whole(read_lines(path), separator, len(headers)), index + 1, None), None)
    return [sheet_of_frames("", headers, first, lambda: _frames(path, separator, len(headers), first))]


def _frames(path: Path, separator: str, width: int, first: Row | None) -> Iterator[pl.DataFrame]:
    """A block at a time. Polars splits a tidy block, and the csv module one that is not."""
    if first is None:
        return
    with open_text(path) as text:
        number = 1 + sum(1 for _ in islice(lines_of(text), first[0] - 1))
        while block := text.read(BLOCK_CHARACTERS):
            block += next(lines_of(text), "")
            lines = pl.Series([block.removesuffix("\n")]).str.split("\n").explode()
            if (frame := _tidy(block, lines, separator, width, number)) is not None:
                yield frame
            elif lines.str.contains(_CLOSED.format(f"\\x{ord(separator):02x}")).all():
                yield from frames_of(_whole(lines_of(io.StringIO(block)), separator, width, number), width)
            else:  # A quoted cell may run on into the next block.
                rest = chain(lines_of(io.StringIO(block)), lines_of(text))
                yield from frames_of(_whole(rest, separator, width, number), width)
            number += len(lines)


def _tidy(block: str, lines: pl.Series, separator: str, width: int, number: int) -> pl.DataFrame | None:
    """Where each line has all its cells, and a quoted cell holds no separator."""
    if separator == " ":
        lines = lines.str.strip_chars()
    if lines.str.len_bytes().gt(limits.LINE_BYTES).any() or (separator == " " and lines.str.contains("  ").any()):
        return None
    *cells, beyond = lines.str.split_exact(separator, width).struct.unnest().get_columns()
    if beyond.count() or cells[-1].null_count() or any(mark in block for mark in ("\ufeff", "`", "\0", "\x1a")):
        return None
    if '"' in block:
        for index, column in enumerate(cells):
            if column.str.contains('"', literal=True).any():
                if not column.str.contains(r'^("[^"]*"|[^"]*)$').all():
                    return None
                cells[index] = column.str.strip_chars('"')
    numbers = pl.int_range(number, number + len(lines), eager=True).alias(ROW)
    return pl.DataFrame([numbers, no_problems(len(lines)).alias(FLAW), *(c.alias(str(i)) for i, c in enumerate(cells))])


def _split(lines: Iterable[str], separator: str, first: int = 1) -> Iterator[Row]:
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    start = first
    try:
        for cells in reader:
            yield start, cells, None if first + reader.line_num - 1 == start else ""
            start = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {start} cannot be read: {error}. Is a quotation mark left open?") from error


def _whole(lines: Iterable[str], separator: str, width: int, first: int = 1) -> Iterator[Row]:
    """Every row. A quotation mark that is left open swallows the rows after it, which must not pass unseen."""
    for number, cells, flaw in _split(chain(lines, [_END]), separator, first):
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
