"""Synthetic logs of an arm, with faults planted at known times. Nothing here uses simgate."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.signal import lfilter

Floats = NDArray[np.float64]
START_S = datetime(2025, 3, 14, 9, tzinfo=UTC).timestamp()
MOTIONS = ("moves", "waves", "steps")
FAULTS = (
    "grip_loss",
    "sensor_dropout",
    "sensor_frozen",
    "timing_gap",
    "latency",
    "saturation",
    "tracking_error",
    "force_spike",
    "drift",
)
_SUBSTEPS = 4
"""A servo is simulated in this many steps for each sample of the log."""


@dataclass(frozen=True)
class Arm:
    """How an arm is commanded, how its servos follow, and how it is logged."""

    rate_hz: float = 100.0
    motion: str = "moves"
    """`moves` go from point to point with rests between, `waves` are sums of sines, and `steps` are jumps."""
    delay_s: float = 0.04
    time_constant_s: float = 0.04
    gain: float = 0.97
    offset_rad: float = 0.01
    backlash_rad: float = 0.0
    noise_rad: float = 5e-4
    resolution_rad: float = 0.0
    jitter: float = 0.0
    """The standard deviation of the timestamps, as a share of the period."""
    joints: int = 6

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Arm":
        """Return an arm with random parameters."""
        return cls(
            rate_hz=float(rng.choice([30, 50, 100, 125, 250])),
            motion=str(rng.choice(MOTIONS)),
            delay_s=rng.uniform(0.0, 0.15),
            time_constant_s=rng.uniform(0.01, 0.1),
            gain=rng.uniform(0.8, 1.05),
            offset_rad=rng.uniform(-0.03, 0.03),
            backlash_rad=float(rng.choice([0.0, rng.uniform(0.002, 0.02)])),
            noise_rad=10 ** rng.uniform(-4.5, -2.7),
            resolution_rad=float(rng.choice([0.0, 2 * np.pi / 4096])),
            jitter=float(rng.choice([0.0, 0.05])),
        )


@dataclass(frozen=True)
class PlantedFault:
    """One of FAULTS, and its window in seconds from the start of the log."""

    type: str
    start_s: float
    end_s: float


@dataclass
class SyntheticLog:
    """A log, and the faults that were planted in it."""

    table: pl.DataFrame
    planted: list[PlantedFault]


def make_log(arm: Arm, seconds: float, seed: int, faults: Sequence[str] = (), pause_s: float = 0.0) -> SyntheticLog:
    """Make a log with the faults spread evenly over it. The recording stops for `pause_s` in the middle."""
    rng = np.random.default_rng(seed)
    samples = int(seconds * arm.rate_hz)
    time_s = np.arange(samples) / arm.rate_hz
    signals = _Signals(arm, time_s, rng)

    onsets_s = np.linspace(0, seconds, len(faults) + 2)[1:-1] + rng.uniform(-2, 2, len(faults))
    planted = [signals.plant(kind, onset_s, rng) for kind, onset_s in zip(faults, onsets_s, strict=True)]
    measured = signals.read_encoders(arm, rng)

    jitter_s = rng.normal(0, arm.jitter / arm.rate_hz, samples)
    paused_s = np.where(time_s > seconds / 2, pause_s, 0.0)
    timestamps_s = START_S + time_s + jitter_s + paused_s

    columns = {"timestamp": timestamps_s.round(6)}
    for name, by_joint in (("target_q", signals.commands), ("actual_q", measured), ("effort", signals.effort)):
        for joint, values in enumerate(by_joint):
            columns[f"{name}_{joint}"] = values.round(6)
    for axis, values in zip("xyz", signals.force_n, strict=True):
        columns[f"force_{axis}"] = values.round(3)
    columns["latency_ms"] = (1e3 * signals.latency_s).round(2)
    columns["grip_lost"] = signals.grip_lost
    table = pl.DataFrame(columns).fill_nan(None).filter(signals.is_logged)
    return SyntheticLog(table, planted)


class _Signals:
    """The true signals of an arm, which start healthy. Those of the joints have the shape (joints, samples)."""

    def __init__(self, arm: Arm, time_s: Floats, rng: np.random.Generator) -> None:
        samples = len(time_s)
        self.time_s = time_s
        self.commands = np.array([_joint_command(arm, time_s, rng) for _ in range(arm.joints)])
        self.position = np.array([_servo_response(arm, command) for command in self.commands])

        speed = np.gradient(self.position, axis=1) * arm.rate_hz
        gravity = 8 * np.cos(self.position)
        friction = 3 * np.tanh(speed)
        self.effort = gravity + friction + rng.normal(0, 0.15, self.position.shape)
        self._effort_limits = 1.6 * np.abs(self.effort).max(axis=1)

        is_gripping = np.sin(2 * np.pi * time_s / 7) > 0.3  # The tool carries a load for a part of each cycle.
        self.force_n = rng.normal(0, 0.6, (3, samples))
        self.force_n[2] += 4 + 9 * is_gripping

        self.latency_s = rng.gamma(4, 0.002, samples)
        self.grip_lost = np.zeros(samples, int)
        self.is_logged = np.ones(samples, bool)
        self._sensor_faults: list[tuple[str, int, slice]] = []

    def plant(self, kind: str, onset_s: float, rng: np.random.Generator) -> PlantedFault:
        """Add a fault of a random length and size."""
        duration_s = self._draw_duration_s(kind, onset_s, rng)
        window = slice(*np.searchsorted(self.time_s, (onset_s, onset_s + duration_s)))
        joint = rng.integers(len(self.position))
        sign = rng.choice([-1, 1])
        ramp = np.linspace(0, 1, window.stop - window.start + 2)[1:-1]
        bump = np.sin(np.pi * ramp)

        if kind == "grip_loss":
            self.grip_lost[window] = 1
        elif kind in ("sensor_dropout", "sensor_frozen"):
            self._sensor_faults.append((kind, int(joint), window))
        elif kind == "timing_gap":
            self.is_logged[window] = False
        elif kind == "latency":
            self.latency_s[window] += rng.uniform(0.08, 0.4)
        elif kind == "saturation":
            limit = self._effort_limits[joint]
            demand = self.effort[joint, window] + sign * 6 * limit * bump
            self.effort[joint, window] = np.clip(demand, -limit, limit)
        elif kind == "tracking_error":
            self.position[joint, window] += sign * rng.uniform(0.1, 0.4) * bump
        elif kind == "force_spike":
            axis = rng.integers(3)
            self.force_n[axis, window] += sign * rng.uniform(50, 200) * bump
        else:  # A drift.
            self.position[joint, window] += sign * rng.uniform(0.06, 0.2) * ramp
        return PlantedFault(kind, onset_s, onset_s + duration_s)

    def read_encoders(self, arm: Arm, rng: np.random.Generator) -> Floats:
        """Return the positions as they are measured: noisy, quantised, and frozen or NaN where a sensor fails."""
        measured: Floats = self.position + rng.normal(0, arm.noise_rad, self.position.shape)
        if arm.resolution_rad:
            measured = np.round(measured / arm.resolution_rad) * arm.resolution_rad
        for kind, joint, window in self._sensor_faults:
            measured[joint, window] = measured[joint, window.start] if kind == "sensor_frozen" else np.nan
        return measured

    def _draw_duration_s(self, kind: str, onset_s: float, rng: np.random.Generator) -> float:
        # Both are drawn whatever the kind, which the logs of each seed depend on.
        spike_s = rng.uniform(0.07, 0.3)
        ordinary_s = rng.uniform(0.3, 2)
        if kind == "force_spike":
            return spike_s
        if kind == "drift":
            return float(self.time_s[-1] - onset_s)
        return ordinary_s


def _joint_command(arm: Arm, time_s: Floats, rng: np.random.Generator) -> Floats:
    """Return one joint's target at each time, in radians."""
    if arm.motion == "waves":
        return _sum_of_sines(time_s, rng)

    legs = int(time_s[-1] / 0.7) + 3  # A move and its rest take 0.7 s at least.
    moving_s = rng.uniform(0.6, 1.8, legs)
    resting_s = rng.uniform(0.1, 1.2, legs)
    goals = rng.uniform(-1, 1, legs + 1)
    starts_s = np.concatenate([[0], (moving_s + resting_s).cumsum()])
    leg = np.searchsorted(starts_s, time_s, "right") - 1
    phase = np.clip((time_s - starts_s[leg]) / moving_s[leg], 0, 1) if arm.motion == "moves" else 1.0
    # This is the minimum-jerk profile.
    return goals[leg] + (goals[leg + 1] - goals[leg]) * phase**3 * (10 - 15 * phase + 6 * phase**2)


