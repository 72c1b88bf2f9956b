"""Time the reading of bags against the libraries' own passes over them, and measure its memory.

Usage: python benchmarks/bags.py [cameras|no-cameras|sqlite|ros1 ...] [--gb SIZE]

The bags are synthetic. An arm of six joints logs its states, its commands and its wrench at 500 Hz, an IMU at 200 Hz
and a stop flag at 10 Hz. Two cameras log 100 kB pictures at 30 Hz, which are random bytes, since a JPEG does not pack.
Each time is CPU time after the imports, in a new process, with the file in the page cache.
"""

import argparse
import json
import math
import resource
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from harness import SIMGATE, run_timed, scratch_workspace
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from simgate.fleet.ingest import ingest_files
from simgate.fleet.mapping import NO_MAPPING
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.reading import read_file
from simgate.fleet.sources.folder import FolderSource
from simgate.workspace.folder import WorkspaceFolder

RATE_HZ = 500
PICTURE_BYTES = 100_000
START_NS = 1_760_000_000 * 10**9
STOP_S = (5, 6)
JOINTS = ["shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3"]
NEEDED_TOPICS = {
    "/joint_states": "sensor_msgs/msg/JointState",
    "/joint_commands": "sensor_msgs/msg/JointState",
    "/wrench": "geometry_msgs/msg/WrenchStamped",
    "/imu": "sensor_msgs/msg/Imu",
    "/protective_stop": "std_msgs/msg/Bool",
}
CAMERA_TOPICS = dict.fromkeys(("/wrist/compressed", "/scene/compressed"), "sensor_msgs/msg/CompressedImage")
TOPICS = NEEDED_TOPICS | CAMERA_TOPICS


@dataclass(frozen=True)
class Case:
    """A kind of bag, and its usual size."""

    file_name: str
    has_cameras: bool
    size_gb: float

    def seconds(self, size_gb: float) -> int:
        """Return for how long the arm has to be recorded to fill a file of about this size."""
        bytes_per_s = 6.2e6 if self.has_cameras else 0.17e6
        return max(math.ceil(size_gb * 1e9 / bytes_per_s), STOP_S[1] + 1)


CASES = {
    "cameras": Case("run.mcap", has_cameras=True, size_gb=1.0),
    "no-cameras": Case("run.mcap", has_cameras=False, size_gb=0.03),
    "sqlite": Case("run/run.db3", has_cameras=True, size_gb=0.5),
    "ros1": Case("run.bag", has_cameras=True, size_gb=0.5),
}


def typestore_for(path: Path) -> Typestore:
    """Return the message types of the bag's version of ROS."""
    return get_typestore(Stores.ROS1_NOETIC if path.suffix == ".bag" else Stores.ROS2_HUMBLE)


def arm_messages(store: Typestore, seconds: int, has_cameras: bool) -> Iterator[tuple[str, int, object]]:
    """Yield each message's topic, time of recording and content."""
    rng = np.random.default_rng(0)
    build: dict[str, Any] = {name.rpartition("/")[2]: message_type for name, message_type in store.types.items()}
    build["Time"] = store.types["builtin_interfaces/msg/Time"]  # ROS 1 has another type of that name.
    sequence = {"seq": 0} if "seq" in build["Header"].__dataclass_fields__ else {}
    speeds = np.linspace(0.5, 1.5, len(JOINTS))
    nothing = np.empty(0)
    level = build["Quaternion"](0.0, 0.0, 0.0, 1.0)
    for tick in range(seconds * RATE_HZ):
        at_s = tick / RATE_HZ
        stamp_ns = START_NS + tick * 10**9 // RATE_HZ
        time_ns = stamp_ns + int(rng.integers(200_000, 900_000))
        header = build["Header"](**sequence, stamp=build["Time"](*divmod(stamp_ns, 10**9)), frame_id="base_link")
        noise = rng.normal(0, 1, (5, len(JOINTS)))
        phases = speeds * (at_s - 0.04)
        positions = np.sin(phases) + 1e-4 * noise[0]
        velocities = speeds * np.cos(phases) + 1e-2 * noise[1]
        efforts = 10 * np.sin(phases) + 0.5 * noise[2]
        yield "/joint_commands", time_ns, build["JointState"](header, JOINTS, np.sin(speeds * at_s), nothing, nothing)
        yield "/joint_states", time_ns, build["JointState"](header, JOINTS, positions, velocities, efforts)
        wrench = build["Wrench"](build["Vector3"](*noise[3, :3]), build["Vector3"](*noise[3, 3:]))
        yield "/wrench", time_ns, build["WrenchStamped"](header, wrench)
        if tick * 200 % RATE_HZ < 200:
            turning = build["Vector3"](*noise[4, :3])
            acceleration = build["Vector3"](*noise[4, 3:])
            unknown = np.zeros(9)
            yield "/imu", time_ns, build["Imu"](header, level, unknown, turning, unknown, acceleration, unknown)
        if tick * 10 % RATE_HZ < 10:
            yield "/protective_stop", time_ns, build["Bool"](STOP_S[0] <= at_s < STOP_S[1])
        if has_cameras and tick * 30 % RATE_HZ < 30:
            for topic in CAMERA_TOPICS:
                picture = np.frombuffer(rng.bytes(PICTURE_BYTES), np.uint8)
                yield topic, time_ns, build["CompressedImage"](header, "jpeg", picture)


