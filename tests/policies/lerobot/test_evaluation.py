"""Policies that `lerobot-train` saved act in simgate as they do in LeRobot's own evaluation loop, on PushT."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from simgate.faults.base import Draw
from simgate.policies.checkpoints import read_checkpoints
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.runtime import find_runtime
from simgate.system.hashing import derive_seed
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import command
from tests.support.http_servers import ModelHub, serving
from tests.support.paths import PROJECT
from tests.support.workspaces import set_params, write_files, write_scenario

pytestmark = pytest.mark.lerobot
PYTHON = PROJECT / ".venv-lerobot/bin/python"
INSTRUCTION = "Push the block onto the target."
PUSHT = {
    "kind": "gymnasium",
    "id": "gym_pusht/PushT-v0",
    "import": "gym_pusht",
    "arguments": {"obs_type": "pixels_agent_pos"},
    "period_s": 0.1,
    "success": "info.is_success",
    "violation": "none",
    "instruction": INSTRUCTION,
}
SEEDS = range(8)
TICKS = 12
ACT = {
    **{"type": "act", "dim_model": 32, "n_heads": 2, "dim_feedforward": 64, "n_encoder_layers": 1},
    **{"n_vae_encoder_layers": 1, "chunk_size": 8, "n_action_steps": 5, "pretrained_backbone_weights": "null"},
}
POLICIES = {
    "act": ACT,
    "ensembled-act": ACT | {"n_action_steps": 1, "temporal_ensemble_coeff": 0.01},
    "diffusion": {
        **{"type": "diffusion", "down_dims": [16, 32], "horizon": 8, "n_action_steps": 4, "drop_n_last_frames": 3},
        **{"num_train_timesteps": 5, "diffusion_step_embed_dim": 16, "pretrained_backbone_weights": "null"},
    },
    "smolvla": {
        **{"type": "smolvla", "vlm_model_name": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct", "num_vlm_layers": 2},
        **{"resize_imgs_with_padding": [64, 64], "chunk_size": 8, "n_action_steps": 5, "num_steps": 2},
    },
}


def train_and_evaluate(name, folder):
    """Train a policy into `folder`/run, and save the actions of LeRobot's loop at a batch of 1 and of 8."""
    options = [f"--policy.{key}={value}" for key, value in POLICIES[name].items()]
    pretrained = folder / "run/checkpoints/last/pretrained_model"
    reset_seeds = [derive_seed(seed, "start") % 2**31 for seed in SEEDS]
    noise_seeds = [derive_seed(seed, "policy") for seed in SEEDS]
    jobs = [["record", folder / "data"], ["train", folder / "data", folder / "run", options]]
    for size in (1, 8):
        jobs.append(
            ["evaluate", pretrained, reset_seeds, noise_seeds, size, TICKS, INSTRUCTION, folder / f"{size}.npy"]
        )
    write_files(folder, {"jobs.json": json.dumps(jobs, default=str)})
    hub = {"HF_HOME": str(folder / "hub"), "HF_HUB_OFFLINE": str(name != "smolvla"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    trainer = [PYTHON, "-P", PROJECT / "tests/support/lerobot_trainer.py", folder / "jobs.json"]
    done = subprocess.run(trainer, env=os.environ | hub, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return folder


@pytest.fixture
def trained(prepared):
    """Provide a function that returns the folder of `train_and_evaluate` for one of `POLICIES`."""

    def folder_of(name):
        def prepare(folder):
            return train_and_evaluate(name, folder)

        prepare.__name__ = f"lerobot-{name}"
        return prepared(prepare)

    return folder_of


@pytest.fixture
def root(workspace, tmp_path, monkeypatch):
    """Return a workspace that has PushT, and runs it in LeRobot's environment with an empty Hub cache."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    write_files(workspace.root, {"tasks/pusht.yaml": PUSHT})
    set_params(workspace.root, rollout__python=str(PYTHON))
    return workspace.root


@pytest.fixture
def act_copy(trained, tmp_path):
    """Return a copy of the trained ACT's `pretrained_model` folder."""
    return shutil.copytree(trained("act") / "run/checkpoints/last/pretrained_model", tmp_path / "copy")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def simgate_actions(root, batch_size, tick_counts):
    """Return each episode's actions, from workers with `batch_size` slots."""
    workspace = WorkspaceFolder(root)
    [checkpoint] = read_checkpoints(workspace)
    episodes = [
        Episode(checkpoint, Draw(seed, time_limit_s=ticks / 10)) for seed, ticks in zip(SEEDS, tick_counts, strict=True)
    ]
    settings = workspace.settings.rollout.model_copy(update={"batch": batch_size, "retries": 0})
    outcomes = dict(dispatch_episodes(episodes, find_runtime(workspace, "pusht"), settings, workspace, "all"))
    assert all(hasattr(outcome, "trace") for outcome in outcomes.values()), outcomes
    return [outcomes[seed].trace["action"][:ticks] for seed, ticks in zip(SEEDS, tick_counts, strict=True)]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "act" else [pytest.mark.exhaustive]) for name in POLICIES]
)
def test_its_actions_are_those_of_lerobots_own_loop_in_any_batch(name, trained, root, simgate, monkeypatch):
    folder = trained(name)
    added = simgate("checkpoints", "add", folder / "run", "--task", "pusht")
    assert (added["name"], added["kind"]) == ("run-000003", "lerobot")

    uneven_lengths = [3, 12, 7, 12, 1, 9, 12, 6]
    with serving(ModelHub(folder, "0" * 40)) as hub, shared_workers():
        monkeypatch.setenv("HF_ENDPOINT", hub.address)
        alone = np.array(simgate_actions(root, 1, [TICKS] * 8))
        together = np.array(simgate_actions(root, 8, [TICKS] * 8))
        staggered = simgate_actions(root, 3, uneven_lengths)
    assert not hub.asked

    assert np.array_equal(alone, together)
    for actions, whole_episode in zip(staggered, alone, strict=True):
        assert np.array_equal(actions, whole_episode[: len(actions)])

    theirs = {size: np.load(folder / f"{size}.npy").clip(0, 512) for size in (1, 8)}
    assert np.ptp(theirs[8], axis=0).min() > 0.1  # The episodes differ by far more than the tolerance.
    assert np.array_equal(together, theirs[8])
    rounding_px = 2.0 if name == "smolvla" else 0.01  # SmolVLA computes in bfloat16.
    assert alone == pytest.approx(theirs[1], abs=rounding_px)


