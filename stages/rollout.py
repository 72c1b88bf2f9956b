"""Run each scenario until it is decided."""

from collections.abc import Sequence

import polars as pl

from simgate.gate.campaign import run_campaign
from simgate.policies.checkpoints import Lineup
from simgate.rollout.episodes import EPISODES
from simgate.rollout.runner import Order, roll_out
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import Suite
from simgate.terminal import episode_bar, note
from simgate.text import count
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results, settings = workspace.results, workspace.settings
    runtime, ran = Runtime.read(results.runtime), 0
    with episode_bar(runtime.engine) as show:

        def look(orders: Sequence[Order]) -> pl.DataFrame:
            nonlocal ran
            rollout = roll_out(workspace, orders, runtime, settings.rollout, lambda n, of: show(ran + n, ran + of))
            ran += rollout.ran
            return rollout.episodes

        episodes = run_campaign(Suite.read(results.suite), Lineup.read(results.lineup), settings.gate, look)
    EPISODES.write(episodes, results.episodes)
    note(f"  {count(ran, 'episode')} run, {max(episodes['key'].n_unique() - ran, 0):,} from the store")
