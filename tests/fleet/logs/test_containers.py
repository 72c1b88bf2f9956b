"""What simgate's bag readers do that the readers of `mcap` and `rosbags` do not."""

import io
import re
import struct
import tracemalloc

import pytest
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.logs.containers import Bag
from simgate.fleet.logs.mcap_file import read_mcap
from simgate.fleet.logs.ros1_bag import read_ros1

PAYLOADS = [str(index**9).encode() * 3 for index in range(4000)]
MCAP_COMPRESSIONS = ["ZSTD", "LZ4", "NONE"]
ROS1_COMPRESSIONS = ["BZ2", "LZ4", None]
SIZE_IN_MCAP_CHUNK = 25
"""Where a chunk record states its uncompressed size, from the record's start."""


def write_mcap(payloads, compression, **options):
    file = io.BytesIO()
    writer = Writer(file, compression=CompressionType[compression], **options)
    writer.start()
    channel = writer.register_channel("/data", "cdr", schema_id=0)
    for time_ns, payload in enumerate(payloads):
        writer.add_message(channel, time_ns, payload, time_ns)
    writer.finish()
    return bytearray(file.getvalue())


def first_mcap_chunk(data):
    """Return where the first chunk starts, which is after the magic and the header record."""
    return 17 + struct.unpack_from("<Q", data, 9)[0]


@pytest.fixture
def write_ros1(tmp_path):
    def write(payloads, compression, chunk_bytes=20_000):
        writer = rosbag1.Writer(tmp_path / "written.bag")
        writer.chunk_threshold = chunk_bytes
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
        with writer:
            typestore = get_typestore(Stores.ROS1_NOETIC)
            connection = writer.add_connection("/data", "std_msgs/msg/String", typestore=typestore)
            for time_ns, payload in enumerate(payloads):
                writer.write(connection, time_ns, payload)
        return bytearray(writer.path.read_bytes())

    return write


@pytest.fixture
def read(tmp_path):
    def read_payloads_and_damage(reader, data):
        path = tmp_path / "log"
        path.write_bytes(data)
        bag = Bag()
        payloads = [bytes(payload) for _, _, payload in reader(path, bag)]
        return payloads, " ".join(bag.damage)

    return read_payloads_and_damage


@pytest.fixture
def peak_bytes():
    def measure(function):
        tracemalloc.start()
        try:
            function()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure


@pytest.mark.parametrize("use_chunking", [True, False])
def test_an_mcap_file_gives_every_message_in_order(read, use_chunking):
    data = write_mcap(PAYLOADS, "ZSTD", use_chunking=use_chunking)
    assert read(read_mcap, data) == (PAYLOADS, "")


