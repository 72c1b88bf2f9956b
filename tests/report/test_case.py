"""The safety case follows from the hazard register, its checks and its curves."""

from dataclasses import replace

import numpy as np
import pytest

from simgate.gate.checks.check import Check
from simgate.gate.rates import Rate
from simgate.gate.weakening import find_weakenings
from simgate.report.page import render_case
from simgate.report.safety_case import SafetyCase, build_case
from simgate.scenarios.hazards import Hazard
from simgate.search.curves import CurvePoint, HazardCurve, judge_curve
from tests.support.episodes import scenario, specs
from tests.support.gate_evidence import contents, episodes, evidence, judge, trials
from tests.support.workspaces import TASK, write_files, write_scenario

MARKUP = "<img src=x><b>bold</b> {{ 7 * 7 }}"


def hazard(name="crush", severity="severe", **keys):
    return Hazard.model_validate({"id": name, "description": MARKUP, "severity": severity, **keys})


def nominal(**keys):
    return scenario(name="nominal", mirrors="nominal", **keys)


@pytest.mark.parametrize(
    ("severity", "verdict", "status"), [("severe", "insufficient", "insufficient"), ("moderate", "ship", "warn")]
)
def test_an_uncovered_hazard_stops_a_ship_where_it_is_severe(severity, verdict, status):
    assert judge(hazards=[hazard(severity=severity)]) == (verdict, {"hazard/crush": status})
    assert judge(hazards=[hazard(severity=severity)], library=[nominal(hazards=["crush"])]) == ("ship", {})


@pytest.mark.parametrize(
    ("keys", "limits"),
    [
        ({"accept": {"violations_at_most": 1}}, {}),
        ({}, {"peak_force_n": 100}),
        ({}, {"person_force_n": 1}),
        ({}, {"keep_out_entries": 0}),
    ],
    ids=["it cannot fail", "a laxer limit", "no person", "no zone"],
)
def test_a_scenario_that_could_not_see_the_harm_covers_nothing(keys, limits):
    verdict, checks = judge(hazards=[hazard(accept={"limits": limits})], library=[nominal(hazards=["crush"], **keys)])
    assert (verdict, checks) == ("insufficient", {"hazard/crush": "insufficient"})


def test_a_hazards_criteria_tighten_its_scenarios():
    keys = {"library": [nominal(hazards=["crush"])], "sim": episodes("new", drops=15)}
    assert judge(hazards=[hazard()], **keys) == ("ship", {})
    strict = hazard(accept={"violations_at_most": 0.005})
    assert judge(hazards=[strict], **keys) == ("hold", {"violations/nominal": "hold", "hazard/crush": "hold"})


@pytest.mark.parametrize(
    ("now", "said"),
    [
        (None, "the hazard crush is removed"),
        ({"severity": "minor"}, "the severity went from severe to minor"),
        ({"tasks": "peg-insertion"}, f"no longer applies to {TASK}"),
        ({"accept": {"limits": {"peak_force_n": 300}}}, "peak_force_n went from 250.0 to 300.0"),
        ({"accept": {}}, "peak_force_n went from 250.0 to none"),
    ],
)
def test_an_eased_register_is_a_weakening(now, said):
    was = {"accept": {"limits": {"peak_force_n": 250}}}
    old, new = (evidence(hazards=some).criteria for some in ([hazard(**was)], [hazard(**was | now)] if now else []))
    [change] = find_weakenings(old, new, specs(), ())
    assert said in change.text and not find_weakenings(old, old, specs(), ())


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("severity: grave", "severity"),
        ("severity: severe\n    tasks: [ur4]", "no task 'ur4'"),
        ("severity: severe\n    accept: {limits: {force: 3}}", "no monitor measures that"),
        ("severity: severe\n    curves: lag.seconds", "lag"),
        ("severity: minor\n  - {id: crush, description: b, severity: minor}", "used twice"),
    ],
)
def test_a_bad_register_is_refused_by_name(workspace, simgate, line, said):
    write_scenario(workspace.root, "nominal", hazards=["crush"])
    write_files(workspace.root, {"hazards.yaml": f"hazards:\n  - id: crush\n    description: a\n    {line}\n"})
    answer = simgate("scenarios", "check")
    assert answer.status == 2 and said in answer["error"] and "hazards.yaml" in answer["error"]


