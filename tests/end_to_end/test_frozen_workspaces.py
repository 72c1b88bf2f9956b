"""What a released simgate stored opens, verifies, reproduces and ships with this one."""

import ast
import hashlib
import shutil

import pytest

from simgate.engines import catalogue as engines
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.ledger import open_ledger
from simgate.evidence.store import open_evidence_store
from simgate.gate.decision import Decision
from simgate.policies.lineup import Lineups
from simgate.rollout.keys import context_key, episode_key
from simgate.rollout.randomisation import RANDOMISATION_FILE, Randomisation
from simgate.rollout.replay import episode_from_row
from simgate.rollout.table import EPISODES
from simgate.training import make_env
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import command, commit
from tests.support.decisions import night
from tests.support.episodes import specs
from tests.support.frozen_workspaces import FOLDER, GATED, RELEASES, thaw
from tests.support.paths import PROJECT
from tests.support.workspaces import set_params, trial_sheet

ARCHIVES = {
    "0.1.0/built-in-task.tar.xz": "93f59b0374dbc7e4",
    "0.1.0/damaged-ledger.tar.xz": "58ae287153d7aa2c",
    "0.1.0/own-task.tar.xz": "514b3a3f3be14394",
    "0.1.0/weakened-suite.tar.xz": "e7e56c38d33789fb",
}


@pytest.fixture(params=RELEASES)
def thawed(request, tmp_path, monkeypatch):
    def call(name):
        frozen = thaw(name, tmp_path, request.param)
        monkeypatch.chdir(frozen.root)
        return frozen

    return call


@pytest.fixture(params=GATED)
def frozen(request, thawed):
    return thawed(request.param)


def test_the_frozen_workspaces_are_never_made_again():
    archives = {path.relative_to(FOLDER).as_posix(): path.read_bytes() for path in FOLDER.glob("*/*.tar.xz")}
    assert {name: hashlib.sha256(data).hexdigest()[:16] for name, data in archives.items()} == ARCHIVES


@pytest.mark.slow
def test_a_frozen_workspace_verifies_and_ships_again_with_its_evidence_untouched(frozen, simgate_on_prefect):
    simgate = simgate_on_prefect
    before = frozen.evidence()
    assert simgate("audit", "verify")["problems"] == []
    assert simgate("audit", "verify", "for-the-auditor/evidence.zip", "--key", "for-the-auditor/team.pub")["ok"]
    listed = simgate("checkpoints", "list")["checkpoints"]
    assert {entry["name"]: entry["sha256"] for entry in listed} == frozen.answers["checkpoints"]

    shipped = simgate("run")
    assert (shipped.status, shipped["candidate"], shipped["baseline"]) == (0, "v2", "v1")
    [pending] = frozen.answers["pending_waivers"]
    assert shipped.check(f"weakened/{pending}")["status"] == "warn"
    assert shipped.check("training")["status"] == "pass" and shipped["mlflow_run"]
    told = {
        check["name"]: check["status"] for check in shipped["checks"] if check["name"].startswith(("upg", "ledger/"))
    }
    assert told == {"upgrade/gate": "warn", "upgrade/provisional-scenarios": "warn"}
    assert simgate("approve", "last", "--by", "Safety")["production"]
    assert simgate("audit", "verify")["problems"] == []
    assert before.items() <= frozen.evidence().items()


def test_each_frozen_decision_is_judged_the_same_check_by_check(frozen, simgate, tmp_path):
    for place, answer in enumerate(frozen.decisions):
        restored = tmp_path / f"restored-{place}"
        again = simgate("audit", "reproduce", answer["decision"], "--no-rerun", "--out", restored)
        assert (again.status, again["verdict"], again["digest"]) == (0, answer["verdict"], answer["digest"])
        then = Decision.read(frozen.root / "decisions" / answer["decision"] / "decision.json")
        now = Decision.read(restored / "results" / "decision.json")
        assert {(check.name, check.status, check.question) for check in now.checks} == {
            (check.name, check.status, check.question) for check in then.checks
        }


