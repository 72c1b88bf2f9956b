"""The workspace's decisions, as far as the ledger vouches for them."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from simgate.evidence.batches import check_batches
from simgate.evidence.flaws import flaw
from simgate.evidence.ledger import Ledger, open_ledger, witnessed
from simgate.evidence.statements import Decided
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.soundness import Problem, Soundness
from simgate.gate.standard import Shipped, Standard
from simgate.hashing import hash_if_there
from simgate.workspace import Results, Workspace

LEANED_ON = ("decision.json", "standard.json", "training.json", "suite.json", "sources.json")
"""What later decisions read of a decision's folder."""


def altered(event: Decided, name: str, found: str | None) -> Iterator[Problem]:
    """`found` is the hash of that file of its folder, or None where it is absent."""
    path = f"decisions/{event.decision}/{name}"
    if found is None:
        yield flaw("decision", "file_removed", path, f"{path} has been removed.")
    elif found != event.files[name]:
        yield flaw("decision", "file_altered", path, f"{path} has been altered.")


def check_folder(workspace: Workspace, event: Decided, names: Iterable[str]) -> Iterator[Problem]:
    if not (folder := workspace.decisions / event.decision).is_dir():
        text = f"The folder of the decision {event.decision} ({event.candidate}: {event.label}) has been removed."
        verdict = event.verdict + " (demonstration)" * event.demonstration
        facts = {"decision": event.decision, "candidate": event.candidate, "verdict": verdict}
        yield flaw("decision", "folder_removed", f"decisions/{event.decision}", text, **facts)
        return
    for name in names:
        yield from altered(event, name, hash_if_there(folder / name))


def unrecorded(workspace: Workspace, ledger: Ledger) -> Iterator[Problem]:
    decisions = ledger.decisions
    for name in sorted(path.name for path in workspace.decisions.glob("[!.]*/") if path.name not in decisions):
        text = f"No sound record of the ledger vouches for decisions/{name}."
        yield flaw("decision", "folder_unrecorded", f"decisions/{name}", text)


class Past:
    def __init__(self, workspace: Workspace, ledger: Ledger | None = None) -> None:
        self._workspace, self.ledger = workspace, ledger or open_ledger(workspace)

    @cached_property
    def _problems(self) -> dict[str, list[Problem]]:
        """By decision."""
        records = self.ledger.decisions.items()
        return {name: list(check_folder(self._workspace, one.event, LEANED_ON)) for name, one in records}

    @cached_property
    def decisions(self) -> list[Decision]:
        """The oldest first. One that was altered is left out, and `soundness` says so."""
        return [Decision.read(self.files(name).decision) for name, problems in self._problems.items() if not problems]

    def files(self, decision: str) -> Results:
        return Results(self._workspace.decisions / decision)

    def soundness(self) -> Soundness:
        problems = (
            *self.ledger.problems(witnessed(self._workspace)),
            *(problem for problems in self._problems.values() for problem in problems),
            *unrecorded(self._workspace, self.ledger),
            *check_batches(self._workspace, (signed.event for signed in self.ledger.of_kind(Decided))),
        )
        return Soundness(problems=problems)

    def history(self) -> History:
        return History(decisions=tuple(decision.as_earlier() for decision in self.decisions))

    def shipped(self, tasks: Iterable[str]) -> Shipped:
        """For each task. A demonstration must not lower what a real decision set, so the last of each kind counts."""
        ships, last = [one for one in self.decisions if one.verdict == "ship"], list[Decision]()
        for task in tasks:
            doing = [one for one in ships if task in one.candidate.tasks]
            last += (*[one for one in doing if not one.demonstration][-1:], *doing[-1:])
        names = dict.fromkeys(one.id for one in last)
        return Shipped(standards=tuple(Standard.read(self.files(name).standard) for name in names))

    def earned(self) -> tuple[str, ...]:
        return tuple(sorted({conditions for decision in self.decisions for conditions in decision.earned}))
