"""One decision, and all that it rested on."""

from collections import Counter
from typing import Any

from simgate.evidence import signing
from simgate.evidence.aliases import Aliases, told
from simgate.evidence.audit.verify import Verification, check_decision, check_vault
from simgate.evidence.decisions import check_folder
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, witnessed
from simgate.evidence.statements import ApprovalEvent, DecisionEvent, RevocationEvent, SignedRecord
from simgate.evidence.store import EvidenceStore, open_vault
from simgate.fleet.summary import IngestSummary
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision
from simgate.gate.integrity import LedgerProblem
from simgate.gate.validity.records import Validity
from simgate.report.case import SafetyCase
from simgate.scenarios.suite import Suite
from simgate.workspace.folder import ResultPaths, WorkspaceFolder


def used_by(workspace: WorkspaceFolder, event: DecisionEvent) -> set[str]:
    """The hashes of what DVC keeps for it."""
    sound = not any(check_folder(workspace, event, ["sources.json"]))
    sources = InputFiles.read(ResultPaths(workspace.decisions / event.decision).sources).files if sound else ()
    return {*event.inputs.values(), *(one.sha256 for one in sources), *(one.sha256 for one in event.kept)}


def verify_one(
    workspace: WorkspaceFolder, ledger: Ledger, vault: EvidenceStore, event: DecisionEvent, local: bool
) -> Verification:
    """The chain, and this decision's own files."""
    found, used = Verification(ledger), used_by(workspace, event)
    found.add([*ledger.problems(witnessed(workspace)), *check_decision(workspace, event)])
    check_vault(found, vault, [vault.kept[sha256] for sha256 in sorted(used & vault.kept.keys())], local)
    if unknown := sorted(used - vault.kept.keys()):
        text = f"No record says where {len(unknown):,} of the files of the decision {event.decision} are kept."
        found.add([LedgerProblem(kind="dvc", subject=event.decision, text=text)])
    found.files += len(event.files)
    return found


def describe_decision(
    workspace: WorkspaceFolder, ledger: Ledger, signed: SignedRecord[DecisionEvent]
) -> tuple[dict[str, Any], Verification]:
    event, aliases = signed.event, Aliases(ledger.believed())
    with open_vault(workspace, ledger) as vault:
        verified = verify_one(workspace, ledger, vault, event, local=True)
    later = [one for one in ledger.records[ledger.records.index(signed) + 1 :] if one.signer in ledger.trusted]
    document = {
        **event.model_dump(mode="json", exclude={"kind", "kept", "added"}),
        "label": event.label,
        "at": signed.at.isoformat(timespec="seconds"),
        "record": {"number": signed.number, "sha256": signed.sha256, "key": signing.key_id(signed.signer)},
        "aliases": sorted(
            {a for task in event.tasks for a, one in aliases.of(task).items() if one and one.decision == event.decision}
        ),
        "approvals": [
            {**one.event.model_dump(mode="json"), "at": one.at.isoformat(timespec="seconds"), "text": told(one.event)}
            for one in later
            if isinstance(one.event, ApprovalEvent | RevocationEvent) and one.event.decision == event.decision
        ],
        "later": [
            {"decision": one.event.decision, "verdict": one.event.label}
            for one in later
            if isinstance(one.event, DecisionEvent) and one.event.sha256 == event.sha256
        ],
    }
    if any(check_folder(workspace, event, (name for name in event.files if name.endswith(".json")))):
        return document, verified  # What was altered is not shown as if it were the decision.
    return document | _contents(
        ResultPaths(workspace.decisions / event.decision), event.versions["simgate code"]
    ), verified


def _contents(files: ResultPaths, build: str) -> dict[str, Any]:
    decision, suite, intake = Decision.read(files.decision), Suite.read(files.suite), IngestSummary.read(files.intake)
    case, entries = (
        SafetyCase.read(files.case),
        [e for e in suite.entries if e.scenario.task in decision.candidate.tasks],
    )
    return {
        **decision.model_dump(mode="json", include={"checks", "attempts", "digest", "settings"}),
        "manifests": [one.model_dump(mode="json", exclude_defaults=True) for one in decision.candidate.manifests],
        "baselines": {task: {"name": one.name, "sha256": one.sha256} for task, one in decision.baselines.items()},
        "runtimes": {
            task: one.model_dump(include={"engine", "device", "task_sha256"})
            | {"code_sha256": build, "repeats": one.repeats_with(decision.candidate.on(task))}
            for task, one in decision.runtimes.items()
        },
        "behaviour": AcceptanceCriteria.read(files.standard).behaviour,
        "simulator": {
            one.task: {"level": one.level, "reason": one.reason} for one in Validity.read(files.validity).tasks
        },
        "scenarios": dict(Counter(entry.role for entry in entries)),
        "incidents": len({incident for entry in entries for incident in entry.incidents}),
        "hazards": [
            {"id": one.hazard.id, "task": one.task, "severity": one.hazard.severity, "status": one.status}
            for one in case.arguments
        ],
        "holes": [one.model_dump() for one in case.holes],
        "sources": [one.model_dump() for one in InputFiles.read(files.sources).files],
        "deliveries": [one.model_dump(include={"source", "sha256", "kind", "taken"}) for one in intake.receipts],
        "report": str(files.report),
        "safety_case": str(files.case_page),
    }
