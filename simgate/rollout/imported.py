"""Episodes from a simulator that simgate does not run: numbered batches that are only ever added."""

from datetime import datetime
from functools import cached_property
from pathlib import Path

import polars as pl

from simgate.rollout.table import EPISODES
from simgate.system.hashing import hash_file, hash_value
from simgate.workspace.storage import SCORES, Record, Table, atomic_folder

IMPORTED = "imported"
"""The engine of a task whose episodes are imported."""

RESULTS = Table(
    {
        "key": pl.String,
        "task": pl.String,
        "simulator": pl.String,
        "checkpoint_sha256": pl.String,
        "condition": pl.String,
        "run": pl.String,
        "ref": pl.String,
        "success": pl.Boolean,
        "violation": pl.Boolean,
        "scores": SCORES,
        "error": pl.String,
        "row": pl.Int64,
        "batch": pl.Int32,
    }
)
"""A row for each imported episode. `ref` is its id or seed in its file. `violation` is null if the file did not say."""


class ImportReceipt(Record):
    """Which file a batch of episodes was imported from, and when."""

    source: str
    sha256: str
    taken_at: datetime
    episodes: int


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

        A later batch may add an episode's violation. The episode keeps the number of its first batch, and so its place.
        """
        rows = RESULTS.read(*self._files).with_columns(pl.col("batch").min().over("key"))
        return rows.unique("key", keep="last", maintain_order=True)

    def add(self, rows: pl.DataFrame, receipt: ImportReceipt) -> None:
        """Store the rows as the next batch, in a folder named NUMBER-HASH."""
        numbers = [int(path.parent.name.partition("-")[0]) for path in self._files]
        batch = max(numbers, default=0) + 1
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
        rows = rows.sort("batch", "sort_key").with_row_index()

        zero_if_judged = pl.when(pl.col("success").is_not_null()).then(0)
        rows = rows.with_columns(keep_out_entries=zero_if_judged, seed="index", task_violations="violation")
        return EPISODES.conform(rows)
