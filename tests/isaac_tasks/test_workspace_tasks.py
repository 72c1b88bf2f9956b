"""A team's Isaac Lab tasks and the stock ones run on real Isaac Lab, and no test here skips."""

import shutil
import sys
from contextlib import closing

import numpy as np
import pytest

from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.system.devices import ALL_SLOTS
from tests.support.commands import command
from tests.support.episodes import own_envs, play, record, steady
from tests.support.manual_pages import decision_in, follow
from tests.support.paths import PROJECT
from tests.support.workspaces import write_files

pytestmark = pytest.mark.isaac
BALANCE = PROJECT / "examples" / "isaac" / "tasks" / "balance"


@pytest.fixture(autouse=True)
def no_shared_scene(isaac_scenes):
    """Close the shared scene, because these tests open their own and Isaac Lab can have only one."""
    isaac_scenes.close()


@pytest.fixture
def folder(workspace):
    return shutil.copytree(BALANCE, workspace.root / "tasks" / "balance")


def test_the_page_gives_a_ship_and_a_hold_and_mass_and_latency_each_change_the_result(tmp_path, prefect_url):
    assert "simgate" not in (BALANCE / "balancer.py").read_text().split('"""', 2)[2]
    assert len((BALANCE / "task.yaml").read_text().splitlines()) <= 30
    follow("own-isaac-lab.md", tmp_path, PREFECT_API_URL=prefect_url)
    verdict, checks = decision_in(root := tmp_path / "balance")
    assert (verdict, checks["violations/nominal"], checks["violations/late"]) == ("hold", "pass", "hold")
    assert [checks[f"probe/{name}"] for name in ("timestep", "noise", "speed")] == ["pass"] * 3
    assert len(list((root / "decisions").iterdir())) == 2
    assert "<video" in (root / "results" / "report.html").read_text()
    harsher = {
        "heavy": {"payload": {"target": "cart", "mass_kg": 8.0}},
        "very-late": {"command_latency": {"seconds": 0.2}},
    }
    write_files(root, {f"scenarios/{k}.yaml": {"id": k, "task": "balance", "faults": v} for k, v in harsher.items()})
    ran = command(root, "rollout", "--checkpoint", "steady", "--episodes", 16)
    successes = {one["id"]: one["success"]["events"] for one in ran["scenarios"]}
    assert (ran["errors"], successes["nominal"]) == (0, 16) and successes["heavy"] + successes["very-late"] <= 4


HABITS = """
    import gymnasium
    from balancer import *
    from isaaclab.assets import AssetBaseCfg, RigidObjectCfg

    def block(size, **more):
        return sim.CuboidCfg(size=size, collision_props=sim.UsdPhysicsCollisionCfg(), **more)

    @configclass
    class Commands:
        goal = mdp.UniformVelocityCommandCfg(
            asset_name="robot",
            resampling_time_range=(0.1, 0.2),
            ranges=mdp.UniformVelocityCommandCfg.Ranges(lin_vel_x=(-1, 1), lin_vel_y=(-1, 1), ang_vel_z=(-1, 1)),
        )

    @configclass
    class Habits(Balancer):
        commands = Commands()

        def __post_init__(self):
            super().__post_init__()
            self.scene.robot.actuators = {
                "servo": ImplicitActuatorCfg(
                    joint_names_expr=["slider_to_cart"], joint_effort_limit=40, stiffness=20, damping=1
                ),
                "free": ImplicitActuatorCfg(joint_names_expr=["cart_to_pole"], stiffness=0, damping=0),
            }
            self.scene.table = AssetBaseCfg(prim_path="{ENV_REGEX_NS}/Table", spawn=block((2, 2, 0.2)))
            self.scene.cube = RigidObjectCfg(
                prim_path="{ENV_REGEX_NS}/Cube",
                spawn=block((0.3, 0.3, 0.1), rigid_props=sim.UsdPhysicsRigidBodyCfg(), mass_props=sim.MassCfg(mass=1)),
                init_state=RigidObjectCfg.InitialStateCfg(pos=(0, 0, 0.15)),
            )
            self.actions.force = mdp.JointPositionActionCfg(asset_name="robot", joint_names=["slider_to_cart"])
            seen = self.observations.policy
            seen.goal = ObservationTermCfg(func=mdp.generated_commands, params={"command_name": "goal"})
            seen.cube = ObservationTermCfg(func=mdp.root_pos_w, params={"asset_cfg": SceneEntityCfg("cube")})
            self.events.tidy = EventTermCfg(
                func=mdp.reset_root_state_uniform,
                mode="reset",
                params={"asset_cfg": SceneEntityCfg("cube"), "pose_range": {}, "velocity_range": {}},
            )
            self.events.shake = EventTermCfg(
                func=mdp.reset_joints_by_offset,
                mode="interval",
                interval_range_s=(0.05, 0.1),
                params={"position_range": (-0.1, 0.1), "velocity_range": (0, 0)},
            )

    gymnasium.register(
        "Habits-v0", "isaaclab.envs:ManagerBasedRLEnv", disable_env_checker=True, kwargs={"env_cfg_entry_point": Habits}
    )
"""


