"""The workspace's record of what the fleet sent: numbered batches that are only ever added."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

import polars as pl

from simgate.errors import InputError, SimgateError
from simgate.fleet import incidents, trials
from simgate.fleet.attribution import new_bindings
from simgate.fleet.carrying import has_only_gained_tasks, with_carried_ids
from simgate.fleet.quarantine import standing_rows
from simgate.fleet.receipts import Receipt
from simgate.fleet.records import BINDINGS, MENDED, NAMES, QUARANTINE, REMARKS, REPORTED, TRIALS, Dismissal, Label
from simgate.fleet.unread import UnreadFile, first_release_worksheets, still_unread
from simgate.policies.checkpoints import Checkpoint
from simgate.system.hashing import hash_value
from simgate.workspace.formats import unchanged
from simgate.workspace.storage import Record, atomic_folder

_TABLES = {
    "incidents": REPORTED,
    "trials": TRIALS,
    "bindings": BINDINGS,
    "names": NAMES,
    "quarantine": QUARANTINE,
    "remarks": REMARKS,
    "mended": MENDED,
}
_LISTS = ("receipts", "labels", "dismissals", "unread")


class _Batch(Record):
    format: int = 2
    migrations: ClassVar = {1: unchanged}

    receipts: tuple[Receipt, ...] = ()
    labels: tuple[Label, ...] = ()
    dismissals: tuple[Dismissal, ...] = ()
    unread: tuple[UnreadFile, ...] = ()
    tables: tuple[str, ...] = ()
    """Those that were written beside this file. Format 1 did not list them."""

    @property
    def expected_tables(self) -> set[str]:
        filled = {receipt.kind for receipt in self.receipts if receipt.taken and receipt.kind != "log"}
        filled |= {"quarantine" for receipt in self.receipts if receipt.quarantined}
        return set(self.tables) or filled


class FleetStore:
    """Additions are seen at once, and last when `commit` has written them as one batch."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        batches = sorted(path for path in folder.glob("[0-9]*-*") if path.is_dir())
        self.batch = 1 + max((int(path.name.partition("-")[0]) for path in batches), default=0)
        records = {path.name: _Batch.read(path / "receipts.json") for path in batches}
        self.receipts = [receipt for record in records.values() for receipt in record.receipts]
        self.labels = sorted((label for record in records.values() for label in record.labels), key=lambda one: one.at)
        self.dismissals = [dismissal for record in records.values() for dismissal in record.dismissals]
        self.unread = [unread for record in records.values() for unread in record.unread]
        self.folders = {receipt.sha256: name for name, record in records.items() for receipt in record.receipts}
        """By a file's hash: the batch's folder that holds its last receipt."""
        self._parts = {name: [table.of()] for name, table in _TABLES.items()}
        self._lost = [lost for path in batches for lost in self._read_tables(path, records[path.name])]
        self._incident_keys = {key for name in ("id", "source_sha256") for key in self._table("incidents")[name]}
        self._saved = self._lengths()

    def _read_tables(self, batch: Path, record: _Batch) -> Iterator[UnreadFile]:
        """Read a batch's tables. If one is missing or damaged, yield each file that has to be read again."""
        damaged = []
        for name in sorted(record.expected_tables | (_TABLES.keys() & {path.stem for path in batch.iterdir()})):
            try:
                self._parts[name].append(_TABLES[name].read(batch / f"{name}.parquet"))
            except InputError:
                raise
            except SimgateError:
                if not record.receipts:
                    raise
                damaged.append(f"{self._folder.name}/{batch.name}/{name}.parquet")
        for receipt in record.receipts if damaged else ():
            yield UnreadFile(
                cause="lost",
                source=receipt.source,
                sha256=receipt.sha256,
                rows=receipt.rows,
                batch=receipt.batch,
                reason=f"{damaged[0]}, which held its rows, is missing or damaged",
            )

    def _table(self, name: str) -> pl.DataFrame:
        parts = self._parts[name]
        parts[:] = [pl.concat(parts, rechunk=True)] if len(parts) > 1 else parts
        return parts[0]

    def _lengths(self) -> dict[str, int]:
        return {name: len(self._table(name)) for name in _TABLES} | {name: len(getattr(self, name)) for name in _LISTS}

    def add(self, name: str, rows: pl.DataFrame) -> None:
        if len(rows):
            self._parts[name].append(_TABLES[name].conform(rows))
            self._incident_keys.update([*rows["id"], rows["source_sha256"][0]] if name == "incidents" else [])

    def commit(self, last: bool = True) -> None:
        """Until the `last` commit of an ingest, its folders share a number: its files are one delivery."""
        if self._lengths() == self._saved:
            return
        added = {name: rows for name in _TABLES if len(rows := self._table(name).slice(self._saved[name]))}
        record = _Batch(tables=tuple(added), **{name: getattr(self, name)[self._saved[name] :] for name in _LISTS})
        # The hash keeps two clones of a workspace from giving different batches one name.
        mark = hash_value([record.model_dump_json(), [str(rows.row(0)) for rows in added.values()]])[:8]
        part = sum(1 for _ in self._folder.glob(f"{self.batch:06}-*"))
        name = f"{self.batch:06}-{part:04}-{mark}"
        with atomic_folder(self._folder / name) as folder:
            record.write(folder / "receipts.json")
            for table, rows in added.items():
                _TABLES[table].write(rows, folder / f"{table}.parquet")
        self.folders |= {receipt.sha256: name for receipt in record.receipts}
        self._saved, self.batch = self._lengths(), self.batch + last

    def history_of(self, found: pl.DataFrame, source_sha256: str) -> pl.DataFrame:
        """Every stored version of these incidents, and all that came from that file."""
        if self._incident_keys.isdisjoint([source_sha256, *found["id"]]):
            return REPORTED.of()
        table = self._table("incidents")
        ids = pl.concat([found["id"], table.filter(source_sha256=source_sha256)["id"]])
        return table.filter(pl.col("id").is_in(ids.implode()))

    def incidents(self) -> pl.DataFrame:
        """As reported, before triage."""
        return incidents.latest(pl.concat([self._table("incidents"), incidents.from_trials(self.trials())]))

    def revised_incidents(self) -> pl.DataFrame:
        """Every version of those that have several."""
        return self._table("incidents").filter(pl.col("id").is_duplicated())

    def trial_history(self) -> pl.DataFrame:
        """Every trial, replaced ones too, with the checkpoint and task that it is bound to."""
        found = self._table("trials").unique("id", keep="first", maintain_order=True)
        bindings = self._table("bindings").unique("id", keep="first")
        bound = found.join(bindings, on="id", how="left", suffix="_bound", maintain_order="left")
        bound = bound.with_columns(pl.coalesce(name, f"{name}_bound") for name in ("checkpoint_sha256", "task"))
        return TRIALS.conform(with_carried_ids(bound, self._table("names")))

    def trials(self) -> pl.DataFrame:
        """Return the trials that count, each with the first session that a row gave it."""
        sessions = self.remarks().drop_nulls("session").unique("id", keep="first").select("id", "session")
        counted = trials.latest(self.trial_history()).drop("session")
        return TRIALS.conform(counted.join(sessions, on="id", how="left", maintain_order="left"))

    def remarks(self) -> pl.DataFrame:
        return self._table("remarks")

    def note_names(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Put on record what each name now stands for."""
        last = {row["name"]: row for row in self._table("names").iter_rows(named=True)}
        rows = []
        for checkpoint in checkpoints:
            before = last.get(checkpoint.name, {})
            earlier = before.get("checkpoint_sha256")
            if earlier != checkpoint.sha256:
                is_extended = earlier and has_only_gained_tasks(checkpoint, earlier, before["tasks"])
                row = {"name": checkpoint.name, "checkpoint_sha256": checkpoint.sha256, "tasks": checkpoint.tasks}
                rows.append(row | {"since": datetime.now(UTC), "extends": earlier if is_extended else None})
        self.add("names", NAMES.of(rows))

    def bind(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Tie each loose trial to its checkpoint, for good."""
        self.note_names(checkpoints)
        replaced = self._table("names").filter(pl.col("extends").is_null()).filter(pl.col("name").is_duplicated())
        replaced_at = dict(replaced.select("name", "since").iter_rows())
        self.add("bindings", new_bindings(self.trial_history(), checkpoints, replaced_at))

    def known_checkpoints(self) -> set[str]:
        """Return the hash of all that a checkpoint's name has ever stood for."""
        return set(self._table("names")["checkpoint_sha256"])

    def quarantine(self) -> pl.DataFrame:
        return standing_rows(self._table("quarantine"), self._table("mended"), self.receipts, self.dismissals)

    def still_unread(self) -> list[UnreadFile]:
        noted = [*first_release_worksheets(self.receipts), *self.unread, *self._lost]
        return still_unread(noted, self.receipts, self.dismissals)
