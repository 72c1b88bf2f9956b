import gc
import json
import os
import pickle
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings
from support import Answer, make_workspace

from simgate.cli.app import main
from simgate.engines.opengl import NoOpenGL, backend
from simgate.evidence.signing import KEY_VARIABLE, PASSPHRASE_VARIABLE, write_new_key
from simgate.evidence.tracking import MlflowTracking
from simgate.flows.server import shared_server  # noqa: TID251
from simgate.system import offline
from simgate.workspace.folder import WorkspaceFolder

pytest.register_assert_rewrite(
    "signal_behaviour",
    "task_behaviour",
    "scene_behaviour",
    "content_behaviour",
    "camera_behaviour",
    "more_tasks_behaviour",
    "conformance",
    "manual",
    "made_ledger",
    "made_pole",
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


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """Returns what `prepare(folder)` does, and calls that once for all the workers of a run. Tests only copy it."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "prepared"

    def once(prepare):
        folder = shared / prepare.__name__
        result = folder.with_suffix(".pickle")
        with FileLock(folder.with_suffix(".lock")):
            if not result.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                result.write_bytes(pickle.dumps(prepare(folder)))
        return pickle.loads(result.read_bytes())

    return once


@pytest.fixture(scope="session", autouse=True)
def signing_key(prepared):
    """So that no test makes or uses the developer's own."""

    def new_key(folder):
        write_new_key(folder / "signing.pem")
        return folder / "signing.pem"

    os.environ[KEY_VARIABLE] = str(prepared(new_key))
    os.environ.pop(PASSPHRASE_VARIABLE, None)
    return prepared(new_key)


@pytest.fixture(scope="session", autouse=True)
def shared_set_up(prepared, tmp_path_factory):
    """MLflow takes seconds to set up a database, so that is done once, and each later workspace gets a copy."""
    set_up = MlflowTracking._create

    def copy(tracking):
        def empty_mlflow(folder):
            set_up(tracking)
            return shutil.copy(tracking._database, folder)

        shutil.copy(prepared(empty_mlflow), tracking._database)

    gc.freeze()  # Later collections need not walk through all that the test modules have imported.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MlflowTracking, "_create", copy)
        patch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path_factory.mktemp("dvc")))
        yield


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """A task that is opened in this process adds its folder to it."""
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
    with shared_server(WorkspaceFolder(tmp_path_factory.mktemp("prefect"))):
        url = os.environ.pop("PREFECT_API_URL")  # Only the tests that ask for it join it.
        yield url
        os.environ["PREFECT_API_URL"] = url


@pytest.fixture
def simgate_on_prefect(simgate, prefect_url, monkeypatch):
    """The command in this process, whose flows run on the tests' Prefect server."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    return simgate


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
    pages = []

    def call(html, width=1280):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        page, requests, complaints = browser.new_page(viewport={"width": width, "height": 720}, offline=True), [], []
        page.on("request", lambda request: requests.extend([request.url] * (not request.url.startswith("data:"))))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "page.html").as_uri())
        assert (requests, complaints) == ([page.url], [])
        pages.append(page)
        return page

    yield call
    for page in pages:
        page.close()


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
def told(prepared):
    from made_ledger import tell_story

    return prepared(tell_story)


@pytest.fixture
def story(told, tmp_path, monkeypatch):
    """A copy of a workspace with three decisions, which is the current folder."""
    copy = told.copied(tmp_path / "team")
    monkeypatch.chdir(copy.root)
    return copy


@pytest.fixture
def untried(prepared, simgate, tmp_path, monkeypatch):
    """A team whose CartPole workspace lacks only trials. It is the current folder."""
    from made_pole import untried_pole

    team = prepared(untried_pole).copied(tmp_path / "team", simgate)
    monkeypatch.chdir(team.root)
    return team


@pytest.fixture
def team(untried):
    """The same with 60 passing trials in its inbox, so that its next run ships."""
    from made_pole import rows

    untried.write({"inbox/trials.csv": rows(60)})
    return untried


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
