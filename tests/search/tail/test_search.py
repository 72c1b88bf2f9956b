"""`simgate search` on a real sled, whose failures can be worked out by hand."""

from pathlib import Path

import pytest

from simgate import Workspace
from simgate.evidence.input_files import find_input_files
from simgate.evidence.lineup import choose_lineups
from simgate.identification.records import QUANTITIES
from simgate.scenarios.suite import Suite
from simgate.search.tail.records import Searches
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import column
from tests.support.decisions import MARKUP, night
from tests.support.pole_family import write_poles
from tests.support.workspaces import UNILLUSTRATED, make_workspace, set_params, write_files

MODEL = """
    <mujoco><option timestep="0.02" gravity="0 0 0"/><worldbody>
      <body name="sled"><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body>
    </worldbody><actuator><motor name="thrust" joint="x"/></actuator></mujoco>
"""
CODE = """
    class Slide:
        def __init__(self, model, data, rng, parameters):
            self.data = data
            self.drag_n = parameters["wind_n"] + parameters["mud_n"] + rng.uniform(0, 0.01)

        def observe(self):
            return {"speed": self.data.qvel[:1]}

        def act(self, action):
            self.data.ctrl = action - self.drag_n

        def success(self):
            return self.data.qvel[0] > 0.4
"""
BINDING = {
    "kind": "mujoco",
    "model": "sled.xml",
    "entry": "task.py:Slide",
    "period_s": 0.04,
    "time_limit_s": 0.4,
    "violation": "none",
    "parameters": {
        "wind_n": {"default": 0, "range": [0, 1.5], "harder": "higher"},
        "mud_n": {"default": 0, "range": [0, 1.5], "harder": "higher"},
    },
}
"""The sled needs a net force of 1 N. So a thrust of 3 N fails once the wind and the mud add up to 2 N."""


def pusher(name, action):
    manifest = {"task": "slide", "kind": "python", "entry": "policy.py:act", "observations": ["speed"]}
    source = f"def act(observations):\n    return [{action}]\n"
    return {f"checkpoints/{name}/policy.py": source, f"checkpoints/{name}/manifest.yaml": manifest}


def write_team(root):
    task = {"sled.xml": MODEL, "task.py": CODE, "task.yaml": BINDING}
    write_files(root, {f"tasks/slide/{name}": content for name, content in task.items()})
    write_files(root, pusher("new", 3) | pusher("old", 6) | {"scenarios/calm.yaml": {"id": "calm", "task": "slide"}})
    set_params(root, candidate="new", baseline="old")


def pin_delay(root, low_s, high_s):
    joint = {"name": "x", "period_s": 0.04} | {name: {"low": 0, "high": 1} for name in QUANTITIES}
    joint["delay_s"] = {"value": low_s, "low": low_s, "high": high_s}
    write_files(root, {"robots/first.yaml": {"robot": "first", "joints": [joint]}})


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """Return a workspace, and the answer of its search."""
    workspace = make_workspace(tmp_path_factory.mktemp("searched"))
    write_team(workspace.root)
    pin_delay(workspace.root, 0.02, 0.3)
    return workspace, Workspace.open(workspace.root).search(episodes=500)


def failure_of(answer, *faults):
    [failure] = [failure for failure in answer["failures"] if sorted(failure["faults"]) == sorted(faults)]
    return failure


def test_two_parameters_that_are_harmless_alone_are_found_reduced_and_compared_with_the_baseline(searched):
    _, answer = searched
    failure = failure_of(answer, "mud_n", "wind_n")
    assert 1.99 <= sum(failure["values"]["parameters"].values()) < 2.2
    assert (failure["mode"], failure["rate"], failure["failures"]["finished"]) == ("unfinished", 1.0, 8)
    assert failure["failures"]["lower"] == pytest.approx(0.05 ** (1 / 8))
    assert [alone["failures"]["events"] for alone in failure["alone"]] == [0, 0]
    assert (failure["baseline_fails"], failure["baseline"]["finished"]) == (False, 8)
    assert answer["episodes"] <= 500
    assert len({frozenset(failure["faults"]) for failure in answer["failures"]}) == len(answer["failures"])


@pytest.mark.slow
def test_the_envelope_brackets_the_true_limits_beside_the_fleets_range(searched, open_page):
    _, answer = searched
    [latency] = [row for row in answer["envelope"] if row["fault"] == "command_latency"]
    for limit, thrust_n in ((latency["candidate"], 3), (latency["baseline"], 6)):
        true_limit_s = 0.4 - 0.4 / thrust_n
        assert limit["takes"]["strength"] < true_limit_s + 0.02  # A delay is rounded to whole ticks.
        assert (limit["fails"] or {"strength": 1})["strength"] > true_limit_s - 0.02
    assert latency["fleet"] == {"low": 0.02, "high": 0.3, "source": "1 robot"}

    page = open_page(Path(answer["page"]).read_text())
    assert "it fails there" in page.locator("tr", has_text="command_latency on action: seconds").first.inner_text()


