"""A must-fix incident whose cause is not identified is covered only once a person has accepted its scenario."""

import pytest

from simgate.report.page import render_report
from simgate.report.safety_case import build_case
from simgate.scenarios.expansions import Expansion, ExpansionRecord
from tests.support.episodes import scenario
from tests.support.gate_evidence import contents, episodes, judge

INCIDENT = {"id": "inc-1", "mode": "collision", "must_fix": True, "source": "reports.csv", "why": []}
BLOCKED = ("insufficient", {"coverage": "insufficient"})


def wall(height_m=0.14, name="wall"):
    return scenario({"obstacle": {"height_m": height_m}}, name, incidents=["inc-1"])


def search(cause, day=1, found=True):
    keys = {"scenario": "wall", "conditions": wall().conditions} if found else {}
    outcome = "reproduced" if found else "not_reproduced"
    return Expansion(
        at=f"2026-05-{day:02}T00:00Z", incidents=["inc-1"], modes=[], outcome=outcome, reason="", cause=cause, **keys
    )


def acceptance(day=2, incidents=("inc-1",), by="Safety"):
    at = f"2026-05-{day:02}T00:00Z"
    return {"at": at, "by": by, "scenario": "wall", "conditions": wall().conditions, "incidents": incidents}


def keys_of(searches, acceptances=(), library=None):
    library = library or [wall()]
    return {
        "sim": episodes("new") + [row for entry in library for row in episodes("new", entry.id)],
        "library": [scenario(name="nominal", mirrors="nominal"), *library],
        "growth": ExpansionRecord(expansions=searches, acceptances=acceptances),
        "incidents": [INCIDENT],
    }


@pytest.mark.parametrize(
    ("searches", "acceptances", "expected"),
    [
        ([search("identified")], [], ("ship", {})),
        ([search("consistent")], [], BLOCKED),
        ([search(None)], [], BLOCKED),
        ([search("consistent")], [acceptance()], ("ship", {"cause/wall": "warn"})),
        ([search("consistent")], [acceptance(incidents=["inc-2"])], BLOCKED),
        ([search("consistent"), search("consistent", day=3)], [acceptance()], ("ship", {"cause/wall": "warn"})),
        ([search("consistent"), search("unexplained", day=3, found=False)], [acceptance()], BLOCKED),
        ([search("identified"), search("unexplained", day=3, found=False)], [], BLOCKED),
    ],
    ids=["identified", "unaccepted", "old", "accepted", "for another", "same again", "overturned", "no longer"],
)
def test_only_a_log_or_a_person_lets_a_scenario_cover_it(searches, acceptances, expected):
    assert judge(**keys_of(searches, acceptances)) == expected


def test_an_acceptance_survives_a_new_name_and_not_an_edit():
    accepted = ([search("consistent")], [acceptance()])
    assert judge(**keys_of(*accepted, library=[wall(name="fixture")])) == ("ship", {"cause/fixture": "warn"})
    assert judge(**keys_of(*accepted, library=[wall(0.02)])) == BLOCKED


def test_a_second_scenario_that_only_names_the_incident_does_not_stand_in_for_the_acceptance():
    searches = [search("consistent"), search("unexplained", day=3, found=False)]
    verdict, checks = judge(**keys_of(searches, library=[wall(), wall(0.02, "kerb")]))
    assert (verdict, checks["unconfirmed/kerb"]) == ("insufficient", "insufficient")


def test_the_report_and_the_safety_case_say_who_accepted_it():
    report = contents(**keys_of([search("consistent")], [acceptance(by="<b>Safety")]))
    case = build_case(report)
    [gap] = [gap for gap in case.holes if gap.kind == "cause not identified"]
    assert "<b>Safety accepted wall" in gap.text
    assert "and &lt;b&gt;Safety accepted it" in render_report(report, case, None)
