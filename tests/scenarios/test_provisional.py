"""Every incident gets a provisional scenario of what its task offers, or a reason."""

from dataclasses import replace
from functools import partial

import pytest

from simgate import Workspace
from simgate.fleet.records import INCIDENTS
from simgate.fleet.triage.modes import CAUSES, MODES
from simgate.scenarios.comparing import weakenings
from simgate.scenarios.fault_specs import parse_faults
from simgate.scenarios.mild_faults import DeclaredCauses, read_declared_causes
from simgate.scenarios.provisional import make_provisional_scenarios
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import build_suite
from simgate.scenarios.usual_causes import CAUSES_BY_CATEGORY, CAUSES_BY_MODE, MODES_WITHOUT_CAUSES
from simgate.tasks.spec import Actions, TaskSpec
from simgate.tasks.zoo import ZOO
from simgate.workspace.settings import SuiteSettings
from tests.support import pole_team
from tests.support.episodes import specs
from tests.support.workspaces import checkout, make_workspace, set_params, write_files

BARE = TaskSpec("bare", 0.02, 10.0, None, {"last": 2, "state": 4}, Actions([0.0, 0.0]), echo="last")
"""A task that offers only the faults on its signals."""


def walker(trunk_kg=10.0):
    bodies = ("foot", "trunk")
    return replace(
        BARE,
        name="walker",
        physical_faults={"friction": ("foot", "floor"), "slope": ("floor",)}
        | dict.fromkeys(("push", "payload", "added_mass"), bodies),
        nominal={
            ("payload", "foot", "mass_kg"): (0.5, 0.5),
            ("payload", "trunk", "mass_kg"): (trunk_kg, trunk_kg),
            ("friction", "floor", "coefficient"): (1.0, 1.0),
        },
    )


def table(*rows):
    return INCIDENTS.of({"id": f"inc-{place}", "must_fix": False, **row} for place, row in enumerate(rows))


def made_for(task, declared=None, /, **incident):
    """Return the scenarios of one incident, and the reasons for having none."""
    causes = declared or DeclaredCauses()
    scenarios, uncovered = make_provisional_scenarios(table(incident), [task.name], {task.name: task}, lambda _: causes)
    return scenarios, [group.reason for group in uncovered]


def faults_for(task, declared=None, **incident):
    [scenario], _ = made_for(task, declared, **incident)
    return {
        (spec.name, spec.target): {key: value.bounds for key, value in spec.values.items()} for spec in scenario.faults
    }


def suite_of(task, incident, library=(), earned=()):
    return build_suite({task.name: task}, library, table(incident), [task.name], earned, SuiteSettings(), None)


def test_every_mode_and_category_has_usual_causes_or_a_reason():
    assert CAUSES_BY_MODE.keys() | MODES_WITHOUT_CAUSES.keys() >= MODES.keys()
    assert CAUSES_BY_CATEGORY.keys() == CAUSES.keys()
    for mode in CAUSES_BY_MODE.keys() & MODES.keys():
        assert CAUSES_BY_MODE[mode].category in (None, MODES[mode].category), mode
    for causes in [*CAUSES_BY_MODE.values(), *CAUSES_BY_CATEGORY.values()]:
        assert {name for names in causes.choices for name in names} <= set(BARE.faults.fault_names)


@pytest.mark.parametrize("name", [*ZOO, "bare", "walker"])
def test_each_incident_has_a_scenario_or_a_reason_and_never_both(name):
    tasks = {**specs(), "bare": BARE, "walker": walker()}
    kinds = [{"mode": mode, "category": usual.category} for mode, usual in MODES.items()]
    kinds += [{"mode": "Überhitzung 過熱", "category": category} for category in CAUSES]
    incidents = table(*(kind | facts for kind in kinds for facts in ({}, {"speed_rad_s": 0.0}, {"payload_kg": 2.0})))
    declared = partial(read_declared_causes, checkout()) if name in ZOO else None
    scenarios, uncovered = make_provisional_scenarios(incidents, [name], tasks, declared)
    guarded = {incident for scenario in scenarios for incident in scenario.incidents}
    explained = [incident for group in uncovered for incident in group.incidents]
    assert sorted([*guarded, *explained]) == sorted(incidents["id"])
    assert len(guarded) > len(explained)


def test_a_fall_gets_a_push_in_proportion_to_the_robot_on_slippery_ground():
    faults = faults_for(walker(), mode="fall", category="physics")
    assert faults["friction", "floor"] == {"coefficient": (0.6, 0.9)}
    assert faults["push", "trunk"]["force_n"] == (20, 60)
    assert faults_for(walker(trunk_kg=50.0), mode="fall")["push", "trunk"]["force_n"] == (100, 300)


def test_a_fall_with_no_physics_to_change_gets_faults_on_the_signals_at_the_tasks_rate():
    assert faults_for(BARE, mode="fall").keys() == {("sensor_noise", "state"), ("command_latency", "action")}
    assert faults_for(replace(BARE, period_s=0.1), mode="fall")["command_latency", "action"]["seconds"] == (0.05, 0.15)


def test_a_report_that_says_why_gets_faults_of_that_category():
    assert faults_for(walker(), mode="fall", category="timing") == {
        ("command_latency", "action"): {"seconds": (0.01, 0.03)}
    }


def test_a_walkers_measured_payload_is_a_load_on_its_trunk_and_its_friction_is_the_floors():
    assert faults_for(walker(), mode="fall", payload_kg=3.0) == {("added_mass", "trunk"): {"mass_kg": (2, 4)}}
    assert faults_for(walker(), mode="fall", friction=0.3) == {("friction", "floor"): {"coefficient": (0.25, 0.5)}}


