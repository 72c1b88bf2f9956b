"""The workspace's record of what the fleet sent: numbered batches that are only ever added."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import polars as pl

from simgate.fleet import incidents, trials
from simgate.fleet.contract import ExpectationResult
from simgate.fleet.records import BINDINGS, INCIDENTS, QUARANTINE, TRIALS
from simgate.hashing import hash_value
from simgate.policies.checkpoints import Checkpoint
from simgate.storage import Part, Record, atomic_folder
from simgate.text import count, slug

_TABLES = {"incidents": INCIDENTS, "trials": TRIALS, "bindings": BINDINGS, "quarantine": QUARANTINE}


class Receipt(Part):
    """What became of one file. rows = taken + duplicates + skipped + quarantined."""

    source: str
    sha256: str
    mapping_sha256: str
    kind: str
    batch: int
    taken_at: datetime
    rows: int
    taken: int
    duplicates: int
    skipped: int
    quarantined: int
    notes: tuple[str, ...] = ()
    expectations: tuple[ExpectationResult, ...] = ()

    @property
    def account(self) -> str:
        return (
            f"{count(self.rows, 'row')} of {self.kind} = {self.taken:,} taken "
            f"+ {count(self.duplicates, 'duplicate')} + "
            f"{self.skipped:,} skipped as blank or total + {self.quarantined:,} quarantined"
        )


class _Batch(Record):
    receipts: tuple[Receipt, ...]


class FleetStore:
    """Additions are seen at once, and last when `commit` has written them as one batch."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        batches = sorted(path for path in folder.glob("[0-9]*-*") if path.is_dir())
        self.batch = 1 + max((int(path.name.partition("-")[0]) for path in batches), default=0)
        self.receipts = [receipt for path in batches for receipt in _Batch.read(path / "receipts.json").receipts]
        self._tables = {
            name: table.read(*(file for path in batches if (file := path / f"{name}.parquet").exists()))
            for name, table in _TABLES.items()
        }
        self._saved = {name: len(table) for name, table in self._tables.items()} | {"receipts": len(self.receipts)}

    def add(self, name: str, rows: pl.DataFrame) -> None:
        if len(rows):
            self._tables[name] = pl.concat([self._tables[name], _TABLES[name].conform(rows)])

    def commit(self) -> None:
        receipts = _Batch(receipts=tuple(self.receipts[self._saved["receipts"] :]))
        added = {name: rows for name, table in self._tables.items() if len(rows := table.slice(self._saved[name]))}
        if not added and not receipts.receipts:
            return
        # The hash keeps two clones of a workspace from giving different batches one name.
        mark = hash_value([receipts.model_dump_json(), [str(rows.row(0)) for rows in added.values()]])[:8]
        with atomic_folder(self._folder / f"{self.batch:06}-{mark}") as folder:
            receipts.write(folder / "receipts.json")
            for name, rows in added.items():
                _TABLES[name].write(rows, folder / f"{name}.parquet")
        self._saved = {name: len(table) for name, table in self._tables.items()} | {"receipts": len(self.receipts)}
        self.batch += 1

    def incident_history(self) -> pl.DataFrame:
        return self._tables["incidents"]

    def incidents(self) -> pl.DataFrame:
        return incidents.latest(self._tables["incidents"])

    def trial_history(self) -> pl.DataFrame:
        """Every trial, replaced ones too, with the checkpoint and task that it is bound to."""
        found = self._tables["trials"].unique("id", keep="first", maintain_order=True)
        bindings = self._tables["bindings"].unique("id", keep="first")
        bound = found.join(bindings, on="id", how="left", suffix="_bound", maintain_order="left")
        return TRIALS.conform(
            bound.with_columns(pl.coalesce(name, f"{name}_bound") for name in ("checkpoint_sha256", "task"))
        )

    def trials(self) -> pl.DataFrame:
        return trials.latest(self.trial_history())

    def bind(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Tie each trial that is still loose to the checkpoint that now bears its name, for good."""
        history = self.trial_history()
        # A revision belongs to the checkpoint that the trial was run on, whatever bears the name by now.
        loose = history.with_columns(
            earlier=pl.col("checkpoint_sha256").drop_nulls().first().over("group"),
            earlier_task=pl.col("task").drop_nulls().first().over("group"),
        )
        loose = loose.filter(pl.col("checkpoint_sha256").is_null() | pl.col("task").is_null())
        found = []
        for (name, sha256, task), rows in loose.group_by("checkpoint", "earlier", "earlier_task", maintain_order=True):
            checkpoint = match_checkpoint(sha256 or name, checkpoints)
            if checkpoint or (sha256 and task):
                values = (
                    {"checkpoint_sha256": sha256, "task": task}
                    if not checkpoint
                    else {"checkpoint_sha256": checkpoint.sha256, "task": checkpoint.task}
                )
                found.append(rows.select("id", **{key: pl.lit(value) for key, value in values.items()}))
        self.add("bindings", pl.concat([BINDINGS.of(), *found]))

    def quarantine(self) -> pl.DataFrame:
        """The rows still in quarantine: those of files that no later reading or later version has replaced."""
        standing: dict[str, Receipt] = {}
        by_name: dict[str, set[str]] = defaultdict(set)
        for receipt in self.receipts:
            for earlier in by_name[receipt.source] & standing.keys():
                # A file that reuses a name and shares no row is another file, and mends nothing.
                if receipt.duplicates or not standing[earlier].taken + standing[earlier].duplicates:
                    del standing[earlier]
            standing[receipt.sha256] = receipt
            by_name[receipt.source].add(receipt.sha256)
        keys = [f"{receipt.batch}/{receipt.sha256}" for receipt in standing.values() if receipt.quarantined]
        rows = self._tables["quarantine"].filter(pl.format("{}/{}", "batch", "source_sha256").is_in(keys))
        return rows.unique(["source_sha256", "sheet", "row"], keep="last", maintain_order=True)


def match_checkpoint(name: str | None, checkpoints: Sequence[Checkpoint]) -> Checkpoint | None:
    """The checkpoint that a sheet means by a name or a hash. Case and spacing count only where they must."""
    exact = [checkpoint for checkpoint in checkpoints if name in (checkpoint.name, checkpoint.sha256)]
    near = [checkpoint for checkpoint in checkpoints if slug(name or "") == slug(checkpoint.name)]
    return exact[0] if exact else near[0] if len(near) == 1 else None