@pytest.mark.exhaustive
def test_the_installed_command_adds_tries_and_rolls_out_a_policy(trained, root):
    write_scenario(root, "nominal", task="pusht", time_limit_s=1.0)
    assert command(root, "checkpoints", "add", trained("act") / "run", "--task", "pusht").status == 0
    checks = {check["name"]: check for check in command(root, "doctor")["checks"]}
    assert checks["checkpoint/run-000003"]["detail"].startswith("It acts")
    assert checks["repeats/run-000003"]["status"] == "ok"
    assert command(root, "rollout", "--episodes", 4, "--out", "episodes.csv").status == 0
    assert len((root / "episodes.csv").read_text().splitlines()) == 5
    assert find_runtime(WorkspaceFolder(root), "pusht").versions["lerobot"] == "0.7.1"


@pytest.mark.exhaustive
def test_a_hub_id_is_pinned_to_the_bytes_of_one_commit(act_copy, root, simgate, monkeypatch):
    edit_json(act_copy / "config.json", pretrained_backbone_weights="ResNet18_Weights.IMAGENET1K_V1")
    (act_copy / ".gitattributes").write_text("*.safetensors filter=lfs\n")
    local = simgate("checkpoints", "add", act_copy, "--task", "pusht")
    with serving(ModelHub(act_copy, "a" * 40)) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.address)
        first = simgate("checkpoints", "add", "team/policy", "--task", "pusht")
        edit_json(act_copy / "config.json", n_action_steps=2)
        hub.commit = "b" * 40
        second = simgate("checkpoints", "add", "hf://team/policy@main", "--task", "pusht", "--name", "later")

    assert first["name"] == "policy"
    assert local["sha256"] == first["sha256"] != second["sha256"]
    assert f"hf://team/policy@{'a' * 40}" in (root / "checkpoints/policy/manifest.yaml").read_text()
    assert not (root / "checkpoints/policy/.gitattributes").exists()


@pytest.mark.exhaustive
def test_what_a_policy_loads_from_the_hub_is_part_of_its_hash_and_reads_the_instruction(trained, root, simgate):
    run = trained("smolvla") / "run"
    added = simgate("checkpoints", "add", run, "--task", "pusht")
    folder = root / added["folder"]
    assert list(folder.glob("hub/models--HuggingFaceTB--*/snapshots/*/config.json"))
    assert not any(path.is_symlink() for path in folder.rglob("*"))
    told_to_push = simgate_actions(root, 8, [1] * 8)
    write_files(root, {"tasks/pusht.yaml": PUSHT | {"instruction": "Stay where you are."}})
    assert not np.allclose(simgate_actions(root, 8, [1] * 8), told_to_push)
    assert simgate("checkpoints", "add", run, "--task", "pusht", "--name", "again")["sha256"] == added["sha256"]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_encoder_layers": 2}, "its weights do not fit its config.json"),
        ({"vision_backbone": str(PROJECT)}, "which the checkpoint's hash would miss"),
    ],
)
def test_a_policy_that_its_files_do_not_determine_is_refused(act_copy, root, simgate, changes, message):
    edit_json(act_copy / "config.json", **changes)
    refused = simgate("checkpoints", "add", act_copy, "--task", "pusht")
    assert refused.status == 2
    assert message in refused["error"]
    assert not list((root / "checkpoints").glob("*/"))


@pytest.mark.exhaustive
def test_no_episode_affects_another_even_if_the_model_samples_mixes_rows_or_raises(act_copy, tmp_path):
    script = [PYTHON, "-P", PROJECT / "tests/support/lerobot_misbehaviour.py", act_copy, tmp_path / "results.json"]
    done = subprocess.run(
        script, env=os.environ | {"PYTHONPATH": str(PROJECT)}, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    results = json.loads((tmp_path / "results.json").read_text())
    assert [result["is_same"] for result in results.values()] == [True] * 4
    assert [result["failed_rows"] for result in results.values()] == [[], [], [], [1]]
    assert done.stderr.count("runs for one episode at a time") == 3
    assert "it draws random numbers" in done.stderr
    assert "it keeps `calls` between ticks" in done.stderr
