"""All the episodes of one decision."""

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from simgate.faults.variants import OTHER_ENGINE
from simgate.gate.checks.probes import probe_requests
from simgate.gate.interim_analyses import next_look
from simgate.gate.metric_tests import MetricValues, metric_values
from simgate.gate.outcomes import OutcomeArrays, outcomes_of
from simgate.gate.rates import with_violations
from simgate.gate.scenario_tests import ScenarioTests
from simgate.gate.starts import paired_requests
from simgate.policies.lineup import Lineup
from simgate.rollout.runner import EpisodeRequest, correlation_requests
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import Suite
from simgate.workspace.settings import GateSettings


def settle(
    suite: Suite,
    lineup: Lineup,
    settings: GateSettings,
    run: Callable[[list[EpisodeRequest]], OutcomeArrays],
    metrics: Callable[[], MetricValues] = dict,
) -> OutcomeArrays:
    """The candidate and the baseline run each scenario on the same seeds, from look to look until it is decided.

    `run` answers with all the outcomes so far, and `metrics` with their metrics.
    """
    entries, done = suite.of_task(lineup.task), dict[str, int]()
    counts = {entry.scenario.id: next_look(suite, entry) for entry in entries}
    while True:
        outcomes = run(
            [
                EpisodeRequest(checkpoint, entry.scenario, lineup.candidate.sha256, counts[name], done.get(name, 0))
                for checkpoint in filter(None, (lineup.candidate, lineup.rival))
                for entry in entries
                if (name := entry.scenario.id) in counts
            ]
        )
        done |= counts
        if not (counts := ScenarioTests(suite, outcomes, lineup, settings, metrics()).further()):
            return outcomes


def run_campaign(
    suite: Suite,
    lineup: Lineup,
    settings: GateSettings,
    run: Callable[[Sequence[EpisodeRequest]], pl.DataFrame],
    fixed: Sequence[EpisodeRequest] = (),
) -> pl.DataFrame:
    """`fixed` are the orders whose counts no outcome changes. They run with the first look."""
    tables: list[pl.DataFrame] = []

    def look(orders: list[EpisodeRequest]) -> OutcomeArrays:
        tables.append(run(orders if tables else [*orders, *fixed]))
        return outcomes_of(with_violations(pl.concat(tables), settings))

    settle(suite, lineup, settings, look, lambda: metric_values(pl.concat(tables), suite.of_task(lineup.task)))
    return pl.concat(tables)


def all_episodes(
    suite: Suite,
    lineup: Lineup,
    runtime: Runtime,
    settings: GateSettings,
    run: Callable[[Runtime, Sequence[EpisodeRequest]], pl.DataFrame],
) -> pl.DataFrame:
    """Of one task: the gate's, the correlation's, the trials' starts and the probes."""
    probes = probe_requests(suite, lineup, runtime, settings)
    fixed = [*correlation_requests(suite, lineup), *paired_requests(suite, lineup, settings.trials)]
    fixed += (order for order in probes if order.variant != OTHER_ENGINE)
    tables = [run_campaign(suite, lineup, settings, partial(run, runtime), fixed)]
    if runtime.other:
        tables.append(run(runtime.other, [order for order in probes if order.variant == OTHER_ENGINE]))
    return pl.concat(tables)
