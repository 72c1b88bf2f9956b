"""`simgate identify` measures loaded joints in their task's model, and invents nothing where it has none."""

import pkgutil

import polars as pl
import pytest
import yaml

from simgate.identification.pins import LatestFits
from simgate.identification.records import LOADED, QUANTITIES
from simgate.system.invocation import Invocation
from simgate.workspace.folder import WorkspaceFolder
from tests.support.swinging_leg import MODEL, NOISE_RAD, leg_log, leg_task
from tests.support.workspaces import write_scenario


@pytest.fixture
def identify(simgate, workspace):
    leg_task(workspace)

    def call(log, *flags):
        log.write_csv(workspace.root / "log.csv")
        return simgate("identify", "log.csv", "--plot", "fit.svg", *flags)

    return call


def covers(joint, quantity, truth):
    low, high = joint["intervals"][quantity]
    return joint[quantity] is not None and low <= truth <= high


def without_policy(log):
    return log.drop("^policy.*$")


def test_a_late_robot_with_a_weak_knee_is_measured_despite_a_kick(identify):
    hip, knee = identify(leg_log(delay_s=0.034, knee_gain=0.6, kicked_at_s=2.0))["joints"]
    assert (hip["method"], hip["name"], knee["name"]) == ("model", "hip", "knee")
    assert knee["delay_s"] == pytest.approx(0.034, abs=0.002) and covers(knee, "delay_s", 0.034)
    assert covers(knee, "gain", 0.6) and knee["intervals"]["gain"][1] < 0.8
    for joint in (hip, knee):
        assert covers(joint, "noise", NOISE_RAD) and covers(joint, "offset", 0.0)
        assert joint["backlash"] is None and "shows none" in joint["unidentified"]["backlash"]
    assert covers(hip, "gain", 1.0)


@pytest.mark.slow
def test_play_is_found_on_the_joint_that_has_it(identify):
    hip, knee = identify(leg_log(knee_deadband_rad=0.04))["joints"]
    assert covers(knee, "backlash", 0.04) and knee["intervals"]["backlash"][0] > 0
    assert hip["backlash"] is None


def test_without_the_policys_signals_a_loaded_joint_is_unknown(identify):
    answer = identify(without_policy(leg_log()))
    assert answer.status == 0 and "log the policy's observations and actions" in answer.err
    for joint in answer["joints"]:
        assert joint["method"] == "servo"
        assert joint["unidentified"] == dict.fromkeys(QUANTITIES, LOADED)


def test_a_model_of_another_robot_measures_nothing(identify, workspace):
    leg_task(workspace, MODEL.replace('<joint name="knee"/>', '<joint name="knee" axis="0 0 1"/>'))
    answer = identify(leg_log())
    assert "departs from the model" in answer["robots"][0]["notes"][-1]
    assert [joint["delay_s"] for joint in answer["joints"]] == [None, None]


def test_a_task_that_does_not_open_is_named_as_the_reason(identify, workspace):
    leg_task(workspace, "<mujoco>")
    answer = identify(leg_log().drop("^command.*$"))
    assert answer.status == 2 and "The model of swing could not be fitted" in answer.err


@pytest.mark.slow
def test_a_pinned_replay_drives_scenarios_and_replaces_what_a_lone_servo_invented(identify, workspace, simgate):
    log = leg_log(delay_s=0.034)
    path = workspace.root / identify(without_policy(log), "--pin")["robots"][0]["pinned"]
    invented = yaml.safe_load(path.read_text())
    invented["joints"][1]["backlash"] = {"value": 0.18, "low": 0.1, "high": 0.2}
    invented["joints"][1]["gain"] = {"value": 0.3, "low": 0.2, "high": 0.4}
    path.write_text(yaml.safe_dump(invented))

    assert identify(log, "--pin")["robots"][0]["drift"] == []
    pinned = yaml.safe_load(path.read_text())["joints"]
    assert "value" not in pinned[1]["backlash"]
    write_scenario(workspace.root, "late", task="swing", faults={"command_latency": {"seconds": "identified"}})
    drawn = simgate("scenarios", "list")["scenarios"][0]["faults"]["command_latency"]["seconds"]
    assert drawn["normal"]["mean"] == pytest.approx(0.034, abs=0.002)

    identify(without_policy(log), "--pin")
    assert yaml.safe_load(path.read_text())["joints"] == pinned


@pytest.mark.slow
def test_the_stage_replays_an_ingested_log_again_only_when_the_model_changes(workspace, simgate):
    def knee_gain():
        with Invocation("still").applied():
            for stage in ("prepare", "ingest", "identify"):
                pkgutil.resolve_name(f"simgate.stages.{stage}:run")(WorkspaceFolder(workspace.root))
        [proposal] = LatestFits.read(workspace.results.fits).proposals
        return proposal.fitted.fit.joints[1].gain.value

    def when_replayed():
        [answer] = (workspace.state / "joints").iterdir()
        return answer.stat().st_mtime_ns

    leg_task(workspace)
    (workspace.root / "inbox").mkdir(exist_ok=True)
    log = leg_log(knee_gain=0.5).drop("^(command|position).*$", "task").with_columns(origin=pl.lit("synthetic"))
    log.write_csv(workspace.root / "inbox/log.csv")
    assert knee_gain() == pytest.approx(0.5, rel=0.1)
    replayed_ns = when_replayed()
    assert simgate("identify")["robots"][0]["origin"] == "synthetic" and when_replayed() == replayed_ns

    runtime = workspace.results.runtime.read_bytes()
    leg_task(workspace, MODEL.replace('joint="knee"/>', 'joint="knee" kp="10"/>'))
    assert knee_gain() == pytest.approx(1.0, rel=0.1)
    assert workspace.results.runtime.read_bytes() != runtime
    stages = yaml.safe_load((workspace.root / "dvc.yaml").read_text())["stages"]
    assert "results/runtime.json" in stages["identify"]["deps"]
