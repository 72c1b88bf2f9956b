"""Bags and datasets, written by the libraries that write real ones."""

import json

import numpy as np
import polars as pl
from made_logs import START_S, Arm, make_log
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

JOINTS = ["pan", "lift", "elbow"]
STATUS = "cell_msgs/msg/Status"
STATUS_FIELDS = "bool lost\nuint8 state\nfloat64 load_g\nstring policy\n"
JOINT_STATE = "sensor_msgs/msg/JointState"


def arm_table(seconds=30, faults=(), **keys):
    return make_log(Arm(**{"rate_hz": 50, "joints": 3, **keys}), seconds, 7, faults).table


def typestore(kind):
    store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(STATUS_FIELDS, STATUS))
    return store


def header(time_s):
    return {"stamp": {"sec": int(time_s), "nanosec": round(time_s % 1 * 1e9)}, "frame_id": ""}


def joint_state(topic, time_s, positions, late_s=0.002):
    fields = {"name": list(positions), "position": list(positions.values()), "velocity": [], "effort": []}
    return topic, JOINT_STATE, time_s + late_s, {"header": header(time_s), **fields}


def arm_messages(table):
    """The joints come in a new order each time, and a gripper's publisher shares their topic."""
    rng = np.random.default_rng(0)
    for number, row in enumerate(table.fill_null(np.nan).iter_rows(named=True)):
        time_s = row["timestamp"]
        for topic, column in (("/joint_commands", "target_q"), ("/joint_states", "actual_q")):
            order = rng.permutation(3) if number else range(3)
            yield joint_state(topic, time_s, {JOINTS[i]: row[f"{column}_{i}"] for i in order}, row["latency_ms"] / 1e3)
        if number % 5 == 0:
            yield joint_state("/joint_states", time_s + 0.001, {"finger": 0.02})


def status(at_s, lost=False, state=0, load_g=0.0, policy="v1"):
    return "/cell/status", STATUS, START_S + at_s, {"lost": lost, "state": state, "load_g": load_g, "policy": policy}


def _built(store, kind, fields):
    def value(name, detail):
        given = fields.get(name, 0)
        if isinstance(detail, str):
            return _built(store, detail, given)
        if isinstance(given, list) and detail[0][1] != ("string", 0):
            inner = detail[0][1]
            return (
                [_built(store, inner, item) for item in given] if isinstance(inner, str) else np.array(given, inner[0])
            )
        return given

    return store.types[kind](**{name: value(name, detail) for name, (_, detail) in store.fielddefs[kind][1]})


def write_bag(folder, kind, messages, compression=None, metadata=None):
    """`kind` is mcap, json, sqlite or ros1. A message is its topic, type, time and fields. Returns the file."""
    store, messages = typestore(kind), sorted(messages, key=lambda message: message[2])
    encode = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr

    def data(of, fields):
        if isinstance(fields, bytes):
            return fields
        return json.dumps(fields).encode() if kind == "json" else bytes(encode(_built(store, of, fields), of))

    topics = dict(message[:2] for message in messages)
    rows = [(topic, round(time_s * 1e6) * 1000, data(of, fields)) for topic, of, time_s, fields in messages]
    if kind in ("mcap", "json"):
        with (path := folder / f"{kind}.mcap").open("wb") as file:
            writer = Writer(file, chunk_size=20_000, compression=CompressionType[compression or "ZSTD"])
            writer.start()
            writer.add_metadata("run", metadata or {})
            channels = {}
            for topic, of in topics.items():
                text = "{}" if kind == "json" else store.generate_msgdef(of, ros_version=2)[0]
                schema = writer.register_schema(of, "jsonschema" if kind == "json" else "ros2msg", text.encode())
                channels[topic] = writer.register_channel(topic, "json" if kind == "json" else "cdr", schema)
            for topic, time_ns, payload in rows:
                writer.add_message(channels[topic], time_ns, payload, time_ns)
            writer.finish()
        return path
    writer = rosbag1.Writer(folder / "run.bag") if kind == "ros1" else rosbag2.Writer(folder / "run", version=9)
    if kind == "ros1":
        writer.chunk_threshold = 20_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    elif compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    for key, value in (metadata or {}).items():
        writer.set_custom_data(key, value)
    with writer:
        connections = {topic: writer.add_connection(topic, of, typestore=store) for topic, of in topics.items()}
        for topic, time_ns, payload in rows:
            writer.write(connections[topic], time_ns, payload)
    return folder / "run.bag" if kind == "ros1" else next((folder / "run").glob("*.db3*"))


def write_lerobot(folder, version, table, episodes=3):
    """Each episode's clock starts at 0, and each frame holds a picture."""
    length, names = len(table) // episodes, [f"{joint}.pos" for joint in JOINTS]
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
