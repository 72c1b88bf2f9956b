"""On a team's Isaac Lab task, an episode follows from its seed and not from its slot. All tests share one scene."""

from collections import Counter
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from simgate.engines.catalogue import ENGINES, open_env
from simgate.faults import variants
from simgate.faults.parameters import parameter_values_of
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.rollout.loop.traces import TraceRetention
from simgate.scenarios.draws import draw_episode
from simgate.workspace.settings import GateSettings
from tests.support.episodes import Scripted, play, record, scenario, steady
from tests.support.isaac_tasks import balancer_source
from tests.support.tick_watch import OnDevice, TickWatch

pytestmark = pytest.mark.isaac
SIZE = 256
PERIOD_S = 0.02
BLOCK_MASSES_KG = [1.0, 2.0, 3.0]

VARIED = """
    import numpy as np
    import torch
    from balancer import *
    from isaaclab.assets import RigidObjectCfg
    from isaaclab.terrains import MeshBoxTerrainCfg, TerrainGeneratorCfg, TerrainImporterCfg

    def block(mass_kg):
        return sim.CuboidCfg(
            size=(0.1, 0.1, 0.1), rigid_props=sim.UsdPhysicsRigidBodyCfg(), mass_props=sim.MassCfg(mass=mass_kg),
            collision_props=sim.UsdPhysicsCollisionCfg(),
        )

    def masses(env):
        return torch.cat([env.scene[name].data.body_mass.torch for name in ("block", "robot")], dim=1)

    def draw_with_numpy(env, env_ids):
        env.marks[env_ids, 0] = torch.tensor(np.random.rand(len(env.marks[env_ids])), dtype=torch.float32)

    def draw_until_large(env, env_ids):
        values = torch.zeros(len(env.marks[env_ids]))
        while (values < 0.5).any():
            values[values < 0.5] = torch.rand(int((values < 0.5).sum()))
        env.marks[env_ids, 1] = values

    def draw_late(env, env_ids):
        env.marks[env_ids, 2] = torch.rand(len(env_ids))

    def marks(env):
        if not hasattr(env, "marks"):
            env.marks = torch.zeros(env.num_envs, 3)
        return env.marks

    def clear_marks(env, env_ids):
        env.marks[env_ids] = 0

    def mass_event(body, low, high):
        params = {"mass_distribution_params": (low, high), "operation": "abs"}
        params["asset_cfg"] = SceneEntityCfg("robot", body_names=[body])
        return EventTermCfg(func=mdp.randomize_rigid_body_mass, mode="startup", params=params)

    @configclass
    class Commands:
        goal = mdp.UniformVelocityCommandCfg(
            asset_name="robot",
            resampling_time_range=(0.05, 0.15),
            ranges=mdp.UniformVelocityCommandCfg.Ranges(lin_vel_x=(-1, 1), lin_vel_y=(-1, 1), ang_vel_z=(-1, 1)),
        )

    @configclass
    class Facts(ObservationGroupCfg):
        origin = ObservationTermCfg(func=lambda env: env.scene.env_origins)
        masses = ObservationTermCfg(func=masses)
        marks = ObservationTermCfg(func=marks)
        goal = ObservationTermCfg(func=mdp.generated_commands, params={"command_name": "goal"})

    @configclass
    class Task(Balancer):
        commands = Commands()

        def __post_init__(self):
            super().__post_init__()
            kinds = {"box": MeshBoxTerrainCfg(box_height_range=(0.02, 0.1))}
            tiles = TerrainGeneratorCfg(size=(8, 8), num_rows=3, num_cols=4, curriculum=True, sub_terrains=kinds)
            self.scene.terrain = TerrainImporterCfg(prim_path="/World/ground", terrain_generator=tiles)
            self.scene.terrain.visual_material = None
            self.scene.block = RigidObjectCfg(
                prim_path="{ENV_REGEX_NS}/Block",
                spawn=sim.MultiAssetSpawnerCfg(assets_cfg=[block(1.0), block(2.0), block(3.0)]),
                init_state=RigidObjectCfg.InitialStateCfg(pos=(0, 0, 90)),
            )
            doubled = ObservationTermCfg(func=mdp.last_action, scale=2.0, params={"action_name": "force"})
            self.observations.policy.doubled = doubled
            self.observations.facts = Facts(concatenate_terms=False)
            self.events.pole_mass = mass_event("pole", 0.2, 0.6)
            self.events.cart_mass = mass_event("cart", 1.0, 2.0)
            self.events.grip = EventTermCfg(
                func=mdp.randomize_rigid_body_material,
                mode="startup",
                params={
                    "asset_cfg": SceneEntityCfg("block"), "static_friction_range": (0.3, 0.3),
                    "dynamic_friction_range": (0.3, 0.3), "restitution_range": (0, 0), "num_buckets": 4,
                },
            )
            self.events.lift_block = EventTermCfg(
                func=mdp.reset_root_state_uniform,
                mode="reset",
                params={"asset_cfg": SceneEntityCfg("block"), "pose_range": {}, "velocity_range": {}},
            )
            self.events.clear = EventTermCfg(func=clear_marks, mode="reset")
            self.events.with_numpy = EventTermCfg(func=draw_with_numpy, mode="reset")
            self.events.until_large = EventTermCfg(func=draw_until_large, mode="reset")
            self.events.now_and_then = EventTermCfg(func=draw_late, mode="interval", interval_range_s=(0.04, 0.1))
"""
BINDING = {
    "groups": ["policy", "facts"],
    "set": {"observations.policy.history_length": 5},
    "keep_events": ["cart_mass", "now_and_then"],
    "objects": {"cart": "robot/cart"},
    "parameters": {
        "sideways": {"default": 0.25, "range": [-1, 1], "set": "commands.goal.ranges.lin_vel_y"},
        "start": {"default": 0.0, "range": [-1, 1], "set": "events.start.params.velocity_range"},
    },
    "metrics": {"lean": {"signal": "joint_pos.1", "reduce": "last", "range": [-1, 1], "better": "lower"}},
}


