"""The gate allows for alike trials on one robot on one day, and its default design has a second stage."""

import csv
from collections import Counter
from pathlib import Path

import pytest

from tests.support.gate_evidence import decided, trials

AS_INIT_WRITES = {"session_correlation": 0.05, "second_stage": True}


def spread(successes, failures=0, robots=10, batch=1, **labels):
    made = trials("new", successes, failures, batch=batch)
    return [trial | {"robot": f"r{number % robots}", **labels} for number, trial in enumerate(made)]


def judged(real, rules=AS_INIT_WRITES, **keys):
    decision = decided(rules, real=real, **keys)
    return decision, next(check for check in decision.checks if check.name == "trials")


def test_the_same_count_ships_from_many_sessions_and_not_from_one():
    assert judged(spread(55, 5), trusted=False)[0].verdict == "ship"
    decision, check = judged(spread(55, 5, robots=1), trusted=False)
    assert decision.verdict == "insufficient" and "(91.7%) in 1 session" in check.reason


@pytest.mark.parametrize(
    ("labels", "count"), [({"session": "monday"}, 1), ({"session": "plan-01"}, 10), ({"robot": None}, 1)], ids=str
)
def test_a_session_column_outranks_the_robot_and_the_day_unless_a_plan_wrote_it(labels, count):
    assert judged(spread(60, **labels), trusted=False)[1].numbers["sessions"] == count


def test_a_workspace_without_the_setting_keeps_its_verdict_and_is_warned():
    decision, _ = judged(spread(55, 5, robots=1), rules={}, trusted=False)
    [warning] = [check for check in decision.checks if check.name == "sessions"]
    assert decision.verdict == "ship" and "gate.trials.session_correlation" in warning.reason


def test_a_validated_simulator_ships_on_20_and_otherwise_judges_once_more_at_60():
    assert judged(spread(20))[0].verdict == "ship"
    first, check = judged(spread(19, 1))
    assert first.verdict == "insufficient" and "when it has 60 in each stratum" in check.reason
    assert judged(spread(19, 1) + spread(39, batch=2), earlier=[first])[0].verdict == "insufficient"
    assert judged(spread(19, 1) + spread(36, 4, batch=2), earlier=[first])[0].verdict == "ship"
    failed, _ = judged(spread(19, 1) + spread(33, 7, batch=2), earlier=[first])
    more = spread(19, 1) + spread(33, 7, batch=2) + spread(200, batch=3)
    for rules in ({}, {"per_stratum_without_sim": 260}):
        assert judged(more, AS_INIT_WRITES | rules, earlier=[first, failed])[0].verdict == "insufficient"


def test_a_second_stage_cannot_be_added_after_the_first_has_failed():
    first, _ = judged(spread(19, 1), {"session_correlation": 0.05})
    assert "no second look" in judged(spread(19, 1) + spread(40, batch=2), earlier=[first])[1].reason


@pytest.mark.slow
def test_the_plan_spreads_its_trials_over_sessions(untried):
    for flags, expected in (((), [6] * 10), (("--sessions", 3), [20] * 3)):
        with Path(untried.simgate("plan", *flags)["sheet"]).open(encoding="utf-8-sig") as sheet:
            assert list(Counter(row["session"] for row in csv.DictReader(sheet)).values()) == expected
