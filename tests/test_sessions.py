"""Trials on one robot on one day are alike, and the default design has a second stage."""

import csv
import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_evidence import decided, trials
from scipy import stats

from simgate.stats import binomial, sessions

AS_INIT_WRITES = {"session_correlation": 0.05, "second_stage": True}
sizes = st.lists(st.integers(1, 6), min_size=1, max_size=4).map(tuple)


@given(sizes, st.floats(0.05, 0.95), st.floats(0.01, 0.5))
def test_the_chance_of_a_count_is_the_sum_over_scipys_beta_binomials(sizes, rate, correlation):
    weight = 1 / correlation - 1
    each = [stats.betabinom.pmf(range(size + 1), size, rate * weight, (1 - rate) * weight) for size in sizes]
    chances = np.zeros(sum(sizes) + 1)
    for counts in itertools.product(*(range(size + 1) for size in sizes)):
        chances[sum(counts)] += np.prod([pmf[count] for pmf, count in zip(each, counts, strict=True)])
    assert sessions.chance_of_at_least(sizes, rate, correlation) == pytest.approx(np.cumsum(chances[::-1])[::-1])


@given(st.integers(10, 60))
def test_fewer_sessions_never_give_a_higher_bound_and_lone_trials_give_clopper_pearsons(successes):
    bounds = [sessions.lower_bound(successes, (60 // n,) * n, 0.05, 0.95) for n in (1, 3, 6, 20, 60)]
    assert np.all(np.diff(bounds) >= -1e-9) and bounds[-1] == binomial.lower_bound(successes, 60, 0.95)


@pytest.mark.parametrize("session_sizes", [(60,), (20,) * 3, (10,) * 6, (3,) * 20, (40, 15, 4, 1)], ids=str)
def test_a_rate_on_the_threshold_passes_at_most_one_time_in_twenty(session_sizes):
    rng = np.random.default_rng(0)
    successes = rng.binomial(session_sizes, rng.beta(0.8 * 19, 0.2 * 19, (40_000, len(session_sizes)))).sum(axis=1)
    passes = np.array([sessions.lower_bound(count, session_sizes, 0.05, 0.95) >= 0.8 for count in range(61)])
    assert 0.015 < passes[successes].mean() <= 0.052


def spread(successes, failures=0, robots=10, batch=1, **labels):
    made = trials("new", successes, failures, batch=batch)
    return [trial | {"robot": f"r{number % robots}", **labels} for number, trial in enumerate(made)]


def judged(real, rules=AS_INIT_WRITES, **keys):
    decision = decided(rules, real=real, **keys)
    return decision, next(check for check in decision.checks if check.name == "trials")


def test_the_same_count_ships_from_many_sessions_and_not_from_one():
    assert judged(spread(55, 5), trusted=False)[0].verdict == "ship"
    decision, check = judged(spread(55, 5, robots=1), trusted=False)
    assert decision.verdict == "insufficient" and "(91.7%) in 1 session" in check.reason


@pytest.mark.parametrize(
    ("labels", "count"), [({"session": "monday"}, 1), ({"session": "plan-01"}, 10), ({"robot": None}, 1)], ids=str
)
def test_a_session_column_outranks_the_robot_and_the_day_unless_a_plan_wrote_it(labels, count):
    assert judged(spread(60, **labels), trusted=False)[1].numbers["sessions"] == count


def test_a_workspace_without_the_setting_keeps_its_verdict_and_is_warned():
    decision, _ = judged(spread(55, 5, robots=1), rules={}, trusted=False)
    [warning] = [check for check in decision.checks if check.name == "sessions"]
    assert decision.verdict == "ship" and "gate.trials.session_correlation" in warning.reason


def test_a_validated_simulator_ships_on_20_and_otherwise_judges_once_more_at_60():
    assert judged(spread(20))[0].verdict == "ship"
    first, check = judged(spread(19, 1))
    assert first.verdict == "insufficient" and "when it has 60 in each stratum" in check.reason
    assert judged(spread(19, 1) + spread(39, batch=2), earlier=[first])[0].verdict == "insufficient"
    assert judged(spread(19, 1) + spread(36, 4, batch=2), earlier=[first])[0].verdict == "ship"
    failed, _ = judged(spread(19, 1) + spread(33, 7, batch=2), earlier=[first])
    more = spread(19, 1) + spread(33, 7, batch=2) + spread(200, batch=3)
    for rules in ({}, {"per_stratum_without_sim": 260}):
        assert judged(more, AS_INIT_WRITES | rules, earlier=[first, failed])[0].verdict == "insufficient"


def test_a_second_stage_cannot_be_added_after_the_first_has_failed():
    first, _ = judged(spread(19, 1), {"session_correlation": 0.05})
    assert "no second look" in judged(spread(19, 1) + spread(40, batch=2), earlier=[first])[1].reason


@pytest.mark.slow
def test_the_plan_spreads_its_trials_over_sessions(untried):
    for flags, expected in (((), [6] * 10), (("--sessions", 3), [20] * 3)):
        with Path(untried.simgate("plan", *flags)["sheet"]).open(encoding="utf-8-sig") as sheet:
            assert list(Counter(row["session"] for row in csv.DictReader(sheet)).values()) == expected
