"""A worker that dies or hangs loses no finished episode."""

import resource
import subprocess
import time

import polars as pl
import pytest

from simgate.system.hashing import random_stream
from tests.support.paths import SCRIPTS
from tests.support.workspaces import add_python_checkpoint, copy_checkpoints, set_params, write_scenario

POISONED = """
import os, time

class Policy:
    def __init__(self, rng):
        self.poisoned = rng.random() < 0.08

    def __call__(self, seen):
        if self.poisoned:
            {}
        return [0, 0, 0, 0, -1]
"""


def poisoned(workspace, simgate, fate, episodes):
    """The table of a policy that meets its fate in some episodes."""
    add_python_checkpoint(workspace.root, "poisoned", POISONED.format(fate), "Policy")
    write_scenario(workspace.root, "nominal", time_limit_s=0.5)
    simgate("rollout", "--episodes", episodes, "--workers", 2)
    return pl.read_parquet(workspace.last_rollout)


def test_an_episode_that_kills_its_worker_takes_no_other_along(workspace, simgate):
    set_params(workspace.root, rollout__retries=0)
    table = poisoned(workspace, simgate, "os.abort()", 40)
    errors = table.drop_nulls("error")
    assert (
        errors["seed"].to_list()
        == [seed for seed in table["seed"] if random_stream(seed, "policy").random() < 0.08]
        != []
    )
    assert all("Aborted" in text for text in errors["error"])


@pytest.mark.slow
def test_a_worker_that_hangs_is_ended_and_its_episodes_go_on(workspace, simgate, tmp_path):
    set_params(workspace.root, rollout__retries=0, rollout__stall_s=8)
    once = f"os.path.exists({str(tmp_path / 'hung')!r}) or os.mkdir({str(tmp_path / 'hung')!r}) or time.sleep(1e4)"
    add_python_checkpoint(workspace.root, "hangs", f"import os, time\ndef act(seen):\n    {once}\n    return [0] * 5\n")
    write_scenario(workspace.root, "nominal", time_limit_s=0.5)
    answer = simgate("rollout", "--episodes", 6, "--workers", 1)
    assert (answer["episodes"], answer["errors"]) == (6, 0) and (tmp_path / "hung").exists()


@pytest.mark.parametrize("blow", ["kill -9", "no more room"])
@pytest.mark.slow
def test_a_finished_episode_is_neither_lost_nor_run_twice(workspace, simgate, blow):
    copy_checkpoints(workspace.root, "robust")
    write_scenario(workspace.root, "nominal")
    flags = ["rollout", "--episodes", "60", "--batch", "4"]
    whole = simgate(*flags, "--no-cache")

    def journalled():
        return sum(path.read_bytes().count(b"\n") for path in workspace.episodes.glob("*/*.jsonl"))

    def limit():
        """No file can grow past this, so writes fail as on a full disk."""
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    run = subprocess.Popen(
        [SCRIPTS / "simgate", *flags], stderr=subprocess.PIPE, preexec_fn=limit if blow != "kill -9" else None
    )
    while blow == "kill -9" and journalled() < 20 and run.poll() is None:
        time.sleep(0.01)
    if blow == "kill -9":
        run.kill()
    said = run.communicate()[1]
    assert run.returncode in (-9, 1) and b"Traceback" not in said, said
    kept, again = journalled(), simgate(*flags)
    assert 0 < kept < 60 and (again["ran"], again["digest"]) == (60 - kept, whole["digest"])
