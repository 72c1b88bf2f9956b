"""A task that starts its training with no gravity runs with all of it, and its description says how."""

import shutil
import sys
from contextlib import closing

import pytest

from simgate.rollout.runtime import find_runtimes
from tests.support.episodes import own_envs, play, steady
from tests.support.paths import PROJECT
from tests.support.workspaces import write_files

pytestmark = pytest.mark.isaac

WEIGHTLESS = """
    import gymnasium
    from balancer import *
    from isaaclab.managers import CurriculumTermCfg

    def full_gravity_later(env, env_ids, old_value):
        is_late = env.common_step_counter > 100_000
        return ([0.0, 0.0, -9.81], [0.0, 0.0, -9.81]) if is_late else mdp.modify_term_cfg.NO_CHANGE

    def rail_levels(env, env_ids):
        return 0.0

    @configclass
    class Curriculum:
        gravity = CurriculumTermCfg(
            func=mdp.modify_term_cfg,
            params={"address": "events.gravity.params.gravity_distribution_params", "modify_fn": full_gravity_later},
        )
        rail = CurriculumTermCfg(func=rail_levels)

    @configclass
    class Weightless(Balancer):
        curriculum = Curriculum()

        def __post_init__(self):
            super().__post_init__()
            self.events.gravity = EventTermCfg(
                func=mdp.randomize_physics_scene_gravity,
                mode="reset",
                params={"gravity_distribution_params": ([0.0] * 3, [0.0] * 3), "operation": "abs"},
            )

    gymnasium.register(
        "Weightless-v0",
        "isaaclab.envs:ManagerBasedRLEnv",
        disable_env_checker=True,
        kwargs={"env_cfg_entry_point": Weightless},
    )
"""
BINDING = {"kind": "isaaclab", "id": "Weightless-v0", "import": "weightless", "success": "alive", "violation": "fell"}


@pytest.fixture(autouse=True)
def weightless_task(workspace, isaac_scenes, monkeypatch):
    isaac_scenes.close()  # Isaac Lab can have only one scene.
    monkeypatch.delitem(sys.modules, "balancer", raising=False)
    folder = shutil.copytree(PROJECT / "examples/isaac/tasks/balance", workspace.root / "tasks" / "balance")
    write_files(folder, {"weightless.py": WEIGHTLESS, "task.yaml": BINDING})


def test_a_pole_that_nobody_balances_falls():
    """With no gravity, it would drift for the 3 s by at most 0.45 rad, and a fall is 0.7 rad."""
    with closing(own_envs("balance")) as envs:
        outcomes = play(envs, steady(0.0), {}, count=4)
    assert [outcome.task_violations for outcome in outcomes] == [1] * 4


def test_the_changes_and_the_unknown_term_reach_the_command_and_the_gate(workspace, simgate):
    task = simgate("tasks", "balance")
    changes = {change["path"]: change for change in task["config_changes"]}
    assert changes["events.gravity.params.gravity_distribution_params"] == {
        "path": "events.gravity.params.gravity_distribution_params",
        "trained": [[0, 0, 0], [0, 0, 0]],
        "gated": [[0, 0, -9.81], [0, 0, -9.81]],
        "why": "The end of the task's curriculum",
    }
    assert changes["events.pole_mass"]["gated"] == "at its midpoint"
    assert task["undecided"] == ["rail"]

    runtime = find_runtimes(workspace, ["balance"])["balance"]
    assert runtime.undecided == ("rail",)
    assert [change.path for change in runtime.config_changes] == list(changes)
