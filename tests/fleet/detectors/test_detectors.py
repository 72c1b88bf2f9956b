"""Detectors turn each fault that is planted in a log into one incident, and leave a healthy log alone."""

from dataclasses import replace
from datetime import datetime
from itertools import accumulate

import numpy as np
import polars as pl
import pytest
from synthetic_logs import FAULTS, MOTIONS, START_S, Arm, make_log

from simgate.fleet.logs import recording
from simgate.fleet.tables import delimited
from simgate.workspace import documents

ARM = Arm(rate_hz=50, joints=3)


@pytest.fixture
def incidents(workspace, simgate):
    def call(table, name="log.csv", **mapping):
        table.write_csv(workspace.root / name)
        (workspace.root / "map.yaml").write_text(documents.dump(mapping))
        answer = simgate("ingest", name, "--source", "map.yaml")
        assert answer.status == 0, answer.err
        return simgate("incidents", "list")["incidents"]

    return call


def start_s(incident):
    return datetime.fromisoformat(incident["time"]).timestamp() - START_S


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_one_incident_with_the_window_that_it_fired_on(incidents, simgate, fault):
    made = make_log(ARM, 120, 1, [fault])
    [found], [planted] = incidents(made.table), made.planted
    assert found["type"] == fault and planted.start_s - 0.1 <= start_s(found) <= planted.end_s
    assert start_s(found) + found["duration_s"] <= planted.end_s + 0.1
    [evidence, *_] = simgate("incidents", "show", found["id"])["evidence"]
    assert evidence["text"] in found["description"] and (fault == "grip_loss" or evidence["trace"])
    if fault in ("sensor_dropout", "sensor_frozen", "timing_gap"):
        assert found["dropout_s"] == pytest.approx(planted.end_s - planted.start_s, abs=0.05)


@pytest.mark.parametrize("motion", MOTIONS)
@pytest.mark.parametrize(
    "keys",
    [{"noise_rad": 0}, {"resolution_rad": 0.0015, "noise_rad": 1e-4, "jitter": 0.05}, {"time_constant_s": 0.004}],
)
def test_a_healthy_log_with_a_pause_has_no_incident(incidents, motion, keys):
    assert incidents(make_log(replace(ARM, motion=motion, **keys), 120, 2, pause_s=600).table) == []


def test_a_burst_of_dropouts_is_one_incident_and_a_later_one_is_another(incidents):
    at_s = pl.col("timestamp") - START_S
    lost = (at_s.is_between(20, 26) & (at_s % 1 < 0.3)) | at_s.is_between(50, 51)
    table = make_log(ARM, 60, 3).table.with_columns(pl.when(~lost).then(pl.col("^actual_q.*$")))
    assert [(row["type"], round(start_s(row))) for row in incidents(table)] == [
        ("sensor_dropout", 20),
        ("sensor_dropout", 50),
    ]


def test_findings_beside_a_flag_are_its_evidence(incidents, simgate):
    made = make_log(ARM, 60, 4, ["force_spike"])
    stopped = (pl.col("timestamp") - START_S - made.planted[0].start_s).is_between(0.1, 3)
    [found] = incidents(made.table.with_columns(protective_stop=stopped))
    assert (found["type"], found["force_n"] > 40) == ("protective_stop", True)
    assert [one["detector"] for one in simgate("incidents", "show", found["id"])["evidence"]] == [
        "flags",
        "force_spike",
    ]


def test_a_robot_that_runs_late_for_a_while_has_a_latency_spike_of_that_size(incidents):
    late = (pl.col("timestamp") - START_S).is_between(30, 34)
    table = make_log(replace(ARM, motion="waves"), 90, 5).table
    [found] = incidents(
        table.with_columns(pl.when(late).then(pl.col(n).shift(10)).otherwise(n) for n in table.columns if "actual" in n)
    )
    assert (found["type"], found["latency_s"]) == ("latency", pytest.approx(0.2, abs=0.021))


def test_settings_switch_a_detector_off_and_give_one_a_limit(incidents):
    table = make_log(ARM, 60, 6, ["force_spike"]).table
    assert incidents(table, detectors={"force_spike": {"enabled": False}}) == []
    found = incidents(table, detectors={"force_spike": {"min_n": 500}, "saturation": {"limits": {"1": 9.5}}})
    assert found and all("1 effort stayed at its limit of 9.5" in row["description"] for row in found)


