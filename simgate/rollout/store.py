"""The store that keeps finished episodes between runs, so that none has to run twice."""

import json
import os
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self

import polars as pl

from simgate.errors import InputError, SimgateError
from simgate.rollout.table import OUTCOMES
from simgate.system.hashing import hash_value
from simgate.system.terminal import note

_COMPACT_EVERY_S = 30.0

_JOURNAL_SUFFIX = ".1.jsonl"
"""A journal has a line of JSON for each episode. The 1 is its format."""

_PROCESSOR_SUFFIX = ".processor"
"""A context's folder has an empty marker file for each kind of processor that has stored episodes there."""


class EpisodeStore:
    """Outcomes by episode key, in files that are only ever added.

    Each context, which is a checkpoint on one task and runtime, has a folder. An outcome goes into a journal there as
    soon as its episode ends, and into a Parquet table a little later.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, contexts: Iterable[str]) -> pl.DataFrame:
        """Return all the stored outcomes of these contexts as an OUTCOMES table, and mark the contexts as used."""
        tables = [OUTCOMES.of()]
        for context in sorted(set(contexts)):
            folder = self._folder / context
            with suppress(OSError):
                os.utime(folder)
            # Journals come first, since another process may turn one into a table meanwhile.
            for path in sorted(folder.glob(f"*{_JOURNAL_SUFFIX}")):
                tables.append(_read_journal(path))
            for path in sorted(folder.glob("*.parquet")):
                tables.append(_read_table(path))
        return pl.concat(tables).unique("key", keep="first", maintain_order=True)

    def add(self, context: str, outcomes: pl.DataFrame) -> None:
        """Store an OUTCOMES table, in a file that is named after its keys."""
        name = hash_value(outcomes["key"].to_list())[:24]
        OUTCOMES.write(outcomes, self._folder / context / f"{name}.parquet")

    def open_journal(self, context: str) -> IO[str]:
        """Create a journal, and return it open for writing. Each line is flushed as it is written."""
        folder = self._folder / context
        folder.mkdir(parents=True, exist_ok=True)
        return (folder / f"{uuid.uuid4().hex}{_JOURNAL_SUFFIX}").open("x", buffering=1)

    def note_processor(self, context: str, processor: str | None) -> None:
        """Record the kind of processor whose episodes go into the context. Call this before storing them."""
        folder = self._folder / context
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not _processor_markers(folder):
            (folder / f"unknown{_PROCESSOR_SUFFIX}").touch()  # The first release stored episodes with no marker.
        (folder / _processor_marker(processor)).touch()

    def is_all_from(self, context: str, processor: str | None) -> bool:
        """Return whether every stored episode of the context comes from this kind of processor."""
        folder = self._folder / context
        return not folder.is_dir() or _processor_markers(folder) == {_processor_marker(processor)}

    def drop(self, context: str) -> None:
        """Delete all the episodes of a context."""
        shutil.rmtree(self._folder / context, ignore_errors=True)

    def trim(self, max_bytes: float, needed_contexts: Collection[str]) -> int:
        """Delete the contexts that were used longest ago until the store fits, and return the bytes that are left.

        This loses no evidence, since a decision has its own copy of its episodes.
        """
        folders = []
        for folder in self._folder.glob("*/"):
            with suppress(FileNotFoundError):
                size_bytes = sum(path.stat().st_size for path in folder.iterdir())
                folders.append((folder.stat().st_mtime, folder, size_bytes))
        total_bytes = sum(size_bytes for _, _, size_bytes in folders)
        for _, folder, size_bytes in sorted(folders):
            if total_bytes > max_bytes and folder.name not in needed_contexts:
                shutil.rmtree(folder, ignore_errors=True)
                total_bytes -= size_bytes
        return total_bytes


class OutcomeJournal:
    """Collects one rollout's outcomes into `tables`, and writes them to the store if there is one.

    Each outcome is in a journal at once, so neither a kill nor a full disk loses one. From time to time, and at the end
    of the `with` block, the journals are compacted into Parquet tables.
    """

    def __init__(self, store: EpisodeStore | None) -> None:
        self.tables: list[pl.DataFrame] = []
        self._store = store
        self._compacted_at = time.monotonic()
        # Both are by context, and have what has been added since the last compaction.
        self._rows: dict[str, list[Mapping[str, object]]] = defaultdict(list)
        self._journals: dict[str, IO[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._compact()

    def add(self, context: str, row: Mapping[str, object]) -> None:
        """Add one row of the OUTCOMES table."""
        if self._store:
            if context not in self._journals:
                self._journals[context] = self._store.open_journal(context)
            self._journals[context].write(json.dumps(row) + "\n")
        self._rows[context].append(row)
        if time.monotonic() - self._compacted_at > _COMPACT_EVERY_S:
            self._compact()

    def _compact(self) -> None:
        """Turn each context's new rows into a table, and delete their journal once the table is stored."""
        while self._rows:
            context, rows = self._rows.popitem()
            table = OUTCOMES.of(rows)
            self.tables.append(table)
            if self._store:
                self._store.add(context, table)
                with self._journals.pop(context) as journal:
                    Path(journal.name).unlink(missing_ok=True)
        self._compacted_at = time.monotonic()


def _processor_marker(processor: str | None) -> str:
    return hash_value(processor)[:12] + _PROCESSOR_SUFFIX


def _processor_markers(folder: Path) -> set[str]:
    return {path.name for path in folder.glob(f"*{_PROCESSOR_SUFFIX}")}


def _read_table(path: Path) -> pl.DataFrame:
    """Read a table of outcomes. A damaged one is set aside, and reads as empty."""
    try:
        return OUTCOMES.read(path)
    except InputError:
        raise
    except SimgateError as error:
        note(f"{error}\nIt is set aside, and its episodes will run again.")
        with suppress(FileNotFoundError):
            path.replace(path.with_suffix(".damaged"))
        return OUTCOMES.of()


def _read_journal(path: Path) -> pl.DataFrame:
    """Read a journal up to its first broken line, which a kill or a full disk may have left."""
    rows = []
    with suppress(FileNotFoundError, ValueError), path.open("rb") as lines:
        for line in lines:
            rows.append(json.loads(line))
    return OUTCOMES.of(rows)
