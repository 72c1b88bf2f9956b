"""Build the tags, parameters, metrics and datasets of the MLflow run for a ledger record."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from simgate.evidence.aliases import describe_approval
from simgate.evidence.statements import ApprovalEvent, DecisionEvent, RevocationEvent, SignedRecord, StoredFile
from simgate.evidence.tracking import RECORD_NAME_TAG, RECORD_TAG
from simgate.gate.decision import Decision

if TYPE_CHECKING:
    from mlflow.entities import DatasetInput, Metric, Param

CheckpointEvent = DecisionEvent | ApprovalEvent | RevocationEvent
"""The events that are about a checkpoint. Only these get a run."""

_DATASET_FILES = (
    "suite.json",
    "episodes.parquet",
    "trials.parquet",
    "incidents.parquet",
    "hazards.json",
    "sources.json",
)
_MAX_KEY_CHARACTERS = 200
_MAX_VALUE_CHARACTERS = 5000


def event_title(event: CheckpointEvent) -> str:
    """Say in a few words what happened to the checkpoint."""
    if isinstance(event, DecisionEvent):
        return event.label
    if isinstance(event, RevocationEvent):
        return "approval revoked"
    if event.overrides:
        return f"OVERRIDE of {event.overrides}"
    return "approved"


def run_tags(record: SignedRecord[CheckpointEvent], decision: Decision | None) -> dict[str, str]:
    """Return the tags of a record's run. Without `decision`, the tags of its checks are left out.

    `simgate audit verify` compares every one with MLflow's, so a change of wording would make old runs look altered.
    """
    event = record.event
    tags = {
        "mlflow.runName": f"{event.candidate}: {event_title(event)}",
        RECORD_TAG: record.sha256,
        RECORD_NAME_TAG: record.name,
        "simgate.candidate_sha256": event.sha256,
    }
    if not isinstance(event, DecisionEvent):
        tags["simgate.about"] = event.decision
        tags[f"simgate.{event.kind}"] = _safe_value(describe_approval(event))
        return tags

    tags["simgate.decision"] = event.decision
    tags["simgate.verdict"] = event.label
    tags["simgate.demonstration"] = str(event.demonstration).lower()
    if event.git.commit:
        tags["mlflow.source.git.commit"] = event.git.commit
    tags["simgate.git_dirty"] = str(event.git.dirty).lower()
    if decision:
        for check in decision.checks:
            tags[f"check/{_safe_key(check.name)}"] = _safe_value(f"{check.status}: {check.reason}")
    return tags


def run_params(decision: Decision) -> "list[Param]":
    """Return a decision's checkpoints, gate settings and software versions as MLflow parameters."""
    from mlflow.entities import Param

    gate_settings = decision.settings.model_dump()
    params = {
        "candidate": decision.candidate.name,
        "baseline": decision.against or "none",
        "task": ", ".join(decision.candidate.tasks),
        "engine": decision.engines,
    }
    for section in ("trials", "probes"):
        for key, value in gate_settings.pop(section).items():
            params[f"gate.{section}.{key}"] = value
    for key, value in gate_settings.items():
        params[f"gate.{key}"] = value
    for runtime in decision.runtimes.values():
        for package, version in runtime.versions.items():
            params[f"version.{package}"] = version
    return [Param(key, str(value)) for key, value in params.items()]


def run_metrics(decision: Decision, at_ms: int) -> "list[Metric]":
    """Return the numbers of a decision's checks as MLflow metrics. Undefined ones are left out."""
    from mlflow.entities import Metric

    metrics: dict[str, float | None] = {f"attempts.{key}": value for key, value in decision.attempts}
    for check in decision.checks:
        numbers: dict[str, float | None] = {}
        if check.rate:
            numbers["rate"] = check.rate.value
            numbers["lower"] = check.rate.lower
            numbers["upper"] = check.rate.upper
            numbers["count"] = check.rate.finished
        if check.score:
            numbers.update(check.score.model_dump())
        numbers.update(check.numbers)
        for key, value in numbers.items():
            metrics[f"{_safe_key(check.name)}.{key}"] = value
    return [Metric(key, value, timestamp=at_ms, step=0) for key, value in metrics.items() if value is not None]


def differing_metrics(run: Any, decision: Decision, at_ms: int) -> "list[Metric]":
    """Return the decision's metrics that an MLflow run lacks, or has with another value."""
    return [metric for metric in run_metrics(decision, at_ms) if run.data.metrics.get(metric.key) != metric.value]


def dataset_inputs(event: DecisionEvent, stored_files: Mapping[str, StoredFile]) -> "list[DatasetInput]":
    """Return a decision's main inputs as MLflow datasets. `stored_files` is the evidence store's list, by hash."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    inputs = []
    for name in _DATASET_FILES:
        file = stored_files.get(event.inputs[name])
        if file is None:
            continue
        source = {"path": f"evidence/{file.sha256}", "md5": file.md5, "sha256": file.sha256}
        # MLflow's digest is too short for a SHA-256, so it gets DVC's MD5.
        dataset = Dataset(name=f"results/{name}", digest=file.md5, source_type="dvc", source=json.dumps(source))
        inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", "gate")]))
    return inputs


def _safe_value(text: str) -> str:
    return text.replace("\0", "\ufffd")[:_MAX_VALUE_CHARACTERS]


def _safe_key(check_name: str) -> str:
    """Replace the characters that MLflow refuses in a key. A check's name can include a user's text, like a stratum."""
    safe_parts = []
    for part in check_name.split("/", 1):
        safe_part = re.sub(r"[^\w.-]", "_", part).strip(".")
        safe_parts.append(safe_part or "_")
    return "/".join(safe_parts)[:_MAX_KEY_CHARACTERS]
