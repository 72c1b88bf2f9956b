"""Each kind of plug-in works as docs/plugins.md shows it, and its code is part of the evidence."""

import json
import os
import re
import sys

import polars as pl
import pytest

from simgate import Workspace
from simgate.gate.checks.plugins import check_with_plugins, find_check_plugins
from tests.support.commands import commit
from tests.support.episodes import own_envs, play, record, steady
from tests.support.manual_pages import files_of
from tests.support.pole_team import blocking, reason
from tests.support.sled_task import BINDING, cruise_control, write_sled
from tests.support.workspaces import write_files

PLUGINS = files_of("plugins.md")
SNAG = "plugins/foot_snag.py"
SNAGGED = {"id": "snagged", "task": "sled", "faults": {"foot_snag": {"stiffness_n_m": 500}}}


def only(*names):
    return {f"plugins/{name}.py": PLUGINS[f"plugins/{name}.py"] for name in names}


@pytest.fixture
def sled(workspace):
    write_sled(workspace.root)
    scenarios = {"scenarios/snagged.yaml": SNAGGED, "scenarios/free.yaml": {"id": "free", "task": "sled"}}
    write_files(workspace.root, only("foot_snag", "simple_faults") | scenarios | cruise_control("firm", 50))
    return workspace.root


def test_a_direct_fault_acts_from_its_onset_until_its_end(sled):
    snag = {"foot_snag": {"stiffness_n_m": 400, "onset_s": 0.2, "duration_s": 0.4}}
    snagged, free = (
        record(own_envs("sled"), steady(14), faults, count=1)["true.place"][:, 0, 0] for faults in (snag, {})
    )
    assert list(snagged[:6]) == list(free[:6])
    assert snagged[15] - snagged[5] < 0.06 < 0.3 < free[15] - free[5]
    assert snagged[25] - snagged[15] == pytest.approx(free[10], rel=0.15)


def test_a_physical_and_a_signal_fault_have_their_effects(sled):
    faults = {"soaked": {"share": 0.5}, "scale_error": {"target": "place", "share": 0.2}}
    signals = record(own_envs("sled"), steady(18), faults, count=1)
    assert signals["true.place"][-1, 0, 0] == pytest.approx((18 / 3 - 0.5 * 9.81) / 2, rel=0.05)
    assert signals["place"] == pytest.approx(1.2 * signals["true.place"][:-1])


def test_a_metric_and_a_policy_kind_work_through_the_commands(sled, simgate):
    write_sled(sled, metrics=BINDING["metrics"] | {"top_speed": {"range": [0, 5]}})
    write_files(sled, only("top_speed", "linear") | {"gains.txt": "-50 50\n"})
    flags = ["--task", "sled", "--kind", "linear", "--observations", "speed,command"]
    assert simgate("checkpoints", "add", "gains.txt", *flags).status == 0
    by_kind = [
        Workspace.open(sled).rollout(checkpoint=name, scenarios=["free"], episodes=2) for name in ("gains", "firm")
    ]
    assert by_kind[0]["top_speed"].to_list() == pytest.approx(by_kind[1]["top_speed"].to_list(), abs=0.01)
    assert 0.3 < by_kind[0]["top_speed"][0] < 0.5


def test_only_an_edit_to_its_code_runs_its_episodes_again_and_is_a_weakening(sled, simgate):
    assert simgate("rollout", "--episodes", 2)["successes"] == 2
    commit(sled)
    write_files(sled, {SNAG: PLUGINS[SNAG].replace("    def begin", "    # A remark.\n    def begin")})
    assert simgate("scenarios", "diff")["weakened"] == []
    write_files(sled, {SNAG: PLUGINS[SNAG].replace("-= self", "-= 0 * self")})
    again = simgate("rollout", "--episodes", 2)
    assert (again["ran"], again["successes"]) == (2, 4)
    diff = simgate("scenarios", "diff")
    assert (diff.status, [change["subject"] for change in diff["weakened"]]) == (10, ["fault/foot_snag"])


def test_a_file_that_a_plugin_imports_is_part_of_its_code(sled, simgate):
    code = "from . import cable\n" + PLUGINS[SNAG].replace("-= self", "-= cable.SHARE * self")
    write_files(sled, {SNAG: code, "plugins/cable.py": "SHARE = 1\n"})
    assert simgate("rollout", "--scenario", "snagged", "--episodes", 1)["successes"] == 0
    commit(sled)
    write_files(sled, {"plugins/cable.py": "SHARE = 0\n"})
    assert simgate("rollout", "--scenario", "snagged", "--episodes", 1)["successes"] == 1
    assert simgate("scenarios", "diff").status == 10