def test_the_settings_come_before_the_tasks_causes_and_each_gives_its_mildest_quarter():
    task = walker()
    by_task = parse_faults(
        {"friction": {"target": "foot", "coefficient": {"uniform": [0.1, 0.5]}}, "push": {"force_n": 7}}, task
    )
    in_settings = parse_faults({"slope": {"angle_rad": {"uniform": [-0.4, 0.8]}}}, task)
    assert faults_for(task, DeclaredCauses(by_task=by_task), mode="fall") == {
        ("friction", "foot"): {"coefficient": (0.4, 0.5)},
        ("push", "foot"): {"force_n": (7, 7)},
    }
    assert faults_for(task, DeclaredCauses(in_settings, by_task), mode="fall") == {
        ("slope", "floor"): {"angle_rad": (-0.1, 0.2)},
        ("push", "foot"): {"force_n": (7, 7)},
    }


@pytest.mark.parametrize("mode", ["wrong_task", "wrong_object", "stall"])
def test_a_policys_own_mistake_is_guarded_by_the_plain_task(mode):
    assert faults_for(BARE, mode=mode) == {}


def test_errors_in_the_instruction_guard_a_wrong_task_only_where_the_team_calls_them_plausible():
    task = replace(BARE, instruction="Open the door.")
    declared = DeclaredCauses(parse_faults({"instruction_typos": {"share": {"uniform": [0.0, 0.2]}}}, task))
    assert faults_for(task, mode="wrong_task") == {}
    assert faults_for(task, declared, mode="wrong_task") == {("instruction_typos", "instruction"): {"share": (0, 0.05)}}


def test_the_person_of_a_near_miss_leaves_so_that_a_robot_that_waits_can_finish():
    task = replace(BARE, physical_faults={"person": ("person",)})
    assert faults_for(task, mode="near_miss")["person", "person"]["duration_s"] == (0.6, 1.2)


def test_a_fast_task_keeps_its_earlier_scenario_and_gains_a_mild_one():
    scenarios, _ = made_for(BARE, mode="latency")
    assert {scenario.id: scenario.faults[0].values["seconds"].bounds for scenario in scenarios} == {
        "incident-latency": (0.05, 0.15),
        "incident-latency-mild": (0.01, 0.03),
    }


@pytest.mark.parametrize(
    ("task", "incident", "missing", "remedy"),
    [
        (BARE, {"mode": "unclassified"}, "could not tell", "incidents label"),
        (BARE, {"mode": "overheating"}, "thermal_fade, which needs", "Add that to the task"),
        (BARE, {"mode": "fall", "payload_kg": 3.0}, "cannot apply payload", "scenario of your own"),
        (replace(BARE, imported=True), {"mode": "stall"}, "are imported", "import them under a condition"),
        (BARE, {"mode": "fall", "task": "weld"}, "no task 'weld'", "Bind it"),
    ],
)
def test_a_reason_says_what_is_missing_and_what_to_do(task, incident, missing, remedy):
    scenarios, [reason] = made_for(task, **incident)
    assert not scenarios
    assert missing in reason and remedy in reason


@pytest.mark.parametrize("mode", ["fall", "stall"])
def test_a_provisional_scenario_does_not_cover_a_must_fix_incident(mode):
    suite = suite_of(BARE, {"mode": mode, "must_fix": True})
    assert [entry.role for entry in suite.entries] == ["thresholds"]
    assert suite.unaccepted == ("inc-0",)


def test_a_teams_scenario_may_have_the_id_of_a_provisional_one():
    suite = suite_of(BARE, {"mode": "fall"}, [Scenario.of(BARE, id="incident-fall")])
    assert [entry.scenario.id for entry in suite.entries] == ["incident-fall", "guarded-fall"]


def test_the_plain_provisional_scenario_does_not_excuse_removing_the_librarys():
    nominal = Scenario.of(BARE, id="nominal")
    before = suite_of(BARE, {"mode": "unclassified"}, [nominal])
    after = suite_of(BARE, {"mode": "stall"}, earned=[nominal.conditions])
    assert [change.subject for change in weakenings(before.entries, after.entries, {"bare": BARE})] == ["nominal"]


@pytest.mark.slow
def test_a_team_sees_the_scenario_or_the_reason_of_each_incident_on_its_own_task(simgate, tmp_path, monkeypatch):
    make_workspace(tmp_path)
    reports = "id,task,description\nP-1,pole,The robot fell over\nP-2,pole,Something odd happened\n"
    write_files(tmp_path, {"tasks/pole.yaml": pole_team.TASK, "reports.csv": reports})
    write_files(tmp_path, pole_team.policy_files("balance"))
    plausible = {"pole": {"sensor_noise": {"std": {"uniform": [0.002, 0.01]}}}}
    set_params(tmp_path, expand__plausible=plausible)
    monkeypatch.chdir(tmp_path)
    assert simgate("ingest", "reports.csv").status == 0

    listed = simgate("scenarios", "list")  # The task has no scenario in the library.
    assert [scenario["id"] for scenario in listed["scenarios"]] == ["incident-fall"]
    assert [group["type"] for group in listed["uncovered"]] == ["unclassified"]
    [scenario] = simgate("incidents", "show", "P-1")["scenarios"]
    assert scenario["faults"]["sensor_noise"]["std"] == {"uniform": [0.002, 0.004]}
    assert "incidents label" in simgate("incidents", "show", "P-2")["no_scenario"]

    episodes = Workspace.open(tmp_path).rollout(checkpoint="balance", scenarios=["incident-fall"], episodes=10)
    assert episodes["success"].all()

    write_files(tmp_path, {"scenarios/broken.yaml": "id: broken\n"})
    assert "broken.yaml" in simgate("incidents", "show", "P-1")["no_scenario"]
