"""Correlations agree with SciPy, and a rank violation costs the real gap."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simgate.stats import correlation

rates = st.lists(st.tuples(st.integers(0, 10), st.integers(0, 10)), min_size=4, max_size=12).map(
    lambda rows: np.array(rows).T / 10
)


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
