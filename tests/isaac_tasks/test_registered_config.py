"""A team's task is gated whole and at its final difficulty, and each change to its configuration is listed."""

import sys
from types import SimpleNamespace

import pytest

from simgate.errors import InputError
from tests.support.isaac_bindings import SLOTS, changes_of, load_gated

pytestmark = pytest.mark.isaac

ROUGH = "Isaac-Velocity-Rough-UnitreeGo2"
LIFT = "Isaac-Lift-Franka"
SPEED = "commands.base_velocity.ranges.lin_vel_x"
GRAVITY = "events.variable_gravity.params.gravity_distribution_params"


@pytest.fixture
def register(monkeypatch):
    """Provide a function that registers an edited copy of a stock task, as a team would have it."""
    import gymnasium
    from isaaclab_tasks.utils import parse_env_cfg

    def register_copy(edit=None, play_mode=None, task_id="Team-v0", stock_id=ROUGH):
        config = parse_env_cfg(stock_id, device="cpu")
        if edit:
            edit(config)
        if play_mode:
            config.__class__ = type("TeamCfg", (type(config),), {"play_mode": play_mode})
        spec = gymnasium.envs.registration.EnvSpec(
            task_id, "unused:Env", kwargs={"env_cfg_entry_point": lambda: config}
        )
        monkeypatch.setitem(gymnasium.registry, task_id, spec)
        return task_id

    return register_copy


def with_term(func, **params):
    """Return an edit that gives the curriculum a term called `harder`."""
    from isaaclab.managers import CurriculumTermCfg

    def add_term(config):
        config.curriculum.harder = CurriculumTermCfg(func=func, params=params)

    return add_term


def modifying(address, modify_fn, kind="modify_term_cfg"):
    from isaaclab.envs import mdp

    return with_term(getattr(mdp, kind), address=address, modify_fn=modify_fn)


def after_warm_up(env, env_ids, old_value):
    from isaaclab.envs import mdp

    return (-3.0, 3.0) if env.common_step_counter > 50_000 else mdp.modify_term_cfg.NO_CHANGE


def by_reward(env, env_ids, old_value):
    return (-3.0, 3.0) if getattr(env, "reward_buf", 0) > 1 else old_value


def ever_wider(env, env_ids, old_value):
    return (old_value[0] - 0.1, old_value[1] + 0.1)


def at_one_step(env, env_ids, old_value):
    from isaaclab.envs import mdp

    return (-3.0, 3.0) if env.common_step_counter == 50_000 else mdp.modify_term_cfg.NO_CHANGE


def command_levels(env, env_ids):
    raise AssertionError("An unknown term is never called.")


def for_a_demo(config):
    """Do what play modes commonly do."""
    config.scene.num_envs = 1
    config.episode_length_s = 1e9
    config.scene.terrain.terrain_generator.num_cols = 2
    config.commands.base_velocity.ranges.lin_vel_x = (0.5, 0.5)
    config.commands.base_velocity.ranges.lin_vel_y = (-2.0, 2.0)
    config.terminations.base_contact = None
    config.events.reset_base.params["pose_range"]["yaw"] = (0.0, 0.0)


def assert_is_the_whole_task(gated):
    config = gated.config
    assert config.scene.num_envs == SLOTS
    assert config.episode_length_s == 20.0
    assert config.scene.terrain.terrain_generator.num_cols == 20
    assert config.commands.base_velocity.ranges.lin_vel_x == (-1.0, 1.0)
    assert config.terminations.base_contact is not None

    changes = changes_of(gated)
    assert changes["commands.base_velocity.ranges.lin_vel_y"] == ([-1.0, 1.0], [-2.0, 2.0])
    assert changes["events.reset_base.params.pose_range.yaw"] == ([-3.14, 3.14], [0.0, 0.0])
    kept, eased = gated.notes[-2:]
    assert all(path in kept for path in ("episode_length_s", "num_cols", SPEED, "terminations.base_contact"))
    assert "reset_base" in eased


def test_a_play_mode_cannot_shrink_the_task(register):
    assert_is_the_whole_task(load_gated(register(play_mode=for_a_demo)))


@pytest.mark.parametrize("bound_id", ["Team-v0", "Team-Play-v0"])
def test_a_play_id_counts_as_the_play_mode_of_its_task(register, bound_id):
    register()
    register(for_a_demo, task_id="Team-Play-v0")
    assert_is_the_whole_task(load_gated(bound_id))


