"""Draw each hazard's curve, and replay the worst failures."""

from collections.abc import Sequence

import polars as pl

from simgate.policies.lineup import Lineups
from simgate.report.replays import replays_of
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import Runtimes
from simgate.rollout.table import EPISODES
from simgate.scenarios.suite import Suite
from simgate.search.curves import HazardCurves, curves_of
from simgate.workers.pool import kept_workers
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    results, settings = workspace.results, workspace.settings
    suite, lineups, runtimes = (
        Suite.read(results.suite),
        Lineups.read(results.lineup),
        Runtimes.read(results.runtime).tasks,
    )

    def roll(orders: Sequence[EpisodeRequest]) -> pl.DataFrame:
        return roll_out(workspace, orders, runtimes[orders[0].scenario.task], settings.rollout).episodes

    curves = (curve for lineup in lineups.tasks for curve in curves_of(workspace, suite, lineup.candidate, roll))
    with kept_workers():
        HazardCurves(curves=tuple(curves)).write(results.curves)
        replays_of(workspace, lineups, suite, EPISODES.read(results.episodes), runtimes).write(results.replays)
