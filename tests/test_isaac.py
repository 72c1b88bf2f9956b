"""Real Isaac Lab, on whichever device there is. Nothing here skips."""

import os
import re
import shutil
import subprocess
from contextlib import closing
from itertools import takewhile

import numpy as np
import pytest
from camera_behaviour import *  # noqa: F403
from content_behaviour import *  # noqa: F403
from more_tasks_behaviour import *  # noqa: F403
from reference_episodes import ISAAC_CASES, complaint, measure
from scene_behaviour import *  # noqa: F403
from signal_behaviour import *  # noqa: F403
from support import (
    EXAMPLE,
    SCRIPTS,
    TASK,
    UNILLUSTRATED,
    Scenes,
    command,
    copy_checkpoints,
    make_workspace,
    play,
    record,
    set_params,
    trial_sheet,
    write_scenario,
)
from task_behaviour import *  # noqa: F403
from task_behaviour import EXPERT
from test_training import act

from simgate.faults.base import CAMERA as CAMERA_SENSOR
from simgate.gate.repeatability import CANDIDATE_SAMPLE
from simgate.training import make_env
from simgate.zoo.ur3.expert import Expert

pytestmark = pytest.mark.isaac
GYM_ID = "Simgate-UR3-PickPlace-v0"


@pytest.fixture(scope="module", autouse=True)
def local_assets(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISAACSIM_ASSET_ROOT", str(tmp_path_factory.mktemp("assets")))
        yield


@pytest.fixture(scope="module")
def scenes(local_assets):
    opened = Scenes("isaaclab")
    yield opened
    opened.close()


@pytest.fixture
def camera(scenes):
    return scenes(looks=True)


def test_the_task_is_a_registered_manager_based_environment(envs):
    import gymnasium
    from isaaclab.envs import ManagerBasedRLEnv

    assert isinstance(envs.env, ManagerBasedRLEnv)
    assert gymnasium.spec(GYM_ID).entry_point == "isaaclab.envs:ManagerBasedRLEnv"


def test_both_engines_give_the_same_episodes_from_the_same_draws(envs):
    faults = {
        "payload": {"mass_kg": {"choice": [0.3, 2.0]}},
        "friction": {"coefficient": 0.3},
        "command_latency": {"seconds": 0.03},
    }
    for policy, drawn in ((EXPERT, {}), (Expert(squeeze=0.5), faults)):
        ours, theirs = play(Scenes("mujoco")(), policy, drawn), play(envs, policy, drawn)
        assert [outcome.success for outcome in theirs] == [outcome.success for outcome in ours]
        assert np.array([o.duration_s for o in theirs]) == pytest.approx([o.duration_s for o in ours], abs=0.11)
    assert 0 < sum(outcome.success for outcome in ours) < 8


def test_replayed_solver_steps_give_the_same_bits_as_launched_ones(envs, monkeypatch):
    from simgate.isaac_tasks.kernels import ReplayedStep  # noqa: TID251
    from simgate.isaac_tasks.solver import solver  # noqa: TID251

    # The recording must follow what a reset writes, and what changes in mid-episode.
    faults = {
        "part_size": {"scale": {"uniform": [0.8, 1.15]}},
        "friction": {"coefficient": {"uniform": [0.1, 1.0]}},
        "payload": {"mass_kg": 0.5, "onset_s": 0.2},
        "push": {"force_n": 2.0, "onset_s": 0.1, "duration_s": 0.2},
    }
    mujoco_solver = solver(envs.env)
    assert isinstance(mujoco_solver.step, ReplayedStep) == (envs.env.device == "cpu")
    if envs.env.device != "cpu":
        return  # On a GPU, Isaac Lab replays a graph of its own.
    replayed = record(envs, EXPERT, faults, seconds=0.5)
    monkeypatch.setattr(mujoco_solver, "step", mujoco_solver.step.launch_kernels)
    launched = record(envs, EXPERT, faults, seconds=0.5)
    np.testing.assert_equal(replayed, launched)


@pytest.mark.parametrize("name", ISAAC_CASES)
def test_a_reference_episode_is_as_it_was_at_its_versions(name, scenes):
    case = ISAAC_CASES[name]
    assert complaint(name, case, measure(case, scenes(case.faults, task=case.task))) is None


def test_the_camera_draws_once_a_tick_and_not_at_every_substep(camera):
    ticks = 4
    record(camera, EXPERT, seconds=ticks * camera.spec.period_s)
    # One for each action of the policy. Nothing reads the image after the last step.
    frames_since_reset = camera.env.scene[CAMERA_SENSOR].frame.torch
    assert frames_since_reset.tolist() == [ticks] * camera.size


def test_the_flow_gives_a_ship_and_a_hold(tmp_path, prefect_url):
    root = make_workspace(tmp_path / "workspace").root
    copy_checkpoints(root, "robust", "fast")
    shutil.copy(EXAMPLE / "scenarios" / "slow-network.yaml", root / "scenarios")
    for name in ("robust", "fast"):
        (root / "inbox" / f"{name}.csv").write_text(trial_sheet(name, 60))

    def gate(candidate, episodes, probe_episodes):
        set_params(root, suite__episodes=episodes, gate__probes__episodes=probe_episodes, **UNILLUSTRATED)
        return command(root, "run", "--engine", "isaaclab", "--candidate", candidate, PREFECT_API_URL=prefect_url)

    # Nearly every episode of `fast` has a violation, so a few decide it. A ship takes at least 59 with none.
    held = gate("fast", episodes=8, probe_episodes=0)
    assert held.status == 10
    assert held["engine"] == "isaaclab"
    assert held.check("violations/slow-network")["status"] == "hold"

    shipped = gate("robust", episodes=64, probe_episodes=12)
    assert shipped.status == 0
    assert shipped["engine"] == "isaaclab"
    assert shipped.check("success/slow-network")["status"] == "pass"
    probes = {check["name"]: check for check in shipped["checks"] if check["name"].startswith("probe/")}
    assert len(probes) == 6
    assert probes["probe/engine"]["reason"].startswith("On mujoco, 12 of 12")
    assert 0 < probes["probe/penetration"]["numbers"]["most"] < 0.01 < probes["probe/speed"]["numbers"]["most"]

    rollout_log = (root / ".simgate" / "logs" / "rollout.log").read_text()
    # Each run builds one scene for all its scenarios, and one in a fresh worker for the sample that it runs again.
    sizes = [int(size) for size in re.findall(r"built a scene for (\d+) ", rollout_log)]
    assert sizes[:2] == [8, CANDIDATE_SAMPLE]
    assert sizes[-1] == CANDIDATE_SAMPLE
    assert sizes.count(64) == 1


LATE = {"command_latency": {"seconds": {"uniform": [0.08, 0.14]}}, "payload": {"mass_kg": 0.6, "after": "lift"}}


def test_a_learner_gets_the_episodes_and_rewards_that_it_gets_on_mujoco(scenes, workspace, simgate, monkeypatch):
    import gymnasium
    import torch
    from isaaclab_tasks.utils import load_cfg_from_registry

    from simgate.isaac_tasks.launch import launched  # noqa: TID251

    write_scenario(workspace.root, "late", faults=LATE)
    write_scenario(workspace.root, "short", time_limit_s=0.5)
    monkeypatch.setenv(
        "SIMGATE_RANDOMISATION", path := simgate("dataset", "randomise", "--name", "r", "--draws", 40)["path"]
    )
    scenes.close()
    config, ours = load_cfg_from_registry(GYM_ID, "env_cfg_entry_point"), make_env(path, 8)
    config.scene.num_envs, config.seed = 8, 5

    def firsts(env, to_action):
        """Of each slot's first episode: its length, whether it timed out, and its early and its whole reward."""
        seen, steps = env.reset(seed=5)[0], []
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

    with launched(config), closing(gymnasium.make(GYM_ID, cfg=config)) as theirs:
        found = firsts(theirs, lambda actions: torch.as_tensor(actions, dtype=torch.float32))
    expected = firsts(ours, np.asarray)
    assert (np.abs(found[0] - expected[0]) <= 3).sum() >= 6 and found[1:3] == pytest.approx(expected[1:3], abs=0.02)
    assert np.median(np.abs(found[3] - expected[3])) < 0.02 and 0 < found[1].sum() < 8 and found[3].max() > 1.5


def test_rsl_rl_trains_on_the_registered_task_and_its_export_is_gated(workspace, simgate, prefect_url, tmp_path):
    write_scenario(root := workspace.root, "late", faults=LATE)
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
