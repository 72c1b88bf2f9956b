"""Summarise the state of the fleet's data for the gate and the report."""

from collections.abc import Sequence
from typing import ClassVar

import polars as pl

from simgate.fleet.attribution import (
    UnattributedTrials,
    UnmatchedTrials,
    find_unattributed,
    find_unmatched,
    match_checkpoint,
)
from simgate.fleet.harm import HarmfulTrials, find_harm
from simgate.fleet.ingest import IngestResult, RefusedFile, UnfinishedFile
from simgate.fleet.quarantine import FAILED_SUITE
from simgate.fleet.receipts import Receipt
from simgate.fleet.records import Dismissal
from simgate.fleet.store import FleetStore
from simgate.fleet.triage.vocabulary import load_vocabulary
from simgate.fleet.unread import UnreadFile
from simgate.policies.checkpoints import Checkpoint
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.formats import unchanged
from simgate.workspace.storage import Record, RecordPart

MAX_LISTED = 200
"""The most files and quarantined rows that a summary lists."""


class QuarantinedRow(RecordPart):
    """Where a quarantined row is, and why it is in quarantine."""

    source: str
    sheet: str | None
    row: int
    reason: str

    @property
    def place(self) -> str:
        """The file and the row, or the bag and the message, in words."""
        if not self.sheet:
            return f"{self.source}, row {self.row}"
        if self.sheet.startswith("/"):  # It is a topic, since no worksheet's name has a slash.
            return f"{self.source}, message {self.row}, on {self.sheet}"
        return f"{self.source}, sheet {self.sheet}, row {self.row}"


class PossibleTrials(RecordPart):
    """Rows in quarantine that may be trials."""

    checkpoint_sha256: str | None
    """None if they may belong to any checkpoint."""
    rows: int
    first: QuarantinedRow


class WaivedIncident(RecordPart):
    """A must-fix incident that a person closed or marked down."""

    incident: str
    how: str


class IngestSummary(Record):
    """What has been ingested, and what could not be read or attributed. It is stored as results/intake.json."""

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
    """The folder of fleet/ that has a listed file's receipt, by the file's hash."""
    unread: tuple[UnreadFile, ...] = ()
    unattributed: tuple[UnattributedTrials, ...] = ()
    harms: tuple[HarmfulTrials, ...] = ()
    closed: tuple[str, ...] = ()
    """The incidents that a person has closed."""
    last_unrun: tuple[str, ...] = ()
    """The id of the last row of each planned sheet whose last rows are still blank."""


def summarise_ingest(
    workspace: WorkspaceFolder, result: IngestResult, incidents: pl.DataFrame, checkpoints: Sequence[Checkpoint]
) -> IngestSummary:
    """Summarise the whole store after an ingest. `incidents` are the triaged ones."""
    store = result.store
    quarantine = store.quarantine()
    unattributed, harms = find_doubtful_trials(workspace, store, checkpoints)
    listed_receipts = store.receipts[-MAX_LISTED:]
    return IngestSummary(
        files=len(store.receipts),
        receipts=tuple(listed_receipts),
        folders={receipt.sha256: store.folders[receipt.sha256] for receipt in listed_receipts},
        quarantined=len(quarantine),
        quarantine=tuple(_list_rows(quarantine)),
        doubts=tuple(_possible_trials(quarantine, store, checkpoints)),
        severe_doubt=_possible_severe_incidents(quarantine),
        refused=tuple(result.refused),
        ignored=tuple(result.ignored),
        waiting=tuple(result.waiting),
        unread=tuple(store.still_unread()),
        dismissals=tuple(store.dismissals),
        unmatched=tuple(find_unmatched(store.trials(), checkpoints)),
        unattributed=tuple(unattributed),
        harms=tuple(harms),
        waived=tuple(_waived_incidents(store, incidents)),
        settled=settled_incident_ids(store, incidents),
        closed=tuple(sorted(incidents.drop_nulls("closed")["id"])),
        last_unrun=last_unrun_ids(store.receipts),
    )


