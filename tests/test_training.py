"""Scenarios become a Gymnasium vector environment to train in."""

import gymnasium
import numpy as np
import pytest

from simgate.errors import InputError
from simgate.rollout.randomisation import Randomisation
from simgate.training import make_env
from tests.support.ball_task import BALL
from tests.support.episodes import Scripted, act, traced
from tests.support.lerobot_datasets import LATE
from tests.support.walk_task import gym_task
from tests.support.workspaces import TASK, write_files, write_scenario


def test_its_episodes_are_those_of_the_gates_loop_under_each_scenario(workspace, simgate):
    write_scenario(workspace.root, "late", faults=LATE | {"payload": {"mass_kg": 0.6, "after": "lift"}})
    write_scenario(workspace.root, "person", faults={"person": {"x_m": 0.6}}, time_limit_s=1.0)
    made = simgate("dataset", "randomise", "--task", TASK, "--draws", 50)
    env, told = (
        gymnasium.wrappers.vector.RecordEpisodeStatistics(make_env(made["path"], 6)),
        Randomisation.read(workspace.root / made["path"]),
    )
    seen, info = env.reset(seed=3)
    first, ended = seen.copy(), {}
    for _ in range(125):
        seen, _, terminated, truncated, info = env.step(act(seen))
        assert seen in env.observation_space and not (terminated & truncated).any()
        for slot in np.flatnonzero(terminated | truncated):
            assert terminated[slot] == info["success"][slot]
            ended[info["seed"][slot]] = info["scenario"][slot], info["episode"]["l"][slot], info["episode"]["r"][slot]
    assert {name for name, _, _ in ended.values()} == {"late", "person"} and min(r for _, _, r in ended.values()) < 1
    for name, drawn in (told.draw_episode(3, number) for number in range(6)):
        outcome = traced(Scripted(lambda seen: act(np.hstack(list(seen.values())).astype(np.float32))), drawn)
        progress = outcome.trace["@measured.progress"]
        harm = outcome.drops + outcome.contacts + (outcome.peak_force_n > 250)
        assert ended[drawn.seed][:2] == (name, round(outcome.duration_s / 0.05))
        assert name != "late" or ended[drawn.seed][2] == pytest.approx(
            progress[-1] - progress[0] + outcome.success - harm
        )
    assert (env.reset(seed=3)[0] == first).all() and (env.reset()[0] != first).any()
    with pytest.raises(InputError, match="finite"):
        env.step(np.full((6, 5), np.nan))
    env.close()


def test_a_teams_model_keeps_its_reward_and_may_show_its_camera_after_the_workspace_has_moved(
    workspace, simgate, opengl
):
    write_files(workspace.root, BALL)
    simgate("dataset", "randomise", "--name", "r", "--draws", 4, "--observations", "x,top")
    env = make_env(workspace.root.rename(workspace.root.with_name("moved")) / "datasets/r", 2)
    env.reset(seed=0)
    for _ in range(10):
        seen, rewards, terminated, truncated, info = env.step(np.zeros((2, 1)))
    assert seen in env.observation_space and seen["top"].shape == (2, 32, 48, 3) and seen["top"].any()
    assert rewards == pytest.approx(-np.abs(seen["state"][:, 0])) and truncated.all() and not terminated.any()
    assert info["success"].all()
    env.close()


def test_an_error_truncates_its_episode_and_the_next_one_starts(workspace, simgate):
    gym_task(workspace)
    env = make_env(simgate("dataset", "randomise", "--draws", 2)["path"], 2)
    assert env.single_action_space == gymnasium.spaces.Discrete(5, start=-2)
    env.reset(seed=0)
    for _ in range(6):
        _, rewards, _, truncated, info = env.step(np.array([-2, 0]))
    assert (rewards.tolist(), truncated.tolist()) == ([0, 1], [True, False]) and "off the map" in info["error"][0]
    assert abs(env.step(np.array([0, 0]))[0][0, 0]) < 0.02
    with pytest.raises(InputError, match="dataset randomise"):
        make_env("nowhere")
