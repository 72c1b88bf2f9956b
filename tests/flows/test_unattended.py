"""Whole runs with nobody watching are served, killed, interrupted and traced."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.commands import command
from tests.support.decisions import STAGES
from tests.support.paths import EXAMPLE, SCRIPTS
from tests.support.processes import free_port, prefect_api, started, until
from tests.support.workspaces import copy_checkpoints, field_files, make_workspace, set_params, small, trial_sheet

pytestmark = pytest.mark.unattended


def test_a_served_workspace_works_by_itself(tmp_path, s3, webhook):
    root, port, field = small(tmp_path / "cell", "robust"), free_port(), field_files(tmp_path / "field")
    copy_checkpoints(root, "fast")
    s3.create_bucket(Bucket="fleet")
    s3.put_object(Bucket="fleet", Key="in/early.csv", Body=trial_sheet("robust", 60))
    set_params(root, paths__inbox="s3://fleet/in", suite__episodes=80, suite__watch_episodes=8)

    def runs(flow, *states):
        found = prefect_api(f"http://127.0.0.1:{port}/api", "flow_runs/filter", {"flows": {"name": {"any_": [flow]}}})
        return [one for one in found if not states or one["state_type"] in states]

    def at_rest(least):
        return len(runs("simgate-inbox")) == len(runs("simgate-inbox", "COMPLETED")) >= least

    with started(root, "serve", "--port", port) as serving:
        until(lambda: (root / ".simgate" / "prefect-url").exists() and at_rest(1))
        assert list(root.glob("fleet/*/trials.parquet")) and "Another" in command(root, "serve")["error"]

        put_at = time.monotonic()
        for path in field:
            s3.put_object(Bucket="fleet", Key=f"in/{path.name}", Body=path.read_bytes())
        proposal = until(lambda: next(root.glob("proposals/*.yaml"), None))
        print(f"From the bucket to a scenario: {time.monotonic() - put_at:.0f} s")
        assert "observation_latency" in proposal.read_text()
        until(lambda: at_rest(2))

        before = len(runs("simgate-inbox"))
        for number in range(500):
            s3.put_object(Bucket="fleet", Key=f"in/burst/{number}.csv", Body=trial_sheet("fast", 1, first=100))
        until(lambda: at_rest(before + 1))
        time.sleep(15)
        assert len(runs("simgate-inbox")) <= before + 2
        serving.terminate()
        ready = json.loads(serving.communicate(timeout=60)[0])
        assert not serving.family()

    due = datetime.now(UTC).astimezone(ZoneInfo("Asia/Kathmandu")) + timedelta(seconds=100)
    set_params(root, serve__cron=f"{due.minute} {due.hour} * * *", serve__timezone="Asia/Kathmandu")
    with started(root, "serve", "--port", port) as serving:
        until(lambda: len(webhook.heard) == 2, 420)
        assert [said.partition(" is ")[0] for said in webhook.heard] == ["cell: fast", "cell: robust"]
        [night] = until(lambda: runs("simgate-nightly", "COMPLETED"))
        assert night["auto_scheduled"] and {one["name"].partition(":")[0] for one in runs("simgate-gate")} == {
            "fast",
            "robust",
        }
        logs = prefect_api(ready["api"], "logs/filter", {"sort": "TIMESTAMP_DESC"})
        assert any("episodes run" in one["message"] for one in logs)

        (root / "scenarios" / "nominal.yaml").write_text("id: [")
        event = {"id": str(uuid.uuid4()), "occurred": datetime.now(UTC).isoformat(), "event": ready["event"]}
        prefect_api(ready["api"], "events", [event | {"resource": {"prefect.resource.id": ready["resource"]}}])
        until(lambda: len(webhook.heard) == 3)
        assert "simgate-inbox failed" in webhook.heard[2] and "nominal.yaml" in webhook.heard[2]
        os.killpg(serving.pid, signal.SIGINT)
        serving.wait(60)
        assert not serving.family()


def wait_for_stage(run, stage):
    """A step begins once the one before it has printed its line. With no step, this returns at once."""
    steps = ["Joining", *STAGES, "record"]
    if stage:
        before = steps[steps.index(stage) - 1]
        until(lambda: run.poll() is not None or f"\n{before} " in f"\n{run.said()}", every_s=0.02)


def test_twenty_kills_lose_nothing_and_end_in_one_decision(tmp_path, prefect_url):
    root, rng = small(tmp_path / "killed", "robust"), random.Random(0)
    shutil.copy(EXAMPLE / "scenarios" / "bad-day.yaml", root / "scenarios")
    (root / "inbox" / "trials.csv").write_text(trial_sheet("robust", 60))
    set_params(root, rollout__batch=8)
    calm = shutil.copytree(root, tmp_path / "calm")
    with (
        started(calm, "run", PREFECT_API_URL=prefect_url) as one,
        started(calm, "run", PREFECT_API_URL=prefect_url) as other,
    ):
        whole, queued = (json.loads(run.communicate()[0]) for run in (one, other))
    assert (whole["verdict"], whole["decision"]) == ("ship", queued["decision"])

    # The pipeline moves on as its stages finish, so the moments are drawn from each stage in turn.
    stages = [None, *STAGES[:4], "ingest", *["rollout"] * 5, *STAGES[5:], *["record"] * 3]
    kills = 0
    for stage in stages:
        with started(root, "run", PREFECT_API_URL=prefect_url) as run:
            wait_for_stage(run, stage)
            time.sleep(rng.uniform(0, 1.5 if stage in ("rollout", "record", None) else 0.2))
            if run.poll() is None:
                kills += 1
                os.killpg(run.pid, signal.SIGKILL) if rng.random() < 0.5 else run.kill()
            until(lambda: not run.family(), 30)
    answer = command(root, "run", PREFECT_API_URL=prefect_url)
    assert (answer.status, answer["digest"], len(stages)) == (0, whole["digest"], 20) and kills >= 15
    assert [path.name for path in root.glob("decisions/*")] == [answer["decision"]] and answer["mlflow_run"]
    verified = command(root, "audit", "verify")
    assert (verified["problems"], verified["records"]) == ([], 1)
    assert command(root, "ingest", "inbox")["trials"]["total"] == 60


@pytest.mark.parametrize(("number", "send"), [(signal.SIGTERM, os.kill), (signal.SIGINT, os.killpg)])
def test_a_signal_leaves_no_process_behind(tmp_path, number, send):
    root = small(tmp_path / "cell", "robust")
    set_params(root, suite__episodes=20_000, suite__stop_early=False)
    with started(root, "run") as run:
        until(lambda: run.is_running("workers.worker"))
        assert run.is_running("flow_process")
        send(run.pid, number)
        assert run.wait(60) == 128 + number and not run.family()
    assert "Traceback" not in (tmp_path / "said").read_text()


def test_a_default_run_connects_to_nothing_but_loopback(tmp_path):
    if not shutil.which("strace"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("strace is not on PATH")
    root = make_workspace(tmp_path / "cell", empty=False).root
    set_params(
        root, suite__episodes=4, suite__watch_episodes=4, suite__correlation_episodes=2, gate__probes__episodes=2
    )
    set_params(root, report__curve_episodes=1, report__replays=1)
    tracing = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmsg,sendmmsg,bind", "-s", "0"]
    bare = {name: os.environ[name] for name in ("PATH", "SIMGATE_SIGNING_KEY")} | {"HOME": str(tmp_path)}
    done = subprocess.run(
        [*tracing, "-o", tmp_path / "calls", SCRIPTS / "simgate", "run"],
        cwd=root,
        env=bare,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 11, done.stderr
    calls = (tmp_path / "calls").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert "127.0.0.1" in addresses and addresses <= {"127.0.0.1", "::1"} and "htons(53)" not in calls
