"""The real gate keeps its error rates on seeded campaigns, in a quick version of benchmarks/error_rates.py."""

import importlib
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from simgate.gate.history import History
from simgate.gate.outcomes import PairedCounts
from simgate.stats.design import clean_count, fixed_sample_size
from tests.support.episodes import scenario
from tests.support.gate_evidence import decided, episodes, trials
from tests.support.paths import PROJECT


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT / "benchmarks")
    return importlib.import_module("error_rates")


def at_most_one_in_twenty(count, campaigns):
    return stats.binomtest(count, campaigns, 0.05, "greater").pvalue > 0.01


@pytest.mark.slow
def test_on_each_edge_it_ships_at_most_one_time_in_twenty(bench):
    ships = {
        name: bench.run_campaigns(replace(case, nights=min(case.nights, 10)), range(100))[0]
        for name, case in bench.EDGES.items()
    }
    assert all(at_most_one_in_twenty(count, 100) for count in ships.values()), ships
    assert 0 < sum(ships.values()) <= 5 * len(ships)


@pytest.mark.slow
def test_a_team_that_raises_its_count_each_night_is_stopped_only_by_the_record_of_its_looks(bench, monkeypatch):
    case = bench.EDGES["Trials at 0.80, with the count raised each night"]
    assert at_most_one_in_twenty(bench.run_campaigns(case, range(200))[0], 200)
    monkeypatch.setattr(History, "designs_not_passed", lambda *_, **__: {})
    assert not at_most_one_in_twenty(bench.run_campaigns(case, range(200))[0], 200)


@pytest.mark.slow
def test_chance_does_not_hold_a_checkpoint_in_a_suite_of_200(bench):
    assert bench.run_campaigns(bench.ON_EVERY_EDGE, range(30))[1] <= 1
    one_miss = replace(
        bench.ON_EVERY_EDGE, scenarios=(bench.Truth(0.8, 0.2), *bench.ON_EVERY_EDGE.scenarios[1:]), nights=1
    )
    assert bench.run_campaigns(one_miss, range(3))[:2] == (0, 3)


@pytest.mark.slow
def test_trials_that_come_in_sessions_ship_one_on_the_edge_at_most_one_time_in_twenty(bench):
    def ships(design, sessions):
        return bench.run_campaigns(bench.in_sessions(0.8, sessions, 0.05, **bench.SESSION_DESIGNS[design]), range(300))[
            0
        ]

    assert not at_most_one_in_twenty(ships("60 trials, judged as independent", 1), 300)
    for design in ("60 trials", "20 and then 60, with a validated simulator"):
        assert all(at_most_one_in_twenty(ships(design, sessions), 300) for sessions in (1, 3, 20)), design


@pytest.mark.slow
def test_a_validated_simulator_ships_a_good_checkpoint_on_fewer_trials(bench):
    ships, _, trials_with = bench.run_campaigns(bench.in_sessions(0.95, 10, 0.05, validated=True), range(200))
    _, _, trials_without = bench.run_campaigns(bench.in_sessions(0.95, 10, 0.05), range(200))
    assert ships >= 0.85 * 200
    assert trials_with < trials_without


@pytest.mark.slow
def test_a_good_family_of_fifty_tasks_ships_and_one_broken_task_holds_it(bench):
    good = bench.run_family_campaigns(bench.GOOD_FAMILY, range(10))
    assert good.ships >= 9 and good.trials <= 10 * 200
    broken = bench.FAMILY_CASES["One task at 0.60 there, as the baseline is"]
    assert bench.run_family_campaigns(broken, range(5)).holds == 5


@pytest.mark.slow
def test_a_family_whose_mean_is_on_the_edge_ships_at_most_one_time_in_twenty(bench):
    case = bench.FAMILY_EDGES["Tasks from 0.60 to 1, in sessions of 20, with no floor"]
    assert at_most_one_in_twenty(bench.run_family_campaigns(case, range(200)).ships, 200)
    above_the_edge = replace(case, real=(0.9,) * len(case.real))
    assert bench.run_family_campaigns(above_the_edge, range(20)).ships >= 10


def test_a_good_checkpoint_ships(bench):
    assert bench.run_campaigns(bench.GOOD, range(100))[0] >= 90


def test_the_whole_decision_shares_the_risk_of_a_hold_among_its_scenarios():
    def verdict(others):
        library = [scenario(name="nominal", mirrors="nominal"), *(scenario(name=f"s{i}") for i in range(others))]
        sim = [row for one in library for row in episodes("new", one.id, drops=46 * (one.id == "nominal"))]
        return decided(sim=sim, library=library).verdict

    assert (verdict(0), verdict(9)) == ("hold", "insufficient")


def test_a_look_that_failed_is_remembered_whatever_changes_after_it():
    first, later = trials("new", 18, 2, days_old=80), trials("new", 100, batch=2)
    failed = decided(real=first)
    for rules in ({"per_stratum": 60}, {"bounds": "anytime"}, {"max_age_days": 30}):
        assert decided(rules, real=first + later).verdict == "ship"
        again = decided(rules, real=first + later, earlier=[failed])
        assert again.verdict == "insufficient" and "no second look" in again.checks[0].reason
    corrected = trials("new", 20, days_old=80) + later
    assert decided({"per_stratum": 60}, real=corrected, earlier=[failed]).verdict == "ship"
    too_few = decided(real=first[:19])
    assert decided({"per_stratum": 60}, real=first + later, earlier=[too_few]).verdict == "ship"


def test_a_decision_counts_the_candidates_and_reruns_since_the_last_ship():
    def of(name, *earlier, real=19, **keys):
        made = decided(real=trials("new", real, **keys), earlier=earlier, **keys)
        return made.model_copy(update={"candidate": made.candidate.model_copy(update={"sha256": name})})

    past = [
        of("a", real=1),
        of("b", real=20),
        of("c", real=2),
        of("c", real=3),
        of("d", real=21, origin="synthetic"),
        of("new", real=4),
    ]
    now = of("new", *past)
    assert [one.verdict for one in past].count("ship") == 2
    assert (now.attempts.candidates, now.attempts.reruns, now.attempts.chance) == (3, 2, pytest.approx(1 - 0.95**3))
    assert of("new", *past, now).id == now.id


def test_the_fixed_design_is_the_least_count_with_that_power():
    def power(count, allowed):
        return stats.binom.cdf(stats.binom.ppf(0.05, count, allowed) - 1, count, allowed / 2)

    for allowed in (0.01, 0.05, 0.2, 0.5):
        assert fixed_sample_size(allowed, 0.95, 10**5) == next(n for n in range(1, 4000) if power(n, allowed) >= 0.9)
    assert (
        fixed_sample_size(0.05, 0.95, 10**5),
        fixed_sample_size(0, 0.95, 10**5),
        fixed_sample_size(1e-9, 0.95, 10**5),
    ) == (
        506,
        None,
        None,
    )
    assert clean_count(0.01, 0.95) == 299
    assert [stats.binomtest(0, n, 0.01, "less").pvalue < 0.05 for n in (298, 299)] == [False, True]


def test_pairs_are_counted_as_by_hand():
    ours, theirs = np.random.default_rng(0).integers(-1, 2, (2, 500), dtype=np.int8)
    expected = (
        (ours == 0) & (theirs == 1),
        (ours == 1) & (theirs == 0),
        (ours != 1) & (theirs != 0),
        (ours != 0) & (theirs != 1),
    )
    assert PairedCounts.of(ours, theirs) == PairedCounts(500, *(found.sum() for found in expected))
