"""Draw each hazard's curve, and replay the worst failures."""

from collections.abc import Sequence

import polars as pl

from simgate.policies.lineup import Lineups
from simgate.report.replays import replay_worst_failures
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import Runtimes
from simgate.rollout.table import EPISODES
from simgate.scenarios.suite import Suite
from simgate.search.curves import HazardCurves, measure_curves
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    """Write curves.json and replays.json, for the report. Neither bears on the verdict."""
    results = workspace.results
    settings = workspace.settings
    suite = Suite.read(results.suite)
    lineups = Lineups.read(results.lineup)
    runtimes = Runtimes.read(results.runtime).tasks

    def run_requests(requests: Sequence[EpisodeRequest]) -> pl.DataFrame:
        runtime = runtimes[requests[0].scenario.task]
        return roll_out(workspace, requests, runtime, settings.rollout).episodes

    with shared_workers():
        curves = []
        for lineup in lineups.tasks:
            curves += measure_curves(workspace, suite, lineup.candidate, run_requests)
        HazardCurves(curves=tuple(curves)).write(results.curves)

        episodes = EPISODES.read(results.episodes)
        replay_worst_failures(workspace, lineups, suite, episodes, runtimes).write(results.replays)
