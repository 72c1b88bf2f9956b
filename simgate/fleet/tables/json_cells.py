"""Turn JSON records into columns of text. A nested key becomes a column such as `robot.id`.

Records that a program wrote have few shapes, and are flattened a whole column at a time. Any others are flattened one
by one, with the same result.
"""

import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from types import NoneType
from typing import Any

import polars as pl

from simgate.fleet import limits
from simgate.fleet.tables.base import BATCH_CELLS, FLAW, ROW, Row, Sheet, frames_of, sheet_of_frames
from simgate.fleet.tables.cells import no_problems

NumberedRecord = tuple[int, object]

CHUNK_RECORDS = 2000
MAX_SHAPES = 32
"""A chunk whose records have more sets of keys than this is quicker to flatten record by record."""
_SPOOL_IN_MEMORY_BYTES = 32 << 20
_UNREADABLE_COLUMN = "(unreadable line)"
_UNREADABLE_CHARACTERS = 2000
"""How much of an unreadable record is retained for the quarantine."""


@dataclass(frozen=True)
class Unreadable:
    """What stands in the place of a record that could not be parsed."""

    text: str
    flaw: str


class _UnlikeRecordsError(Exception):
    """The records differ too much in shape to be flattened together."""


class _FrameSpool:
    """Keeps frames in a temporary file, so that a long log is parsed only once and in flat memory."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES, prefix="simgate-")  # noqa: SIM115
        self._sizes: list[int] = []
        weakref.finalize(self, self._file.close)

    def append(self, frame: pl.DataFrame) -> None:
        self._sizes.append(self._file.write(frame.write_ipc(None).getvalue()))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        position = 0
        for size in self._sizes:
            self._file.seek(position)
            yield pl.read_ipc(self._file.read(size))
            position += size


def sheet_of_records(name: str, records: Iterable[NumberedRecord]) -> Sheet:
    """Build a sheet. All records are flattened first, since a key may first appear in the last of them."""
    records = iter(records)
    column_indices: dict[str, int] = {}
    spool = _FrameSpool()
    first_row: Row | None = None
    while chunk := list(islice(records, CHUNK_RECORDS)):
        for frame in _flatten_chunk(chunk, column_indices):
            spool.append(frame)
            if first_row is None:
                number, flaw, *cells = frame.row(0)
                first_row = (number, cells, flaw)
    headers = list(column_indices)
    return sheet_of_frames(name, headers, first_row, lambda: _batches(spool, len(headers)))


def _batches(spool: _FrameSpool, width: int) -> Iterator[pl.DataFrame]:
    """Join the frames into batches of about BATCH_CELLS cells, with the columns that only later records have."""
    rows_per_batch = max(1, BATCH_CELLS // max(width, 1))
    parts: list[pl.DataFrame] = []
    room = rows_per_batch
    for frame in spool:
        later_columns = [pl.lit("").alias(str(index)) for index in range(frame.width - len((ROW, FLAW)), width)]
        start = 0
        while start < len(frame):
            part = frame.slice(start, room)
            parts.append(part.with_columns(later_columns) if later_columns else part)
            start += len(part)
            room -= len(part)
            if not room:
                yield pl.concat(parts, rechunk=True)
                parts = []
                room = rows_per_batch
    if parts:
        yield pl.concat(parts, rechunk=True)


def _flatten_chunk(chunk: list[NumberedRecord], column_indices: dict[str, int]) -> Iterable[pl.DataFrame]:
    """Return the records as frames with all the columns so far. New columns are added to `column_indices`."""
    try:
        return [_flatten_by_column(chunk, column_indices)]
    except (_UnlikeRecordsError, UnicodeEncodeError):
        return _flatten_by_record(chunk, column_indices)


def _add_columns(column_indices: dict[str, int], names: Iterable[str]) -> None:
    for name in names:
        column_indices.setdefault(name, len(column_indices))
    limits.check(len(column_indices), limits.COLUMNS, "columns", "Keep only those that matter.")


def _flatten_by_column(chunk: list[NumberedRecord], column_indices: dict[str, int]) -> pl.DataFrame:
    groups: dict[tuple[str, ...], list[NumberedRecord]] = defaultdict(list)
    for number, record in chunk:
        if not isinstance(record, dict):
            raise _UnlikeRecordsError
        groups[tuple(record)].append((number, record))
    if len(groups) > MAX_SHAPES:
        raise _UnlikeRecordsError

    frames = []
    for group in groups.values():
        numbers, records = zip(*group, strict=True)
        cells_by_name = dict(_leaf_columns(records, prefix="", depth=1))
        _add_columns(column_indices, cells_by_name)
        if len(groups) > 1 and len(chunk) * len(column_indices) > BATCH_CELLS:
            raise _UnlikeRecordsError  # One wide record would widen all the others.
        frames.append((numbers, cells_by_name))
    widened = [_frame_of_columns(numbers, cells_by_name, column_indices) for numbers, cells_by_name in frames]
    return widened[0] if len(widened) == 1 else pl.concat(widened).sort(ROW)


def _frame_of_columns(
    numbers: Sequence[int], cells_by_name: dict[str, pl.Series], names: Iterable[str]
) -> pl.DataFrame:
    blank = pl.Series([""]).new_from_index(0, len(numbers))
    cells = [cells_by_name.get(name, blank).alias(str(index)) for index, name in enumerate(names)]
    return pl.DataFrame([pl.Series(ROW, numbers, pl.Int64), no_problems(len(numbers)).alias(FLAW), *cells])


def _leaf_columns(containers: Sequence[Any], prefix: str, depth: int) -> Iterator[tuple[str, pl.Series]]:
    """Yield the name and the cells of each column of objects that have the same keys, or of lists of one length."""
    if depth > limits.NESTING:
        raise _UnlikeRecordsError
    first = containers[0]
    keys: Iterable[object]
    if isinstance(first, dict):
        # The records themselves have been grouped by their keys.
        is_alike = depth == 1 or len(set(map(tuple, containers))) == 1
        keys = first
        rows = map(dict.values, containers)
    else:
        is_alike = len(set(map(len, containers))) == 1
        keys = range(len(first))
        rows = map(tuple, containers)  # type: ignore[arg-type]
    if not is_alike or len(first) > limits.COLUMNS:
        raise _UnlikeRecordsError

    for key, values in zip(keys, zip(*rows, strict=True), strict=True):
        name = f"{prefix}{key}"
        types = set(map(type, values))
        if types == {str}:
            yield name, pl.Series(values, dtype=pl.String)
        elif types <= {str, bool, NoneType}:
            yield name, pl.Series(["" if value is None else str(value) for value in values], dtype=pl.String)
        elif len(types) == 1:
            yield from _leaf_columns(values, f"{name}.", depth + 1)
        else:
            raise _UnlikeRecordsError


def _flatten_by_record(chunk: list[NumberedRecord], column_indices: dict[str, int]) -> Iterator[pl.DataFrame]:
    flattened = [(number, *_cells_of(record)) for number, record in chunk]
    for _, cells, _ in flattened:
        if not cells.keys() <= column_indices.keys():
            _add_columns(column_indices, cells)
    headers = list(column_indices)
    rows = ((number, [cells.get(header, "") for header in headers], flaw) for number, cells, flaw in flattened)
    return frames_of(rows, len(headers))


def _cells_of(record: object) -> tuple[dict[str, str], str | None]:
    """Return a record's cells by column name, and its flaw."""
    if isinstance(record, Unreadable):
        return {_UNREADABLE_COLUMN: _storable(record.text[:_UNREADABLE_CHARACTERS])}, _storable(record.flaw)
    if not isinstance(record, dict):
        return _cells_of(Unreadable(str(record), "it is not a JSON object"))
    cells: dict[str, str] = {}
    try:
        _flatten_into(cells, record.items(), prefix="", depth=1)
    except ValueError as error:
        return cells, str(error)
    return cells, None


def _flatten_into(cells: dict[str, str], members: Iterable[tuple[object, object]], prefix: str, depth: int) -> None:
    if depth > limits.NESTING:
        raise ValueError(f"it is nested more than {limits.NESTING} deep")
    for key, value in members:
        name = f"{prefix}{key}"
        if isinstance(value, str):
            cells[name] = value if value.isascii() else _storable(value)
        elif isinstance(value, dict):
            _flatten_into(cells, value.items(), f"{name}.", depth + 1)
        elif isinstance(value, list):
            _flatten_into(cells, enumerate(value), f"{name}.", depth + 1)
        else:
            cells[name] = "" if value is None else str(value)


def _storable(text: str) -> str:
    """Replace half of a surrogate pair, which JSON can spell and polars cannot store."""
    return text.encode(errors="replace").decode()
