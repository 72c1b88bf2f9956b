"""The state of the fleet's data, as the gate and the report need it."""

import difflib
from collections.abc import Sequence

import polars as pl

from simgate.fleet.intake import Refusal, Taken, Waiting
from simgate.fleet.records import Dismissal
from simgate.fleet.store import FleetStore, Receipt, match_checkpoint
from simgate.policies.checkpoints import Checkpoint
from simgate.storage import Part, Record

LISTED = 200
"""The most files and quarantined rows that a summary lists."""


class QuarantinedRow(Part):
    source: str
    sheet: str | None
    row: int
    reason: str

    @property
    def place(self) -> str:
        if self.sheet and self.sheet.startswith("/"):  # No sheet's name has a slash.
            return f"{self.source}, message {self.row}, on {self.sheet}"
        return f"{self.source}{f', sheet {self.sheet}' if self.sheet else ''}, row {self.row}"


class Doubt(Part):
    """Rows in quarantine that may be trials."""

    checkpoint_sha256: str | None
    """None where they may be any checkpoint's."""
    rows: int
    first: QuarantinedRow


class Unmatched(Part):
    checkpoint: str
    task: str | None
    trials: int
    reason: str


class Waived(Part):
    """A must-fix incident that a person closed or marked down."""

    incident: str
    how: str


class Intake(Record):
    files: int
    receipts: tuple[Receipt, ...]
    quarantined: int
    quarantine: tuple[QuarantinedRow, ...]
    doubts: tuple[Doubt, ...]
    unmatched: tuple[Unmatched, ...]
    refused: tuple[Refusal, ...]
    ignored: tuple[str, ...]
    waiting: tuple[Waiting, ...] = ()
    dismissals: tuple[Dismissal, ...] = ()
    severe_doubt: Doubt | None = None
    """Rows in quarantine that may be severe incidents."""
    waived: tuple[Waived, ...] = ()
    settled: tuple[str, ...] = ()
    """The incidents that a person has closed, or given another mode."""
    folders: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By a listed file's hash: the folder of fleet/ that holds its receipt."""


def summarise(taken: Taken, incidents: pl.DataFrame, checkpoints: Sequence[Checkpoint]) -> Intake:
    quarantine, doubts = taken.store.quarantine(), []
    for (name,), rows in quarantine.filter("may_be_trial").group_by("checkpoint", maintain_order=True):
        checkpoint = match_checkpoint(name, checkpoints)
        if checkpoint or name is None:
            first = QuarantinedRow.model_validate(rows.row(0, named=True))
            doubts.append(
                Doubt(checkpoint_sha256=checkpoint.sha256 if checkpoint else None, rows=len(rows), first=first)
            )
    severe, said = (
        quarantine.filter("may_be_severe"),
        {label.incident: label for label in taken.store.labels if label.reason},
    )
    firsts = map(QuarantinedRow.model_validate, severe.head(1).iter_rows(named=True))
    return Intake(
        settled=settled(taken.store, incidents),
        waiting=tuple(taken.waiting),
        dismissals=tuple(taken.store.dismissals),
        severe_doubt=next((Doubt(checkpoint_sha256=None, rows=len(severe), first=first) for first in firsts), None),
        waived=tuple(
            Waived(incident=name, how=f"{said[name].by}: {said[name].reason}" if name in said else "by triage.yaml")
            for name in incidents.filter("waived")["id"]
        ),
        folders={one.sha256: taken.store.folders[one.sha256] for one in taken.store.receipts[-LISTED:]},
        files=len(taken.store.receipts),
        receipts=tuple(taken.store.receipts[-LISTED:]),
        quarantined=len(quarantine),
        quarantine=tuple(map(QuarantinedRow.model_validate, quarantine.head(LISTED).iter_rows(named=True))),
        doubts=tuple(doubts),
        unmatched=tuple(unmatched(taken.store.trials(), checkpoints)),
        refused=tuple(taken.refused),
        ignored=tuple(taken.ignored),
    )


def settled(store: FleetStore, incidents: pl.DataFrame) -> tuple[str, ...]:
    closed = incidents.filter(pl.col("closed").is_not_null())["id"]
    return tuple(sorted({*closed, *(label.incident for label in store.labels if label.mode)}))


def quarantined_rows(taken: Taken) -> list[QuarantinedRow]:
    """The first of those in the files that were just taken."""
    ours = pl.col("source_sha256").is_in([receipt.sha256 for receipt in taken.receipts])
    return list(
        map(QuarantinedRow.model_validate, taken.store.quarantine().filter(ours).head(LISTED).iter_rows(named=True))
    )


def unmatched(trials: pl.DataFrame, checkpoints: Sequence[Checkpoint]) -> list[Unmatched]:
    """Trials that are kept, and count for none of the workspace's checkpoints."""
    tasks, found = {checkpoint.sha256: checkpoint.tasks for checkpoint in checkpoints}, []
    for name, sha256, task, count in (
        trials.group_by("checkpoint", "checkpoint_sha256", "task", maintain_order=True).len().iter_rows()
    ):
        if sha256 in tasks:
            reason = "" if task in tasks[sha256] else f"the checkpoint's task is {' or '.join(tasks[sha256])}"
        elif not task and (named := match_checkpoint(name, checkpoints)) and len(named.tasks) > 1:
            reason = "it does several tasks, so say which, in a column or with --set task=NAME"
        elif sha256 and match_checkpoint(name, checkpoints):
            reason = "they were run on other content than the checkpoint of that name now holds"
        elif match_checkpoint(name, checkpoints):
            reason = "that name stood for other content before, so say which with --set checkpoint_sha256=HASH"
        else:
            near = difflib.get_close_matches(name or "", [checkpoint.name for checkpoint in checkpoints], n=1)
            reason = f"the workspace has no such checkpoint{f', and the nearest is {near[0]}' if near else ''}"
        if reason:
            found.append(Unmatched(checkpoint=name or sha256, task=task, trials=count, reason=reason))
    return found
