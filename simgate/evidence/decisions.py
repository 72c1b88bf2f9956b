"""Read the workspace's earlier decisions, after checking their folders against the ledger."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from simgate.evidence.batches import check_batches
from simgate.evidence.ledger import Ledger, open_ledger, witnessed_records
from simgate.evidence.ledger_problems import make_problem
from simgate.evidence.statements import DecisionEvent
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.integrity import LedgerIntegrity, LedgerProblem
from simgate.system.hashing import hash_if_exists
from simgate.workspace.folder import ResultPaths, WorkspaceFolder

_READ_BY_LATER_DECISIONS = ("decision.json", "standard.json", "training.json", "suite.json", "sources.json")
"""The files of a decision's folder that the gate reads again, and so checks at every run."""


def check_file_hash(event: DecisionEvent, name: str, actual_sha256: str | None) -> Iterator[LedgerProblem]:
    """Yield a problem if a file of a decision's folder lacks its recorded hash. Pass None for a missing file."""
    path = f"decisions/{event.decision}/{name}"
    if actual_sha256 is None:
        yield make_problem("decision", "file_removed", path, f"{path} has been removed.")
    elif actual_sha256 != event.files[name]:
        yield make_problem("decision", "file_altered", path, f"{path} has been altered.")


def check_folder(workspace: WorkspaceFolder, event: DecisionEvent, names: Iterable[str]) -> Iterator[LedgerProblem]:
    """Yield a problem for each named file of a decision that is missing or altered, or one for a missing folder."""
    folder = workspace.decisions / event.decision
    if not folder.is_dir():
        yield _folder_removed(event)
        return
    for name in names:
        yield from check_file_hash(event, name, hash_if_exists(folder / name))


def _folder_removed(event: DecisionEvent) -> LedgerProblem:
    # This spelling of the verdict goes into the waiver's id, so it must not follow a change to `event.label`.
    verdict: str = event.verdict
    if event.demonstration:
        verdict += " (demonstration)"
    return make_problem(
        kind="decision",
        code="folder_removed",
        subject=f"decisions/{event.decision}",
        text=f"The folder of the decision {event.decision} ({event.candidate}: {event.label}) has been removed.",
        decision=event.decision,
        candidate=event.candidate,
        verdict=verdict,
    )


def check_unrecorded_folders(workspace: WorkspaceFolder, ledger: Ledger) -> Iterator[LedgerProblem]:
    """Yield a problem for each folder in decisions/ that has no record in the ledger."""
    recorded = ledger.decisions
    folder_names = sorted(path.name for path in workspace.decisions.glob("[!.]*/"))
    for name in folder_names:
        if name not in recorded:
            text = f"No sound record of the ledger vouches for decisions/{name}."
            yield make_problem("decision", "folder_unrecorded", f"decisions/{name}", text)


class PastDecisions:
    """The recorded decisions, and what the gate takes from them."""

    def __init__(self, workspace: WorkspaceFolder, ledger: Ledger | None = None) -> None:
        self._workspace = workspace
        self.ledger = ledger or open_ledger(workspace)

    @cached_property
    def _folder_problems(self) -> dict[str, list[LedgerProblem]]:
        """The problems of each decision's folder, by decision id."""
        return {
            decision_id: list(check_folder(self._workspace, record.event, _READ_BY_LATER_DECISIONS))
            for decision_id, record in self.ledger.decisions.items()
        }

    @cached_property
    def decisions(self) -> list[Decision]:
        """The decisions, the oldest first. One with a damaged folder is left out, and `check_integrity` reports it."""
        intact_ids = [decision_id for decision_id, problems in self._folder_problems.items() if not problems]
        return [Decision.read(self.files(decision_id).decision) for decision_id in intact_ids]

    def files(self, decision: str) -> ResultPaths:
        """Return the paths in the folder of the decision with this id."""
        return ResultPaths(self._workspace.decisions / decision)

    def check_integrity(self) -> LedgerIntegrity:
        """Check the ledger, the decisions' folders and the ingested files that the decisions used."""
        problems = list(self.ledger.problems(witnessed_records(self._workspace)))
        for folder_problems in self._folder_problems.values():
            problems += folder_problems
        problems += check_unrecorded_folders(self._workspace, self.ledger)
        events = [record.event for record in self.ledger.of_kind(DecisionEvent)]
        problems += check_batches(self._workspace, events)
        return LedgerIntegrity(problems=tuple(problems))

    def history(self) -> History:
        """Return the summary of each decision that the gate reads."""
        return History(decisions=tuple(decision.as_earlier() for decision in self.decisions))

    def shipped_criteria(self, tasks: Iterable[str]) -> ShippedCriteria:
        """Return the acceptance criteria under which each task last shipped.

        A demonstration must not lower the criteria that a real decision set. So where the last `ship` is a
        demonstration, the last real one counts too.
        """
        ships = [decision for decision in self.decisions if decision.verdict == "ship"]
        decision_ids = []
        for task in tasks:
            task_ships = [decision for decision in ships if task in decision.candidate.tasks]
            real_ships = [decision for decision in task_ships if not decision.demonstration]
            if real_ships:
                decision_ids.append(real_ships[-1].id)
            if task_ships:
                decision_ids.append(task_ships[-1].id)
        paths = [self.files(decision_id).criteria for decision_id in dict.fromkeys(decision_ids)]
        return ShippedCriteria(standards=tuple(AcceptanceCriteria.read(path) for path in paths))

    def promoted_conditions(self) -> tuple[str, ...]:
        """Return the hash of the conditions of each scenario that a decision has promoted."""
        return tuple(sorted({conditions for decision in self.decisions for conditions in decision.earned}))
