"""The readers of the files in which robots keep their logs."""

import sys
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import ClassVar

import polars as pl

from simgate.errors import InputError, describe, exits_as_errors
from simgate.fleet.logs import mcap_file, ros1_bag, sqlite_bag
from simgate.fleet.logs.containers import ReadBag
from simgate.workspace.registration import register_log_reader, registered_in

_ROWS_AT_ONCE = 100_000


class LogReader:
    """Reads one format of file. What a plug-in reads then goes the way of any table, with its mapping and checks."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]

    def rows(self, path: Path) -> Iterable[Mapping[str, object]]:
        """Yield each sample, as its values by column."""
        raise NotImplementedError("it has no method `rows`")


class BagReader(LogReader):
    """For a container of typed messages, which is known by its first bytes."""

    magic: ClassVar[bytes]
    messages: ClassVar[ReadBag]


@register_log_reader
class Mcap(BagReader):
    name = "mcap"
    suffixes = (".mcap",)
    magic = mcap_file.MAGIC
    messages = mcap_file.read_mcap


@register_log_reader
class Ros2Database(BagReader):
    name = "ros2_database"
    suffixes = (".db3",)
    magic = sqlite_bag.MAGIC
    messages = sqlite_bag.read_sqlite


@register_log_reader
class Ros1Bag(BagReader):
    name = "ros1_bag"
    suffixes = (".bag",)
    magic = ros1_bag.MAGIC
    messages = ros1_bag.read_ros1


BAG_READERS: list[type[BagReader]] = registered_in([sys.modules[__name__]], "log_reader")


def write_as_parquet(reader: LogReader, path: Path, scratch: Path) -> Path:
    """Return a table of all that the reader yields. Whatever it raises refuses the file, so none is read in part."""
    parts: list[Path] = []
    try:
        with exits_as_errors():
            rows = iter(reader.rows(path))
            while some_rows := list(islice(rows, _ROWS_AT_ONCE)):
                parts.append(scratch / f"{len(parts)}.parquet")
                pl.DataFrame(some_rows, infer_schema_length=None, strict=False).write_parquet(parts[-1])
        if not parts:
            raise InputError("it found no row")
        table = scratch / "table.parquet"
        pl.concat([pl.scan_parquet(part, glob=False) for part in parts], how="diagonal_relaxed").sink_parquet(table)
    except Exception as error:
        raise InputError(f"the reader {reader.name} failed: {describe(error)}.") from error
    return table
