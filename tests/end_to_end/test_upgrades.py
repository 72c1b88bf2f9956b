"""A release that changes a task or a fault on purpose repeats only the evidence that the change touches."""

import shutil
from dataclasses import replace

import polars as pl
import pytest

from simgate.evidence.audit.comparison import EXACT, ROUNDED, compare_episodes
from simgate.faults import physical
from simgate.faults.base import Draw, FaultDraw
from simgate.gate.checks import check as checks
from simgate.gate.criteria import ShippedCriteria
from simgate.gate.decision import decide
from simgate.gate.rates import with_violations
from simgate.rollout.keys import context_key, dataset_key_parts, episode_key
from simgate.rollout.loop import monitors
from simgate.rollout.runtime import Runtime
from simgate.rollout.table import EPISODES, digest_episodes
from simgate.scenarios import provisional as growth
from simgate.tasks.zoo import zoo_task
from simgate.workspace.settings import GateSettings
from simgate.workspace.versions import Version
from tests.support.decisions import night
from tests.support.episodes import scenario
from tests.support.frozen_workspaces import thaw
from tests.support.gate_evidence import checkpoint, decided, episodes, evidence, trials
from tests.support.workspaces import TASK

SECOND = Version(2, {2: "It now has more to it."})


@pytest.fixture
def frozen(tmp_path, monkeypatch):
    frozen = thaw("built-in-task", tmp_path)
    monkeypatch.chdir(frozen.root)
    return frozen


@pytest.mark.slow
def test_a_changed_fault_warns_and_runs_only_its_own_episodes_again(frozen, simgate, monkeypatch, capsys):
    shutil.rmtree(frozen.root / ".simgate" / "episodes")  # Another kind of processor may have stored them.
    before = night(frozen.root, "v2").decision
    monkeypatch.setattr(physical.Payload, "version", SECOND)
    said = "simgate has changed the fault payload from version 1 to 2. It now has more to it."
    assert said in simgate("approve", "last")["error"]

    again = simgate("audit", "reproduce", before.id)
    assert (again.status, again["verdict"], again["needs_release"]) == (
        0,
        "ship",
        before.runtimes[TASK].versions["simgate"],
    )
    stored = EPISODES.read(frozen.root / "results" / "episodes.parquet")
    loaded = stored.filter(pl.col("faults").str.contains("payload"))
    assert again["episodes"] == {"exact": len(stored) - len(loaded), "statistical": 0}

    after = night(frozen.root, "v2").decision
    assert f" {loaded['key'].n_unique()} episodes run" in capsys.readouterr().err
    [warning] = [check for check in after.checks if check.kind == "upgrade"]
    assert (after.verdict, warning.name, warning.status) == ("ship", "upgrade/fault/payload", "warn")
    assert said in warning.reason


@pytest.mark.slow
def test_a_decision_on_episodes_that_another_machine_stored_reproduces_within_rounding(frozen, simgate):
    decision = night(frozen.root, "v2").decision
    assert decision.runtimes[TASK].mixed_processors
    assert simgate("audit", "reproduce", decision.id)["differences"] == []


def test_an_old_decision_is_judged_by_the_task_that_it_had_and_names_its_release(frozen, simgate, monkeypatch):
    stricter = replace(zoo_task(TASK).spec, penetration_m=1e-9, monitors=(), time_limit_s=9.0)
    monkeypatch.setattr(zoo_task(TASK), "version", SECOND)
    monkeypatch.setattr(zoo_task(TASK), "spec", stricter)
    for answer in frozen.decisions[1:3]:
        again = simgate("audit", "reproduce", answer["decision"])
        assert (again.status, again["verdict"], again["rerun"]) == (0, answer["verdict"], None)
        assert again["needs_release"] == "0.1.0" and "needs simgate 0.1.0 (build ee55902b22e5)" in again["notes"][-1]


@pytest.mark.slow
def test_an_old_ship_can_be_approved_after_an_upgrade_unless_the_gates_rules_changed(frozen, simgate, monkeypatch):
    night(frozen.root, "v2")
    monkeypatch.setattr("simgate.rollout.runtime.__version__", "9.0.0")
    with monkeypatch.context() as later:
        later.setattr(checks, "VERSION", Version(99, dict.fromkeys(range(2, 100), "")))
        assert "changed the gate's rules" in simgate("approve", "last")["error"]
    assert simgate("approve", "last")["production"] == {TASK: "v2"}


def statuses_after(shipped, **keys):
    decision = decide(replace(evidence(**keys), shipped=ShippedCriteria(standards=(shipped,))), GateSettings())
    return {
        check.name.partition("/chg")[0]: check.status
        for check in decision.checks
        if check.kind in ("weakened", "upgrade")
    }


