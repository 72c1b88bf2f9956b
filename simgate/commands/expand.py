"""`simgate expand`: turn incidents into proposed scenarios."""

import pkgutil
from collections.abc import Iterator
from functools import partial
from typing import Any

from simgate.commands.layout import labelled
from simgate.commands.output import CommandOutput
from simgate.system.text import count, short_list
from simgate.workspace.folder import WorkspaceFolder

_COLOURED_AS = {"reproduced": "pass", "covered": "pass", "not_reproduced": "warn", "not_searched": "warn"}
_LABEL_WIDTH = 16


def expand(
    workspace: WorkspaceFolder, incidents: list[str] | None = None, *, engine: str | None = None
) -> CommandOutput:
    """Search in simulation for the faults that reproduce incidents, and propose scenarios with those faults.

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
    for search in searches:
        yield from _search_lines(search)
    if not searches:
        yield "Every open incident has a scenario, or has been searched for. Name one to search again."
    elif any(search["path"] for search in searches) and not workspace.settings.expand.accept:
        yield "Review the proposals, and then run `simgate scenarios accept ID`, or with --all."


def _search_lines(search: dict[str, Any]) -> Iterator[str]:
    """Yield the result of the search for one group of similar incidents."""
    outcome = search["outcome"]
    incidents = search["incidents"]
    modes = ", ".join(search["modes"])
    summary = f"{count(len(incidents), 'incident')} ({modes}: {short_list(incidents, 2)}). {search['reason']}"
    yield labelled(outcome.replace("_", " "), summary, _LABEL_WIDTH, _COLOURED_AS[outcome])
    if search["rivals"] and search["reproduced"]:
        yield labelled("", f"The evidence does not rule out {short_list(search['rivals'])}.", _LABEL_WIDTH)
    if outcome == "not_reproduced":
        yield labelled("", "That is a finding about the simulator, or about what counts as plausible.", _LABEL_WIDTH)
    if search["path"]:
        yield labelled("", search["path"], _LABEL_WIDTH)
