"""Synthetic logs of an arm, with faults planted at known times. Nothing here uses simgate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Arm:
    rate_hz: float = 100.0
    motion: str = "moves"
    """Point to point with rests between, sums of sines, or jumps."""
    delay_s: float = 0.04
    time_constant_s: float = 0.04
    gain: float = 0.97
    offset_rad: float = 0.01
    backlash_rad: float = 0.0
    noise_rad: float = 5e-4
    resolution_rad: float = 0.0
    jitter: float = 0.0
    """Of the timestamps, as a share of the period."""
    joints: int = 6

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Arm":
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
class Planted:
    type: str
    start_s: float
    end_s: float


@dataclass
class MadeLog:
    table: pl.DataFrame
    planted: list[Planted] = field(default_factory=list)


def _command(arm: Arm, time_s: Floats, rng: np.random.Generator) -> Floats:
    if arm.motion == "waves":
        waves = (
            rng.uniform(0.1, 0.4) * np.sin(2 * np.pi * hz * time_s + rng.uniform(0, 7))
            for hz in rng.uniform((0.05, 0.2, 0.6), (0.2, 0.6, 1.2))
        )
        return np.array(list(waves), dtype=float).sum(axis=0)
    legs = int(time_s[-1] / 0.7) + 3
    moving_s, resting_s, goals = rng.uniform(0.6, 1.8, legs), rng.uniform(0.1, 1.2, legs), rng.uniform(-1, 1, legs + 1)
    starts_s = np.concatenate([[0], (moving_s + resting_s).cumsum()])
    leg = np.searchsorted(starts_s, time_s, "right") - 1
    done = np.clip((time_s - starts_s[leg]) / moving_s[leg], 0, 1) if arm.motion == "moves" else 1.0
    return goals[leg] + (goals[leg + 1] - goals[leg]) * done**3 * (10 - 15 * done + 6 * done**2)


def _follow(arm: Arm, command: Floats) -> Floats:
    """A servo that holds each command for a period, stepped four times finer than it is logged."""
    slack, at = command.copy(), command[0]
    for index, goal in enumerate(command.tolist() if arm.backlash_rad else []):
        slack[index] = at = min(max(at, goal - arm.backlash_rad / 2), goal + arm.backlash_rad / 2)
    fine, step_s = np.repeat(slack, 4), 0.25 / arm.rate_hz
    late = np.interp(np.arange(len(fine)) - arm.delay_s / step_s - 1, np.arange(len(fine)), fine)
    keep = np.exp(-step_s / arm.time_constant_s)
    followed: Floats = lfilter([1 - keep], [1, -keep], late, zi=[keep * late[0]])[0][::4]
    return arm.gain * followed + arm.offset_rad


def make_log(arm: Arm, seconds: float, seed: int, faults: Sequence[str] = (), pause_s: float = 0.0) -> MadeLog:
    """The faults are spread evenly. With `pause_s`, the recording stops for that long in the middle."""
    rng, samples = np.random.default_rng(seed), int(seconds * arm.rate_hz)
    time_s = np.arange(samples) / arm.rate_hz
    commands = np.array([_command(arm, time_s, rng) for _ in range(arm.joints)])
    true = np.array([_follow(arm, command) for command in commands])
    speed = np.gradient(true, axis=1) * arm.rate_hz
    effort = 8 * np.cos(true) + 3 * np.tanh(speed) + rng.normal(0, 0.15, true.shape)
    gripping = np.sin(2 * np.pi * time_s / 7) > 0.3  # Each cycle, the tool carries a load.
    force = rng.normal(0, 0.6, (3, samples)) + np.array([[0], [0], [1]]) * (4 + 9 * gripping)
    signals = _Signals(time_s, true, effort, force, rng.gamma(4, 0.002, samples))
    places_s = np.linspace(0, seconds, len(faults) + 2)[1:-1] + rng.uniform(-2, 2, len(faults))
    planted = [signals.plant(kind, at_s, rng) for kind, at_s in zip(faults, places_s, strict=True)]
    measured = signals.position + rng.normal(0, arm.noise_rad, true.shape)
    measured = np.round(measured / arm.resolution_rad) * arm.resolution_rad if arm.resolution_rad else measured
    for joint, window, frozen in signals.lost:
        measured[joint, window] = measured[joint, window.start] if frozen else np.nan
    stamps_s = START_S + time_s + rng.normal(0, arm.jitter / arm.rate_hz, samples) + pause_s * (time_s > seconds / 2)
    columns = {"timestamp": stamps_s.round(6)}
    for name, rows in (("target_q", commands), ("actual_q", measured), ("effort", signals.effort)):
        columns |= {f"{name}_{joint}": row.round(6) for joint, row in enumerate(rows)}
    columns |= {f"force_{axis}": row.round(3) for axis, row in zip("xyz", signals.force, strict=True)}
    table = pl.DataFrame(columns | {"latency_ms": (1e3 * signals.latency_s).round(2), "grip_lost": signals.flag})
    return MadeLog(table.fill_nan(None).filter(signals.logged), planted)


class _Signals:
    def __init__(self, time_s: Floats, position: Floats, effort: Floats, force: Floats, latency_s: Floats) -> None:
        self.time_s, self.position, self.effort, self.force, self.latency_s = time_s, position, effort, force, latency_s
        self.flag, self.logged = np.zeros(len(time_s), int), np.ones(len(time_s), bool)
        self.lost: list[tuple[int, slice, bool]] = []
        self._limits = 1.6 * np.abs(effort).max(axis=1)

    def plant(self, kind: str, at_s: float, rng: np.random.Generator) -> Planted:
        length_s = {"force_spike": rng.uniform(0.07, 0.3), "drift": self.time_s[-1] - at_s}.get(
            kind, rng.uniform(0.3, 2)
        )
        window = slice(*np.searchsorted(self.time_s, (at_s, at_s + length_s)))
        joint, sign = rng.integers(len(self.position)), rng.choice([-1, 1])
        share = np.linspace(0, 1, window.stop - window.start + 2)[1:-1]
        if kind == "grip_loss":
            self.flag[window] = 1
        elif kind in ("sensor_dropout", "sensor_frozen"):
            self.lost.append((int(joint), window, kind == "sensor_frozen"))
        elif kind == "timing_gap":
            self.logged[window] = False
        elif kind == "latency":
            self.latency_s[window] += rng.uniform(0.08, 0.4)
        elif kind == "saturation":
            pushed = self.effort[joint, window] + sign * 6 * self._limits[joint] * np.sin(np.pi * share)
            self.effort[joint, window] = np.clip(pushed, -self._limits[joint], self._limits[joint])
        elif kind == "tracking_error":
            self.position[joint, window] += sign * rng.uniform(0.1, 0.4) * np.sin(np.pi * share)
        elif kind == "force_spike":
            self.force[rng.integers(3), window] += sign * rng.uniform(50, 200) * np.sin(np.pi * share)
        else:
            self.position[joint, window] += sign * rng.uniform(0.06, 0.2) * share
        return Planted(kind, at_s, at_s + length_s)
