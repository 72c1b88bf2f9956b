"""`simgate rollout` runs each episode once, with the same result however the work is shared out."""

import shutil

import pytest

from tests.support.paths import EXAMPLE
from tests.support.workspaces import add_python_checkpoint, copy_checkpoints, set_params, write_scenario


@pytest.fixture
def root(workspace):
    copy_checkpoints(workspace.root, "current")
    for name in ("bad-day", "camera-dropout", "obstacle-in-path"):
        shutil.copy(EXAMPLE / "scenarios" / f"{name}.yaml", workspace.scenarios)
    set_params(workspace.root, candidate="current")
    return workspace.root


@pytest.mark.slow
def test_one_digest_whatever_the_workers_and_the_batch(root, simgate):
    answers = [
        simgate("rollout", "--episodes", 10, "--no-cache", "--workers", workers, "--batch", batch)
        for workers, batch in ((1, 128), (2, 1), (3, 7))
    ]
    assert [(answer["episodes"], answer["ran"], answer["errors"]) for answer in answers] == [(30, 30, 0)] * 3
    assert len({answer["digest"] for answer in answers}) == 1
    assert simgate("rollout", "--episodes", 9, "--no-cache")["digest"] != answers[0]["digest"]


def test_a_random_policy_repeats_from_its_own_stream(root, simgate):
    source = (
        "class Jitter:\n    def __init__(self, rng):\n        self.rng = rng\n\n    def __call__(self, "
        "seen):\n        return self.rng.uniform(-0.3, 0.3, 5)\n"
    )
    add_python_checkpoint(root, "jitter", source, "Jitter")
    one, other = (
        simgate("rollout", "--checkpoint", "jitter", "--episodes", 3, "--no-cache", "--batch", n) for n in (1, 4)
    )
    assert (one["errors"], one["digest"]) == (0, other["digest"])


def test_no_finished_episode_runs_twice(root, simgate):
    first = simgate("rollout", "--episodes", 5)
    again = simgate("rollout", "--episodes", 5)
    assert (first["ran"], again["ran"], again["digest"]) == (15, 0, first["digest"])
    write_scenario(root, "added", faults={"payload": {"mass_kg": 0.4}})
    assert simgate("rollout", "--episodes", 5)["ran"] == 5
    assert simgate("rollout", "--episodes", 7)["ran"] == 8
    (root / "checkpoints" / "current").rename(root / "checkpoints" / "renamed")
    assert simgate("rollout", "--episodes", 7, "--checkpoint", "renamed")["ran"] == 0
    (root / "checkpoints" / "renamed" / "weights.bin").write_bytes(b"other content")
    assert simgate("rollout", "--episodes", 1, "--checkpoint", "renamed")["ran"] == 4


def test_a_damaged_file_in_the_store_costs_only_a_rerun(root, simgate):
    first = simgate("rollout", "--episodes", 2)
    for path in (root / ".simgate" / "episodes").rglob("*.parquet"):
        path.write_bytes(path.read_bytes()[:40])
    again = simgate("rollout", "--episodes", 2)
    assert (again["ran"], again["digest"]) == (6, first["digest"])


@pytest.mark.parametrize(
    ("source", "cause", "crashes"),
    [
        ("def act(seen):\n    raise KeyError('grip')\n", "KeyError: 'grip'", 3),
        ("def act(seen):\n    return [float('nan')] * 5\n", "NaN", 3),
        ("def act(seen):\n    return [0, 0]\n", "shape (2,)", 3),
        ("import no_such_module\n", "no_such_module", 0),
        pytest.param("import os\ndef act(seen):\n    os._exit(3)\n", "ended with status 3", 0, marks=pytest.mark.slow),
    ],
)
def test_a_policys_crashes_are_stored_and_other_errors_are_not(root, simgate, source, cause, crashes):
    add_python_checkpoint(root, "broken", source)
    for ran in (3, 3 - crashes):
        answer = simgate("rollout", "--checkpoint", "broken", "--episodes", 1, "--workers", 1)
        assert (answer["errors"], answer["crashes"], answer["successes"], answer["ran"]) == (3, crashes, 0, ran)
        assert answer.status in (1, 2)
    assert cause in next(iter(answer["commonest_errors"]))


def test_an_error_that_passes_is_retried(root, simgate, tmp_path):
    source = f"""
import os

def act(seen, mark={str(tmp_path / "once")!r}):
    if not os.path.exists(mark):
        os.mkdir(mark)
        raise OSError
    print("chatter")
    return [0, 0, 0, 0, -1]
"""
    add_python_checkpoint(root, "flaky", source)
    assert simgate("rollout", "--checkpoint", "flaky", "--episodes", 1, "--workers", 1)["errors"] == 0
    assert (tmp_path / "once").exists()


def test_a_wrong_name_gets_the_nearest_one(root, simgate):
    for flag, wrong, right in (
        ("--checkpoint", "curent", "current"),
        ("--scenario", "bad_day", "bad-day"),
        ("--engine", "mujoko", "mujoco"),
    ):
        answer = simgate("rollout", flag, wrong)
        assert answer.status == 2 and f"Did you mean '{right}'" in answer["error"]
