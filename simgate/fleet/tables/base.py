"""A table, whatever file it came from."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import polars as pl

from simgate.fleet import limits

ROW = "#row"
"""The row's number as its owner sees it: a line of a text file, or a row of a sheet."""
FLAW = "#flaw"
"""Why the row could not be split into cells, or null."""
HEADER_SEARCH_ROWS = 100
BATCH_CELLS = 1_000_000
_UNIT = (
    r"(?:[kmcuµn]?(?:g|m|s|a|v|w|hz|pa|nm|n·m|n)|lbs?|secs?|seconds|min|h|rad|deg|°[cf]?|rpm)(?:/s\^?[2²]?)?"
    r"|%|#|-|utc|counts?|units?|pcs|text|bool|date"
)

Recognise = Callable[[Sequence[str]], int]
"""How many of these cells are column names that the reader is looking for."""
Row = tuple[int, list[str], str | None]
"""A row's number, its cells and its flaw."""


@dataclass(frozen=True)
class Sheet:
    name: str
    """Empty where the file has only one table."""
    headers: list[str]
    batches: Callable[[], Iterator[pl.DataFrame]]
    """Each has ROW, FLAW and the cells, in columns named by their position: '0', '1' and so on."""
    units: Mapping[int, str] = field(default_factory=dict)
    """By column, from a row of units under the header. In the batches that row is blank."""
    metadata: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def head(self) -> pl.DataFrame:
        """The first rows."""
        return next(self.batches(), frame_of([], len(self.headers))).head(500)


def find_header(rows: Sequence[Row], recognise: Recognise) -> tuple[tuple[int, int], int]:
    """The score and index of the likeliest header: the first row with the most known names, or else the most cells."""
    best, index = (0, 0), 0
    for position, (_, cells, _) in enumerate(rows):
        known = recognise(cells)
        score = known, 0 if known else sum(1 for cell in cells if cell.strip())
        if score > best:
            best, index = score, position
    return best, index


def sheet_of_rows(name: str, headers: list[str], body: Callable[[], Iterable[Row]]) -> Sheet:
    return sheet_of_frames(name, headers, next(iter(body()), None), lambda: frames_of(body(), len(headers)))


def sheet_of_frames(
    name: str, headers: list[str], first: Row | None, frames: Callable[[], Iterator[pl.DataFrame]]
) -> Sheet:
    """`first` is the row under the header."""
    limits.check(len(headers), limits.COLUMNS, "columns", "Keep only those that matter.")
    units = _units(first[1]) if first else {}

    def batches() -> Iterator[pl.DataFrame]:
        for number, frame in enumerate(frames()):
            blank = first and units and not number
            yield pl.concat([frame_of([(first[0], [], None)], len(headers)), frame[1:]]) if first and blank else frame

    return Sheet(name, [" ".join(header.split()) for header in headers], batches, units)


def frames_of(rows: Iterable[Row], width: int) -> Iterator[pl.DataFrame]:
    rows = iter(rows)
    while chunk := list(islice(rows, max(1, BATCH_CELLS // max(width, 1)))):
        yield frame_of(chunk, width)


def frame_of(rows: Sequence[Row], width: int) -> pl.DataFrame:
    fitted = [row if len(row[1]) == width else _fit(row, width) for row in rows]
    numbers, cells, flaws = zip(*fitted, strict=True) if fitted else ((), (), ())
    columns = zip(*cells, strict=True) if fitted else [()] * width
    cells_by_column = (pl.Series(str(index), column, pl.String) for index, column in enumerate(columns))
    return pl.DataFrame([pl.Series(ROW, numbers, pl.Int64), pl.Series(FLAW, flaws, pl.String), *cells_by_column])


def _units(cells: list[str]) -> dict[int, str]:
    """Empty unless every cell is blank or a unit."""
    units = {index: cell.strip().strip("()[]").lower() for index, cell in enumerate(cells) if cell.strip(" -")}
    return units if all(re.fullmatch(_UNIT, unit) for unit in units.values()) else {}


def _fit(row: Row, width: int) -> Row:
    number, cells, flaw = row
    if any(cell.strip() for cell in cells[width:]):
        flaw = (
            f"it has {len(cells)} cells, and the header has {width}. Put quotes around a cell that holds the separator"
        )
    return number, cells[:width] + [""] * (width - len(cells)), flaw


def whole_sheet(sheet: Sheet) -> list[pl.DataFrame]:
    """One batch, so that a date or a number is settled by the whole column."""
    batches: list[pl.DataFrame] = []
    for batch in sheet.batches():
        batches.append(batch)
        limits.check(sum(map(len, batches)), limits.RECORDS, "rows")
    return [pl.concat(batches, how="vertical_relaxed")] if batches else []
