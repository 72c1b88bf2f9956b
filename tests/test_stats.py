import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simgate.stats import binomial, correlation

counts = st.integers(1, 700).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
rates = st.lists(st.tuples(st.integers(0, 10), st.integers(0, 10)), min_size=4, max_size=12).map(
    lambda rows: np.array(rows).T / 10
)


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


@given(rates)
def test_correlations_are_scipys_and_none_where_undefined(pair):
    real, sim = pair
    ours = correlation.pearson(real, sim), correlation.spearman(real, sim), correlation.kendall(real, sim)
    if np.ptp(real) == 0 or np.ptp(sim) == 0:
        assert ours == (None, None, None)
        return
    assert ours == pytest.approx(
        [test(real, sim).statistic for test in (stats.pearsonr, stats.spearmanr, stats.kendalltau)], abs=1e-9
    )
    if abs(ours[0]) < 0.999999:
        theirs = stats.pearsonr(real, sim, alternative="greater").confidence_interval(0.95).low
        assert correlation.fisher_lower_bound(ours[0], len(real), 0.95) == pytest.approx(theirs, abs=1e-7)


def test_a_rank_violation_costs_the_real_gap():
    real, sim = np.array([0.9, 0.5, 0.1]), np.array([0.60, 0.61, 0.1])
    assert correlation.mmrv(real, sim) == pytest.approx(0.8 / 3)
    assert correlation.mmrv(sim, real) == pytest.approx(0.02 / 3)
