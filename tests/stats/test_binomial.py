"""Bounds and tests on rates agree with SciPy, and cover the truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simgate.stats import binomial, uncertainty

counts = st.integers(1, 700).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(counts, st.sampled_from([0.9, 0.95, 0.99]))
def test_bounds_are_scipys_exact_ones(count, confidence):
    above, below = (stats.binomtest(*count, alternative=side).proportion_ci(confidence) for side in ("greater", "less"))
    assert binomial.lower_bound(*count, confidence) == pytest.approx(above.low, abs=1e-9)
    assert binomial.upper_bound(*count, confidence) == pytest.approx(below.high, abs=1e-9)


@given(counts)
def test_the_sign_test_is_scipys(count):
    losses, pairs = count
    assert binomial.sign_test(losses, pairs - losses) == pytest.approx(
        stats.binomtest(losses, pairs, alternative="greater").pvalue
    )


@pytest.mark.parametrize(("loss", "gain"), [(0.1, 0.0), (0.15, 0.05), (0.3, 0.3), (0.01, 0.2)])
def test_paired_bounds_cover_the_true_difference(loss, gain):
    samples = np.random.default_rng(0).multinomial(150, [loss, gain, 1 - loss - gain], 1500)
    lower, upper = np.array([binomial.paired_loss_bounds(a, b, 150, 0.95) for a, b, _ in samples]).T
    assert np.mean(lower > loss - gain) <= 0.05
    assert np.mean(upper < loss - gain) <= 0.05
    assert np.mean(upper - lower) < 0.35


def test_wilsons_interval_is_scipys():
    for events, count in ((0, 5), (7, 20), (60, 60)):
        expected = stats.binomtest(events, count).proportion_ci(method="wilson")
        assert uncertainty.wilson_interval(np.array(events / count), np.array(count)) == pytest.approx(
            expected, abs=1e-6
        )


@pytest.mark.parametrize("counts", [(4, 8, 0, 16), (8, 8, 8, 16), (0, 8, 0, 8), (3, 7, 5, 6)])
def test_fishers_test_agrees_with_scipy(counts):
    events, trials, other_events, other_trials = counts
    table = [[events, trials - events], [other_events, other_trials - other_events]]
    assert binomial.fisher_test(*counts) == pytest.approx(stats.fisher_exact(table, alternative="greater").pvalue)
