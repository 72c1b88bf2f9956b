"""`simgate search`: look for failures that nobody has reported."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from simgate.commands.options import Range
from simgate.commands.output import CommandOutput
from simgate.commands.search_text import search_lines
from simgate.errors import InputError
from simgate.system.text import slug
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.policies.checkpoints import Checkpoint
    from simgate.report.envelope import SearchPart
    from simgate.search.tail.run import SearchRequest

_TASK_KEYS = {"task", "baseline", "episodes", "errors", "first_error", "nominal", "plausible", "tried", "unconfirmed"}


def search(
    workspace: WorkspaceFolder,
    *,
    task: str | None = None,
    checkpoint: str | None = None,
    baseline: str | None = None,
    episodes: Annotated[int, Range(1)] | None = None,
    seed: Annotated[int, Range(0)] = 0,
    engine: str | None = None,
) -> CommandOutput:
    """Look for failures among the plausible faults, parameters and their combinations, and propose each as a scenario.

    Args:
        task: The task to search. Default: each of the checkpoint's, with an equal share of the episodes.
        checkpoint: The checkpoint to run. Default: the candidate.
        baseline: The checkpoint to compare with, or `none`. Default: the baseline.
        episodes: The most episodes to run, with those that confirm and those of the baseline. Default: the setting
            `search.episodes`.
        seed: Another seed gives another search.
        engine: The engine for batched tasks: `mujoco` or `isaaclab`. Default: the one in params.yaml.
    """
    from simgate.evidence.current import current_incidents
    from simgate.identification.pins import read_pins
    from simgate.report.envelope import SearchPart
    from simgate.report.page import render_search
    from simgate.search.tail.run import search_task
    from simgate.tasks.registry import tasks_of
    from simgate.workers.pool import shared_workers
    from simgate.workspace.storage import write_atomic

    budget = episodes or workspace.settings.search.episodes
    requests = _requests(workspace, task, checkpoint, baseline, budget, seed, engine)
    fits = read_pins(workspace.robots).fits
    incidents = current_incidents(workspace)
    with shared_workers():
        searches = [search_task(workspace, request) for request in requests]

    parts = [SearchPart.of(search, tasks_of(workspace)[search.task].spec, fits, incidents) for search in searches]
    name = requests[0].candidate.name
    page_name = slug(f"{name} {task}" if task else name)[:150]
    page = workspace.state / "searches" / f"{page_name}.html"
    write_atomic(page, render_search(name, parts).encode())

    document = {
        "checkpoint": name,
        "budget": budget,
        "episodes": sum(search.episodes for search in searches),
        "failures": [failure for part in parts for failure in _failures(part)],
        "envelope": [row for part in parts for row in _envelope(part)],
        "tasks": [search.model_dump(mode="json", include=_TASK_KEYS) for search in searches],
        "page": str(page),
    }
    return CommandOutput(document, search_lines(parts, workspace.settings.gate.confidence, page))


def _requests(
    workspace: WorkspaceFolder,
    task: str | None,
    checkpoint: str | None,
    baseline: str | None,
    budget: int,
    seed: int,
    engine: str | None,
) -> "list[SearchRequest]":
    """Return a request for each task to search. Bad input is refused here, before any episode runs."""
    from simgate.evidence.lineup import choose_candidate
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.rollout.runtime import find_runtimes
    from simgate.search.tail.run import SearchRequest, divide_budget
    from simgate.tasks.registry import tasks_of
    from simgate.workspace.settings import MAX_EPISODES

    if budget > MAX_EPISODES:
        raise InputError(f"A search takes {MAX_EPISODES:,} episodes at most.")
    checkpoints = read_checkpoints(workspace)
    candidate = choose_candidate(workspace, checkpoint, checkpoints)
    asked = [candidate.for_task(task).task] if task else list(candidate.tasks)
    candidate.check_fits(workspace, asked)
    tasks = [name for name in asked if tasks_of(workspace)[name].kind != "imported"]
    if not tasks:
        raise InputError(f"The episodes of {asked[0]} are imported, so simgate cannot run others.")

    budgets = divide_budget(budget, tasks)
    baselines = {name: _baseline(workspace, baseline, candidate.for_task(name), checkpoints) for name in tasks}
    runtimes = find_runtimes(workspace, tasks, engine)
    return [
        SearchRequest(candidate.for_task(name), baselines[name], runtimes[name], budgets[name], seed) for name in tasks
    ]


def _baseline(
    workspace: WorkspaceFolder, name: str | None, candidate: "Checkpoint", checkpoints: "list[Checkpoint]"
) -> "Checkpoint | None":
    """Return the named checkpoint, or else the gate's baseline. Return None if that is the candidate itself."""
    from simgate.evidence.lineup import NO_BASELINE, baseline_of_task
    from simgate.policies.checkpoints import find_checkpoint

    if name == NO_BASELINE:
        return None
    if name:
        baseline: Checkpoint | None = find_checkpoint(name, checkpoints).for_task(candidate.task)
    else:
        baseline = baseline_of_task(workspace, candidate.task, checkpoints)
    if baseline is None or baseline.sha256 == candidate.sha256:
        return None
    baseline.check_fits(workspace, [candidate.task])
    return baseline


def _failures(part: "SearchPart") -> Iterator[dict[str, Any]]:
    for failure in part.search.failures:
        derived = {"task": part.search.task, "rate": failure.failures.value, "baseline_fails": failure.baseline_fails}
        yield failure.model_dump(mode="json") | derived


def _envelope(part: "SearchPart") -> Iterator[dict[str, Any]]:
    for line in part.lines:
        fleet = asdict(line.fleet) if line.fleet else None
        yield line.row.model_dump(mode="json") | {"task": part.search.task, "fleet": fleet}