def settled_incident_ids(store: FleetStore, incidents: pl.DataFrame) -> tuple[str, ...]:
    """Return the ids of the incidents that a person has closed or given another failure mode."""
    closed = set(incidents.drop_nulls("closed")["id"])
    relabelled = {label.incident for label in store.labels if label.mode}
    return tuple(sorted(closed | relabelled))


def quarantined_rows(result: IngestResult) -> list[QuarantinedRow]:
    """Return the first quarantined rows of the files that this ingest was given."""
    sha256s = [receipt.sha256 for receipt in result.receipts]
    return _list_rows(result.store.quarantine().filter(pl.col("source_sha256").is_in(sha256s)))


def find_doubtful_trials(
    workspace: WorkspaceFolder, store: FleetStore, checkpoints: Sequence[Checkpoint]
) -> tuple[list[UnattributedTrials], list[HarmfulTrials]]:
    """Return the unattributed trials that nobody has dismissed, and the trials that report harm."""
    harms = find_harm(store.trial_history(), store.remarks(), load_vocabulary(workspace.vocabulary))
    harmful_groups = {group for harm in harms for group in harm.groups}
    trials = store.trials()
    for dismissal in store.dismissals:
        if dismissal.what == "trials":  # It does not cover a worksheet of the file that was read later.
            is_dismissed = (pl.col("source_sha256") == dismissal.sha256) & (pl.col("taken_at") <= dismissal.at)
            trials = trials.filter(~is_dismissed.fill_null(False))
    return find_unattributed(trials, checkpoints, store.known_checkpoints(), harmful_groups), harms


def last_unrun_ids(receipts: Sequence[Receipt]) -> tuple[str, ...]:
    """Return the id of the last row of each planned sheet whose latest version ends in blank rows."""
    by_file = {receipt.source: receipt.last_unrun for receipt in receipts}
    return tuple(sorted({row_id for row_id in by_file.values() if row_id}))


def _list_rows(quarantine: pl.DataFrame) -> list[QuarantinedRow]:
    return [QuarantinedRow.model_validate(row) for row in quarantine.head(MAX_LISTED).iter_rows(named=True)]


def _summarise_rows(rows: pl.DataFrame, checkpoint_sha256: str | None) -> PossibleTrials:
    first = QuarantinedRow.model_validate(rows.row(0, named=True))
    return PossibleTrials(checkpoint_sha256=checkpoint_sha256, rows=len(rows), first=first)


def _possible_trials(
    quarantine: pl.DataFrame, store: FleetStore, checkpoints: Sequence[Checkpoint]
) -> list[PossibleTrials]:
    """Group the quarantined rows that may be trials by checkpoint. A former checkpoint counts, as it may be a twin."""
    groups = []
    trials = quarantine.filter("may_be_trial")
    # A suite could hide a twin's failures or the baseline's successes, so its rows count against every candidate.
    failed_suite = trials.filter(FAILED_SUITE)
    if len(failed_suite):
        groups.append(_summarise_rows(failed_suite, None))
    for (name,), rows in trials.filter(~FAILED_SUITE).group_by("checkpoint", maintain_order=True):
        checkpoint = match_checkpoint(name, checkpoints)
        if checkpoint:
            groups.append(_summarise_rows(rows, checkpoint.sha256))
        elif name in store.known_checkpoints():
            groups.append(_summarise_rows(rows, name))
        else:  # An unknown name may be a misspelling of any checkpoint's.
            groups.append(_summarise_rows(rows, None))
    return groups


def _possible_severe_incidents(quarantine: pl.DataFrame) -> PossibleTrials | None:
    rows = quarantine.filter("may_be_severe", pl.col("may_be_trial").ne_missing(True))
    return _summarise_rows(rows, None) if len(rows) else None


def _waived_incidents(store: FleetStore, incidents: pl.DataFrame) -> list[WaivedIncident]:
    reasons = {label.incident: f"{label.by}: {label.reason}" for label in store.labels if label.reason}
    return [
        WaivedIncident(incident=incident_id, how=reasons.get(incident_id, "by triage.yaml"))
        for incident_id in incidents.filter("waived")["id"]
    ]