def test_isaac_labs_habits_do_not_reach_an_episode_and_each_physical_fault_does(folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "balancer", raising=False)
    binding = {"kind": "isaaclab", "id": "Habits-v0", "import": "habits", "success": "alive", "violation": "fell"}
    binding["metrics"] = {"lean": {"signal": "joint_pos.1", "reduce": "last", "range": [-1, 1], "better": "lower"}}
    write_files(
        folder, {"habits.py": HABITS, "task.yaml": binding | {"objects": {"cart": "robot/cart", "box": "cube"}}}
    )
    rough, slippery = ({"friction": {"target": "box", "coefficient": value}} for value in (1.0, 0.1))
    with closing(own_envs("balance", faults=rough)) as envs:
        assert all(name in " ".join(envs.notes) for name in ("noise on its observations", "pole_mass", "shake"))
        assert (envs.spec.actions.mode, envs.spec.echo) == ("absolute", "last_action")

        # Ten episodes in four slots. Each pole falls at its own time, and is read before Isaac Lab would reset it.
        fallen = play(envs, steady(0.0), rough, count=10, detail="all")
        assert [(one.success, one.task_violations) for one in fallen] == [(False, 1)] * 10
        assert len({one.duration_s for one in fallen}) > 3
        assert [one.metrics["lean"] for one in fallen] == [one.trace["true.joint_pos"][-1, 1] for one in fallen]
        assert all(0.55 < abs(one.trace["joint_pos"][-1, 1]) < 0.7 for one in fallen)

        def run(faults=None, count=2):
            return record(envs, steady(0.3), rough | (faults or {}), 0.3, count=count)

        plain, beside = (
            run(count=6),
            play(envs, steady(0.3), rough, count=3, detail="all", same_seeds=True, time_limit_s=0.3),
        )
        for name in ("joint_pos", "goal"):
            assert plain[name][:, 2] == pytest.approx(beside[2].trace[name], abs=1e-5)
            assert np.ptp(plain[name][0], axis=0).min() > 0.05
        assert len(np.unique(plain["goal"][:, 0, 0])) > 1

        def moved(trace, name="joint_pos"):
            return np.abs(trace[name][-1, :2, 0] - trace[name][0, :2, 0])

        for fault in (
            {"payload": {"target": "cart", "mass_kg": 5.0}},
            {"added_mass": {"target": "cart", "mass_kg": 4.5}},
            {"weak_gain": {"target": "servo", "share": 0.2}},
            {"actuator_saturation": {"target": "servo", "effort_share": 0.02}},
            {"command_latency": {"seconds": 0.2}},
        ):
            assert (moved(spoiled := run(fault)) < 0.5 * moved(plain)).all(), fault
        assert spoiled["last_action"][1:] == pytest.approx(0.3)
        push = {"push": {"target": "box", "force_n": 3.0, "heading_rad": 0.0}}
        slid = (3 - 0.1 * 9.81) * 0.28**2 / 2
        assert moved(run(push), "cube").max() < 0.01 and moved(run(push | slippery), "cube") == pytest.approx(
            [slid] * 2, rel=0.25
        )
        again = run()
        now = envs.read(ALL_SLOTS)
        poses, _ = now.physics()
        assert poses["cube"].numpy() == pytest.approx(np.c_[now.observations["cube"], [[1, 0, 0, 0]] * 4], abs=0.01)
        assert not envs.pairs_waves
        assert all(again[name] == pytest.approx(plain[name][:, :2], abs=1e-4) for name in ("joint_pos", "cube"))


