"""Run each scenario until it is decided."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from simgate.faults.variants import OTHER_ENGINE
from simgate.gate.campaign import run_campaign
from simgate.gate.probes import probe_orders
from simgate.gate.starts import paired_orders
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.episodes import EPISODES
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runner import Order, correlation_orders, roll_out
from simgate.rollout.runtime import Runtime, Runtimes
from simgate.scenarios.suite import Suite
from simgate.terminal import episode_bar, note
from simgate.text import count
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results, settings = workspace.results, workspace.settings
    suite, runtimes, ran = Suite.read(results.suite), Runtimes.read(results.runtime).tasks, 0
    with episode_bar(", ".join({runtime.engine: None for runtime in runtimes.values()})) as show:

        def look(runtime: Runtime, orders: Sequence[Order]) -> pl.DataFrame:
            nonlocal ran
            rollout = roll_out(workspace, orders, runtime, settings.rollout, lambda n, of: show(ran + n, ran + of))
            ran += rollout.ran
            return rollout.episodes

        def campaign(lineup: Lineup) -> Iterator[pl.DataFrame]:
            runtime = runtimes[lineup.task]
            probes = probe_orders(suite, lineup, runtime, settings.gate)
            fixed = [*correlation_orders(suite, lineup), *paired_orders(suite, lineup, settings.gate.trials)]
            fixed += (order for order in probes if order.variant != OTHER_ENGINE)
            yield run_campaign(suite, lineup, settings.gate, partial(look, runtime), fixed)
            if runtime.other:
                yield look(runtime.other, [order for order in probes if order.variant == OTHER_ENGINE])

        episodes = pl.concat(table for lineup in Lineups.read(results.lineup).tasks for table in campaign(lineup))
    EPISODES.write(episodes, results.episodes)
    imported = episodes.filter(pl.col("task").is_in([task for task, one in runtimes.items() if one.engine == IMPORTED]))
    stored, given = episodes["key"].n_unique() - imported["key"].n_unique() - ran, imported["key"].n_unique()
    note(f"  {count(ran, 'episode')} run, {max(stored, 0):,} from the store{f', {given:,} imported' * bool(given)}")
