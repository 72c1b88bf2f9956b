"""Bounds on a rate allow for trials that come in correlated sessions."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simgate.stats import binomial, sessions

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