def test_a_register_that_is_emptied_or_misnamed_does_not_pass_for_none(workspace, simgate):
    (path := workspace.root / "hazards.yaml").touch()
    assert "is empty" in simgate("scenarios", "check")["error"]
    path.rename(path.with_suffix(".yml"))
    assert "Rename it hazards.yaml" in simgate("scenarios", "check")["error"]


def levels(*counts):
    """Each is how many of 24 stopped, and how many did harm."""
    rates = (
        [Rate.of(int(n), 24, 0.95) for n in (24 - stopped - harmed, stopped, harmed)] for stopped, harmed in counts
    )
    return tuple(
        CurvePoint(at=at, done=done, stopped=stopped, harmed=harmed) for at, (done, stopped, harmed) in enumerate(rates)
    )


@pytest.mark.parametrize(
    ("harshest", "finding"), [((0, 0), "copes"), ((24, 0), "stops"), ((23, 1), "unclear"), ((2, 12), "harms")]
)
def test_a_curve_tells_a_safe_stop_from_harm(harshest, finding):
    assert judge_curve(levels((0, 0), harshest), 0.05, 0.95)[0] == finding


def test_a_curve_on_its_threshold_is_seldom_called_harmful():
    drawn = np.random.default_rng(0).binomial(24, 0.05, (300, 6))
    assert np.mean([judge_curve(levels(*((0, n) for n in row)), 0.05, 0.95)[0] == "harms" for row in drawn]) <= 0.05


def test_the_case_shows_its_holes_as_plainly_as_its_coverage(open_page):
    late = scenario({"command_latency": {"seconds": 0.1}}, "late", hazards=["crush"])
    incident = {"mode": "collision", "must_fix": False, "source": "a.csv", "row": 2, "why": []}
    drawn = levels((0, 0), (6, 0), (2, 18))
    finding, reason = judge_curve(drawn, 0.05, 0.95)
    made = contents(
        hazards=[hazard("pinch", "minor"), hazard(mitigations=MARKUP, references="ISO/TS 15066")],
        library=[nominal(hazards=["crush"]), late, scenario(name="loose")],
        sim=episodes("new") + episodes("new", "late") + episodes("new", "loose", drops=1),
        real=trials("new", 60),
        trusted=False,
        incidents=[{"id": "inc-1", **incident}, {"id": "inc-2", "closed": "It was the floor.", **incident}],
        curves=[HazardCurve(hazard="crush", task=TASK, label="seconds", levels=drawn, finding=finding, reason=reason)],
    )
    case = build_case(made)
    assert {hole.kind: hole.subjects for hole in case.holes} == {
        "hazard with no scenario": ("pinch",),
        "simulator not validated": (TASK,),
        "scenario with no real evidence": ("late",),
        "harm under a stronger fault": ("crush",),
        "scenario with no hazard": ("loose",),
        "open incident": ("inc-1",),
        "incident closed by waiver": ("inc-2",),
    }
    assert SafetyCase.model_validate_json(case.model_dump_json()) == case
    page = open_page(render_case(case), 390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("#notice").bounding_box()["y"] < 400 and "certifies nothing" in page.inner_text("#notice")
    assert page.inner_text("#hazard-1").count(MARKUP) == 2 and page.locator("img").count() == 0
    assert "Real trials: 60 of 60" in page.text_content("#hazard-1 .diagram")
    assert "No scenario" in page.text_content("#hazard-2 .diagram")
    assert [float(bar.get_attribute("height")) for bar in page.locator(".curve rect.harmed").all()[:3]] == [0, 0, 105]
    assert page.pdf().count(b"/Type /Page\n") >= 2


def test_a_scenario_shows_the_gravest_of_its_checks_of_one_kind():
    passing = contents(hazards=[hazard()], library=[nominal(hazards=["crush"])])
    held = Check(name="metric/nominal/jerk", task=TASK, status="hold", reason="")
    passed = Check(name="metric/nominal/time", task=TASK, status="pass", reason="")
    decision = passing.decision.model_copy(update={"checks": (held, *passing.decision.checks, passed)})
    [argument] = build_case(replace(passing, decision=decision)).arguments
    assert [scenario.status for scenario in argument.scenarios] == ["hold"]
