"""The workspace's record of what the fleet sent: numbered batches that are only ever added."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from simgate.fleet import incidents, trials
from simgate.fleet.contract import ExpectationResult
from simgate.fleet.records import BINDINGS, NAMES, QUARANTINE, REPORTED, TRIALS, Dismissal, Label
from simgate.hashing import hash_value
from simgate.policies.checkpoints import Checkpoint
from simgate.storage import Part, Record, atomic_folder
from simgate.text import count, slug

_TABLES = {"incidents": REPORTED, "trials": TRIALS, "bindings": BINDINGS, "names": NAMES, "quarantine": QUARANTINE}
_LISTS = ("receipts", "labels", "dismissals")
_SKIPS = {"row": "as blank or total", "message": "as on topics not read"}


class Receipt(Part):
    """What became of one file. rows = taken + duplicates + skipped + quarantined."""

    source: str
    stamp: str = ""
    """An S3 object's size and ETag, by which another clone of the workspace knows it without fetching it."""
    sha256: str
    mapping_sha256: str
    kind: str
    unit: str = "row"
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
        return account([self], f" of {'a log' if self.kind == 'log' else self.kind}")


def account(receipts: Sequence[Receipt], of: str = "") -> str:
    """The sum that shows that no row was lost."""
    rows, taken, duplicates, skipped, quarantined = (
        sum(getattr(receipt, name) for receipt in receipts)
        for name in ("rows", "taken", "duplicates", "skipped", "quarantined")
    )
    units = {receipt.unit for receipt in receipts}
    skips = ", or ".join(reason for unit, reason in _SKIPS.items() if unit in units)
    counted = f"{rows:,} rows and messages" if len(units) > 1 else count(rows, units.pop())
    return (
        f"{counted}{of} = {taken:,} taken + {count(duplicates, 'duplicate')} + {skipped:,} skipped {skips} "
        f"+ {quarantined:,} quarantined"
    )


class _Batch(Record):
    receipts: tuple[Receipt, ...] = ()
    labels: tuple[Label, ...] = ()
    dismissals: tuple[Dismissal, ...] = ()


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
        self.folders = {receipt.sha256: name for name, record in records.items() for receipt in record.receipts}
        """By a file's hash: the batch's folder that holds its last receipt."""
        self._parts = {
            name: [table.read(*(file for path in batches if (file := path / f"{name}.parquet").exists()))]
            for name, table in _TABLES.items()
        }
        self._incident_keys = {key for name in ("id", "source_sha256") for key in self._table("incidents")[name]}
        self._saved = self._lengths()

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
        record = _Batch(**{name: getattr(self, name)[self._saved[name] :] for name in _LISTS})
        added = {name: rows for name in _TABLES if len(rows := self._table(name).slice(self._saved[name]))}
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
        return TRIALS.conform(
            bound.with_columns(pl.coalesce(name, f"{name}_bound") for name in ("checkpoint_sha256", "task"))
        )

    def trials(self) -> pl.DataFrame:
        return trials.latest(self.trial_history())

    def bind(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Tie each trial that is still loose to the checkpoint that now bears its name, for good.

        Where the name once stood for other content, a trial from before the change may have been run on either.
        """
        history, changed = self.trial_history(), self._note_names(checkpoints)
        # A revision belongs to the checkpoint that the trial was run on, whatever bears the name by now.
        loose = history.with_columns(
            earlier=pl.col("checkpoint_sha256").drop_nulls().first().over("group"),
            earlier_task=pl.col("task").drop_nulls().first().over("group"),
        )
        loose = loose.filter(pl.col("checkpoint_sha256").is_null() | pl.col("task").is_null())
        found = []
        for (name, sha256, task), rows in loose.group_by("checkpoint", "earlier", "earlier_task", maintain_order=True):
            checkpoint = match_checkpoint(sha256 or name, checkpoints)
            if checkpoint and not sha256 and name != checkpoint.sha256 and checkpoint.name in changed:
                rows = rows.filter(pl.col("time").dt.date() >= changed[checkpoint.name].date())
            if checkpoint and len(checkpoint.tasks) > 1:  # Only the trial can say which task it was.
                bound = rows.drop_nulls("task").select("id", checkpoint_sha256=pl.lit(checkpoint.sha256), task="task")
                found.append(bound)
            elif checkpoint or (sha256 and task):
                values = (
                    {"checkpoint_sha256": sha256, "task": task}
                    if not checkpoint
                    else {"checkpoint_sha256": checkpoint.sha256, "task": checkpoint.task}
                )
                found.append(rows.select("id", **{key: pl.lit(value) for key, value in values.items()}))
        self.add("bindings", pl.concat([BINDINGS.of(), *found]))

    def _note_names(self, checkpoints: Sequence[Checkpoint]) -> dict[str, datetime]:
        """When each name that has stood for several contents was first seen with its present one."""
        last = dict(self._table("names").select("name", "checkpoint_sha256").iter_rows())
        new = [one for one in checkpoints if last.get(one.name) != one.sha256]
        now = datetime.now(UTC)
        self.add("names", NAMES.of({"name": one.name, "checkpoint_sha256": one.sha256, "since": now} for one in new))
        return dict(self._table("names").filter(pl.col("name").is_duplicated()).select("name", "since").iter_rows())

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
        dismissed = {dismissal.sha256 for dismissal in self.dismissals}
        keys = [f"{r.batch}/{r.sha256}" for r in standing.values() if r.quarantined and r.sha256 not in dismissed]
        rows = self._table("quarantine").filter(pl.format("{}/{}", "batch", "source_sha256").is_in(keys))
        return rows.unique(["source_sha256", "sheet", "row"], keep="last", maintain_order=True)


def match_checkpoint(name: str | None, checkpoints: Sequence[Checkpoint]) -> Checkpoint | None:
    """The checkpoint that a sheet means by a name or a hash. Case and spacing count only where they must."""
    exact = [checkpoint for checkpoint in checkpoints if name in (checkpoint.name, checkpoint.sha256)]
    spellings = {slug(name or ""), slug(re.sub(r"(?i)\.(onnx|pt|pth|py|ckpt|safetensors)$", "", name or ""))}
    near = [checkpoint for checkpoint in checkpoints if slug(checkpoint.name) in spellings]
    return exact[0] if exact else near[0] if len(near) == 1 else None
