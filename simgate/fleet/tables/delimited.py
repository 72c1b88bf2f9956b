"""Read text whose cells are set apart by commas, semicolons, tabs, bars or spaces.

Two libraries split the rows, because neither is enough alone. The csv module reads any row and knows its line, but is
about ten times slower, so polars splits each block that is regular. `polars.read_csv` cannot do both jobs: it gives no
line numbers, and refuses a whole file for one surplus cell or a stray quotation mark, as in `5" bolt`. The separator
is the one that gives the best header, because `csv.Sniffer` fails on a title above the header.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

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
from simgate.fleet.tables.lines import TextFile, lines_of

SEPARATORS = ",;\t| "
BLOCK_CHARACTERS = 8 << 20

_END_OF_FILE = "\0end"
"""A line that is added after the last. It ends up inside a cell if a quotation mark is never closed."""
_ALL_QUOTES_CLOSED = r'^(?:(?:"(?:[^"]|"")*"|[^"{separator}]*)(?:{separator}|$))*$'
_PLAINLY_QUOTED_CELL = r'^("[^"]*"|[^"]*)$'
_CLEANED_BY_LINE = ("\ufeff", "`", "\0", "\x1a")
"""The characters that `lines_of` may remove."""


@dataclass(frozen=True)
class _Dialect:
    """One way to split a file, with the header that it gives."""

    separator: str
    header_index: int
    headers: list[str]
    score: tuple[int, bool, int]


def read_delimited(file: TextFile, recognise: Recognise) -> list[Sheet]:
    """Return the file's table, split at the separator that gives the best header. An empty file has no table."""
    csv.field_size_limit(limits.LINE_BYTES)
    first_lines = list(islice(file.lines(), 2 * HEADER_SEARCH_ROWS))
    attempts = [_try_separator(first_lines, separator, recognise) for separator in SEPARATORS]
    dialects = [dialect for dialect in attempts if dialect is not None]
    if not dialects:
        return []
    best = max(dialects, key=lambda dialect: dialect.score)
    width = len(best.headers)

    rows = _checked_rows(file.lines(), best.separator, width)
    first_row = next(islice(rows, best.header_index + 1, None), None)
    return [sheet_of_frames("", best.headers, first_row, lambda: _read_frames(file, best.separator, width, first_row))]


def _try_separator(lines: list[str], separator: str, recognise: Recognise) -> _Dialect | None:
    rows = list(islice(_split_with_csv(lines, separator), HEADER_SEARCH_ROWS))
    if not rows:
        return None
    header = find_header(rows, recognise)
    _, headers, _ = rows[header.index]
    if separator == " " and not _is_space_separated(headers, rows[header.index :]):
        return None
    splits_at_a_mark = header.filled_cells > 1 and separator != " "
    score = (header.known_names, splits_at_a_mark, header.filled_cells)
    return _Dialect(separator, header.index, headers, score)


def _is_space_separated(headers: list[str], rows_from_header: list[Row]) -> bool:
    """Say whether the rows bear out a split at spaces. The words of any title or header split at spaces too."""
    rows_as_wide = sum(len(cells) == len(headers) for _, cells, _ in rows_from_header)
    most_rows_agree = 2 * rows_as_wide > len(rows_from_header) + 1
    has_other_separator = any(mark in header for header in headers for mark in ",;\t|")
    return most_rows_agree and not has_other_separator


def _read_frames(file: TextFile, separator: str, width: int, first_row: Row | None) -> Iterator[pl.DataFrame]:
    """Read from `first_row` on, a block at a time. Polars splits a regular block, and the csv module any other."""
    if first_row is None:
        return
    all_quotes_closed = _ALL_QUOTES_CLOSED.format(separator=f"\\x{ord(separator):02x}")
    with file.open() as text:
        lines_above = islice(lines_of(text), first_row[0] - 1)
        line_number = 1 + sum(1 for _ in lines_above)
        while block := text.read(BLOCK_CHARACTERS):
            block += next(lines_of(text), "")  # Finish the block's last line.
            lines = pl.Series([block.removesuffix("\n")]).str.split("\n").explode()
            frame = _split_with_polars(block, lines, separator, width, line_number)
            if frame is not None:
                yield frame
            else:
                irregular: Iterable[str] = lines_of(io.StringIO(block))
                if not lines.str.contains(all_quotes_closed).all():
                    # A quoted cell may run on into the next block, so the csv module reads the rest of the file.
                    irregular = chain(irregular, lines_of(text))
                yield from frames_of(_checked_rows(irregular, separator, width, line_number), width)
            line_number += len(lines)


def _split_with_polars(
    block: str, lines: pl.Series, separator: str, width: int, first_line: int
) -> pl.DataFrame | None:
    """Split a regular block: each line has `width` cells, and no quoted cell contains a separator. Else return None."""
    if separator == " ":
        lines = lines.str.strip_chars()
        if lines.str.contains("  ").any():
            return None
    if lines.str.len_bytes().gt(limits.LINE_BYTES).any():
        return None

    *columns, surplus = lines.str.split_exact(separator, width).struct.unnest().get_columns()
    if surplus.count() or columns[-1].null_count():
        return None
    if any(character in block for character in _CLEANED_BY_LINE):
        return None
    if '"' in block:
        for index, column in enumerate(columns):
            if not column.str.contains('"', literal=True).any():
                continue
            if not column.str.contains(_PLAINLY_QUOTED_CELL).all():
                return None
            columns[index] = column.str.strip_chars('"')

    numbers = pl.int_range(first_line, first_line + len(lines), eager=True).alias(ROW)
    flaws = no_problems(len(lines)).alias(FLAW)
    cells = [column.alias(str(index)) for index, column in enumerate(columns)]
    return pl.DataFrame([numbers, flaws, *cells])


def _split_with_csv(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    """Yield each row with the number of its first line. A row that spans lines has the flaw '', for the caller."""
    if separator == " ":
        lines = map(str.strip, lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = first_line
    try:
        for cells in reader:
            next_start = first_line + reader.line_num
            spans_lines = next_start != start + 1
            yield start, cells, "" if spans_lines else None
            start = next_start
    except csv.Error as error:
        raise InputError(f"line {start} cannot be read: {error}. Is a quotation mark left open?") from error


def _checked_rows(lines: Iterable[str], separator: str, width: int, first_line: int = 1) -> Iterator[Row]:
    """Yield every row. A quotation mark that is left open swallows the rows after it, which must not pass unseen."""
    for number, cells, flaw in _split_with_csv(chain(lines, [_END_OF_FILE]), separator, first_line):
        if flaw is not None:  # The row spans lines.
            if cells and cells[-1].endswith(_END_OF_FILE):
                raise InputError(f"line {number} opens a quotation mark that is never closed.")
            flaw = None
            if width > 2 and any(_contains_a_row(cell, separator, width) for cell in cells):
                flaw = "a quoted cell holds what looks like other rows. Is a quotation mark left open?"
        elif cells == [_END_OF_FILE]:
            return
        yield number, cells, flaw


def _contains_a_row(cell: str, separator: str, width: int) -> bool:
    if separator == " ":
        return False
    later_lines = cell.split("\n")[1:]
    return any(line.count(separator) >= width - 1 for line in later_lines)
