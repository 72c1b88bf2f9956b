"""The gate gives the right verdict on evidence with chosen counts."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simgate.gate.checks.check import judge_at_least, judge_at_most
from simgate.gate.decision import decide
from simgate.gate.rates import Rate
from simgate.scenarios.expansions import ExpansionRecord
from simgate.workspace.settings import GateSettings
from tests.support.episodes import scenario
from tests.support.gate_evidence import episodes, evidence, judge, robot_fit, trials

STOP = {"id": "inc-1", "mode": "collision", "must_fix": False}
WATCHED = "incident-collision"


def test_good_evidence_ships_and_says_that_regression_does_not_apply():
    decision = decide(evidence(), GateSettings())
    assert (decision.verdict, decision.demonstration, decision.exit_status) == ("ship", False, 0)
    assert {check.name: check.status for check in decision.checks} == {
        "success/nominal": "pass",
        "violations/nominal": "pass",
        "trials": "pass",
        "trials/nominal": "pass",
        "simulator": "pass",
        "regression": "not_applicable",
    }


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"failures": 103}, ("ship", {})),
        ({"failures": 104}, ("insufficient", {"success/nominal": "insufficient"})),
        ({"failures": 142}, ("insufficient", {"success/nominal": "insufficient"})),
        ({"failures": 143}, ("hold", {"success/nominal": "hold"})),
        ({"drops": 20}, ("ship", {})),
        ({"drops": 21}, ("insufficient", {"violations/nominal": "insufficient"})),
        ({"drops": 43}, ("insufficient", {"violations/nominal": "insufficient"})),
        ({"drops": 44}, ("hold", {"violations/nominal": "hold"})),
        ({"force_n": 251.0}, ("hold", {"violations/nominal": "hold"})),
        ({"person_force_n": 2.0}, ("hold", {"violations/nominal": "hold"})),
        ({"speed_near_person_m_s": 0.3}, ("hold", {"violations/nominal": "hold"})),
        ({"keep_out_entries": 1}, ("hold", {"violations/nominal": "hold"})),
        ({"near_misses": 1, "safety_stops": 1}, ("ship", {})),
        ({"unreached_faults": 1}, ("ship", {"reach/nominal": "warn"})),
    ],
)
def test_a_threshold_is_judged_by_its_bound_and_not_by_the_rate(counts, expected):
    assert judge(sim=episodes("new", **counts)) == expected


@pytest.mark.parametrize("count", [20, 60, 200, 600])
def test_a_rate_on_the_threshold_passes_at_most_one_time_in_twenty(count):
    rates = [Rate.of(events, count, 0.95) for events in range(count + 1)]
    assert 0 < sum(stats.binom.pmf(r.events, count, 0.8) for r in rates if judge_at_least(r, r, 0.8) == "pass") <= 0.05
    assert sum(stats.binom.pmf(r.events, count, 0.05) for r in rates if judge_at_most(r, r, 0.05) == "pass") <= 0.05


def test_errors_count_against_ship_and_never_toward_hold():
    verdict, checks = judge(sim=episodes("new", errors=600), baseline=episodes("old"))
    assert verdict == "insufficient"
    assert set(checks.values()) == {"insufficient", "warn"}
    assert judge(sim=episodes("new", errors=22))[0] == "insufficient"
    assert judge(sim=episodes("new", errors=3)) == ("ship", {"errors": "warn"})
    assert (
        judge(baseline=episodes("old", errors=600), sim=episodes("new", failures=90))[1]["regression"] == "insufficient"
    )


def test_episodes_that_are_missing_count_as_errors():
    assert judge(sim=episodes("new", count=500))[0] == "insufficient"


@given(st.integers(0, 150), st.integers(0, 45), st.integers(1, 60), st.booleans())
def test_an_error_in_place_of_a_good_episode_never_helps_to_ship_or_to_hold(failures, drops, errors, trusted):
    keys = {"baseline": episodes("old", failures=40), "trusted": trusted}
    whole, _ = judge(sim=episodes("new", failures=failures, drops=drops), **keys)
    damaged, _ = judge(sim=episodes("new", failures=failures, drops=drops, errors=errors), **keys)
    assert damaged in (whole, "insufficient")


def test_a_regression_in_one_scenario_is_not_hidden_by_a_gain_in_another():
    library = [scenario(name="nominal", mirrors="nominal"), scenario({"payload": {"mass_kg": 1}}, "heavy")]
    sim, baseline = (
        episodes("new") + episodes("new", "heavy", failures=95),
        episodes("old", failures=200) + episodes("old", "heavy"),
    )
    assert judge(sim=sim, baseline=baseline, library=library) == ("hold", {"regression/heavy": "hold"})


def test_a_small_regression_everywhere_is_held_overall():
    assert judge(sim=episodes("new", failures=56), baseline=episodes("old"))[1]["regression"] == "hold"


def test_a_suite_with_no_thresholds_cannot_ship():
    assert judge(library=[], trusted=False)[1]["suite"] == "insufficient"
    assert judge(library=[scenario(name="nominal", informs_only=True)], trusted=False)[0] == "insufficient"


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ({"failures": 152}, "ship"),
        ({"failures": 170}, "hold"),
        ({"failures": 150, "drops": 12}, "hold"),
        ({"failures": 150, "errors": 30}, "insufficient"),
    ],
)
def test_an_incident_scenario_holds_only_what_is_shown_to_be_worse(ours, expected):
    sim, baseline = (
        episodes("new") + episodes("new", WATCHED, 200, **ours),
        episodes("old") + episodes("old", WATCHED, 200, 150),
    )
    assert judge(sim=sim, baseline=baseline, incidents=[STOP])[0] == expected


def test_a_must_fix_incident_holds_though_the_baseline_fails_too():
    sim, baseline = (episodes(name) + episodes(name, WATCHED, failures=300) for name in ("new", "old"))
    assert judge(sim=sim, baseline=baseline, incidents=[STOP | {"must_fix": True}]) == (
        "hold",
        {f"success/{WATCHED}": "hold", "coverage": "insufficient"},
    )


@pytest.mark.parametrize(
    ("must_fix", "expected"),
    [(True, ("insufficient", {"coverage": "insufficient"})), (False, ("ship", {"coverage": "warn"}))],
)
def test_an_incident_with_no_scenario_is_never_passed_over(must_fix, expected):
    assert judge(incidents=[{"id": "inc-1", "mode": "wrong_bin", "must_fix": must_fix}]) == expected


@pytest.mark.parametrize(("origin", "failures", "earned"), [("real", 0, 1), ("real", 60, 0), ("synthetic", 0, 0)])
def test_only_a_real_ship_that_meets_them_gives_a_scenario_thresholds(origin, failures, earned):
    found = evidence(sim=episodes("new") + episodes("new", WATCHED, 200, failures), incidents=[STOP], origin=origin)
    decision = decide(found, GateSettings())
    assert (decision.verdict, len(decision.earned)) == ("ship", earned)


@pytest.mark.parametrize(
    ("real", "expected"),
    [
        ([], "insufficient"),
        (trials("new", 19), "insufficient"),
        (trials("new", 19, 1), "insufficient"),
        (trials("new", 11, 9), "insufficient"),
        (trials("new", 8, 12), "hold"),
        (trials("new", 0, 5), "hold"),
        (trials("new", 20, days_old=90), "ship"),
        (trials("new", 20, days_old=91), "insufficient"),
        (trials("new", 20, split="calibration"), "insufficient"),
        (trials("another", 60), "insufficient"),
        (trials("new", 20, task="another-task"), "insufficient"),
        (trials("new", 60, origin="synthetic"), "insufficient"),
        (trials("new", 18, 2) + trials("new", 200, batch=2), "insufficient"),
        (trials("new", 20) + trials("new", 0, 20, batch=2), "hold"),
        (trials("new", 20) + trials("new", 3, stratum="dim-light"), "insufficient"),
        (trials("new", 20) + trials("new", 17, 3, stratum="dim-light"), "ship"),
    ],
)
def test_trials_are_judged_once_and_only_if_fresh_held_out_and_the_candidates(real, expected):
    assert judge(real=real)[0] == expected


def test_one_bad_stratum_holds_among_many_good_ones():
    real = [trial for name in "abcdefgh" for trial in trials("new", 20, stratum=name)] + trials("new", 20)
    assert judge(real=real + trials("new", 2, 18, stratum="dim")) == ("hold", {"trials/dim": "hold"})


def test_the_same_evidence_stops_shipping_once_it_is_old():
    found = evidence()
    assert decide(replace(found, today=found.today + timedelta(days=90)), GateSettings()).verdict == "insufficient"


def test_synthetic_trials_make_a_demonstration():
    decision = decide(evidence(origin="synthetic"), GateSettings())
    assert (decision.label, decision.exit_status) == ("ship (demonstration)", 12)


def test_below_the_level_gate_a_missed_success_warns_and_more_trials_are_needed():
    poor = episodes("new", failures=300)
    assert judge(sim=poor, trusted=False) == ("ship", {"success/nominal": "warn", "simulator": "warn"})
    assert judge(sim=poor, trusted=False, real=trials("new", 59))[0] == "insufficient"
    assert judge(sim=episodes("new", drops=60), trusted=False)[0] == "hold"
    assert judge(sim=poor, baseline=episodes("old"), trusted=False)[0] == "hold"


@pytest.mark.parametrize(("whose", "expected"), [("new", "insufficient"), (None, "insufficient"), ("a", "ship")])
def test_a_row_in_quarantine_that_may_be_the_candidates_trial_stops_a_ship(whose, expected):
    doubt = {
        "checkpoint_sha256": whose,
        "rows": 1,
        "first": {"source": "t.csv", "sheet": None, "row": 3, "reason": "odd"},
    }
    assert judge(doubts=[doubt], quarantined=1)[0] == expected


def test_a_file_in_the_inbox_that_cannot_be_read_stops_a_ship():
    assert judge(refused=[{"source": "inbox/t.xlsx", "reason": "it is cut short."}]) == (
        "insufficient",
        {"inbox": "insufficient"},
    )


@pytest.mark.parametrize(
    "others",
    [trials("new", 0, 20, batch=2), trials("new", 36, 24, batch=2), trials("new", 0, 60, batch=2, days_old=96)],
    ids=["later", "mixed", "stale"],
)
def test_trials_that_contradict_the_judged_ones_stop_a_ship(others):
    assert judge(real=trials("new", 60) + others, trusted=False)[0] == "insufficient"


def test_a_must_fix_scenario_that_fails_does_not_ship_on_trials_of_another_scene():
    sim = episodes("new") + episodes("new", WATCHED, failures=600)
    assert (
        judge(sim=sim, incidents=[STOP | {"must_fix": True}], trusted=False)[1][f"success/{WATCHED}"] == "insufficient"
    )


def test_with_no_baseline_a_watched_scenario_that_goes_badly_warns():
    sim = episodes("new") + episodes("new", WATCHED, 200, drops=190)
    assert judge(sim=sim, incidents=[STOP]) == ("ship", {f"incident/{WATCHED}": "warn"})


def test_a_baseline_that_has_gone_missing_stops_a_ship():
    assert judge(lost="v1") == ("insufficient", {"regression": "insufficient"})


@pytest.mark.parametrize(("is_log", "expected"), [(True, "ship"), (False, "insufficient")])
def test_a_half_written_file_stops_a_ship_unless_it_is_a_log(is_log, expected):
    assert judge(waiting=[{"source": "inbox/a", "reason": "it grows", "is_log": is_log}])[0] == expected


@pytest.mark.parametrize(
    ("delay_s", "warnings"), [(0.04, []), (0.08, ["drift/r1"]), (0.2, ["drift/r1", "range/slow/command_latency"])]
)
def test_a_robot_that_has_drifted_or_lies_outside_a_scenario_warns(delay_s, warnings):
    library = [
        scenario(name="nominal", mirrors="nominal"),
        scenario({"command_latency": {"seconds": {"uniform": [0.05, 0.1]}}}, "slow"),
    ]
    found = judge(
        sim=episodes("new") + episodes("new", "slow"),
        library=library,
        fits=[robot_fit(delay_s)],
        pins=[robot_fit(0.04)],
    )
    assert found == ("ship", dict.fromkeys(warnings, "warn"))


@pytest.mark.parametrize(("must_fix", "status"), [(False, "warn"), (True, "insufficient")])
@pytest.mark.parametrize("faults", [{"sensor_noise": {"target": "joint_vel", "std": 1}}, {"glare": {"strength": 1}}])
def test_a_fault_that_reaches_nothing_the_policy_uses_is_no_coverage(faults, must_fix, status):
    blind = scenario(faults, "blind", incidents=["inc-1"], accept={})
    library, sim = [scenario(name="nominal", mirrors="nominal"), blind], episodes("new") + episodes("new", "blind")
    assert judge(sim=sim, library=library, incidents=[STOP | {"must_fix": must_fix}])[1]["reach/blind"] == status


@pytest.mark.parametrize(
    ("where", "keys", "closed", "verdict"),
    [
        ("provisional", {}, None, "insufficient"),
        ("proposal", {}, None, "insufficient"),
        ("library", {}, None, "insufficient"),
        ("library", {"neighbour_of": "gone"}, None, "insufficient"),
        ("provisional", {}, "Safety: the fixture is gone", "ship"),
    ],
)
def test_a_severe_incident_stops_a_ship_until_its_scenario_is_confirmed_or_it_is_closed(where, keys, closed, verdict):
    made = scenario({"obstacle": {"height_m": 0.1}}, "wall", incidents=["inc-1"], **keys)
    found, checks = judge(
        sim=episodes("new") + episodes("new", "wall", 200 if keys else 600) + episodes("new", WATCHED),
        library=[scenario(name="nominal", mirrors="nominal"), *[made] * (where == "library")],
        growth=ExpansionRecord(proposals=[made] * (where == "proposal")),
        incidents=[STOP | {"must_fix": True, "closed": closed}],
    )
    assert checks.pop("incident/wall", None) == ("info" if keys else None)
    lacking = "unconfirmed/wall" if where == "library" and not keys else "coverage"
    assert (found, checks) == (verdict, {} if verdict == "ship" else {lacking: "insufficient"})


@pytest.mark.parametrize(
    ("height_m", "accept", "verdict"),
    [(0.14, None, "ship"), (0.02, None, "insufficient"), (0.14, {"violations_at_most": 0.9}, "insufficient")],
)
def test_a_severe_incidents_scenario_counts_only_as_it_was_confirmed(height_m, accept, verdict):
    confirmed, made = (
        scenario({"obstacle": {"height_m": height}}, "wall", incidents=["inc-1"], accept=accept)
        for height in (0.14, height_m)
    )
    search = {"at": "2026-05-01T00:00Z", "incidents": ["inc-1"], "modes": [], "outcome": "reproduced", "reason": ""}
    search["cause"] = "identified"
    assert (
        judge(
            sim=episodes("new") + episodes("new", "wall"),
            library=[scenario(name="nominal", mirrors="nominal"), made],
            growth=ExpansionRecord(expansions=[search | {"scenario": "wall", "conditions": confirmed.conditions}]),
            incidents=[STOP | {"must_fix": True}],
        )[0]
        == verdict
    )