@pytest.mark.slow
def test_a_proposal_fails_again_and_is_judged_only_once_it_is_accepted(searched, simgate, monkeypatch):
    workspace, answer = searched
    monkeypatch.chdir(workspace.root)
    failure = failure_of(answer, "mud_n", "wind_n")
    scenario = failure["scenario"]

    def is_judged():
        folder = WorkspaceFolder(workspace.root)
        inputs = find_input_files(folder, choose_lineups(folder, None)).files
        roles = {row["id"]: row["role"] for row in simgate("scenarios", "list")["scenarios"]}
        return any(scenario in file.path for file in inputs), roles[scenario]

    assert (workspace.root / failure["path"]).is_file()
    assert not Workspace.open(workspace.root).rollout(scenarios=[scenario], episodes=5)["success"].any()
    assert is_judged() == (False, "inform")
    assert not workspace.decisions.exists()

    assert column(simgate("scenarios", "accept", scenario)["accepted"], "path") == [f"scenarios/search/{scenario}.yaml"]
    assert is_judged() == (True, "thresholds")

    again = simgate("search", "--episodes", 500)
    assert column(again["failures"], "values") == column(answer["failures"], "values")
    assert failure_of(again, "mud_n", "wind_n")["path"] == f"scenarios/search/{scenario}.yaml"
    assert simgate("scenarios", "check")["ok"]


def test_a_checkpoint_that_fails_with_no_fault_has_that_finding_alone(workspace, simgate):
    write_team(workspace.root)
    write_files(workspace.root, pusher("broken", "1 / 0"))
    answer = simgate("search", "--checkpoint", "broken")
    [failure] = answer["failures"]
    assert (failure["faults"], failure["mode"], failure["baseline_fails"]) == ([], "crash", False)
    assert answer["episodes"] == 32


@pytest.mark.slow
def test_the_gymnasium_tasks_of_one_checkpoint_share_the_budget(workspace, simgate):
    write_poles(workspace.root, "short: {time_limit_s: 0.8}", "long: {time_limit_s: 1}")
    observations = "cart,cart_speed,angle,angle_speed"
    arguments = ["--name", "balance", "--task", "short,long", "--observations", observations]
    assert simgate("checkpoints", "add", "balance.py", "--entry", "balance.py:act", *arguments)["sha256"]

    answer = simgate("search", "--episodes", 201)
    assert max(column(answer["tasks"], "episodes")) <= 101 and answer["episodes"] <= 201
    assert {(failure["task"], failure["mode"]) for failure in answer["failures"]} == {
        ("short", "violation"),
        ("long", "violation"),
    }
    assert column(simgate("search", "--task", "long", "--episodes", 5)["tasks"], "task") == ["long"]
    assert "too small to search 2 tasks" in simgate("search", "--episodes", 1)["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--task", "glide"], "new does not do the task 'glide'"),
        (["--baseline", "older"], "older"),
        (["--episodes", 2_000_000], "1,000,000 episodes at most"),
    ],
)
def test_bad_input_is_refused(workspace, simgate, arguments, message):
    write_team(workspace.root)
    answer = simgate("search", *arguments)
    assert answer.status == 2 and message in answer["error"]


@pytest.mark.slow
def test_a_night_spends_its_budget_once_and_the_findings_change_no_decision(workspace, simgate):
    root = workspace.root
    write_team(root)
    write_files(
        root, {"tasks/slide/task.yaml": BINDING | {"failure_modes": {"slow": {"measure": "progress", "below": 1}}}}
    )
    set_params(root, gate__probes__episodes=0, search__nightly_episodes=150, **UNILLUSTRATED)
    first = night(root, "new")
    [search] = Searches.read(workspace.results.searches).searches
    assert search.episodes <= 150 and {failure.mode for failure in search.failures} == {"slow"}
    assert "How much of each fault new takes" in first.files.report.read_text()

    assert night(root, "new").decision.id == first.decision.id
    assert Searches.read(workspace.results.searches).searches == (search,)
    assert [entry.scenario.id for entry in Suite.read(workspace.results.suite).entries] == ["calm"]

    # With the setting off, the report shows the largest search for as long as the task is the same.
    set_params(root, search__nightly_episodes=0)
    assert simgate("search", "--checkpoint", "new", "--episodes", 5)["failures"] == []
    night(root, "new")
    assert Searches.read(workspace.results.searches).searches == (search,)
    write_files(root, {"tasks/slide/task.py": CODE.replace("0.4", "0.3")})
    assert 'id="search"' not in night(root, "new").files.report.read_text()

    # A search that cannot run is reported, and the night goes on.
    set_params(root, search__nightly_episodes=150)
    write_files(root, {"proposals/search/edited.yaml": {"id": "edited", "task": MARKUP}})
    report = night(root, "new").files.report.read_text()
    assert "The search of slide did not finish" in report and "<img src=x" not in report
