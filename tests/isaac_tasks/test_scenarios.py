"""A team's own Isaac Lab task trains on scenarios, and stays the task that it was."""

import sys
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from simgate.errors import InputError
from simgate.rollout.loop.safety import CellRules
from simgate.rollout.randomisation import Randomisation
from tests.support.isaac_training import copy_balancer, episode, write_randomisation
from tests.support.tick_watch import TickWatch

pytestmark = pytest.mark.isaac

SLOTS = 96
RANDOMISED = "Simgate-Randomised-v0"
BINDING = {
    "id": "Busy-v0",
    "import": "busy",
    "objects": {"cart": "robot/cart", "pole": "robot/pole"},
    "time_limit_s": 3,
    "parameters": {
        "speed_m_s": {"default": 0.5, "range": [0, 9], "set": "commands.goal.ranges.lin_vel_x"},
        "start": {"default": 0.0, "range": [-1, 1], "set": "events.start.params.position_range"},
    },
}
DRAWS = {
    "nominal": episode(),
    "late": episode(("command_latency", "action", {"seconds": 0.06})),
    "loaded": episode(("added_mass", "cart", {"mass_kg": 5.0}), ("added_mass", "pole", {"mass_kg": 1.0})),
    "dropped-on": episode(("payload", "pole", {"mass_kg": 3.0, "onset_s": 0.06, "duration_s": 0.08})),
    "biased": episode(("sensor_bias", "joint_pos", {"size": 0.5, "axis": 1, "onset_s": 0.04})),
    "set": episode(("parameter", "speed_m_s", {"value": 7.0}), ("parameter", "start", {"value": 0.25})),
    "short": episode(("added_mass", "pole", {"mass_kg": 1.0}), time_limit_s=0.1),
    "too-late": episode(("sensor_frozen", "joint_vel", {"onset_s": 2.0}), time_limit_s=2.5),
}


@dataclass
class Run:
    """What a learner met, as arrays of (steps, slots, ...). Those in `before` are from before the step."""

    before: SimpleNamespace
    after: SimpleNamespace

    def of(self, scenario):
        """Return which steps belong to the scenario, having checked that several of its episodes were run."""
        is_selected = self.before.scenario == scenario
        assert (is_selected & (self.before.tick == 0)).sum() >= 2
        return is_selected


def run_learner(env, robot, steps, **readers):
    """Step with random actions in torch's inference mode, as rsl_rl does. `readers` name more to record."""
    import torch

    task = env.unwrapped
    observations, _ = env.reset(seed=3)
    before = []
    after = []
    for actions in np.random.default_rng(0).uniform(-0.1, 0.1, (steps, task.num_envs, 1)).astype(np.float32):
        assert task.obs_buf is observations
        state = {
            "scenario": task.simgate_scenarios.scenario_ids,
            "seed": task.simgate_scenarios.seeds,
            "tick": task.episode_length_buf,
            "mass_kg": robot.data.body_mass.torch,
            "joint_pos": robot.data.joint_pos.torch,
            **observations,
            **{name: read() for name, read in readers.items()},
        }
        before.append({name: np.array(values.tolist()) for name, values in state.items()})
        with torch.inference_mode():
            observations, reward, terminated, truncated, extras = env.step(torch.tensor(actions))
        outcome = {"sent": actions, "reward": reward, "terminated": terminated, "truncated": truncated}
        outcome["final_policy"] = extras.get("final_obs", observations)["policy"]
        after.append({name: np.array(values.tolist()) for name, values in outcome.items()})

    def stacked(rows):
        return SimpleNamespace(**{name: np.stack([row[name] for row in rows]) for name in rows[0]})

    return Run(stacked(before), stacked(after))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, isaac_scenes):
    """Provide the task's folder, close the scene that other modules share, and keep Isaac Lab to local assets."""
    from simgate.isaac_tasks.kernels import skip_gradient_kernels  # noqa: TID251

    skip_gradient_kernels()  # The kernels that the other tests have compiled then serve.
    isaac_scenes.close()
    task_folder = copy_balancer(tmp_path_factory.mktemp("team") / "balance")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISAACSIM_ASSET_ROOT", str(task_folder))
        patch.setenv("SIMGATE_RANDOMISATION", str(write_randomisation(task_folder, BINDING, DRAWS)))
        patch.delitem(sys.modules, "balancer", raising=False)
        patch.setattr(sys, "path", [*sys.path])
        yield task_folder


