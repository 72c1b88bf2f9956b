"""The loaders of openpi and of GR00T read a v2.1 export. Neither is on PyPI, so a variable names each interpreter."""

import os
import subprocess

import numpy as np
import pytest

from tests.support.errand_tasks import write_errands
from tests.support.lerobot_datasets import Exported
from tests.support.paths import PROJECT
from tests.support.workspaces import copy_checkpoints, write_scenario

pytestmark = [pytest.mark.lerobot, pytest.mark.exhaustive]

INTERPRETERS = {
    "openpi": "SIMGATE_OPENPI_PYTHON",
    "groot": "SIMGATE_GROOT_PYTHON",
    "groot-n1.5": "SIMGATE_GROOT_N15_PYTHON",
}
EXPORT = ("dataset", "export", "--lerobot", "v2.1", "--edge", 0)


@pytest.fixture(params=INTERPRETERS)
def load(request, tmp_path):
    variable = INTERPRETERS[request.param]
    if variable not in os.environ:
        pytest.skip(f"{variable} names no interpreter")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "NO_ALBUMENTATIONS_UPDATE": "1"}

    def call(made):
        peer = PROJECT / "tests/support/v21_loader_peer.py"
        command = [os.environ[variable], peer, request.param, made.folder, tmp_path / "frames.npz"]
        done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[-3000:]
        return np.load(tmp_path / "frames.npz")

    call.trainer = request.param
    return call


def all_pictures(made, view):
    return np.concatenate([made.pictures(view, episode) for episode in range(len(made.episodes))])


def assert_the_same(theirs, made):
    assert (theirs["state"] == made.values("observation.state")).all()
    assert (theirs["action"] == made.values("action")).all()
    assert (theirs["chunk"] == made.values("action")[:3]).all()
    assert theirs["instruction"].tolist() == made.instructions
    assert theirs["mean"] == pytest.approx(made.values("action").mean(axis=0))
    assert (made.folder / "meta/stats.json").stat().st_mtime <= (made.folder / "meta/info.json").stat().st_mtime


def test_it_reads_the_values_frames_and_instructions_of_many_tasks(workspace, simgate, load):
    write_errands(workspace, go_up={"instruction": {"signal": "info.order"}})
    made = Exported(simgate(*EXPORT, "--episodes", 12, "--images", "rgb"))
    theirs = load(made)
    assert_the_same(theirs, made)
    assert len(set(made.instructions)) == 5
    assert (theirs["picture"] == all_pictures(made, "top")).all()


def test_it_reads_a_lossy_video_beside_depth_and_labels(workspace, simgate, load, opengl):
    copy_checkpoints(workspace.root, "fast")
    write_scenario(workspace.root, "nominal", time_limit_s=1.0)
    made = Exported(simgate(*EXPORT, "--episodes", 2, "--lossy", "--images", "rgb,depth,segmentation,boxes"))
    theirs = load(made)
    assert_the_same(theirs, made)
    assert np.abs(theirs["picture"] - all_pictures(made, "rgb").astype(float)).mean() < 1
    if load.trainer == "openpi":
        assert (theirs["depth"] == all_pictures(made, "depth")).all()
