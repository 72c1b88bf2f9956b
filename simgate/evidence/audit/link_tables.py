"""The link tables of all decisions, read as one. A trace follows these, and so need not open the large tables."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import polars as pl

from simgate.evidence import links
from simgate.evidence.audit.stored_tables import scan_tables
from simgate.workspace.folder import WorkspaceFolder

Rows = list[dict[str, Any]]
Sections = dict[str, Rows]
"""Parts of a trace, each under its key in the JSON output, in the order in which they are shown."""

COUNT_COLUMNS = ("episodes", "successes", "violations")


class LinkTables:
    """The rows of each decision's links.parquet, with a further column `decision`."""

    def __init__(self, workspace: WorkspaceFolder, decision_ids: Collection[str]) -> None:
        self._decisions_by_file = {}
        for decision_id in decision_ids:
            path = workspace.decisions / decision_id / links.FILE
            if path.is_file():
                self._decisions_by_file[path] = [decision_id]
        self.missing = len(decision_ids) - len(self._decisions_by_file)
        """The number of decisions whose table is gone."""

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Every link but those to incidents. They are the bulk, so `incident_rows` reads only the ones asked for."""
        return scan_tables(self._decisions_by_file, links.LINKS, pl.col("kind") != "incident")

    def incident_rows(self, condition: pl.Expr) -> pl.DataFrame:
        """Return the links to incidents for which `condition` is true."""
        return scan_tables(self._decisions_by_file, links.LINKS, (pl.col("kind") == "incident") & condition)

    def scenario_sections(self, rows: pl.DataFrame) -> Sections:
        """Return the scenarios, hazards and episode counts for each pair of `decision` and `scenario` in `rows`."""
        pairs = rows.select("decision", "scenario").unique()
        linked = self.rows.join(pairs, on=["decision", "scenario"], maintain_order="left")
        results = linked.filter(kind="scenario")
        scenarios = results.group_by("scenario", maintain_order=True).agg(
            pl.last("task", "role", "status"), decisions=pl.len()
        )
        hazards = linked.filter(kind="hazard").select(hazard="name").unique(maintain_order=True)
        episodes = results.select("decision", "scenario", "status", *COUNT_COLUMNS, "failures")
        return {"scenarios": scenarios.to_dicts(), "hazards": hazards.to_dicts(), "episodes": episodes.to_dicts()}

    def covered_incidents(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the `id` and `scenario` of each incident that a pair of `decision` and `scenario` in `rows` covers."""
        pairs = rows.select("decision", "scenario").drop_nulls().unique()
        in_scenarios = self.incident_rows(pl.col("scenario").is_in(pairs["scenario"].unique().implode()))
        covered = in_scenarios.join(pairs, on=["decision", "scenario"])
        return covered.select(id="name", scenario="scenario").unique().sort("id", "scenario")
