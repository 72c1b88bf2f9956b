"""Run a restored decision's episodes again, as far as the installed release still runs them as they ran then."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import polars as pl

from simgate.errors import InputError
from simgate.evidence.audit.comparison import EXACT, ROUNDED, STATISTICAL
from simgate.faults.variants import OTHER_ENGINE
from simgate.gate.allocation import groups_that_run_together
from simgate.gate.episodes import run_gate_episodes
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.behaviour import episode_versions
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runner import EpisodeRequest, OnProgress, roll_out
from simgate.rollout.runtime import Runtime, find_runtime
from simgate.rollout.table import EPISODES
from simgate.scenarios.draws import PROBE
from simgate.scenarios.suite import Suite
from simgate.system.terminal import episode_bar
from simgate.system.text import short_list
from simgate.tasks.registry import tasks_of
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import safe_restore_path

_OTHER_ENGINE_PROBE = f"{PROBE}/{OTHER_ENGINE}"
"""The `use` of the episodes that ran on a second engine."""


class EpisodeRerun:
    """One rerun of the episodes in a restored workspace. Call `run` once, and then read the attributes.

    `runtimes` are the decision's, by task. `upgraded_parts` are the parts of simgate whose version has changed since.
    An episode that used such a part is not run again, and nor is an imported one.
    """

    def __init__(
        self, scratch: WorkspaceFolder, runtimes: Mapping[str, Runtime], upgraded_parts: Collection[str]
    ) -> None:
        self._scratch = scratch
        self._runtimes = runtimes
        self._upgraded_parts = set(upgraded_parts)
        self._stored_tasks: set[str] = set()  # The tasks of which no episode can be run again.
        self._new_tables = [EPISODES.of()]
        self.stored = EPISODES.read(scratch.results.episodes)
        self.notes: list[str] = []
        self.repeats = pl.lit(STATISTICAL)
        """An expression over a table of episodes, which says how closely each must repeat."""

    @property
    def new_episodes(self) -> pl.DataFrame:
        """The episodes that were really run again."""
        return pl.concat(self._new_tables)

    def run(self) -> pl.DataFrame:
        """Run the episodes again and return them all, with the stored ones in place of those that could not be run."""
        settings = self._scratch.settings.gate
        suite = Suite.read(self._scratch.results.suite)
        lineups = [_with_restored_folders(lineup) for lineup in Lineups.read(self._scratch.results.lineup).tasks]
        tasks_of(self._scratch).open_all(lineup.task for lineup in lineups)
        runtimes = {lineup.task: self._prepare_task(lineup) for lineup in lineups}
        engines = dict.fromkeys(runtime.engine for runtime in runtimes.values())

        # The episodes are asked for just as the pipeline does, with its early stopping and its probes.
        tables = {}
        with shared_workers(), episode_bar(", ".join(engines)) as show_progress:
            run_requests = partial(self._run_requests, show_progress)
            for group in groups_that_run_together(suite, lineups, settings):
                tables.update(run_gate_episodes(suite, group, runtimes, settings, run_requests))

        for task, runtime in runtimes.items():
            if task in self._stored_tasks:
                tables[task] = self.stored.filter(task=task)
            elif not runtime.other:
                tables[task] = pl.concat([tables[task], self.stored.filter(task=task, use=_OTHER_ENGINE_PROBE)])
        return pl.concat(tables[task] for task in runtimes)

    def _prepare_task(self, lineup: Lineup) -> Runtime:
        """Note what of the task cannot be run again, and return the runtime for the rest."""
        task = lineup.task
        recorded = self._runtimes[task]
        runtime = recorded.with_facts(task, tasks_of(self._scratch).specs)
        if recorded.engine == IMPORTED:
            self.notes.append(f"The episodes of {task} were imported, so they cannot be run again.")
        if recorded.engine == IMPORTED or self._is_upgraded(task, recorded, faults=()):
            self._stored_tasks.add(task)
            return runtime

        self._set_expected_closeness(lineup, recorded)
        if runtime.other and not self._is_installed(task, runtime.other):
            self.notes.append(f"{runtime.other.engine} is not installed, so its probe was not run again.")
            return runtime.model_copy(update={"other": None})
        return runtime

    def _run_requests(
        self, show_progress: OnProgress, task: str, runtime: Runtime, requests: Sequence[EpisodeRequest]
    ) -> pl.DataFrame:
        """Run the requests that can be run, and answer the others with the stored episodes."""
        if runtime.engine == IMPORTED:
            return self.stored.filter(task=task)  # They are all asked for in the first round.
        outdated = [
            request
            for request in requests
            if task in self._stored_tasks or self._is_upgraded(task, runtime, _fault_names(request))
        ]
        runnable = [request for request in requests if request not in outdated]
        tables = [EPISODES.of(), *(self._stored_episodes_of(request) for request in outdated)]
        if runnable:
            new = roll_out(self._scratch, runnable, runtime, self._scratch.settings.rollout, show_progress).episodes
            self._new_tables.append(new)
            tables.insert(0, new)
        return pl.concat(tables)

    def _is_upgraded(self, task: str, runtime: Runtime, faults: Collection[str]) -> bool:
        """Return whether an upgrade has changed how episodes with this task, engine and faults run."""
        used_parts = episode_versions([task], [runtime.engine], faults)
        return not self._upgraded_parts.isdisjoint(used_parts)

    def _stored_episodes_of(self, request: EpisodeRequest) -> pl.DataFrame:
        return self.stored.filter(
            pl.col("index").is_between(request.first, request.count, closed="left"),
            scenario=request.scenario.id,
            checkpoint_sha256=request.checkpoint.sha256,
            use=request.use,
        )

    def _set_expected_closeness(self, lineup: Lineup, recorded: Runtime) -> None:
        """Extend `repeats` for one task. Its episodes must repeat exactly only if the runtime is still the same."""
        task = lineup.task
        try:
            current = self._current_runtime(task, recorded)
        except InputError as error:
            raise InputError(f"{error} With --no-rerun, the stored episodes are judged without it.") from error

        changes = _runtime_changes(recorded, current)
        if changes:
            self.notes.append(
                f"Here {task} runs with another {short_list(changes)}, so its episodes need agree only statistically."
            )
            return

        repeatable = [
            checkpoint.sha256 for checkpoint in lineup.distinct() if recorded.repeats_with(checkpoint) == "exact"
        ]
        must_repeat = pl.col("checkpoint_sha256").is_in(repeatable) & (pl.col("use") != _OTHER_ENGINE_PROBE)
        closeness = EXACT if recorded.ran_on(current.processor) else ROUNDED
        self.repeats = pl.when(must_repeat, task=task).then(pl.lit(closeness)).otherwise(self.repeats)

    def _current_runtime(self, task: str, recorded: Runtime) -> Runtime:
        is_batched = tasks_of(self._scratch)[task].source.is_batched
        return find_runtime(self._scratch, task, recorded.engine if is_batched else None)

    def _is_installed(self, task: str, recorded: Runtime) -> bool:
        try:
            self._current_runtime(task, recorded)
        except InputError:
            return False
        return True


def _runtime_changes(recorded: Runtime, current: Runtime) -> list[str]:
    """Name what differs, each in words that follow "another"."""
    changes = [f"{name} (it was {recorded.versions[name]})" for name in current.changed_packages(recorded)]
    if current.device != recorded.device:
        changes.append("device")
    if current.task_sha256 != recorded.task_sha256:
        changes.append("build of the task's code or of a package that it imports")
    return changes


def _fault_names(request: EpisodeRequest) -> list[str]:
    return [fault.name for fault in request.scenario.fault_specs]


def _with_restored_folders(lineup: Lineup) -> Lineup:
    """Point each of a lineup's checkpoints at the folder into which it was restored."""
    data = lineup.model_dump()
    for checkpoint in (data["candidate"], data["baseline"], *data["checkpoints"]):
        if checkpoint:
            checkpoint["folder"] = safe_restore_path(checkpoint["folder"])
    return Lineup.model_validate(data)
