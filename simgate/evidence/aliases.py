"""Which checkpoint is cleared, and which is in production, as the ledger's records have it."""

from collections import defaultdict
from collections.abc import Iterable

from simgate.evidence.statements import ApprovalEvent, DecisionEvent, Event, RevocationEvent, SignedRecord

CLEARED, PRODUCTION = "cleared", "production"


class Aliases:
    def __init__(self, records: Iterable[SignedRecord[Event]]) -> None:
        self.cleared: dict[str, DecisionEvent] = {}
        self.approvals: dict[str, list[ApprovalEvent]] = defaultdict(list)
        """By task that has ever had one: those that stand, with the one in production last."""
        self.revoked: dict[str, RevocationEvent] = {}
        """By checkpoint that has not been approved again since."""
        self._held_since: list[ApprovalEvent] = []
        for event in (one.event for one in records):
            if isinstance(event, ApprovalEvent | RevocationEvent) or (
                isinstance(event, DecisionEvent) and not event.demonstration
            ):
                for task in event.tasks:
                    self._take(task, event)

    def _take(self, task: str, event: DecisionEvent | ApprovalEvent | RevocationEvent) -> None:
        if isinstance(event, ApprovalEvent):
            self.approvals[task].append(event)
            self.revoked.pop(event.sha256, None)
        elif isinstance(event, RevocationEvent):
            self.revoked[event.sha256] = event
            self._unclear(task, event.sha256)
            standing = self.approvals[task]
            in_production = bool(standing) and standing[-1].sha256 == event.sha256
            standing[:] = [one for one in standing if one.sha256 != event.sha256]
            while in_production and standing and any(one is standing[-1] for one in self._held_since):
                standing.pop()
        elif event.verdict == "ship":
            self._held_since = [one for one in self._held_since if one.sha256 != event.sha256]
            # The nightly check of what is in production must not displace its successor.
            again = event.recheck or ((now := self.production(task)) and now.sha256 == event.sha256)
            if event.sha256 not in self.revoked and (not again or self.cleared.get(task, event).sha256 == event.sha256):
                self.cleared[task] = event
        else:
            self._unclear(task, event.sha256)
            if event.verdict == "hold":
                self._held_since += (one for one in self.approvals.get(task, ()) if one.sha256 == event.sha256)

    def _unclear(self, task: str, sha256: str) -> None:
        if task in self.cleared and self.cleared[task].sha256 == sha256:
            del self.cleared[task]

    def held_in_production(self) -> list[ApprovalEvent]:
        """Those that a later decision has held."""
        standing = filter(None, map(self.production, self.approvals))
        return [one for one in dict.fromkeys(standing) if any(one is held for held in self._held_since)]

    def production(self, task: str) -> ApprovalEvent | None:
        return next(reversed(self.approvals.get(task, ())), None)

    def of(self, task: str) -> dict[str, DecisionEvent | ApprovalEvent | None]:
        return {CLEARED: self.cleared.get(task), PRODUCTION: self.production(task)}

    def stands(self, decision: str) -> ApprovalEvent | None:
        return next((one for of_task in self.approvals.values() for one in of_task if one.decision == decision), None)


def told(event: ApprovalEvent | RevocationEvent) -> str:
    """In a sentence."""
    reason = f": {event.reason.removesuffix('.')}" if event.reason else ""
    if isinstance(event, RevocationEvent):
        return f"{event.by} revoked the approval of {event.candidate}{reason}."
    how = f", overriding the verdict {event.overrides}" if event.overrides else ""
    return f"{event.by} approved {event.candidate}{how}{reason}."
