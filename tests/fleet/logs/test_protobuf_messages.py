"""Protobuf messages in an MCAP file are decoded with the file's own descriptors."""

import json

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, timestamp_pb2
from mcap.writer import Writer
from synthetic_logs import START_S

from simgate.workspace import documents
from tests.support.bags import JOINTS, arm_table

STAMP = ".google.protobuf.Timestamp"
_Field = descriptor_pb2.FieldDescriptorProto


def proto_file(package, messages, enums, imports):
    """Return the descriptor of a .proto file. The name of a message or an enum, as a type, starts with a dot."""
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto3")
    file.dependency.extend(imports)
    for name, values in enums.items():
        enum = file.enum_type.add(name=name)
        for number, value in enumerate(values):
            enum.value.add(name=value, number=number)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (field_name, field_type) in enumerate(fields.items(), 1):
            label, _, type_name = field_type.rpartition(" ")
            field = message.field.add(name=field_name, number=number)
            field.label = _Field.LABEL_REPEATED if label == "repeated" else _Field.LABEL_OPTIONAL
            if label == "optional":
                field.proto3_optional = True
                field.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{field_name}")
            if type_name.startswith("."):
                field.type_name = type_name
            else:
                field.type = _Field.Type.Value(f"TYPE_{type_name.upper()}")
    return file


FOXGLOVE = proto_file(
    "foxglove",
    {
        "Log": {"timestamp": STAMP, "level": ".foxglove.Level", "message": "string", "name": "string"},
        "JointState": {"name": "string", "position": "optional double", "velocity": "optional double"},
        "JointStates": {"timestamp": STAMP, "joints": "repeated .foxglove.JointState"},
        "Vector3": {"x": "double", "y": "double", "z": "double"},
        "Pose": {"position": ".foxglove.Vector3"},
        "PoseInFrame": {"timestamp": STAMP, "frame_id": "string", "pose": ".foxglove.Pose"},
        "CompressedImage": {"timestamp": STAMP, "data": "bytes"},
    },
    {"Level": ["UNKNOWN", "DEBUG", "INFO", "WARNING", "ERROR", "FATAL"]},
    ["google/protobuf/timestamp.proto"],
)
CELL = proto_file(
    "cell",
    {
        "Status": {"lost": "bool", "state": ".cell.State", "policy": "string", "tool": ".foxglove.Vector3"},
        "Targets": {"timestamp": STAMP, "name": "repeated string", "position": "repeated double"},
    },
    {"State": ["RUNNING", "HALTED", "KILLED"]},
    ["foxglove.proto", "google/protobuf/timestamp.proto"],
)
DESCRIPTORS = descriptor_pb2.FileDescriptorSet(file=[CELL, FOXGLOVE]).SerializeToString()
"""Each file comes before its imports, and the file of the Timestamp is left out."""


def write_protobuf_mcap(path, messages, descriptors=DESCRIPTORS):
    """Write messages, each as its topic, type, seconds into the log and fields. Bytes are written as they are."""
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(FOXGLOVE)
    pool.Add(CELL)
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        channels = {}
        for topic, type_name, at_s, fields in sorted(messages, key=lambda message: message[2]):
            if topic not in channels:
                schema = writer.register_schema(type_name, "protobuf", descriptors)
                channels[topic] = writer.register_channel(topic, "protobuf", schema)
            time_ns = round((START_S + at_s) * 1e6) * 1000
            data = fields
            if isinstance(fields, dict):
                message = message_factory.GetMessageClass(pool.FindMessageTypeByName(type_name))()
                json_format.ParseDict({name: value for name, value in fields.items() if name != "late_s"}, message)
                if "late_s" in fields:
                    message.timestamp.FromNanoseconds(time_ns - round(fields["late_s"] * 1e9))
                data = message.SerializeToString()
            writer.add_message(channels[topic], time_ns, data, time_ns)
        writer.finish()
    return path


def mapped(workspace, **keys):
    (workspace.root / "map.yaml").write_text(documents.dump(keys))
    return "--source", "map.yaml"


