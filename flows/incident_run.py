"""The steps of the incident flow: ingest what is new, group the incidents, and search for a scenario for each group."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from simgate.evidence.current import current_incidents, current_suite, find_incidents
from simgate.fleet.ingest import ingest_files
from simgate.fleet.mapping import MappingRules
from simgate.policies.checkpoints import read_checkpoints
from simgate.rollout.runtime import find_runtimes
from simgate.scenarios.expansions import Expansion, SavedFiles, save_expansion
from simgate.search.groups import IncidentGroup, Unsearchable, group_incidents
from simgate.search.runner import SearchRunner
from simgate.system.terminal import note, underway
from simgate.system.text import count
from simgate.tasks.registry import tasks_of
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.search.expansion import ExpansionResult


@dataclass(frozen=True)
class ExpandedGroup:
    """What the search made of one group of incidents."""

    expansion: Expansion
    path: Path | None = None
    """The file of the new scenario, if there is one."""
    plot: Path | None = None
    """The file in which a log is drawn over the simulation, if there is one."""
    wall_s: float = 0.0


class IncidentRun:
    """Does the steps that the incident flow asks for. `IncidentSteps` describes each.

    It searches for the named incidents. With no names, it takes the open ones that have no scenario or finding.
    """

    def __init__(self, workspace: WorkspaceFolder, names: Sequence[str], engine: str | None) -> None:
        self._workspace = workspace
        self._names = names
        self._engine = engine
        self._groups: list[IncidentGroup] = []
        self._unsearchable: list[Unsearchable] = []
        self._runners: dict[tuple[str, str], SearchRunner] = {}
        self._searched: list[ExpandedGroup] = []

    def group(self) -> list[str]:
        with underway("ingest"):
            self._groups, self._unsearchable = self._group_incidents()
        tasks = sorted({group.checkpoint.task for group in self._groups})
        runtimes = find_runtimes(self._workspace, tasks, self._engine)
        for group in self._groups:
            checkpoint = group.checkpoint
            runner = SearchRunner(self._workspace, runtimes[checkpoint.task], checkpoint)
            self._runners.setdefault((checkpoint.sha256, checkpoint.task), runner)
        return [_label(group) for group in self._groups]

    def reproduce(self, group: int) -> list[str]:
        from simgate.search.expansion import Expander

        incidents = self._groups[group]
        checkpoint = incidents.checkpoint
        checkpoint.check_fits(self._workspace)
        lack_of_logs = "" if incidents.has_logs else ". There is no log, so no cause can be identified"
        note(f"Searching for {_label(incidents)}{lack_of_logs}")
        sentences = []
        started = time.monotonic()
        with underway("search"):
            entries = current_suite(self._workspace, [checkpoint.task]).entries
            runner = self._runners[checkpoint.sha256, checkpoint.task]
            expander = Expander(runner, incidents, entries, on_progress=lambda line: note(f"  {line}"))
            for result in expander.expand(expander.diagnose()):
                expansion = result.expansion
                files = self._save(result)
                self._searched.append(ExpandedGroup(expansion, files.scenario, files.plot, time.monotonic() - started))
                sentences.append(f"{expansion.cause or expansion.outcome}: {expansion.reason}")
                started = time.monotonic()
        return sentences

    def _save(self, result: "ExpansionResult") -> SavedFiles:
        if result.expansion.outcome == "not_searched":
            return SavedFiles()
        plot = None
        if result.overlay:
            from simgate.report.log_plot import draw_log

            plot = draw_log(result.overlay, result.expansion)
        return save_expansion(self._workspace, result.expansion, result.scenarios, plot)

    def results(self) -> list[ExpandedGroup]:
        """Return what became of each group, and then the incidents that cannot be searched for.

        Those are not stored, since a later label or checkpoint may make them searchable.
        """
        now = datetime.now(UTC)
        results = list(self._searched)
        for skipped in self._unsearchable:
            expansion = Expansion(
                at=now,
                incidents=skipped.incidents,
                modes=(skipped.mode,),
                outcome="not_searched",
                reason=skipped.reason,
            )
            results.append(ExpandedGroup(expansion))
        return results

    def _group_incidents(self) -> tuple[list[IncidentGroup], list[Unsearchable]]:
        workspace = self._workspace
        checkpoints = read_checkpoints(workspace)
        mappings = MappingRules(workspace.mappings)
        ingested = ingest_files(workspace, [workspace.inbox], mappings.for_file, checkpoints, retry=False)
        for refusal in ingested.refused:
            note(f"Not read: {refusal.source}: {refusal.reason}")
        incidents = current_incidents(workspace, ingested.store)
        if self._names:
            named = [row["id"] for row in find_incidents(incidents, self._names)]
            return group_incidents(incidents, named, checkpoints, tasks_of(workspace))
        suite = current_suite(workspace, incidents=incidents)
        done: set[str] = set()
        for entry in suite.entries:
            if entry.origin != "provisional":
                done.update(entry.covered_incidents)
        for finding in suite.findings:
            if finding.outcome == "not_reproduced":
                done.update(finding.incidents)
        still_open = set(incidents.filter(incidents["closed"].is_null())["id"])
        return group_incidents(incidents, still_open - done, checkpoints, tasks_of(workspace))


def _label(group: IncidentGroup) -> str:
    incidents = count(len(group.incidents), "incident")
    modes = ", ".join(group.modes)
    return f"{incidents} of {group.checkpoint.name}: {modes}"


@contextmanager
def incident_run(
    workspace: WorkspaceFolder, names: Sequence[str] = (), engine: str | None = None
) -> Iterator[IncidentRun]:
    """Wait for the workspace, and yield the steps."""
    with workspace.lock("run"), shared_workers():
        yield IncidentRun(workspace, names, engine)