@pytest.fixture(scope="module")
def envs(tmp_path_factory, isaac_scenes):
    isaac_scenes.close()
    with pytest.MonkeyPatch.context() as patch:
        source = balancer_source(tmp_path_factory.mktemp("varied"), patch, VARIED, **BINDING)
        with closing(open_env(source, "isaaclab", SIZE)) as opened:
            yield opened


def run_seeds(envs, seeds, faults=None, policies=(0,)):
    """Run an episode of 0.2 s for each seed and policy, and return the outcomes in that order."""
    fault_specs = scenario(faults, task=envs.spec).fault_specs
    pairs = [(policy, seed) for policy in policies for seed in seeds]
    queue = [
        QueuedEpisode(index, policy, draw_episode(fault_specs, seed, 0.2)) for index, (policy, seed) in enumerate(pairs)
    ]
    results = dict(run_episodes(envs, [Scripted(steady(0.1)), Scripted(steady(-0.1))], queue, recording="all"))
    return [results[index] for index in range(len(queue))]


def test_a_seed_gives_the_same_episode_alone_and_in_any_wave(envs):
    assert not envs.pairs_waves, envs.notes
    assert not envs.undecided
    among_many = run_seeds(envs, range(1000, 1200))
    for seeds in ([1199], [1150, 1003, 1077]):
        for seed, outcome in zip(seeds, run_seeds(envs, seeds), strict=True):
            expected = among_many[seed - 1000]
            assert outcome.scene == expected.scene
            for name in envs.spec.observations:
                assert outcome.trace[name] == pytest.approx(expected.trace[name], abs=1e-5), name

    marks = np.array([outcome.trace["marks"] for outcome in among_many])
    assert len(np.unique(marks[:, 0, 0])) == 200
    assert 0.5 <= marks[:, 0, 1].min() < 0.55
    assert not marks[:, 0, 2].any() and marks[:, -1, 2].all()
    assert all(len(np.unique(outcome.trace["goal"][:, 0])) > 1 for outcome in among_many)


