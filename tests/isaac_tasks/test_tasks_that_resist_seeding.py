"""Where a task's own code does not let an episode follow from its seed alone, whole waves are paired."""

from contextlib import closing

import numpy as np
import pytest

from simgate.engines.catalogue import open_env
from simgate.errors import InputError
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.scenarios.draws import draw_episode
from tests.support.episodes import Scripted, steady
from tests.support.isaac_tasks import balancer_source

pytestmark = pytest.mark.isaac

# Like Isaac Lab's Factory tasks, this one resets all its environments at once, whatever `env_ids` says.
ALL_AT_ONCE = """
    import numpy as np
    import torch
    from balancer import *
    from isaaclab.envs import DirectRLEnv, DirectRLEnvCfg

    @configclass
    class Task(DirectRLEnvCfg):
        scene = Scene(num_envs=2, env_spacing=7.0)
        sim = Balancer().sim
        decimation = 2
        episode_length_s = 0.3
        action_space = 1
        observation_space = 5
        state_space = 0
        habit = ""

    class Env(DirectRLEnv):
        def __init__(self, cfg, **options):
            super().__init__(cfg, **options)
            self.noise = torch.zeros(self.num_envs, 2)
            self.joints = torch.zeros(self.num_envs, 2)

        def _reset_idx(self, env_ids):
            super()._reset_idx(env_ids)
            mdp.reset_joints_by_offset(self, env_ids, (-0.1, 0.1), (0, 0))
            self.noise[:] = torch.randn(len(env_ids), 2)
            if self.cfg.habit == "settles":
                self.noise[:, 1] = torch.tensor(np.random.rand(len(env_ids)))
                self.scene.write_data_to_sim()
                self.sim.step(render=False)

        def _reset_envs_from_buffer(self):
            self.episode_length_buf[self.reset_buf] = 0
            self.noise[self.reset_buf] = 0

        def step(self, actions):
            result = super().step(actions)
            if self.cfg.habit == "resets itself":
                Env._reset_envs_from_buffer(self)
            return result

        def _pre_physics_step(self, actions):
            self.actions = actions

        def _apply_action(self):
            pass

        def _get_observations(self):
            self.joints[:] = self.scene["robot"].data.joint_pos.torch
            if self.cfg.habit == "shakes":
                self.noise[:, 1] = torch.rand(self.num_envs)
            return {"policy": {"arm": {"joints": self.joints}, "noise": self.noise}, "critic": self.joints}

        def _get_rewards(self):
            return torch.zeros(self.num_envs)

        def _get_dones(self):
            # Some episodes end early, so that their slots would be reset while the others run.
            ends_early = (self.noise[:, 0] > 0) & (self.episode_length_buf > 4)
            return ends_early, self.episode_length_buf >= self.max_episode_length
"""


@pytest.fixture
def open_task(tmp_path, monkeypatch, isaac_scenes):
    isaac_scenes.close()

    def call(code, size, **keys):
        return closing(open_env(balancer_source(tmp_path, monkeypatch, code, **keys), "isaaclab", size))

    return call


def run_two_checkpoints(envs, seeds):
    """Return each checkpoint's traces, in the order of the seeds."""
    queue = [
        QueuedEpisode(policy * len(seeds) + index, policy, draw_episode([], seed))
        for policy in range(2)
        for index, seed in enumerate(seeds)
    ]
    results = dict(run_episodes(envs, [Scripted(steady(0.0)), Scripted(steady(1.0))], queue, recording="signals"))
    traces = [results[index].trace for index in range(len(queue))]
    return traces[: len(seeds)], traces[len(seeds) :]


def test_a_task_that_resets_all_at_once_gives_each_episode_its_own_noise_and_keeps_it(open_task):
    with open_task(ALL_AT_ONCE, 8, env_class="Env") as envs:
        assert envs.spec.observations == {"arm.joints": 2, "noise": 2}
        assert not envs.pairs_waves
        candidate, baseline = run_two_checkpoints(envs, range(6))
    assert len({len(trace["noise"]) for trace in candidate}) == 2
    assert len({trace["noise"][0, 0] for trace in candidate}) == 6
    for trace, paired_trace in zip(candidate, baseline, strict=True):
        assert (trace["noise"] == paired_trace["noise"][0]).all()
        assert np.ptp(trace["arm.joints"][:, 1]) > 0  # The task writes each tick into the same tensor.


