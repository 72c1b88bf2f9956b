"""Decoding messages in bulk, and passing over what is not needed, changes nothing but the speed."""

import io
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.writer import CompressionType, Writer
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from simgate.fleet.logs import bags
from simgate.fleet.logs.containers import Bag, Topic
from simgate.fleet.logs.mcap_file import read_mcap
from simgate.fleet.logs.recording import Recording
from simgate.fleet.mapping import SourceMapping

TYPE = "cell_msgs/msg/Sample"
START_NS = 1_700_000_000 * 10**9
NUMBERS = ["bool", "byte", "char", "int8", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
OTHERS = ["string", "geometry_msgs/Vector3", "sensor_msgs/JointState", "diagnostic_msgs/KeyValue"]
FIELD_TYPES = st.tuples(st.sampled_from(NUMBERS + OTHERS), st.sampled_from(["", "", "[]", "[2]"])).map("".join)
MAPPING = SourceMapping.model_validate(
    {
        "signals": {"sensor": "/t.f*"},
        "flags": {"/t.code": {"2": "protective_stop"}, "/t.mode": {"bb": "grip_loss"}},
        "columns": {"payload_kg": "/t.load"},
        "units": {"payload_kg": "g"},
    }
)


def random_value(store, node_type, detail, shapes, rng):
    """Return a field's value. `shapes` draws the texts and the lengths, and `rng` the bits of the numbers."""
    if node_type == Nodetype.NAME:
        if detail == "builtin_interfaces/msg/Time":  # No stamp, one on the recorder's clock, or one on another.
            seconds = int(rng.choice([0, START_NS // 10**9, 12]))
            return store.types[detail](seconds, int(rng.integers(10**9)) if seconds else 0)
        values = {name: random_value(store, *field, shapes, rng) for name, field in store.fielddefs[detail][1]}
        return store.types[detail](**values | ({"code": int(rng.integers(4))} if detail == TYPE else {}))
    if node_type == Nodetype.BASE:
        return (
            str(shapes.choice(["", "aa", "bb", "wrist"])) if detail[0] == "string" else numbers(detail, 1, rng).item()
        )
    (item_node_type, item), length = detail
    length = int(shapes.integers(3)) if node_type == Nodetype.SEQUENCE else length
    if item_node_type == Nodetype.BASE and item[0] != "string":
        return numbers(item, length, rng)
    return [random_value(store, item_node_type, item, shapes, rng) for _ in range(length)]


def numbers(primitive, count, rng):
    dtype = np.dtype({"char": "uint8"}.get(primitive[0], primitive[0]))
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)


def record(messages, max_layouts):
    """Return all that a recording keeps of these messages, and how many of them were decoded one by one."""
    recording = Recording(io.BytesIO(), None)
    with (
        mock.patch.object(bags, "MAX_LAYOUTS_PER_TOPIC", max_layouts),
        mock.patch.object(bags, "flatten", wraps=bags.flatten) as flatten,
    ):
        account = bags.BagRecorder(recording, MAPPING).add_messages(messages)
    samples = {}
    for stream in recording.streams_of(None):
        columns = (0, 1, *stream)
        samples[stream] = np.array([recording.read([stream], column, -np.inf, np.inf) for column in columns])
    return (account, recording.origin_us, recording.fingerprint, list(samples)), samples, flatten.call_count


@pytest.mark.slow
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    field_types=st.lists(FIELD_TYPES, min_size=1, max_size=5),
    has_header=st.booleans(),
    encoding=st.sampled_from(["little", "big", "ros1"]),
    seed=st.integers(0, 2**32),
)
def test_messages_of_any_type_give_the_same_samples_in_bulk_as_one_by_one(field_types, has_header, encoding, seed):
    lines = [f"{field_type} f{index}" for index, field_type in enumerate(field_types)]
    definition = "\n".join(
        ["std_msgs/Header header"] * has_header + [*lines, "uint8 code", "string mode", "int16 load"]
    )
    store = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(definition, TYPE))
    topic = Topic("/t", TYPE, "ros1" if encoding == "ros1" else "cdr", definition)
    rng = np.random.default_rng(seed)
    messages = []
    for index in range(30):
        shapes = np.random.default_rng([seed, rng.integers(3)])
        message = random_value(store, Nodetype.NAME, TYPE, shapes, rng)
        if encoding == "ros1":
            data = store.serialize_ros1(message, TYPE)
        else:
            data = store.serialize_cdr(message, TYPE, little_endian=encoding == "little")
        messages.append((topic, START_NS + index * 10**7, bytes(data)[: -1 if index == 20 else None]))

    expected, expected_samples, _ = record(messages, max_layouts=0)
    summary, samples, decoded_singly = record(messages, bags.MAX_LAYOUTS_PER_TOPIC)
    assert summary == expected
    for stream, values in expected_samples.items():
        np.testing.assert_array_equal(samples[stream], values)
    assert decoded_singly <= 3


def test_an_mcap_chunk_with_no_needed_topic_is_not_unpacked_and_its_messages_keep_their_places(tmp_path):
    path = tmp_path / "run.mcap"
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=1000, compression=CompressionType.ZSTD)
        writer.start()
        channels = [writer.register_channel(name, "cdr", schema_id=0) for name in ("/joints", "/left", "/right")]
        for time_ns in range(60):
            channel = channels[0] if time_ns % 20 == 0 else channels[1 + time_ns % 2]
            writer.add_message(channel, time_ns, bytes(300), time_ns)
        writer.finish()
    everything = list(read_mcap(path, Bag()))
    bag = Bag(needs=lambda topic: topic.name == "/joints")
    needed = list(read_mcap(path, bag))
    assert [(topic.name, time_ns) for topic, time_ns, _ in needed] == [
        (entry[0].name, entry[1]) for entry in everything
    ]
    assert [len(data) for topic, _, data in needed if topic.name == "/joints"] == [300] * 3
    assert sum(not len(data) for _, _, data in needed) > 40
    assert not bag.damage
