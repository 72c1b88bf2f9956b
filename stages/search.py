"""Spend the night's budget on a search for failures, or else hand on the candidate's last search."""

from simgate.errors import SimgateError
from simgate.policies.lineup import Lineups
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runtime import Runtimes
from simgate.search.tail.records import Searches, TaskSearch, stored_searches
from simgate.search.tail.run import SearchRequest, divide_budget, search_task
from simgate.system.terminal import note
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    """Write search.json, for the report. A search bears on no verdict, so one that goes wrong stops no run."""
    results = workspace.results
    runtimes = Runtimes.read(results.runtime).tasks
    lineups = [lineup for lineup in Lineups.read(results.lineup).tasks if runtimes[lineup.task].engine != IMPORTED]
    tasks = [lineup.task for lineup in lineups]
    nightly_episodes = workspace.settings.search.nightly_episodes

    searches = []
    problems = []
    with shared_workers():
        for lineup in lineups:
            try:
                budget = divide_budget(nightly_episodes, tasks)[lineup.task] if nightly_episodes else 0
                request = SearchRequest(lineup.candidate, lineup.distinct_baseline, runtimes[lineup.task], budget)
                done = _stored(workspace, request)
                if budget and request.options(workspace) not in {search.options for search in done}:
                    search_task(workspace, request)
                    done = _stored(workspace, request)
            except SimgateError as error:
                problems.append(f"The search of {lineup.task} did not finish. {error}")
                note(problems[-1])
            else:
                searches += done[-1:]
    Searches(searches=tuple(searches), problems=tuple(problems)).write(results.searches)


def _stored(workspace: WorkspaceFolder, request: SearchRequest) -> list[TaskSearch]:
    candidate = request.candidate
    return stored_searches(workspace, candidate.task, candidate.sha256, request.context(workspace))
