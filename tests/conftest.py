"""The fixtures that tests in several folders share, and the settings that keep a test run off the network."""

import gc
import json
import os
import pickle
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from simgate.cli.app import main
from simgate.engines.opengl import NoOpenGL, checked_backend
from simgate.evidence.signing import KEY_VARIABLE, PASSPHRASE_VARIABLE, write_new_key
from simgate.evidence.tracking import MlflowTracking
from simgate.flows.server import shared_server  # noqa: TID251
from simgate.system import offline
from simgate.system.locks import file_lock
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import Answer
from tests.support.episodes import Scenes
from tests.support.http_servers import BucketProxy, Webhook, serving
from tests.support.paths import PROJECT
from tests.support.workspaces import make_workspace

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# No test may reach the developer's own servers.
for name in list(os.environ):
    if name.startswith(("PREFECT_", "MLFLOW_TRACKING", "MLFLOW_REGISTRY", "AWS_", "SIMGATE_WEBHOOK")):
        del os.environ[name]
offline.apply()
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


# Set-up for the whole run


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """Provide `prepared(prepare)`, which returns the result of `prepare(folder)`.

    That is called once for all the xdist workers of a run, so tests must copy what it makes before they change it.
    """
    run_folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        run_folder = run_folder.parent

    def prepare_once(prepare):
        folder = run_folder / "prepared" / prepare.__name__
        result = folder.with_suffix(".pickle")
        with file_lock(folder.with_suffix(".lock")):
            if not result.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                result.write_bytes(pickle.dumps(prepare(folder)))
        return pickle.loads(result.read_bytes())

    return prepare_once


@pytest.fixture(scope="session", autouse=True)
def signing_key(prepared):
    """Sign with a throwaway key, so that no test makes or uses the developer's own."""

    def new_key(folder):
        write_new_key(folder / "signing.pem")
        return folder / "signing.pem"

    key = prepared(new_key)
    os.environ[KEY_VARIABLE] = str(key)
    os.environ.pop(PASSPHRASE_VARIABLE, None)
    return key


@pytest.fixture(scope="session", autouse=True)
def shared_set_up(prepared, tmp_path_factory):
    """Give each workspace a copy of one empty MLflow database, which takes seconds to set up."""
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
        patch.setenv("SIMGATE_ENVIRONMENTS", str(prepared(_environments)))
        yield


def _environments(folder):
    return folder


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Restore `sys.path` after each test, because a task that is opened in this process adds its folder to it."""
    monkeypatch.setattr(sys, "path", list(sys.path))


# What a machine may lack


def _skip_or_fail_in_ci(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def public_data():
    """Return the folder of the public data, or skip the test."""
    folder = Path(os.environ.get("SIMGATE_PUBLIC_DATA", PROJECT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data is absent: point SIMGATE_PUBLIC_DATA at it")
    return folder.resolve()


@pytest.fixture(scope="session")
def opengl():
    """Require a working OpenGL back end."""
    try:
        checked_backend()
    except NoOpenGL as error:
        _skip_or_fail_in_ci(str(error))


@pytest.fixture(scope="session")
def browser():
    """Launch Chromium with its background traffic switched off."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        _skip_or_fail_in_ci("Chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*quiet, "--no-first-run"])


@pytest.fixture
def open_page(browser, tmp_path):
    """Provide a function that opens HTML in the browser, and asserts that the page fetches and logs nothing."""
    pages = []

    def call(html, width=1280):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 720}, offline=True)
        urls = []
        complaints = []
        page.on("request", lambda request: urls.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "page.html").as_uri())
        requests = [url for url in urls if not url.startswith("data:")]
        assert (requests, complaints) == ([page.url], [])
        pages.append(page)
        return page

    yield call
    for page in pages:
        page.close()


# The command