def test_a_seed_draws_what_it_drew_at_this_version_of_the_engine(envs):
    """Stored episodes are used again for as long as the version stays, so raise it if these numbers must change."""
    [outcome] = run_seeds(envs, [7])
    last_tick = [*outcome.trace["joint_pos"][-1, -2:], *outcome.trace["goal"][-1], *outcome.trace["marks"][-1]]
    drawn = [round(float(value), 4) for value in (*outcome.scene.values(), *last_tick)]
    on_record = {2: [2.0, 0.0, 0.0, 1.4814, 0.0104, -0.1074, 0.1096, -0.0662, 0.25, -0.1475, 0.9818, 0.9481, 0.3415]}
    assert drawn == pytest.approx(on_record[ENGINES["isaaclab"].version.number], abs=2e-4)


def test_only_the_events_that_cannot_be_drawn_in_bulk_run_for_one_environment_at_a_time(envs, monkeypatch):
    counted = {}
    for name in ("start", "lift_block", "cart_mass", "with_numpy", "until_large"):
        term = envs.env.event_manager.get_term_cfg(name)
        counted[name] = Mock(wraps=term.func)
        monkeypatch.setattr(term, "func", counted[name])
    envs.reset(np.arange(1), [draw_episode([], 1)])
    calls = {name: function.call_count for name, function in counted.items()}
    assert calls == {"start": 1, "lift_block": 1, "cart_mass": 1, "with_numpy": SIZE, "until_large": SIZE}


def test_both_checkpoints_get_a_seeds_terrain_and_variant_and_the_outcome_records_them(envs):
    outcomes = run_seeds(envs, range(100), policies=(0, 1))
    assert [outcome.scene for outcome in outcomes[:100]] == [outcome.scene for outcome in outcomes[100:]]
    assert len({(outcome.scene["terrain_row"], outcome.scene["terrain_column"]) for outcome in outcomes}) == 12
    assert min(Counter(outcome.scene["variant"] for outcome in outcomes[:100]).values()) > 20

    tile_origins = envs.env.scene.terrain.terrain_origins.numpy()
    for outcome in outcomes:
        row, column, variant = (int(outcome.scene[name]) for name in ("terrain_row", "terrain_column", "variant"))
        assert outcome.trace["origin"][0] == pytest.approx(tile_origins[row, column])
        assert outcome.trace["masses"][0, 0] == pytest.approx(BLOCK_MASSES_KG[variant])


def test_a_start_up_event_runs_at_its_midpoint_or_if_it_is_kept_is_drawn_for_each_episode(envs):
    from simgate.isaac_tasks.solver import shape_values  # noqa: TID251

    outcomes = run_seeds(envs, range(50))
    masses_kg = np.array([outcome.trace["masses"][0, 1:] for outcome in outcomes])
    by_body = dict(zip(envs.env.scene["robot"].body_names, masses_kg.T, strict=True))
    assert by_body["pole"] == pytest.approx(0.4)
    assert 1 <= by_body["cart"].min() < 1.1 and 1.9 < by_body["cart"].max() <= 2
    assert [outcome.scene["cart_mass.body_mass"] for outcome in outcomes] == pytest.approx(by_body["cart"])
    assert shape_values(envs.env, envs.env.scene["block"], "shape_material_mu").numpy() == pytest.approx(0.3)
    assert "these start-up events run at their midpoint: pole_mass, grip" in envs.notes
    assert "these start-up events are drawn for each episode: cart_mass" in envs.notes

    loaded = run_seeds(envs, range(50), {"added_mass": {"target": "cart", "mass_kg": 3.0}})
    for with_fault, plain, again in zip(loaded, outcomes, run_seeds(envs, range(50)), strict=True):
        assert with_fault.trace["masses"][0].sum() == pytest.approx(plain.trace["masses"][0].sum() + 3)
        assert again.trace["masses"] == pytest.approx(plain.trace["masses"])


def test_each_episode_keeps_its_own_parameter_when_its_command_is_drawn_again(envs):
    fault_specs = scenario(
        task=envs.spec, parameters={name: {"choice": [-0.5, 0.5]} for name in envs.spec.parameters}
    ).fault_specs
    draws = [draw_episode(fault_specs if seed % 4 else [], seed, 0.3) for seed in range(16)]
    queue = [QueuedEpisode(index, 0, draw) for index, draw in enumerate(draws)]
    expected = [parameter_values_of(draw, envs.spec.parameters) for draw in draws]
    assert len({tuple(values.values()) for values in expected}) == 5
    for index, outcome in run_episodes(envs, [Scripted(steady(0.0))], queue, recording="all"):
        assert set(outcome.trace["goal"][:, 1]) == {expected[index]["sideways"]}
        assert set(outcome.trace["joint_vel"][0]) == {expected[index]["start"]}


