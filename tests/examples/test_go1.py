"""The Go1 example runs its real policy, which it fetches packages for."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import command
from tests.support.episodes import own_envs, play
from tests.support.paths import PROJECT
from tests.support.workspaces import set_params

pytestmark = pytest.mark.manual


@pytest.mark.exhaustive
def test_the_go1_walks_stands_pushes_and_is_held_by_latency(tmp_path, prefect_url, public_data, monkeypatch):
    root, example = tmp_path / "go1", PROJECT / "examples" / "go1"
    subprocess.run(
        [sys.executable, example / "prepare.py", root, public_data / "policies/go1/go1_policy.onnx"], check=True
    )
    assert sum(len(file.read_text().splitlines()) for file in example.glob("tasks/*/task.*")) <= 80
    set_params(root, suite__episodes=64, suite__correlation_episodes=8)
    answer = command(root, "run", PREFECT_API_URL=prefect_url)
    assert (answer.status, answer.check("violations/slow-network")["status"]) == (10, "hold")
    calm = ("level-floor", "shove", "leaned-on")
    assert {answer.check(f"{kind}/{name}")["status"] for kind in ("success", "violations") for name in calm} == {"pass"}
    level = pl.read_parquet(root / "results" / "episodes.parquet").filter(scenario="level-floor")
    assert command(root, "replay", level["key"][0])["as_recorded"]
    monkeypatch.chdir(root)
    envs, policy = (
        own_envs("go1-walk"),
        load_policy(
            read_checkpoint(root / "checkpoints/playground", WorkspaceFolder(root)).policy_spec(WorkspaceFolder(root))
        ),
    )
    assert all(7.3 < np.hypot(*one.trace["@state"][-1, :2]) < 8.7 for one in play(envs, policy, count=4, detail="all"))
    swept = command(root, "sweep", "command_latency.seconds=0.01:0.05", "--steps", 5, "--episodes", 20)[
        "breaking_point"
    ]
    assert 0.02 <= swept["holds_at"] < swept["value"] < swept["broken_at"] <= 0.04
