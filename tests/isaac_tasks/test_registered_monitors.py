"""On a task that is set up like the stock quadrupeds: the faults of the ground, the monitors, and the metrics."""

import math
from contextlib import closing

import numpy as np
import pytest
from pytest import approx

from simgate.conformance.bench import write_bench
from simgate.conformance.bench_parts import FRICTION, GRAVITY, HALF_M, INERTIA, PERIOD_S, STIFFNESS, TARGET_RAD
from simgate.conformance.cases import CASES
from simgate.conformance.cases.mechanics import expect_slide, moved_m, shove, slide_m
from simgate.engines.catalogue import open_env
from simgate.errors import InputError
from simgate.faults.scene_setup import Setup
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.scenarios.draws import draw_episode
from simgate.system.devices import ALL_SLOTS
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from tests.support.episodes import play, scenario, steady
from tests.support.motor_rig import JOINTS, ON_DECK, OWN_PUSH_N, WALL_RAD, angles_of, motor_rig, run_cases
from tests.support.tick_watch import OnDevice, TickWatch
from tests.support.workspaces import write_files

pytestmark = pytest.mark.isaac

JOINT_METRICS = {name: {"range": [0, 1e4]} for name in ("mechanical_energy", "mechanical_power", "peak_torque", "jerk")}
KEYS = {
    "objects": {"crate": "crate", "ball": "ball", "floor": "terrain", "base": "robot", "arms": "robot/.*_arm"},
    "metrics": JOINT_METRICS | {"foot_slip": {"range": [0, 10], "feet": ["crate", "ball"]}},
    "avoid": "wall",
    "force": True,
    "part": "ball",
    "tool": "robot/implicit_arm",
    "upright": {"body": "robot/implicit_arm", "tilt_rad": 0.3},
    "stages": {
        "set_off": {"signal": "angles.0", "above": 0.1},
        "turn": {"signal": "angles.0", "above": 2},
        "stay": None,
    },
    "failure_modes": {"on_a_slope": {"signal": "down.2", "above": -0.97}},
}
TORQUE = 0.2
ON_PLAIN_FLOOR = {
    "contact_stiffness": {"target": "floor", "share": 1},
    "friction": {"target": "floor", "coefficient": FRICTION},
    "restitution": {"target": "floor", "coefficient": 0},
}
"""Episodes share a scene only if they have the same faults on surfaces. These values change nothing."""
WAVE = {
    "still": ({}, {}),
    "servo": ({}, {"implicit": TARGET_RAD}),
    "torque": ({}, {"explicit_effort": TORQUE}),
    "pressing": ({}, {"implicit": WALL_RAD + 0.3}),
    "pushed": ({"push": shove(force_n=2)}, {}),
    "slippery": ({"friction": {"target": "floor", "coefficient": 0.2}, "push": shove(force_n=2)}, {}),
    "soft": ({"contact_stiffness": {"target": "floor", "share": 0.1}}, {}),
    "bouncy": ({"restitution": {"target": "floor", "coefficient": 0.6}, "parameters": {"ball_lift_m": 0.3}}, {}),
    "uphill": ({"slope": {"angle_rad": 0.1, "heading_rad": math.pi / 2}}, {}),
    "steep": ({"slope": {"angle_rad": 0.31}}, {}),
    "carried": (ON_DECK, {}),
    "dropped": (ON_DECK | {"push": shove("ball", 3) | {"after": "lift", "onset_s": 0.08}}, {}),
    "moved": ({"part_pose": {"target": "ball", "x_m": 0.5}}, {}),
}


@pytest.fixture(scope="module")
def envs(tmp_path_factory, isaac_scenes):
    isaac_scenes.close()
    structure = tuple((fault, "floor") for fault in ON_PLAIN_FLOOR)
    with motor_rig(tmp_path_factory.mktemp("motors"), "folded", len(WAVE), structure, **KEYS) as opened:
        assert opened.env.sim.physics_manager.handles_decimation()
        yield opened


@pytest.fixture(scope="module")
def outcomes(envs):
    return run_cases(envs, WAVE, also=ON_PLAIN_FLOOR)


