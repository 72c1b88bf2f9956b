"""Build the current incidents and suite, and look up items in them, for commands that work outside the pipeline."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from simgate.errors import InputError, suggest
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.lineup import baseline_name
from simgate.fleet.store import FleetStore
from simgate.fleet.triage.view import triaged_incidents
from simgate.identification.pins import fleet_range, read_pins
from simgate.scenarios.expansions import read_expansions, read_search_proposals
from simgate.scenarios.hazards import read_hazard_register
from simgate.scenarios.library import load_library
from simgate.scenarios.mild_faults import read_declared_causes
from simgate.scenarios.suite import Suite, SuiteEntry, build_suite
from simgate.system.text import short_list
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder

_SHORTEST_ID_PREFIX = 4


def current_incidents(workspace: WorkspaceFolder, store: FleetStore | None = None) -> pl.DataFrame:
    """Return the table of ingested incidents, triaged by the current rules."""
    store = store or FleetStore(workspace.fleet)
    return triaged_incidents(workspace, store, baseline_name(workspace))


def current_suite(
    workspace: WorkspaceFolder,
    tasks: Sequence[str] = (),
    incidents: pl.DataFrame | None = None,
    with_search_proposals: bool = False,
) -> Suite:
    """Build the suite as a run would, from the incidents on record.

    Without `tasks`, it is for every task that has a scenario, or else for the first known task. No run has the
    proposals of a search, so `with_search_proposals` is for a command that lists scenarios or is given their names.
    """
    library = load_library(workspace, tasks)
    registry = tasks_of(workspace)
    specs = registry.specs
    if incidents is None:
        incidents = current_incidents(workspace)
    suite_tasks = tasks or sorted({scenario.task for scenario in library})
    if not suite_tasks:
        suite_tasks = list(registry)[:1]
    expansions = read_expansions(workspace, tasks)
    if with_search_proposals:
        proposals = (*expansions.proposals, *read_search_proposals(workspace, tasks))
        expansions = expansions.model_copy(update={"proposals": proposals})
    return build_suite(
        specs,
        library,
        incidents,
        suite_tasks,
        PastDecisions(workspace).promoted_conditions(),
        workspace.settings.suite,
        partial(fleet_range, read_pins(workspace.robots)),
        expansions,
        read_hazard_register(workspace).hazards,
        workspace.settings.cell.keep_out.values(),
        partial(read_declared_causes, workspace),
    )


def suite_of_every_incident(workspace: WorkspaceFolder, incidents: pl.DataFrame) -> Suite:
    """Build the suite for display, in which each open incident has a scenario or a reason for having none.

    It also has the proposals of searches, and the provisional scenarios of tasks that have no scenario in the library.
    """
    suite = current_suite(workspace, incidents=incidents, with_search_proposals=True)
    listed = {incident for entry in suite.entries for incident in entry.covered_incidents}
    listed.update(incident for group in suite.uncovered for incident in group.incidents)
    unlisted = incidents.filter(pl.col("closed").is_null(), ~pl.col("id").is_in(listed))

    entries = list(suite.entries)
    uncovered = list(suite.uncovered)
    for task in unlisted["task"].drop_nulls().unique().sort():
        of_task = current_suite(workspace, [task], unlisted.filter(task=task))
        entries += [entry for entry in of_task.entries if entry.origin == "provisional"]
        uncovered += of_task.uncovered
    return suite.model_copy(update={"entries": tuple(entries), "uncovered": tuple(uncovered)})


def find_entries(suite: Suite, tasks: Sequence[str], names: Sequence[str]) -> list[SuiteEntry]:
    """Return the entries of `tasks` with these scenario ids, each once. Raise InputError for an unknown id.

    The id of a scenario of many tasks stands for all of them.
    """
    entries = [entry for entry in suite.entries if entry.scenario.task in tasks]
    selected = {}
    for name in names:
        matches = [entry for entry in entries if name in (entry.scenario.id, entry.scenario.shared_id)]
        if not matches:
            ids = {entry.scenario.id if "." in name else entry.scenario.shared_id for entry in entries}
            raise InputError(f"The task {short_list(list(tasks))} has no scenario '{name}'. {suggest(name, ids)}")
        selected.update({entry.scenario.id: entry for entry in matches})
    return list(selected.values())


def find_entry(suite: Suite, tasks: Sequence[str], name: str) -> SuiteEntry:
    """Return the one entry of `tasks` with this scenario id. Raise InputError if it stands for several."""
    entries = find_entries(suite, tasks, [name])
    matches = [entry for entry in entries if entry.scenario.id == name] or entries
    if len(matches) > 1:
        ids = short_list([entry.scenario.id for entry in matches], limit=3)
        raise InputError(f"The scenario {name} applies to {len(matches)} tasks. Name one of {ids}.")
    return matches[0]


def find_incidents(incidents: pl.DataFrame, names: Sequence[str]) -> list[dict[str, Any]]:
    """Return the rows of the named incidents, each once. A name is an id, the start of an id, or the fleet's `ref`."""
    rows_by_id = {}
    for name in names:
        row = _find_incident(incidents, name)
        rows_by_id[row["id"]] = row
    return list(rows_by_id.values())


def _find_incident(incidents: pl.DataFrame, name: str) -> dict[str, Any]:
    matches = incidents.filter((pl.col("id") == name) | (pl.col("ref") == name))
    prefix = name.removeprefix("inc-")
    if matches.is_empty() and len(prefix) >= _SHORTEST_ID_PREFIX:
        matches = incidents.filter(pl.col("id").str.starts_with(f"inc-{prefix}"))
    if matches.is_empty():
        raise InputError(f"There is no incident '{name}'. `simgate incidents list` shows them.")
    if len(matches) > 1:
        ids = short_list(matches["id"].to_list())
        raise InputError(f"'{name}' fits {len(matches):,} incidents: {ids}. Name one.")
    return matches.row(0, named=True)
