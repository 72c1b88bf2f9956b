"""The built-in tasks run on real Isaac Lab, on whichever device there is, and no test here skips."""

import re
import shutil

import numpy as np
import pytest

from simgate.faults.base import CAMERA as CAMERA_SENSOR
from simgate.gate.repeatability import CANDIDATE_SAMPLE
from simgate.zoo.ur3.expert import Expert
from tests.support.commands import command
from tests.support.episodes import EXPERT, GYM_ID, Scenes, play, record
from tests.support.paths import EXAMPLE
from tests.support.reference_episodes import ISAAC_CASES, complaint, measure
from tests.support.workspaces import (
    UNILLUSTRATED,
    copy_checkpoints,
    make_workspace,
    set_params,
    trial_sheet,
)

pytestmark = pytest.mark.isaac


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


@pytest.mark.exhaustive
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