@pytest.mark.parametrize("compression", MCAP_COMPRESSIONS)
def test_an_mcap_chunk_that_is_cut_short_gives_its_first_messages(read, compression):
    data = write_mcap(PAYLOADS, compression)
    start = first_mcap_chunk(data)
    length = struct.unpack_from("<Q", data, start + 1)[0]
    payloads, damage = read(read_mcap, data[: start + length * 3 // 4])
    assert len(payloads) > 1000
    assert payloads == PAYLOADS[: len(payloads)]
    assert "cut short" in damage


def test_an_mcap_file_may_end_anywhere_in_the_header_of_a_chunk(read):
    data = write_mcap(PAYLOADS, "ZSTD", chunk_size=20_000)
    second_name = data.index(b"zstd", data.index(b"zstd") + 1)
    for end in range(second_name - 40, second_name + 16):
        payloads, damage = read(read_mcap, data[:end])
        assert payloads
        assert "cut short" in damage


@pytest.mark.parametrize("compression", MCAP_COMPRESSIONS)
def test_the_mcap_chunks_after_a_damaged_one_are_read_though_it_defined_their_topic(read, compression):
    data = write_mcap(PAYLOADS, compression, chunk_size=20_000)
    start = first_mcap_chunk(data)
    data[start + 200 : start + 240] = b"\xff" * 40
    payloads, damage = read(read_mcap, data)
    assert len(payloads) > 3000
    assert payloads == PAYLOADS[-len(payloads) :]
    assert f"byte {start} is damaged" in damage


def test_an_mcap_chunk_that_states_too_large_a_size_refuses_the_file(read):
    data = write_mcap(PAYLOADS, "ZSTD")
    struct.pack_into("<Q", data, first_mcap_chunk(data) + SIZE_IN_MCAP_CHUNK, limits.IN_MEMORY_BYTES + 1)
    with pytest.raises(InputError, match="bytes in one chunk"):
        read(read_mcap, data)


@pytest.mark.parametrize("compression", ["ZSTD", "LZ4"])
def test_an_mcap_chunk_that_understates_its_size_does_not_fill_the_memory(read, peak_bytes, compression):
    data = write_mcap([bytes(40 << 20)], compression)
    struct.pack_into("<Q", data, first_mcap_chunk(data) + SIZE_IN_MCAP_CHUNK, 100)
    assert "is damaged" in read(read_mcap, data)[1]
    assert peak_bytes(lambda: read(read_mcap, data)) < 20 << 20


@pytest.mark.parametrize("compression", ROS1_COMPRESSIONS)
def test_a_ros1_bag_with_no_index_gives_every_message(read, write_ros1, compression):
    data = write_ros1(PAYLOADS, compression)
    assert read(read_ros1, data) == (PAYLOADS, "")
    field = data.index(b"index_pos=") + len(b"index_pos=")
    index_start = struct.unpack_from("<Q", data, field)[0]
    struct.pack_into("<Q", data, field, 0)
    payloads, damage = read(read_ros1, data[:index_start])
    assert payloads == PAYLOADS
    assert "cut short" in damage


@pytest.mark.parametrize("compression", ROS1_COMPRESSIONS)
def test_a_ros1_chunk_that_was_never_closed_gives_its_messages(read, write_ros1, compression):
    data = write_ros1(PAYLOADS, compression, chunk_bytes=1 << 20)
    struct.pack_into("<Q", data, data.index(b"index_pos=") + len(b"index_pos="), 0)
    field = data.index(b"size=") + len(b"size=")  # It is the header's last field, and the data's length follows.
    length = struct.unpack_from("<I", data, field + 4)[0]
    struct.pack_into("<II", data, field, 0, 0)
    payloads, damage = read(read_ros1, data[: field + 8 + length])
    assert payloads == PAYLOADS
    assert "cut short" in damage


def test_the_ros1_chunks_after_a_damaged_one_are_read(read, write_ros1):
    data = write_ros1(PAYLOADS, None)
    damaged = data.index(PAYLOADS[100])
    data[damaged : damaged + 200] = b"\xff" * 200
    payloads, damage = read(read_ros1, data)
    assert payloads[:100] == PAYLOADS[:100]
    assert payloads[-3000:] == PAYLOADS[-3000:]
    assert "is damaged" in damage


def test_a_ros1_chunk_that_understates_its_size_does_not_fill_the_memory(read, write_ros1, peak_bytes):
    data = write_ros1([bytes(40 << 20)], "LZ4")
    struct.pack_into("<I", data, data.index(b"size=") + len(b"size="), 100)
    assert "is damaged" in read(read_ros1, data)[1]
    assert peak_bytes(lambda: read(read_ros1, data)) < 20 << 20


def test_a_ros1_header_with_a_huge_length_is_not_read_into_memory(read, write_ros1, peak_bytes):
    data = write_ros1(PAYLOADS, None)
    struct.pack_into("<I", data, len(b"#ROSBAG V2.0\n"), 1 << 30)
    assert "cut short" in read(read_ros1, data)[1]
    assert peak_bytes(lambda: read(read_ros1, data)) < 20 << 20


def test_a_malformed_field_that_is_not_needed_loses_no_ros1_message(read, write_ros1):
    data = write_ros1(PAYLOADS, None).replace(b"md5sum=", b"md5sum?")
    assert read(read_ros1, data) == (PAYLOADS, "")


@pytest.mark.parametrize("use_chunking", [True, False])
def test_no_changed_byte_loses_an_mcap_message_in_silence(read, use_chunking):
    payloads = PAYLOADS[:6]
    whole = write_mcap(payloads, "NONE", use_chunking=use_chunking, chunk_size=100, enable_crcs=False)
    assert_no_silent_loss(read, read_mcap, whole, range(8, whole.index(payloads[-1])), len(payloads))


def test_no_changed_record_type_loses_a_ros1_message_in_silence(read, write_ros1):
    payloads = PAYLOADS[:6]
    whole = write_ros1(payloads, None, chunk_bytes=100)
    record_types = [match.end() for match in re.finditer(b"op=", whole)]
    assert_no_silent_loss(read, read_ros1, whole, record_types, len(payloads))


def assert_no_silent_loss(read, reader, whole, positions, messages):
    losses = 0
    for position in positions:
        for flipped_bits in (0x01, 0x06, 0x40, 0x80):
            data = whole.copy()
            data[position] ^= flipped_bits
            try:
                payloads, damage = read(reader, data)
            except InputError:
                continue
            if len(payloads) < messages:
                losses += 1
                assert damage, (position, flipped_bits)
    assert losses > messages