def test_the_episodes_of_a_frozen_ship_run_again(frozen, simgate):
    again = simgate("audit", "reproduce", frozen.decisions[2]["decision"])
    assert (again["differences"], again["rerun"]["verdict"], again["needs_release"]) == ([], "ship", None)
    assert sum(again["episodes"].values()) > 100


def test_a_frozen_decision_can_be_shown_and_traced(frozen, simgate):
    first = frozen.decisions[0]["decision"]
    shown = simgate("audit", "show", first)
    assert shown["ok"] and shown["approvals"][0]["by"] == "Safety engineering"
    assert set(shown["behaviour"].values()) == {1}
    assert [entry["checkpoint"] for entry in simgate("audit", "trace", "loaded", "--as", "dataset")["trained"]] == [
        "v2"
    ]
    assert simgate("plan", "--candidate", "v3").status == 0


def test_stored_episodes_keep_their_keys(frozen):
    workspace = WorkspaceFolder.find()
    ledger = open_ledger(workspace)
    past = PastDecisions(workspace, ledger)
    decision = past.decisions[-1]
    [runtime] = (used.with_facts(task, specs()) for task, used in decision.runtimes.items())
    checkpoints = {entry.sha256: entry for entry in Lineups.read(past.files(decision.id).lineup).checkpoints}
    with open_evidence_store(workspace, ledger) as vault:
        episodes = EPISODES.read(vault.verified_path(ledger.find_decision("last").event.inputs["episodes.parquet"]))
    keys = [
        episode_key(runtime, context_key(runtime, checkpoints[row["checkpoint_sha256"]]), episode_from_row(row).draw)
        for row in episodes.iter_rows(named=True)
    ]
    assert keys == episodes["key"].to_list() and len(keys) > 100


def test_the_upgrade_repeats_no_episode_and_remakes_no_dataset(thawed, simgate, monkeypatch, capsys):
    frozen = thawed("built-in-task")
    [runtime] = Decision.read(frozen.root / "results" / "decision.json").runtimes.values()
    packages = {name: number for name, number in runtime.versions.items() if name != "simgate"}
    monkeypatch.setattr(engines.Engine, "versions", lambda *_: packages)  # As if simgate alone had been upgraded.
    set_params(frozen.root, gate__force_limit_n=250)  # As it was when the dataset was made.
    exported = simgate(*frozen.answers["dataset"]["command"])
    assert (exported["new"], exported["dataset"]) == (False, frozen.answers["dataset"]["id"])
    set_params(frozen.root, gate__force_limit_n=300)
    assert night(frozen.root, "v2").decision.verdict == "ship"
    assert " 0 episodes run" in capsys.readouterr().err


def test_a_look_at_the_trials_that_failed_under_the_old_release_still_counts(thawed):
    frozen = thawed("own-task")
    (frozen.root / "inbox" / "more.csv").write_text(trial_sheet("v3", 40, first=100))
    set_params(frozen.root, gate__trials__per_stratum_without_sim=60)
    commit(frozen.root)
    [check] = [check for check in night(frozen.root, "v3").decision.checks if check.name == "trials"]
    assert (check.status, check.rate.lower < 0.75) == ("insufficient", True) and "no second look" in check.reason


def test_a_frozen_randomisation_trains_and_is_written_back_the_same(frozen):
    folder = frozen.root / "datasets" / "hard"
    assert Randomisation.read(folder).encode(folder) == (folder / RANDOMISATION_FILE).read_bytes()
    env = make_env(folder, 2)
    _, info = env.reset(seed=0)
    env.close()
    assert list(info["scenario"]) == ["loaded", "loaded"]


def test_each_kind_of_weakening_and_of_checkpoint_keeps_its_id(thawed, simgate):
    frozen = thawed("weakened-suite")
    diff = simgate("scenarios", "diff")

    def identities(changes):
        return {(change["id"], change["kind"], change["subject"]) for change in changes}

    assert diff.status == 0 and identities(diff["weakened"]) == identities(frozen.answers["weakened"])
    listed = simgate("checkpoints", "list")["checkpoints"]
    assert {entry["name"]: entry["sha256"] for entry in listed} == frozen.answers["checkpoints"]