@pytest.mark.parametrize(
    ("habit", "reason"),
    [("settles", "its reset steps the physics"), ("shakes", "it draws random numbers in its steps")],
)
def test_checkpoints_get_the_same_draws_wave_against_wave_and_a_note_says_why(open_task, habit, reason):
    with open_task(ALL_AT_ONCE, 4, env_class="Env", set={"habit": habit}, groups=["policy.arm", "policy"]) as envs:
        assert list(envs.spec.observations) == ["joints", "arm.joints", "noise"]
        assert envs.pairs_waves
        assert reason in envs.notes[-1] and "wave against wave" in envs.notes[-1]
        candidate, baseline = run_two_checkpoints(envs, range(6))
    assert len({trace["noise"][-1, 1] for trace in candidate}) == 6
    for trace, paired_trace in zip(candidate, baseline, strict=True):
        assert np.array_equal(trace["noise"], paired_trace["noise"])


def test_a_task_that_resets_itself_behind_our_back_is_refused(open_task):
    with pytest.raises(InputError, match="resets its environments in its own step"):
        open_task(ALL_AT_ONCE, 2, env_class="Env", set={"habit": "resets itself"})


HEAVIER = """
    import numpy as np
    import torch
    from balancer import *

    def add_mass(env, env_ids):
        masses = env.scene["robot"].data.body_mass.torch
        env.scene["robot"].set_masses_index(masses=masses + torch.rand_like(masses))

    def set_mass_with_numpy(env, env_ids):
        masses = env.scene["robot"].data.body_mass.torch
        env.scene["robot"].set_masses_index(masses=torch.tensor(np.random.uniform(1, 2, masses.shape)).float())

    @configclass
    class Task(Balancer):
        def __post_init__(self):
            super().__post_init__()
            self.events.with_numpy = EventTermCfg(func=set_mass_with_numpy, mode="startup")
            self.events.heavier = EventTermCfg(func=add_mass, mode="startup")
"""


def test_a_start_up_event_that_has_no_midpoint_pairs_waves_and_interleaved_history_stays_whole(open_task):
    history = {"observations.policy.history_length": 3, "observations.policy.history_order": "time"}
    with open_task(HEAVIER, 2, set=history) as envs:
        assert envs.pairs_waves
        assert "its event with_numpy gives each environment a draw of its own" in envs.notes[-1]
        assert (envs.spec.observations, envs.spec.histories) == ({"policy": 15}, {"policy": 3})


def test_a_kept_start_up_event_that_builds_on_its_last_draw_is_refused(open_task):
    with pytest.raises(InputError, match="keep_events: heavier adds to its last draw"):
        open_task(HEAVIER, 2, keep_events=["heavier"])


def test_the_scene_grows_to_have_a_slot_for_each_variant(open_task):
    code = """
        from balancer import *
        from isaaclab.assets import RigidObjectCfg

        @configclass
        class Task(Balancer):
            def __post_init__(self):
                super().__post_init__()
                solid = {"rigid_props": sim.UsdPhysicsRigidBodyCfg(), "collision_props": sim.UsdPhysicsCollisionCfg()}
                balls = [sim.SphereCfg(radius=0.01 * size, **solid) for size in range(1, 6)]
                spawn = sim.MultiAssetSpawnerCfg(assets_cfg=balls)
                self.scene.ball = RigidObjectCfg(prim_path="{ENV_REGEX_NS}/Ball", spawn=spawn)
    """
    with open_task(code, 2) as envs:
        assert envs.slot_variants.tolist() == [0, 1, 2, 3, 4]
        assert np.bincount(envs.variants_of(range(5000))) == pytest.approx([1000] * 5, abs=100)


@pytest.mark.parametrize(("no_rotation", "as_read"), [((0, 0, 0, 1), [4, 1, 2, 3]), ((1, 0, 0, 0), [1, 2, 3, 4])])
def test_quaternions_are_read_in_the_order_of_the_installed_release(monkeypatch, no_rotation, as_read):
    import torch
    from isaaclab import assets

    from simgate.isaac_tasks.registered.signals import as_wxyz  # noqa: TID251

    assert assets.AssetBaseCfg.InitialStateCfg().rot == (0, 0, 0, 1)
    state_class = type("InitialStateCfg", (), {"rot": no_rotation})  # Isaac Lab 2 cannot be installed beside 3.
    monkeypatch.setattr(assets, "AssetBaseCfg", type("AssetBaseCfg", (), {"InitialStateCfg": state_class}))
    assert as_wxyz(torch.tensor([[1, 2, 3, 4]])).tolist() == [as_read]