class TestAManagerBasedTaskUnderSimgatesId:
    @pytest.fixture(scope="class")
    def env(self, folder):
        import gymnasium
        from isaaclab_tasks.utils import parse_env_cfg

        from simgate.isaac_tasks.launch import launched  # noqa: TID251

        config = parse_env_cfg(RANDOMISED, device="cpu", num_envs=SLOTS)
        with launched(config), closing(gymnasium.make(RANDOMISED, cfg=config)) as opened:
            yield opened

    @pytest.fixture(scope="class")
    def run(self, env):
        task = env.unwrapped
        return run_learner(
            env,
            task.scene["robot"],
            steps=50,
            applied=lambda: task.action_manager.action,
            command=lambda: task.command_manager.get_command("goal")[:, 0],
            speed_m_s=lambda: task.simgate_parameters["speed_m_s"],
        )

    def test_episodes_take_the_randomisations_draws_in_turn_with_training_seeds(self, folder, run):
        starts = run.before.tick == 0
        expected = [Randomisation.read(folder).draw_episode(3, number) for number in range(starts.sum())]
        assert run.before.scenario[starts].tolist() == [scenario for scenario, _ in expected]
        assert run.before.seed[starts].tolist() == [draw.seed for _, draw in expected]

    def test_an_episode_is_truncated_at_its_scenarios_limit_or_else_at_the_tasks(self, run):
        last_tick = np.where(run.of("short"), 4, 11)
        assert (run.after.truncated == (run.before.tick == last_tick)).all()
        assert not run.after.terminated.any()

    def test_commands_come_late_only_in_the_late_episodes(self, run):
        sent = run.after.sent[..., 0]
        tick = run.before.tick
        delay_ticks = np.where(run.of("late"), 3, 0)
        expected = np.where(delay_ticks > 0, np.roll(sent, 4, axis=0), np.roll(sent, 1, axis=0))
        assert run.before.applied[..., 0] == pytest.approx(np.where(tick > delay_ticks, expected, 0.0))

    def test_the_policy_and_its_rewards_see_the_actions_that_it_sent(self, run):
        sent = run.after.sent[..., 0]
        previous = np.where(run.before.tick > 0, np.roll(sent, 1, axis=0), 0.0)
        assert run.before.policy[..., -1] == pytest.approx(previous)
        assert run.after.reward == pytest.approx(0.02 * (1 - (sent - previous) ** 2), abs=1e-7)

    def test_a_load_is_added_to_the_tasks_own_draws_and_gone_in_the_next_episode(self, env, run):
        body_names = env.unwrapped.scene["robot"].body_names
        cart_kg = run.before.mass_kg[..., body_names.index("cart")]
        own_cart_kg = cart_kg - 5.0 * run.of("loaded")
        assert 1.0 <= own_cart_kg.min() < 1.05 and 1.15 < own_cart_kg.max() <= 1.2

        # The pole's mass is drawn once, at start-up, so no reset of the task's would put it back.
        pole_kg = run.before.mass_kg[..., body_names.index("pole")]
        own_pole_kg = pole_kg.min(axis=0)
        expected_kg = own_pole_kg + 1.0 * (run.of("loaded") | run.of("short"))
        is_dropped_on = run.of("dropped-on") & (run.before.tick > 3) & (run.before.tick <= 7)
        assert pole_kg == pytest.approx(np.where(is_dropped_on, 3.0, expected_kg), abs=1e-5)
        assert 1.1 < own_pole_kg.max() / own_pole_kg.min() < 1.5

    def test_a_sensor_is_off_from_its_onset_in_each_reading_of_the_history_and_not_for_the_critic(self, run):
        true = run.before.joint_pos
        tick = run.before.tick[..., None]
        newest = true + run.of("biased")[..., None] * (tick >= 2) * [0.0, 0.5]
        oldest = np.where(tick > 0, np.roll(newest, 1, axis=0), newest)
        assert run.before.policy[..., :4] == pytest.approx(np.concatenate([oldest, newest], axis=2), abs=1e-6)
        assert run.before.critic[..., :2] == pytest.approx(true)

    def test_an_episodes_final_observation_has_its_faults(self, run):
        # Isaac Lab computes it without extending the history, so its newest reading is that of the step before.
        ends = run.after.truncated
        error = run.after.final_policy[..., 3] - run.before.joint_pos[..., 1]
        assert error[ends] == pytest.approx(0.5 * run.of("biased")[ends], abs=1e-6)

    def test_the_tasks_own_noise_stays(self, run):
        noise = run.before.policy[..., 4:6] - run.before.critic[..., 2:]
        assert noise.std() == pytest.approx(0.05, rel=0.1)

    def test_parameters_reach_their_episodes_and_the_others_follow_the_curriculum(self, run):
        is_set = run.of("set")
        starts = run.before.tick == 0
        assert (run.before.speed_m_s == np.where(is_set, 7.0, 0.5)).all()
        assert run.before.command[is_set] == pytest.approx(7.0)
        assert 2.0 <= run.before.command[~is_set].min() < 2.1 and 2.9 < run.before.command[~is_set].max() <= 3.0
        assert run.before.joint_pos[is_set & starts] == pytest.approx(0.25)
        assert 0.1 < np.abs(run.before.joint_pos[~is_set & starts]).max() <= 0.15

    def test_a_seed_starts_the_same_scenarios_again(self, env, run):
        env.reset(seed=3)
        assert env.unwrapped.simgate_scenarios.seeds.tolist() == run.before.seed[0].tolist()

    def test_a_step_stays_on_the_device_until_an_episode_or_a_fault_begins(self, env):
        import torch

        actions = torch.zeros(SLOTS, 1)
        env.reset(seed=3)
        assert set(env.unwrapped.simgate_scenarios.scenario_ids) == set(DRAWS)
        quiet = TickWatch()
        quiet.repeat(lambda: env.step(actions), count=3)
        assert not quiet.host_copies and not quiet.loops(SLOTS)

        with_resets = TickWatch()
        with_resets.repeat(lambda: env.step(actions), count=9)
        assert with_resets.host_copies and with_resets.loops(SLOTS)

    def test_what_the_tasks_episodes_are_too_short_for_is_listed(self, env):
        _, cut_short, too_late = env.unwrapped.simgate_scenarios.notes
        assert "too-late is cut short" in cut_short
        assert "sensor_frozen does not act" in too_late

    def test_the_id_has_the_tasks_own_agents(self, env):
        from isaaclab_tasks.utils import load_cfg_from_registry

        assert load_cfg_from_registry(RANDOMISED, "rsl_rl_cfg_entry_point").experiment_name == "busy"
        assert load_cfg_from_registry(RANDOMISED, "student_cfg_entry_point").experiment_name == "student"

    def test_scenarios_cannot_be_added_twice(self, env, folder):
        from simgate.isaac_tasks.scenarios import add_scenarios  # noqa: TID251

        with pytest.raises(InputError, match="has scenarios already"):
            add_scenarios(env, folder)


