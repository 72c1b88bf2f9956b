"""Read Parquet files. Their cells keep their types."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow
import pyarrow.parquet

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import BATCH_CELLS, FLAW, ROW, Sheet

_METADATA_VALUE_BYTES = 1000
"""A value of the file's metadata is ignored from this length on."""


def read_parquet(path: Path) -> list[Sheet]:
    """Return the file's table, with nested columns flattened and pictures left out. An empty file has no table."""
    first_row = next(_read_frames(path, batch_rows=1), None)
    if first_row is None or not first_row.width:
        return []
    headers = first_row.columns
    return [Sheet("", headers, lambda: _read_batches(path, headers), metadata=_read_metadata(path))]


def _read_metadata(path: Path) -> dict[str, str]:
    metadata = pyarrow.parquet.read_metadata(path).metadata or {}
    return {
        key.decode(errors="replace"): value.decode(errors="replace")
        for key, value in metadata.items()
        if len(value) < _METADATA_VALUE_BYTES
    }


def _read_batches(path: Path, headers: list[str]) -> Iterator[pl.DataFrame]:
    null = pl.lit(None, pl.String)
    first_row = 1
    for frame in _read_frames(path, batch_rows=max(1, 4 * BATCH_CELLS // len(headers))):
        numbers = pl.int_range(first_row, first_row + len(frame))
        columns = [numbers.alias(ROW), null.alias(FLAW)]
        for index, header in enumerate(headers):
            cells = pl.col(header) if header in frame.columns else null  # A batch's lists may all be shorter.
            columns.append(cells.alias(str(index)))
        yield frame.select(columns)
        first_row += len(frame)


def _read_frames(path: Path, batch_rows: int) -> Iterator[pl.DataFrame]:
    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
            limits.check(file.metadata.num_columns, limits.COLUMNS, "columns", "Keep only those that matter.")
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            limits.check(sum(group.total_byte_size for group in groups), limits.UNPACKED_BYTES, "bytes when unpacked")
            columns = [leaf.path for leaf in file.schema if not _may_be_pictures(leaf)]
            leaves_some_out = len(columns) < len(file.schema)
            for batch in file.iter_batches(batch_rows, columns=columns if leaves_some_out else None):
                yield _flatten(pl.DataFrame(batch))
    except (pyarrow.ArrowException, pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"it does not open as Parquet ({error}). Is it cut short?") from error


def _may_be_pictures(leaf: pyarrow.parquet.ColumnSchema) -> bool:
    """Say whether a column contains lists of lists or raw bytes, which is how pictures are stored."""
    if leaf.max_repetition_level >= 2:
        return True
    return bool(leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE")


def _flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Turn a struct's fields and a list's items into columns, such as `robot.id` and `speed.0`."""
    return pl.DataFrame([leaf for column in frame.get_columns() for leaf in _leaves_of(column, depth=1)])


def _leaves_of(column: pl.Series, depth: int) -> Iterator[pl.Series]:
    limits.check(depth, limits.NESTING, "levels of nesting", "Flatten it.")
    if isinstance(column.dtype, pl.Struct | pl.List | pl.Array):
        for part in _parts_of(column):
            yield from _leaves_of(part.alias(f"{column.name}.{part.name}"), depth + 1)
    elif column.dtype == pl.Duration:
        yield column.dt.total_microseconds() / 1e6
    elif column.dtype != pl.Binary:
        yield column


def _parts_of(column: pl.Series) -> list[pl.Series]:
    if isinstance(column.dtype, pl.Struct):
        return column.struct.unnest().get_columns()
    lists = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
    longest = int(lists.list.len().fill_null(0).to_numpy().max(initial=0))
    limits.check(longest, limits.COLUMNS, "items in one cell", "Keep only the columns that matter.")
    return [lists.list.get(index, null_on_oob=True).alias(str(index)) for index in range(longest)]
