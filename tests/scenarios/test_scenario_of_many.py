"""One scenario applies to many tasks."""

import json
import shutil

import jsonschema
import polars as pl
import pytest

from simgate.fleet.records import INCIDENTS
from simgate.scenarios.hazards import read_hazard_register
from simgate.scenarios.library import load_library
from simgate.scenarios.suite import build_suite
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import column, commit
from tests.support.paths import PROJECT
from tests.support.pole_family import write_poles
from tests.support.workspaces import make_workspace, write_files

MEMBERS = ("short: {time_limit_s: 0.5}", "long:", "whole: {observations: null}")
LATE = {"id": "late", "task": "poles", "faults": {"command_latency": {"seconds": 0.02}}}


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    """Keep the tasks' descriptions from test to test, in a workspace whose path stays the same."""
    return make_workspace(tmp_path_factory.mktemp("poles")).root


@pytest.fixture
def root(described, monkeypatch):
    shutil.rmtree(described / "scenarios")
    (described / "hazards.yaml").unlink(missing_ok=True)
    write_poles(described, *MEMBERS)
    write_files(described, {"scenarios/late.yaml": LATE})
    monkeypatch.chdir(described)
    return described


def test_each_task_gets_its_own_scenario_and_seeds_and_the_written_id_selects_them_all(root, simgate):
    write_files(root, {"scenarios/plain.yaml": {"id": "plain", "task": ["short", "lo*"]}})
    ids = ["late.long", "late.short", "late.whole", "plain.long", "plain.short"]
    assert column(simgate("scenarios", "list")["scenarios"], "id") == ids

    assert simgate("checkpoints", "add", "balance.py", "--entry", "act", "--task", "poles,!whole")["tasks"] == [
        "long",
        "short",
    ]
    answer = simgate("rollout", "--scenario", "late", "--episodes", 3, "--out", "episodes.csv")
    assert column(answer["scenarios"], "id") == ["late.long", "late.short"]
    assert pl.read_csv("episodes.csv")["seed"].n_unique() == 6

    answer = simgate("rollout", "--task", "sh*", "--episodes", 3)
    assert (column(answer["scenarios"], "id"), answer["ran"]) == (["late.short", "plain.short"], 3)
    assert "balance does only long, short" in simgate("rollout", "--task", "whole").err
    assert "Name one of late.long, late.short" in simgate("replay", "late:0").err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"task": "door-*"}, "late.yaml:2: task: no task in tasks/ matches 'door-*'"),
        ({"task": ["long", "shrot"]}, "there is no task 'shrot'. Did you mean 'short'?"),
        ({"task": []}, "selects no task"),
        ({"faults": {"sensor_noise": {"target": "angle", "std": 0.1}}}, "for the task whole: faults.sensor_noise"),
        ({"time_limit_s": 2}, "It also fails for long, whole."),
    ],
)
def test_a_task_that_a_scenario_cannot_apply_to_is_an_error(root, simgate, keys, message):
    write_files(root, {"scenarios/late.yaml": LATE | keys})
    answer = simgate("scenarios", "check")
    assert answer.status == 2
    assert message in answer.err


def test_only_the_task_that_lost_something_is_weakened(root, simgate):
    write_files(root, {"scenarios/late.yaml": LATE | {"task": "long"}})
    commit(root)
    write_files(root, {"scenarios/late.yaml": LATE})
    assert simgate("scenarios", "diff")["weakened"] == []

    commit(root)
    write_files(root, {"scenarios/late.yaml": LATE | {"task": ["poles", "!short"]}})
    write_poles(root, MEMBERS[0], "long: {violation: none}", MEMBERS[2])
    texts = column(simgate("scenarios", "diff")["weakened"], "text")
    assert len(texts) == 2
    assert any("late.short" in text for text in texts)
    assert any("task long" in text for text in texts)


def test_a_renamed_scenario_is_compared_with_its_copy_for_the_same_task(root, simgate):
    commit(root)
    write_files(
        root, {"scenarios/late.yaml": LATE | {"id": "slow", "episodes": 10, "accept": {"success_at_least": 0.1}}}
    )
    texts = column(simgate("scenarios", "diff")["weakened"], "text")
    assert sum("success_at_least" in text for text in texts) == 3
    assert not any("the task went" in text for text in texts)


def test_a_hazard_selects_tasks_as_a_scenario_does(root):
    hazard = {"id": "fall", "description": "It falls.", "severity": "minor", "tasks": ["poles", "!whole"]}
    write_files(root, {"hazards.yaml": {"hazards": [hazard]}})
    assert read_hazard_register(WorkspaceFolder(root)).hazards[0].tasks == ("short", "long")


def test_an_incident_is_not_left_to_the_copies_of_a_scenario_for_tasks_that_are_not_gated(root):
    write_files(root, {"scenarios/late.yaml": LATE | {"incidents": "inc-1", "accept": {"success_at_least": 0.1}}})
    workspace = WorkspaceFolder(root)
    incidents = INCIDENTS.of([{"id": "inc-1", "must_fix": True, "type": "fall", "mode": "fall"}])
    library = load_library(workspace)
    suite = build_suite(tasks_of(workspace).specs, library, incidents, ["long"], (), workspace.settings.suite, None)
    assert suite.unaccepted == ("inc-1",)


def test_the_published_schema_takes_a_list_of_tasks():
    schema = json.loads((PROJECT / "docs" / "scenario.schema.json").read_text())
    jsonschema.validate(LATE | {"task": ["short", "long"]}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(LATE | {"task": []}, schema)
