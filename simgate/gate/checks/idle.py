"""Does doing nothing succeed? A scenario in which it does says nothing of a policy's skill."""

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


def idle_episodes(
    suite: Suite, lineup: Lineup, run: Callable[[Sequence[EpisodeRequest]], pl.DataFrame]
) -> pl.DataFrame:
    """Run the first seeds of each scenario with thresholds, with the task's action at rest in place of the policy's."""
    candidate = lineup.candidate
    scenarios = [entry.scenario for entry in _judged(suite.of_task(lineup.task))]
    if not scenarios:
        return EPISODES.of()
    first = run(
        [EpisodeRequest(candidate, scenario, candidate.sha256, FIRST_EPISODES, 0, IDLE) for scenario in scenarios]
    )
    suspect = set(first.filter("success")["scenario"])
    more = [
        EpisodeRequest(candidate, scenario, candidate.sha256, EPISODES_IF_ANY_SUCCEED, FIRST_EPISODES, IDLE)
        for scenario in scenarios
        if scenario.id in suspect
    ]
    return pl.concat([first, run(more)]) if more else first


def check_idle(
    entries: Sequence[SuiteEntry], idle: pl.DataFrame, waivers: Waivers, settings: GateSettings
) -> Iterator[Check]:
    """It blocks where such a scenario is all that the task has, or is what covers a hazard or a must-fix incident."""
    finished = with_violations(idle, settings).drop_nulls("success")
    tallies = finished.group_by("scenario").agg(pl.len(), (pl.col("success") & pl.col("clean")).sum())
    counts = {scenario: (episodes, went_well) for scenario, episodes, went_well in tallies.iter_rows()}
    judged = _judged(entries)
    trivial = []
    for entry in judged:
        episodes, went_well = counts.get(entry.scenario.id, (0, 0))
        if went_well and went_well >= entry.success_at_least * episodes:
            trivial.append(entry)
    for entry in trivial:
        scenario = entry.scenario
        episodes, went_well = counts[scenario.id]
        finding = f"In {scenario.id}, doing nothing succeeds in {went_well} of {episodes} episodes."
        name = f"idle/{scenario.id}"
        if len(trivial) == len(judged) or entry.must_fix or scenario.hazards:
            change = waiver_id("idle", scenario.task, scenario.conditions)
            remedy = "Make its start, its time limit or the task's rule for success ask for something"
            yield waivers.check(name, change, "insufficient", finding, remedy)
        else:
            yield Check(name=name, status="warn", reason=finding)


def _judged(entries: Sequence[SuiteEntry]) -> list[SuiteEntry]:
    return [entry for entry in entries if entry.role == "thresholds" and not entry.imported]
