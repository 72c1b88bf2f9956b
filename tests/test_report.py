"""The report, in a real browser."""

import pytest
from made_evidence import decided, episodes, evidence, robot_fit, trials
from support import scenario

from simgate.fleet.records import INCIDENTS
from simgate.gate.decision import decide
from simgate.report.page import Contents, render
from simgate.settings import GateSettings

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
def show(browser, tmp_path):
    def call(incidents=(), width=1280, rules=None, **keys):
        found = evidence(incidents=incidents, **keys)
        contents = Contents(
            decide(found, GateSettings(trials=rules or {})),
            found.lineups,
            found.suite,
            found.episodes,
            INCIDENTS.of(incidents),
            found.intake,
            found.fits,
            found.pins,
            found.validity,
            found.history,
        )
        (tmp_path / "report.html").write_text(render(contents), encoding="utf-8")
        page, requests, complaints = browser.new_page(viewport={"width": width, "height": 720}, offline=True), [], []
        page.on("request", lambda request: requests.extend([request.url] * (not request.url.startswith("data:"))))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "report.html").as_uri())
        assert (requests, complaints) == ([page.url], [])
        return page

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