def test_an_installed_package_brings_its_plugins(sled, simgate, tmp_path, monkeypatch):
    (sled / SNAG).unlink()
    assert "foot_snag" in simgate("scenarios", "check").err
    site = tmp_path / "site"
    package = {
        "acme_plugins/__init__.py": "",
        "acme_plugins/snag.py": PLUGINS[SNAG],
        "acme_plugins-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme-plugins\nVersion: 1\n",
        "acme_plugins-1.dist-info/entry_points.txt": "[simgate.plugins]\nacme = acme_plugins\n",
    }
    write_files(site, package)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    assert {"name": "fault/foot_snag", "origin": "acme_plugins.snag"} in simgate("tasks")["plugins"]
    assert simgate("rollout", "--scenario", "snagged", "--episodes", 1)["successes"] == 0
    write_files(site, {"acme_plugins/snag.py": PLUGINS[SNAG].replace("-= self", "-= 0 * self")})
    assert simgate("rollout", "--scenario", "snagged", "--episodes", 1)["successes"] == 1
    assert "acme_plugins.snag" not in sys.modules  # Only workers import a fault.


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('name = "foot_snag"', 'name = "push"', "simgate itself has a fault 'push' already"),
        ('name = "foot_snag"', "", "give FootSnag a `name`"),
        ("def before_step", "def step", "has no method `before_step`"),
        ("0, 5000", "5000, 0", "no range for stiffness_n_m"),
        ("from simgate", "import absent\nfrom simgate", r"foot_snag.py:2 does not import"),
        ("def begin(self):", "def begin(self)", "is no valid Python"),
        ("def begin(self):", "def begins(self):", "has `begins`, and simgate uses only `begin`"),
        ("from simgate", "raise SystemExit(0)\nfrom simgate", r"called sys.exit\(0\)"),
    ],
)
def test_a_plugin_that_cannot_work_is_refused_with_its_cause(sled, simgate, old, new, said):
    write_files(sled, {SNAG: PLUGINS[SNAG].replace(old, new)})
    answer = simgate("rollout", "--episodes", 1)
    assert answer.status == 2 and re.search(said, answer["error"])


def test_a_fault_that_raises_makes_an_error_and_no_failure(sled):
    write_files(sled, {SNAG: PLUGINS[SNAG].replace("self.caught_at\n", "self.missing\n")})
    [result] = play(own_envs("sled"), steady(14), SNAGGED["faults"], count=1)
    assert "missing" in result.error and result.crash_outcome is None


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('reduce = "max"', 'reduce = "maximum"', "needs a valid `reduce`"),
        ('reduce = "max"', 'reduction = "max"', "needs a valid `reduce`"),
        ('better = "lower"', "", "needs a valid `better`"),
        ("def at_tick", "def after_steps(self, data, step_s): ...\n    def at_tick", "uses only `after_step`"),
        ('name = "top_speed"', 'name = "topspeed"', "Did you mean 'topspeed'"),
        (".max()", "", "the metric top_speed is array"),
        ("return abs", "abs", "the metric top_speed is None"),
    ],
)
def test_a_metric_that_would_measure_something_else_is_refused(sled, simgate, old, new, said):
    write_sled(sled, metrics={"top_speed": {"range": [0, 5]}})
    write_files(sled, {"plugins/top_speed.py": PLUGINS["plugins/top_speed.py"].replace(old, new)})
    answer = simgate("tasks", "sled")
    assert answer.status == 2 and said in answer["error"]


