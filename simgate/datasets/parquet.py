"""Convert between NumPy arrays and the Arrow columns of a LeRobot dataset, and write its Parquet files."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from simgate.workspace.storage import write_atomic

_ROW_GROUP_BYTES = 4 * 2**20


def frame_column(values: NDArray[Any]) -> Any:
    """Convert (frames, *shape) to a column of scalars, of fixed-size lists or of nested lists, as the shape needs."""
    if values.ndim > 2:
        return nested_lists(values)
    flat = pa.array(values.ravel())
    width = values.shape[1]
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)


def nested_lists(values: NDArray[Any]) -> Any:
    """Convert an array to a column, with one level of lists for each axis after the first."""
    array = pa.array(values.ravel())
    for width in reversed(values.shape[1:]):
        offsets = np.arange(0, len(array) + 1, width, dtype=np.int32)
        array = pa.ListArray.from_arrays(offsets, array)
    return array


def column_values(column: Any) -> NDArray[Any]:
    """Convert a column of numbers, or of equally long lists of any depth, to an array of (rows, values)."""
    array = column.combine_chunks()
    while hasattr(array, "flatten"):
        array = array.flatten()
    values: NDArray[Any] = array.to_numpy(zero_copy_only=False).reshape(len(column), -1)
    return values


def write_parquet(table: Any, path: Path) -> None:
    """Write an Arrow table atomically, in small row groups and with simgate's format version."""
    rows_per_group = max(len(table) * _ROW_GROUP_BYTES // max(table.nbytes, 1), 1)
    metadata = table.schema.metadata or {}
    table = table.replace_schema_metadata({**metadata, "simgate.format": "1"})
    buffer = pa.BufferOutputStream()
    pq.write_table(
        table,
        buffer,
        row_group_size=rows_per_group,
        compression="zstd",
        use_dictionary=False,
        write_statistics=["episode_index"],
    )
    write_atomic(path, buffer.getvalue())
