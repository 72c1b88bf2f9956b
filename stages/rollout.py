"""Run each scenario until it is decided."""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from simgate.gate.allocation import groups_that_run_together
from simgate.gate.checks.idle import run_idle_episodes
from simgate.gate.episodes import run_gate_episodes
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.imported import IMPORTED
from simgate.rollout.keys import context_key
from simgate.rollout.lanes import TaskProgress, task_lanes
from simgate.rollout.runner import EpisodeRequest, OnProgress, roll_out
from simgate.rollout.runtime import Runtime, Runtimes
from simgate.rollout.store import EpisodeStore
from simgate.rollout.table import EPISODES
from simgate.rollout.trajectories import TrajectoryStore
from simgate.scenarios.suite import Suite
from simgate.system.terminal import episode_bar, note
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    """Run each task's episodes, and write episodes.parquet and idle.parquet."""
    results = workspace.results
    settings = workspace.settings
    suite = Suite.read(results.suite)
    runtimes = Runtimes.read(results.runtime).tasks
    lineups = Lineups.read(results.lineup).tasks
    engines = dict.fromkeys(runtime.engine for runtime in runtimes.values())

    lineups_by_task = {lineup.task: lineup for lineup in lineups}
    checkpoints = [checkpoint for lineup in lineups for checkpoint in lineup.distinct()]

    tables = {}
    idle_tables = {}
    lanes = task_lanes(workspace, runtimes, checkpoints, settings.rollout)
    with lanes as for_each_task, episode_bar(", ".join(engines)) as show_progress:
        runner = _Runner(workspace, show_progress)

        def run_idle(task: str) -> None:
            run_requests = partial(runner.run_idle, runtimes[task])
            idle_tables[task] = run_idle_episodes(suite, lineups_by_task[task], run_requests)

        for group in groups_that_run_together(suite, lineups, settings.gate):
            # The gate decides which episodes it needs, a round at a time, and calls back to have them run.
            tables.update(run_gate_episodes(suite, group, runtimes, settings.gate, runner.run, for_each_task))
            for_each_task(run_idle, [lineup.task for lineup in group])

    episodes = pl.concat(tables[lineup.task] for lineup in lineups)
    EPISODES.write(episodes, results.episodes)
    EPISODES.write(pl.concat(idle_tables[lineup.task] for lineup in lineups), results.idle)
    _trim_stores(workspace, lineups, runtimes)
    note(_summary_line(episodes, runtimes, runner.episodes_run))


class _Runner:
    """Runs each round of requests, and counts the episodes of all rounds on one progress bar."""

    def __init__(self, workspace: WorkspaceFolder, show_progress: OnProgress) -> None:
        self._workspace = workspace
        self._settings = workspace.settings.rollout
        self._progress = TaskProgress(show_progress)

    @property
    def episodes_run(self) -> int:
        return self._progress.done

    def run(self, task: str, runtime: Runtime, requests: Sequence[EpisodeRequest]) -> pl.DataFrame:
        return roll_out(self._workspace, requests, runtime, self._settings, self._progress.of_next_call()).episodes

    def run_idle(self, runtime: Runtime, requests: Sequence[EpisodeRequest]) -> pl.DataFrame:
        """Run episodes in which the robot does nothing. They are not counted, and leave no trajectories."""
        untraced = self._settings.model_copy(update={"trajectories": False})
        return roll_out(self._workspace, requests, runtime, untraced).episodes


def _trim_stores(workspace: WorkspaceFolder, lineups: Sequence[Lineup], runtimes: Mapping[str, Runtime]) -> None:
    """Fit the episode store in `rollout.store_gb`, sparing this run's episodes, and the trajectories in the rest."""
    needed_contexts = set()
    for lineup in lineups:
        for checkpoint in lineup.distinct():
            needed_contexts.add(context_key(runtimes[lineup.task], checkpoint))
    max_bytes = workspace.settings.rollout.store_gb * 1e9
    episode_bytes = EpisodeStore(workspace.episodes).trim(max_bytes, needed_contexts)
    TrajectoryStore(workspace.trajectories).trim(max_bytes - episode_bytes)


def _summary_line(episodes: pl.DataFrame, runtimes: Mapping[str, Runtime], episodes_run: int) -> str:
    """Say how many of the episodes were run, how many came from the store, and how many were imported."""
    imported_tasks = [task for task, runtime in runtimes.items() if runtime.engine == IMPORTED]
    imported = episodes.filter(pl.col("task").is_in(imported_tasks))["key"].n_unique()
    from_store = max(episodes["key"].n_unique() - imported - episodes_run, 0)
    line = f"  {count(episodes_run, 'episode')} run, {from_store:,} from the store"
    if imported:
        line += f", {imported:,} imported"
    return line