@pytest.mark.parametrize(
    ("old", "new", "faults", "said"),
    [
        ("return signal *", "signal *", {"scale_error": {"share": 0.2}}, "the fault scale_error returned None"),
        ("setup.mass_kg[target] *=", "setup.mass =", {"soaked": {"share": 0.2}}, "no attribute 'mass'"),
    ],
)
def test_a_fault_with_a_slip_is_not_taken_for_the_policys_doing(sled, simgate, old, new, faults, said):
    path = "plugins/simple_faults.py"
    write_files(sled, {path: PLUGINS[path].replace(old, new), "scenarios/snagged.yaml": SNAGGED | {"faults": faults}})
    answer = simgate("rollout", "--scenario", "snagged", "--episodes", 1, "--out", "episodes.csv")
    assert answer["errors"] == 1 and "the policy" not in answer.err
    assert said in answer.err + (sled / "episodes.csv").read_text() + (sled / ".simgate/logs/rollout.log").read_text()


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ("raise SystemExit(0)", "insufficient", "called sys.exit(0)"),
        ("return None", "insufficient", "`judge` returned None"),
        ("return Objection('hold', 'Late.')", "hold", "Late."),
        ("return Objection('hold', 'Late.'); yield", "hold", "Late."),
        ("return [Objection('hold', 'Late.')]; yield", "hold", "Late."),
        ("return []", "pass", "no objection"),
    ],
)
def test_an_objection_counts_however_a_check_hands_it_over(tmp_path, body, status, said):
    head, _, _ = PLUGINS["plugins/on_time.py"].partition("slowest_s")
    write_files(tmp_path, {"on_time.py": head + body})
    plugins = find_check_plugins(tmp_path)
    [check] = check_with_plugins({"check/on_time": plugins["on_time"].sha256}, plugins, lambda: None)
    assert check.status == status and said in check.reason


@pytest.mark.parametrize("line", ["with path.open", "for signal in"])
def test_a_reader_or_a_detector_that_exits_refuses_the_file(workspace, simgate, line):
    path = "plugins/controller_logs.py"
    log = "".join(f"time={tick / 100} qd_0={tick % 7}\n" for tick in range(500))
    code = PLUGINS[path].replace(line, f"raise SystemExit(0)\n        {line}")
    write_files(workspace.root, {path: code, "run.kvlog": log})
    answer = simgate("ingest", "run.kvlog")
    assert answer.status == 2 and "called sys.exit(0)" in json.dumps(answer["refused"])


def test_a_reader_and_a_detector_turn_a_log_into_an_incident(workspace, simgate):
    lines = [f"time={tick / 100} qd_0={4 if 200 <= tick < 220 else (tick % 7) / 10}\n" for tick in range(500)]
    write_files(workspace.root, only("controller_logs") | {"run.kvlog": "".join(lines), "torn.kvlog": "time=0 qd_0"})
    for limit_rad_s, by_type in ((5, {}), (3.5, {"overspeed": 1})):
        mapping = {"detectors": {"plugins": {"overspeed": {"limit_rad_s": limit_rad_s}}}}
        write_files(workspace.root, {"mappings/cell.yaml": mapping})
        assert simgate("ingest", "run.kvlog", "--source", "cell")["incidents"]["by_type"] == by_type
    torn = simgate("ingest", "torn.kvlog")
    assert torn.status == 2 and "the reader key_value failed" in json.dumps(torn["refused"])


@pytest.mark.slow
def test_a_check_can_only_stand_in_the_way_and_cannot_be_taken_out_in_silence(team, simgate):
    path = "plugins/on_time.py"
    team.write({path: PLUGINS[path].replace("> 1.5", "> 5")})
    shipped = team.run()
    assert shipped.verdict == "ship" and "no objection" in reason(shipped, "plugin")
    team.write({path: PLUGINS[path].replace('yield Objection("hold"', 'yield Objection("pass"')})
    assert blocking(team.run())["plugin"] == "insufficient"
    team.write({path: PLUGINS[path]})
    held = team.run()
    assert blocking(held)["plugin"] == "hold" and "An episode took 2 s" in reason(held, "plugin")
    (team.root / path).unlink()
    assert team.run().verdict == "hold"
    assert simgate("audit", "reproduce", held.id, "--no-rerun")["ok"]


@pytest.mark.slow
def test_a_check_that_held_a_first_candidate_still_counts_once_it_is_deleted(team):
    team.write(only("on_time"))
    assert blocking(team.run()) == {"plugin": "hold"}
    (team.root / "plugins/on_time.py").unlink()
    decision = team.run()
    assert decision.verdict == "hold"
    team.waive_all(decision)
    assert team.run().verdict == "ship"


def test_two_open_workspaces_each_have_their_own(sled, tmp_path):
    other = Workspace.init(tmp_path / "other", empty=True)
    write_sled(other.root)
    slack = PLUGINS[SNAG].replace("-= self", "-= 0 * self")
    write_files(other.root, {SNAG: slack, "scenarios/snagged.yaml": SNAGGED} | cruise_control("firm", 50))
    both = (Workspace.open(sled), other)
    episodes = pl.concat(workspace.rollout(scenarios=["snagged"], episodes=1) for workspace in both * 2)
    assert episodes["success"].to_list() == [False, True] * 2
    assert ["soaked" in workspace.tasks("sled")["faults"] for workspace in both] == [True, False]
