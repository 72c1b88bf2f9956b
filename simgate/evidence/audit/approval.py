"""Sign a decision off, or take that back."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from simgate.errors import InputError
from simgate.evidence.adverse import find_twins
from simgate.evidence.aliases import Aliases, told
from simgate.evidence.audit.changes import changes_since, failed_repeats
from simgate.evidence.audit.show import verify_one
from simgate.evidence.audit.verify import check_bucket
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.history import read_waivers
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, append
from simgate.evidence.statements import ApprovalEvent, DecisionEvent, RevocationEvent, SignedRecord
from simgate.evidence.store import EvidenceStore, LostEvidence
from simgate.gate.decision import Decision
from simgate.policies.lineup import Lineups
from simgate.system.text import count, some
from simgate.workspace.folder import ResultPaths, WorkspaceFolder

_SUBJECT = {"decision", "candidate", "sha256", "tasks"}


def approve(
    workspace: WorkspaceFolder,
    ledger: Ledger,
    vault: EvidenceStore,
    event: DecisionEvent,
    by: str,
    reason: str | None,
    override: bool,
) -> SignedRecord[ApprovalEvent]:
    name = f"The decision {event.decision}"
    if event.demonstration:
        raise InputError(f"{name} is a demonstration: it rests on synthetic trials, and cannot be approved.")
    if event.verdict != "ship" and not override:
        raise InputError(
            f"{name} is `{event.verdict}`. To put {event.candidate} in production "
            "all the same, give --override and --reason."
        )
    if override and event.verdict == "ship":
        raise InputError(f"{name} is `ship`, so there is nothing to override.")
    if override and not reason:
        raise InputError("An override needs --reason.")
    aliases = Aliases(ledger.believed())
    if all((one := aliases.production(task)) and one.decision == event.decision for task in event.tasks):
        raise InputError(f"{name} is approved already.")
    if (revoked := aliases.revoked.get(event.sha256)) and not reason:
        raise InputError(f"{told(revoked)} To approve it again, give --reason.")
    _check_evidence(workspace, ledger, vault, event)
    stale = list(staleness(workspace, ledger, vault, event, datetime.now(UTC).date()))
    if not stale and not override:
        stale += failed_repeats(workspace, vault, event)
    if stale:
        listed = "".join(f"\n  {text}" for text in stale[:10]) + f"\n  and {len(stale) - 10:,} more" * (len(stale) > 10)
        raise InputError(
            f"{name} no longer stands:{listed}\nRun `simgate run --candidate {event.candidate}`, and approve that."
        )
    overrides = event.verdict if override else None
    return append(
        workspace,
        ledger,
        ApprovalEvent(**event.model_dump(include=_SUBJECT), by=by, reason=reason, overrides=overrides),
    )


def revoke(
    workspace: WorkspaceFolder, ledger: Ledger, event: DecisionEvent, by: str, reason: str | None
) -> SignedRecord[RevocationEvent]:
    """Nothing else that is wrong stands in its way."""
    if not reason:
        raise InputError("A revocation needs --reason.")
    if not (aliases := Aliases(ledger.believed())).stands(event.decision):
        standing = {f"{one.decision} ({one.candidate})" for one in map(aliases.production, aliases.approvals) if one}
        raise InputError(
            f"The decision {event.decision} has no approval that stands. "
            f"In production: {some(sorted(standing)) or 'nothing'}."
        )
    return append(workspace, ledger, RevocationEvent(**event.model_dump(include=_SUBJECT), by=by, reason=reason))


def _check_evidence(workspace: WorkspaceFolder, ledger: Ledger, vault: EvidenceStore, event: DecisionEvent) -> None:
    found, past = (
        verify_one(workspace, ledger, vault, event, local=False),
        PastDecisions(workspace, ledger).soundness().problems,
    )
    found.add(past)
    found.attempt("The bucket", lambda: check_bucket(workspace, ledger, []))
    # A waiver covers a loss among the other decisions, and never this one's own.
    waived = {one.change for one in read_waivers(workspace).committed}
    excused = {one for one in past if one.waiver in waived and event.decision not in one.subject}
    if problems := [one.text for one in found.problems if one not in excused]:
        raise LostEvidence("\n  ".join(["The evidence does not verify:", *problems[:10]]))


def staleness(
    workspace: WorkspaceFolder, ledger: Ledger, vault: EvidenceStore, event: DecisionEvent, today: date
) -> Iterator[str]:
    """Each reason why it no longer stands."""
    files, most = ResultPaths(workspace.decisions / event.decision), workspace.settings.ledger.approve_within_days
    decision = Decision.read(files.decision)
    if today > decision.date + timedelta(days=most):
        yield f"It is {count((today - decision.date).days, 'day')} old, and ledger.approve_within_days is {most}."
    same = [one.event for one in ledger.of_kind(DecisionEvent) if one.event.sha256 == event.sha256]
    if same[-1].label != event.label:
        yield f"A later decision on {event.candidate}, {same[-1].decision}, is `{same[-1].label}`."
    yield from _later_bad_news(workspace, ledger, event)
    yield from changes_since(workspace, ledger, vault, event, today)


def _later_bad_news(workspace: WorkspaceFolder, ledger: Ledger, event: DecisionEvent) -> Iterator[str]:
    """Name each later decision that held a twin of its candidate."""
    records = [signed.event for signed in ledger.of_kind(DecisionEvent)]
    last = max(place for place, record in enumerate(records) if record.decision == event.decision)
    held = [record for record in records[last + 1 :] if record.verdict == "hold" and record.sha256 != event.sha256]
    files = ResultPaths(workspace.decisions / event.decision)
    lineups = Lineups.read(files.lineup)
    if held and (workspace.root / lineups.candidate.folder).is_dir():
        twins = find_twins(workspace, PastDecisions(workspace, ledger), lineups, InputFiles.read(files.sources))
        for record in (record for record in held if record.sha256 in twins):
            yield f"A later decision, {record.decision}, held {record.candidate}, which acts as {event.candidate} does."
