"""What MLflow's run for a record holds."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from simgate.evidence.aliases import told
from simgate.evidence.statements import ApprovalEvent, DecisionEvent, RevocationEvent, SignedRecord, StoredFile
from simgate.evidence.tracking import RECORD, RECORD_NAME
from simgate.gate.decision import Decision

if TYPE_CHECKING:
    from mlflow.entities import DatasetInput, Metric, Param

OnCheckpoint = DecisionEvent | ApprovalEvent | RevocationEvent
_DATASETS = ("suite.json", "episodes.parquet", "trials.parquet", "incidents.parquet", "hazards.json", "sources.json")


def title(event: OnCheckpoint) -> str:
    if isinstance(event, DecisionEvent):
        return event.label
    return (
        "approval revoked"
        if isinstance(event, RevocationEvent)
        else f"OVERRIDE of {event.overrides}"
        if event.overrides
        else "approved"
    )


def tags_of(signed: SignedRecord[OnCheckpoint], decision: Decision | None) -> dict[str, str]:
    """`audit verify` compares them all."""
    event = signed.event
    tags = {
        "mlflow.runName": f"{event.candidate}: {title(event)}",
        RECORD: signed.sha256,
        RECORD_NAME: signed.name,
        "simgate.candidate_sha256": event.sha256,
    }
    if not isinstance(event, DecisionEvent):
        return tags | {"simgate.about": event.decision, f"simgate.{event.kind}": _value(told(event))}
    return tags | {
        "simgate.decision": event.decision,
        "simgate.verdict": event.label,
        "simgate.demonstration": str(event.demonstration).lower(),
        **({"mlflow.source.git.commit": event.git.commit} if event.git.commit else {}),
        "simgate.git_dirty": str(event.git.dirty).lower(),
        **{f"check/{_key(c.name)}": _value(f"{c.status}: {c.reason}") for c in (decision.checks if decision else ())},
    }


def _value(text: str) -> str:
    return text.replace("\0", "\ufffd")[:5000]


def _key(name: str) -> str:
    """A stratum's name is a user's text, and MLflow takes few characters in a key."""
    return "/".join(re.sub(r"[^\w.-]", "_", part).strip(".") or "_" for part in name.split("/", 1))[:200]


def params_of(decision: Decision) -> "list[Param]":
    from mlflow.entities import Param

    gate = decision.settings.model_dump()
    params = {
        "candidate": decision.candidate.name,
        "baseline": decision.against or "none",
        "task": ", ".join(decision.candidate.tasks),
        "engine": decision.engines,
        **{f"gate.{part}.{key}": value for part in ("trials", "probes") for key, value in gate.pop(part).items()},
        **{f"gate.{key}": value for key, value in gate.items()},
        **{f"version.{key}": value for one in decision.runtimes.values() for key, value in one.versions.items()},
    }
    return [Param(key, str(value)) for key, value in params.items()]


def metrics_of(decision: Decision, at_ms: int) -> "list[Metric]":
    from mlflow.entities import Metric

    metrics: dict[str, float | None] = {f"attempts.{key}": value for key, value in decision.attempts}
    for check in decision.checks:
        rate = check.rate
        numbers = {"rate": rate.value, "lower": rate.lower, "upper": rate.upper, "count": rate.finished} if rate else {}
        numbers |= check.score.model_dump() if check.score else {}
        metrics |= {f"{_key(check.name)}.{key}": value for key, value in (numbers | check.numbers).items()}
    return [Metric(key, value, at_ms, 0) for key, value in metrics.items() if value is not None]


def differing_metrics(run: Any, decision: Decision, at_ms: int) -> "list[Metric]":
    return [one for one in metrics_of(decision, at_ms) if run.data.metrics.get(one.key) != one.value]


def datasets_of(event: DecisionEvent, kept: Mapping[str, StoredFile]) -> "list[DatasetInput]":
    """MLflow's digest is too short for a SHA-256, so it is DVC's MD5."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    found = {f"results/{name}": kept[event.inputs[name]] for name in _DATASETS if event.inputs[name] in kept}
    return [
        DatasetInput(
            Dataset(
                path,
                one.md5,
                "dvc",
                json.dumps({"path": f"evidence/{one.sha256}", "md5": one.md5, "sha256": one.sha256}),
            ),
            [InputTag("mlflow.data.context", "gate")],
        )
        for path, one in found.items()
    ]
