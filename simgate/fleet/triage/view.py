"""Build the current view of the incidents from their reports, their triage, and the labels that people gave them.

The view is not stored with an incident, so new words, labels and deployments reach the old incidents too.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from simgate.fleet.deployments import Deployment, deployment_at, read_deployments
from simgate.fleet.records import FAILURES, INCIDENTS, REPORTED, Label
from simgate.fleet.store import FleetStore
from simgate.fleet.triage.rules import Triage, incident_type_or_mode, triage
from simgate.fleet.triage.vocabulary import Vocabulary, load_vocabulary
from simgate.workspace.folder import WorkspaceFolder

_Row = dict[str, Any]


def triaged_incidents(workspace: WorkspaceFolder, store: FleetStore, baseline: str | None) -> pl.DataFrame:
    """Return the table INCIDENTS: each stored incident, triaged, labelled and tied to a checkpoint.

    `baseline` names the checkpoint to use for an incident whose checkpoint is unknown.
    """
    vocabulary = load_vocabulary(workspace.vocabulary)
    classifier = _Classifier(vocabulary)
    # An incident that is must-fix by the built-in words and not by triage.yaml has been waived by that file.
    built_in_classifier = _Classifier(Vocabulary()) if workspace.vocabulary.is_file() else None
    deployments_in = functools.cache(lambda name: read_deployments(workspace.root / name))
    labels_by_incident: dict[str, list[Label]] = {}
    for label in store.labels:
        labels_by_incident.setdefault(label.incident, []).append(label)
    versions = store.revised_incidents().iter_rows(named=True)
    must_fix_in_some_version = {version["id"] for version in versions if classifier.is_must_fix(version)}

    rows = []
    for reported in store.incidents().iter_rows(named=True):
        labels = labels_by_incident.get(reported["id"], [])
        labelled_mode = next((label.mode for label in reversed(labels) if label.mode), None)
        row, why = classifier.classify(reported, labelled_mode)
        row["type"] = incident_type_or_mode(row, vocabulary)

        # A file names nobody and gives no reason, so a later version of it cannot mark an incident down.
        had_must_fix_version = row["id"] in must_fix_in_some_version
        is_rated_by_person = any(label.reason and label.severity for label in labels)
        if had_must_fix_version and not _is_must_fix(row) and not is_rated_by_person:
            row["must_fix"] = True
            why["must-fix"] = "an earlier version of its report was"
        was_must_fix = (
            _is_must_fix(row)
            or had_must_fix_version
            or (built_in_classifier is not None and built_in_classifier.is_must_fix(reported))
            or any(label.must_fix or label.severity_then == "severe" for label in labels)
        )

        _apply_labels(row, why, labels)
        row["must_fix"] = _is_must_fix(row)
        row["waived"] = was_must_fix and (bool(row["closed"]) or not row["must_fix"])
        _fill_in_checkpoint(row, why, deployments_in, baseline)
        row["why"] = [f"{topic}: {reason}" for topic, reason in why.items()]
        rows.append(row)
    return INCIDENTS.of(rows)


def triaged_by_words(reports: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """Return the table INCIDENTS for reports that are not stored, and so have no labels."""
    classifier = _Classifier(vocabulary)
    rows = [classifier.classify(report)[0] for report in reports.iter_rows(named=True)]
    return INCIDENTS.of(row | {"must_fix": _is_must_fix(row)} for row in rows)


def failure_modes(workspace: WorkspaceFolder, trials: pl.DataFrame) -> pl.DataFrame:
    """Return the table FAILURES: the mode and category of each failed trial that has a type, a code or notes."""
    classifier = _Classifier(load_vocabulary(workspace.vocabulary))
    explained = trials.filter(~pl.col("success"), pl.coalesce("type", "code", "notes").is_not_null())
    reports = REPORTED.conform(explained.with_columns(description="notes"))
    return FAILURES.of(classifier.classify(report)[0] for report in reports.iter_rows(named=True))


def count_types(workspace: WorkspaceFolder, store: FleetStore) -> dict[str, int]:
    """Return the number of incidents of each type, sorted by type."""
    vocabulary = load_vocabulary(workspace.vocabulary)
    counts: Counter[str] = Counter()
    for row in store.incidents().group_by("type", "code", "description", "details").len().iter_rows(named=True):
        counts[incident_type_or_mode(row, vocabulary)] += row["len"]
    return dict(sorted(counts.items()))


class _Classifier:
    """Runs triage with one vocabulary, and only once for each distinct wording."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._cache: dict[object, Triage] = {}

    def classify(self, report: _Row, mode: str | None = None) -> tuple[_Row, dict[str, str]]:
        """Return a copy of the report with its mode, category and severity, and the reasons for them."""
        evidence = tuple(
            (entry["detector"], entry["text"] if entry["detector"] == "messages" else None)
            for entry in report["evidence"] or []
        )
        wording = evidence or report["description"]
        key = (mode, report["type"], report["code"], report["severity"], report["details"], wording)
        if key not in self._cache:
            self._cache[key] = triage(report, self._vocabulary, mode)
        result = self._cache[key]

        row = report | {"mode": result.mode, "category": result.category, "severity": result.severity}
        why = dict(result.why)
        if result.sounds_severe and row["severity"] != "severe" and row["must_fix"] is None:
            row["must_fix"] = True
            why["must-fix"] = "its words tell of harm, though its report rates it lower"
        return row, why

    def is_must_fix(self, report: _Row) -> bool:
        row, _ = self.classify(report)
        return _is_must_fix(row)


def _is_must_fix(row: _Row) -> bool:
    if row["must_fix"] is None:
        return bool(row["severity"] == "severe")
    return bool(row["must_fix"])


def _apply_labels(row: _Row, why: dict[str, str], labels: Sequence[Label]) -> None:
    """Apply people's labels to an incident, oldest first."""
    row["closed"] = None
    for label in labels:
        credit = f"{label.by} on {label.at.date()}"
        if label.reason:
            credit += f" ({label.reason})"
        for name in ("mode", "category", "severity", "must_fix"):
            value = getattr(label, name)
            if value is not None:
                row[name] = value
                why[name.replace("_", "-")] = f"set by {credit}"
        # Closing answers the report as it was. One that has since turned severe needs another look.
        if label.closed and row["severity"] == "severe" and label.severity_then != "severe":
            row["closed"] = None
            why["open"] = f"it has turned severe since it was closed by {credit}"
        elif label.closed is not None:
            row["closed"] = credit if label.closed else None
            why.pop("open", None)


def _fill_in_checkpoint(
    row: _Row, why: dict[str, str], deployments_in: Callable[[str], Sequence[Deployment]], baseline: str | None
) -> None:
    """Give an incident that names no checkpoint the one that was deployed at the time, or else the baseline."""
    row["stand_in"] = False
    if row["checkpoint"]:
        return
    table_name = row["deployments"]
    deployment = deployment_at(deployments_in(table_name), row["robot"], row["time"]) if table_name else None
    if deployment:
        row["checkpoint"] = deployment.checkpoint
        row["task"] = row["task"] or deployment.task
        why["checkpoint"] = f"{table_name} has it deployed from {deployment.start:%Y-%m-%d %H:%M}"
    elif baseline:
        row["checkpoint"] = baseline
        row["stand_in"] = True
        why["checkpoint"] = f"it is unknown, so the baseline, {baseline}, stands in"
    else:
        why["checkpoint"] = "it is unknown, and there is no baseline to stand in"
