"""A replay of a log names the fault that the robot had, and says so when it had none that is on the list."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from plain_fleet.cause import Cause
from plain_fleet.listed_causes import (
    BiasedSensor,
    BindingJoint,
    CurrentLimit,
    DriftingSensor,
    FrozenSensor,
    LateCommands,
    LateSensor,
    LostCommands,
    NoisySensor,
    SensorDropouts,
    Shove,
    SlippedEncoder,
    WeakServo,
)
from plain_fleet.unlisted_causes import BentLink, TorqueRipple

from simgate.diagnosis.request import decode_diagnosis, encode
from simgate.search.log_fit import why_not_replayed

WEAK_ELBOW = WeakServo("elbow", share=0.1, onset_s=1)


def changed(log, **signals):
    return replace(
        log, signals={name: values for name, values in (log.signals | signals).items() if values is not None}
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "name", "values"),
    [
        (Shove("load", (30, 10), onset_s=1, duration_s=0.4), "push on load", {"force_n": 31.6, "duration_s": 0.4}),
        (SlippedEncoder("elbow", -0.45, onset_s=1), "joint_offset on elbow", {"offset_rad": -0.45}),
        (LateSensor("load_pos", 0.2, onset_s=1), "observation_latency on load_pos", {"seconds": 0.2}),
        (NoisySensor("joint_angles", 0.05, onset_s=1), "sensor_noise on joint_angles", {"std": 0.05}),
        (
            DriftingSensor("load_pos", (0, -0.02, 0), onset_s=1),
            "calibration_drift on load_pos",
            {"per_s": 0.02, "axis": 1, "sign": -1},
        ),
    ],
)
def test_a_fault_is_singled_out_among_all_with_its_size_and_its_onset(log_of, diagnosed, cause, name, values):
    diagnosis = diagnosed(log_of(cause))
    assert (diagnosis.finding, diagnosis.best.name) == ("fits", name)
    [fault] = diagnosis.best.faults
    assert {key: fault.values[key] for key in values} == pytest.approx(values, rel=0.15)
    assert fault.values["onset_s"] == pytest.approx(1, abs=0.1)
    assert name not in diagnosis.ruled_out
    assert "weak_gain on base" in diagnosis.ruled_out


def test_a_log_that_starts_in_mid_episode_counts_the_onset_from_its_own_start(log_of, diagnosed):
    cause = BiasedSensor("load_pos", (0, 0, 0.04), onset_s=1.6)
    diagnosis = diagnosed(log_of(cause, slice(40, 110)), "sensor_bias")
    assert diagnosis.best.faults[0].values == pytest.approx({"size": 0.04, "axis": 2, "sign": 1, "onset_s": 0.8}, 0.1)
    assert diagnosis.departure.signals[0] == "load_pos[2]"

    drawn = diagnosis.signals[0]
    assert np.abs(drawn.logged - drawn.fitted)[-20:].mean() < 0.2 * np.abs(drawn.logged - drawn.nominal)[-20:].mean()
    decoded = decode_diagnosis(json.loads(encode(diagnosis)))
    assert replace(decoded, signals=()) == replace(diagnosis, signals=())
    assert np.array_equal(decoded.signals[0].fitted, drawn.fitted)


@pytest.mark.slow
def test_a_cause_that_is_not_on_the_list_is_unexplained_with_the_time_and_the_joint(log_of, diagnosed):
    diagnosis = diagnosed(log_of(TorqueRipple("shoulder", amplitude_nm=16, frequency_hz=3, onset_s=1), slice(0, 200)))
    assert diagnosis.finding == "nothing_fits"
    assert diagnosis.departure.time_s == pytest.approx(1, abs=0.15)
    assert diagnosis.departure.joints[0] == "shoulder"


@pytest.mark.slow
def test_a_bent_link_is_not_taken_for_the_offset_that_it_resembles(log_of, diagnosed):
    diagnosis = diagnosed(log_of(BentLink("wrist", axis=(0, 0, 1), angle_rad=0.3)), "joint_offset")
    assert diagnosis.finding == "nothing_fits"
    assert "The nearest is joint_offset on base" in diagnosis.reason
    assert "The log does fit a distortion of load_pos" in diagnosis.reason

    assert diagnosed(log_of(SlippedEncoder("base", -0.17)), "joint_offset").finding == "fits"


@pytest.mark.slow
def test_a_force_on_a_joint_that_no_fault_can_state_is_described(log_of, diagnosed):
    @dataclass
    class Greased(Cause):
        def begin(self, hardware):
            hardware.model.joint("base").damping += 40

    diagnosis = diagnosed(log_of(Greased(onset_s=0.5)), "deadband")
    assert diagnosis.finding == "nothing_fits"
    assert "The log does fit a damper on base" in diagnosis.reason


@pytest.mark.slow
def test_lost_commands_are_not_taken_for_the_jitter_that_can_imitate_them(log_of, diagnosed):
    diagnosis = diagnosed(log_of(LostCommands(share=0.6, mean_outage_s=0.2)), "jitter", "lost_commands")
    assert (diagnosis.finding, diagnosis.best.name) == ("fits", "lost_commands on action")


@pytest.mark.slow
def test_a_more_general_fault_that_fits_as_well_is_named_and_is_not_ruled_out(log_of, diagnosed):
    log = log_of(CurrentLimit("shoulder", 0.2, onset_s=1), slice(0, 200), seed=35)
    diagnosis = diagnosed(log, "actuator_saturation", "thermal_fade")
    assert (diagnosis.finding, diagnosis.best.name) == ("fits", "actuator_saturation on shoulder")
    assert "thermal_fade on shoulder" in diagnosis.reason
    assert "thermal_fade on shoulder" not in diagnosis.ruled_out
    assert "thermal_fade on base" in diagnosis.ruled_out


def test_a_fault_that_is_left_off_the_list_is_not_blamed_on_another(log_of, diagnosed):
    diagnosis = diagnosed(log_of(WEAK_ELBOW), "command_latency", "lost_commands")
    assert diagnosis.finding == "nothing_fits"
    assert set(diagnosis.ruled_out) == {"command_latency on action", "lost_commands on action"}


@pytest.mark.slow
def test_faults_that_one_slow_move_cannot_tell_apart_are_rivals(log_of, diagnosed):
    diagnosis = diagnosed(log_of(BindingJoint("base", friction_nm=15)), "joint_friction", "deadband")
    assert diagnosis.finding == "ambiguous"
    names = {cause.name for cause in (diagnosis.best, *diagnosis.rivals)}
    assert names == {"joint_friction on base", "deadband on base"}


@pytest.mark.slow
def test_a_robot_that_is_always_late_and_then_gets_a_fault_shows_both(log_of, diagnosed):
    @dataclass
    class LateAndShoved(LateCommands):
        def before_step(self, hardware):
            hardware.data.body("load").xfrc_applied[0] = 25 * (2.2 < hardware.data.time < 2.5)

    diagnosis = diagnosed(log_of(LateAndShoved(delay_s=0.12), slice(0, 150)), "command_latency", "push")
    assert diagnosis.finding == "fits"
    assert [fault.name for fault in diagnosis.best.faults] == ["push", "command_latency"]


def test_a_healthy_robot_rules_out_the_faults_that_would_have_shown(log_of, diagnosed):
    diagnosis = diagnosed(log_of(Cause()), "command_latency", "sensor_dropout", "observation_latency")
    assert (diagnosis.finding, diagnosis.best) == ("no_departure", None)
    assert {"command_latency on action", "sensor_dropout on load_pos"} <= set(diagnosis.ruled_out)
    assert "observation_latency on goal_pos" not in diagnosis.ruled_out  # The model does not know the goal.


@pytest.mark.parametrize(
    ("cause", "fault"),
    [
        (FrozenSensor("load_pos", onset_s=1), "sensor_frozen"),
        (SensorDropouts("load_pos", share=0.5, mean_outage_s=0.1, onset_s=1), "sensor_dropout"),
    ],
)
def test_a_stale_sensor_is_read_from_its_values(log_of, diagnosed, cause, fault):
    diagnosis = diagnosed(log_of(cause), "sensor_frozen", "sensor_dropout")
    assert (diagnosis.finding, diagnosis.best.name) == ("fits", f"{fault} on load_pos")


def test_a_coarse_sensor_is_read_from_its_values_and_is_not_stale(log_of, diagnosed):
    log = log_of(Cause())
    diagnosis = diagnosed(changed(log, load_pos=(log.signals["load_pos"] / 0.04).round() * 0.04), "quantisation")
    [fault] = diagnosis.best.faults
    assert (fault.name, fault.target, fault.values) == ("quantisation", "load_pos", {"step": 0.04})


def test_a_sensor_that_is_always_slower_than_the_policy_has_no_fault(log_of, diagnosed):
    log = log_of(Cause())
    every_fifth = np.repeat(log.signals["load_pos"][::5], 5, axis=0)
    assert diagnosed(changed(log, load_pos=every_fifth), "sensor_dropout").finding == "no_departure"


def test_a_log_that_cannot_be_replayed_says_why(log_of, diagnosed, arm_task):
    log = log_of(Cause())
    assert "lacks the policy's actions" in why_not_replayed(arm_task, changed(log, action=None))
    assert "has 9 control ticks" in why_not_replayed(arm_task, log_of(Cause(), slice(0, 9)))
    assert "measures a joint" in diagnosed(changed(log, joint_angles=None, joint_velocities=None)).reason

    actions = log.signals["action"].copy()
    actions[50] = np.nan
    diagnosis = diagnosed(changed(log, action=actions))
    assert (diagnosis.finding, diagnosis.ruled_out) == ("not_replayed", {})
    assert "diverged" in diagnosis.reason
