"""Choose which checkpoints the nightly run gates, and in which order."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from simgate.errors import InputError, SimgateError
from simgate.evidence.aliases import Aliases
from simgate.evidence.audit.changes import changes_since
from simgate.evidence.ledger import Ledger, open_ledger
from simgate.evidence.statements import DecisionEvent
from simgate.evidence.store import EvidenceStore, open_evidence_store
from simgate.gate.checks.check import Check
from simgate.gate.decision import Decision
from simgate.policies.checkpoints import Checkpoint, find_checkpoint, read_checkpoints
from simgate.workspace.folder import ResultPaths, WorkspaceFolder


@dataclass(frozen=True)
class DueCheckpoint:
    """A checkpoint to gate tonight."""

    name: str
    reason: str
    """A sentence that says why it is due."""
    in_production: bool
    last_decision: DecisionEvent | None


def due_tonight(workspace: WorkspaceFolder, today: date) -> list[DueCheckpoint]:
    """Return the checkpoints to gate: those in production, then the others from the oldest, then the `candidate`.

    The order matters, because the last checkpoint to ship is the one that is cleared.
    """
    checkpoints = read_checkpoints(workspace)
    settings = workspace.settings
    try:
        skipped = {find_checkpoint(name, checkpoints).sha256 for name in settings.serve.skip}
    except InputError as error:
        raise InputError(f"params.yaml: serve.skip: {error}") from error

    ledger = open_ledger(workspace)
    due: dict[str, DueCheckpoint] = {}
    with open_evidence_store(workspace, ledger) as store:
        last_decisions = {record.event.sha256: record.event for record in ledger.of_kind(DecisionEvent)}
        first_gated_order = {sha256: position for position, sha256 in enumerate(last_decisions)}
        production = _hashes_in_production(workspace, ledger, checkpoints)

        def gating_order(checkpoint: Checkpoint) -> tuple[bool, bool, int]:
            position = first_gated_order.get(checkpoint.sha256, len(first_gated_order))
            return checkpoint.sha256 not in production, checkpoint.name == settings.candidate, position

        for checkpoint in sorted(checkpoints, key=gating_order):
            in_production = checkpoint.sha256 in production
            last_decision = last_decisions.get(checkpoint.sha256)
            reason = None
            if in_production:
                reason = "It is in production."
            elif checkpoint.sha256 not in skipped:
                reason = _reason_to_gate(workspace, ledger, store, last_decision, today)
            if reason:
                due[checkpoint.sha256] = DueCheckpoint(checkpoint.name, reason, in_production, last_decision)
    return list(due.values())


def _hashes_in_production(workspace: WorkspaceFolder, ledger: Ledger, checkpoints: Sequence[Checkpoint]) -> set[str]:
    """Return the approved checkpoints' hashes or, until the first approval, those of params.yaml's baselines."""
    aliases = Aliases(ledger.trusted_records())
    if not aliases.approvals:
        return {checkpoint.sha256 for checkpoint in checkpoints if checkpoint.name in workspace.settings.baseline}
    approvals = [aliases.production(task) for task in aliases.approvals]
    return {approval.sha256 for approval in approvals if approval}


def _reason_to_gate(
    workspace: WorkspaceFolder, ledger: Ledger, store: EvidenceStore, last_decision: DecisionEvent | None, today: date
) -> str | None:
    """Say why a checkpoint needs a new decision, or return None if nothing has changed since its last."""
    if not last_decision:
        return "It is new."
    try:
        files = ResultPaths(workspace.decisions / last_decision.decision)
        for check in Decision.read(files.decision).checks:
            if _may_be_temporary(check):
                return f"Its last decision ran into a problem that may have been temporary. {check.reason}"
        return next(changes_since(workspace, ledger, store, last_decision, today), None)
    except SimgateError as error:
        return f"Its last decision cannot be compared with the workspace. {error}"


def _may_be_temporary(check: Check) -> bool:
    """Say whether the check reports episodes that ended in errors, or damage to the ledger."""
    if check.kind == "errors":
        return check.subject == ""
    return check.kind == "ledger" and check.status == "insufficient"
