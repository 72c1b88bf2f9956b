"""All the episodes of one decision."""

from collections.abc import Callable, Mapping, Sequence

import polars as pl

from simgate.gate.looks import next_look
from simgate.gate.rates import with_violations
from simgate.gate.scenario_checks import ScenarioChecks
from simgate.policies.lineup import Lineup
from simgate.rollout.runner import Order, correlation_orders
from simgate.scenarios.suite import Suite
from simgate.settings import GateSettings


def run_campaign(
    suite: Suite, lineup: Lineup, settings: GateSettings, run: Callable[[Sequence[Order]], pl.DataFrame]
) -> pl.DataFrame:
    """The candidate and the baseline run each scenario on the same seeds, from look to look until it is decided."""
    entries = suite.of_task(lineup.candidate.task)

    def orders(counts: Mapping[str, int], done: Mapping[str, int]) -> list[Order]:
        return [
            Order(checkpoint, entry.scenario, lineup.candidate.sha256, counts[name], done.get(name, 0))
            for checkpoint in filter(None, (lineup.candidate, lineup.rival))
            for entry in entries
            if (name := entry.scenario.id) in counts
        ]

    done = {entry.scenario.id: next_look(suite, entry) for entry in entries}
    episodes = run([*orders(done, {}), *correlation_orders(suite, lineup)])
    while further := ScenarioChecks(
        suite, with_violations(episodes, settings), lineup, settings, trusted=True
    ).further():
        episodes = pl.concat([episodes, run(orders(further, done))])
        done |= further
    return episodes
