"""The Go2's development cases."""

from plain_fleet.cases import Answer, Case
from plain_fleet.cause import Cause
from plain_fleet.listed_causes import (
    BiasedSensor,
    DriftingSensor,
    JitteryCommands,
    LateCommands,
    LateSensor,
    LostCommands,
    NoisySensor,
    SensorDropouts,
    Shove,
    SlippedEncoder,
    WeakServo,
)
from plain_fleet.unlisted_causes import CrossedEncoders, MisscaledSensor, ReversedMotor, SwappedMotors, TurnedImu

CASES = [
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
    Case(
        "go2-late-commands",
        "go2",
        LateCommands(delay_s=0.08, onset_s=3.6),
        seed=113,
        answers=[Answer("command_latency", "action")],
        speed_m_s=1.0,
        is_rough=True,
    ),
    Case(
        "go2-noisy-gyro",
        "go2",
        NoisySensor("gyro", deviation=8, onset_s=2.7),
        seed=114,
        answers=[Answer("sensor_noise", "gyro")],
    ),
    Case(
        "go2-weak-rear-calf",
        "go2",
        WeakServo("RL_calf_joint", share=0.05, onset_s=4.4),
        seed=115,
        answers=[Answer("weak_gain", "RL_calf_joint")],
        speed_m_s=1.3,
        is_rough=True,
    ),
    Case(
        "go2-late-velocities",
        "go2",
        LateSensor("joint_velocities", delay_s=0.1, onset_s=1.6),
        seed=116,
        answers=[Answer("observation_latency", "joint_velocities")],
        speed_m_s=1.0,
    ),
    Case(
        "go2-slipped-hip-encoder",
        "go2",
        SlippedEncoder("RR_hip_joint", offset_rad=-0.8, onset_s=5.2),
        seed=117,
        answers=[Answer("joint_offset", "RR_hip_joint")],
    ),
    Case(
        "go2-drifting-gyro",
        "go2",
        DriftingSensor("gyro", per_s=(0.6, 0, 0), onset_s=1.4),
        seed=131,
        answers=[Answer("calibration_drift", "gyro")],
        speed_m_s=1.2,
    ),
    Case("go2-crossed-encoders", "go2", CrossedEncoders("RL_hip_joint", "RL_calf_joint"), seed=119),
    Case(
        "go2-misscaled-velocities",
        "go2",
        MisscaledSensor("joint_velocities", factor=4, onset_s=3.1),
        seed=120,
        speed_m_s=1.1,
        is_rough=True,
    ),
    Case("go2-turned-imu", "go2", TurnedImu(yaw_rad=-1.57, onset_s=2.3), seed=121, speed_m_s=1.0),
]
