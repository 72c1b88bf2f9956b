"""Run all the episodes that one decision needs, and stop each scenario as soon as it is decided."""

from collections.abc import Callable, Mapping, Sequence

import polars as pl

from simgate.arrays import Floats
from simgate.faults.variants import OTHER_ENGINE
from simgate.gate.allocation import Allocation
from simgate.gate.checks.probes import probe_requests
from simgate.gate.interim_analyses import next_analysis_count
from simgate.gate.metric_tests import MetricValues, metric_values
from simgate.gate.outcomes import OutcomeArrays, outcomes_of
from simgate.gate.rates import with_violations
from simgate.gate.scenario_tests import ScenarioTests
from simgate.gate.starts import paired_requests
from simgate.policies.lineup import Lineup
from simgate.rollout.lanes import ForEachTask, one_by_one
from simgate.rollout.runner import EpisodeRequest, correlation_requests
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import Suite
from simgate.workspace.settings import GateSettings

RunRequests = Callable[[str, Runtime, Sequence[EpisodeRequest]], pl.DataFrame]
"""Runs some requests of the named task, and returns the table of their episodes."""


def run_gate_episodes(
    suite: Suite,
    lineups: Sequence[Lineup],
    runtimes: Mapping[str, Runtime],
    settings: GateSettings,
    run: RunRequests,
    for_each_task: ForEachTask = one_by_one,
) -> dict[str, pl.DataFrame]:
    """Run the episodes of one of the `groups_that_run_together`, and return the table of each task.

    They are the gate's scenarios, the sim-to-real correlation's episodes, the trials' starts and the probes.
    """
    probes = {lineup.task: probe_requests(suite, lineup, runtimes[lineup.task], settings) for lineup in lineups}
    lineups_by_task = {lineup.task: lineup for lineup in lineups}
    tables: dict[str, pl.DataFrame] = {}
    outcomes: OutcomeArrays = {}
    metrics: dict[tuple[str, str, str], Floats] = {}

    def run_round(task: str, requests: list[EpisodeRequest]) -> None:
        if task in tables:
            tables[task] = pl.concat([tables[task], run(task, runtimes[task], requests)])
        else:
            fixed_requests = _fixed_requests(suite, lineups_by_task[task], probes[task], settings)
            tables[task] = run(task, runtimes[task], [*requests, *fixed_requests])
        outcomes.update(outcomes_of(with_violations(tables[task], settings)))
        metrics.update(metric_values(tables[task], suite.of_task(task)))

    run_until_decided(suite, lineups, settings, run_round, outcomes, metrics, for_each_task)

    for task in lineups_by_task:
        other_engine = runtimes[task].other
        if other_engine:
            requests = [request for request in probes[task] if request.variant == OTHER_ENGINE]
            tables[task] = pl.concat([tables[task], run(task, other_engine, requests)])
    return tables


def _fixed_requests(
    suite: Suite, lineup: Lineup, probes: Sequence[EpisodeRequest], settings: GateSettings
) -> list[EpisodeRequest]:
    """Return the requests whose counts no outcome changes. They run once, with the first round."""
    requests = correlation_requests(suite, lineup)
    if not settings.family_of(lineup.task):  # The simulator does not assist a family's trials.
        requests = [*requests, *paired_requests(suite, lineup, settings.trials)]
    return [*requests, *(request for request in probes if request.variant != OTHER_ENGINE)]


def run_until_decided(
    suite: Suite,
    lineups: Sequence[Lineup],
    settings: GateSettings,
    run: Callable[[str, list[EpisodeRequest]], None],
    outcomes: OutcomeArrays,
    metrics: MetricValues,
    for_each_task: ForEachTask = one_by_one,
) -> None:
    """Run each scenario from one interim analysis to the next, until it is decided or may have no more episodes.

    `run` runs one round of a task's requests, and adds their results to `outcomes` and `metrics`.
    """
    done_counts: dict[str, int] = {}
    next_counts = {}
    for lineup in lineups:
        for entry in suite.of_task(lineup.task):
            next_counts[entry.scenario.id] = next_analysis_count(suite, entry)

    tests: dict[str, ScenarioTests] = {}
    requests: dict[str, list[EpisodeRequest]] = {}
    while next_counts or not tests:
        requests.update({lineup.task: _round_requests(suite, lineup, done_counts, next_counts) for lineup in lineups})
        due = [lineup for lineup in lineups if requests[lineup.task] or lineup.task not in tests]
        for_each_task(lambda task: run(task, requests[task]), [lineup.task for lineup in due])
        for lineup in due:
            tests[lineup.task] = ScenarioTests(suite, outcomes, lineup, settings, metrics)
        done_counts.update(next_counts)
        next_counts = Allocation(suite, list(tests.values())).next_counts()


def _round_requests(
    suite: Suite, lineup: Lineup, done_counts: Mapping[str, int], next_counts: Mapping[str, int]
) -> list[EpisodeRequest]:
    """Request the episodes that bring each of the task's scenarios in `next_counts` up to its count."""
    seed_family = lineup.candidate.sha256  # The baseline runs on the candidate's seeds.
    scenarios = [entry.scenario for entry in suite.of_task(lineup.task) if entry.scenario.id in next_counts]
    requests = []
    for checkpoint in (lineup.candidate, lineup.distinct_baseline):
        if checkpoint is None:
            continue
        for scenario in scenarios:
            first_index = done_counts.get(scenario.id, 0)
            requests.append(EpisodeRequest(checkpoint, scenario, seed_family, next_counts[scenario.id], first_index))
    return requests
