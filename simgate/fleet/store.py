"""The workspace's record of what the fleet sent: numbered batches that are only ever added."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from simgate.errors import InputError, SimgateError
from simgate.fleet.attribution import new_bindings
from simgate.fleet.carried_ids import has_only_gained_tasks, with_carried_ids
from simgate.fleet.incidents import incidents_from_trials, latest_versions
from simgate.fleet.quarantine import still_quarantined
from simgate.fleet.receipts import Receipt
from simgate.fleet.records import BINDINGS, NAMES, QUARANTINE, REMARKS, REPORTED, RESOLVED, TRIALS, Dismissal, Label
from simgate.fleet.trial_index import INDEXED_COLUMNS, TrialIndex
from simgate.fleet.trials import latest_revisions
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
    "mended": RESOLVED,
}
_LISTS = ("receipts", "labels", "dismissals", "unread")
_MAX_PENDING_ROWS = 5_000
SEARCHES_BEFORE_INDEX = 20
"""An index of all trials is costly to build, so the first few sheets of an ingest do without it."""

Row = Mapping[str, Any]


class _Batch(Record):
    """The receipts.json of one batch."""

    format: int = 2
    migrations: ClassVar = {1: unchanged}

    receipts: tuple[Receipt, ...] = ()
    labels: tuple[Label, ...] = ()
    dismissals: tuple[Dismissal, ...] = ()
    unread: tuple[UnreadFile, ...] = ()
    tables: tuple[str, ...] = ()
    """The tables that were written beside this file. Format 1 did not list them."""

    @property
    def expected_tables(self) -> set[str]:
        """The tables that the batch must have. For format 1 they are inferred from the receipts."""
        if self.tables:
            return set(self.tables)
        tables = {receipt.kind for receipt in self.receipts if receipt.taken and receipt.kind != "log"}
        if any(receipt.quarantined for receipt in self.receipts):
            tables.add("quarantine")
        return tables


class FleetStore:
    """All the batches of a workspace, read into memory.

    An addition is visible at once, and is saved when `commit` writes all additions as one batch.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        batch_folders = sorted(path for path in folder.glob("[0-9]*-*") if path.is_dir())
        batch_numbers = [int(path.name.partition("-")[0]) for path in batch_folders]
        self.batch = max(batch_numbers, default=0) + 1
        """The number of the batch that is being written."""
        self.receipts: list[Receipt] = []
        self.labels: list[Label] = []
        self.dismissals: list[Dismissal] = []
        self.unread: list[UnreadFile] = []
        self.folders: dict[str, str] = {}
        """The name of the batch folder that has a file's last receipt, by the file's hash."""
        self._parts = {name: [table.of()] for name, table in _TABLES.items()}
        self._pending_rows: dict[str, list[Row]] = {name: [] for name in _TABLES}
        self._lost_files: list[UnreadFile] = []

        records = {path: _Batch.read(path / "receipts.json") for path in batch_folders}
        for path, record in records.items():
            self.receipts += record.receipts
            self.labels += record.labels
            self.dismissals += record.dismissals
            self.unread += record.unread
            self.folders |= {receipt.sha256: path.name for receipt in record.receipts}
            self._read_tables(path, record)
        self.labels.sort(key=lambda label: label.at)

        # These indexes spare most files a search of the tables.
        incidents = self._table("incidents")
        self._incident_keys = {*incidents["id"], *incidents["source_sha256"]}
        quarantine = self._table("quarantine")
        self._quarantine_keys = {*quarantine["ref"], *quarantine["source"], *quarantine["source_sha256"]} - {None}
        self._remarked_trials = set(self._table("remarks")["id"])
        self._trial_index: TrialIndex | None = None
        self._searches_of_trials = 0
        self.checked_by_suite = {receipt.sha256 for receipt in self.receipts if receipt.suites_sha256}
        """The hashes of the files of which a custom suite once quarantined rows."""
        self._saved_lengths = self._lengths()

    def _read_tables(self, batch_folder: Path, record: _Batch) -> None:
        """Read a batch's tables. If one is missing or damaged, mark each of the batch's files as lost."""
        present = _TABLES.keys() & {path.stem for path in batch_folder.iterdir()}
        damaged = []
        for name in sorted(record.expected_tables | present):
            try:
                self._parts[name].append(_TABLES[name].read(batch_folder / f"{name}.parquet"))
            except InputError:
                raise
            except SimgateError:
                if not record.receipts:  # There is no file from which the table could be restored.
                    raise
                damaged.append(f"{self._folder.name}/{batch_folder.name}/{name}.parquet")
        if not damaged:
            return
        for receipt in record.receipts:
            lost = UnreadFile(
                cause="lost",
                source=receipt.source,
                sha256=receipt.sha256,
                rows=receipt.rows,
                batch=receipt.batch,
                reason=f"{damaged[0]}, which held its rows, is missing or damaged",
            )
            self._lost_files.append(lost)

    def _table(self, name: str) -> pl.DataFrame:
        self._convert_pending_rows(name)
        if len(self._parts[name]) > 1:
            self._parts[name] = [pl.concat(self._parts[name], rechunk=True)]
        return self._parts[name][0]

    def _convert_pending_rows(self, name: str) -> None:
        if self._pending_rows[name]:
            self._parts[name].append(_TABLES[name].of(self._pending_rows[name]))
            self._pending_rows[name] = []

    def _lengths(self) -> dict[str, int]:
        table_lengths = {name: len(self._table(name)) for name in _TABLES}
        list_lengths = {name: len(getattr(self, name)) for name in _LISTS}
        return table_lengths | list_lengths

    def add(self, name: str, rows: pl.DataFrame) -> None:
        """Append a frame's rows to the table of that name."""
        if rows.is_empty():
            return
        conformed = _TABLES[name].conform(rows)
        self._convert_pending_rows(name)
        self._parts[name].append(conformed)
        self._index(name, conformed.iter_rows(named=True))

    def add_rows(self, name: str, rows: Sequence[Row]) -> None:
        """Append rows to the table of that name. They become a frame only when the table is needed."""
        self._pending_rows[name] += rows
        if len(self._pending_rows[name]) > _MAX_PENDING_ROWS:
            self._convert_pending_rows(name)
        self._index(name, rows)

    def _index(self, name: str, rows: Iterable[Row]) -> None:
        if name == "incidents":
            self._incident_keys.update(row[key] for row in rows for key in ("id", "source_sha256"))
        elif name == "quarantine":
            self._quarantine_keys.update(row[key] for row in rows for key in ("ref", "source", "source_sha256"))
            self._quarantine_keys.discard(None)
        elif name == "remarks":
            self._remarked_trials.update(row["id"] for row in rows)
        elif name == "trials" and self._trial_index:
            self._trial_index.add(rows)

    def add_receipt(self, receipt: Receipt) -> None:
        """Record that a file was read."""
        self.receipts.append(receipt)
        if receipt.suites_sha256:
            self.checked_by_suite.add(receipt.sha256)

    def commit(self, last: bool = True) -> None:
        """Write all additions to a new folder.

        Until the `last` commit of an ingest, its folders share a batch number, because its files are one delivery.
        """
        if self._lengths() == self._saved_lengths:
            return
        new_tables = {}
        for name in _TABLES:
            rows = self._table(name).slice(self._saved_lengths[name])
            if len(rows):
                new_tables[name] = rows
        new_entries = {name: getattr(self, name)[self._saved_lengths[name] :] for name in _LISTS}
        record = _Batch(tables=tuple(new_tables), **new_entries)

        # The hash keeps two clones of a workspace from giving different batches one name.
        first_rows = [str(rows.row(0)) for rows in new_tables.values()]
        digest = hash_value([record.model_dump_json(), first_rows])[:8]
        part = len(list(self._folder.glob(f"{self.batch:06}-*")))
        folder_name = f"{self.batch:06}-{part:04}-{digest}"
        with atomic_folder(self._folder / folder_name) as folder:
            record.write(folder / "receipts.json")
            for name, rows in new_tables.items():
                _TABLES[name].write(rows, folder / f"{name}.parquet")

        self.folders |= {receipt.sha256: folder_name for receipt in record.receipts}
        self._saved_lengths = self._lengths()
        if last:
            self.batch += 1

    def incident_history(self, incident_ids: list[str], source_sha256: str) -> pl.DataFrame:
        """Return every stored version of these incidents, and of the incidents that came from that file."""
        if self._incident_keys.isdisjoint([source_sha256, *incident_ids]):
            return REPORTED.of()
        stored = self._table("incidents")
        return stored.filter(pl.col("id").is_in([*incident_ids, *stored.filter(source_sha256=source_sha256)["id"]]))

    def places_recorded(self, table: str, source_sha256: str) -> pl.DataFrame:
        """Return the `sheet` and `row` of each row of a file that has been added to a table."""
        return self._table(table).filter(source_sha256=source_sha256).select("sheet", "row").unique()

    def incidents(self) -> pl.DataFrame:
        """Return the latest version of each incident as it was reported, before triage."""
        return latest_versions(pl.concat([self._table("incidents"), incidents_from_trials(self.trials())]))

    def revised_incidents(self) -> pl.DataFrame:
        """Return every version of the incidents that have several."""
        return self._table("incidents").filter(pl.col("id").is_duplicated())

    def trials_to_compare(self, trials: Sequence[Row], source: str, sha256: str) -> pl.DataFrame:
        """Return at least those files of `trial_history` that have a bearing on a new file's trials."""
        if self._trial_index is None:
            self._searches_of_trials += 1
            if self._searches_of_trials <= SEARCHES_BEFORE_INDEX:
                return self.trial_history()
            self._trial_index = TrialIndex()
            self._trial_index.add(self._table("trials").select(INDEXED_COLUMNS).iter_rows(named=True))
        files = self._trial_index.files_to_compare(trials, source, sha256)
        if not files:
            return TRIALS.of()
        is_of_files = pl.col("source_sha256").is_in(list(files))
        return self._with_bindings(self._table("trials").filter(pl.col("id").is_first_distinct(), is_of_files))

    def trial_history(self) -> pl.DataFrame:
        """Return every trial, including replaced ones, with the checkpoint and task that it is bound to."""
        return self._with_bindings(self._table("trials").unique("id", keep="first", maintain_order=True))

    def _with_bindings(self, trials: pl.DataFrame) -> pl.DataFrame:
        bindings = self._table("bindings").unique("id", keep="first")
        trials = trials.join(bindings, on="id", how="left", suffix="_bound", maintain_order="left")
        trials = trials.with_columns(pl.coalesce(name, f"{name}_bound") for name in ("checkpoint_sha256", "task"))
        return TRIALS.conform(with_carried_ids(trials, self._table("names")))

    def trials(self) -> pl.DataFrame:
        """Return the trials that count, each with the first session that a row gave it."""
        sessions = self.remarks().drop_nulls("session").unique("id", keep="first").select("id", "session")
        counted = latest_revisions(self.trial_history()).drop("session")
        return TRIALS.conform(counted.join(sessions, on="id", how="left", maintain_order="left"))

    def remarks(self) -> pl.DataFrame:
        """Return the table REMARKS."""
        return self._table("remarks")

    def remarks_on(self, trial_ids: set[str]) -> pl.DataFrame:
        """Return the remarks on these trials."""
        if self._remarked_trials.isdisjoint(trial_ids):
            return REMARKS.of()
        return self.remarks().filter(pl.col("id").is_in(list(trial_ids)))

    def record_names(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Record the content that each checkpoint's name has today, if that has changed."""
        latest_by_name = {row["name"]: row for row in self._table("names").iter_rows(named=True)}
        rows = []
        for checkpoint in checkpoints:
            previous = latest_by_name.get(checkpoint.name, {})
            previous_sha256 = previous.get("checkpoint_sha256")
            if previous_sha256 == checkpoint.sha256:
                continue
            is_extension = previous_sha256 and has_only_gained_tasks(checkpoint, previous_sha256, previous["tasks"])
            rows.append(
                {
                    "name": checkpoint.name,
                    "checkpoint_sha256": checkpoint.sha256,
                    "tasks": checkpoint.tasks,
                    "since": datetime.now(UTC),
                    "extends": previous_sha256 if is_extension else None,
                }
            )
        self.add("names", NAMES.of(rows))

    def bind_trials(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Tie each unbound trial to its checkpoint, permanently."""
        self.record_names(checkpoints)
        contents = self._table("names").filter(pl.col("extends").is_null())
        replaced = contents.filter(pl.col("name").is_duplicated())
        replaced_at = dict(replaced.select("name", "since").iter_rows())
        self.add("bindings", new_bindings(self.trial_history(), checkpoints, replaced_at))

    def known_checkpoints(self) -> set[str]:
        """Return the hash of every checkpoint that the workspace has ever had."""
        return set(self._table("names")["checkpoint_sha256"])

    def quarantine(self) -> pl.DataFrame:
        """Return the rows that are still in quarantine."""
        return still_quarantined(self._table("quarantine"), self._table("mended"), self.receipts, self.dismissals)

    def may_resolve_quarantine(self, receipt: Receipt, row_ids: Iterable[str | None]) -> bool:
        """Return whether a file shares its name, its hash or a row's id with a row that was ever in quarantine."""
        keys = self._quarantine_keys
        return bool(keys) and not keys.isdisjoint([receipt.source, receipt.sha256, *row_ids])

    def still_unread(self) -> list[UnreadFile]:
        """Return the files and worksheets that have been neither read nor dismissed."""
        recorded = [*first_release_worksheets(self.receipts), *self.unread, *self._lost_files]
        return still_unread(recorded, self.receipts, self.dismissals)
