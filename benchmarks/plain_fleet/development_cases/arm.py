"""The arm's development cases."""

from plain_fleet.cases import Answer, Case
from plain_fleet.cause import Cause
from plain_fleet.listed_causes import (
    BiasedSensor,
    CoarseSensor,
    CurrentLimit,
    DeadZone,
    DriftingSensor,
    FrozenSensor,
    NoisySensor,
    OverheatingMotor,
    SensorDropouts,
    Shove,
    SlippedEncoder,
    WornGearbox,
)
from plain_fleet.unlisted_causes import BentLink, Tether, TorqueRipple, TurnedCamera, WrongGearRatio

CASES = [
    Case(
        "arm-derated-shoulder",
        "arm",
        CurrentLimit("shoulder", share=0.2, onset_s=1),
        seed=35,
        answers=[Answer("actuator_saturation", "shoulder")],
    ),
    Case(
        "arm-slipped-encoder",
        "arm",
        SlippedEncoder("elbow", offset_rad=-0.22, onset_s=2),
        seed=36,
        answers=[Answer("joint_offset", "elbow")],
    ),
    Case(
        "arm-loose-coupling", "arm", WornGearbox("base", width_rad=0.2), seed=37, answers=[Answer("backlash", "base")]
    ),
    Case(
        "arm-noisy-encoders",
        "arm",
        NoisySensor("joint_angles", deviation=0.08, onset_s=1),
        seed=38,
        answers=[Answer("sensor_noise", "joint_angles")],
    ),
    Case(
        "arm-frozen-camera",
        "arm",
        FrozenSensor("load_pos", onset_s=2.2),
        seed=39,
        answers=[Answer("sensor_frozen", "load_pos")],
    ),
    Case(
        "arm-camera-bias",
        "arm",
        BiasedSensor("load_pos", bias=(0.004, -0.006, 0.025), onset_s=1.5),
        seed=40,
        answers=[Answer("sensor_bias", "load_pos")],
    ),
    Case("arm-torque-ripple", "arm", TorqueRipple("shoulder", amplitude_nm=16, frequency_hz=3, onset_s=1.5), seed=41),
    Case("arm-bent-forearm", "arm", BentLink("wrist", axis=(0, 0, 1), angle_rad=0.3), seed=42),
    Case(
        "arm-taut-cable",
        "arm",
        Tether("wrist", attached_at_m=(0, 0, 0.03), anchor_m=(0.3, -0.4, 0.6), length_m=0.6, stiffness_n_m=800),
        seed=43,
    ),
    Case("arm-healthy", "arm", Cause(), seed=44),
    Case("arm-healthy-again", "arm", Cause(), seed=45),
    Case(
        "arm-dead-zone", "arm", DeadZone("shoulder", width_rad=0.08), seed=122, answers=[Answer("deadband", "shoulder")]
    ),
    Case(
        "arm-overheating-elbow",
        "arm",
        OverheatingMotor("elbow", final_share=0.05, time_constant_s=0.8, onset_s=0.4),
        seed=123,
        answers=[Answer("thermal_fade", "elbow")],
        is_rough=True,
    ),
    Case(
        "arm-camera-dropouts",
        "arm",
        SensorDropouts("load_pos", share=0.7, mean_outage_s=0.5, onset_s=0.6),
        seed=124,
        answers=[Answer("sensor_dropout", "load_pos")],
    ),
    Case(
        "arm-leaned-on",
        "arm",
        Shove("forearm", force_n=(-20, -120), onset_s=2.6),
        seed=125,
        answers=[Answer("push", "forearm")],
        is_rough=True,
    ),
    Case(
        "arm-drifting-goal",
        "arm",
        DriftingSensor("goal_pos", per_s=(0.004, -0.002, 0), onset_s=0.8),
        seed=126,
        answers=[Answer("calibration_drift", "goal_pos")],
    ),
    Case(
        "arm-coarse-camera",
        "arm",
        CoarseSensor("load_pos", step=0.05),
        seed=127,
        answers=[Answer("quantisation", "load_pos")],
        is_rough=True,
    ),
    Case("arm-wrong-gear-ratio", "arm", WrongGearRatio("base", factor=1.25), seed=128, is_rough=True),
    Case("arm-knocked-camera", "arm", TurnedCamera(mount_m=(0.9, 0, 0.8), yaw_rad=0.2, onset_s=1.8), seed=129),
]