def test_the_shared_ground_has_its_own_friction_in_each_episode(outcomes):
    expect_slide(outcomes["slippery"], slide_m(2 + OWN_PUSH_N, friction=0.2))
    assert abs(moved_m(outcomes["pushed"], "crate")[1]) < 0.005


def test_the_shared_ground_has_its_own_spring_in_each_episode(outcomes):
    checks = {case.name: case.check for case in CASES}
    checks["contact_stiffness"](outcomes["soft"], outcomes["still"])
    checks["restitution"](outcomes["bouncy"], outcomes["still"])


def test_no_fault_monitor_or_metric_copies_to_the_host_in_a_tick(envs):
    faults = ON_PLAIN_FLOOR | {"weak_gain": {"share": 0.5}, "deadband": {"width_rad": 0.1}, "push": shove()}
    faults |= {"added_mass": {"mass_kg": 1}, "thermal_fade": {"effort_share": 0.5, "time_constant_s": 1}}
    draw = draw_episode(scenario(faults, task=envs.spec).fault_specs, 1, 4 * PERIOD_S)
    watch = TickWatch()
    holding = OnDevice(lambda observations: observations["angles"][:, :-1])
    outcome = watch.run(envs, [holding], [QueuedEpisode(0, 0, draw)])[0]
    assert (outcome.success, watch.ticks) == (True, 4)
    assert not watch.host_copies


def test_stages_give_progress_and_a_failure_has_its_stage_and_mode(outcomes):
    assert outcomes["servo"].trace["@measured.progress"][[0, -1]] == approx([0, 1 / 3])
    assert (outcomes["steep"].progress, outcomes["steep"].seen_modes) == (0, ("on_a_slope",))


def test_a_ball_rolls_down_a_slope_and_the_policy_senses_the_tilt_from_the_start(outcomes):
    assert moved_m(outcomes["uphill"], "ball") == approx([0, -5 / 7 * GRAVITY * math.sin(0.1) / 2, 0], abs=0.02)
    for down in outcomes["uphill"].trace["down"][[0, -1]]:
        assert down == approx([0, -math.sin(0.1), -math.cos(0.1)], abs=1e-5)
    assert moved_m(outcomes["still"], "ball") == approx([0, 0, 0], abs=0.002)


def test_an_object_is_moved_from_the_start(outcomes):
    for position in outcomes["moved"].trace["true.ball"][[0, -1]]:
        assert position == approx([-1.5, 0, HALF_M], abs=0.002)


def test_a_wave_inherits_no_ground_and_no_measurement_from_the_one_before(envs, outcomes):
    still = outcomes["still"]
    for name, outcome in run_cases(envs, dict.fromkeys(outcomes, WAVE["still"]), also=ON_PLAIN_FLOOR).items():
        assert (outcome.contacts, outcome.falls, outcome.peak_force_n) == (0, 0, 0), name
        assert outcome.metrics == approx(still.metrics, abs=1e-3), name
        for signal in ("true.ball", "true.down", "@torques"):
            assert outcome.trace[signal] == approx(still.trace[signal], abs=1e-4), name


def test_only_what_a_fault_would_change_is_its_target(envs):
    spec = envs.spec
    assert spec.targets("push") == spec.targets("part_pose") == ("crate", "ball")
    assert spec.targets("friction") == ("crate", "ball", "floor", "base", "arms")
    assert spec.targets("slope") == ("floor",)
    assert "environments share one" in spec.needs("stairs")
    assert spec.monitors == ("rule", "contact", "tool", "drop", "fall")


def test_a_friction_that_the_scene_was_not_built_for_is_refused_and_not_ignored(envs):
    with pytest.raises(InputError, match="Give the scenario a `friction` on ball too"):
        envs._faults._writers.values.write([0], [Setup(friction={"ball": 0.1})])


def test_a_touch_of_what_is_avoided_counts_with_the_force_that_the_servo_presses_with(outcomes):
    pressing = outcomes["pressing"]
    torque = STIFFNESS * (WALL_RAD + 0.3 - angles_of(pressing, "implicit")[-1])
    assert torque == approx(STIFFNESS * 0.3, rel=0.05)
    for force in ("unwanted_force_n", "force_n"):
        assert pressing.trace[f"@measured.{force}"][-1] == approx(torque / 0.3, rel=0.07)
    assert pressing.contacts == 1
    assert pressing.peak_force_n > 2 * torque / 0.3  # The impact is over within a tick.
    assert (outcomes["servo"].contacts, outcomes["servo"].peak_force_n) == (0, 0)


