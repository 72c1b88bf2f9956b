"""`simgate expand`: turn incidents into proposed scenarios."""

import pkgutil
from collections.abc import Iterator
from functools import partial
from typing import Any

from simgate.commands.layout import labelled
from simgate.commands.output import CommandOutput
from simgate.system.text import count, short_list
from simgate.workspace.folder import WorkspaceFolder

_COLOURED_AS = {"identified": "pass", "consistent": "warn", "unexplained": "hold"}
_LABEL_WIDTH = 16


def expand(
    workspace: WorkspaceFolder, incidents: list[str] | None = None, *, engine: str | None = None
) -> CommandOutput:
    """Find the faults that explain incidents, and propose scenarios with those faults.

    Each result's `cause` says how far that goes: `identified` by a log, only `consistent` with the failure, or
    `unexplained`.

    Args:
        incidents: The ids of the incidents. Default: the open ones that have no scenario and no earlier search.
        engine: The engine for batched tasks: `mujoco` or `isaaclab`. Default: the one in params.yaml.
    """
    run_incidents = pkgutil.resolve_name("simgate.flows.once:run_incidents")
    groups = run_incidents(workspace, incidents or [], engine, partial(_check_input, workspace, engine))
    searches = [
        {
            "id": group.expansion.scenario,
            "reproduced": group.expansion.scenario is not None,
            **group.expansion.model_dump(mode="json", exclude={"format", "at", "scenario", "conditions"}),
            "path": workspace.label(group.path) if group.path else None,
            "plot": workspace.label(group.plot) if group.plot else None,
            "wall_s": group.wall_s,
        }
        for group in groups
    ]
    return CommandOutput({"scenarios": searches}, _summary_lines(searches, workspace))


def _check_input(workspace: WorkspaceFolder, engine: str | None) -> None:
    """Refuse bad input early. The flow would refuse it too, but only after Prefect has started."""
    from simgate.engines.catalogue import find_engine
    from simgate.scenarios.library import load_scenario_files
    from simgate.search.candidate_causes import check_plausible_tasks, plausible_causes
    from simgate.tasks.registry import tasks_of
    from simgate.tasks.zoo import ZOO

    find_engine(engine or workspace.settings.rollout.engine)
    tasks = tasks_of(workspace)
    load_scenario_files(tasks, [workspace.scenarios, workspace.proposals], needed=ZOO)
    check_plausible_tasks(tasks, workspace.settings.expand)
    for name in workspace.settings.expand.plausible:
        plausible_causes(tasks[name], workspace.settings.expand)


def _summary_lines(searches: list[dict[str, Any]], workspace: WorkspaceFolder) -> Iterator[str]:
    without_log = sum(len(search["incidents"]) for search in searches if search["cause"] and not search["fit"])
    if without_log:
        yield (
            f"No cause can be identified for {count(without_log, 'incident')} with no log of what the policy saw "
            "and did."
        )
    for search in searches:
        yield from _search_lines(search)
    if not searches:
        yield "Every open incident has a scenario, or has been searched for. Name one to search again."
    if any(search["path"] for search in searches) and not workspace.settings.expand.accept:
        yield "Review the proposals, and then run `simgate scenarios accept ID`, or with --all."
    if any(search["cause"] == "consistent" for search in searches):
        yield "A scenario that is only consistent covers a must-fix incident once you have accepted it by its id."


def _search_lines(search: dict[str, Any]) -> Iterator[str]:
    """Yield the result of the search for one group of similar incidents, under how far its cause is known."""
    incidents = search["incidents"]
    modes = ", ".join(search["modes"])
    summary = f"{count(len(incidents), 'incident')} ({modes}: {short_list(incidents, 2)})"
    if search["cause"]:
        summary += f", {search['outcome'].replace('_', ' ')}"
    label = search["cause"] or "not searched"
    status = "warn" if label == "identified" and not search["reproduced"] else _COLOURED_AS.get(label, "")
    yield labelled(label, f"{summary}. {search['reason']}", _LABEL_WIDTH, status)
    for remark in _remarks(search):
        yield labelled("", remark, _LABEL_WIDTH)


def _remarks(search: dict[str, Any]) -> Iterator[str]:
    fit = search["fit"]
    if search["cause"] == "consistent":
        replay = f" {fit['reason']}" if fit and fit["finding"] != "ambiguous" else ""
        rivals = f" It may as well be {short_list(search['rivals'])}." if search["rivals"] else ""
        others = "" if fit else " With no log, no other fault is ruled out."
        yield f"That can make this failure, but it is not shown to be the cause.{replay}{rivals}{others}"
    if search["cause"] == "unexplained":
        yield "That is a finding about the simulator, or about what counts as plausible."
    yield from search["caveats"]
    if search["path"]:
        yield search["path"]
    if search["plot"]:
        yield f"The log over the simulation: {search['plot']}"
