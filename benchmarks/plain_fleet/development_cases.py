"""The cases that were at hand while the method was built. `cases.py` says how to add the other half.

Each size was raised in coarse steps until the policy failed, before any method had seen a log.
"""

from plain_fleet.cases import Answer, Case
from plain_fleet.cause import Cause
from plain_fleet.listed_causes import (
    BiasedSensor,
    CurrentLimit,
    DriftingSensor,
    ExtraLoad,
    FrozenSensor,
    JitteryCommands,
    LateCommands,
    LateSensor,
    LostCommands,
    NoisySensor,
    SensorDropouts,
    Shove,
    SlippedEncoder,
    SnaggedFoot,
    Spill,
    WeakServo,
    WornGearbox,
)
from plain_fleet.unlisted_causes import (
    BentLink,
    HeavingFloor,
    ReversedMotor,
    SwappedMotors,
    Tether,
    TorqueRipple,
    TurnedImu,
)

CASES = [
    # The T1.
    Case(
        "t1-weak-knee",
        "t1",
        WeakServo("Left_Knee_Pitch", share=0.25, onset_s=3),
        seed=11,
        answers=[Answer("weak_gain", "Left_Knee_Pitch")],
    ),
    Case("t1-late-commands", "t1", LateCommands(delay_s=0.07), seed=12, answers=[Answer("command_latency", "action")]),
    Case(
        "t1-slippery-patch",
        "t1",
        Spill(friction=0.05, x_range_m=(1.5, 3)),
        seed=1,
        answers=[Answer("friction_patch", "floor")],
    ),
    Case(
        "t1-snagged-foot",
        "t1",
        SnaggedFoot("left_foot_link", stiffness_n_m=600, onset_s=2.6, duration_s=0.8),
        seed=14,
        answers=[Answer("foot_snag", "left_foot")],
    ),
    Case(
        "t1-derated-knee",
        "t1",
        CurrentLimit("Right_Knee_Pitch", share=0.15, onset_s=4),
        seed=15,
        answers=[Answer("actuator_saturation", "Right_Knee_Pitch")],
    ),
    Case(
        "t1-shoved",
        "t1",
        Shove("Trunk", force_n=(40, 130), onset_s=3.3, duration_s=0.3),
        seed=16,
        answers=[Answer("push", "trunk")],
    ),
    Case(
        "t1-handed-a-load",
        "t1",
        ExtraLoad("Trunk", mass_kg=15, onset_s=3),
        seed=17,
        answers=[Answer("added_mass", "trunk"), Answer("payload", "trunk")],
    ),
    Case(
        "t1-drifting-attitude",
        "t1",
        DriftingSensor("gravity", per_s=(0.06, 0, 0), onset_s=2),
        seed=18,
        answers=[Answer("calibration_drift", "gravity")],
        speed_m_s=0.7,
    ),
    Case(
        "t1-late-encoders",
        "t1",
        LateSensor("joint_angles", delay_s=0.12, onset_s=2),
        seed=19,
        answers=[Answer("observation_latency", "joint_angles")],
    ),
    Case("t1-swapped-hip-motors", "t1", SwappedMotors("Left_Hip_Roll", "Left_Hip_Yaw"), seed=20),
    Case("t1-turned-imu", "t1", TurnedImu(yaw_rad=1.2, onset_s=3), seed=21),
    Case("t1-heaving-deck", "t1", HeavingFloor(amplitude_m=0.15, frequency_hz=1.2, onset_s=3), seed=22),
    Case("t1-healthy", "t1", Cause(), seed=23),
    Case("t1-healthy-fast", "t1", Cause(), seed=24, speed_m_s=0.8),
    # The Go2.
    Case(
        "go2-weak-calf",
        "go2",
        WeakServo("FR_calf_joint", share=0.1, onset_s=3),
        seed=1,
        answers=[Answer("weak_gain", "FR_calf_joint")],
    ),
    Case(
        "go2-jitter", "go2", JitteryCommands(longest_s=0.11, onset_s=2), seed=26, answers=[Answer("jitter", "action")]
    ),
    Case(
        "go2-lost-commands",
        "go2",
        LostCommands(share=0.6, mean_outage_s=0.12, onset_s=2),
        seed=27,
        answers=[Answer("lost_commands", "action")],
    ),
    Case(
        "go2-kicked",
        "go2",
        Shove("base_link", force_n=(0, 300), onset_s=4.1, duration_s=0.2),
        seed=28,
        answers=[Answer("push", "torso")],
        speed_m_s=1.1,
    ),
    Case(
        "go2-encoder-dropouts",
        "go2",
        SensorDropouts("joint_angles", share=0.7, mean_outage_s=0.2, onset_s=2),
        seed=29,
        answers=[Answer("sensor_dropout", "joint_angles")],
    ),
    Case(
        "go2-attitude-jump",
        "go2",
        BiasedSensor("gravity", bias=(0, 0.7, 0), onset_s=3),
        seed=30,
        answers=[Answer("sensor_bias", "gravity")],
    ),
    Case("go2-reversed-motor", "go2", ReversedMotor("FL_thigh_joint", onset_s=4), seed=31),
    Case("go2-swapped-leg-motors", "go2", SwappedMotors("FR_thigh_joint", "FR_calf_joint"), seed=32),
    Case("go2-healthy", "go2", Cause(), seed=33),
    Case("go2-healthy-fast", "go2", Cause(), seed=34, speed_m_s=1.2),
    # The arm.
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
]