def test_a_groups_history_shows_the_actions_that_were_sent_and_a_fault_acts_once_on_each_reading(envs):
    assert envs.spec.histories == dict.fromkeys(["joint_pos", "joint_vel", "last_action", "doubled"], 5)
    assert not envs.spec.echo

    def counting_up(observations):
        return observations["last_action"][:, -1:] + 0.0625

    faults = {"command_latency": {"seconds": 0.06}, "sensor_noise": {"target": "joint_pos", "std": 0.01}}
    trace = record(envs, counting_up, faults, 0.2, count=2)
    assert trace["last_action"][7, 0] / 0.0625 == pytest.approx([3, 4, 5, 6, 7])
    assert trace["doubled"] == pytest.approx(2 * trace["last_action"])
    assert trace["@applied"][7, 0] / 0.0625 == pytest.approx([5])

    [outcome] = play(envs, steady(0.5), count=1, detail="all", time_limit_s=0.2)
    assert outcome.metrics["lean"] == outcome.trace["true.joint_pos"][-1, -1] != outcome.trace["true.joint_pos"][-1, 1]

    noise = (trace["joint_pos"] - trace["true.joint_pos"][:-1]).reshape(10, 2, 5, 2)
    assert noise[1:, :, :-1] == pytest.approx(noise[:-1, :, 1:], abs=1e-6)
    assert noise[:, :, -1].std() == pytest.approx(0.01, rel=0.4)


def busy_wave(envs):
    """Return episodes of two policies that end at different ticks, with faults, and with both probes among them."""
    faults = {
        "command_latency": {"seconds": {"uniform": [0.0, 0.1]}},
        "sensor_noise": {"target": "joint_pos", "std": 0.01},
        "sensor_dropout": {"target": "joint_vel", "share": 0.3, "seconds": 0.04, "onset_s": 0.04},
        "added_mass": {"target": "cart", "mass_kg": 0.5},
    }
    fault_specs = scenario(faults, task=envs.spec, parameters={"sideways": {"uniform": [-1, 1]}}).fault_specs
    queue = []
    for seed in range(SIZE * 3 // 4):
        draw = draw_episode(fault_specs, seed, PERIOD_S * (5 + seed % 3 * 10))
        queue.append(
            QueuedEpisode(seed, seed % 2, replace(draw, variant=["", variants.PLAIN, variants.NOISE][seed % 3]))
        )
    return queue


def test_a_tick_has_no_loop_over_environments_and_no_copy_to_the_host(envs):
    policies = [OnDevice(lambda observations, gain=gain: gain + observations["joint_pos"][:, -1:]) for gain in (0, 1)]
    watch = TickWatch()
    outcomes = watch.run(
        envs, policies, busy_wave(envs), recording=TraceRetention(GateSettings().violation_limits, 0.1)
    )
    assert watch.ticks == 25
    assert watch.loops(SIZE) == {}
    assert watch.host_copies == {}
    assert {outcome.task_violations for outcome in outcomes.values()} == {0, 1}
    assert sum(outcome.top_speed_m_s is not None for outcome in outcomes.values()) == SIZE // 4


def test_the_watch_sees_the_loop_and_the_copies_of_a_python_policy(envs):
    from simgate.policies.base import PolicySpec
    from simgate.policies.python_policy import wrap_as_policy

    spec = PolicySpec("python", "", "", {"joint_pos": 10}, 1)
    queue = [QueuedEpisode(seed, 0, draw_episode([], seed, 0.1)) for seed in range(SIZE // 2)]
    watch = TickWatch()
    watch.run(envs, [wrap_as_policy(lambda observations: [0.0], spec)], queue)
    assert watch.loops(SIZE)
    assert watch.host_copies
