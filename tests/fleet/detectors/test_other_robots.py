"""Falls are found, and idle fingers, delta actions and stamps that are only frame ÷ fps are not misread."""

import numpy as np
import polars as pl
import pytest
from synthetic_logs import START_S, Arm, make_log
from synthetic_robots import ATTITUDE_FORMS, delta_log, hand_log, walker_log

from simgate.fleet.logs.flags import flags_from_name
from tests.support.bags import header, write_bag

pytestmark = pytest.mark.slow


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def ingest(workspace, simgate):
    """Ingest each table as the log of a robot, and return the types of incident of those that have any."""

    def call(tables, *flags):
        for robot, table in tables.items():
            table.with_columns(robot=pl.lit(robot)).write_parquet(workspace.root / f"{robot}.parquet")
        answer = simgate("ingest", *(f"{robot}.parquet" for robot in tables), "--as", "log", *flags)
        assert answer.status == 0, answer.err
        types = {}
        for incident in simgate("incidents", "list")["incidents"]:
            types.setdefault(incident["robot"], []).append(incident["type"])
        return types

    return call


def test_only_the_names_of_a_fall_are_its_flag():
    assert all(flags_from_name(name) for name in ("fall", "Fell", "is_fallen", "hasFallen", "robot_fell_over"))
    assert not any(flags_from_name(name) for name in ("rainfall", "fall_time", "fallback"))


def test_a_fall_is_found_in_each_form_and_a_walk_is_none(ingest, rng):
    falls = {form: walker_log(rng, form, "fall").table for form in ATTITUDE_FORMS}
    walks = {f"walk-{form}": walker_log(rng, form).table for form in ATTITUDE_FORMS}
    stumble = walker_log(rng, "gravity", "tilt").table
    assert ingest(falls | walks | {"stumble": stumble}) == {form: ["fall"] for form in falls} | {"stumble": ["tilt"]}


def test_only_a_body_that_stood_can_fall(ingest, rng):
    fall = walker_log(rng, "quaternion", "fall").table
    arm = make_log(Arm(rate_hz=50), 20, 1).table.drop("timestamp")
    tables = {
        "wrist": fall.rename(lambda name: name.replace("imu", "wrist_imu")),
        "arm": fall.hstack(arm),
        "sideways-walk": walker_log(rng, "quaternion", sideways=True).table,
        "sideways-fall": walker_log(rng, "quaternion", "fall", sideways=True).table,
        "gets-up": fall.with_columns(pl.exclude("timestamp").reverse()),
    }
    assert ingest(tables) == {"sideways-fall": ["fall"]}


def test_a_late_flag_and_the_tilt_are_one_fall_which_a_stop_does_not_hide(ingest, rng):
    log = walker_log(rng, "gravity", "fall")
    since_s = pl.col("timestamp") - START_S - log.planted[0].end_s
    tables = {"flag": log.table.with_columns(fell=since_s > 3), "stop": log.table.with_columns(estop=since_s > 0.5)}
    assert ingest(tables) == {"flag": ["fall"], "stop": ["fall", "emergency_stop"]}


def test_a_fall_in_a_bag_is_one_incident_with_its_flag_and_its_imu(workspace, simgate, rng):
    log = walker_log(rng, "quaternion", "fall", seconds=6)
    messages = []
    for time_s, *quaternion in log.table.gather_every(2).iter_rows():
        fields = {"header": header(time_s), "orientation": dict(zip("xyzw", quaternion, strict=True))}
        messages.append(("/imu/data", "sensor_msgs/msg/Imu", time_s, fields))
        messages.append(("/is_fallen", "std_msgs/msg/Bool", time_s, {"data": time_s > START_S + 5.5}))
    simgate("ingest", write_bag(workspace.root, "json", messages))
    [incident] = simgate("incidents", "list")["incidents"]
    evidence = simgate("incidents", "show", incident["id"])["evidence"]
    assert (incident["type"], [entry["detector"] for entry in evidence]) == ("fall", ["flags", "fall"])


def test_columns_that_earlier_releases_did_not_read_change_no_id(ingest):
    table = pl.DataFrame({"time": np.arange(50) / 10, "estop": np.arange(50) > 30})
    assert ingest({"r1": table}) == {"r1": ["emergency_stop"]}
    assert ingest({"r1": table.with_columns(fall=False, roll=0.01, pitch=0.02)}) == {"r1": ["emergency_stop"]}


def test_idle_fingers_and_delta_actions_are_no_incident_and_a_frozen_sensor_still_is(ingest, rng):
    tables = {f"idle-{number}": hand_log(rng).table for number in range(3)}
    tables |= {"delta": delta_log(rng).table, "tool": delta_log(rng, mixed=True).table}
    frozen = {"finger": hand_log(rng, frozen=True).table, "joint": delta_log(rng, frozen=True).table}
    assert ingest(tables | frozen) == {robot: ["sensor_frozen"] for robot in frozen}


def test_actions_that_are_no_positions_are_named_and_not_identified(workspace, simgate, rng):
    delta_log(rng).table.write_csv(workspace.root / "delta.csv")
    answer = simgate("ingest", "delta.csv")
    assert "are deltas or velocities" in answer.err
    refused = simgate("identify", "delta.csv")
    assert refused.status == 2 and "are deltas or velocities" in refused.err

    make_log(Arm(rate_hz=50, joints=1), 10, 1).table.write_csv(workspace.root / "stated.csv")
    assert "are velocities" in simgate("identify", "stated.csv", "--set", "actions=velocity").err


def test_nominal_stamps_give_frames_and_wide_times_until_the_real_rate_is_given(workspace, simgate):
    real_s = np.arange(400) / 10
    command = np.sin(0.9 * real_s) + 0.4 * np.sin(2.3 * real_s)
    columns = {"timestamp": np.arange(398) / 20, "action.0": command[2:], "observation.state.0": command[:-2]}
    pl.DataFrame(columns).write_csv(workspace.root / "log.csv")
    simgate("ingest", "log.csv")
    nominal = simgate("identify")
    [joint] = nominal["joints"]
    assert nominal["robots"][0]["timestamps"] == "nominal" and "frame ÷ fps" in nominal.err
    assert joint["lag_frames"] == pytest.approx(2, abs=0.2) and joint["intervals"]["lag_s"][1] > 0.2

    stated = simgate("identify", "log.csv", "--set", "rate_hz=10")
    assert stated["robots"][0]["timestamps"] == "logged"
    assert stated["joints"][0]["lag_s"] == pytest.approx(0.2, abs=0.02)
