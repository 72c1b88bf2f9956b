"""The assessment of a simulator says how far its correlation with hardware can be trusted."""

import numpy as np
import pytest
from scipy import stats

from simgate.gate.validity.assessment import assess_task, pool_tasks
from simgate.gate.validity.records import SimRealPoint
from simgate.stats import correlation, uncertainty
from simgate.workspace.settings import CorrelationSettings


def assessed(real, sim, trials=20):
    counts = {"real_trials": trials, "sim_trials": trials and 100}
    return assess_task(
        "t",
        [SimRealPoint(policy=f"p{i}", real=r, sim=s, **counts) for i, (r, s) in enumerate(zip(real, sim, strict=True))],
        CorrelationSettings(),
    )


@pytest.mark.parametrize(
    ("sim", "cost", "says"),
    [
        ([0.1, 0.5, 0.9], 0, "is the best in the trials too"),
        ([0.1, 0.9, 0.5], 0.2, "costs 20 points"),
        ([1, 1, 1], 0.7, "cannot tell"),
    ],
)
def test_the_wrong_pick_has_its_cost_and_a_tie_is_its_worst_member(sim, cost, says):
    pick = assessed([0.2, 0.7, 0.9], sim).pick
    assert pick.cost == pytest.approx(cost) and says in pick.reason


def test_leaving_each_out_shows_a_level_that_rests_on_one_checkpoint():
    real = np.array([0.1, 0.9, 0.93, 0.91, 0.96, 0.99])
    sim = np.array([0.1, 0.92, 0.93, 0.97, 0.96, 0.99])
    found = assessed(real, sim)
    expected = [stats.pearsonr(np.delete(real, i), np.delete(sim, i)).statistic for i in range(6)]
    assert [one.pearson for one in found.without] == pytest.approx(expected)
    assert found.level == "gate" and found.decisive_checkpoints[0] == "p0"


def test_checkpoints_that_are_all_at_an_end_prove_nothing():
    ends = assessed([0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1])
    assert (ends.pearson, ends.level) == (pytest.approx(1), "unknown") and "count as one" in ends.reason
    real = [0, 0.3, 0.45, 0.5, 1]
    sim = [0, 0.7, 0.2, 0.75, 1]
    assert assessed(real + [0, 1] * 5, sim + [0, 1] * 5).level == assessed(real, sim).level == "smoke-test"


def test_pooling_tasks_makes_no_correlation_out_of_their_difficulty():
    rng = np.random.default_rng(0)
    tasks = [(level + rng.normal(0, 0.03, 8), level + rng.normal(0, 0.03, 8)) for level in (0.2, 0.5, 0.8)]
    real, sim = np.hstack(tasks)
    dummies = np.repeat(np.eye(3), 8, axis=0)
    partial = stats.pearsonr(*(side - dummies @ np.linalg.lstsq(dummies, side)[0] for side in (real, sim))).statistic
    pooled = pool_tasks([assessed(*task) for task in tasks]).pooled
    assert stats.pearsonr(real, sim).statistic > 0.95 and pooled.pearson == pytest.approx(partial)
    assert pooled.pearson_lower < 0.2 and (pooled.tasks, pooled.n) == (3, 24)


@pytest.mark.parametrize("sim", [[0.2, 0.5, 0.6, 0.8, 0.95], [0.5, 0.9, 0.3, 0.99, 0.7], [0.95, 0.8, 0.6, 0.5, 0.2]])
def test_the_intervals_of_the_gap_and_mmrv_cover_the_truth(sim, monkeypatch):
    monkeypatch.setattr(uncertainty, "_POSTERIOR_DRAWS", 200)
    real = np.array([0.2, 0.5, 0.6, 0.8, 0.95])
    sim = np.array(sim)
    rng = np.random.default_rng(0)
    truths = (np.mean(sim - real), correlation.mmrv(real, sim))
    covered = np.zeros(2)
    for _ in range(150):
        seen = (rng.binomial(20, real) / 20, np.full(5, 20), (rng.random((100, 1)) < sim).mean(axis=0), np.full(5, 100))
        found = (uncertainty.gap_interval(*seen), uncertainty.mmrv_interval(*seen))
        covered += [low <= truth <= high for truth, (low, high) in zip(truths, found, strict=True)]
    assert all(stats.binomtest(int(count), 150, 0.95, "less").pvalue > 0.01 for count in covered), covered


def test_the_intervals_narrow_with_the_trials_and_need_their_counts():
    few, many, none = (assessed([0.2, 0.7, 0.9], [0.3, 0.9, 0.6], trials) for trials in (10, 1000, None))
    assert all(np.ptp(getattr(many, name)) < np.ptp(getattr(few, name)) for name in ("gap_interval", "mmrv_interval"))
    assert none.gap_interval is None and "counts" in none.undefined["mmrv_interval"]
    assert [(one.sim, one.real, one.trials) for one in assessed([0.2, 0.7, 0.9], [0.3, 0.9, 1.0]).calibration] == [
        pytest.approx(one) for one in ((0.3, 0.2, 20), (0.95, 0.8, 40))
    ]
