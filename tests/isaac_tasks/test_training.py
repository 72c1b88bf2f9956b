"""A learner trains on simgate's scenarios in real Isaac Lab."""

import os
import subprocess
from contextlib import closing
from itertools import takewhile

import numpy as np
import pytest

from simgate.training import make_env
from tests.support.commands import command
from tests.support.episodes import EXPERT, GYM_ID, act
from tests.support.paths import SCRIPTS
from tests.support.workspaces import (
    TASK,
    UNILLUSTRATED,
    set_params,
    write_scenario,
)

pytestmark = pytest.mark.isaac


LATE = {"command_latency": {"seconds": {"uniform": [0.08, 0.14]}}, "payload": {"mass_kg": 0.6, "after": "lift"}}


@pytest.mark.parametrize("gym_id", [GYM_ID, pytest.param("Simgate-Randomised-v0", marks=pytest.mark.exhaustive)])
def test_a_learner_gets_the_episodes_and_rewards_that_it_gets_on_mujoco(
    gym_id, scenes, workspace, simgate, monkeypatch
):
    import gymnasium
    import torch
    from isaaclab_tasks.utils import load_cfg_from_registry

    from simgate.isaac_tasks.launch import launched  # noqa: TID251

    write_scenario(workspace.root, "late", faults=LATE)
    write_scenario(workspace.root, "short", time_limit_s=0.5)
    path = simgate("dataset", "randomise", "--name", "r", "--draws", 40)["path"]
    monkeypatch.setenv("SIMGATE_RANDOMISATION", path)
    scenes.close()
    config = load_cfg_from_registry(gym_id, "env_cfg_entry_point")
    ours = make_env(path, 8)
    config.scene.num_envs = 8
    config.seed = 5

    def firsts(env, to_action):
        """Of each slot's first episode: its length, whether it timed out, and its early and its whole reward."""
        seen = env.reset(seed=5)[0]
        steps = []
        for _ in range(75):
            seen, *rest, _ = env.step(
                to_action(act(np.asarray(seen["policy"] if isinstance(seen, dict) else seen), EXPERT))
            )
            steps.append(np.array([np.array(one.tolist()) for one in rest]))
        rewards, terminated, truncated = np.stack(steps, axis=1)
        ends = (terminated + truncated).argmax(axis=0)
        return np.array(
            [ends, truncated[ends, range(8)], rewards[:9].sum(axis=0), rewards.cumsum(axis=0)[ends, range(8)]]
        )

    with launched(config), closing(gymnasium.make(gym_id, cfg=config)) as theirs:
        found = firsts(theirs, lambda actions: torch.as_tensor(actions, dtype=torch.float32))
    expected = firsts(ours, np.asarray)
    assert (np.abs(found[0] - expected[0]) <= 3).sum() >= 6 and found[1:3] == pytest.approx(expected[1:3], abs=0.02)
    assert np.median(np.abs(found[3] - expected[3])) < 0.02 and 0 < found[1].sum() < 8 and found[3].max() > 1.5


@pytest.mark.exhaustive
def test_rsl_rl_trains_on_the_registered_task_and_its_export_is_gated(workspace, simgate, prefect_url, tmp_path):
    root = workspace.root
    write_scenario(root, "late", faults=LATE)
    made = simgate("dataset", "randomise", "--name", "late", "--observations", "part_pos,tool_pos,bin_pos")
    options = ["--rl_library", "rsl_rl", "--task", GYM_ID, "--num_envs", "8", "--device", "cpu"]
    keys = {"cwd": tmp_path, "env": os.environ | {"SIMGATE_RANDOMISATION": made["path"], "PYTHONUNBUFFERED": "1"}}
    keys |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    trained = subprocess.run([SCRIPTS / "isaaclab", "train", *options, "--max_iterations", "3"], check=False, **keys)
    assert trained.returncode == 0 and "Episode_Reward/progress" in trained.stdout, trained.stdout[-3000:]
    with subprocess.Popen([SCRIPTS / "isaaclab", "play", *options], **keys) as playing:
        said = list(takewhile(lambda line: "playback is running" not in line, playing.stdout))
        playing.kill()
    model = next(tmp_path.glob("logs/rsl_rl/simgate/*/exported/policy.onnx"), None)
    assert model, "".join(said[-40:])
    stated = ("--task", TASK, "--observations", ",".join(made["observations"]), "--trained-on", "late")
    assert simgate("checkpoints", "add", model, *stated).status == 0
    set_params(root, suite__episodes=40, gate__probes__episodes=0, **UNILLUSTRATED)
    answer = command(root, "run", PREFECT_API_URL=prefect_url)
    assert answer.status in (10, 11) and answer.check("training")["status"] == "pass"
    rate = answer.check("success/late")["rate"]
    assert (rate["events"], rate["errors"]) == (0, 0) and rate["finished"] > 0  # Three iterations teach it nothing.
