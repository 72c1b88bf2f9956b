"""Check whether doing nothing succeeds. A scenario in which it does says nothing about a policy's skill."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from simgate.faults.variants import IDLE
from simgate.gate.checks.check import Check
from simgate.gate.rates import with_violations
from simgate.gate.waivers import Waivers, waiver_id
from simgate.policies.lineup import Lineup
from simgate.rollout.runner import EpisodeRequest
from simgate.rollout.table import EPISODES
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.workspace.settings import GateSettings

FIRST_EPISODES = 4
EPISODES_IF_ANY_SUCCEED = 32


def run_idle_episodes(
    suite: Suite, lineup: Lineup, run: Callable[[Sequence[EpisodeRequest]], pl.DataFrame]
) -> pl.DataFrame:
    """Run the first seeds of each scenario with thresholds, with the task's action at rest in place of the policy's."""
    candidate = lineup.candidate
    scenarios = [entry.scenario for entry in _simulated_with_thresholds(suite.of_task(lineup.task))]
    if not scenarios:
        return EPISODES.of()
    first_requests = [
        EpisodeRequest(candidate, scenario, candidate.sha256, FIRST_EPISODES, variant=IDLE) for scenario in scenarios
    ]
    episodes = run(first_requests)
    succeeded = set(episodes.filter("success")["scenario"])
    further_requests = [
        EpisodeRequest(candidate, scenario, candidate.sha256, EPISODES_IF_ANY_SUCCEED, FIRST_EPISODES, variant=IDLE)
        for scenario in scenarios
        if scenario.id in succeeded
    ]
    if not further_requests:
        return episodes
    return pl.concat([episodes, run(further_requests)])


def check_idle(
    entries: Sequence[SuiteEntry], idle: pl.DataFrame, waivers: Waivers, settings: GateSettings
) -> Iterator[Check]:
    """Report each scenario in which doing nothing meets the success threshold.

    It blocks if the task has no other kind of scenario, or if the scenario covers a hazard or a must-fix incident.
    Otherwise it warns. `idle` has the episodes in which nothing was done.
    """
    finished = with_violations(idle, settings).drop_nulls("success")
    tallies = finished.group_by("scenario").agg(pl.len(), (pl.col("success") & pl.col("clean")).sum())
    counts = {
        scenario_id: (episodes, clean_successes) for scenario_id, episodes, clean_successes in tallies.iter_rows()
    }

    judged = _simulated_with_thresholds(entries)
    trivial = []
    for entry in judged:
        episodes, clean_successes = counts.get(entry.scenario.id, (0, 0))
        if clean_successes and clean_successes >= entry.success_at_least * episodes:
            trivial.append(entry)

    for entry in trivial:
        scenario = entry.scenario
        episodes, clean_successes = counts[scenario.id]
        name = f"idle/{scenario.id}"
        finding = f"In {scenario.id}, doing nothing succeeds in {clean_successes} of {episodes} episodes."
        if len(trivial) == len(judged) or entry.must_fix or scenario.hazards:
            change_id = waiver_id("idle", scenario.task, scenario.conditions)
            remedy = "Change its start, its time limit or the task's rule for success so that the robot has to act"
            yield waivers.check(name, change_id, "insufficient", finding, remedy)
        else:
            yield Check(name=name, status="warn", reason=finding)


def _simulated_with_thresholds(entries: Sequence[SuiteEntry]) -> list[SuiteEntry]:
    return [entry for entry in entries if entry.role == "thresholds" and not entry.imported]
