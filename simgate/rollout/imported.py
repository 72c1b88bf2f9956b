"""Episodes from a simulator that simgate does not run: numbered batches that are only ever added."""

from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import polars as pl

from simgate.rollout.completeness import DeclaredCount, DeclaredShard, ImportGap, find_gaps
from simgate.rollout.table import EPISODES
from simgate.system.hashing import hash_file, hash_value
from simgate.workspace.formats import unchanged
from simgate.workspace.storage import SCORES, Record, Table, atomic_folder

IMPORTED = "imported"
"""The engine of a task whose episodes are imported."""

READER = 2
"""The version of how files are read. Version 1 knew neither a task's id nor the runs of vla-evaluation-harness."""

RESULTS = Table(
    {
        "key": pl.String,
        "task": pl.String,
        "simulator": pl.String,
        "checkpoint_sha256": pl.String,
        "condition": pl.String,
        "run": pl.String,
        "ref": pl.String,
        "shard": pl.String,
        "success": pl.Boolean,
        "violation": pl.Boolean,
        "scores": SCORES,
        "error": pl.String,
        "row": pl.Int64,
        "batch": pl.Int32,
    }
)
"""A row for each imported episode. `ref` is its id or seed in its file. `violation` is null if the file did not say.

`shard` is as in 0/3, for an episode of a table that names its shards.
"""


class ImportReceipt(Record):
    """Which file a batch of episodes was imported from, and when, and what it declared that no earlier file had."""

    format: int = 2
    migrations: ClassVar = {1: unchanged}

    source: str
    sha256: str
    taken_at: datetime
    episodes: int
    reader: int = 1
    counts: tuple[DeclaredCount, ...] = ()
    shards: tuple[DeclaredShard, ...] = ()


class ImportStore:
    """The batches of imported episodes, as they were when this object was made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = sorted(folder.glob("[0-9]*/episodes.parquet"))

    @property
    def sha256(self) -> str:
        """A hash of all the batches."""
        return hash_value([hash_file(path) for path in self._files])

    @cached_property
    def results(self) -> pl.DataFrame:
        """The latest row of each episode.

        A later batch may add an episode's violation, or settle its error. The episode keeps the number of its first
        batch, and so its place.
        """
        rows = self._all_rows.with_columns(pl.col("batch").min().over("key"))
        return rows.unique("key", keep="last", maintain_order=True)

    @cached_property
    def declared_counts(self) -> list[DeclaredCount]:
        """The numbers of episodes that the imported files said their runs have."""
        return [count for receipt in self._receipts.values() for count in receipt.counts]

    @cached_property
    def declared_shards(self) -> list[DeclaredShard]:
        """The shards that the imported files came from."""
        return [shard for receipt in self._receipts.values() for shard in receipt.shards]

    @property
    def gaps(self) -> list[ImportGap]:
        """What the imported files declare, and no import has brought yet."""
        if not self.declared_counts and not self.declared_shards:
            return []
        return find_gaps(self.results, self.declared_counts, self.declared_shards)

    def was_read_by_first_reader(self, sha256: str) -> bool:
        """Return whether a file with this hash was imported under version 1 of READER."""
        return any(receipt.sha256 == sha256 and receipt.reader == 1 for receipt in self._receipts.values())

    def keys_from(self, sha256: str) -> set[str]:
        """Return the keys of the episodes whose latest row came from the file with this hash."""
        batches = [batch for batch, receipt in self._receipts.items() if receipt.sha256 == sha256]
        latest = self._all_rows.unique("key", keep="last")
        return set(latest.filter(pl.col("batch").is_in(batches))["key"])

    @cached_property
    def _all_rows(self) -> pl.DataFrame:
        return RESULTS.read(*self._files)

    @cached_property
    def _receipts(self) -> dict[int, ImportReceipt]:
        return {_batch_number(path): ImportReceipt.read(path.with_name("receipt.json")) for path in self._files}

    def add(self, rows: pl.DataFrame, receipt: ImportReceipt) -> None:
        """Store the rows as the next batch, in a folder named NUMBER-HASH."""
        batch = max(map(_batch_number, self._files), default=0) + 1
        with atomic_folder(self._folder / f"{batch:06}-{receipt.sha256[:8]}") as folder:
            RESULTS.write(rows.with_columns(batch=batch), folder / "episodes.parquet")
            receipt.write(folder / "receipt.json")

    def episodes(self, task: str, simulator: str, checkpoint_sha256: str, condition: str) -> pl.DataFrame:
        """Return one checkpoint's episodes under one condition, as an EPISODES table.

        Within a batch they are sorted by a hash, so that neither their outcomes nor the sorting of a sheet decides the
        order, and two checkpoints' episodes can be paired by position. Where both have the same ids, episodes with the
        same id are then paired. Any others are paired by chance, which is as valid.
        """
        rows = self.results.filter(
            task=task, simulator=simulator, checkpoint_sha256=checkpoint_sha256, condition=condition
        )
        sort_keys = []
        for key, run, ref in rows.select("key", "run", "ref").iter_rows():
            sort_keys.append(hash_value([run, ref]) if ref else key)
        rows = rows.with_columns(sort_key=pl.Series(sort_keys, dtype=pl.String))
        rows = rows.sort("batch", "sort_key", "shard").with_row_index()

        zero_if_judged = pl.when(pl.col("success").is_not_null()).then(0)
        rows = rows.with_columns(keep_out_entries=zero_if_judged, seed="index", task_violations="violation")
        return EPISODES.conform(rows)


def _batch_number(episodes_file: Path) -> int:
    return int(episodes_file.parent.name.partition("-")[0])
