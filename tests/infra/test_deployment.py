"""The team deployment's services run as plain processes, and its files pass their checks."""

import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import boto3
import psutil
import pytest
from botocore.exceptions import ClientError
from ruamel.yaml import YAML

from tests.support.commands import command, commit
from tests.support.paths import PROJECT, SCRIPTS
from tests.support.processes import started, until
from tests.support.workspaces import copy_checkpoints, field_files, set_params, small, trial_sheet, write_scenario

pytestmark = pytest.mark.infra
INFRA = PROJECT / "infra"
FIRST_PORT = 21400
"""Below the ports that the system hands out by itself."""
SECRETS = ("POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY")
LOGIN = ("LOGIN_USER", "LOGIN_PASSWORD", "SESSION_KEY")


@pytest.fixture
def services(tmp_path, monkeypatch):
    """The script's process. The environment points at its services, behind a login."""
    folder = Path(tempfile.mkdtemp(prefix="simgate-services-"))
    folder.chmod(0o711)  # Under root, PostgreSQL runs as another user.
    (empty := tmp_path / "aws-config").touch()
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(empty))
    script = subprocess.Popen(
        [sys.executable, INFRA / "services.py", folder, "--first-port", str(FIRST_PORT)],
        env=os.environ | {"SIMGATE_LOGIN": f"team:{secrets.token_hex(8)}"},
    )
    try:
        until(lambda: (folder / "env").exists() or script.poll() is not None, 400)
        assert script.poll() is None, [path.read_text()[-1500:] for path in folder.glob("*.log")]
        for line in (folder / "env").read_text().splitlines():
            monkeypatch.setenv(*shlex.split(line)[1].split("=", 1))
        yield psutil.Process(script.pid)
    finally:
        family = psutil.Process(script.pid).children(recursive=True) if script.poll() is None else []
        script.terminate()
        script.wait(150)
        shutil.rmtree(folder)
    assert not psutil.wait_procs(family, 10)[1]


def test_both_flows_run_against_the_real_services(tmp_path, services, webhook):
    ours = services.children(recursive=True)
    pids = {process.pid for process in ours}
    listening = [one.laddr for one in psutil.net_connections() if one.pid in pids and one.status == "LISTEN"]
    assert {ip for ip, _ in listening} == {"127.0.0.1"} and len(listening) >= 11
    for url in (f"{os.environ['PREFECT_API_URL']}/admin/version", os.environ["MLFLOW_TRACKING_URI"]):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(url)
    with pytest.raises(ClientError):
        boto3.Session("not", "the-key").client("s3").list_objects_v2(Bucket="inbox")

    s3, root, field = boto3.Session().client("s3"), small(tmp_path / "cell", "robust"), field_files(tmp_path / "field")
    copy_checkpoints(root, "fast")
    subprocess.run([SCRIPTS / "dvc", "remote", "add", "--default", "store", "s3://dvc/cell"], cwd=root, check=True)
    set_params(root, paths__inbox="s3://inbox", ledger__bucket="s3://ledger/cell", ledger__lock_days=1)
    set_params(root, suite__episodes=80, suite__watch_episodes=8, serve__skip=["fast"])
    s3.put_object(Bucket="inbox", Key="trials.csv", Body=trial_sheet("robust", 60))
    with started(root, "serve") as serving:
        until(lambda: list(root.glob("fleet/*/trials.parquet")))
        night = [SCRIPTS / "prefect", "deployment", "run", "simgate-nightly/cell"]
        subprocess.run(night, env=os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}, check=True)
        until(lambda: webhook.heard)
        assert "robust is ship" in webhook.heard[0].lower()
        verified = command(root, "audit", "verify")
        assert (verified["problems"], verified["records"]) == ([], 1), verified.err

        # An inbox that is away for a minute delays the incident flow, and no more.
        [store] = (process for process in services.children() if process.name() == "weed")
        for path in field:
            s3.put_object(Bucket="inbox", Key=path.name, Body=path.read_bytes())
        until(lambda: serving.is_running("prefect.engine") or serving.is_running("flow_engine"), 60)
        store.suspend()
        try:
            time.sleep(60)
        finally:
            store.resume()
        assert "observation_latency" in until(lambda: next(root.glob("proposals/*.yaml"), None)).read_text()
        assert len(webhook.heard) == 1
        serving.terminate()
        serving.wait(60)
    assert all(s3.list_objects_v2(Bucket=name)["KeyCount"] for name in ("dvc", "mlflow"))
    [record] = s3.list_object_versions(Bucket="ledger")["Versions"]
    with pytest.raises(ClientError):
        s3.delete_object(Bucket="ledger", Key=record["Key"], VersionId=record["VersionId"])


@pytest.mark.parametrize(("login", "complaint"), [("", "set SIMGATE_LOGIN"), ("team:short", "12 characters")])
def test_the_script_opens_no_port_to_others_without_a_login(tmp_path, login, complaint):
    script = [sys.executable, INFRA / "services.py", tmp_path / "services", "--host", "0.0.0.0"]
    done = subprocess.run(script, env=os.environ | {"SIMGATE_LOGIN": login}, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and complaint in done.stderr and not (tmp_path / "services").exists()


@pytest.mark.parametrize("opened", [False, True])
def test_compose_has_no_default_secret_and_opens_ports_only_behind_a_login(tmp_path, opened):
    needed = dict.fromkeys((*SECRETS, *LOGIN * opened), "given")
    others = {"WORKSPACE": str(tmp_path), "WORKSPACE_OWNER": "1:1", "SIMGATE_SIGNING_KEY": "/key", "PUBLIC_HOST": "h"}

    def config(variables):
        files = ["-f", "compose.yaml", *["-f", "compose.login.yaml"] * opened]
        check = [shutil.which("docker-compose"), *files, "config", "--format", "json"]
        return subprocess.run(check, cwd=INFRA, env=variables | others, capture_output=True, text=True, check=False)

    for name in needed:
        assert name in config(needed | {name: ""}).stderr
    services = json.loads(config(needed).stdout)["services"]
    hosts = {(name, port.get("host_ip")) for name, one in services.items() for port in one.get("ports", ())}
    assert hosts == {(name, None if opened else "127.0.0.1") for name in ("s3", "mlflow", "prefect")}
    assert ("basic-auth" in services["mlflow"]["command"]) == opened
    assert ("PREFECT_SERVER_API_AUTH_STRING" in services["prefect"]["environment"]) == opened


def test_the_workflow_passes_a_good_pull_request_and_stops_a_weaker_suite(tmp_path):
    subprocess.run(["actionlint", INFRA / "pull-request.yml"], check=True)
    job, root = YAML().load(INFRA / "pull-request.yml")["jobs"]["gate"], small(tmp_path / "cell", "robust")
    (root / "inbox" / "trials.csv").write_text(trial_sheet("robust", 60))
    commit(root)
    subprocess.run(["git", "update-ref", "refs/remotes/origin/main", "HEAD"], cwd=root, check=True)
    steps = [step["run"] for step in job["steps"] if "run" in step and step["name"] != "Install"]
    given = {"PATH": f"{SCRIPTS}:{os.environ['PATH']}", "HOME": str(tmp_path), "GITHUB_BASE_REF": "main", **job["env"]}

    def status():
        variables = given | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
        return subprocess.run(["bash", "-ec", "\n".join(steps)], cwd=root, env=variables, check=False).returncode

    assert status() == 0 and "robust" in (tmp_path / "summary").read_text()
    write_scenario(root, "nominal", accept={"success_at_least": 0.5})
    commit(root)
    assert status() == 10
