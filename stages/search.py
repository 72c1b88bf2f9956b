"""Spend the night's budget on a search for failures, or else hand on the candidate's last search."""

from contextlib import suppress

from simgate.errors import SimgateError
from simgate.policies.lineup import Lineups
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runtime import Runtimes
from simgate.search.tail.records import Searches, TaskSearch, search_file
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
                search = _last_search(workspace, request)
                if budget and not (search and search.options == request.options(workspace)):
                    search = search_task(workspace, request)
            except SimgateError as error:
                problems.append(f"The search of {lineup.task} did not finish. {error}")
                note(problems[-1])
            else:
                searches += [search] if search else []
    Searches(searches=tuple(searches), problems=tuple(problems)).write(results.searches)


def _last_search(workspace: WorkspaceFolder, request: SearchRequest) -> TaskSearch | None:
    """Return the candidate's last search of the task, unless the task or the engine has changed since."""
    candidate = request.candidate
    with suppress(SimgateError):  # There is none, or it is damaged.
        search = TaskSearch.read(search_file(workspace, candidate.task, candidate.sha256))
        if search.context == request.context(workspace):
            return search
    return None
