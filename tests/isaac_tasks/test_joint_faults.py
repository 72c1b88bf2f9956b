"""Each fault of the actuators has its effect on each kind of actuator, whichever part of Isaac Lab executes that."""

from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from simgate.conformance.bench_parts import DAMPING, EFFORT, INERTIA, PERIOD_S, TARGET_RAD
from simgate.conformance.cases import CASES
from simgate.conformance.cases.mechanics import SERVO_TOLERANCE_RAD, expect_slide, servo_angles_rad, shove, slide_m
from simgate.conformance.expectations import Mismatch
from simgate.scenarios.draws import draw_episode
from tests.support.episodes import scenario
from tests.support.motor_rig import JOINTS, OWN_PUSH_N, SERVOS, angles_of, motor_rig, run_cases

pytestmark = pytest.mark.isaac

EXECUTORS = ["newton", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("torch", "folded"))]
FAULTS = ("weak_gain", "actuator_saturation", "thermal_fade", "joint_friction", "deadband")
CONFORMANCE = {case.name: case for case in CASES if case.name in FAULTS}
TORQUE = 0.4
SPEED_RAD_S = 0.5
TO_SERVOS = dict.fromkeys(SERVOS, TARGET_RAD)
TO_OTHERS = {"velocity": SPEED_RAD_S, "effort": TORQUE, "explicit_effort": TORQUE}
TIMES_S = np.arange(26) * PERIOD_S
WAVE = {
    **{name: (case.faults, TO_SERVOS) for name, case in CONFORMANCE.items()},
    "plain": ({}, TO_SERVOS | TO_OTHERS),
    "weak": ({"weak_gain": {"target": "all", "share": 0.1}}, TO_OTHERS),
    "limited": ({"actuator_saturation": {"target": "all", "effort_share": 0.01}}, TO_OTHERS),
    "rubbing": ({"joint_friction": {"target": "all", "effort_share": 0.005}}, TO_OTHERS),
    "overlapping": ({"weak_gain": [{"share": 0.6}, {"target": "mlp", "share": 0.5}]}, TO_SERVOS),
    "over": ({"actuator_saturation": {"effort_share": 0.01, "duration_s": 0.2}}, TO_SERVOS),
    "heavy": ({"added_mass": {"target": "crate", "mass_kg": 1}, "push": shove(force_n=15)}, {}),
}


@pytest.fixture(scope="module", params=EXECUTORS)
def envs(request, tmp_path_factory, isaac_scenes):
    isaac_scenes.close()
    with motor_rig(tmp_path_factory.mktemp("motors"), request.param, len(WAVE)) as opened:
        yield opened


@pytest.fixture(scope="module")
def outcomes(envs):
    return run_cases(envs, WAVE)


def as_on_the_bench(outcome, joint):
    angles = angles_of(outcome, joint)
    return SimpleNamespace(trace={"@metric.true_angle": angles, "angle": angles[:, None]})


def servo(**changes):
    return approx(servo_angles_rad(**changes), abs=SERVO_TOLERANCE_RAD)


def under_steady_torque(torque, ticks=None):
    return approx(torque / INERTIA * TIMES_S[:ticks] ** 2 / 2, rel=0.02, abs=0.005)


def test_each_fault_passes_its_conformance_case_on_each_kind_of_servo(outcomes, subtests):
    for fault, case in CONFORMANCE.items():
        for joint in SERVOS:
            with subtests.test(f"{fault} on {joint}"):
                plain = as_on_the_bench(outcomes["plain"], joint)
                case.check(as_on_the_bench(outcomes[fault], joint), plain)
                with pytest.raises(Mismatch):
                    case.check(plain, plain)


def test_a_commanded_effort_is_weakened_limited_and_rubbed_away(outcomes):
    for joint in ("effort", "explicit_effort"):
        assert angles_of(outcomes["plain"], joint) == under_steady_torque(TORQUE)
        assert angles_of(outcomes["weak"], joint) == under_steady_torque(0.1 * TORQUE)
        assert angles_of(outcomes["limited"], joint) == under_steady_torque(0.01 * EFFORT)
        assert angles_of(outcomes["rubbing"], joint) == under_steady_torque(TORQUE - 0.005 * EFFORT)


def test_a_velocity_servos_gain_is_its_damping(outcomes):
    for name, damping in (("plain", DAMPING), ("weak", 0.1 * DAMPING)):
        lag_s = INERTIA / damping
        expected = SPEED_RAD_S * (TIMES_S + lag_s * np.expm1(-TIMES_S / lag_s))
        assert angles_of(outcomes[name], "velocity") == approx(expected, abs=0.005)
    assert angles_of(outcomes["limited"], "velocity")[:6] == under_steady_torque(0.01 * EFFORT, ticks=6)


def test_faults_on_a_group_and_on_one_of_its_joints_multiply(outcomes):
    assert angles_of(outcomes["overlapping"], "mlp") == servo(gain=0.3)
    assert angles_of(outcomes["overlapping"], "lstm") == servo(gain=0.6)


def test_a_fault_that_is_over_gives_the_effort_back(outcomes):
    expected = servo(effort=lambda time_s: 0.01 * EFFORT if time_s < 0.2 else EFFORT)
    for joint in SERVOS:
        assert angles_of(outcomes["over"], joint) == expected, joint


def test_a_mass_and_a_push_go_on_top_of_those_that_the_task_writes_at_each_tick(outcomes):
    expect_slide(outcomes["heavy"], slide_m(15 + OWN_PUSH_N, mass_kg=2))


def test_a_wave_inherits_no_fault_from_the_one_before(envs, outcomes):
    for name, outcome in run_cases(envs, dict.fromkeys(WAVE, WAVE["plain"])).items():
        for signal in ("true.angles", "true.crate"):
            assert outcome.trace[signal] == approx(outcomes["plain"].trace[signal], abs=1e-5), name


def test_the_work_on_tensors_does_not_grow_with_the_number_of_faulty_slots(envs):
    from torch.overrides import TorchFunctionMode

    class CountedCalls(TorchFunctionMode):
        count = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.count += 1
            return function(*args, **(kwargs or {}))

    faults = {name: values for faults, _ in WAVE.values() for name, values in faults.items()}
    faults |= {"centre_of_mass": {"share": 0.5}, "part_pose": {"x_m": 0.1}, "slope": {"angle_rad": 0.1}}
    fault_specs = scenario(faults, task=envs.spec).fault_specs

    def count_calls(slot_count):
        slots = np.arange(slot_count)
        draws = [draw_episode(fault_specs, seed, None) for seed in range(slot_count)]
        envs._faults.undo()
        with CountedCalls() as calls:
            envs._faults.start(slots, draws)
            envs._faults.change(slots, draws)
        return calls.count

    count_calls(2)  # The first use of a fault sets it up.
    assert count_calls(2) == count_calls(envs.size) > 0


def test_a_passive_joint_is_no_target_and_only_a_servo_has_a_deadband(envs):
    spec = envs.spec
    driven = [joint for joint in JOINTS if joint != "passive"]
    assert sorted(spec.single_joints) == sorted(driven)
    for fault in ("weak_gain", "actuator_saturation", "thermal_fade", "joint_friction"):
        assert set(spec.targets(fault)) == {"servos", "all", *driven, *(f"{joint}_motor" for joint in driven)}
    assert set(spec.targets("deadband")) == {"servos", *SERVOS, *(f"{joint}_motor" for joint in SERVOS)}
