"""Reducing a failure to the mildest point that still fails."""

import numpy as np
import pytest

from simgate.search.rare.reduction import MOST_TRIALS, lie_beyond, reduce_failures


def test_a_failure_keeps_only_the_values_that_it_needs_and_lands_at_the_cliffs_corner():
    def fails_at(points):
        return (points[:, 1] > 1.5) & (points[:, 2] < -3)

    points = 3 * np.random.default_rng(0).normal(size=(1000, 8))
    failures = points[fails_at(points)]
    mildest = reduce_failures(failures, fails_at)
    assert len(mildest) > 20
    assert fails_at(mildest).all()
    assert np.abs(mildest - [0, 1.5, -3, 0, 0, 0, 0, 0]).max() <= 0.6
    assert lie_beyond(failures, mildest[0]).all()
    assert not lie_beyond(-failures, mildest[0]).any()


@pytest.mark.parametrize("dimensions", [1, 60])
def test_a_failure_that_does_not_repeat_stays_where_it_is_and_costs_few_episodes(dimensions):
    batches = []

    def fails_at(points):
        batches.append(len(points))
        return np.zeros(len(points), dtype=bool)

    failures = np.full((2, dimensions), 4.0)
    assert (reduce_failures(failures, fails_at) == failures).all()
    assert 0 < sum(batches) <= 2 * MOST_TRIALS
