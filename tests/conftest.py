import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import SCRIPTS, Answer, free_port, make_workspace, wait_for

from simgate import offline
from simgate.cli.app import main
from simgate.evidence.signing import KEY_VARIABLE, PASSPHRASE_VARIABLE, write_new_key
from simgate.rollout.opengl import NoOpenGL, backend
from simgate.workspace import Workspace

pytest.register_assert_rewrite(
    "signal_behaviour",
    "task_behaviour",
    "scene_behaviour",
    "content_behaviour",
    "camera_behaviour",
    "more_tasks_behaviour",
    "manual",
    "made_ledger",
)
settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

for name in [
    name
    for name in os.environ
    if name.startswith(("PREFECT_", "MLFLOW_TRACKING", "MLFLOW_REGISTRY", "AWS_", "SIMGATE_WEBHOOK"))
]:
    del os.environ[name]
offline.apply()
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("SIMGATE_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data is absent: point SIMGATE_PUBLIC_DATA at it")
    return folder.resolve()


@pytest.fixture(scope="session", autouse=True)
def signing_key(tmp_path_factory):
    """So that no test makes or uses the developer's own."""
    write_new_key(path := tmp_path_factory.mktemp("key") / "signing.pem")
    os.environ[KEY_VARIABLE] = str(path)
    os.environ.pop(PASSPHRASE_VARIABLE, None)
    return path


@pytest.fixture(autouse=True)
def no_workspace_yet(monkeypatch):
    monkeypatch.setattr(Workspace, "last_found", None)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty workspace, which is the current folder."""
    made = make_workspace(tmp_path / "workspace")
    monkeypatch.chdir(made.root)
    return made


@pytest.fixture
def simgate(monkeypatch, capsys):
    """The command with --json, in this process, which spares each test the imports."""

    def call(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["simgate", *map(str, arguments), "--json"])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code != 1 or "Traceback" not in err, err
        return Answer(ended.value.code, json.loads(out) if out else None, err)

    return call


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory):
    """One real Prefect server for all the runs of a test process."""
    port, home = free_port(), tmp_path_factory.mktemp("prefect")
    command = [SCRIPTS / "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    url = f"http://127.0.0.1:{port}/api"
    with (home / "log").open("wb") as log:
        server = subprocess.Popen(
            command, env=os.environ | {"PREFECT_HOME": str(home)}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        wait_for(f"{url}/health", server, home / "log")
        yield url
    finally:
        server.terminate()
        server.wait(60)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*quiet, "--no-first-run"])


@pytest.fixture
def open_page(browser, tmp_path):
    """The page must fetch nothing, and log nothing."""

    def call(html, width=1280):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        page, requests, complaints = browser.new_page(viewport={"width": width, "height": 720}, offline=True), [], []
        page.on("request", lambda request: requests.extend([request.url] * (not request.url.startswith("data:"))))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "page.html").as_uri())
        assert (requests, complaints) == ([page.url], [])
        return page

    return call


@pytest.fixture(scope="session")
def opengl():
    try:
        backend()
    except NoOpenGL as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture
def envs(scenes):
    """The plain scene, on the engine whose test module supplies `scenes`."""
    return scenes()


@pytest.fixture(scope="session")
def told(tmp_path_factory, signing_key):
    from made_ledger import tell_story

    return tell_story(tmp_path_factory.mktemp("team"))


@pytest.fixture
def story(told, tmp_path, monkeypatch):
    """A copy of a workspace with three decisions, which is the current folder."""
    copy = told.copied(tmp_path / "team")
    monkeypatch.chdir(copy.root)
    return copy


@pytest.fixture(scope="module")
def s3_port():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


@pytest.fixture
def s3(s3_port, tmp_path, monkeypatch):
    """A client of the server on loopback, at which the environment now points."""
    import boto3

    (empty := tmp_path / "aws-config").touch()
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": str(empty),
        "AWS_SHARED_CREDENTIALS_FILE": str(empty),
    }.items():
        monkeypatch.setenv(name, value)
    return boto3.session.Session().client("s3", endpoint_url=f"http://127.0.0.1:{s3_port}")


@pytest.fixture
def webhook(monkeypatch):
    """With the texts that it `heard`, and the `statuses` that it answers with next."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"])), next(iter(server.statuses), 200)
            del server.statuses[:1]
            server.heard += [json.loads(body)["text"]] * (status == 200)
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.statuses = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("SIMGATE_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/a-secret")
        yield server
        server.shutdown()
