"""The gate judges the mean of a metric within its error rate."""

import numpy as np
import pytest

from simgate.gate.metric_tests import judge_metric
from simgate.scenarios.schema import MetricAccept
from simgate.scenarios.suite import MetricCriterion


def judged(ours, theirs=None, better="lower", **accept):
    metric = MetricCriterion(name="m", unit="", better=better, low=1, high=3, accept=MetricAccept(**accept))
    return {test.demand: test.status for test in judge_metric(metric, ours, theirs, 0.95, 0.95)}


@pytest.mark.parametrize("rare", [0.02, 0.3])
def test_a_mean_on_the_threshold_passes_or_holds_at_most_one_time_in_twenty(rare):
    rng = np.random.default_rng(0)
    samples = 1 + 2.0 * (rng.random((120, 150)) < rare)
    statuses = [judged(values, at_most=1 + 2 * rare)["at_most"] for values in samples]
    assert max(statuses.count("pass"), statuses.count("hold")) <= 6


@pytest.mark.parametrize(
    ("ours", "theirs", "keys", "status"),
    [
        (1.2, None, {"at_most": 1.5}, "pass"),
        (1.8, None, {"at_most": 1.5}, "hold"),
        (1.8, None, {"at_least": 1.5}, "pass"),
        (1.2, None, {"at_least": 1.5}, "hold"),
        (2.0, 2.0, {"worse_by_at_most": 0.2}, "pass"),
        (2.5, 2.0, {"worse_by_at_most": 0.2}, "hold"),
        (2.5, 2.0, {"worse_by_at_most": 0.2, "better": "higher"}, "pass"),
        (1.5, 2.0, {"worse_by_at_most": 0.2, "better": "higher"}, "hold"),
    ],
)
def test_each_demand_is_judged_on_its_own_side_and_an_unknown_value_decides_nothing(ours, theirs, keys, status):
    ours, theirs = np.full(80, ours), theirs and np.full(80, theirs)
    assert list(judged(ours, theirs, **keys).values()) == [status]
    ours[::2] = np.nan
    assert list(judged(ours, theirs, **keys).values()) == ["insufficient"]


def test_one_value_beyond_the_range_rules_out_a_pass():
    assert judged(np.array([1.1] * 500 + [3.0]), at_most=1.5) == {"at_most": "pass"}
    assert judged(np.array([1.1] * 500 + [3.1]), at_most=1.5) == {"at_most": "insufficient"}
