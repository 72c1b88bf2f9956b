"""The tables and records that ingest keeps."""

import polars as pl

from simgate.fleet.fields import MEASURES
from simgate.fleet.tables.dates import UTC
from simgate.storage import Table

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
        "notes": pl.String,
        **_SOURCE,
    }
)
"""Trials that a file cannot tell apart share a `group`, as those of one row of counts do."""

BINDINGS = Table({"id": pl.String, "checkpoint_sha256": pl.String, "task": pl.String})
"""The checkpoint that a trial's name stood for when it was first known. It never changes."""

INCIDENTS = Table(
    {
        **_SHARED,
        "type": pl.String,
        "severity": pl.String,
        "must_fix": pl.Boolean,
        "description": pl.String,
        **dict.fromkeys(MEASURES, pl.Float64),
        **_SOURCE,
    }
)

QUARANTINE = Table(
    {**_SOURCE, "reason": pl.String, "cells": pl.String, "checkpoint": pl.String, "may_be_trial": pl.Boolean}
)
"""`cells` is the row as found, as JSON."""
