"""The incidents as they stand: what was reported, what triage makes of it, and what people have said since.

None of this is stored with an incident, so new words, labels and deployments reach the old incidents too.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from simgate.fleet.deployments import Deployment, deployed, read_deployments
from simgate.fleet.records import FAILURES, INCIDENTS, REPORTED, Label
from simgate.fleet.store import FleetStore
from simgate.fleet.triage.rules import Triage, named_type, triage
from simgate.fleet.triage.vocabulary import Vocabulary, load_vocabulary
from simgate.workspace.folder import WorkspaceFolder


def standing_incidents(workspace: WorkspaceFolder, store: FleetStore, baseline: str | None) -> pl.DataFrame:
    vocabulary, labels = load_vocabulary(workspace.vocabulary), dict[str, list[Label]]()
    tables = functools.cache(lambda name: read_deployments(workspace.root / name))
    for label in store.labels:
        labels.setdefault(label.incident, []).append(label)
    rows, ours = [], _Reader(vocabulary)
    plain = _Reader(Vocabulary()) if workspace.vocabulary.is_file() else None
    once = {row["id"] for row in store.revised_incidents().iter_rows(named=True) if _must_fix(ours.read(row)[0])}
    for reported in store.incidents().iter_rows(named=True):
        given = labels.get(reported["id"], [])
        mode = next((label.mode for label in reversed(given) if label.mode), None)
        row, why = ours.read(reported, mode)
        row["type"] = named_type(row, vocabulary)
        # A file names nobody and gives no reason, so it cannot mark an incident down.
        if row["id"] in once and not _must_fix(row) and not any(one.reason and one.severity for one in given):
            row["must_fix"], why["must-fix"] = True, "an earlier version of its report was"
        before = _must_fix(row) or row["id"] in once or bool(plain and _must_fix(plain.read(reported)[0]))
        before |= any(label.must_fix or label.severity_then == "severe" for label in given)
        _apply_labels(row, why, given)
        row["must_fix"] = _must_fix(row)
        row["waived"] = before and (bool(row["closed"]) or not row["must_fix"])
        _find_checkpoint(row, why, tables, baseline)
        rows.append(row | {"why": [f"{topic}: {reason}" for topic, reason in why.items()]})
    return INCIDENTS.of(rows)


def failure_modes(workspace: WorkspaceFolder, trials: pl.DataFrame) -> pl.DataFrame:
    reader = _Reader(load_vocabulary(workspace.vocabulary))
    told = trials.filter(~pl.col("success"), pl.coalesce("type", "code", "notes").is_not_null())
    rows = REPORTED.conform(told.with_columns(description="notes")).iter_rows(named=True)
    return FAILURES.of(reader.read(row)[0] for row in rows)


class _Reader:
    """Triage, which reads each wording once."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._known = vocabulary, dict[object, Triage]()

    def read(self, row: dict[str, Any], mode: str | None = None) -> tuple[dict[str, Any], dict[str, str]]:
        """The row as triaged, and the reasons."""
        said = [(one["detector"], one["detector"] == "messages" and one["text"]) for one in row["evidence"] or []]
        key = (mode, row["type"], row["code"], row["severity"], row["details"], tuple(said) or row["description"])
        found = self._known.get(key) or self._known.setdefault(key, triage(row, self._vocabulary, mode))
        row, why = row | {"mode": found.mode, "category": found.category, "severity": found.severity}, dict(found.why)
        if found.sounds_severe and row["severity"] != "severe" and row["must_fix"] is None:
            row["must_fix"], why["must-fix"] = True, "its words tell of harm, though its report rates it lower"
        return row, why


def count_types(workspace: WorkspaceFolder, store: FleetStore) -> dict[str, int]:
    vocabulary, counts = load_vocabulary(workspace.vocabulary), Counter[str]()
    for row in store.incidents().group_by("type", "code", "description", "details").len().iter_rows(named=True):
        counts[named_type(row, vocabulary)] += row["len"]
    return dict(sorted(counts.items()))


def _must_fix(row: dict[str, Any]) -> bool:
    return bool(row["severity"] == "severe" if row["must_fix"] is None else row["must_fix"])


def _apply_labels(row: dict[str, Any], why: dict[str, str], labels: Sequence[Label]) -> None:
    row["closed"] = None
    for label in labels:
        credit = f"{label.by} on {label.at.date()}{f' ({label.reason})' if label.reason else ''}"
        for name in ("mode", "category", "severity", "must_fix"):
            if (value := getattr(label, name)) is not None:
                row[name], why[name.replace("_", "-")] = value, f"set by {credit}"
        # Closing answers the report as it was. One that has since turned severe needs another look.
        if label.closed and row["severity"] == "severe" and label.severity_then != "severe":
            row["closed"], why["open"] = None, f"it has turned severe since it was closed by {credit}"
        elif label.closed is not None:
            row["closed"] = credit if label.closed else None
            why.pop("open", None)


def _find_checkpoint(
    row: dict[str, Any], why: dict[str, str], tables: Callable[[str], Sequence[Deployment]], baseline: str | None
) -> None:
    row["stand_in"] = False
    if row["checkpoint"]:
        return
    if row["deployments"] and (found := deployed(tables(row["deployments"]), row["robot"], row["time"])):
        row["checkpoint"], row["task"] = found.checkpoint, row["task"] or found.task
        why["checkpoint"] = f"{row['deployments']} has it deployed from {found.start:%Y-%m-%d %H:%M}"
    elif baseline:
        row["checkpoint"], row["stand_in"] = baseline, True
        why["checkpoint"] = f"it is unknown, so the baseline, {baseline}, stands in"
    else:
        why["checkpoint"] = "it is unknown, and there is no baseline to stand in"