def test_a_tilt_from_gravity_is_a_fall_that_ends_the_episode(outcomes):
    steep = outcomes["steep"]
    assert (steep.falls, steep.task_violations, steep.success, steep.duration_s) == (1, 1, False, 0)
    for name in ("uphill", "servo"):
        assert (outcomes[name].falls, outcomes[name].success) == (0, True)


def test_a_touch_of_the_ground_is_a_fall(envs):
    from simgate.isaac_tasks.physical.scene_parts import SceneParts  # noqa: TID251
    from simgate.isaac_tasks.registered.monitors import WaveMonitors  # noqa: TID251

    binding = envs._source.binding | {"upright": {"body": "ball", "tilt_rad": 3}, "avoid": [], "force": False}
    monitors = WaveMonitors(envs.env, binding, SceneParts(envs.env, binding))
    for faults, has_fallen in (({}, True), (ON_DECK, False)):
        play(envs, steady(*[0] * (len(JOINTS) - 1)), ON_PLAIN_FLOOR | faults, count=1, time_limit_s=2 * PERIOD_S)
        assert monitors.measure(envs.read(ALL_SLOTS).measurements, has_stepped=True).fallen[0] == has_fallen


def test_a_part_that_leaves_the_robot_and_falls_is_a_drop(outcomes):
    carried = outcomes["carried"]
    assert carried.trace["@measured.held"][-1] and carried.trace["@measured.aloft"][-1]
    assert carried.trace["@measured.force_n"][-1] == approx(GRAVITY, rel=0.02)
    assert carried.contacts == 0
    assert {name: outcome.drops for name, outcome in outcomes.items() if outcome.drops} == {"dropped": 1}


def test_the_tool_is_where_its_body_is(outcomes):
    assert outcomes["still"].trace["@measured.tool_pos"][-1] == approx([0, 0, 0.3], abs=1e-5)


def test_a_steady_torque_does_the_work_that_mechanics_predicts(outcomes):
    work_j = TORQUE**2 / INERTIA / 2
    metrics = outcomes["torque"].metrics
    assert (metrics["mechanical_energy"], metrics["mechanical_power"]) == approx((work_j, work_j), rel=0.02)
    assert metrics["peak_torque"] == approx(TORQUE)
    assert outcomes["still"].metrics["mechanical_energy"] == approx(0, abs=1e-6)


def test_a_servos_metrics_are_those_of_the_same_arm_on_mujoco(outcomes, tmp_path):
    write_files(tmp_path, {"params.yaml": "format: 1\n"})
    true_angle = {"true_angle": {"range": [-3, 3], "better": "higher"}}
    write_bench(tmp_path, "mujoco", metrics=JOINT_METRICS | true_angle, timestep_s=0.002)
    with closing(open_env(tasks_of(WorkspaceFolder(tmp_path))["bench"].source, "mujoco", 1)) as bench:
        [on_mujoco] = play(bench, steady(TARGET_RAD), count=1)

    expected = {name: on_mujoco.metrics[name] for name in JOINT_METRICS}
    expected["jerk"] /= math.sqrt(len(JOINTS))  # The other joints stand still.
    assert {name: outcomes["servo"].metrics[name] for name in JOINT_METRICS} == approx(expected, rel=0.01)
    assert expected["peak_torque"] == approx(STIFFNESS * TARGET_RAD)


def test_sliding_is_slip_and_rolling_is_not(outcomes):
    """A sliding crate hops, as it does in MuJoCo, and has no slip at a tick that finds it in the air."""
    slip_m_s = outcomes["slippery"].trace["@metric.foot_slip"]
    speeds_m_s = (2 + OWN_PUSH_N - 0.2 * GRAVITY) * PERIOD_S * np.arange(len(slip_m_s))
    touches = slip_m_s > 0.01
    assert touches.sum() > 5
    assert slip_m_s[touches].mean() == approx(speeds_m_s[touches].mean(), rel=0.15)  # It also rocks.
    assert outcomes["slippery"].metrics["foot_slip"] == approx(slip_m_s.sum() * PERIOD_S)
    assert outcomes["uphill"].metrics["foot_slip"] < 0.05 * np.linalg.norm(moved_m(outcomes["uphill"], "ball"))


