"""Read text whose cells are set apart by commas, semicolons, tabs, bars or spaces.

Two libraries split the rows, because neither is enough alone. The csv module reads any row and knows its line, but is
about ten times slower, so polars splits each block that is regular. `polars.read_csv` cannot do both jobs: it gives no
line numbers, and refuses a whole file for one surplus cell or a stray quotation mark, as in `5" bolt`. The separator
is the one that gives the best header, because `csv.Sniffer` fails on a title above the header.
"""

import csv
import io
import re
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

_SMALL_BLOCK_CHARACTERS = 10_000
"""Up to here, Python splits a block in less time than the calls to polars take."""
_END_OF_FILE = "\0end"
"""A line that is added after the last. It ends up inside a cell if a quotation mark is never closed."""
_ALL_QUOTES_CLOSED = r'^(?:(?:"(?:[^"]|"")*"|[^"{separator}]*)(?:{separator}|$))*$'
_PLAINLY_QUOTED_CELL = r'^("[^"]*"|[^"]*)$'
_CLEANED_BY_LINE = ("\ufeff", "`", "\0", "\x1a")
"""The characters that `lines_of` may remove."""
_COMMENT_MARKS = ("#", "%")
"""NumPy and MATLAB write a header as a comment."""
_SPACE_WITHIN_A_CELL = r"\S +\S"
_NUMBER = r"(?i)[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|-?inf"


@dataclass(frozen=True)
class _Dialect:
    """One way to split a file into rows and cells."""

    separator: str
    """A space stands for any run of spaces."""
    skips_empty_lines: bool
    """Whether empty lines come of doubled line ends. They are then no rows, but are numbered, as Excel shows them."""
    tabs_are_spaces: bool = False


@dataclass(frozen=True)
class _Attempt:
    """The header that a dialect gives, and how good it is."""

    dialect: _Dialect
    header_index: int
    headers: list[str]
    score: tuple[int, bool, int]


def read_delimited(file: TextFile, recognise: Recognise) -> list[Sheet]:
    """Return the file's table, split at the separator that gives the best header. An empty file has no table."""
    csv.field_size_limit(limits.LINE_BYTES)
    first_lines = list(islice(file.lines(), 2 * HEADER_SEARCH_ROWS))
    skips_empty_lines = "\n" in first_lines and file.has_doubled_line_ends()
    dialects = [_Dialect(separator, skips_empty_lines) for separator in SEPARATORS]
    if any("\t" in line for line in first_lines):
        dialects.append(_Dialect(" ", skips_empty_lines, tabs_are_spaces=True))
    attempts = [_try_dialect(first_lines, dialect, recognise) for dialect in dialects]
    best = max(filter(None, attempts), key=lambda attempt: attempt.score, default=None)
    if best is None:
        return []
    width = len(best.headers)

    rows = _checked_rows(file.lines(), best.dialect, width)
    first_row = next(islice(rows, best.header_index + 1, None), None)
    return [sheet_of_frames("", best.headers, first_row, lambda: _read_frames(file, best.dialect, width, first_row))]


def _try_dialect(lines: list[str], dialect: _Dialect, recognise: Recognise) -> _Attempt | None:
    rows = list(islice(_split_with_csv(lines, dialect), HEADER_SEARCH_ROWS))
    if not rows:
        return None
    header = find_header(rows, recognise)
    header_line, headers, _ = rows[header.index]
    splits_at_a_mark = header.filled_cells > 1 and dialect.separator != " "
    if dialect.separator == " ":
        body = [row for row in rows[header.index + 1 :] if row[1]]
        if headers and headers[0] in _COMMENT_MARKS and not _is_space_separated(headers, body):
            headers = headers[1:]
        if not _is_space_separated(headers, body):
            return None
        if dialect.tabs_are_spaces:
            body_lines = [lines[number - 1] for number, _, _ in body]
            if not _is_padded_with_tabs(lines[header_line - 1], body_lines, len(headers)):
                return None
    score = (header.known_names, splits_at_a_mark or dialect.tabs_are_spaces, header.filled_cells)
    return _Attempt(dialect, header.index, headers, score)


def _is_space_separated(headers: list[str], body: list[Row]) -> bool:
    """Say whether the rows bear out a split at spaces. The words of any title or header split at spaces too."""
    rows_as_wide = sum(len(cells) == len(headers) for _, cells, _ in body)
    most_rows_agree = 2 * rows_as_wide > len(body)
    has_other_separator = any(mark in header for header in headers for mark in ",;\t|")
    return most_rows_agree and not has_other_separator


def _is_padded_with_tabs(header_line: str, body_lines: list[str], width: int) -> bool:
    """Say whether tabs are mere white space. In a tab-separated file, two tabs in a row enclose a blank cell."""
    if any(len(line.split()) != width for line in body_lines[:-1]):  # A recording's last line may be cut short.
        return False
    if "\t" not in header_line:
        return any("\t" in line for line in body_lines)
    lines = [header_line, *body_lines]
    if any(re.search(_SPACE_WITHIN_A_CELL, line) for line in lines):
        # Such a space may belong to its cell, as in a date and a time, unless it lies between numbers.
        has_only_numbers = all(re.fullmatch(_NUMBER, cell) for line in body_lines for cell in line.split())
        return has_only_numbers and any(re.search(_SPACE_WITHIN_A_CELL, line) for line in body_lines)
    whole_lines = [line for line in lines if len(line.split()) == width]
    tab_counts = {line.rstrip().count("\t") for line in whole_lines}
    all_tab_counts = {line.count("\t") for line in whole_lines}
    return len(tab_counts) > 1 and len(all_tab_counts) > 1


