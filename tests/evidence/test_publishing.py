"""MLflow and S3 follow the ledger."""

import json
import os
import signal
import socket
import subprocess

import pytest
from botocore.exceptions import ClientError

from tests.support.commands import column, commit, dvc, git
from tests.support.decisions import MARKUP, MODEL, night
from tests.support.paths import SCRIPTS
from tests.support.processes import free_port, wait_for
from tests.support.workspaces import (
    set_params,
)


@pytest.mark.slow
def test_mlflow_is_brought_up_to_date_after_it_was_down(story, simgate, monkeypatch):
    with monkeypatch.context() as down, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        down.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert "MLflow failed" in simgate("approve", "last")["warnings"][0]
        recorded = night(story.root, "fast")
        assert recorded.decision.against == "v2" and "MLflow failed" in recorded.published.failures[0]
        assert column(simgate("audit", "verify")["problems"], "kind") == ["unreachable"]
    behind = simgate("audit", "verify")
    assert behind["ok"] and "MLflow lacks 2 records" in behind["notes"][0]
    assert simgate("audit", "sync")["mlflow"] == 2 and story.aliases()["production"] == "v2"


@pytest.mark.slow
def test_s3_keeps_the_files_and_locks_the_records(story, simgate, s3, monkeypatch):
    s3.create_bucket(Bucket="records", ObjectLockEnabledForBucket=True)
    s3.create_bucket(Bucket="files")
    dvc(story.root, "remote", "add", "--force", "--default", "store", "s3://files/dvc")
    set_params(story.root, ledger__bucket="s3://records/cell", ledger__lock_days=30)
    sent, key = simgate("audit", "sync"), {"Bucket": "records", "Key": f"cell/{story.record(4).name}"}
    assert (sent["bucket"], sent["remote"]) == (4, len(list(story.root.glob("evidence/*"))))
    assert simgate("audit", "sync").json == {"ok": True, "remote": 0, "bucket": 0, "mlflow": 0, "warnings": []}
    with pytest.raises(ClientError, match="AccessDenied"):
        s3.delete_object(**key, VersionId=s3.head_object(**key)["VersionId"])
    commit(story.root)
    git(story.root.parent, "clone", "--depth=1", story.root.as_uri(), "clone")
    monkeypatch.chdir(clone := story.root.with_name("clone"))
    assert simgate("audit", "verify", "--kept-only")["ok"]
    assert simgate("audit", "reproduce", story.first.id, "--no-rerun")["digest"] == story.first.digest
    dvc(clone, "pull", "evidence.dvc")
    assert len(list(clone.glob("evidence/*"))) == sent["remote"]

    s3.delete_object(**key)
    s3.put_object(Bucket="records", Key=f"cell/{story.record(1).name}", Body=b"{}")
    git(clone, "rm", "-r", f"ledger/{story.record(4).name}", f"decisions/{story.last.id}")
    git(clone, "commit", "--amend", "-m", "Test")
    said = json.dumps(simgate("audit", "verify", "--kept-only")["problems"])
    assert f"{story.last.id}) has been removed" in said and f"{story.first.id}) is not the same in s3://records" in said


@pytest.fixture
def mlflow_url(told, tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    store = f"sqlite:///{told.root / '.simgate' / 'mlflow.db'}"
    flags = ["--backend-store-uri", store, "--workers", "1", "--host", "127.0.0.1", "--port", str(port)]
    with (tmp_path / "log").open("wb") as log:
        server = subprocess.Popen(
            [SCRIPTS / "mlflow", "server", *flags], cwd=tmp_path, stdout=log, stderr=log, start_new_session=True
        )
    try:
        wait_for(f"http://127.0.0.1:{port}/health", server, tmp_path / "log")
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(60)


def follow(page, link):
    with page.expect_popup() as opened:
        page.get_by_role("link", name=link, exact=True).click()
    return opened.value


@pytest.mark.slow
def test_a_person_clicks_from_a_model_version_to_its_evidence(told, browser, mlflow_url):
    with told.mlflow() as client:
        number = client.get_model_version_by_alias(MODEL, "production").version
    page = browser.new_context(viewport={"width": 1400, "height": 1000}).new_page()
    page.context.route(lambda url: not url.startswith((mlflow_url, "file:", "blob:")), lambda route: route.abort())
    page.context.set_default_timeout(90_000)
    page.goto(f"{mlflow_url}/#/models/{MODEL}/versions/{number}")
    page = follow(page, "ship")
    page.get_by_text(f"simgate audit show {told.first.id}").wait_for()
    page.get_by_text("results/suite.json").first.wait_for()
    follow(page, "Scenarios").get_by_text("id: nominal").first.wait_for()

    page.goto((told.root / "decisions" / told.held.id / "report.html").as_uri())
    assert page.inner_text("h1") == "Hold" and "The candidate was v1." in page.inner_text("#changes")
    page.get_by_role("link", name="The safety case").click()
    assert "certifies nothing" in page.inner_text("#notice") and MARKUP in page.inner_text("#hazard-1")
    assert page.locator("svg.curve rect.harmed").count() == 4
    page.context.close()


@pytest.mark.slow
def test_recording_clears_away_the_folder_that_a_killed_run_half_wrote(story):
    left_behind = story.root / "decisions" / ".partial-0123"
    left_behind.mkdir()
    night(story.root, "v2")
    assert not left_behind.exists()
