"""ROS bags, MCAP files and LeRobot datasets are read as logs, even when they are damaged."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from synthetic_logs import START_S

from simgate.workspace import documents
from tests.support.bags import (
    JOINTS,
    STATUS,
    STATUS_FIELDS,
    arm_messages,
    arm_table,
    header,
    status,
    write_bag,
    write_lerobot,
)

BAGS = [
    ("mcap", "ZSTD"),
    ("mcap", "LZ4"),
    ("mcap", "NONE"),
    ("json", None),
    ("sqlite", None),
    ("sqlite", "FILE"),
    ("sqlite", "MESSAGE"),
    ("ros1", None),
    ("ros1", "BZ2"),
    ("ros1", "LZ4"),
]
MESSAGES = list(arm_messages(arm_table(faults=["sensor_dropout", "latency"])))


def mapped(workspace, **keys):
    (workspace.root / "map.yaml").write_text(documents.dump(keys))
    return "--source", "map.yaml"


@pytest.mark.parametrize(("kind", "compression"), BAGS)
def test_every_kind_of_bag_gives_the_same_incidents_and_the_same_fit(workspace, simgate, tmp_path, kind, compression):
    bag = write_bag(tmp_path, kind, MESSAGES, compression)
    answer = simgate("ingest", bag)
    assert answer["incidents"]["by_type"] == {"latency": 1, "sensor_dropout": 1}
    assert answer["rows"]["taken"] == len(MESSAGES)
    if compression in (None, "ZSTD"):
        joints = simgate("identify", bag)["joints"]
        assert [joint["name"] for joint in joints] == JOINTS
        assert [joint["lag_s"] for joint in joints] == pytest.approx([0.08] * 3, abs=0.02)


@pytest.mark.parametrize(("kind", "compression"), [bag for bag in BAGS if bag[1] != "FILE"])
def test_a_bag_that_is_cut_short_gives_what_it_has_and_says_where_it_ends(
    workspace, simgate, tmp_path, kind, compression
):
    bag = write_bag(tmp_path, kind, MESSAGES, compression)
    whole = bag.read_bytes()
    bag.write_bytes(whole[: len(whole) // 2])
    answer = simgate("ingest", bag)
    assert (answer.status, answer["incidents"]["by_type"]) == (0, {"sensor_dropout": 1})
    assert 0.35 < answer["rows"]["taken"] / len(MESSAGES) < 0.65
    assert "cut short" in answer.err and "the last of them at 2025-03-14 09:00:1" in answer.err
    bag.write_bytes(whole)
    assert simgate("ingest", bag)["incidents"]["by_type"] == {"latency": 1, "sensor_dropout": 1}


def test_a_damaged_chunk_is_left_out_and_the_rest_is_read(workspace, simgate, tmp_path):
    data = bytearray((bag := write_bag(tmp_path, "mcap", MESSAGES, "NONE")).read_bytes())
    data[3000:3040] = bytes(40)
    bag.write_bytes(data)
    answer = simgate("ingest", bag)
    assert "is damaged" in answer.err and answer["rows"]["taken"] > 0.9 * len(MESSAGES)


def test_images_are_skipped_and_a_message_that_does_not_decode_is_quarantined(workspace, simgate, tmp_path):
    images = [("/camera", "sensor_msgs/msg/Image", START_S + second, b"no image at all") for second in range(30)]
    garbled = ("/joint_states", "sensor_msgs/msg/JointState", START_S + 1, b"\0\1\0\0\xff")
    answer = simgate("ingest", write_bag(tmp_path, "mcap", [*MESSAGES, *images, garbled]))
    assert (answer.status, answer["rows"]["skipped"], answer["quarantined"]) == (0, 30, 1)


@pytest.mark.parametrize("kind", ["mcap", "json", "sqlite", "ros1"])
def test_a_mapping_reads_flags_codes_measures_and_the_checkpoint_from_a_custom_message(
    workspace, simgate, tmp_path, kind
):
    messages = [status(0), status(1, lost=True, load_g=800), status(2), status(20, state=7, policy="v2"), status(21)]
    flags = {"/cell/status.lost": "grip_loss", "/cell/status.state": {7: "protective_stop"}}
    columns = {"payload_kg": "/cell/status.load_g", "checkpoint": "/cell/status.policy"}
    source = mapped(workspace, flags=flags, columns=columns, units={"payload_kg": "g"})
    simgate("ingest", write_bag(tmp_path, kind, messages), *source)
    found = [(row["mode"], row["checkpoint"], row["payload_kg"]) for row in simgate("incidents")["incidents"]]
    assert found == [("grip_loss", "v1", 0.8), ("protective_stop", "v2", 0.0)]


def test_an_old_bag_with_no_definitions_takes_them_from_the_mapping(workspace, simgate, tmp_path):
    bag = write_bag(tmp_path, "sqlite", [status(0), status(1, lost=True), *MESSAGES[:200]])
    with closing(sqlite3.connect(bag)) as database:
        database.execute("DROP TABLE message_definitions")
    flags = {"/cell/status.lost": "grip_loss"}
    assert "under `definitions`" in simgate("ingest", bag, *mapped(workspace, flags=flags)).err
    answer = simgate("ingest", bag, *mapped(workspace, flags=flags, definitions={STATUS: STATUS_FIELDS}))
    assert (answer["incidents"]["by_type"], answer["rows"]["taken"]) == ({"grip_loss": 1}, 202)


def test_a_mapping_that_fits_nothing_in_the_bag_lists_its_topics(workspace, simgate, tmp_path):
    answer = simgate(
        "ingest", write_bag(tmp_path, "mcap", MESSAGES[:50]), *mapped(workspace, signals={"position": "/q.*"})
    )
    assert answer.status == 2 and "/joint_states (sensor_msgs/JointState)" in answer.err


def test_commands_in_a_bare_array_take_their_names_from_the_mapping(workspace, simgate, tmp_path):
    table, topic = arm_table(), ("/forward_position_controller/commands", "std_msgs/msg/Float64MultiArray")
    layout = {"dim": [], "data_offset": 0}
    commands = [(*topic, row[0], {"layout": layout, "data": list(row[1:4])}) for row in table.iter_rows()]
    bag = write_bag(tmp_path, "mcap", commands + [m for m in arm_messages(table) if m[0] == "/joint_states"])
    assert "numbered joints under `joints`" in simgate("identify", bag).err
    joints = simgate("identify", bag, *mapped(workspace, joints=JOINTS))["joints"]
    assert [joint["gain"] for joint in joints] == pytest.approx([0.97] * 3, rel=0.01)


@pytest.mark.parametrize("kind", ["mcap", "sqlite"])
def test_the_robot_and_the_checkpoint_come_from_the_bags_metadata(workspace, simgate, tmp_path, kind):
    bag = write_bag(tmp_path, kind, MESSAGES, metadata={"robot_id": "r7", "build": "v3", "origin": "synthetic"})
    simgate("ingest", bag, *mapped(workspace, metadata={"checkpoint": "build"}))
    found = {(row["robot"], row["checkpoint"], row["origin"]) for row in simgate("incidents")["incidents"]}
    assert found == {("r7", "v3", "synthetic")}


@pytest.mark.parametrize(
    ("kind", "log", "warning", "error"), [("mcap", "rcl_interfaces", 30, 40), ("ros1", "rosgraph_msgs", 4, 8)]
)
def test_a_burst_of_errors_is_one_incident_and_warnings_are_none(
    workspace, simgate, tmp_path, kind, log, warning, error
):
    def said(at_s, level, text):
        fields = {"level": level, "name": "camera", "msg": text, "file": "", "function": "", "topics": []}
        return "/rosout", f"{log}/msg/Log", START_S + at_s, fields | {"header": header(1), "stamp": header(1)["stamp"]}

    def diagnosed(at_s, level):
        entry = {"level": level, "name": "wrist", "message": "Motor overheating", "hardware_id": "", "values": []}
        return (
            "/diagnostics",
            "diagnostic_msgs/msg/DiagnosticArray",
            START_S + at_s,
            {"header": header(1), "status": [entry]},
        )

    messages = [said(i / 10, error, f"Dropped frame {i}") for i in range(50)] + [said(30, warning, "Collision ahead")]
    simgate("ingest", write_bag(tmp_path, kind, messages + [diagnosed(60 + s, 2 * (5 < s < 20)) for s in range(30)]))
    assert [row["mode"] for row in simgate("incidents")["incidents"]] == ["sensor_dropout", "overheating"]


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_lerobot_dataset_is_read_episode_by_episode(workspace, simgate, version):
    write_lerobot(workspace.root / "inbox" / "set", version, arm_table(60, ["sensor_dropout"]))
    answer = simgate("ingest", "inbox")
    assert (answer.status, answer["rows"]["taken"], answer["ignored"]) == (0, 3000, [])
    [incident] = simgate("incidents")["incidents"]
    assert (incident["episode"], incident["clock_s"]) == ("episode 1", pytest.approx(10, abs=2.1))
    joints = simgate("identify", "inbox/set")["joints"]
    assert [(j["name"], j["delay_s"]) for j in joints] == [(f"{n}.pos", pytest.approx(0.04, abs=0.02)) for n in JOINTS]


def test_the_messages_that_a_dead_recorder_left_in_its_journal_are_read(workspace, simgate, tmp_path):
    bag = write_bag(tmp_path, "sqlite", MESSAGES[:100])
    with closing(sqlite3.connect(bag, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(
            "INSERT INTO messages (topic_id, timestamp, data) SELECT topic_id, timestamp, data FROM messages"
        )
        shutil.copytree(bag.parent, workspace.root / "inbox" / "run")
    assert simgate("ingest", "inbox")["rows"]["taken"] == 200


def test_a_stream_of_single_trajectory_points_is_a_command(workspace, simgate, tmp_path):
    def point(row):
        rest = {"velocities": [], "accelerations": [], "effort": [], "time_from_start": {"sec": 0, "nanosec": 0}}
        return {"header": header(0), "joint_names": JOINTS[::-1], "points": [{"positions": list(row[3:0:-1]), **rest}]}

    table = arm_table()
    commands = [
        ("/arm/joint_trajectory", "trajectory_msgs/msg/JointTrajectory", row[0], point(row))
        for row in table.iter_rows()
    ]
    bag = write_bag(tmp_path, "mcap", commands + [m for m in arm_messages(table) if m[0] == "/joint_states"])
    assert [joint["gain"] for joint in simgate("identify", bag)["joints"]] == pytest.approx([0.97] * 3, rel=0.01)
