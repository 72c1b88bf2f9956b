"""Approve a decision, which puts its candidate in production, or revoke an approval."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from simgate.errors import InputError
from simgate.evidence.adverse import find_twins
from simgate.evidence.aliases import Aliases, describe_approval
from simgate.evidence.audit.changes import changes_since, failed_repeats
from simgate.evidence.audit.verify import check_bucket, require_no_problems, verify_decision
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.git_history import read_waivers
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, append_record
from simgate.evidence.statements import ApprovalEvent, DecisionEvent, RevocationEvent, SignedRecord
from simgate.evidence.store import EvidenceStore
from simgate.gate.decision import Decision
from simgate.policies.lineup import Lineups
from simgate.system.text import count, short_list
from simgate.workspace.folder import ResultPaths, WorkspaceFolder

_SUBJECT_FIELDS = {"decision", "candidate", "sha256", "tasks"}
"""The fields that an approval or a revocation copies from its decision."""
_REASONS_SHOWN = 10


def approve(
    workspace: WorkspaceFolder,
    ledger: Ledger,
    store: EvidenceStore,
    event: DecisionEvent,
    by: str,
    reason: str | None,
    override: bool,
) -> SignedRecord[ApprovalEvent]:
    """Sign an approval of the decision, and append it to the ledger.

    `override` allows a verdict other than `ship`, and skips the rerun of a sample of episodes. It excuses nothing else.

    Raises:
        InputError: The decision cannot be approved, or is stale.
        LostEvidence: Its evidence does not verify.
    """
    _require_approvable_verdict(event, reason, override)
    aliases = Aliases(ledger.trusted_records())
    if all(_is_in_production(aliases, event, task) for task in event.tasks):
        raise InputError(f"The decision {event.decision} is approved already.")
    revocation = aliases.revoked.get(event.sha256)
    if revocation and not reason:
        raise InputError(f"{describe_approval(revocation)} To approve it again, give --reason.")

    _require_intact_evidence(workspace, ledger, store, event)
    stale_reasons = list(reasons_it_is_stale(workspace, ledger, store, event, datetime.now(UTC).date()))
    if not stale_reasons and not override:
        stale_reasons = list(failed_repeats(workspace, store, event))
    if stale_reasons:
        raise InputError(_describe_stale(event, stale_reasons))

    subject = event.model_dump(include=_SUBJECT_FIELDS)
    overrides = event.verdict if override else None
    return append_record(workspace, ledger, ApprovalEvent(**subject, by=by, reason=reason, overrides=overrides))


def revoke(
    workspace: WorkspaceFolder, ledger: Ledger, event: DecisionEvent, by: str, reason: str | None
) -> SignedRecord[RevocationEvent]:
    """Sign a revocation of the decision's approval, and append it to the ledger.

    The evidence is not verified first, so that damage to it can never keep a checkpoint in production.
    """
    if not reason:
        raise InputError("A revocation needs --reason.")
    aliases = Aliases(ledger.trusted_records())
    if not aliases.approval_of(event.decision):
        approvals = [aliases.production(task) for task in aliases.approvals]
        in_production = {f"{approval.decision} ({approval.candidate})" for approval in approvals if approval}
        listed = short_list(sorted(in_production)) or "nothing"
        raise InputError(f"The decision {event.decision} has no approval that stands. In production: {listed}.")

    subject = event.model_dump(include=_SUBJECT_FIELDS)
    return append_record(workspace, ledger, RevocationEvent(**subject, by=by, reason=reason))


def reasons_it_is_stale(
    workspace: WorkspaceFolder, ledger: Ledger, store: EvidenceStore, event: DecisionEvent, today: date
) -> Iterator[str]:
    """Yield each reason why the decision no longer stands: its age, a later verdict, or a change of its inputs."""
    files = ResultPaths(workspace.decisions / event.decision)
    max_age_days = workspace.settings.ledger.approve_within_days
    decision = Decision.read(files.decision)
    if today > decision.date + timedelta(days=max_age_days):
        age = count((today - decision.date).days, "day")
        yield f"It is {age} old, and ledger.approve_within_days is {max_age_days}."

    on_candidate = [record.event for record in ledger.of_kind(DecisionEvent) if record.event.sha256 == event.sha256]
    latest = on_candidate[-1]
    if latest.label != event.label:
        yield f"A later decision on {event.candidate}, {latest.decision}, is `{latest.label}`."

    yield from _later_holds_of_twins(workspace, ledger, event)
    yield from changes_since(workspace, ledger, store, event, today)


def _require_approvable_verdict(event: DecisionEvent, reason: str | None, override: bool) -> None:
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


def _is_in_production(aliases: Aliases, event: DecisionEvent, task: str) -> bool:
    approval = aliases.production(task)
    return approval is not None and approval.decision == event.decision


def _require_intact_evidence(
    workspace: WorkspaceFolder, ledger: Ledger, store: EvidenceStore, event: DecisionEvent
) -> None:
    """Verify this decision, the other decisions that the gate relies on, and the bucket's copy of the ledger."""
    verification = verify_decision(workspace, ledger, store, event, local=False)
    past_problems = PastDecisions(workspace, ledger).check_integrity().problems
    verification.add(past_problems)
    verification.attempt("The bucket", lambda: check_bucket(workspace, ledger, notes=[]))

    # A waiver can excuse a loss among the other decisions, but never one in this decision.
    waived = {waiver.change for waiver in read_waivers(workspace).committed}
    excused = {
        problem for problem in past_problems if problem.waiver in waived and event.decision not in problem.subject
    }
    require_no_problems([problem for problem in verification.problems if problem not in excused])


def _later_holds_of_twins(workspace: WorkspaceFolder, ledger: Ledger, event: DecisionEvent) -> Iterator[str]:
    """Name each later `hold` of a twin: a checkpoint that has another hash, but acts as the candidate does."""
    events = [record.event for record in ledger.of_kind(DecisionEvent)]
    position = max(index for index, other in enumerate(events) if other.decision == event.decision)
    holds = [later for later in events[position + 1 :] if later.verdict == "hold" and later.sha256 != event.sha256]
    files = ResultPaths(workspace.decisions / event.decision)
    lineups = Lineups.read(files.lineup)
    if not holds or not (workspace.root / lineups.candidate.folder).is_dir():
        return
    twins = find_twins(workspace, PastDecisions(workspace, ledger), lineups, InputFiles.read(files.input_files))
    for hold in holds:
        if hold.sha256 in twins:
            yield f"A later decision, {hold.decision}, held {hold.candidate}, which acts as {event.candidate} does."


def _describe_stale(event: DecisionEvent, reasons: list[str]) -> str:
    lines = [f"The decision {event.decision} no longer stands:"]
    lines += [f"  {reason}" for reason in reasons[:_REASONS_SHOWN]]
    if len(reasons) > _REASONS_SHOWN:
        lines.append(f"  and {len(reasons) - _REASONS_SHOWN:,} more")
    lines.append(f"Run `simgate run --candidate {event.candidate}`, and approve that.")
    return "\n".join(lines)
