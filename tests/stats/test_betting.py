"""Bounds that allow for stopping early keep their error rate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simgate.stats import betting, binomial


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
    assert (
        0
        <= betting.rate_lower_bound(events, events + others, 0.95)
        <= binomial.lower_bound(events, events + others, 0.95)
    )
