"""A bound that the simulator assists saves trials, and still covers the truth."""

import importlib

import numpy as np
import pytest
from scipy import stats

from simgate.gate.trial_tests import TrialSample
from simgate.stats.assisted import effective_sample
from tests.support.paths import PROJECT


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT / "benchmarks")
    return importlib.import_module("assisted")


def test_the_simulator_saves_trials_where_it_predicts_them_and_costs_none_where_it_does_not(bench):
    def needed(bounds, correlation):
        return bench.trials_needed(bounds, 0.8, 0.7, correlation, range(50, 170, 10), 500)[0]

    plain = needed("fixed", 0)
    assert needed("sim-assisted", 0.7) <= 0.7 * plain and needed("sim-assisted", 0) <= 1.1 * plain


@pytest.mark.parametrize(
    "cells",
    [(0.77, 0.03, 0.03, 0.17), (0.8, 0, 0.05, 0.15), (0.95, 0, 0.04, 0.01), (0.5, 0.3, 0, 0.2), (0.1, 0.4, 0.4, 0.1)],
)
@pytest.mark.parametrize("count", [20, 60, 200])
def test_the_assisted_bound_covers_though_the_simulator_is_biased(cells, count):
    """The cells are: both succeed, only the trial, only the episode, and neither."""
    drawn, above = np.random.default_rng(count).choice(4, (600, count + 1000), p=cells), 0
    for real, sim in zip((drawn < 2) * 1.0, (drawn % 2 == 0) * 1.0, strict=True):
        above += TrialSample(real[:count], False, effective_sample(real[:count], sim[:count], sim[count:])).lower_bound(
            0.95
        ) > sum(cells[:2])
    assert stats.binomtest(above, 600, 0.05, "greater").pvalue > 0.01
