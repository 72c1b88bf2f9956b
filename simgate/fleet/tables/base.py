"""The form in which every reader returns a table, whatever file it came from."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import polars as pl

from simgate.fleet import limits

ROW = "#row"
"""The column of row numbers as the file's owner sees them: lines of a text file, or rows of a worksheet."""
FLAW = "#flaw"
"""The column that says why a row could not be split into cells. It is null for a sound row."""
HEADER_SEARCH_ROWS = 100
BATCH_CELLS = 1_000_000

_HEAD_ROWS = 500
_UNIT = (
    r"(?:[kmcuµn]?(?:g|m|s|a|v|w|hz|pa|nm|n·m|n)|lbs?|secs?|seconds|min|h|rad|deg|°[cf]?|rpm)(?:/s\^?[2²]?)?"
    r"|%|#|-|utc|counts?|units?|pcs|text|bool|date"
)

Recognise = Callable[[Sequence[str]], int]
"""A function that counts how many of a row's cells are column names that the caller is looking for."""
Row = tuple[int, list[str], str | None]
"""A row's number, its cells and its flaw. It is a plain tuple because a log has millions of them."""


@dataclass(frozen=True)
class Sheet:
    """One table of a file, whose rows are read in batches on demand."""

    name: str
    """The worksheet's name, or empty where the file has only one table."""
    headers: list[str]
    batches: Callable[[], Iterator[pl.DataFrame]]
    """Reads the rows from the start. A batch has ROW, FLAW and the cells, in columns named '0', '1' and so on."""
    units: Mapping[int, str] = field(default_factory=dict)
    """The unit of each column, from a row of units under the header. In the batches that row is blank."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    guessed_code_page: str | None = None
    """The encoding that was detected for a text file, unless it is a form of Unicode. Such a guess can be wrong."""

    @cached_property
    def head(self) -> pl.DataFrame:
        """The first rows, from which to tell what a column contains."""
        no_rows = _frame_of([], len(self.headers))
        return next(self.batches(), no_rows).head(_HEAD_ROWS)


@dataclass(frozen=True)
class HeaderRow:
    """The row that is most likely a table's header, with the evidence for it."""

    index: int
    known_names: int
    filled_cells: int
    """Counted only where the row has no known name."""


def find_header(rows: Sequence[Row], recognise: Recognise) -> HeaderRow:
    """Return the first row with the most known column names, or else the first with the most filled cells."""
    best = HeaderRow(index=0, known_names=0, filled_cells=0)
    for index, (_, cells, _) in enumerate(rows):
        known_names = recognise(cells)
        filled_cells = 0 if known_names else sum(1 for cell in cells if cell.strip())
        if (known_names, filled_cells) > (best.known_names, best.filled_cells):
            best = HeaderRow(index, known_names, filled_cells)
    return best


def sheet_of_rows(name: str, headers: list[str], read_rows: Callable[[], Iterable[Row]]) -> Sheet:
    """Build a sheet from a function that reads the rows under the header."""
    first_row = next(iter(read_rows()), None)
    return sheet_of_frames(name, headers, first_row, lambda: frames_of(read_rows(), len(headers)))


def sheet_of_frames(
    name: str, headers: list[str], first_row: Row | None, read_frames: Callable[[], Iterator[pl.DataFrame]]
) -> Sheet:
    """Build a sheet from a function that reads batches. `first_row` lies under the header, and may give units."""
    limits.check(len(headers), limits.COLUMNS, "columns", "Keep only those that matter.")
    units = _units_in(first_row[1]) if first_row else {}

    def batches() -> Iterator[pl.DataFrame]:
        for index, frame in enumerate(read_frames()):
            if index == 0 and first_row and units:
                blank_row = _frame_of([(first_row[0], [], None)], len(headers))
                frame = pl.concat([blank_row, frame[1:]])
            yield frame

    tidy_headers = [" ".join(header.split()) for header in headers]
    return Sheet(name, tidy_headers, batches, units)


def frames_of(rows: Iterable[Row], width: int) -> Iterator[pl.DataFrame]:
    """Group rows into batches of `width` columns and about BATCH_CELLS cells."""
    rows = iter(rows)
    rows_per_batch = max(1, BATCH_CELLS // max(width, 1))
    while chunk := list(islice(rows, rows_per_batch)):
        yield _frame_of(chunk, width)


def read_as_one_batch(sheet: Sheet) -> list[pl.DataFrame]:
    """Return all rows as a single batch, or no batch if there are none.

    The order of a date or a number's decimal mark can then be settled by the whole column.
    """
    batches = []
    row_count = 0
    for batch in sheet.batches():
        batches.append(batch)
        row_count += len(batch)
        limits.check(row_count, limits.RECORDS, "rows")
    if not batches:
        return []
    return [pl.concat(batches, how="vertical_relaxed")]


def _frame_of(rows: Sequence[Row], width: int) -> pl.DataFrame:
    fitted = [row if len(row[1]) == width else _fit_to_width(row, width) for row in rows]
    numbers = pl.Series(ROW, [number for number, _, _ in fitted], pl.Int64)
    flaws = pl.Series(FLAW, [flaw for _, _, flaw in fitted], pl.String)
    cells_by_row = [cells for _, cells, _ in fitted]
    cells_by_column = zip(*cells_by_row, strict=True) if fitted else [()] * width
    columns = [pl.Series(str(index), cells, pl.String) for index, cells in enumerate(cells_by_column)]
    return pl.DataFrame([numbers, flaws, *columns])


def _fit_to_width(row: Row, width: int) -> Row:
    """Pad a short row, or cut a long one. A row is flawed if that cuts off a filled cell."""
    number, cells, flaw = row
    if any(cell.strip() for cell in cells[width:]):
        flaw = (
            f"it has {len(cells)} cells, and the header has {width}. Put quotes around a cell that holds the separator"
        )
    padding = [""] * (width - len(cells))
    return number, cells[:width] + padding, flaw


def _units_in(cells: list[str]) -> dict[int, str]:
    """Return the unit of each column if every cell is blank or a unit, and otherwise nothing."""
    units = {index: cell.strip().strip("()[]").lower() for index, cell in enumerate(cells) if cell.strip(" -")}
    if all(re.fullmatch(_UNIT, unit) for unit in units.values()):
        return units
    return {}
