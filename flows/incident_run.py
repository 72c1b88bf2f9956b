"""The steps of the incident flow: take in what is new, group it, and search for a scenario for each group."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from simgate.evidence.standing import current_incidents, current_suite, find_incidents
from simgate.fleet.ingest import take_in
from simgate.fleet.mapping import MappingRules
from simgate.policies.checkpoints import read_checkpoints
from simgate.rollout.runtime import find_runtimes
from simgate.scenarios.expansions import Expansion, keep
from simgate.search.groups import IncidentGroup, Unsearchable, group_incidents
from simgate.search.runner import SearchRunner
from simgate.system.terminal import note, underway
from simgate.system.text import count
from simgate.tasks.registry import tasks_of
from simgate.workers.pool import kept_workers
from simgate.workspace.folder import WorkspaceFolder


@dataclass(frozen=True)
class ExpandedGroup:
    expansion: Expansion
    path: Path | None = None
    """Of a new scenario."""
    wall_s: float = 0.0


class IncidentRun:
    """It searches for the named incidents. With no names, it takes the open ones that have no scenario or finding."""

    def __init__(self, workspace: WorkspaceFolder, names: Sequence[str], engine: str | None) -> None:
        self._workspace = workspace
        self._names = names
        self._engine = engine
        self._groups: list[IncidentGroup] = []
        self._unsearchable: list[Unsearchable] = []
        self._benches: dict[tuple[str, str], SearchRunner] = {}
        self._searched: list[ExpandedGroup] = []

    def group(self) -> list[str]:
        with underway("ingest"):
            self._groups, self._unsearchable = self._group_incidents()
        tasks = sorted({group.checkpoint.task for group in self._groups})
        runtimes = find_runtimes(self._workspace, tasks, self._engine)
        for checkpoint in (group.checkpoint for group in self._groups):
            bench = SearchRunner(self._workspace, runtimes[checkpoint.task], checkpoint)
            self._benches.setdefault((checkpoint.sha256, checkpoint.task), bench)
        return [_label(group) for group in self._groups]

    def reproduce(self, group: int) -> list[str]:
        from simgate.search.expansion import Expander

        alike = self._groups[group]
        checkpoint = alike.checkpoint
        checkpoint.check_fits(self._workspace)
        note(f"Searching for {_label(alike)}")
        sentences = []
        started = time.monotonic()
        with underway("search"):
            entries = current_suite(self._workspace, [checkpoint.task]).entries
            for finding in Expander(self._benches[checkpoint.sha256, checkpoint.task], alike, entries):
                path = keep(self._workspace, finding.expansion, finding.scenarios)
                self._searched.append(ExpandedGroup(finding.expansion, path, time.monotonic() - started))
                sentences.append(f"{finding.expansion.outcome}: {finding.expansion.reason}")
                started = time.monotonic()
        return sentences

    def results(self) -> list[ExpandedGroup]:
        """The incidents that cannot be searched for are not stored: a later label or checkpoint may change that."""
        now = datetime.now(UTC)
        skipped = [
            Expansion(at=now, incidents=left.incidents, modes=(left.mode,), outcome="not_searched", reason=left.reason)
            for left in self._unsearchable
        ]
        return [*self._searched, *map(ExpandedGroup, skipped)]

    def _group_incidents(self) -> tuple[list[IncidentGroup], list[Unsearchable]]:
        workspace = self._workspace
        checkpoints = read_checkpoints(workspace)
        mappings = MappingRules(workspace.mappings)
        taken = take_in(workspace, [workspace.inbox], mappings.for_file, checkpoints, retry=False)
        for refusal in taken.refused:
            note(f"Not read: {refusal.source}: {refusal.reason}")
        incidents = current_incidents(workspace, taken.store)
        if self._names:
            named = [row["id"] for row in find_incidents(incidents, self._names)]
            return group_incidents(incidents, named, checkpoints, tasks_of(workspace))
        suite = current_suite(workspace, incidents=incidents)
        done = {name for entry in suite.entries if entry.origin != "provisional" for name in entry.stands_for}
        for finding in suite.findings:
            if finding.outcome == "not_reproduced":
                done.update(finding.incidents)
        still_open = set(incidents.filter(incidents["closed"].is_null())["id"])
        return group_incidents(incidents, still_open - done, checkpoints, tasks_of(workspace))


def _label(group: IncidentGroup) -> str:
    return f"{count(len(group.cases), 'incident')} of {group.checkpoint.name}: {', '.join(group.modes)}"


@contextmanager
def incident_run(
    workspace: WorkspaceFolder, names: Sequence[str] = (), engine: str | None = None
) -> Iterator[IncidentRun]:
    """Wait for the workspace, and yield the steps."""
    with workspace.lock("run"), kept_workers():
        yield IncidentRun(workspace, names, engine)
