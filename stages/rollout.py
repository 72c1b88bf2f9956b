"""Run each scenario until it is decided."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from simgate.gate.checks.idle import idle_episodes
from simgate.gate.episodes import all_episodes
from simgate.policies.lineup import Lineups
from simgate.rollout.imported import IMPORTED
from simgate.rollout.keys import context_key
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import Runtime, Runtimes
from simgate.rollout.store import EpisodeStore
from simgate.rollout.table import EPISODES
from simgate.rollout.trajectories import TrajectoryStore
from simgate.scenarios.suite import Suite
from simgate.system.terminal import episode_bar, note
from simgate.system.text import count
from simgate.workers.pool import kept_workers
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    results, settings = workspace.results, workspace.settings
    suite, runtimes, ran = Suite.read(results.suite), Runtimes.read(results.runtime).tasks, 0
    with kept_workers(), episode_bar(", ".join({runtime.engine: None for runtime in runtimes.values()})) as show:

        def look(runtime: Runtime, orders: Sequence[EpisodeRequest]) -> pl.DataFrame:
            nonlocal ran
            rollout = roll_out(workspace, orders, runtime, settings.rollout, lambda n, of: show(ran + n, ran + of))
            ran += rollout.ran
            return rollout.episodes

        def run_idle(runtime: Runtime, orders: Sequence[EpisodeRequest]) -> pl.DataFrame:
            untraced = settings.rollout.model_copy(update={"trajectories": False})
            return roll_out(workspace, orders, runtime, untraced).episodes

        lineups = Lineups.read(results.lineup).tasks
        tables, idle_tables = [], []
        for lineup in lineups:
            runtime = runtimes[lineup.task]
            tables.append(all_episodes(suite, lineup, runtime, settings.gate, look))
            idle_tables.append(idle_episodes(suite, lineup, partial(run_idle, runtime)))
    episodes = pl.concat(tables)
    EPISODES.write(episodes, results.episodes)
    EPISODES.write(pl.concat(idle_tables), results.idle)
    needed = {context_key(runtimes[one.task], checkpoint) for one in lineups for checkpoint in one.distinct()}
    most_bytes = settings.rollout.store_gb * 1e9
    TrajectoryStore(workspace.trajectories).trim(most_bytes - EpisodeStore(workspace.episodes).trim(most_bytes, needed))
    imported = episodes.filter(pl.col("task").is_in([task for task, one in runtimes.items() if one.engine == IMPORTED]))
    stored, given = episodes["key"].n_unique() - imported["key"].n_unique() - ran, imported["key"].n_unique()
    note(f"  {count(ran, 'episode')} run, {max(stored, 0):,} from the store{f', {given:,} imported' * bool(given)}")
