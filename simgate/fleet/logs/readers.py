"""The readers of the files in which robots keep their logs."""

import sys
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import ClassVar

import polars as pl

from simgate.errors import InputError, describe_error, exits_as_errors
from simgate.fleet.logs import mcap_file, ros1_bag, sqlite_bag
from simgate.fleet.logs.containers import ReadBag
from simgate.workspace.registration import register_log_reader, registered_in

_ROWS_AT_ONCE = 100_000


class LogReader:
    """The base class of a reader for one format of robot log.

    Set `name` and `suffixes`, implement `rows`, and decorate the class with `register_log_reader`. simgate creates the
    reader with no arguments, and may use it for many files. It treats the rows like those of any other table, with the
    same mapping and the same checks.
    """

    name: ClassVar[str]
    """The reader's name, which no other reader may have."""
    suffixes: ClassVar[tuple[str, ...]]
    """The suffixes of the files that it reads, in lower case and with the dot, as in `(".ulg",)`."""

    def rows(self, path: Path) -> Iterable[Mapping[str, object]]:
        """Yield each sample of a file, as a mapping from column name to value.

        `path` is a local file, already unpacked if it was compressed with gzip or Zstandard. A value may be a number or
        text, and a row may leave out columns. If this method raises or yields no row, the whole file is refused.
        """
        raise NotImplementedError("it has no method `rows`")


class BagReader(LogReader):
    """A built-in reader of a container of typed messages. Its files are recognised by their first bytes."""

    magic: ClassVar[bytes]
    messages: ClassVar[ReadBag]


@register_log_reader
class Mcap(BagReader):
    """Reads MCAP files."""

    name = "mcap"
    suffixes = (".mcap",)
    magic = mcap_file.MAGIC
    messages = mcap_file.read_mcap


@register_log_reader
class Ros2Database(BagReader):
    """Reads the SQLite files of rosbag2."""

    name = "ros2_database"
    suffixes = (".db3",)
    magic = sqlite_bag.MAGIC
    messages = sqlite_bag.read_sqlite


@register_log_reader
class Ros1Bag(BagReader):
    """Reads ROS 1 bags of version 2.0."""

    name = "ros1_bag"
    suffixes = (".bag",)
    magic = ros1_bag.MAGIC
    messages = ros1_bag.read_ros1


BUILT_IN_READERS: list[type[LogReader]] = registered_in([sys.modules[__name__]], "log_reader")
BAG_READERS = [reader for reader in BUILT_IN_READERS if issubclass(reader, BagReader)]


def write_as_parquet(reader: LogReader, path: Path, scratch: Path) -> Path:
    """Write all the rows that a reader yields from `path` to one Parquet file in `scratch`, and return that file.

    Whatever the reader raises refuses the log, so that none is read only in part.
    """
    parts: list[Path] = []
    try:
        with exits_as_errors():
            rows = iter(reader.rows(path))
            while batch := list(islice(rows, _ROWS_AT_ONCE)):
                part = scratch / f"{len(parts)}.parquet"
                pl.DataFrame(batch, infer_schema_length=None, strict=False).write_parquet(part)
                parts.append(part)
        if not parts:
            raise InputError("it found no row")
        table = scratch / "table.parquet"
        scans = [pl.scan_parquet(part, glob=False) for part in parts]
        pl.concat(scans, how="diagonal_relaxed").sink_parquet(table)
    except Exception as error:
        raise InputError(f"the reader {reader.name} failed: {describe_error(error)}.") from error
    return table
