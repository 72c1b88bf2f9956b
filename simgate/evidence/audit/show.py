"""Describe one decision and all that it rested on, for `simgate audit show`."""

from collections import Counter
from typing import Any

from simgate.evidence import signing
from simgate.evidence.aliases import Aliases, describe_approval
from simgate.evidence.audit.verify import Verification, verify_decision
from simgate.evidence.decisions import check_folder
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger
from simgate.evidence.statements import ApprovalEvent, DecisionEvent, RevocationEvent, SignedRecord
from simgate.evidence.store import open_evidence_store
from simgate.fleet.summary import IngestSummary
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision
from simgate.gate.validity.records import Validity
from simgate.report.safety_case import SafetyCase
from simgate.scenarios.suite import Suite
from simgate.workspace.folder import ResultPaths, WorkspaceFolder


def describe_decision(
    workspace: WorkspaceFolder, ledger: Ledger, record: SignedRecord[DecisionEvent]
) -> tuple[dict[str, Any], Verification]:
    """Return a decision as a JSON document, and the result of verifying its files on this machine.

    If a JSON file in the decision's folder was altered, the document has only what the ledger says, so that nothing
    altered is shown as if it were the decision.
    """
    event = record.event
    with open_evidence_store(workspace, ledger) as store:
        verification = verify_decision(workspace, ledger, store, event, local=True)

    document = _describe_record(ledger, record)
    json_files = [name for name in event.files if name.endswith(".json")]
    if not any(check_folder(workspace, event, json_files)):
        files = ResultPaths(workspace.decisions / event.decision)
        document.update(_describe_folder(files, code_sha256=event.versions["simgate code"]))
    return document, verification


def _describe_record(ledger: Ledger, record: SignedRecord[DecisionEvent]) -> dict[str, Any]:
    """Return what the ledger says of the decision, and of what has happened to its candidate since."""
    event = record.event
    approvals = []
    later_decisions = []
    for later in ledger.records[ledger.records.index(record) + 1 :]:
        if not ledger.trusts(later):
            continue
        if isinstance(later.event, ApprovalEvent | RevocationEvent) and later.event.decision == event.decision:
            approval = later.event.model_dump(mode="json")
            approval["at"] = later.at.isoformat(timespec="seconds")
            approval["text"] = describe_approval(later.event)
            approvals.append(approval)
        elif isinstance(later.event, DecisionEvent) and later.event.sha256 == event.sha256:
            later_decisions.append({"decision": later.event.decision, "verdict": later.event.label})

    return {
        **event.model_dump(mode="json", exclude={"kind", "kept", "added"}),
        "label": event.label,
        "at": record.at.isoformat(timespec="seconds"),
        "record": {"number": record.number, "sha256": record.sha256, "key": signing.key_id(record.signer)},
        "aliases": _current_aliases(ledger, event),
        "approvals": approvals,
        "later": later_decisions,
    }


def _current_aliases(ledger: Ledger, event: DecisionEvent) -> list[str]:
    """Return the aliases that rest on this decision today, on any of its tasks."""
    aliases = Aliases(ledger.trusted_records())
    names = set()
    for task in event.tasks:
        for alias, set_by in aliases.for_task(task).items():
            if set_by and set_by.decision == event.decision:
                names.add(alias)
    return sorted(names)


def _describe_folder(files: ResultPaths, code_sha256: str) -> dict[str, Any]:
    """Return what the files in the decision's folder say."""
    decision = Decision.read(files.decision)
    suite = Suite.read(files.suite)
    ingest_summary = IngestSummary.read(files.ingest_summary)
    case = SafetyCase.read(files.safety_case)
    criteria = AcceptanceCriteria.read(files.criteria)
    validity = Validity.read(files.validity)
    sources = InputFiles.read(files.input_files)

    entries = [entry for entry in suite.entries if entry.scenario.task in decision.candidate.tasks]
    manifests = [manifest.model_dump(mode="json", exclude_defaults=True) for manifest in decision.candidate.manifests]
    baselines = {
        task: {"name": baseline.name, "sha256": baseline.sha256} for task, baseline in decision.baselines.items()
    }
    hazards = [
        {
            "id": argument.hazard.id,
            "task": argument.task,
            "severity": argument.hazard.severity,
            "status": argument.status,
        }
        for argument in case.arguments
    ]
    deliveries = [
        receipt.model_dump(include={"source", "sha256", "kind", "taken"}) for receipt in ingest_summary.receipts
    ]
    return {
        **decision.model_dump(mode="json", include={"checks", "attempts", "digest", "settings"}),
        "manifests": manifests,
        "baselines": baselines,
        "runtimes": _describe_runtimes(decision, code_sha256),
        "behaviour": criteria.behaviour,
        "simulator": {result.task: {"level": result.level, "reason": result.reason} for result in validity.tasks},
        "scenarios": dict(Counter(entry.role for entry in entries)),
        "incidents": len({incident for entry in entries for incident in entry.incidents}),
        "hazards": hazards,
        "holes": [hole.model_dump() for hole in case.holes],
        "sources": [source.model_dump() for source in sources.files],
        "deliveries": deliveries,
        "report": str(files.report),
        "safety_case": str(files.safety_case_page),
    }


def _describe_runtimes(decision: Decision, code_sha256: str) -> dict[str, dict[str, Any]]:
    by_task = {}
    for task, runtime in decision.runtimes.items():
        description = runtime.model_dump(include={"engine", "device", "task_sha256"})
        description["code_sha256"] = code_sha256
        description["repeats"] = runtime.repeats_with(decision.candidate.for_task(task))
        by_task[task] = description
    return by_task
