"""`simgate identify` recovers a servo's parameters from a log, and scenarios follow the pinned fit."""

from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from synthetic_logs import MOTIONS, Arm, make_log

from tests.support.workspaces import write_scenario

ARM = Arm(rate_hz=50, joints=1)


@pytest.fixture
def identify(simgate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(table, *flags):
        table.write_csv(tmp_path / "log.csv")
        return simgate("identify", "log.csv", "--plot", "fit.png", *flags)

    return call


@pytest.mark.parametrize("seed", range(9))
def test_a_planted_servo_is_recovered(identify, seed):
    arm = replace(Arm.random(np.random.default_rng(seed)), motion=MOTIONS[seed % 3], joints=1)
    [joint] = identify(make_log(arm, 40, seed).table)["joints"]
    for name, truth in {
        "delay_s": arm.delay_s,
        "time_constant_s": arm.time_constant_s,
        "lag_s": arm.delay_s + arm.time_constant_s,
    }.items():
        assert joint[name] == pytest.approx(truth, abs=1 / arm.rate_hz), name
    assert joint["intervals"]["delay_s"][0] <= arm.delay_s <= joint["intervals"]["delay_s"][1]
    assert joint["gain"] == pytest.approx(arm.gain, rel=0.01)
    assert (joint["offset"], joint["backlash"]) == pytest.approx((arm.offset_rad, arm.backlash_rad), abs=0.002)
    assert joint["noise"] == pytest.approx(np.hypot(arm.noise_rad, arm.resolution_rad / 12**0.5), rel=0.35, abs=1e-4)


@pytest.mark.parametrize("column", ["actual_q_0", "target_q_0"])
def test_degrees_against_radians_are_noticed_and_the_fit_is_drawn(identify, column):
    answer = identify(make_log(ARM, 30, 0).table.with_columns(pl.col(column).degrees()))
    assert (answer["joints"][0]["gain"], answer["joints"][0]["offset"]) == pytest.approx((0.97, 0.01), abs=0.003)
    assert "degrees" in answer["robots"][0]["notes"][0]
    assert Path(answer["robots"][0]["plot"]).read_bytes().startswith(b"\x89PNG")


def test_what_the_log_cannot_show_is_said_and_left_wide(identify):
    table, rng = make_log(replace(ARM, joints=4), 30, 0).table, np.random.default_rng(0)
    sine = np.sin(2 * np.pi * 0.2 * np.arange(len(table)) / 50)
    changed = {"target_q_1": 0.3, "actual_q_2": rng.normal(0, 0.01, len(table)), "target_q_3": sine}
    table = table.with_columns(**changed, actual_q_3=np.roll(sine, 5) + rng.normal(0, 0.002, len(table)))
    good, still, loose, smooth = identify(table)["joints"]
    assert good["unidentified"] == {}
    assert (still["lag_s"], still["intervals"]["gain"]) == (None, [0.7, 1.1])
    assert "never commanded" in still["unidentified"]["lag_s"] and "does not follow" in loose["unidentified"]["gain"]
    assert smooth["lag_s"] == pytest.approx(0.1, abs=0.02) and "too smooth" in smooth["unidentified"]["delay_s"]


def test_a_log_with_no_commands_is_refused_with_what_it_has(identify):
    answer = identify(make_log(ARM, 10, 0).table.drop("target_q_0"))
    assert answer.status == 2 and "commands: none; positions: 0" in answer.err


def test_scenarios_follow_the_pinned_fit_and_a_new_fit_is_only_a_proposal(workspace, simgate):
    def drawn():
        return simgate("scenarios", "list")["scenarios"][0]["faults"]["command_latency"]["seconds"]

    def log(name, delay_s, days):
        table = make_log(replace(ARM, delay_s=delay_s), 30, days).table.with_columns(
            pl.col("timestamp") + 86_400 * days
        )
        table.write_csv(workspace.root / name)
        simgate("ingest", name, "--set", "robot=cell 1")

    write_scenario(workspace.root, "as-measured", faults={"command_latency": {"seconds": "identified"}})
    log("first.csv", 0.06, 1)
    assert "is a proposal" in simgate("identify").err and drawn() == {"uniform": [0.0, 0.2]}
    assert (workspace.root / simgate("identify", "--pin")["robots"][0]["pinned"]).is_file()
    pinned = drawn()["normal"]
    assert pinned["low"] <= 0.06 <= pinned["high"] < 0.1 and pinned["mean"] == pytest.approx(0.06, abs=0.02)
    log("later.csv", 0.14, 2)
    log("older.csv", 0.06, 0)
    assert [change.split()[0] for change in simgate("identify")["robots"][0]["drift"]] == ["lag_s", "delay_s"]
    assert drawn()["normal"] == pinned


def test_a_value_that_is_not_measured_cannot_be_left_to_identification(workspace, simgate):
    write_scenario(workspace.root, "heavy", faults={"payload": {"mass_kg": "identified"}})
    assert "does not measure this" in simgate("scenarios", "check").err


@pytest.mark.parametrize(
    "resave",
    [
        lambda column: (column + 3 + np.pi) % (2 * np.pi) - np.pi,
        lambda column: column.degrees().name.suffix(" (deg)"),
    ],
    ids=["wrapping", "headed-in-degrees"],
)
def test_an_angle_gives_the_same_fit_however_it_is_written(identify, resave):
    table = make_log(replace(ARM, gain=1.0), 30, 0).table.select(
        "timestamp", resave(pl.col("target_q_0", "actual_q_0"))
    )
    [joint] = identify(table)["joints"]
    assert (joint["time_constant_s"], joint["offset"]) == pytest.approx((0.04, 0.01), abs=0.003)


def test_a_joint_at_its_speed_limit_is_not_fitted(identify):
    table = make_log(replace(ARM, motion="steps"), 60, 0).table
    slewed = list(accumulate(table["actual_q_0"], lambda at, goal: at + np.clip(goal - at, -0.03, 0.03)))
    assert "speed limit" in identify(table.with_columns(actual_q_0=np.array(slewed))).err
