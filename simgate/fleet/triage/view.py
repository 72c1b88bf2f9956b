"""Build the current view of the incidents from their reports, their triage, and the labels that people gave them.

The view is not stored with an incident, so new words, labels and deployments reach the old incidents too.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, cast

import polars as pl

from simgate.fleet.deployments import Deployment, deployment_at, read_deployments
from simgate.fleet.records import FAILURES, INCIDENTS, REPORTED, Label
from simgate.fleet.store import FleetStore
from simgate.fleet.triage.encoder import SentenceEncoder
from simgate.fleet.triage.meaning import MeaningTriage, labelled_examples
from simgate.fleet.triage.modes import UNCLASSIFIED, Severity
from simgate.fleet.triage.raised import RaisedIncidents, RaisedSeverity, is_graver, read_raised
from simgate.fleet.triage.rules import Triage, incident_type_or_mode, severity_rank, triage
from simgate.fleet.triage.vocabulary import Vocabulary, load_vocabulary
from simgate.workspace.folder import WorkspaceFolder

_Row = dict[str, Any]


def triaged_incidents(
    workspace: WorkspaceFolder, store: FleetStore, baseline: str | None, *, is_dry_run: bool = False
) -> pl.DataFrame:
    """Return the table INCIDENTS: each stored incident, triaged, labelled and tied to a checkpoint.

    `baseline` names the checkpoint to use for an incident whose checkpoint is unknown. A severity that triage by
    meaning raises is recorded in fleet/, unless this `is_dry_run`.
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

    reports = list(store.incidents().iter_rows(named=True))
    labelled_modes = {label.incident: label.mode for label in store.labels if label.mode}
    results = [classifier.triage(report, labelled_modes.get(report["id"])) for report in reports]
    raised = read_raised(workspace.fleet)
    if vocabulary.meaning and reports:
        results, newly_raised = _revise_by_meaning(workspace, store, classifier, reports, labelled_modes, raised)
        if newly_raised.incidents and not is_dry_run:
            newly_raised.add_to(workspace.fleet)
        raised |= newly_raised.incidents

    rows = []
    for reported, result in zip(reports, results, strict=True):
        labels = labels_by_incident.get(reported["id"], [])
        row, why = _with_triage(reported, result)
        row["type"] = incident_type_or_mode(row, vocabulary)
        if vocabulary.meaning and reported["type"] in (None, UNCLASSIFIED) and row["id"] not in labelled_modes:
            row["type"] = row["mode"]
        if row["id"] in raised:
            labels = _keep_raised(row, why, raised[row["id"]], labels)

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
    if vocabulary.meaning:
        return dict(sorted(Counter(triaged_incidents(workspace, store, baseline=None)["type"]).items()))
    counts: Counter[str] = Counter()
    for row in store.incidents().group_by("type", "code", "description", "details").len().iter_rows(named=True):
        counts[incident_type_or_mode(row, vocabulary)] += row["len"]
    return dict(sorted(counts.items()))


class _Classifier:
    """Runs triage with one vocabulary, and only once for each distinct wording."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._cache: dict[object, Triage] = {}

    def classify(self, report: _Row, mode: str | None = None) -> tuple[_Row, dict[str, str]]:
        """Return a copy of the report with its mode, category and severity, and the reasons for them."""
        return _with_triage(report, self.triage(report, mode))

    def triage(self, report: _Row, mode: str | None = None) -> Triage:
        """Return what the word rules make of the report."""
        evidence = tuple(
            (entry["detector"], entry["text"] if entry["detector"] == "messages" else None)
            for entry in report["evidence"] or []
        )
        wording = evidence or report["description"]
        key = (mode, report["type"], report["code"], report["severity"], report["details"], wording)
        if key not in self._cache:
            self._cache[key] = triage(report, self.vocabulary, mode)
        return self._cache[key]

    def is_must_fix(self, report: _Row) -> bool:
        row, _ = self.classify(report)
        return _is_must_fix(row)


def _with_triage(report: _Row, result: Triage) -> tuple[_Row, dict[str, str]]:
    row = report | {"mode": result.mode, "category": result.category, "severity": result.severity}
    why = dict(result.why)
    if result.sounds_severe and row["severity"] != "severe" and row["must_fix"] is None:
        row["must_fix"] = True
        why["must-fix"] = "its words tell of harm, though its report rates it lower"
    return row, why


def _revise_by_meaning(
    workspace: WorkspaceFolder,
    store: FleetStore,
    classifier: _Classifier,
    reports: list[_Row],
    labelled_modes: dict[str, str],
    raised: dict[str, RaisedSeverity],
) -> tuple[list[Triage], RaisedIncidents]:
    """Return each report's triage by meaning, and the raised severities that are not on record yet.

    Every version of a report is read, so that a later one cannot take back the harm that an earlier one told of.
    """
    vocabulary = classifier.vocabulary
    assert vocabulary.meaning is not None
    encoder = SentenceEncoder(vocabulary.meaning, workspace)
    meaning = MeaningTriage(encoder, vocabulary, labelled_examples(reports, labelled_modes, vocabulary))
    versions = [*reports, *store.revised_incidents().iter_rows(named=True)]
    modes = [labelled_modes.get(version["id"]) for version in versions]
    by_words = [classifier.triage(version, mode) for version, mode in zip(versions, modes, strict=True)]
    by_meaning = meaning.revise(versions, by_words, modes)

    newly_raised: dict[str, RaisedSeverity] = {}
    for version, before, after in zip(versions, by_words, by_meaning, strict=True):
        recorded = newly_raised.get(version["id"]) or raised.get(version["id"])
        if after.severity != before.severity and is_graver(after.severity, recorded):
            newly_raised[version["id"]] = RaisedSeverity(
                severity=cast(Severity, after.severity), reason=after.why["severity"]
            )
    record = RaisedIncidents(model=encoder.name, model_sha256=encoder.sha256, incidents=newly_raised)
    return by_meaning[: len(reports)], record


def _keep_raised(row: _Row, why: dict[str, str], raised: RaisedSeverity, labels: list[Label]) -> list[Label]:
    """Give an incident the severity that it was once raised to, and return the labels that still apply.

    A rating that a person gave with no reason, before the incident turned severe, did not answer that.
    """
    if severity_rank(raised.severity) > severity_rank(row["severity"]):
        row["severity"] = raised.severity
        why["severity"] = raised.reason
    is_answered = any(label.reason and (label.severity or label.must_fix is not None) for label in labels)
    if raised.severity != "severe" or is_answered:
        return labels
    return [label if label.severity_then == "severe" else _without_rating(label) for label in labels]


def _without_rating(label: Label) -> Label:
    return label.model_copy(update={"severity": None, "must_fix": label.must_fix or None})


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