def _sum_of_sines(time_s: Floats, rng: np.random.Generator) -> Floats:
    waves = []
    for frequency_hz in rng.uniform((0.05, 0.2, 0.6), (0.2, 0.6, 1.2)):
        amplitude_rad = rng.uniform(0.1, 0.4)
        phase_rad = rng.uniform(0, 7)
        waves.append(amplitude_rad * np.sin(2 * np.pi * frequency_hz * time_s + phase_rad))
    return np.array(waves, dtype=float).sum(axis=0)


def _servo_response(arm: Arm, command: Floats) -> Floats:
    """Return the position of a servo with backlash, a delay and a first-order lag. Each command lasts for a period."""
    if arm.backlash_rad:
        command = _with_backlash(command, arm.backlash_rad)
    substep_s = 1 / _SUBSTEPS / arm.rate_hz
    fine_command = np.repeat(command, _SUBSTEPS)
    substeps = np.arange(len(fine_command))
    delayed = np.interp(substeps - arm.delay_s / substep_s - 1, substeps, fine_command)
    decay = np.exp(-substep_s / arm.time_constant_s)
    lagged, _ = lfilter([1 - decay], [1, -decay], delayed, zi=[decay * delayed[0]])
    sampled: Floats = lagged[::_SUBSTEPS]
    return arm.gain * sampled + arm.offset_rad


def _with_backlash(command: Floats, width_rad: float) -> Floats:
    """Return the output of a gear that moves only once the command has taken up its slack."""
    output = command.copy()
    position = command[0]
    for index, goal in enumerate(command.tolist()):
        position = min(max(position, goal - width_rad / 2), goal + width_rad / 2)
        output[index] = position
    return output
