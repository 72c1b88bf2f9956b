"""What a search found, as it is stored and shown. None of it is evidence, and no decision rests on it."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from simgate.errors import SimgateError
from simgate.gate.rates import Rate
from simgate.search.tail.investigation import SIGNIFICANCE
from simgate.stats.binomial import fisher_test
from simgate.system.hashing import hash_value
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Record, RecordPart


class FaultAlone(RecordPart):
    """One fault of a combination, run without the others at the finding's strength or a harsher one."""

    fault: str
    failures: Rate


class FoundFailure(RecordPart):
    """The mildest faults that were seen to fail, and how often they did on fresh seeds."""

    faults: tuple[str, ...]
    """Their names. A task's parameter goes by its own."""
    descriptions: tuple[str, ...]
    """Each fault with its target and its values."""
    values: dict[str, object]
    """The faults as a scenario's file gives them."""
    mode: str
    """The commonest way in which the fresh episodes failed."""
    failures: Rate
    alone: tuple[FaultAlone, ...] = ()
    baseline: Rate | None = None
    """The baseline's failures on the same seeds. None if there is no baseline, or if the budget ran out."""
    scenario: str
    path: str

    @property
    def baseline_fails(self) -> bool | None:
        """True if the baseline failed in half of the episodes too, and False if it is shown to fail less often.

        It is None if these episodes show neither.
        """
        baseline = self.baseline
        if baseline is None:
            return None
        attempts = baseline.finished + baseline.errors
        if 2 * baseline.events >= attempts:
            return True
        p_value = fisher_test(self.failures.events, self.failures.finished, baseline.events + baseline.errors, attempts)
        return False if p_value < SIGNIFICANCE else None


class TriedStrength(RecordPart):
    """How the episodes ended at one strength of a fault."""

    strength: float
    failed: int
    episodes: int


class FaultLimit(RecordPart):
    """Where one checkpoint begins to fail under one fault, with no other fault beside it."""

    takes: TriedStrength | None = None
    """The harshest strength that was tried below `fails`. No episode failed there."""
    fails: TriedStrength | None = None
    """The mildest strength at which any episode failed."""


class EnvelopeRow(RecordPart):
    """How much of one fault on one target the candidate and the baseline take."""

    fault: str
    """The fault's name in a scenario, which is `parameter` for a task's parameter."""
    target: str
    quantity: str
    label: str
    mildest: float
    harshest: float
    """These two are the ends of the plausible range."""
    is_logarithmic: bool
    is_weakest: bool
    """Whether this is the target on which its kind of fault did most harm."""
    candidate: FaultLimit
    baseline: FaultLimit | None = None


class TaskSearch(Record):
    """One search of one checkpoint on one task."""

    at: datetime
    task: str
    checkpoint: str
    baseline: str | None
    context: str
    """The hash of all that the checkpoint's episodes depend on besides their draws."""
    options: str
    """The hash of the baseline, the budget, the seed and the settings."""
    budget: int
    episodes: int
    errors: int
    first_error: str | None = None
    nominal: Rate
    """The failures with no fault."""
    plausible: int
    """How many faults there are to try, counting each target."""
    tried: int
    """How many of those were tried alone."""
    unconfirmed: tuple[str, ...] = ()
    """The kinds of fault that failed alone and have no finding, for want of episodes or of further failures."""
    failures: tuple[FoundFailure, ...] = ()
    envelope: tuple[EnvelopeRow, ...] = ()


class Searches(Record):
    """The searches that a report shows."""

    searches: tuple[TaskSearch, ...] = ()
    problems: tuple[str, ...] = ()
    """Why a search that the settings ask for did not run to its end."""


def store_search(workspace: WorkspaceFolder, search: TaskSearch, checkpoint_sha256: str) -> None:
    """Store a search on this machine. It replaces only one with the same options."""
    folder = _searches_folder(workspace, search.task, checkpoint_sha256)
    search.write(folder / f"{search.options[:16]}.json")


def stored_searches(workspace: WorkspaceFolder, task: str, checkpoint_sha256: str, context: str) -> list[TaskSearch]:
    """Return a checkpoint's searches of a task that are not out of date, with the one that a report shows last.

    That is the latest of those with the largest budget, so a quick look does not hide what a long search found.
    """
    searches = []
    for path in _searches_folder(workspace, task, checkpoint_sha256).glob("*.json"):
        with suppress(SimgateError):  # It is damaged.
            searches.append(TaskSearch.read(path))
    current = [search for search in searches if search.context == context]
    return sorted(current, key=lambda search: (search.budget, search.at))


def _searches_folder(workspace: WorkspaceFolder, task: str, checkpoint_sha256: str) -> Path:
    return workspace.state / "searches" / hash_value([task, checkpoint_sha256])[:16]
