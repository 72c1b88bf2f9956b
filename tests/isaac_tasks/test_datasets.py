"""The installed command makes training data from a team's Isaac Lab task, and rsl_rl trains on it."""

import os
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

from simgate.errors import InputError
from simgate.rollout.randomisation import FaultUse, Randomisation
from simgate.training import make_env
from tests.support.commands import command
from tests.support.isaac_training import EXAMPLE
from tests.support.paths import SCRIPTS
from tests.support.workspaces import make_workspace, write_files

pytestmark = pytest.mark.isaac

STEADY_GAINS = [0.15, 3.0, 0.28, 0.7, -0.4]
TWITCHY_GAINS = [0.6, 7.5, 0.9, 2.2, 0.0]
EXPERT = f"""
    import numpy as np

    def act(observations):
        state = np.concatenate([observations[name] for name in ("joint_pos", "joint_vel", "last_action")])
        return np.array([state @ {STEADY_GAINS}])
"""
BLURRED = {"command_latency": {"seconds": 0.1}, "sensor_bias": {"target": "joint_pos", "size": 0.02, "axis": 0}}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Provide the example's workspace with an expert, the checkpoint `twitchy` and one more scenario."""
    folder = make_workspace(tmp_path_factory.mktemp("team") / "workspace").root
    for name in ("tasks", "scenarios"):
        shutil.copytree(EXAMPLE / name, folder / name, dirs_exist_ok=True)
    binding = (folder / "tasks/balance/task.yaml").read_text() + "expert: expert.py:act\n"
    scenario = {"id": "blurred", "task": "balance", "faults": BLURRED, "time_limit_s": 1.0}
    files = {"tasks/balance/task.yaml": binding, "tasks/balance/expert.py": EXPERT, "scenarios/blurred.yaml": scenario}
    write_files(folder, files)
    assert command(folder, "checkpoints", "add", EXAMPLE / "twitchy.onnx", "--task", "balance").status == 0
    return folder


def export(root, name, *options):
    """Export episodes of `blurred`, and return each one's frames as arrays by feature."""
    answer = command(root, "dataset", "export", "--name", name, "--scenario", "blurred", "--edge", 0, *options)
    assert answer.status == 0 and not answer["left_out"]
    frames = pl.read_parquet(root / "datasets" / name / "data" / "**" / "*.parquet")
    episodes = frames.partition_by("episode_index")
    return [{name: np.array(episode[name].to_list()) for name in frames.columns} for episode in episodes]


def test_the_expert_labels_the_true_states_that_a_checkpoint_reaches(root):
    episodes = export(
        root, "labelled", "--checkpoint", "twitchy", "--expert", "scripted", "--episodes", 4, "--pairs", "all"
    )

    assert len(episodes) == 4
    for frames in episodes:
        assert frames["command.sent"] == pytest.approx(frames["observation.state"] @ TWITCHY_GAINS, abs=1e-4)
        assert frames["action"] == pytest.approx(frames["true.observations"] @ STEADY_GAINS, abs=1e-4)
        assert frames["next.done"].nonzero()[0].tolist() == [len(frames["action"]) - 1]
    for faulty, twin in zip(episodes[::2], episodes[1::2], strict=True):
        assert faulty["true.observations"][0] == pytest.approx(twin["true.observations"][0])
        assert faulty["observation.state"][:, 0] == pytest.approx(faulty["true.observations"][:, 0] + 0.02, abs=1e-6)
        assert faulty["command.applied"] == pytest.approx(np.r_[np.zeros(5), faulty["command.sent"][:-5]])
        assert twin["command.applied"] == pytest.approx(twin["command.sent"])
        # The pole falls early, and the frames of the idle slot that goes on beside its twin's are left out.
        assert len(faulty["action"]) < len(twin["action"]) == 50
        assert faulty["next.violation"][-1] and twin["next.success"][-1]
        assert faulty["next.reward"][:-1] == pytest.approx(0.02)


@pytest.mark.exhaustive
def test_the_expert_drives(root):
    for frames in export(root, "driven", "--checkpoint", "none", "--episodes", 3):
        assert frames["action"] == pytest.approx(frames["true.observations"] @ STEADY_GAINS, abs=1e-4)
        assert frames["command.sent"] == pytest.approx(frames["action"])
        assert len(frames["action"]) == 50


def test_a_randomisation_is_written_and_is_for_isaac_lab_alone(root):
    answer = command(root, "dataset", "randomise", "--name", "all", "--draws", 8, "--edge", 0)

    assert Randomisation.read(root / "datasets" / "all").faults() == [
        FaultUse("blurred", "command_latency", "action"),
        FaultUse("blurred", "sensor_bias", "joint_pos"),
        FaultUse("late", "command_latency", "action"),
        FaultUse("loaded", "payload", "cart"),
    ]
    with pytest.raises(InputError, match="Train Simgate-Randomised-v0"):
        make_env(answer["path"])


@pytest.mark.exhaustive
def test_isaac_labs_own_script_trains_the_task_on_its_scenarios(root, tmp_path):
    path = command(root, "dataset", "randomise", "--name", "short", "--scenario", "blurred", "--edge", 0)["path"]
    options = ["--task", "Simgate-Randomised-v0", "--num_envs", "16", "--max_iterations", "3", "--device", "cpu"]

    trained = subprocess.run(
        [SCRIPTS / "isaaclab", "train", "--rl_library", "rsl_rl", *options],
        cwd=tmp_path,
        env=os.environ | {"SIMGATE_RANDOMISATION": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )

    assert trained.returncode == 0, trained.stdout[-3000:]
    assert "Each episode draws one of these scenarios: blurred." in trained.stdout
    assert "Episode_Reward/alive" in trained.stdout
    assert list(tmp_path.glob("logs/rsl_rl/simgate/*/model_2.pt"))
