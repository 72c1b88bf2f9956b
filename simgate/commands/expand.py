"""What `simgate expand` does."""

import pkgutil
from collections.abc import Iterator
from functools import partial
from typing import Any

from simgate.commands.layout import hanging
from simgate.commands.output import CommandOutput
from simgate.system.text import count, some
from simgate.workspace.folder import WorkspaceFolder

_STATUSES = {"reproduced": "pass", "covered": "pass", "not_reproduced": "warn", "not_searched": "warn"}


def expand(
    workspace: WorkspaceFolder, incidents: list[str] | None = None, *, engine: str | None = None
) -> CommandOutput:
    """Find the faults that reproduce incidents, and propose scenarios for them."""

    run_incidents = pkgutil.resolve_name("simgate.flows.once:run_incidents")
    found = run_incidents(workspace, incidents or [], engine, partial(_check_input, workspace, engine))
    listed = [
        {
            "id": one.expansion.scenario,
            "reproduced": one.expansion.scenario is not None,
            **one.expansion.model_dump(mode="json", exclude={"format", "at", "scenario", "conditions"}),
            "path": one.path and workspace.label(one.path),
            "wall_s": one.wall_s,
        }
        for one in found
    ]
    return CommandOutput({"scenarios": listed}, _summary(listed, workspace))


def _check_input(workspace: WorkspaceFolder, engine: str | None) -> None:
    """The flow would refuse these too, but only after Prefect has started."""
    from simgate.engines.catalogue import find_engine
    from simgate.scenarios.library import load_files
    from simgate.search.candidate_causes import check_plausible_tasks, plausible
    from simgate.tasks.registry import tasks_of
    from simgate.tasks.zoo import ZOO

    find_engine(engine or workspace.settings.rollout.engine)
    tasks = tasks_of(workspace)
    load_files(tasks, [workspace.scenarios, workspace.proposals], needed=ZOO)
    check_plausible_tasks(tasks, workspace.settings.expand)
    for name in workspace.settings.expand.plausible:
        plausible(tasks[name], workspace.settings.expand)


def _summary(listed: list[dict[str, Any]], workspace: WorkspaceFolder) -> Iterator[str]:
    for one in listed:
        which = f"{count(len(one['incidents']), 'incident')} ({', '.join(one['modes'])}: {some(one['incidents'], 2)})"
        yield hanging(one["outcome"].replace("_", " "), f"{which}. {one['reason']}", 16, _STATUSES[one["outcome"]])
        if one["rivals"] and one["reproduced"]:
            yield hanging("", f"The evidence does not rule out {some(one['rivals'])}.", 16)
        if one["outcome"] == "not_reproduced":
            yield hanging("", "That is a finding about the simulator, or about what counts as plausible.", 16)
        if one["path"]:
            yield hanging("", one["path"], 16)
    if not listed:
        yield "Every open incident has a scenario, or has been searched for. Name one to search again."
    elif any(one["path"] for one in listed) and not workspace.settings.expand.accept:
        yield "Review the proposals, and then run `simgate scenarios accept ID`, or with --all."
