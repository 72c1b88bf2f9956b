"""A family's trials bound its mean, and screen each task against the floor."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from simgate.errors import InputError
from simgate.gate.checks.check import verdict_of
from simgate.gate.checks.families import FamilyTrialChecks
from simgate.gate.families import families_of, refuse_unclear_families
from simgate.gate.floors import judge_floor
from simgate.gate.trial_series import TrialSeries
from simgate.workspace.settings import GateSettings

TASKS = [f"t{index:02}" for index in range(50)]


def series(outcomes):
    """Return the trials of one cell, written as in "110"."""
    values = np.array([float(outcome) for outcome in outcomes])
    size = len(values)
    return TrialSeries(values, np.ones(size, dtype=bool), np.full(size, -1), np.arange(size))


def checks_on(
    changed=None,
    usual="111",
    strata=("nominal",),
    trusted=False,
    earlier=None,
    trials=None,
    planned=None,
    **family_keys,
):
    """Return the checks by name, where each cell has the `usual` outcomes unless `changed` names it."""
    gate = GateSettings(families={"all": {"tasks": "*", **family_keys}}, trials=trials or {})
    [family] = families_of(TASKS, gate)
    cells = {f"{task}/{stratum}": usual for task in TASKS for stratum in strata} | (changed or {})
    by_cell = {cell: series(outcomes) for cell, outcomes in cells.items()}
    trial_checks = FamilyTrialChecks(gate, trusted, earlier or {}, len(TASKS), family=family, committed_family=planned)
    return {check.name: check for check in trial_checks.checks({"success": by_cell})}


def blocking(checks):
    return {name: check.status for name, check in checks.items() if check.status in ("hold", "insufficient")}


def test_three_trials_of_each_of_fifty_tasks_bound_the_mean():
    checks = checks_on({f"{task}/nominal": "101" for task in TASKS[:8]})
    mean = checks["trials@all"]
    assert verdict_of(checks.values()) == "ship"
    assert (mean.rate.events, mean.rate.finished) == (142, 150)
    assert mean.rate.lower == pytest.approx(stats.beta.ppf(0.05, 142, 9))
    assert mean.members == tuple(TASKS)


def test_every_task_needs_its_share_of_the_trials():
    checks = checks_on({"t07/nominal": "", "t08/nominal": "1" * 100})
    assert blocking(checks) == {"trials@all": "insufficient"}
    assert "147 of the 150" in checks["trials@all"].reason


def test_a_validated_simulator_needs_fewer_trials():
    assert blocking(checks_on(usual="11")) == {"trials@all": "insufficient"}
    assert blocking(checks_on(usual="11", trusted=True)) == {}


def test_a_low_mean_holds_though_no_task_is_under_the_floor():
    assert blocking(checks_on(usual="110", trials={"success_at_least": 0.9})) == {"trials@all": "hold"}
    assert blocking(checks_on(usual="110", success_at_least=0.9)) == {"trials@all": "hold"}


@pytest.mark.parametrize(
    ("outcomes", "status"),
    [
        ("101", "info"),
        ("001", "insufficient"),
        ("001111", "insufficient"),  # A plain rate above the floor does not clear a flag.
        ("001" + "1" * 12, "pass"),
        ("1110000", "insufficient"),
        ("0" * 16, "hold"),
    ],
)
def test_a_flagged_task_needs_a_bound_of_its_own(outcomes, status):
    checks = checks_on({"t07/nominal": outcomes})
    assert checks["floor/success@t07"].status == status
    assert checks["trials@all"].status == "pass"


def test_a_higher_count_does_not_take_a_flag_back():
    raised = {"changed": {"t07/nominal": "0101"}, "usual": "1111", "trials_without_sim": 200}
    assert blocking(checks_on(**raised)) == {}
    [as_planned] = families_of(TASKS, GateSettings(families={"all": {"tasks": "*"}}))
    assert blocking(checks_on(**raised, planned=as_planned)) == {"floor/success@t07": "insufficient"}


def test_the_trials_that_clear_a_flag_do_not_count_against_the_mean():
    assert blocking(checks_on({"t07/nominal": "001" + "1110" * 10 + "110" * 60})) == {}


def test_further_trials_of_the_whole_family_can_contradict_the_mean():
    checks = checks_on(usual="11110")
    assert blocking(checks) == {"trials@all": "insufficient"}
    assert "its other trials" in checks["trials@all"].reason


def test_trials_in_an_easy_stratum_do_not_clear_a_flag():
    changed = {"t07/easy": "01" + "1" * 60, "t07/hard": "00"}
    checks = checks_on(changed, usual="11", strata=("easy", "hard"))
    assert blocking(checks) == {"floor/success@t07": "insufficient"}


def test_one_cell_under_the_floor_holds_whatever_its_task_does_elsewhere():
    checks = checks_on({"t07/hard": "0" * 20}, usual="11", strata=("easy", "hard"))
    assert blocking(checks) == {"floor/success/hard@t07": "hold"}


def test_a_stratum_that_fails_on_every_task_holds():
    strata = ("a", "b", "c", "d", "e", "f", "g", "h", "i", "oily")
    checks = checks_on({f"{task}/oily": "0" for task in TASKS}, usual="1", strata=strata)
    assert blocking(checks) == {"floor/success/oily@all": "hold"}


def test_a_higher_count_gives_a_family_no_second_look():
    unlucky = {f"{task}/nominal": "110" + "1" * 5 for task in TASKS[:28]}
    first = checks_on({cell: outcomes[:3] for cell, outcomes in unlucky.items()})["trials@all"]
    assert first.status == "insufficient"
    again = {"changed": unlucky, "usual": "1" * 8, "trials_without_sim": 400}
    assert checks_on(**again)["trials@all"].status == "pass"
    assert "no second look" in checks_on(**again, earlier={first.question: first.design})["trials@all"].reason


def test_a_flag_on_a_task_under_the_floor_is_seldom_cleared_however_long_the_team_goes_on():
    rng = np.random.default_rng(0)
    cleared = 0
    for _ in range(150):
        outcomes = "".join(str(int(success)) for success in rng.random(60) < 0.5)
        tests = (judge_floor([series(outcomes[:count])], 0.5, 3, 0.0, (0.95, 0.999)) for count in range(4, 61, 8))
        cleared += any(test.finding == "cleared" for test in tests)
    assert cleared <= 0.05 * 150


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text("01", min_size=3, max_size=20), st.text("01", max_size=20))
def test_no_later_trial_takes_a_flag_back(first, later):
    def finding(outcomes):
        return judge_floor([series(outcomes)], 0.5, 3, 0.0, (0.95, 0.999)).finding

    if first.count("0") > first.count("1"):
        assert finding(first + later) != "not flagged"
    assert finding("1" * len(first)) == "not flagged"


def test_a_critical_task_is_in_no_family():
    gate = GateSettings(families={"picks": {"tasks": ["pick-*", "lift", "!*-egg"]}}, critical_tasks="pick-knife")
    [family] = families_of(["pour", "pick-knife", "pick-cup", "pick-egg", "lift"], gate)
    assert family.tasks == ("lift", "pick-cup")


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"families": {"all": {"tasks": "*"}}, "critical_tasks": "pick-nife"}, "no task matches 'pick-nife'.*knife"),
        ({"families": {"all": {"tasks": "place-*"}}}, r"gate.families.all.tasks: no task matches 'place-\*'"),
        ({"families": {"a": {"tasks": "*"}, "b": {"tasks": "pour"}}}, "pour is in both a and b"),
        ({"families": {"all": {"tasks": "*"}}, "critical_tasks": "!pour"}, "only leaves tasks out"),
        ({"families": {"pour": {"tasks": "*"}}}, "'pour' is the name of a task"),
    ],
)
def test_an_unclear_family_is_refused(gate, message):
    with pytest.raises(InputError, match=message):
        refuse_unclear_families(GateSettings(**gate), ["pick-knife", "pour"])
