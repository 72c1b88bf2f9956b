"""A bag that its recorder split into several files is one recording, however its parts arrive."""

import gzip
import math
import os
import shutil

import pytest
from synthetic_logs import START_S

from simgate.fleet.splits.series import find_series
from simgate.fleet.store import FleetStore
from simgate.workspace import documents
from tests.support.bags import joint_state, write_bag

PART_S = 4
RATE_HZ = 25
SUFFIXES = {"mcap": ".mcap", "sqlite": ".db3", "ros1": ".bag"}


def messages(first_s, last_s, stops=(), gaps=(), start_s=START_S):
    """Yield a joint's states, which are absent in `gaps`, and a flag that is raised in `stops`."""
    for tick in range(round(first_s * RATE_HZ), round(last_s * RATE_HZ)):
        at_s = tick / RATE_HZ
        if not any(start <= at_s < end for start, end in gaps):
            yield joint_state("/joint_states", start_s + at_s, {"elbow": math.sin(at_s)}, late_s=0)
        is_stopped = any(start <= at_s < end for start, end in stops)
        yield "/protective_stop", "std_msgs/msg/Bool", start_s + at_s, {"data": is_stopped}


@pytest.fixture
def run(workspace):
    """Return the folder of the inbox in which a recording arrives."""
    folder = workspace.root / "inbox" / "run"
    folder.mkdir()
    return folder


@pytest.fixture
def write_part(tmp_path_factory):
    def write(path, part_messages, kind="mcap", compression=None, metadata=None):
        written = write_bag(tmp_path_factory.mktemp("part"), kind, list(part_messages), compression, metadata)
        os.utime(written, (START_S, START_S))  # Ingest waits for a file that has only just been written.
        return shutil.move(written, path)

    return write


@pytest.fixture
def split(run, write_part, tmp_path):
    """Return a function that writes the parts of a recording outside the inbox, and its metadata.yaml inside."""

    def write(parts, kind="mcap", compression=None, is_listed=True, **events):
        suffix = SUFFIXES[kind] + (".zstd" if compression == "FILE" else "")
        paths = [tmp_path / f"run_{index}{suffix}" for index in range(parts)]
        for index, path in enumerate(paths):
            write_part(path, messages(index * PART_S, (index + 1) * PART_S, **events), kind, compression)
        if is_listed:
            information = {"relative_file_paths": [path.name for path in paths]}
            (run / "metadata.yaml").write_text(documents.dump({"rosbag2_bagfile_information": information}))
        return paths

    return write


def deliver(paths, folder):
    for path in paths:
        shutil.copy2(path, folder)


def stored(workspace, start_s=START_S):
    """Return the type, start and duration of each stored incident, to a fifth of a second."""
    spans = []
    for row in FleetStore(workspace.fleet).incidents().iter_rows(named=True):
        at_s = row["time"].timestamp() if row["time"] else row["clock_s"]
        spans.append((row["type"], round((at_s - start_s) * 5) / 5, round(row["duration_s"] * 5) / 5))
    return sorted(spans, key=lambda span: span[1])


@pytest.mark.parametrize(
    ("kind", "compression", "is_listed"),
    [
        ("mcap", None, True),
        pytest.param("mcap", None, False, marks=pytest.mark.slow),
        pytest.param("sqlite", "FILE", True, marks=pytest.mark.slow),
        pytest.param("sqlite", "MESSAGE", True, marks=pytest.mark.slow),
        ("ros1", None, False),
    ],
)
def test_a_stop_across_a_split_counts_once_and_a_dropout_across_one_is_found(
    workspace, simgate, run, split, kind, compression, is_listed
):
    deliver(split(3, kind, compression, is_listed, stops=[(3, 5)], gaps=[(7.6, 8.4)]), run)
    answer = simgate("ingest", "inbox")
    assert stored(workspace) == [("protective_stop", 3, 2), ("sensor_dropout", 7.6, 0.8)]
    assert [file["taken"] for file in answer["files"]] == [200, 190, 190]
    again = simgate("ingest", "inbox")
    assert (again["read"], again["incidents"]["new"], again["rows"]["duplicates"]) == (0, 0, 580)


@pytest.mark.slow
def test_part_10_comes_after_part_9_and_an_incident_has_its_own_file_and_message(workspace, simgate, run, split):
    deliver(split(11, is_listed=False, stops=[(39, 41)]), run)
    simgate("ingest", "inbox")
    [incident] = FleetStore(workspace.fleet).incidents().iter_rows(named=True)
    assert (incident["source"], incident["row"]) == ("inbox/run/run_9.mcap", 3 * 2 * RATE_HZ + 2)


@pytest.mark.slow
@pytest.mark.parametrize("start_s", [START_S, 100])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (0, 2, 3, 1)])
def test_parts_may_arrive_on_different_days_in_any_order(workspace, simgate, run, split, order, start_s):
    paths = split(4, stops=[(3, 9)], gaps=[(11.6, 12.4)], start_s=start_s)
    taken = 0
    for index in order:
        deliver([paths[index]], run)
        answer = simgate("ingest", "inbox")
        taken += answer["rows"]["taken"]
        assert answer["read"] <= 3
    assert stored(workspace, start_s) == [("protective_stop", 3, 6), ("sensor_dropout", 11.6, 0.8)]
    assert taken == 780


@pytest.mark.slow
@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_a_stop_counts_once_though_each_part_is_gone_before_the_next_comes(
    workspace, simgate, run, split, order, is_listed
):
    paths = split(3, is_listed=is_listed, stops=[(3, 9), (10, 11)])
    for index in order:
        deliver([paths[index]], run)
        simgate("ingest", "inbox")
        (run / paths[index].name).unlink()
    assert stored(workspace) == [("protective_stop", 3, 6), ("protective_stop", 10, 1)]