def write_bag(path: Path, seconds: int, has_cameras: bool) -> None:
    """Write a bag with its library's defaults. For MCAP those are chunks of 1 MiB, Zstandard and checksums."""
    store = typestore_for(path)
    serialize = store.serialize_ros1 if path.suffix == ".bag" else store.serialize_cdr
    messages = arm_messages(store, seconds, has_cameras)
    if path.suffix == ".mcap":
        with path.open("wb") as file:
            mcap_writer = Writer(file)
            mcap_writer.start("ros2")
            channels = {}
            for topic, type_name in TOPICS.items():
                definition, _ = store.generate_msgdef(type_name, ros_version=2)
                schema = mcap_writer.register_schema(type_name, "ros2msg", definition.encode())
                channels[topic] = mcap_writer.register_channel(topic, "cdr", schema)
            for topic, time_ns, message in messages:
                mcap_writer.add_message(channels[topic], time_ns, bytes(serialize(message, TOPICS[topic])), time_ns)
            mcap_writer.finish()  # type: ignore[no-untyped-call]
        return
    writer: Any = rosbag1.Writer(path) if path.suffix == ".bag" else rosbag2.Writer(path.parent, version=9)
    with writer:
        connections = {topic: writer.add_connection(topic, name, typestore=store) for topic, name in TOPICS.items()}
        for topic, time_ns, message in messages:
            writer.write(connections[topic], time_ns, serialize(message, TOPICS[topic]))


def library_pass(path: Path) -> int:
    """Count the messages of the needed topics with `mcap`, or else with `rosbags`. None is decoded.

    `mcap` is asked for them in the file's order, which is quicker than its default of sorting them by time.
    """
    if path.suffix == ".mcap":
        with path.open("rb") as file:
            return sum(1 for _ in make_reader(file).iter_messages(topics=list(NEEDED_TOPICS), log_time_order=False))
    reader: Any = rosbag1.Reader(path) if path.suffix == ".bag" else rosbag2.Reader(path.parent)
    with reader:
        needed = [connection for connection in reader.connections if connection.topic in NEEDED_TOPICS]
        return sum(1 for _ in reader.messages(needed))


def simgate_read(path: Path) -> int:
    """Decode the needed topics into a recording, and return how many messages that took in."""
    with read_file(path, str(path), FolderSource(path), NO_MAPPING, FleetPlugins()) as contents:
        return contents.good_rows


def simgate_ingest(path: Path) -> int:
    """Hash and read the file, run every detector and store the result here. Return the messages taken."""
    workspace = WorkspaceFolder(Path.cwd())
    result = ingest_files(workspace, [str(path)], lambda _name: NO_MAPPING, checkpoints=[], retry=False)
    incidents = result.store.incidents()["type"].to_list()
    if incidents != ["protective_stop"]:
        raise SystemExit(f"The bag has one protective stop, and ingest found {incidents}. {result.refused}")
    return result.receipts[0].taken


PASSES: dict[str, Callable[[Path], int]] = {"library": library_pass, "read": simgate_read, "ingest": simgate_ingest}


def peak_memory_kib() -> int:
    """Return this process's peak memory. `getrusage` would count from its parent's."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0])


def time_pass(name: str, path: Path) -> None:
    """Run one pass in this process, and print its figures as JSON."""
    import_module("simgate.fleet.splits.joining")  # simgate imports its decoders only when it meets a bag.
    started_s = time.process_time()
    messages = PASSES[name](path)
    cpu_s = time.process_time() - started_s
    peak_gb = peak_memory_kib() * 1024 / 1e9
    print(json.dumps({"messages": messages, "cpu_s": cpu_s, "peak_gb": peak_gb}))


def command_cpu_s(path: Path) -> float:
    """Return the CPU time of the whole `simgate ingest`, with its start-up and the processes that it starts."""
    with scratch_workspace(empty=True) as workspace:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run_timed(SIMGATE, "ingest", path, cwd=workspace.root)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(name: str, size_gb: float | None) -> None:
    """Write one bag, print the figures of each pass over it, and delete it."""
    case = CASES[name]
    seconds = case.seconds(size_gb or case.size_gb)
    with scratch_workspace(empty=True) as workspace:
        path = workspace.root / case.file_name
        write_bag(path, seconds, case.has_cameras)
        runs = {}
        for pass_name in PASSES:
            command = [sys.executable, __file__, "--time", pass_name, str(path)]
            runs[pass_name] = run_timed(*command, cwd=workspace.root).json()
        whole_s = command_cpu_s(path)
        file_gb = path.stat().st_size / 1e9
    if len({run["messages"] for run in runs.values()}) != 1:
        raise SystemExit(f"The passes disagree on the number of messages: {runs}")
    library_s = runs["library"]["cpu_s"]
    print(f"{name}: {file_gb:.2f} GB, {seconds} s, {runs['library']['messages']:,} needed messages")
    for pass_name, run in runs.items():
        print(f"  {pass_name:<8} {run['cpu_s']:5.2f} s  {run['cpu_s'] / library_s:4.1f} times  {run['peak_gb']:.2f} GB")
    print(f"  {'command':<8} {whole_s:5.2f} s  {whole_s / library_s:4.1f} times")


def main() -> None:
    """Measure the named cases, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--gb", type=float, help="the size of each file, in place of its case's own")
    parser.add_argument("--time", nargs=2, help=argparse.SUPPRESS)  # How this script calls itself for one pass.
    arguments = parser.parse_args()
    if arguments.time:
        time_pass(arguments.time[0], Path(arguments.time[1]))
        return
    for name in arguments.cases or CASES:
        measure(name, arguments.gb)


if __name__ == "__main__":
    main()
