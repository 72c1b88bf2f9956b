"""Run the episodes that the episode store lacks."""

from simgate.policies.checkpoints import Lineup
from simgate.rollout.episodes import EPISODES
from simgate.rollout.runner import nightly_orders, roll_out
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import Suite
from simgate.terminal import episode_bar, note
from simgate.text import count
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results = workspace.results
    orders, runtime = (
        nightly_orders(Suite.read(results.suite), Lineup.read(results.lineup)),
        Runtime.read(results.runtime),
    )
    with episode_bar(runtime.engine) as on_progress:
        rollout = roll_out(workspace, orders, runtime, workspace.settings.rollout, on_progress)
    EPISODES.write(rollout.episodes, results.episodes)
    note(f"  {count(rollout.ran, 'episode')} run, {rollout.episodes['key'].n_unique() - rollout.ran:,} from the store")
