"""The incidents and the suite as they stand, for commands that work outside the pipeline."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from simgate.errors import InputError, suggest
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.lineup import baseline_name
from simgate.fleet.store import FleetStore
from simgate.fleet.triage.view import standing_incidents
from simgate.identification.pins import fleet_range, read_pins
from simgate.scenarios.expansions import read_growth
from simgate.scenarios.hazards import read_register
from simgate.scenarios.library import load_library
from simgate.scenarios.suite import Suite, SuiteEntry, build_suite
from simgate.system.text import some
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder


def current_incidents(workspace: WorkspaceFolder, store: FleetStore | None = None) -> pl.DataFrame:
    return standing_incidents(workspace, store or FleetStore(workspace.fleet), baseline_name(workspace))


def current_suite(
    workspace: WorkspaceFolder, tasks: Sequence[str] = (), incidents: pl.DataFrame | None = None
) -> Suite:
    """As a run would build it from the incidents on record. By default it is for every task that has a scenario."""
    library = load_library(workspace, tasks)
    return build_suite(
        tasks_of(workspace).specs,
        library,
        current_incidents(workspace) if incidents is None else incidents,
        tasks or sorted({scenario.task for scenario in library}) or list(tasks_of(workspace))[:1],
        PastDecisions(workspace).earned(),
        workspace.settings.suite,
        partial(fleet_range, read_pins(workspace.robots)),
        read_growth(workspace, tasks),
        read_register(workspace).hazards,
        workspace.settings.cell.keep_out.values(),
    )


def find_entries(suite: Suite, tasks: Sequence[str], names: Sequence[str]) -> list[SuiteEntry]:
    entries = {entry.scenario.id: entry for entry in suite.entries if entry.scenario.task in tasks}
    if unknown := [name for name in names if name not in entries]:
        raise InputError(f"The task {some(list(tasks))} has no scenario '{unknown[0]}'. {suggest(unknown[0], entries)}")
    return [entries[name] for name in dict.fromkeys(names)]


def find_incidents(incidents: pl.DataFrame, names: Sequence[str]) -> list[dict[str, Any]]:
    rows = {}
    for name in names:
        found = incidents.filter((pl.col("id") == name) | (pl.col("ref") == name))
        if found.is_empty() and len(start := name.removeprefix("inc-")) >= 4:
            found = incidents.filter(pl.col("id").str.starts_with(f"inc-{start}"))
        if found.is_empty():
            raise InputError(f"There is no incident '{name}'. `simgate incidents list` shows them.")
        if len(found) > 1:
            raise InputError(f"'{name}' fits {len(found):,} incidents: {some(found['id'].to_list())}. Name one.")
        rows[found["id"][0]] = found.row(0, named=True)
    return list(rows.values())
