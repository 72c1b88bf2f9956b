"""The bare loop that simgate's is timed against does the same physics, and only the steps of episodes count for us."""

import shutil
from contextlib import closing

import pytest

from simgate.engines.catalogue import open_env
from simgate.faults.base import Draw
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.rollout.loop.safety import CellRules
from simgate.tasks.registry import tasks_of
from simgate.workers.shard import Shard
from tests.support.episodes import Scripted, steady
from tests.support.paths import PROJECT

pytestmark = pytest.mark.isaac


def test_the_bare_loop_replays_the_episodes_and_idle_slots_count_against_simgate(workspace, isaac_scenes, monkeypatch):
    from simgate.isaac_tasks.timing import time_both_loops  # noqa: TID251

    isaac_scenes.close()
    monkeypatch.setenv("ISAACSIM_ASSET_ROOT", str(workspace.state))
    shutil.copytree(PROJECT / "examples" / "isaac" / "tasks", workspace.tasks, dirs_exist_ok=True)
    source = tasks_of(workspace)["balance"].source
    episodes = [QueuedEpisode(0, 0, Draw(1, time_limit_s=0.1)), QueuedEpisode(1, 0, Draw(2, time_limit_s=0.2))]
    shard = Shard(source, (), "isaaclab", 2, [], episodes, CellRules())

    with closing(open_env(source, "isaaclab", 2)) as envs:
        step = envs.env.step
        positions = []

        def watched_step(actions):
            result = step(actions)
            positions.append(envs.env.scene["robot"].data.joint_pos.torch.flatten().tolist())
            return result

        envs.env.step = watched_step
        speed = time_both_loops(envs, Scripted(steady(0.1)), shard)

    in_the_loop = positions[-20:-10]
    bare = positions[-10:]
    assert bare == [pytest.approx(tick, abs=1e-5) for tick in in_the_loop]
    assert bare[0] != bare[-1]
    assert speed["idle_share"] == 0.25
    assert (speed["device"], speed["physics"], speed["batch"]) == ("cpu", "NewtonMJWarp", 2)