def test_each_kind_of_damage_to_the_ledger_keeps_its_waiver(thawed, simgate):
    frozen = thawed("damaged-ledger")
    problems = PastDecisions(WorkspaceFolder(frozen.root)).check_integrity().problems
    assert {problem.waiver for problem in problems} == set(frozen.answers["waivers"])
    assert simgate("audit", "reproduce", "last", "--no-rerun")["verdict"] == "ship"


class Refactor(ast.NodeTransformer):
    """Renames each private function of a module, and rewords each sentence in it."""

    def __init__(self, module):
        definitions = (node.name for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
        self.private = {name for name in definitions if name.startswith("_") and not name.startswith("__")}
        self.private -= {"_allocate"}  # The faults of several modules override it.

    def renamed(self, name):
        return f"{name}_renamed" if name in self.private else name

    def visit_FunctionDef(self, node):
        node.name = self.renamed(node.name)
        return self.generic_visit(node)

    def visit_Name(self, node):
        node.id = self.renamed(node.id)
        return node

    def visit_Attribute(self, node):
        node.attr = self.renamed(node.attr)
        return self.generic_visit(node)

    def visit_Constant(self, node):
        if isinstance(node.value, str) and " " in node.value.strip() and node.value != " (demonstration)":
            node.value = node.value.replace(" ", " really ", 1)
        return node


REFACTORED = (
    *("rollout/loop/monitors.py", "faults/*.py", "gate/weakening.py", "gate/waivers.py", "gate/criteria.py"),
    *("scenarios/comparing.py", "scenarios/changes/wording.py", "scenarios/hazards.py", "scenarios/ranges.py"),
    *("evidence/ledger.py", "evidence/decisions.py", "gate/integrity.py", "gate/checks/trials.py"),
)


@pytest.fixture(scope="module")
def refactored(tmp_path_factory):
    """The environment in which the `simgate` command is a refactored copy of this one."""
    package = tmp_path_factory.mktemp("refactored") / "simgate"
    shutil.copytree(PROJECT / "simgate", package)
    for name in ("flows", "stages", "isaac_tasks"):
        shutil.copytree(PROJECT / name, package / name, dirs_exist_ok=True)
    shutil.copy(PROJECT / "dvc.yaml", package.parent)
    for pattern in REFACTORED:
        paths = list(package.glob(pattern))
        assert paths, f"{pattern} has moved."
        for path in paths:
            module = ast.parse(path.read_bytes())
            path.write_text(ast.unparse(Refactor(module).visit(module)), encoding="utf-8")
    return {"PYTHONPATH": str(package.parent)}


@pytest.mark.slow
def test_a_refactor_that_renames_and_rewords_touches_no_evidence(frozen, refactored, prefect_url):
    def run(*arguments, **environment):
        return command(frozen.root, *arguments, PREFECT_API_URL=prefect_url, **environment)

    assert run("audit", "verify", **refactored)["problems"] == []
    assert run("audit", "reproduce", frozen.decisions[2]["decision"], **refactored)["differences"] == []
    before = run("run")
    after = run("run", **refactored)
    assert (before.status, after.status, after["digest"]) == (0, 0, before["digest"])
    assert " 0 episodes run" in after.err and "really" in after.check("trials")["reason"]
    # The stored episodes may come from another kind of processor, so fresh ones are compared.
    fresh = ("rollout", "--no-cache", "--episodes", 4, "--workers", 1)
    assert run(*fresh, **refactored)["digest"] == run(*fresh)["digest"]


@pytest.mark.slow
def test_a_refactor_that_rewords_the_weakening_check_keeps_every_waiver(thawed, refactored):
    frozen = thawed("weakened-suite")
    diff = command(frozen.root, "scenarios", "diff", **refactored)
    assert diff.status == 0 and len(diff["weakened"]) == len(frozen.answers["weakened"])
    assert all("really" in change["text"] for change in diff["weakened"] if "went from" in change["text"])
    frozen = thawed("damaged-ledger")
    problems = command(frozen.root, "audit", "verify", "--local", **refactored)["problems"]
    assert {problem["waiver"] for problem in problems} >= set(frozen.answers["waivers"])
