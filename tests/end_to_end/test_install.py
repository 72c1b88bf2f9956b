"""simgate works as a user installs it: outside the checkout, with the dependencies that the installer picks."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import command
from tests.support.paths import PROJECT
from tests.support.workspaces import set_params

pytestmark = pytest.mark.install
UV = os.environ.get("UV", "uv")


def call(*arguments, cwd):
    done = subprocess.run(list(map(str, arguments)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed in a repository of its own."""
    copy = tmp_path_factory.mktemp("source")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=PROJECT).splitlines():
        if (PROJECT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, copy / name)
    call("git", "init", cwd=copy)
    call("git", "add", ".", cwd=copy)
    call("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test", cwd=copy)
    return copy


@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.exhaustive)])
def test_init_and_run_work_once_installed(repository, tmp_path, way, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    source, python = f"simgate @ git+{repository.as_uri()}", sys.executable
    if way == "wheel":
        call(UV, "build", "--out-dir", tmp_path / "dist", cwd=repository)
        [source] = (tmp_path / "dist").glob("*.whl")
        oldest = subprocess.run(
            [UV, "python", "find", "3.11"], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        python = oldest.stdout.strip() or python
    call(UV, "venv", "--python", python, "env", cwd=tmp_path)
    call(UV, "pip", "install", "--python", "env", source, cwd=tmp_path)
    program = tmp_path / "env" / "bin" / "simgate"
    assert not list((tmp_path / "env").glob("lib/*/site-packages/stages"))

    assert command(tmp_path, "init", "cell", program=program).status == 0
    set_params(tmp_path / "cell", suite__episodes=30, suite__watch_episodes=30, suite__correlation_episodes=5)
    set_params(tmp_path / "cell", gate__probes__episodes=4, report__curve_episodes=2, report__replays=1)
    answer = command(tmp_path / "cell", "run", "--candidate", "fast", program=program)
    assert (answer.status, answer.check("violations/slow-network")["status"]) == (10, "hold")
    assert answer["mlflow_run"] and "Hold (demonstration)" in (tmp_path / answer["report"]).read_text()
    assert "Traceback" not in answer.err
    assert command(tmp_path / "cell", "dataset", "export", "--episodes", 2, program=program)["episodes"] == 2
