"""Scenarios that stop once they are decided."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_evidence import episodes, evidence, judge
from scipy import stats
from support import scenario

from simgate.gate.episodes import run_campaign
from simgate.rollout.table import EPISODES
from simgate.stats import betting, binomial
from simgate.workspace.settings import GateSettings

LIBRARY = [scenario(name="nominal", mirrors="nominal"), scenario({"payload": {"mass_kg": 1}}, "heavy")]


@pytest.mark.parametrize("rate", [0.05, 0.8, 0.95])
def test_looking_after_every_episode_passes_a_rate_on_the_threshold_at_most_one_time_in_twenty(rate):
    """Exactly, by carrying forward the chance of each count that has not yet passed."""
    waiting, needed = np.array([1.0]), 0
    for trials in range(1, 601):
        waiting = np.convolve(waiting, [1 - rate, rate])
        while needed <= trials and not betting.refutes({1.0: needed, 0.0: trials - needed}, rate, 0.95):
            needed += 1
        waiting[needed:] = 0
    assert 0.01 < 1 - waiting.sum() <= 0.05


def test_a_pooled_loss_on_the_margin_passes_at_most_one_time_in_twenty_though_the_scenarios_differ():
    rng, passed = np.random.default_rng(0), 0
    for _ in range(400):
        rounds = rng.multinomial(40, [[0.16, 0.02, 0.82], [0.0, 0.04, 0.96]], (15, 2)).sum(axis=1).cumsum(axis=0)
        passed += any(betting.refutes({0.0: lost, 1.0: won, 0.5: tied}, 0.475, 0.95) for lost, won, tied in rounds)
    assert stats.binomtest(passed, 400, 0.05, "greater").pvalue > 0.05


@given(st.integers(0, 300), st.integers(0, 300))
def test_a_bound_that_allows_for_stopping_is_never_tighter_than_the_exact_one(events, others):
    assert 0 <= betting.rate_bound(events, events + others, 0.95) <= binomial.lower_bound(events, events + others, 0.95)


def campaign(drops_every, fails_every=10_000):
    """The counts at which the scenarios stop, where `heavy` has a drop, and a failure, in each so many episodes."""
    found = evidence(library=LIBRARY, baseline=episodes("old"), stop_early=True)

    def run(orders):
        rows = []
        for order in (order for order in orders if order.family == "new"):
            name, dropping = order.scenario.id, (order.scenario.id, order.checkpoint.name) == ("heavy", "new")
            for row in episodes(order.checkpoint.name, name, order.count)[order.first :]:
                drops, fails = (dropping and (row["index"] + 1) % n == 0 for n in (drops_every, fails_every))
                rows.append(row | {"drops": int(drops), "success": not fails})
        return EPISODES.of(rows)

    table = run_campaign(found.suite, found.lineups.tasks[0], GateSettings(), run)
    ours, theirs = (table.filter(checkpoint=name).to_dicts() for name in ("new", "old"))
    counts = dict(table.filter(checkpoint="new").group_by("scenario").len().iter_rows())
    return counts, judge(sim=ours, baseline=theirs, library=LIBRARY, stop_early=True)[0]


@pytest.mark.parametrize(
    ("drops_every", "count", "verdict"),
    [(10_000, 80, "ship"), (70, 180, "ship"), (20, 600, "insufficient"), (3, 80, "hold")],
)
def test_each_scenario_runs_until_it_is_decided(drops_every, count, verdict):
    assert campaign(drops_every) == ({"nominal": 80, "heavy": count}, verdict)


def test_the_overall_regression_takes_more_episodes_only_while_no_scenario_holds():
    assert campaign(10_000, 10) == ({"nominal": 600, "heavy": 600}, "insufficient")
    assert campaign(3, 10) == ({"nominal": 80, "heavy": 80}, "hold")


def test_episodes_that_are_missing_before_a_look_count_as_errors():
    assert judge(sim=episodes("new", count=80), stop_early=True)[0] == "ship"
    assert judge(sim=episodes("new", count=90), stop_early=True)[0] == "insufficient"
