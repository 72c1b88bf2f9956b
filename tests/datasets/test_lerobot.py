"""The lerobot package, in an environment of its own, reads our datasets and records one that we read."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from simgate.datasets import resumable
from simgate.datasets.folder import read_fingerprints
from simgate.zoo.ur3.expert import STEADY
from tests.support.episodes import Scripted, traced
from tests.support.errand_tasks import write_errands
from tests.support.lerobot_datasets import LATE, Exported
from tests.support.paths import PROJECT
from tests.support.workspaces import copy_checkpoints, write_scenario

pytestmark = pytest.mark.lerobot


@pytest.fixture
def peer(workspace, tmp_path, monkeypatch):
    copy_checkpoints(workspace.root, "fast")
    write_scenario(workspace.root, "late", faults=LATE | {"pixel_noise": {"std": 0.02}}, time_limit_s=1.0)
    monkeypatch.setattr(resumable, "FILE_EPISODES", 2)
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(tmp_path / "hub")}

    def call(*arguments):
        command = [PROJECT / ".venv-lerobot/bin/python", "-P", PROJECT / "tests/support/lerobot_peer.py", *arguments]
        done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[-3000:]
        return dict(np.load(arguments[-1])) if arguments[0] == "load" else None

    return call


def assert_the_same(theirs, made):
    for key, feature in made.info["features"].items():
        if feature["dtype"] not in ("video", "image"):
            ours = made.values(key).astype(feature["dtype"])
            assert (theirs[key].reshape(ours.shape) == ours).all(), key
    assert theirs["mean"] == pytest.approx(made.values("action").mean(axis=0))
    assert (theirs["chunk"] == made.values("action", 1)[:2]).all()


def test_its_frames_are_ours_and_the_simulators(peer, simgate, tmp_path):
    images = ("--images", "rgb,depth,segmentation,boxes")
    made = Exported(simgate("dataset", "export", "--episodes", 5, "--edge", 0, *images))
    theirs = peer("load", made.folder, tmp_path / "frames.npz")
    assert_the_same(theirs, made)
    assert theirs["inputs"].tolist() == [
        "action",
        "observation.images.depth",
        "observation.images.rgb",
        "observation.state",
    ]
    for episode in range(5):
        trace, rows = (
            traced(Scripted(STEADY), made.draw(episode, 1.0), looks=True).trace,
            theirs["episode_index"] == episode,
        )
        assert (theirs["observation.images.rgb"][rows].transpose(0, 2, 3, 1) == trace["rgb"]).all()
        assert (theirs["observation.images.depth"][rows, 0] == np.rint(trace["depth"] * 1000)).all()
        assert (theirs["action"][rows] == trace["action"].astype(np.float32)).all()
    part = made.info["features"]["true.segmentation.rgb"]["info"]["labels"].index("part")
    masks = [made.values("true.segmentation.rgb", episode)[tick] == part for episode, tick in theirs["shown"]]
    assert len(masks) == 20 and (theirs["masks"] == masks).all()


def test_its_tools_edit_a_dataset_of_ours(peer, simgate, tmp_path):
    made = Exported(simgate("dataset", "export", "--episodes", 5, "--edge", 0))
    assert_the_same(theirs := peer("load", made.folder, tmp_path / "frames.npz"), made)
    kept = made.values("action")[20:]
    assert theirs["fewer"] == len(kept) and theirs["fewer_mean"] == pytest.approx(kept.mean(axis=0))


def test_it_converts_a_v21_dataset_of_many_tasks_and_keeps_the_seeds(peer, simgate, workspace, tmp_path):
    write_errands(workspace)
    options = ("--checkpoint", "listener", "--episodes", 3, "--images", "rgb", "--lerobot", "v2.1")
    made = Exported(simgate("dataset", "export", *options))
    converted = shutil.copytree(made.folder, tmp_path / "converted")
    theirs = peer("load", converted, tmp_path / "frames.npz")
    assert (theirs["action"] == made.values("action")).all()
    assert theirs["task"].tolist() == made.instructions
    pictures = np.concatenate([made.pictures("top", episode) for episode in range(3)])
    assert (theirs["observation.images.top"].transpose(0, 2, 3, 1) == pictures).all()
    assert set(read_fingerprints(converted)) == {f"seed:{seed}" for seed in made.episodes["seed"]}


def test_what_it_records_is_mixed_in_with_its_videos(peer, simgate, tmp_path):
    peer("record", tmp_path / "floor")
    real = ("--real", tmp_path / "floor", "--real-share", 0.5, "--real-in-order", "--real-camera", "rgb=top")
    stated = ("--observations", "tool_pos,rgb", "--real-units", "tool_pos=m,action=delta", "--lossy")
    made = Exported(simgate("dataset", "export", "--episodes", 3, "--edge", 0, *real, *stated))
    assert_the_same(theirs := peer("load", made.folder, tmp_path / "frames.npz"), made)
    rows = theirs["real"]
    assert rows.sum() == 21 and set(theirs["task"][rows]) == {"Put it away"}
    greys = theirs["observation.images.rgb"][rows].mean(axis=(1, 2, 3))
    assert greys == pytest.approx(400 * theirs["observation.state"][rows, 0], abs=4)
