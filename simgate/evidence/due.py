"""Which checkpoints a night gates, and in which order."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from simgate.errors import InputError, SimgateError
from simgate.evidence.aliases import Aliases
from simgate.evidence.audit.changes import changes_since
from simgate.evidence.ledger import Ledger, open_ledger
from simgate.evidence.statements import DecisionEvent
from simgate.evidence.store import EvidenceStore, open_vault
from simgate.gate.decision import Decision
from simgate.policies.checkpoints import Checkpoint, find_checkpoint, read_checkpoints
from simgate.workspace.folder import ResultPaths, WorkspaceFolder


@dataclass(frozen=True)
class DueCheckpoint:
    name: str
    why: str
    in_production: bool
    last: DecisionEvent | None


def due_tonight(workspace: WorkspaceFolder, today: date) -> list[DueCheckpoint]:
    """Production, the others from the oldest, and then the `candidate`. The last one to ship is the one cleared."""
    checkpoints, settings = read_checkpoints(workspace), workspace.settings
    try:
        skipped = {find_checkpoint(name, checkpoints).sha256 for name in settings.serve.skip}
    except InputError as error:
        raise InputError(f"params.yaml: serve.skip: {error}") from error
    with open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        lasts = {one.event.sha256: one.event for one in ledger.of_kind(DecisionEvent)}
        ages = {sha256: place for place, sha256 in enumerate(lasts)}
        production, found = _in_production(workspace, ledger, checkpoints), dict[str, DueCheckpoint]()
        for one in sorted(
            checkpoints,
            key=lambda c: (c.sha256 not in production, c.name == settings.candidate, ages.get(c.sha256, len(ages))),
        ):
            if one.sha256 in production:
                found[one.sha256] = DueCheckpoint(one.name, "It is in production.", True, lasts.get(one.sha256))
            elif one.sha256 not in skipped and (why := _why(workspace, ledger, vault, lasts.get(one.sha256), today)):
                found[one.sha256] = DueCheckpoint(one.name, why, False, lasts.get(one.sha256))
    return list(found.values())


def _in_production(workspace: WorkspaceFolder, ledger: Ledger, checkpoints: Sequence[Checkpoint]) -> set[str]:
    """Until the first approval, the baselines in params.yaml stand for it."""
    aliases = Aliases(ledger.believed())
    if not aliases.approvals:
        return {one.sha256 for one in checkpoints if one.name in workspace.settings.baseline}
    return {one.sha256 for one in map(aliases.production, aliases.approvals) if one}


def _why(
    workspace: WorkspaceFolder, ledger: Ledger, vault: EvidenceStore, last: DecisionEvent | None, today: date
) -> str | None:
    if not last:
        return "It is new."
    try:
        for check in Decision.read(ResultPaths(workspace.decisions / last.decision).decision).checks:
            if (check.kind, check.subject) == ("errors", "") or (check.kind, check.status) == (
                "ledger",
                "insufficient",
            ):
                return f"Its last decision met a fault that may have passed. {check.reason}"
        return next(changes_since(workspace, ledger, vault, last, today), None)
    except SimgateError as error:
        return f"Its last decision cannot be compared with. {error}"