@pytest.mark.slow
def test_joint_states_give_the_incidents_and_the_fit_that_ros_messages_give(workspace, simgate, tmp_path):
    messages = []
    for row in arm_table(faults=["sensor_dropout", "latency"]).iter_rows(named=True):
        late_s = row["latency_ms"] / 1e3
        at_s = row["timestamp"] - START_S + late_s
        targets = {"name": JOINTS, "position": [row[f"target_q_{index}"] for index in range(3)], "late_s": late_s}
        joints = [{"name": name, "position": row[f"actual_q_{index}"]} for index, name in enumerate(JOINTS)]
        messages.append(("/joint_commands", "cell.Targets", at_s, targets))
        messages.append(("/joint_states", "foxglove.JointStates", at_s, {"joints": joints, "late_s": late_s}))
    bag = write_protobuf_mcap(tmp_path / "run.mcap", messages)
    assert simgate("ingest", bag)["incidents"]["by_type"] == {"latency": 1, "sensor_dropout": 1}
    joints = simgate("identify", bag)["joints"]
    assert [(joint["name"], joint["lag_s"]) for joint in joints] == [(n, pytest.approx(0.08, abs=0.02)) for n in JOINTS]


def test_a_foxglove_log_is_read_images_are_skipped_and_garbage_is_quarantined(workspace, simgate, tmp_path):
    messages = [
        ("/log", "foxglove.Log", 0, {"level": "WARNING", "message": "Collision ahead"}),
        ("/log", "foxglove.Log", 20, {"level": "ERROR", "message": "Motor overheating", "name": "wrist"}),
        ("/log", "foxglove.Log", 21, b"\xff\xff"),
        ("/camera", "foxglove.CompressedImage", 22, b"no image"),
    ]
    answer = simgate("ingest", write_protobuf_mcap(tmp_path / "run.mcap", messages))
    assert (answer["rows"]["taken"], answer["rows"]["skipped"], answer["quarantined"]) == (2, 1, 1)
    assert [row["mode"] for row in simgate("incidents")["incidents"]] == ["overheating"]


def test_a_mapping_reads_a_teams_own_message_with_its_unwritten_defaults_and_a_pose(workspace, simgate, tmp_path):
    statuses = [{}, {"lost": True}, {}, {"lost": True}, {"state": "HALTED"}, {"state": "KILLED"}]
    messages = [("/status", "cell.Status", 20 * i, fields | {"policy": "v2"}) for i, fields in enumerate(statuses)]
    for tick in [*range(50), *range(75, 120)]:
        messages.append(("/tool", "foxglove.PoseInFrame", 1 + tick / 50, {"pose": {"position": {"x": tick / 100}}}))
    source = mapped(
        workspace,
        flags={"/status.lost": "grip_loss", "/status.state": {"HALTED": "protective_stop", 2: "emergency_stop"}},
        signals={"sensor": "/tool.pose.position.x"},
        columns={"checkpoint": "/status.policy"},
    )
    answer = simgate("ingest", write_protobuf_mcap(tmp_path / "run.mcap", messages), *source)
    assert answer["incidents"]["by_type"] == {
        "grip_loss": 2,
        "protective_stop": 1,
        "emergency_stop": 1,
        "timing_gap": 1,
    }
    assert {row["checkpoint"] for row in simgate("incidents")["incidents"]} == {"v2"}


def test_descriptors_that_lack_the_type_are_reported(workspace, simgate, tmp_path):
    bag = write_protobuf_mcap(tmp_path / "run.mcap", [("/status", "cell.Status", 0, {})], descriptors=b"")
    refused = simgate("ingest", bag, *mapped(workspace, flags={"/status.lost": "grip_loss"}))
    assert refused.status == 2
    assert "descriptors do not define cell.Status" in refused.err
    assert "/status was not decoded" in simgate("ingest", bag).err


@pytest.mark.slow
def test_a_file_whose_protobuf_topics_an_earlier_release_skipped_is_read_once_more(workspace, simgate, tmp_path):
    bag = write_protobuf_mcap(tmp_path / "run.mcap", [("/log", "foxglove.Log", 0, {"level": "INFO"})])
    simgate("ingest", bag)
    [path] = workspace.fleet.glob("*/receipts.json")
    batch = json.loads(path.read_text())
    batch["receipts"][0]["notes"] = ["/log was not decoded: its messages are encoded as 'protobuf', and simgate ..."]
    path.write_text(json.dumps(batch))
    assert [simgate("ingest", bag)["read"] for _ in range(2)] == [1, 0]
