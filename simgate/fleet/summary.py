"""The state of the fleet's data, as the gate and the report need it."""

from collections.abc import Sequence
from typing import ClassVar

import polars as pl

from simgate.fleet.attribution import UnattributedTrials, UnmatchedTrials, match_checkpoint, unattributed, unmatched
from simgate.fleet.harm import HarmfulTrials, find_harm
from simgate.fleet.ingest import IngestResult, RefusedFile, UnfinishedFile
from simgate.fleet.receipts import Receipt
from simgate.fleet.records import Dismissal
from simgate.fleet.store import FleetStore
from simgate.fleet.triage.vocabulary import load_vocabulary
from simgate.fleet.unread import UnreadFile
from simgate.policies.checkpoints import Checkpoint
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.formats import unchanged
from simgate.workspace.storage import Record, RecordPart

LISTED = 200
"""The most files and quarantined rows that a summary lists."""


class QuarantinedRow(RecordPart):
    source: str
    sheet: str | None
    row: int
    reason: str

    @property
    def place(self) -> str:
        if self.sheet and self.sheet.startswith("/"):  # No sheet's name has a slash.
            return f"{self.source}, message {self.row}, on {self.sheet}"
        return f"{self.source}{f', sheet {self.sheet}' if self.sheet else ''}, row {self.row}"


class PossibleTrials(RecordPart):
    """Rows in quarantine that may be trials."""

    checkpoint_sha256: str | None
    """None where they may be any checkpoint's."""
    rows: int
    first: QuarantinedRow


class WaivedIncident(RecordPart):
    """A must-fix incident that a person closed or marked down."""

    incident: str
    how: str


class IngestSummary(Record):
    format: int = 2
    migrations: ClassVar = {1: unchanged}

    files: int
    receipts: tuple[Receipt, ...]
    quarantined: int
    quarantine: tuple[QuarantinedRow, ...]
    doubts: tuple[PossibleTrials, ...]
    unmatched: tuple[UnmatchedTrials, ...]
    refused: tuple[RefusedFile, ...]
    ignored: tuple[str, ...]
    waiting: tuple[UnfinishedFile, ...] = ()
    dismissals: tuple[Dismissal, ...] = ()
    severe_doubt: PossibleTrials | None = None
    """Rows in quarantine that may be severe incidents."""
    waived: tuple[WaivedIncident, ...] = ()
    settled: tuple[str, ...] = ()
    """The incidents that a person has closed, or given another mode."""
    folders: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By a listed file's hash: the folder of fleet/ that holds its receipt."""
    unread: tuple[UnreadFile, ...] = ()
    unattributed: tuple[UnattributedTrials, ...] = ()
    harms: tuple[HarmfulTrials, ...] = ()
    closed: tuple[str, ...] = ()
    """The incidents that a person has closed."""
    last_unrun: tuple[str, ...] = ()
    """The id of the last row of each planned sheet whose end came in blank."""


def summarise(
    workspace: WorkspaceFolder, taken: IngestResult, incidents: pl.DataFrame, checkpoints: Sequence[Checkpoint]
) -> IngestSummary:
    quarantine, doubts = taken.store.quarantine(), []
    for (name,), rows in quarantine.filter("may_be_trial").group_by("checkpoint", maintain_order=True):
        checkpoint = match_checkpoint(name, checkpoints)
        if checkpoint or name not in taken.store.known_checkpoints():  # An unknown name may be a misspelt one.
            first = QuarantinedRow.model_validate(rows.row(0, named=True))
            doubts.append(
                PossibleTrials(checkpoint_sha256=checkpoint.sha256 if checkpoint else None, rows=len(rows), first=first)
            )
    loose, harms = doubtful_trials(workspace, taken.store, checkpoints)
    severe, said = (
        quarantine.filter("may_be_severe"),
        {label.incident: label for label in taken.store.labels if label.reason},
    )
    firsts = map(QuarantinedRow.model_validate, severe.head(1).iter_rows(named=True))
    return IngestSummary(
        settled=settled(taken.store, incidents),
        waiting=tuple(taken.waiting),
        dismissals=tuple(taken.store.dismissals),
        severe_doubt=next(
            (PossibleTrials(checkpoint_sha256=None, rows=len(severe), first=first) for first in firsts), None
        ),
        waived=tuple(
            WaivedIncident(
                incident=name, how=f"{said[name].by}: {said[name].reason}" if name in said else "by triage.yaml"
            )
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
        unread=tuple(taken.store.still_unread()),
        unattributed=tuple(loose),
        harms=tuple(harms),
        closed=tuple(sorted(incidents.drop_nulls("closed")["id"])),
        last_unrun=unrun_rows(taken.store.receipts),
    )


def settled(store: FleetStore, incidents: pl.DataFrame) -> tuple[str, ...]:
    closed = incidents.filter(pl.col("closed").is_not_null())["id"]
    return tuple(sorted({*closed, *(label.incident for label in store.labels if label.mode)}))


def quarantined_rows(taken: IngestResult) -> list[QuarantinedRow]:
    """The first of those in the files that were just taken."""
    ours = pl.col("source_sha256").is_in([receipt.sha256 for receipt in taken.receipts])
    return list(
        map(QuarantinedRow.model_validate, taken.store.quarantine().filter(ours).head(LISTED).iter_rows(named=True))
    )


def doubtful_trials(
    workspace: WorkspaceFolder, store: FleetStore, checkpoints: Sequence[Checkpoint]
) -> tuple[list[UnattributedTrials], list[HarmfulTrials]]:
    """Return the unattributed trials that nobody has dismissed, and the trials that tell of harm."""
    harms = find_harm(store.trial_history(), store.remarks(), load_vocabulary(workspace.vocabulary))
    harmful = {group for harm in harms for group in harm.groups}
    dismissed = {dismissal.sha256 for dismissal in store.dismissals if dismissal.what == "trials"}
    loose = unattributed(store.trials(), checkpoints, store.known_checkpoints(), harmful)
    return [trials for trials in loose if trials.source_sha256 not in dismissed], harms


def unrun_rows(receipts: Sequence[Receipt]) -> tuple[str, ...]:
    """A later version of a file replaces what the earlier ones said."""
    latest = {receipt.source: receipt.last_unrun for receipt in receipts}
    return tuple(sorted(set(filter(None, latest.values()))))