@pytest.mark.parametrize(
    ("task", "robot", "terms"),
    [("Isaac-Cartpole", "robot", {}), ("Isaac-Cartpole-Direct", "cartpole", {"joint_pos_rel": 2, "joint_vel_rel": 2})],
)
def test_a_stock_task_runs_on_a_local_asset(folder, task, robot, terms):
    local = {"scene.ground": None, f"scene.{robot}.spawn.usd_path": "{folder}/balancer.usda"}
    binding = {"kind": "isaaclab", "id": task, "robot": robot, "set": local, "objects": {"cart": f"{robot}/cart"}}
    rules = {"success": ["alive", {"signal": "joint_pos_rel.1", "within": 0.2}], "violation": "terminated"}
    write_files(folder, {"task.yaml": binding | rules | {"observations": terms, "time_limit_s": 3}})

    def balance(seen):
        return seen["joint_pos_rel"] @ [[0.05], [1.2]] + seen["joint_vel_rel"] @ [[0.18], [0.3]]

    with closing(own_envs("balance", 8)) as envs:
        heavy = {"payload": {"target": "cart", "mass_kg": 20.0}}
        cases = ((balance, {}), (steady(0.0), {}), (balance, heavy), (steady(1.0), {}))
        good, idle, loaded, wild = (play(envs, policy, faults, same_seeds=True) for policy, faults in cases)
    # From the steepest starts, the rail is too short for this controller.
    assert sum(one.success for one in good) >= 6 and sum(one.success for one in idle + loaded + wild) <= 2
    assert all(one.task_violations == 1 and one.duration_s < 1 for one in wild)


@pytest.mark.parametrize("memory", [None, "lstm", "gru"])
@pytest.mark.parametrize("export", ["policy.onnx", "policy.pt"])
def test_what_rsl_rl_exports_acts_as_its_model_does(workspace, simgate, tmp_path, memory, export):
    import torch
    from rsl_rl.models import MLPModel, RNNModel
    from rsl_rl.runners import OnPolicyRunner
    from tensordict import TensorDict

    torch.manual_seed(0)
    seen = torch.randn(4, 3, 6)
    shape = (TensorDict({"policy": seen[0]}, [3]), {"actor": ["policy"]}, "actor", 5, [16])
    model = (RNNModel(*shape, rnn_type=memory, rnn_hidden_dim=8) if memory else MLPModel(*shape)).eval()
    runner = OnPolicyRunner.__new__(OnPolicyRunner)
    runner.alg = type("Trained", (), {"get_policy": lambda: model})
    (runner.export_policy_to_jit if export.endswith(".pt") else runner.export_policy_to_onnx)(str(tmp_path / "out"))
    options = ("--name", "p", "--task", "ur3-pick-place", "--observations", "part_pos,tool_pos")
    added = simgate("checkpoints", "add", tmp_path / "out" / export, *options)
    policy = load_policy(read_checkpoint(workspace.root / added["folder"], workspace).policy_spec(workspace))
    slots = np.array([5, 0, 2])
    for slot in slots.tolist():
        policy.reset(slot, slot)
    for tick, values in enumerate(seen):
        if tick == 2:
            policy.reset(0, 9)
            model.reset(torch.tensor([0, 1, 0]))
        with torch.no_grad():
            expected = model(TensorDict({"policy": values}, [3])).numpy()
        found = policy.act(slots, {"part_pos": values[:, :3].numpy(), "tool_pos": values[:, 3:].numpy()})
        assert found == pytest.approx(expected, abs=1e-5)
