"""Quarantine the rows that fail a custom suite, in such a way that no suite can hide an adverse result.

Without the suite, such a row would be on record for good. So it blocks `ship` whatever it says and whichever checkpoint
it names, and it is released only by a row that reports the same outcome. Its `outcome` in QUARANTINE marks it.
"""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from simgate.fleet.contents import FileContents, with_row_labels
from simgate.fleet.harm import find_severe_texts
from simgate.fleet.records import QUARANTINE
from simgate.fleet.suite_checks import SHEET, SuiteResult
from simgate.fleet.tables.base import ROW
from simgate.fleet.triage.vocabulary import Vocabulary

MAX_LOG_ROWS = 1_000
"""The most rows of one log that a suite puts in quarantine. A table-level failure would otherwise copy all of it."""

_SHARED_OUTCOME = ("checkpoint", "task", "origin", "type", "code")
_OUTCOME_FIELDS = {
    "trials": (
        *_SHARED_OUTCOME,
        *("checkpoint_sha256", "split", "success", "successes", "failures", "trials", "scores", "violation"),
    ),
    "incidents": (*_SHARED_OUTCOME, "severity", "must_fix", "description"),
}
"""The fields that decide what a row counts for, and against whom."""
_CORRECTABLE_LABELS = {"id": "ref", "time": "time", "robot": "robot", "stratum": "stratum"}
"""The fields that a correction may change, with their names among ROW_LABELS."""


def apply_suite_result(contents: FileContents, result: SuiteResult, vocabulary: Vocabulary) -> None:
    """Move the rows that failed from a file's good rows to its quarantine, and add the suites' notes and totals."""
    contents.notes += result.notes
    contents.expectations |= {total.name: total for total in result.totals}
    contents.validations = result.validations
    if not result.reasons.count():
        return
    if contents.kind == "log":
        failed = _failed_log_rows(contents, result)
    else:
        failed = _take_failed_rows(contents, result, vocabulary)
    contents.good_rows -= len(failed)
    contents.failed_suite = len(failed)
    contents.quarantine = pl.concat([contents.quarantine, failed])


def add_outcomes(contents: FileContents, quarantine: pl.DataFrame, vocabulary: Vocabulary) -> None:
    """Give each accepted row the `outcome` by which it can release an earlier version of itself from quarantine.

    A good row that is in `quarantine` all the same, because it conflicts with the record, releases nothing.
    """
    if contents.rows.is_empty():
        return
    place = pl.struct("sheet", "row")
    is_accepted = ~place.is_in(quarantine.select(place).to_series().implode())
    outcome = pl.when(is_accepted).then(_outcomes_of(contents.rows, contents.kind, vocabulary))
    contents.rows = contents.rows.with_columns(outcome=outcome)


def _outcomes_of(rows: pl.DataFrame, kind: str, vocabulary: Vocabulary) -> pl.Series:
    """Return what each good row reports, as JSON. Blank fields are left out, so a correction may fill them in."""
    records = rows.to_dicts()
    severe_texts = set(find_severe_texts({_free_text(row) for row in records}, vocabulary))
    outcomes = []
    for row in records:
        outcome = {name: str(row[name]) for name in _OUTCOME_FIELDS[kind] if row[name] not in (None, [])}
        if _free_text(row) in severe_texts:
            outcome["harm"] = "true"
        outcomes.append(json.dumps(outcome, ensure_ascii=False))
    return pl.Series("outcome", outcomes, pl.String)


def _free_text(row: Mapping[str, Any]) -> str:
    return ". ".join(row[name] for name in ("notes", "text", "details") if row.get(name))


def _take_failed_rows(contents: FileContents, result: SuiteResult, vocabulary: Vocabulary) -> pl.DataFrame:
    """Remove the failed trials or incidents from `contents.rows`, and return them as QUARANTINE stores them."""
    has_failed = result.reasons.is_not_null()
    failed = contents.rows.filter(has_failed)
    contents.rows = contents.rows.filter(~has_failed)
    failed = with_row_labels(failed).with_columns(
        outcome=_outcomes_of(failed, contents.kind, vocabulary),
        reason=result.reasons.drop_nulls(),
        may_be_trial=contents.kind == "trials",
    )
    if contents.kind == "incidents":  # Even a minor incident can lead to a scenario that holds.
        failed = failed.with_columns(may_be_severe=True)
    # A label that failed has to change, so the corrected row cannot be recognised by it.
    labels_to_change = [label for name, label in _CORRECTABLE_LABELS.items() if name in result.failed_fields]
    return QUARANTINE.conform(failed.drop(labels_to_change, strict=False))


def _failed_log_rows(contents: FileContents, result: SuiteResult) -> pl.DataFrame:
    """Return the first failed rows of a log. The detectors read every row all the same, so none needs an outcome."""
    failed = result.table.filter(result.reasons.is_not_null())
    if len(failed) > MAX_LOG_ROWS:
        contents.notes.append(f"{len(failed):,} rows fail a suite, and the first {MAX_LOG_ROWS:,} are in quarantine.")
    rows = []
    for row, reason in zip(failed.head(MAX_LOG_ROWS).iter_rows(named=True), result.reasons.drop_nulls(), strict=False):
        cells = {name: str(value) for name, value in row.items() if name not in (SHEET, ROW) and value is not None}
        rows.append(
            {"sheet": row[SHEET], "row": row[ROW], "reason": reason, "cells": json.dumps(cells, ensure_ascii=False)}
        )
    return QUARANTINE.of(rows)