def test_without_play_the_trained_task_runs_and_its_curriculum_still_ends(register):
    changes = changes_of(load_gated(register(play_mode=for_a_demo), play=False))
    assert not any(path.startswith(("commands", "events.reset_base")) for path in changes)
    assert changes["scene.terrain.max_init_terrain_level"] == (5, None)
    assert changes_of(load_gated(LIFT, play=False))[GRAVITY] == ([[0, 0, 0]] * 2, [[0, 0, -9.81]] * 2)


def test_a_play_mode_that_fails_names_the_way_out(register):
    with pytest.raises(InputError, match=r"ZeroDivisionError.*play: false"):
        load_gated(register(play_mode=lambda config: 1 / 0))


def test_a_curriculum_that_the_play_mode_removes_still_ends(register):
    gated = load_gated(register(play_mode=lambda config: setattr(config, "curriculum", None), stock_id=LIFT))
    assert changes_of(gated)[GRAVITY][1] == [[0, 0, -9.81]] * 2


def test_an_event_that_the_binding_names_outlives_the_play_mode():
    force = "events.base_external_force_torque.params.force_range"
    gated = load_gated(ROUGH, keep_events="push_robot", set={force: [-5.0, 5.0]})
    assert gated.config.events.push_robot is not None
    assert changes_of(gated)[force] == ([0.0, 0.0], [-5.0, 5.0])
    assert load_gated(ROUGH, drop_events="push_robot").config.events.push_robot is None


def test_start_up_events_stay_unless_dropped_and_the_terrain_has_a_seed():
    gated = load_gated(ROUGH, drop_events="add_base_mass")
    assert gated.config.events.physics_material.mode == "startup"
    assert changes_of(gated)["events.add_base_mass"] == ("randomize_rigid_body_mass", None)
    assert changes_of(gated)["scene.terrain.terrain_generator.seed"] == (None, 0)


def test_the_binding_outranks_the_curriculum_and_a_path_is_listed_as_it_was_written():
    moon = [[0, 0, -1.62]] * 2
    gated = load_gated(LIFT, set={GRAVITY: moon, "scene.robot.spawn.usd_path": "{folder}/arm.usda"})
    changes = {change.path: change for change in gated.log.changes()}
    assert changes[GRAVITY].gated == moon
    assert changes[GRAVITY].why == "The binding says so"
    assert changes["rewards.action_rate.weight"].why == "The end of the task's curriculum"
    assert changes["scene.robot.spawn.usd_path"].trained.startswith("{assets}/")
    assert changes["scene.robot.spawn.usd_path"].gated == "{folder}/arm.usda"
    assert gated.config.scene.robot.spawn.usd_path == "/tasks/task/arm.usda"


def test_the_time_limit_outranks_set_and_set_cannot_switch_adaptation_back_on():
    keys = {"episode_length_s": 9.0, "tasks.insertion.if_sbc": True}
    config = load_gated("IsaacContrib-AutoMate-Assembly-Direct", set=keys, time_limit_s=2).config
    assert config.episode_length_s == 2
    assert config.tasks["insertion"].if_sbc is False


def test_a_curriculum_that_is_removed_under_set_is_named_in_a_note():
    assert "its curriculum's term terrain_levels" in load_gated(ROUGH, set={"curriculum": None}).notes[0]


def test_lift_does_not_adapt_and_warns_if_it_is_left_without_gravity():
    gated = load_gated(LIFT, drop_curriculum="gravity_adr")
    reset = gated.config.events.conditional_reset.params
    assert reset["success_monitor"] is None
    assert reset["buffer_size_per_group"] == 1024
    assert gated.config.curriculum.adr.params["min_difficulty"] == 10
    assert "its event variable_gravity sets gravity to zero" in gated.notes


@pytest.mark.parametrize(
    ("kind", "address"),
    [
        ("modify_term_cfg", SPEED),
        ("modify_env_param", "command_manager.cfg.base_velocity.ranges.lin_vel_x"),
    ],
)
def test_a_schedule_by_steps_ends_at_its_last_value(register, kind, address):
    gated = load_gated(register(modifying(address, after_warm_up, kind)))
    assert changes_of(gated)[SPEED] == ([-1.0, 1.0], [-3.0, 3.0])
    assert gated.config.curriculum.harder is None
    assert gated.undecided == []


@pytest.mark.parametrize(
    ("kind", "address", "modify_fn"),
    [
        ("modify_term_cfg", SPEED, by_reward),
        ("modify_term_cfg", SPEED, ever_wider),
        ("modify_term_cfg", SPEED, at_one_step),
        ("modify_term_cfg", "events.physics_material.func.material_buckets", after_warm_up),
        ("modify_env_param", "scene.robot.limits", after_warm_up),
    ],
)
def test_a_value_whose_end_is_unknown_is_undecided(register, kind, address, modify_fn):
    gated = load_gated(register(modifying(address, modify_fn, kind)))
    assert gated.undecided == ["harder"]
    assert SPEED not in changes_of(gated)