def test_a_tasks_new_time_limit_only_warns_and_the_teams_own_still_holds(monkeypatch):
    shipped = evidence().criteria
    hurried = evidence(library=[scenario(name="nominal", mirrors="nominal", time_limit_s=5.0)]).criteria
    monkeypatch.setattr(zoo_task(TASK), "spec", replace(zoo_task(TASK).spec, time_limit_s=8.0))
    assert statuses_after(shipped) == {"weakened": "hold"}
    monkeypatch.setattr(zoo_task(TASK), "version", SECOND)
    assert statuses_after(shipped) == {f"upgrade/task/{TASK}": "warn"}
    assert statuses_after(hurried) == {f"upgrade/task/{TASK}": "warn", "weakened": "hold"}


def test_new_provisional_scenarios_only_warn_while_each_incident_keeps_one(monkeypatch):
    incidents = [{"id": "F-1", "mode": "grip_loss", "must_fix": False}]
    shipped = evidence(incidents=incidents).criteria
    milder = replace(growth._RECIPES["grip_loss"], usual={"friction": {"coefficient": 0.7}})
    monkeypatch.setitem(growth._RECIPES, "grip_loss", milder)
    assert statuses_after(shipped, incidents=incidents) == {"weakened": "hold"}
    monkeypatch.setattr(
        growth, "VERSION", Version(growth.VERSION.number + 1, {2: "Once.", 3: "Again.", 4: "And again."})
    )
    assert statuses_after(shipped, incidents=incidents) == {"upgrade/provisional-scenarios": "warn"}
    assert statuses_after(shipped)["weakened"] == "hold"


def test_a_new_version_of_what_the_suite_does_not_use_says_nothing(monkeypatch):
    shipped = evidence().criteria
    monkeypatch.setattr(physical.Payload, "version", SECOND)
    assert statuses_after(shipped) == {}
    monkeypatch.setattr(monitors, "VERSION", SECOND)
    assert statuses_after(shipped) == {"upgrade/monitors": "warn"}


def test_a_key_follows_the_declared_versions_and_nothing_else_of_simgate():
    draw = Draw(1, (FaultDraw("payload", "part", {"mass_kg": 1.0}),))

    def key(behaviour, release="0.2.0"):
        runtime = Runtime(
            engine="mujoco", device="cpu", repeats="exact", versions={"simgate": release}, behaviour=behaviour
        )
        return episode_key(runtime, context_key(runtime, checkpoint("new")), draw)

    assert key({}) == key({"monitors": 1, "fault/friction": 2}, release="9.0.0")
    raised = ("monitors", "loop", "engine/mujoco", f"task/{TASK}", "fault/payload")
    assert len({key({}), *(key({part: 2}) for part in raised)}) == 6


def test_a_dataset_follows_the_versions_of_its_own_faults_alone():
    def spelling(behaviour):
        runtime = Runtime(engine="mujoco", device="cpu", repeats="exact", versions={}, behaviour=behaviour)
        return dataset_key_parts(runtime, {"payload"})

    assert spelling({"fault/friction": 2}) == spelling({})
    assert spelling({"fault/payload": 2}) != spelling({})
    assert spelling({"loop": 2}) != spelling({})


def test_a_new_monitor_changes_no_digest():
    stored = EPISODES.of(episodes("new", count=5, failures=2))
    assert digest_episodes(stored.with_columns(slips=1)) == digest_episodes(stored)
    assert digest_episodes(stored).startswith("14a01367f00c")


def test_an_earlier_look_at_the_trials_is_found_whatever_its_check_was_called():
    first = decided(real=trials("new", 18, 2))
    renamed = tuple(check.model_copy(update={"name": f"once-{check.name}"}) for check in first.checks)
    later = {"real": trials("new", 18, 2) + trials("new", 80, batch=2), "rules": {"per_stratum": 60}}
    assert decided(**later).verdict == "ship"
    assert decided(**later, earlier=[first.model_copy(update={"checks": renamed})]).verdict == "insufficient"


def test_episodes_from_another_kind_of_processor_may_round_otherwise_and_no_more():
    def differences(repeats, **changes):
        stored = EPISODES.of(episodes("new", count=20, failures=2))
        tables = [with_violations(table, GateSettings()) for table in (stored, stored.with_columns(**changes))]
        return compare_episodes(tables[0].with_columns(repeats=pl.lit(repeats)), tables[1], 0.95).differences

    assert differences(ROUNDED, peak_force_n=10.01) == differences(EXACT) == []
    assert differences(EXACT, peak_force_n=10.01) and differences(ROUNDED, peak_force_n=999.0)
    assert differences(ROUNDED, success=pl.col("success").reverse())
