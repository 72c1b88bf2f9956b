"""The workspace's decisions, as far as the ledger vouches for them."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from simgate.evidence.batches import check_batches
from simgate.evidence.flaws import flaw
from simgate.evidence.ledger import Ledger, open_ledger, witnessed
from simgate.evidence.statements import DecisionEvent
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.integrity import LedgerIntegrity, LedgerProblem
from simgate.system.hashing import hash_if_there
from simgate.workspace.folder import ResultPaths, WorkspaceFolder

LEANED_ON = ("decision.json", "standard.json", "training.json", "suite.json", "sources.json")
"""What later decisions read of a decision's folder."""


def altered(event: DecisionEvent, name: str, found: str | None) -> Iterator[LedgerProblem]:
    """`found` is the hash of that file of its folder, or None where it is absent."""
    path = f"decisions/{event.decision}/{name}"
    if found is None:
        yield flaw("decision", "file_removed", path, f"{path} has been removed.")
    elif found != event.files[name]:
        yield flaw("decision", "file_altered", path, f"{path} has been altered.")


def check_folder(workspace: WorkspaceFolder, event: DecisionEvent, names: Iterable[str]) -> Iterator[LedgerProblem]:
    if not (folder := workspace.decisions / event.decision).is_dir():
        text = f"The folder of the decision {event.decision} ({event.candidate}: {event.label}) has been removed."
        verdict = event.verdict + " (demonstration)" * event.demonstration
        facts = {"decision": event.decision, "candidate": event.candidate, "verdict": verdict}
        yield flaw("decision", "folder_removed", f"decisions/{event.decision}", text, **facts)
        return
    for name in names:
        yield from altered(event, name, hash_if_there(folder / name))


def unrecorded(workspace: WorkspaceFolder, ledger: Ledger) -> Iterator[LedgerProblem]:
    decisions = ledger.decisions
    for name in sorted(path.name for path in workspace.decisions.glob("[!.]*/") if path.name not in decisions):
        text = f"No sound record of the ledger vouches for decisions/{name}."
        yield flaw("decision", "folder_unrecorded", f"decisions/{name}", text)


class PastDecisions:
    def __init__(self, workspace: WorkspaceFolder, ledger: Ledger | None = None) -> None:
        self._workspace, self.ledger = workspace, ledger or open_ledger(workspace)

    @cached_property
    def _problems(self) -> dict[str, list[LedgerProblem]]:
        """By decision."""
        records = self.ledger.decisions.items()
        return {name: list(check_folder(self._workspace, one.event, LEANED_ON)) for name, one in records}

    @cached_property
    def decisions(self) -> list[Decision]:
        """The oldest first. One that was altered is left out, and `soundness` says so."""
        return [Decision.read(self.files(name).decision) for name, problems in self._problems.items() if not problems]

    def files(self, decision: str) -> ResultPaths:
        return ResultPaths(self._workspace.decisions / decision)

    def soundness(self) -> LedgerIntegrity:
        problems = (
            *self.ledger.problems(witnessed(self._workspace)),
            *(problem for problems in self._problems.values() for problem in problems),
            *unrecorded(self._workspace, self.ledger),
            *check_batches(self._workspace, (signed.event for signed in self.ledger.of_kind(DecisionEvent))),
        )
        return LedgerIntegrity(problems=problems)

    def history(self) -> History:
        return History(decisions=tuple(decision.as_earlier() for decision in self.decisions))

    def shipped(self, tasks: Iterable[str]) -> ShippedCriteria:
        """For each task. A demonstration must not lower what a real decision set, so the last of each kind counts."""
        ships, last = [one for one in self.decisions if one.verdict == "ship"], list[Decision]()
        for task in tasks:
            doing = [one for one in ships if task in one.candidate.tasks]
            last += (*[one for one in doing if not one.demonstration][-1:], *doing[-1:])
        names = dict.fromkeys(one.id for one in last)
        return ShippedCriteria(standards=tuple(AcceptanceCriteria.read(self.files(name).standard) for name in names))

    def earned(self) -> tuple[str, ...]:
        return tuple(sorted({conditions for decision in self.decisions for conditions in decision.earned}))
