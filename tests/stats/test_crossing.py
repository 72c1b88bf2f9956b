"""The interval on a breaking point covers the truth."""

import numpy as np
import pytest

from simgate.stats.crossing import find_crossing


def test_the_breaking_points_interval_covers_the_truth():
    rng, levels, covered, estimates = np.random.default_rng(0), np.linspace(0, 1, 11).tolist(), 0, []
    for _ in range(300):
        events = rng.binomial(64, 1 - 0.45 * np.array(levels)).tolist()
        found = find_crossing(levels, events, [0] * 11, 64, 0.8, 0.95)
        covered += (found.last_above or 0) <= 0.2 / 0.45 <= (found.first_below or 1)
        estimates.append(found.estimate)
    assert covered >= 285 and np.mean(estimates) == pytest.approx(0.2 / 0.45, abs=0.03)