@pytest.fixture
def simgate(monkeypatch, capsys):
    """Provide a function that runs the command with --json in this process, which spares each test the imports."""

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
    """Start one real Prefect server for all the runs of a test process."""
    with shared_server(WorkspaceFolder(tmp_path_factory.mktemp("prefect"))):
        url = os.environ.pop("PREFECT_API_URL")  # Only the tests that ask for it join it.
        yield url
        os.environ["PREFECT_API_URL"] = url


@pytest.fixture
def simgate_on_prefect(simgate, prefect_url, monkeypatch):
    """Provide `simgate`, with its flows on the tests' Prefect server."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    return simgate


# Workspaces


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """Make an empty workspace the current folder."""
    empty = make_workspace(tmp_path / "workspace")
    monkeypatch.chdir(empty.root)
    return empty


@pytest.fixture
def untried(prepared, simgate, tmp_path, monkeypatch):
    """Return a team whose CartPole workspace lacks only trials, and make that the current folder."""
    from tests.support.pole_team import untried_pole

    team = prepared(untried_pole).copied(tmp_path / "team", simgate)
    monkeypatch.chdir(team.root)
    return team


@pytest.fixture
def team(untried):
    """Return the `untried` team with 60 passing trials in its inbox, so that its next run ships."""
    from tests.support.pole_team import rows

    untried.write({"inbox/trials.csv": rows(60)})
    return untried


# Scenes of the built-in tasks


@pytest.fixture(params=["mujoco", pytest.param("isaaclab", marks=pytest.mark.isaac)])
def scene_engine(request):
    """Run each test that uses `scenes` on both engines. A folder for one engine overrides this in its conftest.py."""
    return request.param


@pytest.fixture(scope="module")
def mujoco_scenes():
    """Share MuJoCo's last scene among the tests of a module."""
    with closing(Scenes("mujoco")) as scenes:
        yield scenes


@pytest.fixture(scope="session")
def isaac_scenes():
    """Share Isaac Lab's last scene across modules, because it takes many seconds to build.

    Tests that need the same scene should therefore follow each other. Nothing is imported until a scene is opened.
    """
    with closing(Scenes("isaaclab")) as scenes:
        yield scenes


@pytest.fixture
def local_assets(tmp_path, monkeypatch):
    """Keep Isaac Lab from looking for assets in its remote bucket."""
    monkeypatch.setenv("ISAACSIM_ASSET_ROOT", str(tmp_path))


@pytest.fixture
def scenes(scene_engine, request):
    """Provide the `Scenes` of the test's engine."""
    if scene_engine == "mujoco":
        return request.getfixturevalue("mujoco_scenes")
    request.getfixturevalue("local_assets")
    return request.getfixturevalue("isaac_scenes")


@pytest.fixture
def envs(scenes):
    """Open the plain pick and place."""
    return scenes()


@pytest.fixture
def camera(scenes, scene_engine, request):
    """Open the pick and place with its camera."""
    if scene_engine == "mujoco":
        request.getfixturevalue("opengl")
    return scenes(looks=True)


# Servers on loopback


@pytest.fixture(scope="module")
def s3_port():
    """Start moto's S3 server."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


@pytest.fixture
def s3(s3_port, tmp_path, monkeypatch):
    """Point the environment at the S3 server, and return a client of it."""
    import boto3

    endpoint = f"http://127.0.0.1:{s3_port}"
    empty_config = tmp_path / "aws-config"
    empty_config.touch()
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(empty_config))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(empty_config))
    return boto3.session.Session().client("s3", endpoint_url=endpoint)


@pytest.fixture
def bucket(s3, s3_port, monkeypatch):
    """Create a bucket, and point the environment at a `BucketProxy` in front of it."""
    with serving(BucketProxy(s3, s3_port)) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        s3.create_bucket(Bucket=proxy.name)
        yield proxy


@pytest.fixture
def webhook(monkeypatch):
    """Point the environment at a `Webhook`."""
    with serving(Webhook()) as server:
        monkeypatch.setenv("SIMGATE_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/a-secret")
        yield server
