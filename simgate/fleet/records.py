"""The tables and records that ingest keeps."""

from datetime import datetime
from typing import Literal

import polars as pl

from simgate.fleet.fields import MEASURES
from simgate.fleet.tables.dates import UTC
from simgate.system.text import count
from simgate.workspace.storage import SCORES, RecordPart, Table

_SOURCE = {"source": pl.String, "source_sha256": pl.String, "sheet": pl.String, "row": pl.Int64, "batch": pl.Int32}
_SHARED = {
    "id": pl.String,
    "ref": pl.String,
    "version": pl.Float64,
    "time": UTC,
    "taken_at": UTC,
    "task": pl.String,
    "checkpoint": pl.String,
    "robot": pl.String,
    "origin": pl.String,
}
"""`ref` is the id that the file gave, and `checkpoint` the name that it gave."""

TRIALS = Table(
    {
        **_SHARED,
        "group": pl.String,
        "checkpoint_sha256": pl.String,
        "stratum": pl.String,
        "split": pl.String,
        "success": pl.Boolean,
        "scores": SCORES,
        "start_id": pl.String,
        "recording": pl.String,
        "first_batch": pl.Int32,
        "code": pl.String,
        "type": pl.String,
        "notes": pl.String,
        **_SOURCE,
        "session": pl.String,
        "recorded_sha256": pl.String,
    }
)
"""Trials that a file cannot tell apart share a `group`, as those of one row of counts do. `type` is what its
mapping says that its failure `code` means. One with `scores` may have no `success`. `recorded_sha256` is the id that
a trial was bound to, where it has since been carried to a later one."""

REMARKS = Table({"id": pl.String, "session": pl.String, "violation": pl.String, "text": pl.String})
"""What rows say of a trial that is no part of its identity, so a later export may add to it. `violation` names the
columns that flag one, and `text` has the words of its notes and of the columns that are not read."""

FAILURES = Table({"id": pl.String, "mode": pl.String, "category": pl.String})
"""What triage makes of the code and the notes of each failed trial that has either."""

BINDINGS = Table({"id": pl.String, "checkpoint_sha256": pl.String, "task": pl.String})
"""The checkpoint that a trial's name stood for when it was first known. It never changes."""

NAMES = Table(
    {"name": pl.String, "checkpoint_sha256": pl.String, "since": UTC, "tasks": pl.List(pl.String), "extends": pl.String}
)
"""When each name was first seen to stand for each content. `extends` is its last id, where it only gained tasks."""


class DetectorEvidence(RecordPart):
    """What a detector saw."""

    detector: str
    text: str
    start_s: float
    end_s: float
    """The window, from the incident's start."""
    trace: tuple[float | None, ...] = ()


_EVIDENCE = pl.Struct(
    {"detector": pl.String, "text": pl.String, "start_s": pl.Float64, "end_s": pl.Float64, "trace": pl.List(pl.Float64)}
)
REPORTED = Table(
    {
        **_SHARED,
        "type": pl.String,
        "code": pl.String,
        "severity": pl.String,
        "must_fix": pl.Boolean,
        "description": pl.String,
        "details": pl.String,
        **dict.fromkeys(MEASURES, pl.Float64),
        "episode": pl.String,
        "clock_s": pl.Float64,
        "duration_s": pl.Float64,
        "evidence": pl.List(_EVIDENCE),
        "clip": pl.Binary,
        "trial": pl.String,
        "deployments": pl.String,
        **_SOURCE,
    }
)
"""Incidents as their files give them. `details` holds the words of a report's other columns, `clock_s` is the log's own
time where that is no date, and `deployments` names the table that says which checkpoint was running. `clip` is as
`logs.clips` writes it."""

INCIDENTS = Table(
    {
        **REPORTED.columns,
        "mode": pl.String,
        "category": pl.String,
        "why": pl.List(pl.String),
        "stand_in": pl.Boolean,
        "closed": pl.String,
        "waived": pl.Boolean,
    }
)
"""After triage and labels. `stand_in` marks a checkpoint that is only the baseline, `closed` says who closed it and
why, and `waived` marks a must-fix incident that a person closed or marked down."""


class Label(RecordPart):
    """What a person said of an incident. A field that is None stays as it was."""

    incident: str
    by: str
    at: datetime
    reason: str | None = None
    mode: str | None = None
    category: str | None = None
    severity: str | None = None
    must_fix: bool | None = None
    closed: bool | None = None
    severity_then: str | None = None


class Dismissal(RecordPart):
    """A person's word that something which could not be read or attributed is to stay out."""

    what: Literal["rows", "unread", "trials"] = "rows"
    """A file's rows in quarantine, an unread file or worksheet, or a file's trials that match no checkpoint."""
    source: str
    sheet: str | None = None
    sha256: str
    rows: int
    by: str
    at: datetime
    reason: str

    @property
    def subject(self) -> str:
        if self.what == "unread":
            return f"the sheet {self.sheet} of {self.source}" if self.sheet else f"the file {self.source}"
        return f"{count(self.rows, 'row' if self.what == 'rows' else 'unmatched trial')} of {self.source}"


QUARANTINE = Table(
    {
        **_SOURCE,
        "reason": pl.String,
        "cells": pl.String,
        "checkpoint": pl.String,
        "may_be_trial": pl.Boolean,
        "may_be_severe": pl.Boolean,
        "ref": pl.String,
        "time": UTC,
        "robot": pl.String,
        "stratum": pl.String,
        "success": pl.Boolean,
    }
)
"""`cells` is the row as found, as JSON. For a message of a bag, `sheet` is its topic."""
ROW_LABELS = ("ref", "time", "robot", "checkpoint", "stratum", "success")
"""What a row in quarantine is known by when it comes back mended. One that could not be read is null."""

MENDED = Table({"batch": pl.Int32, "source_sha256": pl.String, "sheet": pl.String, "row": pl.Int64})
"""The rows in quarantine that a later reading has accounted for."""
