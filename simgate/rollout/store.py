"""The store that keeps finished episodes between runs."""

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

FOLD_EVERY_S = 30.0
_JOURNAL = ".1.jsonl"
"""It has a line for each episode, and its format in its name."""
_PROCESSOR = ".processor"
"""Ends the name of an empty file for each kind of processor that has stored episodes in a folder."""


class EpisodeStore:
    """Files that are only ever added, in one folder for each pairing of checkpoint, task and runtime."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, context: str, outcomes: pl.DataFrame) -> None:
        OUTCOMES.write(outcomes, self._folder / context / f"{hash_value(outcomes['key'].to_list())[:24]}.parquet")

    def journal(self, context: str) -> IO[str]:
        (self._folder / context).mkdir(parents=True, exist_ok=True)
        return (self._folder / context / f"{uuid.uuid4().hex}{_JOURNAL}").open("x", buffering=1)

    def note_processor(self, context: str, processor: str | None) -> None:
        """Call this before storing episodes."""
        folder = self._folder / context
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not any(folder.glob(f"*{_PROCESSOR}")):
            (folder / f"unknown{_PROCESSOR}").touch()  # The first release did not say.
        (folder / _processor_file(processor)).touch()

    def is_all_from(self, context: str, processor: str | None) -> bool:
        folder = self._folder / context
        return not folder.is_dir() or {path.name for path in folder.glob(f"*{_PROCESSOR}")} == {
            _processor_file(processor)
        }

    def drop(self, context: str) -> None:
        shutil.rmtree(self._folder / context, ignore_errors=True)

    def load(self, contexts: Iterable[str]) -> pl.DataFrame:
        frames = [OUTCOMES.of()]
        for folder in (self._folder / context for context in sorted(set(contexts))):
            with suppress(OSError):
                os.utime(folder)
            # Journals come first, since another process may fold one into a table meanwhile.
            frames += map(_read_journal, sorted(folder.glob(f"*{_JOURNAL}")))
            frames += map(_read_table, sorted(folder.glob("*.parquet")))
        return pl.concat(frames).unique("key", keep="first", maintain_order=True)

    def trim(self, most_bytes: float, needed: Collection[str]) -> int:
        """Drop the contexts that were used longest ago, and return the bytes that are left.

        A decision has its own copy of its episodes.
        """
        sizes = {}
        for folder in self._folder.glob("*/"):
            with suppress(FileNotFoundError):
                sizes[folder.stat().st_mtime, folder] = sum(path.stat().st_size for path in folder.iterdir())
        total = sum(sizes.values())
        for (_, folder), size in sorted(sizes.items()):
            if total > most_bytes and folder.name not in needed:
                shutil.rmtree(folder, ignore_errors=True)
                total -= size
        return total


def _processor_file(processor: str | None) -> str:
    return hash_value(processor)[:12] + _PROCESSOR


def _read_table(path: Path) -> pl.DataFrame:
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
    """Up to where it is torn."""
    rows = []
    with suppress(FileNotFoundError, ValueError), path.open("rb") as lines:
        for line in lines:
            rows.append(json.loads(line))
    return OUTCOMES.of(rows)


class OutcomeJournal:
    """One rollout's outcomes. Each is in a journal at once, so neither a kill nor a full disk loses one."""

    def __init__(self, store: EpisodeStore | None) -> None:
        self._store, self._folded_at, self.tables = store, time.monotonic(), list[pl.DataFrame]()
        self._rows: dict[str, list[Mapping[str, object]]] = defaultdict(list)
        self._journals: dict[str, IO[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._fold()

    def add(self, context: str, row: Mapping[str, object]) -> None:
        if self._store:
            if context not in self._journals:
                self._journals[context] = self._store.journal(context)
            self._journals[context].write(json.dumps(row) + "\n")
        self._rows[context].append(row)
        if time.monotonic() - self._folded_at > FOLD_EVERY_S:
            self._fold()

    def _fold(self) -> None:
        while self._rows:
            context, rows = self._rows.popitem()
            self.tables.append(OUTCOMES.of(rows))
            if self._store:
                self._store.add(context, self.tables[-1])
                with self._journals.pop(context) as journal:
                    Path(journal.name).unlink(missing_ok=True)
        self._folded_at = time.monotonic()