def _read_frames(file: TextFile, dialect: _Dialect, width: int, first_row: Row | None) -> Iterator[pl.DataFrame]:
    """Read from `first_row` on, a block at a time. Polars splits a regular block, and the csv module any other."""
    if first_row is None:
        return
    all_quotes_closed = _ALL_QUOTES_CLOSED.format(separator=f"\\x{ord(dialect.separator):02x}")
    with file.open() as text:
        lines_above = islice(lines_of(text), first_row[0] - 1)
        line_number = 1 + sum(1 for _ in lines_above)
        while block := text.read(BLOCK_CHARACTERS):
            block += next(lines_of(text), "")  # Finish the block's last line.
            plain_rows = _split_small_block(block, dialect, width, line_number)
            if plain_rows:
                yield from frames_of(plain_rows, width)
                line_number += len(plain_rows)
                continue
            lines = pl.Series([block.removesuffix("\n")]).str.split("\n").explode()
            frame = _split_with_polars(block, lines, dialect, width, line_number)
            if frame is not None:
                yield frame
            else:
                irregular: Iterable[str] = lines_of(io.StringIO(block))
                if not lines.str.contains(all_quotes_closed).all():
                    # A quoted cell may run on into the next block, so the csv module reads the rest of the file.
                    irregular = chain(irregular, lines_of(text))
                yield from frames_of(_checked_rows(irregular, dialect, width, line_number), width)
            line_number += len(lines)


def _split_small_block(block: str, dialect: _Dialect, width: int, first_line: int) -> list[Row] | None:
    """Split a small regular block without quotes, as `_split_with_polars` would. For any other, return None."""
    if len(block) > _SMALL_BLOCK_CHARACTERS or dialect.separator == " " or dialect.skips_empty_lines:
        return None
    if any(character in block for character in ('"', *_CLEANED_BY_LINE)):
        return None
    lines = block.removesuffix("\n").split("\n")
    rows: list[Row] = [(number, line.split(dialect.separator), None) for number, line in enumerate(lines, first_line)]
    return rows if all(len(cells) == width for _, cells, _ in rows) else None


def _split_with_polars(
    block: str, lines: pl.Series, dialect: _Dialect, width: int, first_line: int
) -> pl.DataFrame | None:
    """Split a regular block: each line has `width` cells, and no quoted cell contains a separator. Else return None."""
    if lines.str.len_bytes().gt(limits.LINE_BYTES).any():
        return None
    numbers = pl.int_range(first_line, first_line + len(lines), eager=True).alias(ROW)
    if dialect.skips_empty_lines:
        numbers = numbers.filter(lines != "")
        lines = lines.filter(lines != "")
    if dialect.separator == " ":
        padding = r"[ \t]{2,}|\t" if dialect.tabs_are_spaces else " {2,}"
        lines = lines.str.strip_chars()
        if lines.str.contains(padding).any():
            if '"' in block:
                return None
            lines = lines.str.replace_all(padding, " ")
    if lines.is_empty():
        return None

    *columns, surplus = lines.str.split_exact(dialect.separator, width).struct.unnest().get_columns()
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

    flaws = no_problems(len(lines)).alias(FLAW)
    cells = [column.alias(str(index)) for index, column in enumerate(columns)]
    return pl.DataFrame([numbers, flaws, *cells])


def _split_with_csv(lines: Iterable[str], dialect: _Dialect, first_line: int = 1) -> Iterator[Row]:
    """Yield each row with the number of its first line. A row that spans lines has the flaw '', for the caller."""
    if dialect.tabs_are_spaces:
        lines = (line.replace("\t", " ") for line in lines)
    if dialect.separator == " ":
        lines = map(str.strip, lines)
    reader = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=True)
    start = first_line
    try:
        for cells in reader:
            next_start = first_line + reader.line_num
            spans_lines = next_start != start + 1
            if cells or not dialect.skips_empty_lines:
                yield start, cells, "" if spans_lines else None
            start = next_start
    except csv.Error as error:
        raise InputError(f"line {start} cannot be read: {error}. Is a quotation mark left open?") from error


def _checked_rows(lines: Iterable[str], dialect: _Dialect, width: int, first_line: int = 1) -> Iterator[Row]:
    """Yield every row. A quotation mark that is left open swallows the rows after it, which must not pass unseen."""
    for number, cells, flaw in _split_with_csv(chain(lines, [_END_OF_FILE]), dialect, first_line):
        if flaw is not None:  # The row spans lines.
            if cells and cells[-1].endswith(_END_OF_FILE):
                raise InputError(f"line {number} opens a quotation mark that is never closed.")
            flaw = None
            if width > 2 and any(_contains_a_row(cell, dialect.separator, width) for cell in cells):
                flaw = "a quoted cell holds what looks like other rows. Is a quotation mark left open?"
        elif cells == [_END_OF_FILE]:
            return
        yield number, cells, flaw


def _contains_a_row(cell: str, separator: str, width: int) -> bool:
    if separator == " ":
        return False
    later_lines = cell.split("\n")[1:]
    return any(line.count(separator) >= width - 1 for line in later_lines)
