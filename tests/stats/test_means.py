"""Intervals on means agree with SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simgate.stats.means import paired_interval


@given(st.integers(0, 1000), st.integers(2, 30))
def test_the_paired_interval_is_scipys(seed, count):
    a, b = np.random.default_rng(seed).normal(size=(2, count))
    assert paired_interval(a, b, 0.9) == pytest.approx(tuple(stats.ttest_rel(b, a).confidence_interval(0.9)))
