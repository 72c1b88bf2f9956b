"""A policy that is told its task goes through the gate, the report and `expand`."""

import pytest

from simgate.datasets.scenarios import named_scenarios, scenarios_that_teach
from simgate.errors import InputError
from simgate.workspace.folder import WorkspaceFolder
from tests.support.errands import write_errand, write_listener
from tests.support.workspaces import UNILLUSTRATED, make_workspace, set_params, write_files, write_scenario

STAGES = {"set_off": "info.set_off", "approach": "info.near", "fetch": None}
BOTH = ["fetch the red ball", "fetch the blue ball"]


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = make_workspace(tmp_path).root
    monkeypatch.chdir(root)
    write_errand(root, stages=STAGES, failure_modes={"wrong_object": "info.wrong_ball"})
    write_listener(root)
    write_scenario(root, "mute", task="errand", episodes=30, faults={"instruction_empty": {}})
    write_scenario(root, "swapped", task="errand", episodes=60, faults={"instruction_swapped": {"wordings": BOTH}})
    return root


def test_rollout_says_whether_a_policy_listens_and_where_it_fails(root, simgate):
    answer = simgate("rollout", "--checkpoint", "listener", "--episodes", 20)
    assert [reading["reading"] for reading in answer["listening"]] == ["listens", "listens"]
    swapped = answer["listening"][1]["probed"]
    assert swapped["events"] == 0 < swapped["finished"] < 20  # A swap for the true text is left out.
    failures = {scenario["id"]: scenario["failures"] for scenario in answer["scenarios"]}
    assert failures["errand"] is None
    assert failures["mute"] == {
        "failures": 20,
        "stages": {"set_off": 20, "approach": 0, "fetch": 0},
        "modes": {"stall": 20},
    }
    assert failures["swapped"]["modes"] == {"wrong_object": swapped["finished"]}


@pytest.mark.slow
def test_a_probe_neither_blocks_nor_passes_and_the_success_check_says_where_it_fails(root, simgate_on_prefect):
    write_scenario(root, "typed", task="errand", episodes=60, faults={"instruction_typos": {"share": 0.2}})
    set_params(root, gate__probes__episodes=0, **UNILLUSTRATED)
    checks = {check["name"]: check for check in simgate_on_prefect("run", "--candidate", "listener")["checks"]}
    of_probes = {name: check["status"] for name, check in checks.items() if name.endswith(("/mute", "/swapped"))}
    assert of_probes == dict.fromkeys(["inform/mute", "inform/swapped", "listening/mute", "listening/swapped"], "info")
    assert "in set_off; by mode, " in checks["success/typed"]["reason"]
    [report] = root.glob("results/**/report.html")
    assert "It listens: with an empty instruction" in report.read_text()
    assert "listener had 30 failures: by stage, 30 in set_off; by mode, 30 stall." in report.read_text()


@pytest.mark.slow
@pytest.mark.exhaustive
def test_expand_finds_that_errors_in_the_instruction_make_it_take_the_wrong_object(root, simgate):
    write_listener(
        root, "guesser", 'def act(observations):\n    return [1 if "blue" in observations["instruction"] else -1]\n'
    )
    report = "id,time,checkpoint,description\nA,2026-12-01 10:00,guesser,It fetched the wrong ball\n"
    write_files(root, {"inbox/incidents.csv": report})
    simgate("ingest")
    [proposal] = simgate("expand")["scenarios"]
    assert "instruction_" in str(proposal)


def test_no_dataset_is_made_from_a_probe(root):
    workspace = WorkspaceFolder(root)
    teaching = scenarios_that_teach(workspace, named_scenarios(workspace, ["errand"], []))
    assert [entry.scenario.id for entry in teaching] == ["errand"]
    with pytest.raises(InputError, match="teach a policy not to listen"):
        scenarios_that_teach(workspace, named_scenarios(workspace, ["errand"], ["swapped"]))


@pytest.mark.slow
def test_a_swap_takes_the_instructions_of_other_tasks(root, simgate):
    write_errand(root, "red", instruction="fetch the red ball")
    write_errand(root, "wave", instruction="wave <b>twice</b>")
    write_listener(root, "red", task="red")
    write_scenario(root, "other", task="red", faults={"instruction_swapped": {"tasks": ["red", "wa*"]}})
    simgate("rollout", "--checkpoint", "red", "--scenario", "other", "--episodes", 3, "--out", "out.csv")
    assert (root / "out.csv").read_text().count("wave <b>twice</b>") == 3