@pytest.mark.parametrize(
    "resave",
    [
        lambda table: table.reverse(),
        lambda table: table.sample(fraction=1, shuffle=True, seed=0),
        lambda table: pl.concat([table, table.tail(2000)]),
        lambda table: table.with_columns(
            timestamp=(pl.col("timestamp") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        ),
        lambda table: table.rename(lambda name: name.replace("target_q_", "Cmd J").replace("actual_q_", "Position J")),
    ],
    ids=["reversed", "shuffled", "overlapping", "iso-times", "other-names"],
)
def test_the_same_log_saved_another_way_adds_nothing(incidents, simgate, resave):
    table = make_log(ARM, 120, 7, ["grip_loss", "sensor_frozen", "tracking_error"]).table
    before = [row["id"] for row in incidents(table)]
    assert len(before) == 3 and [row["id"] for row in incidents(resave(table), "again.csv")] == before
    simgate("ingest", "log.csv", "--set", "robot=other")
    assert [row["robot"] for row in simgate("incidents")["incidents"]] == ["other"] * 3


def test_a_long_log_read_in_stretches_gives_what_it_gives_whole(incidents, monkeypatch):
    monkeypatch.setattr(recording, "STRETCH_SAMPLES", 2500)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50_000)
    made = make_log(ARM, 240, 8, FAULTS[1:-1])
    found = incidents(made.table.with_columns(protective_stop=pl.col("timestamp") > START_S + 10))
    assert [row["type"] for row in found] == ["protective_stop", *FAULTS[1:-1]]


def test_robots_that_share_a_table_are_watched_apart(incidents):
    tables = (
        make_log(ARM, 60, seed, faults).table.with_columns(robot=pl.lit(robot))
        for seed, (robot, faults) in enumerate({"a": ["timing_gap"], "b": []}.items())
    )
    assert [(row["robot"], row["type"]) for row in incidents(pl.concat(tables).sort("timestamp"))] == [
        ("a", "timing_gap")
    ]


def test_a_clock_that_starts_again_is_a_new_recording(incidents):
    parts = (make_log(ARM, 40, seed, faults).table for seed, faults in enumerate([[], ["sensor_dropout"]]))
    [found] = incidents(pl.concat(parts).with_columns(pl.col("timestamp") - START_S))
    assert (found["time"], found["episode"], found["clock_s"]) == (None, "recording 2", pytest.approx(20, abs=2.1))


def test_a_column_that_is_logged_more_slowly_has_no_dropouts(incidents):
    table = make_log(ARM, 60, 9).table
    assert incidents(table.with_columns(pl.when(pl.int_range(pl.len()) % 25 == 0).then(pl.col("^force.*$")))) == []


def test_the_safety_status_of_a_ur_recording_marks_its_stops(workspace, simgate):
    status = np.repeat([1, 3, 1, 5, 1, 7], 300)
    table = make_log(ARM, 36, 10).table.with_columns(pl.col("timestamp") - START_S + 45_000, safety_status=status)
    table.write_csv(workspace.root / "rtde.csv", separator=" ")
    simgate("ingest", "rtde.csv", "--set", "start=2025-06-01 08:00")
    found = [(row["type"], row["time"]) for row in simgate("incidents")["incidents"]]
    assert found == [("protective_stop", "2025-06-01T08:00:06+00:00"), ("emergency_stop", "2025-06-01T08:00:30+00:00")]


def test_a_bad_cell_is_quarantined_and_hides_no_flag(workspace, simgate):
    rows = [f"{START_S + i / 10},{'oops' if i == 50 else 0.1},0.1,{int(i == 50)}\n" for i in range(100)]
    (workspace.root / "log.csv").write_text("time,cmd_1,pos_1,grip_lost\n" + "".join(rows))
    answer = simgate("ingest", "log.csv")
    assert (answer["incidents"]["by_type"], answer["rows"]["taken"]) == ({"grip_loss": 1}, 99)
    assert answer["quarantine"][0]["reason"] == "cmd_1: 'oops' is not a number"


def test_a_mapping_names_the_columns_of_a_table_in_another_language(incidents):
    table = make_log(ARM, 60, 11, ["tracking_error"]).table.select("timestamp", "^(target|actual).*$")
    table = table.rename(
        lambda name: name.replace("target_q", "Soll").replace("actual_q", "Ist").replace("timestamp", "Zeit")
    )
    [found] = incidents(table, columns={"time": "Zeit"}, signals={"command": "Soll_*", "position": "Ist_*"})
    assert found["type"] == "tracking_error"


def test_a_slow_sensor_that_each_row_repeats_is_not_frozen(incidents):
    table = make_log(ARM, 60, 12).table
    assert (
        incidents(
            table.with_columns(range_sensor=pl.when(pl.int_range(pl.len()) % 25 == 0).then("force_x").forward_fill())
        )
        == []
    )


def test_a_joint_that_takes_steps_at_its_speed_limit_has_no_tracking_error(incidents):
    table = make_log(replace(ARM, motion="steps", noise_rad=0), 120, 13).table
    slewed = accumulate(table["actual_q_0"], lambda at, goal: at + np.clip(goal - at, -0.03, 0.03))
    assert incidents(table.with_columns(actual_q_0=np.array(list(slewed)))) == []


def test_two_unnamed_robots_that_stop_at_one_instant_are_two_incidents(incidents):
    for seed in (0, 1):
        found = incidents(
            make_log(ARM, 20, seed).table.with_columns(estop=pl.col("timestamp") > START_S + 10), f"{seed}.csv"
        )
    assert len(found) == 2
