"""Read an inbox's tables before their turn, so that small ones can be checked together. Nothing is stored here."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import polars as pl

from simgate.errors import InputError, SimgateError
from simgate.fleet.contents import FileContents
from simgate.fleet.pooling import check_together
from simgate.fleet.sources.base import SourceFile, StillWriting
from simgate.fleet.table_reading import RowCollector

MAX_FILES = 1_000
MAX_ROWS = 10_000
"""Reading ahead stops with the file that brings it to this many rows, which bounds the memory that it takes."""
MAX_S = 5.0
"""Reading ahead stops after this long, so that progress shows and is saved."""

FILE_ERRORS = (ValueError, ArithmeticError, LookupError, TypeError, pl.exceptions.PolarsError)
"""What a fault of simgate's raises on an odd file. Such an error refuses that file alone."""


@dataclass
class FetchedFile:
    """What came of fetching one file. It must be closed."""

    sha256: str = ""
    """Empty if the file could not be fetched."""
    contents: FileContents | None = None
    """None if the file was not read, because it is a duplicate or because of an `error`."""
    unchecked: list[RowCollector] = field(default_factory=list)
    """The collector of a table whose rows are in memory, and may still have to be checked."""
    error: Exception | None = None
    resources: ExitStack = field(default_factory=ExitStack)

    def checked_contents(self) -> FileContents:
        """Return the contents with every row checked, or raise what reading the file raised."""
        if self.error:
            raise self.error
        assert self.contents
        for collector in self.unchecked:
            collector.finish()
        return self.contents

    def close(self) -> None:
        self.resources.close()


Fetch = Callable[[FetchedFile], None]
"""Fetches one file, and fills in what it learns."""


def try_fetch(fetch: Fetch) -> FetchedFile:
    """Fetch a file, and keep any error for the file's turn."""
    fetched = FetchedFile()
    try:
        fetch(fetched)
    except (SimgateError, StillWriting, OSError, *FILE_ERRORS) as error:
        fetched.error = error
    return fetched


class ReadAhead:
    """The files that have been fetched and are waiting for their turn."""

    def __init__(self) -> None:
        self._waiting: dict[SourceFile, FetchedFile] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def fill(self, upcoming: Iterable[tuple[SourceFile, Fetch]]) -> None:
        """Fetch the upcoming files until a limit is reached, and check their tables together."""
        started = time.monotonic()
        rows = 0
        for file, fetch in upcoming:
            if file in self._waiting:  # Two addresses can list one file.
                break
            fetched = try_fetch(fetch)
            self._waiting[file] = fetched
            rows += fetched.contents.total_rows if fetched.contents else 0
            is_source_gone = isinstance(fetched.error, SimgateError) and not isinstance(fetched.error, InputError)
            if is_source_gone or len(self) >= MAX_FILES or rows >= MAX_ROWS or time.monotonic() - started > MAX_S:
                break

        read = [fetched for fetched in self._waiting.values() if not fetched.error]
        with suppress(SimgateError, *FILE_ERRORS):  # Checked alone in its turn, the file at fault raises this again.
            check_together([collector for fetched in read for collector in fetched.unchecked])

    def take(self, file: SourceFile) -> FetchedFile | None:
        """Hand over a file, or return None if it is not waiting."""
        return self._waiting.pop(file, None)

    def discard(self, file: SourceFile) -> None:
        """Forget a file whose turn has passed."""
        if file in self._waiting:
            self._waiting.pop(file).close()

    def close(self) -> None:
        for file in list(self._waiting):
            self.discard(file)