@pytest.mark.slow
def test_a_missing_part_is_named_and_two_stops_that_looked_like_one_are_told_apart_when_it_comes(
    workspace, simgate, run, split
):
    first, middle, last = split(3, stops=[(3, 5), (7, 9)])
    deliver([first, last], run)
    answer = simgate("ingest", "inbox")
    assert answer["incidents"]["by_type"] == {"protective_stop": 1}
    assert "metadata.yaml also lists run_1.mcap" in answer.err
    deliver([middle], run)
    assert simgate("ingest", "inbox")["incidents"]["by_type"] == {"protective_stop": 2}
    assert "also lists" not in simgate("ingest", "inbox").err


@pytest.mark.slow
@pytest.mark.parametrize(("share_left", "status"), [(0, 2), (0.5, 0)])
def test_a_damaged_part_costs_no_other_part_and_can_be_sent_again(workspace, simgate, run, split, share_left, status):
    paths = split(3, compression="NONE", stops=[(1, 2), (7, 9)])
    deliver(paths, run)
    whole = paths[1].read_bytes()
    (run / paths[1].name).write_bytes(whole[: 4 + int(len(whole) * share_left)])
    answer = simgate("ingest", "inbox")
    assert (answer.status, answer["incidents"]["by_type"]) == (status, {"protective_stop": 2})
    deliver([paths[1]], run)
    assert simgate("ingest", "inbox")["unread"] == []
    assert stored(workspace) == [("protective_stop", 1, 1), ("protective_stop", 7, 2)]


@pytest.mark.slow
def test_parts_that_were_ingested_singly_keep_their_ids_and_gain_only_what_was_missed(workspace, simgate, run, split):
    paths = split(3, stops=[(3, 5)], gaps=[(7.6, 8.4)])
    for path, name in zip(paths, ("first", "second", "third"), strict=True):
        simgate("ingest", shutil.copy(path, path.with_stem(name)))
    first_id, second_id = FleetStore(workspace.fleet).incidents()["id"]
    deliver(paths, run)
    answer = simgate("ingest", "inbox")
    assert (answer["incidents"]["new"], answer["rows"]["taken"]) == (1, 0)
    assert answer["incidents"]["by_type"] == {"protective_stop": 2, "sensor_dropout": 1}
    assert f"{second_id} is the rest of {first_id}" in answer.err
    assert simgate("ingest", "inbox")["read"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("second_start_s", [0, PART_S + 3])
def test_numbered_bags_that_do_not_continue_each_other_stay_apart(
    workspace, simgate, run, write_part, second_start_s, at_once
):
    write_part(run / "robot_1.bag", messages(0, PART_S, stops=[(0, PART_S)]), "ros1")
    if not at_once:
        simgate("ingest", "inbox")
        (run / "robot_1.bag").unlink()
    second = messages(1, PART_S, stops=[(0, PART_S)], start_s=START_S + second_start_s - 0.5)
    write_part(run / "robot_2.bag", second, "ros1")
    assert simgate("ingest", "inbox")["incidents"]["by_type"] == {"protective_stop": 2}


@pytest.mark.slow
def test_bags_that_follow_each_other_with_other_checkpoints_stay_apart(simgate, run, write_part):
    for index, checkpoint in enumerate(["v1", "v2"]):
        part = messages(index * PART_S, (index + 1) * PART_S, stops=[(1, 2), (6, 7)])
        write_part(run / f"episode_{index}.mcap", part, metadata={"checkpoint": checkpoint})
    assert simgate("ingest", "inbox")["rows"]["taken"] == 400
    assert [row["checkpoint"] for row in simgate("incidents")["incidents"]] == ["v1", "v2"]


@pytest.mark.slow
def test_a_bag_in_a_bucket_is_one_recording(workspace, simgate, run, split, s3, bucket):
    first, second = split(2, stops=[(3, 5)])
    s3.upload_file(str(run / "metadata.yaml"), bucket.name, "run/metadata.yaml")
    s3.upload_file(str(first), bucket.name, "run/run_0.mcap")
    assert "also lists run_1.mcap" in simgate("ingest", f"s3://{bucket.name}").err
    s3.put_object(Bucket=bucket.name, Key="run/run_1.mcap.gz", Body=gzip.compress(second.read_bytes()))
    simgate("ingest", f"s3://{bucket.name}")
    assert stored(workspace) == [("protective_stop", 3, 2)]
    assert simgate("ingest", f"s3://{bucket.name}")["read"] == 0


def test_a_preview_joins_the_parts_as_an_ingest_does(simgate, run, split):
    deliver(split(2, stops=[(3, 5)]), run)
    assert [file["new"] for file in simgate("ingest", "inbox", "--preview")["preview"]] == [1, 0]


def test_series_follow_the_numbers_the_dates_of_ros_1_or_else_the_list():
    dated = ["a_2026-01-05-10-00-00_9.bag", "a_2026-01-05-10-05-00_10.bag", "a_2026-01-06-08-00-00_0.bag"]
    listed = ["z.mcap", "b_7.mcap"]
    series = find_series([*reversed(dated), "b_7.mcap.zstd", "b_10.mcap", "b_2.mcap", "alone.mcap"], listed)
    assert {entry.names for entry in series} == {tuple(dated), tuple(listed), ("b_2.mcap", "b_10.mcap")}