def test_an_unknown_term_is_undecided_until_the_binding_keeps_or_drops_it(register):
    task_id = register(with_term(command_levels))
    assert load_gated(task_id).undecided == ["harder"]

    dropped = load_gated(task_id, drop_curriculum="harder")
    assert dropped.undecided == []
    assert dropped.config.curriculum.harder is None

    kept = load_gated(task_id, keep_curriculum="harder")
    assert kept.undecided == []
    assert kept.config.curriculum.harder.func is command_levels
    assert any("may depend on earlier ones" in note for note in kept.notes)


def test_an_unknown_reward_weight_matters_only_where_the_reward_is_judged(register):
    task_id = register(modifying("rewards.action_rate_l2.weight", by_reward))
    assert load_gated(task_id).undecided == []
    assert load_gated(task_id, success={"signal": "return", "above": 10}).undecided == ["harder"]


def test_adr_in_a_direct_task_is_undecided_until_the_binding_settles_it(register):
    task_id = register(lambda config: setattr(config, "enable_adr", True), stock_id="Isaac-Cartpole-Direct")
    assert load_gated(task_id).undecided == ["enable_adr"]
    assert load_gated(task_id, set={"enable_adr": True}).undecided == ["enable_adr"]
    assert load_gated(task_id, set={"enable_adr": False}).undecided == []
    assert load_gated(task_id, keep_curriculum="enable_adr").undecided == []


def test_a_reset_that_prefers_failed_starts_is_undecided():
    undecided = load_gated("IsaacContrib-Factory-Franka", play=False).undecided
    assert "events.reset_strategies.params.success_monitor_cfg" in undecided


@pytest.mark.parametrize("key", ["keep_curriculum", "drop_curriculum"])
def test_a_misspelt_term_is_refused(key):
    with pytest.raises(InputError, match=f"{key}: .*Did you mean 'terrain_levels'"):
        load_gated(ROUGH, **{key: "terrain_level"})


@pytest.mark.parametrize(("app", "physics"), [(object(), "PhysxCfg"), (None, "OvPhysxCfg")], ids=["kit", "kitless"])
def test_the_physx_preset_is_that_of_isaac_sim_where_that_is_running(monkeypatch, app, physics):
    from isaaclab.app import validate_launch

    from simgate.isaac_tasks import launch  # noqa: TID251

    monkeypatch.setattr(launch, "start_app", lambda: app)
    config = load_gated("Isaac-Cartpole", presets="physx").config
    validate_launch(config, launch.launcher_arguments(config))
    assert type(config.sim.physics).__name__ == physics


def test_isaac_lab_2_refuses_presets_and_loads_without_them(monkeypatch):
    from isaaclab_tasks import utils

    parse = utils.parse_env_cfg

    def parse_as_in_2(task_name, device="cuda:0", num_envs=None, use_fabric=None):
        return parse(task_name, device, num_envs, use_fabric)

    monkeypatch.setattr(utils, "parse_env_cfg", parse_as_in_2)
    assert load_gated("Isaac-Cartpole").config.scene.num_envs == SLOTS
    with pytest.raises(InputError, match=r"presets: .* from 3\.0 on"):
        load_gated("Isaac-Cartpole", presets="physx")


def test_isaac_lab_2_gets_a_new_stage_for_each_scene(monkeypatch):
    """Isaac Sim cannot run in the tests, so its two modules are stand-ins."""
    from isaaclab import app

    from simgate.isaac_tasks.launch import launched  # noqa: TID251

    config = load_gated("Isaac-Cartpole").config
    stages = []
    usd = SimpleNamespace(get_context=lambda: SimpleNamespace(new_stage=lambda: stages.append("new")))
    settings = SimpleNamespace(get_settings=lambda: SimpleNamespace(set_bool=lambda key, value: None))
    monkeypatch.setattr(app, "launch_simulation", None)
    monkeypatch.setitem(sys.modules, "omni", SimpleNamespace(usd=usd))
    monkeypatch.setitem(sys.modules, "omni.usd", usd)
    monkeypatch.setitem(sys.modules, "carb", SimpleNamespace(settings=settings))
    for _ in range(2):
        with launched(config):
            pass
    assert stages == ["new", "new"]
