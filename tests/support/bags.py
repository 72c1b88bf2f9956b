"""Write bags and LeRobot datasets of an arm, with the libraries that write real ones."""

import json

import numpy as np
import polars as pl
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from synthetic_logs import START_S, Arm, make_log

JOINTS = ["pan", "lift", "elbow"]
STATUS = "cell_msgs/msg/Status"
STATUS_FIELDS = "bool lost\nuint8 state\nfloat64 load_g\nstring policy\n"
JOINT_STATE = "sensor_msgs/msg/JointState"
_CHUNK_BYTES = 20_000
"""Small enough that a short bag has many chunks."""


def arm_table(seconds=30, faults=(), **keys):
    """Return the log of an arm with three joints, with these faults planted in it."""
    return make_log(Arm(**{"rate_hz": 50, "joints": 3, **keys}), seconds, 7, faults).table


def typestore(kind):
    """Return the message types of the bag's ROS version, and the cell's custom one."""
    store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(STATUS_FIELDS, STATUS))
    return store


def header(time_s):
    """Return the fields of a ROS header."""
    return {"stamp": {"sec": int(time_s), "nanosec": round(time_s % 1 * 1e9)}, "frame_id": ""}


def joint_state(topic, time_s, positions, late_s=0.002):
    """Return a JointState message, which reaches the recorder `late_s` after its stamp."""
    fields = {"name": list(positions), "position": list(positions.values()), "velocity": [], "effort": []}
    return topic, JOINT_STATE, time_s + late_s, {"header": header(time_s), **fields}


def arm_messages(table):
    """Yield a log's messages. The joints come in a new order each time, and a gripper shares their topic."""
    rng = np.random.default_rng(0)
    for number, row in enumerate(table.fill_null(np.nan).iter_rows(named=True)):
        time_s = row["timestamp"]
        for topic, column in (("/joint_commands", "target_q"), ("/joint_states", "actual_q")):
            order = rng.permutation(3) if number else range(3)
            yield joint_state(topic, time_s, {JOINTS[i]: row[f"{column}_{i}"] for i in order}, row["latency_ms"] / 1e3)
        if number % 5 == 0:
            yield joint_state("/joint_states", time_s + 0.001, {"finger": 0.02})


def status(at_s, lost=False, state=0, load_g=0.0, policy="v1"):
    """Return a message of the cell's custom type, `at_s` into the log."""
    return "/cell/status", STATUS, START_S + at_s, {"lost": lost, "state": state, "load_g": load_g, "policy": policy}


def _built(store, message_type, fields):
    """Return a ROS message from a dict of its fields. A field that is left out is 0."""

    def field_value(name, detail):
        value = fields.get(name, 0)
        if isinstance(detail, str):  # The field is a message of that type.
            return _built(store, detail, value)
        if not isinstance(value, list) or detail[0][1] == ("string", 0):
            return value
        item_type = detail[0][1]
        if isinstance(item_type, str):
            return [_built(store, item_type, item) for item in value]
        return np.array(value, item_type[0])

    values = {name: field_value(name, detail) for name, (_, detail) in store.fielddefs[message_type][1]}
    return store.types[message_type](**values)


def write_bag(folder, kind, messages, compression=None, metadata=None):
    """Write a bag, and return its file. `kind` is mcap, json, sqlite or ros1.

    A message is its topic, type, time and fields. Fields that are bytes are written as they are.
    """
    store = typestore(kind)
    topics = {}
    rows = []
    for topic, message_type, time_s, fields in sorted(messages, key=lambda message: message[2]):
        topics[topic] = message_type
        time_ns = round(time_s * 1e6) * 1000
        rows.append((topic, time_ns, _payload(store, kind, message_type, fields)))
    write = _write_mcap if kind in ("mcap", "json") else _write_rosbag
    return write(folder, kind, store, topics, rows, compression, metadata or {})


def _payload(store, kind, message_type, fields):
    if isinstance(fields, bytes):
        return fields
    if kind == "json":
        return json.dumps(fields).encode()
    encode = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
    return bytes(encode(_built(store, message_type, fields), message_type))


def _write_mcap(folder, kind, store, topics, rows, compression, metadata):
    path = folder / f"{kind}.mcap"
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=_CHUNK_BYTES, compression=CompressionType[compression or "ZSTD"])
        writer.start()
        writer.add_metadata("run", metadata)
        channels = {}
        for topic, message_type in topics.items():
            if kind == "json":
                schema = writer.register_schema(message_type, "jsonschema", b"{}")
                channels[topic] = writer.register_channel(topic, "json", schema)
            else:
                definition = store.generate_msgdef(message_type, ros_version=2)[0]
                schema = writer.register_schema(message_type, "ros2msg", definition.encode())
                channels[topic] = writer.register_channel(topic, "cdr", schema)
        for topic, time_ns, payload in rows:
            writer.add_message(channels[topic], time_ns, payload, time_ns)
        writer.finish()
    return path


def _write_rosbag(folder, kind, store, topics, rows, compression, metadata):
    if kind == "ros1":
        writer = rosbag1.Writer(folder / "run.bag")
        writer.chunk_threshold = _CHUNK_BYTES
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(folder / "run", version=9)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    for key, value in metadata.items():
        writer.set_custom_data(key, value)
    with writer:
        connections = {
            topic: writer.add_connection(topic, message_type, typestore=store) for topic, message_type in topics.items()
        }
        for topic, time_ns, payload in rows:
            writer.write(connections[topic], time_ns, payload)
    return folder / "run.bag" if kind == "ros1" else next((folder / "run").glob("*.db3*"))


def write_lerobot(folder, version, table, episodes=3):
    """Write a log as a LeRobot dataset. Each episode's clock starts at 0, and each frame contains a picture."""
    length = len(table) // episodes
    names = [f"{joint}.pos" for joint in JOINTS]
    frames = table.head(length * episodes).select(
        pl.concat_list(pl.col("^target_q.*$")).cast(pl.List(pl.Float32)).alias("action"),
        pl.concat_list(pl.col("^actual_q.*$")).cast(pl.List(pl.Float32)).alias("observation.state"),
        pl.struct(bytes=pl.lit(b"\x89PNG" * 50), path=pl.lit("a.png")).alias("observation.images.top"),
        timestamp=(pl.int_range(pl.len()) % length / 50).cast(pl.Float32),
        episode_index=pl.int_range(pl.len()) // length,
    )
    feature = {"dtype": "float32", "shape": [3], "names": names if version == "v3.0" else {"motors": names}}
    for name in ("meta", "data/chunk-000", "videos/top"):
        (folder / name).mkdir(parents=True)
    info = {"codebase_version": version, "fps": 50, "features": {"action": feature, "observation.state": feature}}
    (folder / "meta" / "info.json").write_text(json.dumps(info))
    (folder / "videos" / "top" / "file-000.mp4").write_bytes(b"video")
    pl.DataFrame({"task_index": [0], "task": ["Pick it up"]}).write_parquet(folder / "meta" / "tasks.parquet")
    if version == "v3.0":
        frames.write_parquet(folder / "data" / "chunk-000" / "file-000.parquet")
    else:
        for (number,), episode in frames.group_by("episode_index"):
            episode.write_parquet(folder / "data" / "chunk-000" / f"episode_{number:06}.parquet")
