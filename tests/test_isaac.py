"""Real Isaac Lab, on whichever device there is. Nothing here skips."""

import shutil

import numpy as np
import pytest
from camera_behaviour import *  # noqa: F403
from content_behaviour import *  # noqa: F403
from more_tasks_behaviour import *  # noqa: F403
from scene_behaviour import *  # noqa: F403
from signal_behaviour import *  # noqa: F403
from support import (
    EXAMPLE,
    UNILLUSTRATED,
    Scenes,
    command,
    copy_checkpoints,
    make_workspace,
    play,
    set_params,
    trial_sheet,
)
from task_behaviour import *  # noqa: F403
from task_behaviour import EXPERT

from simgate.tasks.ur3.expert import Expert

pytestmark = pytest.mark.isaac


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
    assert gymnasium.spec("Simgate-UR3-PickPlace-v0").entry_point == "isaaclab.envs:ManagerBasedRLEnv"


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


def test_the_flow_gives_a_ship_and_a_hold(tmp_path, prefect_url):
    root = make_workspace(tmp_path / "workspace").root
    copy_checkpoints(root, "robust", "fast")
    shutil.copy(EXAMPLE / "scenarios" / "slow-network.yaml", root / "scenarios")
    set_params(root, suite__episodes=64, gate__probes__episodes=12, **UNILLUSTRATED)
    for name in ("robust", "fast"):
        (root / "inbox" / f"{name}.csv").write_text(trial_sheet(name, 60))
    shipped, held = (
        command(root, "run", "--engine", "isaaclab", "--candidate", name, PREFECT_API_URL=prefect_url)
        for name in ("robust", "fast")
    )
    assert (shipped.status, shipped["engine"], shipped.check("success/slow-network")["status"]) == (
        0,
        "isaaclab",
        "pass",
    )
    probes = {check["name"]: check for check in shipped["checks"] if check["name"].startswith("probe/")}
    assert len(probes) == 6 and probes["probe/engine"]["reason"].startswith("On mujoco, 12 of 12")
    assert 0 < probes["probe/penetration"]["numbers"]["most"] < 0.01 < probes["probe/speed"]["numbers"]["most"]
    assert (root / ".simgate" / "logs" / "rollout.log").read_text().count("built a scene for 64") == 2
    assert (held.status, held.check("violations/slow-network")["status"]) == (10, "hold")
