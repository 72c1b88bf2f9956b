"""Search a checkpoint's tasks within one budget, and write down what was found."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from simgate.errors import InputError
from simgate.gate.rates import Rate
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.keys import context_key
from simgate.rollout.runtime import Runtime
from simgate.rollout.served_model import with_fingerprints
from simgate.scenarios.fault_specs import write_faults
from simgate.search.candidate_causes import check_plausible_tasks, plausible_causes
from simgate.search.tail.envelope import envelope_rows
from simgate.search.tail.episodes import SearchEpisodes
from simgate.search.tail.exploration import Exploration
from simgate.search.tail.investigation import ConfirmedCase
from simgate.search.tail.jobs import AttemptResult
from simgate.search.tail.proposals import ProposalWriter
from simgate.search.tail.records import FaultAlone, FoundFailure, TaskSearch, store_search
from simgate.search.tail.space import kind_of
from simgate.system.hashing import hash_value
from simgate.system.terminal import note, progress_bar
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder


@dataclass(frozen=True)
class SearchRequest:
    """Asks for a search of the candidate's selected task."""

    candidate: Checkpoint
    baseline: Checkpoint | None
    runtime: Runtime
    budget: int
    seed: int = 0

    def context(self, workspace: WorkspaceFolder) -> str:
        """Hash all that the candidate's episodes depend on. An earlier search with another hash is out of date."""
        return context_key(with_fingerprints(workspace, self.runtime, [self.candidate]), self.candidate)

    def options(self, workspace: WorkspaceFolder) -> str:
        """Hash all else that decides what the search finds."""
        settings = workspace.settings
        causes = plausible_causes(tasks_of(workspace)[self.candidate.task], settings.expand)
        baseline_sha256 = self.baseline.sha256 if self.baseline else None
        ranges = [str(cause.spec) for cause in causes]
        limits = settings.gate.violation_limits
        return hash_value([baseline_sha256, self.budget, self.seed, settings.search.confirm_episodes, ranges, limits])


def divide_budget(budget: int, tasks: Sequence[str]) -> dict[str, int]:
    """Give each task an equal share of the episodes. Raise InputError if some would get none."""
    if budget < len(tasks):
        raise InputError(
            f"A budget of {budget:,} is too small to search {len(tasks):,} tasks. Raise it, or name a task."
        )
    share, left_over = divmod(budget, len(tasks))
    return {task: share + (index < left_over) for index, task in enumerate(tasks)}


def search_task(workspace: WorkspaceFolder, request: SearchRequest) -> TaskSearch:
    """Run a search, write its proposals, and store it."""
    candidate = request.candidate
    task = tasks_of(workspace)[candidate.task]
    check_plausible_tasks(tasks_of(workspace), workspace.settings.expand)
    options = request.options(workspace)
    proposals = ProposalWriter(workspace, task.spec)
    exploration = _explore(workspace, request)

    confidence = workspace.settings.gate.confidence
    failures = [_found_failure(workspace, request, exploration, case, proposals) for case in exploration.findings]
    errors = [result.error for result in exploration.scheduler.results.values() if result.error]
    space = exploration.space
    search = TaskSearch(
        at=datetime.now(UTC),
        task=task.name,
        checkpoint=candidate.name,
        baseline=request.baseline.name if request.baseline else None,
        context=request.context(workspace),
        options=options,
        budget=request.budget,
        episodes=exploration.scheduler.episodes,
        errors=len(errors),
        first_error=errors[0] if errors else None,
        nominal=_failure_rate(exploration.nominal, confidence),
        plausible=len(space.causes),
        tried=sum(bool(exploration.history.alone(axis)) for axis in range(len(space.causes))),
        unconfirmed=tuple(exploration.unconfirmed_kinds()),
        failures=tuple(
            sorted(failures, key=lambda failure: (failure.baseline_fails is not False, len(failure.faults)))
        ),
        envelope=tuple(envelope_rows(space, exploration.history, exploration.baseline_history)),
    )
    store_search(workspace, search, candidate.sha256)
    return search


def _explore(workspace: WorkspaceFolder, request: SearchRequest) -> Exploration:
    """Spend the budget, and show the progress."""
    candidate = request.candidate
    task = tasks_of(workspace)[candidate.task]
    note(f"Searching {task.name} for failures of {candidate.name}, in up to {request.budget:,} episodes.")
    with progress_bar(f"episodes on {request.runtime.engine}") as show_progress:
        on_episode = _counter(lambda done: show_progress(done, request.budget))
        episodes = SearchEpisodes(workspace, request.runtime, task.spec, candidate, request.baseline, on_episode)
        exploration = Exploration(
            episodes, task, candidate, request.runtime.engine, workspace.settings, request.budget, request.seed
        )
        exploration.investigator.on_confirmed = lambda kinds: note(f"  confirmed: {' with '.join(sorted(kinds))}")
        if not exploration.fails_with_no_fault:
            exploration.explore(has_baseline=request.baseline is not None)
        if request.baseline:
            exploration.run_baseline()
    return exploration


def _counter(on_count: Callable[[int], None]) -> Callable[[], None]:
    """Return a function that counts its calls, and reports each new total."""
    calls = 0

    def count_call() -> None:
        nonlocal calls
        calls += 1
        on_count(calls)

    return count_call


def _found_failure(
    workspace: WorkspaceFolder,
    request: SearchRequest,
    exploration: Exploration,
    confirmed: ConfirmedCase,
    proposals: ProposalWriter,
) -> FoundFailure:
    """Describe a confirmed case, and write its proposal."""
    confidence = workspace.settings.gate.confidence
    space = exploration.space
    faults = space.faults(confirmed.case)
    failures = _failure_rate(confirmed.results, confidence)
    [(mode, _)] = Counter(result.mode for result in confirmed.results if result.mode).most_common(1)
    baseline_results = exploration.baseline_results.get(confirmed.case)
    description = (
        f"Found by `simgate search`. On fresh seeds, {request.candidate.name} failed here in {failures}: {mode}."
    )
    scenario_id, path = proposals.propose(faults, description)
    return FoundFailure(
        faults=tuple(map(kind_of, faults)),
        descriptions=tuple(map(str, faults)),
        values=write_faults(faults),
        mode=mode,
        failures=failures,
        alone=tuple(
            FaultAlone(fault=str(space.fault(stress)), failures=_failure_rate(results, confidence))
            for stress, results in confirmed.alone.items()
        ),
        baseline=_failure_rate(baseline_results, confidence) if baseline_results else None,
        scenario=scenario_id,
        path=workspace.label(path),
    )


def _failure_rate(results: Sequence[AttemptResult], confidence: float) -> Rate:
    errors = sum(bool(result.error) for result in results)
    return Rate.of(sum(result.failed for result in results), len(results) - errors, confidence, errors)
