"""Parquet files. Their cells keep their types."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow
import pyarrow.parquet

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import BATCH_CELLS, FLAW, ROW, Recognise, Sheet


def read_parquet(path: Path, recognise: Recognise) -> list[Sheet]:
    first = next(_frames(path, 1), None)
    if first is None or not first.width:
        return []
    headers = first.columns

    def batches() -> Iterator[pl.DataFrame]:
        start = 1
        for frame in _frames(path, max(1, 4 * BATCH_CELLS // len(headers))):
            cells = (
                (pl.col(name) if name in frame.columns else pl.lit(None, pl.String)).alias(str(index))
                for index, name in enumerate(headers)
            )
            yield frame.select(
                pl.int_range(start, start + len(frame)).alias(ROW), pl.lit(None, pl.String).alias(FLAW), *cells
            )
            start += len(frame)

    pairs = (pyarrow.parquet.read_metadata(path).metadata or {}).items()
    metadata = {
        key.decode(errors="replace"): value.decode(errors="replace") for key, value in pairs if len(value) < 1000
    }
    return [Sheet("", headers, batches, metadata=metadata)]


def _frames(path: Path, rows: int) -> Iterator[pl.DataFrame]:
    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
            limits.check(file.metadata.num_columns, limits.COLUMNS, "columns", "Keep only those that matter.")
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            limits.check(sum(group.total_byte_size for group in groups), limits.UNPACKED_BYTES, "bytes when unpacked")
            # Pictures are bytes, or lists of lists.
            plain = [leaf.path for leaf in file.schema if leaf.max_repetition_level < 2 and not _holds_bytes(leaf)]
            for batch in file.iter_batches(rows, columns=plain if len(plain) < len(file.schema) else None):
                yield flatten(pl.DataFrame(batch))
    except (pyarrow.ArrowException, pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"it does not open as Parquet ({error}). Is it cut short?") from error


def _holds_bytes(leaf: pyarrow.parquet.ColumnSchema) -> bool:
    return bool(leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE")


def flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """A struct's fields and a list's items become columns, such as `robot.id` and `speed.0`."""
    columns, waiting = [], [(series, 1) for series in reversed(frame.get_columns())]
    while waiting:
        series, depth = waiting.pop()
        limits.check(depth, limits.NESTING, "levels of nesting", "Flatten it.")
        if isinstance(series.dtype, pl.Struct):
            parts = series.struct.unnest().get_columns()
        elif isinstance(series.dtype, pl.List | pl.Array):
            items = series.arr.to_list() if isinstance(series.dtype, pl.Array) else series
            longest = int(items.list.len().fill_null(0).to_numpy().max(initial=0))
            limits.check(longest, limits.COLUMNS, "items in one cell", "Keep only the columns that matter.")
            parts = [items.list.get(index, null_on_oob=True).alias(str(index)) for index in range(longest)]
        else:
            if series.dtype == pl.Duration:
                series = series.dt.total_microseconds() / 1e6
            if series.dtype != pl.Binary:
                columns.append(series)
            continue
        waiting += [(part.alias(f"{series.name}.{part.name}"), depth + 1) for part in reversed(parts)]
    return pl.DataFrame(columns)
