"""A family's forecast asks for the trials that the gate lacks, and its chances come true."""

import numpy as np
import pytest
from plan_calibration import family_checks, family_trials, forecasts_and_results
from scipy import stats

from simgate.gate.planning.family_forecast import FamilyForecast
from simgate.stats import binomial, partial_pooling


def forecast(outcomes, trusted=False, most=200, assumed_rate=None, futures=100, **rules):
    checks = family_checks(len(outcomes), trusted, **rules)
    return FamilyForecast(checks, family_trials(outcomes), 0.99, most, assumed_rate, futures=futures)


def test_the_chance_under_an_assumed_rate_is_that_of_enough_successes_and_no_flag():
    """A task of four trials is flagged with one success or none."""
    rate = 0.88
    unflagged = stats.binom.pmf(np.arange(5), 4, rate) * [0, 0, 1, 1, 1]
    totals = np.ones(1)
    for _ in range(50):
        totals = np.convolve(totals, unflagged)
    is_enough = [binomial.lower_bound(successes, 200, 0.95) >= 0.8 for successes in range(201)]

    chance = forecast([[]] * 50, assumed_rate=rate, futures=300, session_correlation=0).chance()
    assert chance.passes == pytest.approx(totals[is_enough].sum(), abs=0.07)
    assert chance.flags == pytest.approx(1 - totals.sum(), abs=0.07)
    assert chance.passes_later > chance.passes + 0.1


@pytest.mark.parametrize(
    ("outcomes", "keys", "state", "trials"),
    [
        ([[]] * 50, {}, "open", 200),
        ([[]] * 50, {"trusted": True}, "open", 100),
        ([[1, 1, 1, 1]] * 20 + [[1]] * 30, {}, "open", 90),
        ([[1, 1]] * 50, {"trusted": True}, "pass", 0),
        ([[1, 1]] * 38 + [[1, 0]] * 12, {"trusted": True}, "open", 100),  # The second stage.
        ([[1, 1, 1, 1]] * 15 + [[1, 1, 1, 0]] * 35, {}, "stuck", 0),
        ([[1, 1, 1, 1]] * 15 + [[1, 1, 1, 0]] * 35, {"bounds": "anytime"}, "open", 100),
        ([[1, 1, 1, 1]] * 49 + [[0] * 20], {}, "hold", 0),
        ([[1, 1, 1, 1]] * 49 + [[0] * 4], {"most": 4}, "stuck", 0),
    ],
)
def test_it_asks_for_the_trials_that_the_gate_lacks(outcomes, keys, state, trials):
    outlook = forecast(outcomes, **keys).outlook
    assert (outlook.state, sum(outlook.missing.values())) == (state, trials)


@pytest.mark.parametrize(("trials", "more"), [([0, 0, 0, 1], 16), ([0, 0, 0, 1] + [0, 1] * 8, 20)])
def test_a_flagged_task_is_followed_to_twenty_trials_and_then_to_twice_as_many(trials, more):
    outlook = forecast([trials] + [[1, 1, 1, 1]] * 49).outlook
    assert outlook.flagged_tasks == ["task-00"]
    assert outlook.missing == {"task-00/nominal": more}


def test_a_family_judged_by_a_score_is_forecast_from_its_scores():
    def chance(score):
        checks = family_checks(10, needs_success=False, scores={"iou": {"at_least": 0.7, "stratum_at_least": 0.4}})
        [series] = family_trials([[score, score + 0.05] * 3] * 10).values()
        return FamilyForecast(checks, {"iou": series}, None, 200, futures=30).chance()

    assert chance(0.9).passes > 0.9
    assert chance(0.6).passes == 0


def test_a_cell_borrows_from_the_others_only_as_far_as_they_are_alike():
    rng = np.random.default_rng(0)
    trials = np.array([2.0] + [20.0] * 40)
    alike = partial_pooling.draw_rates(np.array([0.0] + [18.0] * 40), trials, np.full(2, 0.5), 500, rng)
    unlike = partial_pooling.draw_rates(np.array([0.0] + [20.0] * 36 + [0.0] * 4), trials, np.full(2, 0.5), 500, rng)
    assert alike[:, 0].mean() == pytest.approx(0.9, abs=0.04)
    assert unlike[:, 0].mean() < 0.4


@pytest.mark.slow
def test_the_forecast_is_right_on_average_and_does_not_flatter():
    """Low chances come out too low for these campaigns, whose tasks are more alike than the forecast dares assume."""
    chances, passed = forecasts_and_results(campaigns=80, futures=12)
    assert passed.mean() == pytest.approx(chances.mean(), abs=0.1)
    assert passed[chances >= 0.5].mean() > passed[chances < 0.5].mean() + 0.3
    for half in (chances < 0.5, chances >= 0.5):
        assert half.sum() > 20
        assert passed[half].mean() > chances[half].mean() - 0.1
