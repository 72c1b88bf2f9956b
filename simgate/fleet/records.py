"""The schemas of the tables and records that ingest stores."""

from datetime import datetime
from typing import Literal

import polars as pl

from simgate.fleet.fields import MEASURES
from simgate.fleet.tables.dates import UTC_DATETIME
from simgate.system.text import count
from simgate.workspace.storage import SCORES, RecordPart, Table

_SOURCE = {"source": pl.String, "source_sha256": pl.String, "sheet": pl.String, "row": pl.Int64, "batch": pl.Int32}
_SHARED = {
    "id": pl.String,
    "ref": pl.String,
    "version": pl.Float64,
    "time": UTC_DATETIME,
    "taken_at": UTC_DATETIME,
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
"""One row for each trial.

- `group` is shared by trials that a file cannot tell apart, such as those of one row of counts.
- `type` is what the mapping says that the failure `code` means.
- `success` may be null if there are `scores`.
- `recorded_sha256` is the id that the trial was bound to, if it has since been carried over to a later one.
"""

REMARKS = Table(
    {"id": pl.String, "session": pl.String, "violation": pl.String, "text": pl.String, "other_cells": pl.String}
)
"""What rows say about a trial beyond its identity, so that a later export may add to it. `violation` names the columns
that flag one, and `text` has the words of its notes and of the columns that no field reads. `other_cells` has a line
`header=cell` for each of those columns."""

FAILURES = Table({"id": pl.String, "mode": pl.String, "category": pl.String})
"""The failure mode and gap category of each failed trial that has a code or notes."""

BINDINGS = Table({"id": pl.String, "checkpoint_sha256": pl.String, "task": pl.String})
"""The checkpoint that had the name which a trial gives, when that name was first matched. A binding never changes."""

NAMES = Table(
    {
        "name": pl.String,
        "checkpoint_sha256": pl.String,
        "since": UTC_DATETIME,
        "tasks": pl.List(pl.String),
        "extends": pl.String,
    }
)
"""When each name was first seen with each content. `extends` is its previous id, if it only gained tasks."""


class DetectorEvidence(RecordPart):
    """What a detector saw in a log."""

    detector: str
    text: str
    start_s: float
    end_s: float
    """With `start_s`, the window that it saw, counted from the incident's start."""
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
"""Incidents as their files give them. `details` has the words of a report's other columns, `clock_s` is the log's own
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
"""Incidents after triage and labels. `stand_in` is true if the checkpoint is unknown and the baseline is used instead.
`closed` says who closed it and why, and `waived` marks a must-fix incident that a person closed or marked down."""


class Label(RecordPart):
    """A person's correction of an incident. A field that is None leaves the incident's value as it was."""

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
    """The incident's severity when the label was given."""


class Dismissal(RecordPart):
    """A person's decision to go on without something that could not be read or attributed."""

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
        """What was dismissed, in words."""
        if self.what == "unread":
            return f"the sheet {self.sheet} of {self.source}" if self.sheet else f"the file {self.source}"
        noun = "row" if self.what == "rows" else "unmatched trial"
        return f"{count(self.rows, noun)} of {self.source}"


QUARANTINE = Table(
    {
        **_SOURCE,
        "reason": pl.String,
        "cells": pl.String,
        "checkpoint": pl.String,
        "may_be_trial": pl.Boolean,
        "may_be_severe": pl.Boolean,
        "ref": pl.String,
        "time": UTC_DATETIME,
        "robot": pl.String,
        "stratum": pl.String,
        "success": pl.Boolean,
        "outcome": pl.String,
    }
)
"""Rows that failed a check. `cells` is the file's row, in JSON. For a message of a bag, `sheet` is its topic. Only a
trial or an incident that failed a custom suite has an `outcome`: what it reports, in JSON. For a trial,
`may_be_severe` says that it reports a violation or harm."""
ROW_LABELS = ("ref", "time", "robot", "checkpoint", "stratum", "success")
"""The labels by which a quarantined row is recognised when it comes back corrected. An unreadable one is null."""

RESOLVED = Table({"batch": pl.Int32, "source_sha256": pl.String, "sheet": pl.String, "row": pl.Int64})
"""The rows in quarantine that a later reading has accepted, or has quarantined again."""
