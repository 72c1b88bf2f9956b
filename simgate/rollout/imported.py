"""Episodes from a simulator that simgate does not run: numbered batches that are only ever added."""

from datetime import datetime
from functools import cached_property
from pathlib import Path

import polars as pl

from simgate.rollout.table import EPISODES
from simgate.system.hashing import hash_file, hash_value
from simgate.workspace.storage import SCORES, Record, Table, atomic_folder

IMPORTED = "imported"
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
"""`ref` is the episode's id or seed in its file. `violation` is null where that did not say."""


class ImportReceipt(Record):
    source: str
    sha256: str
    taken_at: datetime
    episodes: int


class ImportStore:
    def __init__(self, folder: Path) -> None:
        self._folder, self._files = folder, sorted(folder.glob("[0-9]*/episodes.parquet"))

    @property
    def sha256(self) -> str:
        return hash_value([hash_file(path) for path in self._files])

    @cached_property
    def results(self) -> pl.DataFrame:
        """A later batch may add an episode's violation. The episode keeps its place."""
        everything = RESULTS.read(*self._files).with_columns(pl.col("batch").min().over("key"))
        return everything.unique("key", keep="last", maintain_order=True)

    def add(self, rows: pl.DataFrame, receipt: ImportReceipt) -> None:
        batch = 1 + max((int(path.parent.name.partition("-")[0]) for path in self._files), default=0)
        with atomic_folder(self._folder / f"{batch:06}-{receipt.sha256[:8]}") as folder:
            RESULTS.write(rows.with_columns(batch=batch), folder / "episodes.parquet")
            receipt.write(folder / "receipt.json")

    def episodes(self, task: str, simulator: str, checkpoint_sha256: str, condition: str) -> pl.DataFrame:
        """In an order that no outcome and no sorting of a sheet decides, so that two checkpoints' can be paired.

        Those with the same id then meet, where both have the same ids. Any others meet by chance, which is as valid.
        """
        rows = self.results.filter(
            task=task, simulator=simulator, checkpoint_sha256=checkpoint_sha256, condition=condition
        )
        lots = [
            hash_value([run, ref]) if ref else key for key, run, ref in rows.select("key", "run", "ref").iter_rows()
        ]
        rows = rows.with_columns(lot=pl.Series(lots, dtype=pl.String)).sort("batch", "lot").with_row_index()
        judged = pl.when(pl.col("success").is_not_null()).then(0)
        return EPISODES.conform(rows.with_columns(keep_out_entries=judged, seed="index", task_violations="violation"))
