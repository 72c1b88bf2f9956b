"""Run all the episodes that one decision needs, and stop each scenario as soon as it is decided."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl

from simgate.faults.variants import OTHER_ENGINE
from simgate.gate.checks.probes import probe_requests
from simgate.gate.interim_analyses import next_analysis_count
from simgate.gate.metric_tests import MetricValues, metric_values
from simgate.gate.outcomes import OutcomeArrays, outcomes_of
from simgate.gate.rates import with_violations
from simgate.gate.scenario_tests import ScenarioTests
from simgate.gate.starts import paired_requests
from simgate.policies.lineup import Lineup
from simgate.rollout.runner import EpisodeRequest, correlation_requests
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.workspace.settings import GateSettings


def run_task_episodes(
    suite: Suite,
    lineup: Lineup,
    runtime: Runtime,
    settings: GateSettings,
    run: Callable[[Runtime, Sequence[EpisodeRequest]], pl.DataFrame],
) -> pl.DataFrame:
    """Run one task's episodes with `run`, and return their table.

    They are the gate's scenarios, the sim-to-real correlation's episodes, the trials' starts and the probes.
    """
    probes = probe_requests(suite, lineup, runtime, settings)
    fixed_requests = [
        *correlation_requests(suite, lineup),
        *paired_requests(suite, lineup, settings.trials),
        *(request for request in probes if request.variant != OTHER_ENGINE),
    ]
    tables = [run_scenarios(suite, lineup, settings, partial(run, runtime), fixed_requests)]
    if runtime.other:
        other_engine_probes = [request for request in probes if request.variant == OTHER_ENGINE]
        tables.append(run(runtime.other, other_engine_probes))
    return pl.concat(tables)


def run_scenarios(
    suite: Suite,
    lineup: Lineup,
    settings: GateSettings,
    run: Callable[[Sequence[EpisodeRequest]], pl.DataFrame],
    fixed_requests: Sequence[EpisodeRequest] = (),
) -> pl.DataFrame:
    """Run one task's scenarios until each is decided, and return the table of all episodes.

    No outcome changes the counts of `fixed_requests`, so those run once, with the first round.
    """
    tables: list[pl.DataFrame] = []

    def run_round(requests: list[EpisodeRequest]) -> OutcomeArrays:
        if not tables:
            requests = [*requests, *fixed_requests]
        tables.append(run(requests))
        return outcomes_of(with_violations(pl.concat(tables), settings))

    def metrics_so_far() -> MetricValues:
        return metric_values(pl.concat(tables), suite.of_task(lineup.task))

    run_until_decided(suite, lineup, settings, run_round, metrics_so_far)
    return pl.concat(tables)


def run_until_decided(
    suite: Suite,
    lineup: Lineup,
    settings: GateSettings,
    run: Callable[[list[EpisodeRequest]], OutcomeArrays],
    metrics: Callable[[], MetricValues] = dict,
) -> OutcomeArrays:
    """Run each scenario from one interim analysis to the next, until it is decided or has run its full count.

    `run` runs one round of requests and returns all the outcomes so far. `metrics` returns their metrics.
    """
    entries = suite.of_task(lineup.task)
    done_counts: dict[str, int] = {}
    next_counts = {entry.scenario.id: next_analysis_count(suite, entry) for entry in entries}
    while True:
        outcomes = run(_round_requests(lineup, entries, done_counts, next_counts))
        done_counts.update(next_counts)
        next_counts = ScenarioTests(suite, outcomes, lineup, settings, metrics()).next_counts()
        if not next_counts:
            return outcomes


def _round_requests(
    lineup: Lineup, entries: Sequence[SuiteEntry], done_counts: Mapping[str, int], next_counts: Mapping[str, int]
) -> list[EpisodeRequest]:
    """Request the episodes that bring each scenario in `next_counts` up to its count."""
    seed_family = lineup.candidate.sha256  # The baseline runs on the candidate's seeds.
    requests = []
    for checkpoint in (lineup.candidate, lineup.distinct_baseline):
        if checkpoint is None:
            continue
        for entry in entries:
            scenario = entry.scenario
            if scenario.id not in next_counts:
                continue
            first_index = done_counts.get(scenario.id, 0)
            requests.append(EpisodeRequest(checkpoint, scenario, seed_family, next_counts[scenario.id], first_index))
    return requests
