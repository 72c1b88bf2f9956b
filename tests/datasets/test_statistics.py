"""A dataset's statistics can be pooled from those of its episodes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgate.datasets import statistics


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(0, 99))
def test_pooled_statistics_are_those_of_all_frames(lengths, seed):
    values = np.random.default_rng(seed).normal(1e3, 0.01, (sum(lengths), 3))
    found = statistics.pooled(statistics.episode_statistics(values, np.array(lengths)))
    for name in ("min", "max", "mean", "std"):
        assert found[name][0] == pytest.approx(getattr(values, name)(axis=0), abs=1e-9)