def test_the_warp_frontend_is_refused_since_it_would_get_no_scenario(folder, monkeypatch):
    from simgate.isaac_tasks.training import as_randomised  # noqa: TID251

    monkeypatch.setattr(sys, "orig_argv", ["isaaclab", "train", "--frontend=warp"])
    with pytest.raises(InputError, match="would get no scenario"):
        as_randomised()


def test_a_direct_task_gets_scenarios_from_one_line_and_what_cannot_act_is_refused(folder, tmp_path):
    import gymnasium
    from isaaclab_tasks.utils import parse_env_cfg

    from simgate.isaac_tasks.launch import launched  # noqa: TID251
    from simgate.isaac_tasks.scenarios import add_scenarios  # noqa: TID251

    binding = {"id": "Isaac-Cartpole-Direct", "robot": "cartpole", "objects": {"cart": "cartpole/cart"}}
    binding |= {"observations": {"joint_pos": 2, "joint_vel": 2}, "action": {"stop": "rest"}}
    draws = {
        "nominal": episode(time_limit_s=0.1),
        "stale": episode(("sensor_frozen", "joint_pos", {}), time_limit_s=0.15),
        "loaded": episode(("payload", "cart", {"mass_kg": 9.0}), time_limit_s=0.05),
    }
    config = parse_env_cfg(binding["id"], device="cpu", num_envs=8)
    config.scene.ground = None
    config.scene.cartpole.spawn.usd_path = str(folder / "balancer.usda")

    with launched(config), closing(gymnasium.make(binding["id"], cfg=config)) as env:
        for fault, complaint in [
            (("slope", "ground", {"angle_rad": 0.1}), "slope needs"),
            (("sensor_noise", "joint_poss", {"std": 0.1}), "no target 'joint_poss'"),
        ]:
            with pytest.raises(InputError, match=f"odd cannot be trained on.*{complaint}"):
                add_scenarios(env, write_randomisation(tmp_path, binding, {"odd": episode(fault)}))
        add_scenarios(env, write_randomisation(tmp_path, binding, draws, CellRules(stale_s=0.07, force_limit_n=50)))
        task = env.unwrapped
        robot = task.scene["cartpole"]
        run = run_learner(env, robot, steps=30, applied=lambda: getattr(task, "actions", np.zeros((8, 1))))
        cart_kg = run.before.mass_kg[..., robot.body_names.index("cart")]

    assert "does not stop the robot at cell.force_limit_n" in task.simgate_scenarios.notes[-1]
    tick = run.before.tick
    assert (run.after.truncated == (tick == np.select([run.of("stale"), run.of("loaded")], [8, 2], 5))).all()
    assert cart_kg == pytest.approx(np.where(run.of("loaded"), 9.0, cart_kg.min()))
    assert cart_kg.min() < 2
    is_unchanged = (run.before.policy == np.roll(run.before.policy, 1, axis=0))[tick > 0]
    assert (is_unchanged[:, :2].all(axis=1) == run.of("stale")[tick > 0]).all()
    assert not is_unchanged[:, 2:].all(axis=1).any()
    # The safety layer stops the robot once its reading is 5 ticks old.
    assert ((run.before.applied[..., 0] == 0) == (run.of("stale") & (tick > 5)))[tick > 0].all()
