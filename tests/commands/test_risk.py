"""`simgate risk` on a real MuJoCo task whose rate is known, and what its estimate does to recorded decisions."""

import json
import shutil

import pytest

from simgate import Workspace
from tests.support.commands import command, commit
from tests.support.decisions import night
from tests.support.lane_task import NORMAL, RATE, write_lane_scenario, write_lane_workspace
from tests.support.workspaces import write_files


@pytest.fixture
def lane(workspace):
    write_lane_workspace(workspace.root)
    return workspace.root


def checks_of(recorded, kind):
    return [check for check in recorded.decision.checks if check.kind == kind]


@pytest.mark.slow
def test_it_estimates_a_known_rate_once_and_its_likeliest_failure_replays(lane, simgate):
    answer = simgate("risk", "windy", "--metric", "off_line", "--episodes", 800)
    assert (answer["method"], answer["episodes"], answer["episodes_run"]) == ("importance", 800, 800)
    best_plain_upper = 3 / 800  # The rule of three, had all the episodes been plain and none failed.
    assert RATE / 3 < answer["lower"] < RATE < answer["upper"] < best_plain_upper / 2
    assert answer["upper_without_assumptions"] == answer["plain"]["upper"] > 0.01

    again = Workspace.open(lane).risk("windy", metric="off_line", episodes=800)
    assert (again["id"], again["probability"], again["episodes_run"]) == (answer["id"], answer["probability"], 0)
    assert "estimated before" in again.text
    assert "may have missed" in again.text.splitlines()[1]
    replayed = simgate("replay", answer["replay"])
    assert replayed.status == 0, replayed.err


def test_bad_input_and_a_task_that_never_runs_store_nothing(lane, simgate):
    assert "off_line" in simgate("risk", "windy", "--metric", "offline")["error"]
    assert "windy" in simgate("risk", "wind")["error"]
    write_lane_scenario(lane, parameters={"drift": NORMAL, "wind": 9})
    answer = simgate("risk", "windy")
    assert answer.status == 2
    assert "the scene blew away" in answer["error"]
    assert not (lane / "risks").exists()


@pytest.mark.slow
def test_a_crash_of_the_policy_is_a_failure_and_an_error_of_the_task_is_not(lane, simgate):
    source = "def act(observations):\n    assert observations['drift'][0] < 0\n    return [1.0]\n"
    write_files(lane, {"checkpoints/steady/policy.py": source})
    write_lane_scenario(lane, parameters={"drift": {"choice": [-1, 1]}, "wind": {"choice": [0, 9]}})
    answer = simgate("risk", "windy", "--episodes", 200, "--violations")
    assert answer["method"] == "plain"
    assert answer["lower"] < 0.25 < 0.75 < answer["upper"]
    assert answer["probability"] == pytest.approx(0.25, abs=0.1)
    assert "ended in an error" in answer["warnings"][0]


@pytest.mark.slow
def test_an_estimate_holds_a_checkpoint_and_deleting_it_clears_nothing(lane, simgate):
    write_lane_scenario(lane, accept={"violations_at_most": 1e-5}, hazards=["collision"])
    hazard = {"id": "collision", "description": "It leaves its lane.", "severity": "severe"}
    write_files(lane, {"hazards.yaml": {"hazards": [hazard]}})
    commit(lane)
    answer = command(lane, "risk", "windy")  # The installed command, guided by the nearness to failure.
    assert answer["lower"] < RATE < answer["upper"]

    held = night(lane, "steady")
    assert held.decision.verdict == "hold"
    assert [check.status for check in checks_of(held, "risk") + checks_of(held, "hazard")] == ["hold", "hold"]
    case = json.loads(held.files.safety_case.read_text())
    [rare] = case["rare_failures"]
    assert (rare["estimate"]["probability"], rare["hazards"]) == (answer["probability"], ["collision"])
    assert "rare failure" in [hole["kind"] for hole in case["holes"]]
    assert 'id="rare-failures"' in held.files.report.read_text()
    assert 'id="rare-failures"' in held.files.safety_case_page.read_text()

    shutil.rmtree(lane / "risks")
    assert simgate("audit", "reproduce", held.decision.id).status == 0
    after = night(lane, "steady")
    assert after.decision.verdict == "hold"
    assert not checks_of(after, "risk")
    assert any("importance sampling" in check.reason for check in checks_of(after, "earlier"))