def test_a_trajectory_has_the_efforts_and_the_contact_sensors_forces(envs, outcomes):
    trace = outcomes["torque"].trace
    joint = envs.env.scene["robot"].joint_names.index("explicit_effort")
    assert trace["@torques"][:, joint] == approx([0] + [TORQUE] * 25)
    assert trace["@contacts_n"][-1] == approx([GRAVITY], rel=0.02)


def test_the_meter_of_other_back_ends_sums_the_reported_efforts(envs):
    from simgate.isaac_tasks.registered.metrics import ReportedJointMeter  # noqa: TID251

    meter = ReportedJointMeter(envs.env, envs.env.scene["robot"])
    torques = [TORQUE * (joint == "explicit_effort") for joint in JOINTS[:-1]]
    play(envs, steady(*torques), ON_PLAIN_FLOOR, count=1, time_limit_s=5 * PERIOD_S)
    # Here the scene is updated once a tick, with the speed at its end.
    speeds_rad_s = TORQUE / INERTIA * PERIOD_S * np.arange(1, 6)
    assert float(meter.work_j[0].sum()) == approx(TORQUE * speeds_rad_s.sum() * PERIOD_S, rel=0.02)
    assert float(meter.peak_efforts[0].max()) == approx(TORQUE)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"avoid": ["wal"]}, "avoid: the scene has no asset 'wal'.*wall"),
        ({"avoid": ["robot"]}, "the robot's own"),
        ({"avoid": ["sign"]}, "no shape that collides"),
        ({"tool": "arms"}, "must be one body of an asset, and is 12 bodies"),
        ({"tool": "robot/*_arm"}, "no regular expression"),
        ({"upright": {"body": "robot/torso", "tilt_rad": 1}}, "upright: robot has no body 'torso'"),
        ({"part": "floor"}, "none of the `objects` that are loose"),
    ],
)
def test_a_monitor_that_would_watch_nothing_is_refused(envs, keys, message):
    from simgate.isaac_tasks.physical.scene_parts import SceneParts  # noqa: TID251
    from simgate.isaac_tasks.registered.monitors import WaveMonitors  # noqa: TID251

    binding = envs._source.binding | keys
    with pytest.raises(InputError, match=message):
        WaveMonitors(envs.env, binding, SceneParts(envs.env, binding))


def test_off_mujoco_warp_what_needs_its_contacts_is_refused_with_the_reason(envs, monkeypatch):
    from simgate.isaac_tasks.physical.scene_parts import SceneParts  # noqa: TID251
    from simgate.isaac_tasks.physical.targets import find_fault_targets  # noqa: TID251
    from simgate.isaac_tasks.registered.metrics import WaveMetrics  # noqa: TID251
    from simgate.isaac_tasks.registered.monitors import WaveMonitors  # noqa: TID251

    monkeypatch.setattr(envs.env.sim.physics_manager._solver, "use_mujoco_cpu", True)
    binding = envs._source.binding
    _, fields = find_fault_targets(envs.env, binding, ())
    assert fields["physical_faults"]["push"] == ["crate", "ball"]
    assert all("MuJoCo Warp" in fields["lacks"][fault] for fault in ("friction", "restitution", "slope"))

    parts = SceneParts(envs.env, binding)
    with pytest.raises(InputError, match=r"avoid: .*MuJoCo Warp"):
        WaveMonitors(envs.env, binding, parts)
    with pytest.raises(InputError, match=r"metrics\.foot_slip\.feet: .*MuJoCo Warp"):
        WaveMetrics(envs.env, binding, envs.spec.metrics, parts)
    [note] = WaveMonitors(envs.env, binding | {"avoid": [], "force": False, "part": ""}, parts).notes
    assert "tilt alone" in note
