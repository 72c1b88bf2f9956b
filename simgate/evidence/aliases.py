"""Work out from the ledger's records which checkpoint is cleared, and which is in production."""

from collections import defaultdict
from collections.abc import Iterable

from simgate.evidence.statements import ApprovalEvent, DecisionEvent, Event, RevocationEvent, SignedRecord

CLEARED = "cleared"
PRODUCTION = "production"


class Aliases:
    """Each task's two aliases, after replaying the records from the oldest to the newest.

    A `ship` moves `cleared`, and a person's approval moves `production`. A demonstration moves neither.
    """

    def __init__(self, records: Iterable[SignedRecord[Event]]) -> None:
        self.cleared: dict[str, DecisionEvent] = {}
        """The decision that cleared a checkpoint, by task."""
        self.approvals: dict[str, list[ApprovalEvent]] = defaultdict(list)
        """The approvals in force by task, the one in production last. A task keeps its key when none is left."""
        self.revoked: dict[str, RevocationEvent] = {}
        """The revocations by checkpoint hash, for checkpoints that have not been approved again since."""
        self._held_approvals: list[ApprovalEvent] = []
        """The approvals whose checkpoint later got a `hold`, and has not shipped since."""

        for record in records:
            event = record.event
            if isinstance(event, ApprovalEvent):
                for task in event.tasks:
                    self._apply_approval(task, event)
            elif isinstance(event, RevocationEvent):
                for task in event.tasks:
                    self._apply_revocation(task, event)
            elif isinstance(event, DecisionEvent) and not event.demonstration:
                for task in event.tasks:
                    self._apply_decision(task, event)

    def production(self, task: str) -> ApprovalEvent | None:
        """Return the approval of the checkpoint that is in production for a task."""
        approvals = self.approvals.get(task)
        return approvals[-1] if approvals else None

    def for_task(self, task: str) -> dict[str, DecisionEvent | ApprovalEvent | None]:
        """Return the event behind each of a task's aliases, or None for an alias that is not set."""
        return {CLEARED: self.cleared.get(task), PRODUCTION: self.production(task)}

    def approval_of(self, decision: str) -> ApprovalEvent | None:
        """Return the approval of the decision with this id, if one is still in force."""
        for approvals in self.approvals.values():
            for approval in approvals:
                if approval.decision == decision:
                    return approval
        return None

    def held_in_production(self) -> list[ApprovalEvent]:
        """Return the approvals in production whose checkpoint has since got a `hold`."""
        in_production: list[ApprovalEvent] = []
        for task in self.approvals:
            approval = self.production(task)
            if approval and approval not in in_production:
                in_production.append(approval)
        return [approval for approval in in_production if self._is_held(approval)]

    def _apply_approval(self, task: str, approval: ApprovalEvent) -> None:
        self.approvals[task].append(approval)
        self.revoked.pop(approval.sha256, None)

    def _apply_revocation(self, task: str, revocation: RevocationEvent) -> None:
        self.revoked[revocation.sha256] = revocation
        self._unclear(task, revocation.sha256)
        was_in_production = self._is_in_production(task, revocation.sha256)
        remaining = [approval for approval in self.approvals[task] if approval.sha256 != revocation.sha256]
        if was_in_production:
            # Production falls back to the latest approval whose checkpoint has not got a `hold` since.
            while remaining and self._is_held(remaining[-1]):
                remaining.pop()
        self.approvals[task] = remaining

    def _apply_decision(self, task: str, decision: DecisionEvent) -> None:
        if decision.verdict == "ship":
            self._apply_ship(task, decision)
            return
        self._unclear(task, decision.sha256)
        if decision.verdict == "hold":
            approvals = self.approvals.get(task, [])
            self._held_approvals += [approval for approval in approvals if approval.sha256 == decision.sha256]

    def _apply_ship(self, task: str, decision: DecisionEvent) -> None:
        self._held_approvals = [approval for approval in self._held_approvals if approval.sha256 != decision.sha256]
        if decision.sha256 in self.revoked:
            return
        is_recheck = decision.recheck or self._is_in_production(task, decision.sha256)
        is_another_cleared = task in self.cleared and self.cleared[task].sha256 != decision.sha256
        if is_recheck and is_another_cleared:
            return  # The nightly check of the checkpoint in production must not displace its successor.
        self.cleared[task] = decision

    def _unclear(self, task: str, sha256: str) -> None:
        if task in self.cleared and self.cleared[task].sha256 == sha256:
            del self.cleared[task]

    def _is_in_production(self, task: str, sha256: str) -> bool:
        approval = self.production(task)
        return approval is not None and approval.sha256 == sha256

    def _is_held(self, approval: ApprovalEvent) -> bool:
        # Compare by identity: an equal approval that was given again after the `hold` is not affected by it.
        return any(approval is held for held in self._held_approvals)


def describe_approval(event: ApprovalEvent | RevocationEvent) -> str:
    """Describe an approval or a revocation in a sentence.

    The sentence is stored in an MLflow tag that `simgate audit verify` compares, so keep its wording.
    """
    reason = ""
    if event.reason:
        reason = ": " + event.reason.removesuffix(".")
    if isinstance(event, RevocationEvent):
        return f"{event.by} revoked the approval of {event.candidate}{reason}."
    override = f", overriding the verdict {event.overrides}" if event.overrides else ""
    return f"{event.by} approved {event.candidate}{override}{reason}."
