"""`expand` says how far a cause is known: identified by a log, only consistent with a failure, or unexplained."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from simgate.diagnosis.findings import Departure, FittedCause, LogDiagnosis, ReplayedSignal
from simgate.evidence.current import current_incidents, current_suite
from simgate.faults.base import FaultDraw
from simgate.policies.checkpoints import read_checkpoints
from simgate.report.log_plot import draw_log
from simgate.rollout.runtime import find_runtimes
from simgate.scenarios.expansions import save_expansion
from simgate.search.expansion import Expander
from simgate.search.groups import group_incidents
from simgate.search.runner import SearchRunner
from simgate.tasks.registry import tasks_of
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder
from tests.support.pole_logs import MAPPING, PERIOD_S, fall_log
from tests.support.pole_team import TODAY, blocking, reason

pytestmark = pytest.mark.slow

SIGNAL = ReplayedSignal("state[2] <b>$", np.arange(9.0), np.zeros(9), np.arange(9.0))
DEPARTURE = Departure(0.12, ("state[2]",), ("hinge",))


def fitted(fault="command_latency", target="action", **values):
    return FittedCause(f"{fault} on {target}", (FaultDraw(fault, target, values),), misfit=1.1)


def diagnosis(finding, best=None, *rivals):
    return LogDiagnosis(finding, "So it is.", best, rivals, departure=DEPARTURE, signals=(SIGNAL,), period_s=PERIOD_S)


@pytest.fixture
def expand(team):
    """Provide a function that ingests logs or reports, and expands them under the given diagnoses, in their order."""

    def call(tables, diagnoses=None):
        team.set(expand__samples=4, expand__confirm_episodes=48, rollout__workers=1)
        team.write({"mappings/logs.yaml": MAPPING | {"files": ["log-*.csv"]}})
        team.write({f"inbox/{name}.csv": table for name, table in tables.items()})
        team.simgate("ingest", "inbox")
        workspace = WorkspaceFolder(team.root)
        incidents = current_incidents(workspace).sort("robot")
        groups, unsearchable = group_incidents(
            incidents, incidents["id"].to_list(), read_checkpoints(workspace), tasks_of(workspace)
        )
        if not groups:
            return unsearchable
        [group] = groups
        runner = SearchRunner(workspace, find_runtimes(workspace, ["pole"], None)["pole"], group.checkpoint)
        expander = Expander(runner, group, current_suite(workspace, ["pole"]).entries, on_progress=print)
        if diagnoses:
            return list(expander.expand(dict(zip(incidents["id"], diagnoses, strict=True))))
        return list(expander.expand(expander.diagnose()))

    with shared_workers():
        yield call


def late_logs(number):
    return {f"log-{index}": fall_log(f"r{index}", delay_ticks=5, seed=index) for index in range(number)}


def test_each_finding_of_a_replay_gives_its_own_result_and_only_like_logs_are_merged(expand):
    diagnoses = [
        diagnosis("fits", fitted(seconds=0.2, onset_s=0.4)),
        diagnosis("fits", fitted(seconds=0.18, onset_s=0.5)),
        diagnosis("fits", fitted(seconds=0.4)),
        diagnosis("fits", fitted("observation_latency", "state", seconds=0.2)),
        diagnosis("ambiguous", fitted("sensor_noise", "state", std=1e-6), fitted("jitter", seconds=0.5)),
        diagnosis("nothing_fits", fitted(seconds=0.2)),
        diagnosis("fits", fitted("sensor_noise", "state", std=1e-6)),
    ]
    results = expand(late_logs(7), diagnoses)

    summaries = [(len(r.expansion.incidents), r.expansion.cause, r.expansion.faults) for r in results]
    assert summaries == [
        (2, "identified", ("command_latency",)),
        (1, "identified", ("command_latency",)),
        (1, "identified", ("observation_latency",)),
        (1, "consistent", ("jitter",)),
        (1, "unexplained", ()),
        (1, "unexplained", ()),
    ]
    merged, _, _, rivalled, departing, harmless = results
    [latency] = merged.scenarios[0].faults
    assert latency.values["seconds"].bounds == (0.162, 0.22)
    assert latency.values["onset_s"].bounds == (0.34, 0.56)
    assert [fit.faults[0].onset_s for fit in (merged.expansion.fit, *merged.expansion.merged_fits)] == [0.4, 0.5]
    assert rivalled.expansion.rivals == ("sensor_noise on state",)
    assert (departing.expansion.outcome, departing.scenarios, departing.expansion.episodes) == ("not_reproduced", (), 0)
    assert "at 0.12 s, in hinge" in departing.expansion.reason
    assert "does not account for the failure" in harmless.expansion.reason
    assert "No monitor of pole can tell 'fall'" in merged.expansion.caveats[0]
    ElementTree.fromstring(draw_log(merged.overlay, merged.expansion))


def test_fitted_values_that_seldom_fail_are_stretched_and_the_result_says_so(expand):
    [result] = expand(late_logs(1), [diagnosis("fits", fitted(seconds=0.04))])
    low, high = result.scenarios[0].faults[0].values["seconds"].bounds
    assert (result.expansion.cause, low) == ("identified", 0.036) and high > 0.06
    assert "times as harsh" in result.expansion.caveats[0]


def test_a_cause_that_seldom_fails_at_any_strength_is_identified_and_gets_no_scenario(expand, monkeypatch):
    monkeypatch.setattr("simgate.search.reduction.MIN_REPRODUCTION_RATE", 1.01)  # Every rate is then too low.
    [result] = expand(late_logs(1), [diagnosis("fits", fitted(seconds=0.2))])
    expansion = result.expansion
    assert (expansion.cause, expansion.outcome, expansion.scenario) == ("identified", "not_reproduced", None)


@pytest.mark.parametrize(("departs_s", "cause"), [(0.0, "unexplained"), (1.0, "identified")])
def test_a_fault_that_the_simulation_withstands_is_identified_only_if_it_is_seen_to_begin(expand, departs_s, cause):
    harmless = diagnosis("fits", fitted("sensor_bias", "state", size=1e-6))
    [result] = expand(late_logs(1), [replace(harmless, departure=replace(DEPARTURE, time_s=departs_s))])
    expansion = result.expansion
    assert (expansion.cause, expansion.outcome, expansion.scenario) == (cause, "not_reproduced", None)


@pytest.mark.parametrize("order", [1, -1])
def test_a_fault_that_the_log_shows_and_the_failure_does_not_need_is_not_named(expand, order):
    causes = [fitted(seconds=0.2), fitted("sensor_noise", "state", std=1e-6)][::order]
    both = replace(causes[0], faults=(*causes[0].faults, *causes[1].faults))
    [result] = expand(late_logs(1), [diagnosis("fits", both)])
    expansion = result.expansion
    assert (expansion.faults, expansion.switched_off) == (("command_latency",), ("sensor_noise on state",))
    assert (expansion.reproduction.cause, expansion.rivals) == ("command_latency on action", ())


def test_a_log_that_is_not_replayed_rules_faults_out_and_measures_the_delay(expand):
    [result] = expand(late_logs(1))
    expansion = result.expansion
    assert (expansion.cause, expansion.faults) == ("consistent", ("command_latency",))
    assert expansion.fit.finding == "not_replayed"
    assert expansion.fit.ruled_out["sensor_dropout on state"] == "state never repeats a reading."
    low, high = result.scenarios[0].faults[0].values["seconds"].bounds
    assert 0.07 <= low <= high <= 0.13
    assert result.overlay.signals[0].faulty and draw_log(result.overlay, expansion).startswith(b"<?xml")


def test_a_fault_that_the_replay_rules_out_reproduces_nothing(expand, team):
    faults = tasks_of(WorkspaceFolder(team.root))["pole"].spec.faults
    ruled_out = {f"{name} on {target}": "It would show." for name in faults for target in ("state", "action")}
    [result] = expand(late_logs(1), [replace(diagnosis("no_departure"), ruled_out=ruled_out)])
    assert (result.expansion.outcome, result.expansion.cause) == ("not_reproduced", "unexplained")


@pytest.mark.parametrize("text", ["It closed the drawer instead of opening the window.", "It did the wrong task."])
def test_a_failure_that_no_monitor_can_tell_is_not_searched_for(expand, text):
    [skipped] = expand({"report": [{"id": "A", "date": TODAY, "checkpoint": "balance", "description": text}]})
    assert "No monitor can tell" in skipped.reason


def test_a_report_identifies_nothing_and_its_scenario_covers_it_only_once_it_is_accepted_by_name(expand, team):
    report = {"id": "A", "date": TODAY, "checkpoint": "balance", "type": "fall", "latency_s": 0.2}
    [result] = expand({"report": [report]})
    assert (result.expansion.cause, result.expansion.fit) == ("consistent", None)
    files = save_expansion(WorkspaceFolder(team.root), result.expansion, result.scenarios, plot=b"<svg/>")
    name = result.expansion.scenario

    assert team.simgate("scenarios", "accept", "--all")["awaiting"] == [name]
    assert (team.root / "scenarios" / "incidents" / files.plot.name).is_file()
    assert "library already" in team.simgate("scenarios", "accept", f"{name}-milder")["error"]
    assert (
        f"scenarios accept {name}" in current_suite(WorkspaceFolder(team.root)).spoiled[result.expansion.incidents[0]]
    )

    accepted = team.simgate("scenarios", "accept", name, "--by", "Safety", "--reason", "The link was slow")
    assert (accepted["acceptances"][0]["by"], accepted["awaiting"]) == ("Safety", [])
    decision = team.run()
    assert "coverage" not in blocking(decision)
    assert "not identified. Safety accepted" in reason(decision, "cause")
