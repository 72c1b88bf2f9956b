"""The report, in a real browser, and its summaries show the verdict and its evidence."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from simgate.gate.checks.check import Check
from simgate.report.changes import DecisionChanges
from simgate.report.contents import TaskHistory
from simgate.report.page import render_report
from simgate.report.safety_case import build_case
from simgate.report.summary import as_junit, as_markdown
from simgate.system.text import printable
from tests.support.episodes import scenario
from tests.support.gate_evidence import contents, decided, episodes, robot_fit, trials

MARKUP = "<img src=x onerror=\"document.title='broken'\"><b>bold</b> {{ 7 * 7 }}"
INCIDENT = {
    "id": "inc-1",
    "mode": "collision",
    "must_fix": False,
    "description": MARKUP,
    "source": "inbox/log.csv",
    "row": 7,
    "why": [],
}


@pytest.fixture
def show(open_page):
    def call(incidents=(), width=1280, **keys):
        made = contents(incidents=incidents, **keys)
        return open_page(render_report(made, build_case(made), DecisionChanges.of(made)), width)

    return call


def held(show, **keys):
    library = [
        scenario(name="nominal", mirrors="nominal"),
        scenario({"command_latency": {"seconds": 0.1}}, "slow", description=MARKUP),
    ]
    sim, baseline = (
        episodes(n) + episodes(n, "slow", drops=d) + episodes(n, "incident-collision", 200)
        for n, d in (("new", 300), ("old", 0))
    )
    return show([INCIDENT], sim=sim, baseline=baseline, library=library, **keys)


def test_the_verdict_and_its_reason_are_on_the_first_screen(show):
    page = held(show, origin="synthetic")
    assert (page.inner_text("h1"), page.title()) == ("Hold (demonstration)", "new: hold (demonstration)")
    reason = page.locator("#reasons tr").first
    assert "In slow it had a violation in 300 of 600" in reason.inner_text()
    assert reason.bounding_box()["y"] < 400
    assert page.locator("tbody.scenario").first.get_attribute("id") == "scenario-slow"


def test_intervals_and_the_scatter_are_drawn_where_the_numbers_say(show):
    page = held(show)
    plot = page.locator("#scenario-slow svg").nth(1)
    whole, span = plot.bounding_box(), plot.locator(".of-candidate line")
    ends = [span.evaluate(f"line => line.{end}.baseVal.value") / whole["width"] for end in ("x1", "x2")]
    assert ends == pytest.approx([0.466, 0.534], abs=0.002)
    points = [
        (float(c.get_attribute("cx")), float(c.get_attribute("cy"))) for c in page.locator(".scatter circle").all()
    ]
    assert len(set(points)) == 5 and {round(x + y) for x, y in points} == {384}  # All lie on the diagonal.


def test_an_incident_leads_to_its_scenario_and_its_text_stays_text(show):
    page = held(show)
    page.click("#incidents summary", position={"x": 5, "y": 10})
    assert MARKUP in page.inner_text("#incidents table") and "log.csv, row 7" in page.inner_text("#incidents table")
    assert page.locator("img:not(.fit)").count() == 0
    page.click("#incidents summary a")
    assert page.locator(":target").get_attribute("id") == "scenario-incident-collision"


def test_it_fits_a_phone(show):
    page = held(show, width=390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_report_with_no_evidence_says_what_is_missing(show):
    page = show(sim=[], real=[], library=[], trusted=False)
    assert page.inner_text("h1") == "Insufficient"
    assert "0 of the 60 real trials" in page.inner_text("#reasons")
    assert "no result" in page.inner_text("#trials")


def test_a_drifted_robot_is_warned_of_and_drawn(show):
    page = show(fits=[robot_fit(0.2, MARKUP)], pins=[robot_fit(0.04, MARKUP)])
    assert f"The robot {MARKUP} has drifted" in page.inner_text("#reasons")
    assert "No scenario of the library has command_latency" in page.inner_text("#reasons")
    assert (
        page.locator("#robots img").count() == 1
        and page.locator("#robots img").evaluate("img => img.naturalWidth") > 1000
    )


def test_it_says_what_zero_violations_prove_and_how_many_tries_came_before(show):
    earlier = [decided(real=trials("new", count)) for count in (3, 4)]
    page = show(earlier=earlier)
    assert "Zero in 600 shows only a rate of at most 0.5%" in page.inner_text(
        "#zero"
    ) and "299 clean" in page.inner_text("#zero")
    assert page.inner_text("#attempts") == "Since the last ship: 1 candidate and 2 reruns."
    assert page.evaluate("document.querySelector('#simulator img').naturalWidth") == 920  # With the trend beside it.
    assert "is the best in the trials too" in page.inner_text("#simulator")


def test_a_score_is_not_shown_as_success(show):
    real = [row | {"success": None, "scores": [{"name": "iou", "value": 0.9}]} for row in trials("new", 60)]
    text = show(real=real, rules={"needs_success": False, "scores": {"iou": {"at_least": 0.7}}}).inner_text("#trials")
    assert "Mean iou" in text and "0.900" in text and "uccess" not in text


def test_it_says_what_has_changed_since_the_last_decision(show):
    last = contents(sim=episodes("new"), baseline=episodes("old"))
    page = held(show, before=TaskHistory([last.decision], last.criteria, last.ingest_summary))
    said = page.inner_text("#changes")
    assert "The verdict went from ship to hold." in said and "slow is added" in said
    assert "In slow it had a violation in 300 of 600" in page.text_content("#changes details")
    assert [row.split()[2:4] for row in page.locator("#trend tbody tr").all_inner_texts()] == [
        ["✕", "hold"],
        ["✓", "ship"],
    ]


def test_500_scenarios_can_be_sorted_and_filtered(show):
    library = [scenario(name=f"s{n}", episodes=60, hazards=["crush"] * (n % 100 == 7)) for n in range(500)]
    page = show(
        library=library, sim=[row for n in range(500) for row in episodes("new", f"s{n}", 60, n % 5, 40 * (n == 321))]
    )

    def shown():
        return page.eval_on_selector_all(
            "tbody.scenario", "rows => rows.filter(r => r.offsetHeight).map(r => r.dataset.name)"
        )

    assert len(shown()) == 25 and shown()[0] == "s321"
    page.click("[data-sort=name]")
    assert shown()[:11] == [f"s{n}" for n in range(11)]
    page.click("[data-sort=success]")
    assert shown()[:2] == ["s4", "s9"]
    page.fill(".tools input", "CRUSH")
    assert shown() == ["s7", "s107", "s207", "s307", "s407"]
    page.fill(".tools input", "")
    page.select_option(".tools select", "hold")
    assert shown() == ["s321"]
    page.goto(f"{page.url}#scenario-s499")
    page.wait_for_selector("#scenario-s499")


@pytest.fixture(scope="module")
def shipped():
    return decided()


@given(st.text(st.sampled_from("`*_[]()<>!#|~&;\\:/@-+=. \n\x00\x1bawé1"), max_size=40))
@example(MARKUP + " [a](b) | www.example.org &amp; ~~c~~")
def test_a_users_text_stays_text_in_markdown_and_junit(shipped, text):
    decision = shipped.model_copy(update={"checks": (Check(name="trials", status="hold", reason=f"a {text} z"),)})
    cells = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(as_markdown(decision, None, ()))
    _, cell = (cells[place + 1] for place, token in enumerate(cells) if token.type == "td_open")
    assert {token.type for token in cell.children} == {"text"}
    read = "".join(token.content for token in cell.children).replace("\u200b", "")
    assert read.split() == printable(f"a {text} z").replace("`", "").split()
    [[_, case]] = JUnitXml.fromstring(as_junit(decision))
    assert case.result[0].message == printable(f"a {text} z")


@pytest.mark.parametrize(
    ("keys", "failed"),
    [
        ({}, []),
        ({"origin": "synthetic"}, ["verdict"]),
        ({"real": trials("new", 19)}, ["verdict", "trials", "trials/nominal"]),
    ],
)
def test_junit_fails_exactly_where_the_run_does(keys, failed):
    [suite] = JUnitXml.fromstring(as_junit(decision := decided(**keys)))
    assert sorted(case.name for case in suite if case.is_failure) == sorted(failed)
    assert (suite.tests, suite.failures) == (len(decision.checks) + 1, len(failed))
