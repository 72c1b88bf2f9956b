"""Ingest reads folders and S3, here a moto server behind a proxy that can fail."""

import os
import signal
import subprocess
import time

import polars as pl
import pytest

from simgate.fleet import ingest as intake
from simgate.fleet.sources import folder
from simgate.fleet.store import FleetStore
from tests.support.bags import arm_table, write_lerobot
from tests.support.paths import SCRIPTS
from tests.support.workspaces import set_params


def report(number):
    return f"incident_id,date,description\nR-{number},2025-03-14,Dropped a part\n".encode()


@pytest.mark.slow
def test_a_listing_goes_past_a_thousand_keys_and_stays_within_its_prefix(workspace, simgate, bucket):
    for number in range(1005):
        bucket.put(f"in/a/{number}.png", b"picture")
    for key in ("in/z/last.csv", "in-old/other.csv", "in/../../escape.csv"):
        bucket.put(key, report(key))
    answer = simgate("ingest", bucket.address)
    assert (answer.status, answer["incidents"]["total"], len(answer["ignored"])) == (0, 2, 1005)


def test_only_new_or_changed_objects_are_fetched_even_by_a_new_clone(workspace, simgate, bucket):
    for number in range(3):
        bucket.put(f"in/{number}.csv", report(number))
    simgate("ingest", bucket.address)
    bucket.put("in/1.csv", report(1) + b"R-9,2025-03-15,Hit the fence\n")
    bucket.put("in/3.csv", report(3))
    bucket.asked.clear()
    (workspace.state / "seen.parquet").unlink()
    assert simgate("ingest", bucket.address)["incidents"] | {"by_type": 0} == {"new": 2, "total": 5, "by_type": 0}
    assert bucket.fetched() == ["in/1.csv", "in/3.csv"]


def test_a_busy_server_and_a_download_that_breaks_off_are_retried(workspace, simgate, bucket):
    bucket.put("in/a.csv", report(1))
    bucket.troubles += ["busy", "cut"]
    assert simgate("ingest", bucket.address)["incidents"]["total"] == 1
    assert bucket.fetched() == ["in/a.csv"] * 3


def test_half_written_objects_are_left_for_next_time(workspace, simgate, bucket):
    bucket.put("in/a.csv", report(1)[:30])
    bucket.put("in/b.csv.part", report(2))
    upload = bucket.client.create_multipart_upload(Bucket=bucket.name, Key="in/c.csv")
    bucket.client.upload_part(
        Bucket=bucket.name, Key="in/c.csv", UploadId=upload["UploadId"], PartNumber=1, Body=report(3)
    )
    bucket.troubles.append(lambda: bucket.put("in/a.csv", report(1)))
    answer = simgate("ingest", bucket.address)
    assert (answer.status, answer["incidents"]["total"], len(answer["waiting"])) == (0, 0, 2)
    assert simgate("ingest", bucket.address)["incidents"]["total"] == 1


def test_the_inbox_may_be_a_bucket_that_holds_a_dataset(workspace, simgate, bucket, tmp_path):
    write_lerobot(tmp_path / "set", "v3.0", arm_table())
    for path in (path for path in (tmp_path / "set").rglob("*") if path.is_file()):
        bucket.put(f"in/robot=r1/{path.relative_to(tmp_path)}", path.read_bytes())
    set_params(workspace.root, paths__inbox=bucket.address)
    taken = intake.ingest_files(workspace, [workspace.inbox], lambda name: intake.NO_MAPPING, [], retry=False)
    assert [receipt.taken for receipt in taken.receipts] == [1500]
    assert not any(name.endswith(".mp4") for name in bucket.fetched())
    assert simgate("identify")["joints"][0].items() >= {"robot": "r1", "name": "pan.pos"}.items()


def test_a_bucket_that_does_not_exist_is_bad_input(workspace, simgate, bucket):
    answer = simgate("ingest", "s3://no-such-bucket/in")
    assert answer.status == 2 and "NoSuchBucket" in answer.err


def test_a_file_that_is_open_for_writing_or_growing_is_left_for_next_time(workspace, simgate, monkeypatch):
    inbox = workspace.root / "inbox"
    (inbox / "growing.csv").write_bytes(report(1))

    def grow(seconds):
        with (inbox / "growing.csv").open("ab") as file:
            file.write(b"\n")

    with (inbox / "open.csv").open("wb", buffering=0) as file, monkeypatch.context() as patch:
        file.write(report(2))
        patch.setattr(folder.time, "sleep", grow)
        answer = simgate("ingest", "inbox")
    assert (answer.status, answer["incidents"]["total"], len(answer["waiting"])) == (0, 0, 2)
    assert simgate("ingest", "inbox")["incidents"]["total"] == 2


def test_an_unchanged_file_is_not_hashed_again_and_one_edited_in_place_is(workspace, simgate, monkeypatch):
    (path := workspace.root / "inbox" / "a.csv").write_bytes(report(1))
    time.sleep(2.1)
    simgate("ingest", "inbox")
    hashed, hash_file, before = [], intake.hash_file, path.stat()
    monkeypatch.setattr(intake, "hash_file", lambda path: hashed.append(path) or hash_file(path))
    assert (simgate("ingest", "inbox")["read"], hashed) == (0, [])
    path.write_bytes(report(2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert simgate("ingest", "inbox")["incidents"]["total"] == 2


@pytest.mark.slow
def test_a_kill_during_ingest_loses_and_doubles_nothing(workspace):
    for number in range(60):
        sheet = f"trial,checkpoint,success\n{number},v1,yes\n{number}b,v1,maybe\n".encode()
        (workspace.root / "inbox" / f"{number:02}.csv").write_bytes(report(number) if number % 2 else sheet)
    eager = "from simgate.fleet import ingest; ingest.COMMIT_EVERY_S = 0; from simgate.cli.app import main; main()"
    for batches in (3, 20, None):
        process = subprocess.Popen([SCRIPTS / "python", "-c", eager, "ingest", "inbox"], stdout=subprocess.DEVNULL)
        while batches and len(list(workspace.fleet.glob("*"))) < batches:
            assert process.poll() is None
            time.sleep(0.001)
        if batches:
            process.kill()
        assert process.wait() == (-signal.SIGKILL if batches else 0)
    store = FleetStore(workspace.fleet)
    assert [len(found) for found in (store.receipts, store.incidents(), store.trials(), store.quarantine())] == [
        60,
        30,
        30,
        30,
    ]
    assert sum(len(pl.read_parquet(path)) for path in workspace.fleet.glob("0*/trials.parquet")) == 30
