"""Faults that show in the logged values themselves: readings that repeat, that are coarse, or that are mostly noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.diagnosis.baseline import Baseline
from simgate.diagnosis.models.base import FaultModel
from simgate.diagnosis.models.commands import span_of_gaps_s
from simgate.diagnosis.models.sensors import NoiseModel
from simgate.diagnosis.replay import Replayer
from simgate.diagnosis.request import Candidate
from simgate.faults.base import DURATION, ONSET, FaultDraw

_LEAST_STALE_TICKS = 3
_MOVED_DEVIATIONS = 3.0
"""A repeat is stale only if the model says that the value moved by this many times its noise."""
_LAST_TICKS = 40
_LEAST_STEPS = 8
"""So many changes must be whole steps before a signal counts as rounded."""
_OFF_GRID = 0.02
_LEAST_NOISE_SEVERITY = 0.6


@dataclass(frozen=True)
class Rounding:
    """An observation that moves only in whole steps, from some tick on."""

    signal: str
    step: float
    onset: int


def repeated_readings(replayer: Replayer) -> Bools:
    """Return which logged values belong to an observation that is exactly what it was a tick before."""
    is_repeat = np.zeros(replayer.logged.shape, bool)
    for signal in set(replayer.channels.signals):
        members = replayer.channels.of_signal(signal)
        is_unchanged = (np.diff(replayer.logged[:, members], axis=0) == 0).all(axis=1)
        is_repeat[1:, members] = is_unchanged[:, None]
    return is_repeat


def find_roundings(replayer: Replayer, candidates: Sequence[Candidate]) -> list[Rounding]:
    """Return the observations whose steps are coarse enough to be a cause. Every real encoder has fine ones."""
    roundings = []
    for candidate in candidates:
        if candidate.fault != "quantisation" or candidate.target not in replayer.channels.signals:
            continue
        changes = np.abs(np.diff(replayer.logged[:, replayer.channels.of_signal(candidate.target)], axis=0))
        last_changes = changes[-_LAST_TICKS:][changes[-_LAST_TICKS:] > 0]
        if not len(last_changes) or last_changes.min() < candidate.strength_at(0.0):
            continue
        steps = changes / last_changes.min()
        off_grid_rows = np.flatnonzero((np.abs(steps - steps.round()) > _OFF_GRID).any(axis=1))
        onset = int(off_grid_rows[-1]) + 1 if len(off_grid_rows) else 0
        if np.count_nonzero(changes[onset:]) >= _LEAST_STEPS:
            roundings.append(Rounding(candidate.target, float(last_changes.min()), onset))
    return roundings


def rounding_noise(replayer: Replayer, roundings: Sequence[Rounding]) -> Floats | None:
    """Return the noise that stands for the roundings in a replay, (ticks, channels), or None if there are none."""
    if not roundings:
        return None
    noise = np.zeros_like(replayer.logged)
    for rounding in roundings:
        noise[rounding.onset :, replayer.channels.of_signal(rounding.signal)] = rounding.step / 2
    return noise


def rounding_faults(roundings: Sequence[Rounding], period_s: float) -> list[FaultDraw]:
    """Return each rounding as a fault."""
    return [
        FaultDraw("quantisation", rounding.signal, {"step": rounding.step, **_onset(rounding.onset, period_s)})
        for rounding in roundings
    ]


def stale_faults(baseline: Baseline) -> Iterator[FaultDraw]:
    """Yield a fault for each observation that stood still while the robot moved: in one gap frozen, else dropped."""
    replayer = baseline.replayer
    period_s = replayer.spec.period_s
    for signal in dict.fromkeys(replayer.channels.signals):
        repeats = _runs_of_repeats(baseline, signal)
        gaps = [run for run in repeats if _is_stale(baseline, signal, run)]
        stale_ticks = sum(map(len, gaps))
        if stale_ticks < _LEAST_STALE_TICKS or _is_slow_sensor(repeats):
            continue
        first_tick = gaps[0].start
        if len(gaps) == 1:
            has_ended = gaps[0].stop < len(replayer.all_ticks)
            duration = {DURATION: round((stale_ticks + 1) * period_s, 6)} if has_ended else {}
            yield FaultDraw("sensor_frozen", signal, {ONSET: round((first_tick - 1) * period_s, 6), **duration})
            continue
        share = stale_ticks / (len(replayer.all_ticks) - first_tick)
        values = {"seconds": span_of_gaps_s(stale_ticks / len(gaps), share, period_s), "share": share}
        yield FaultDraw("sensor_dropout", signal, values | _onset(first_tick, period_s))


def _runs_of_repeats(baseline: Baseline, signal: str) -> list[range]:
    replayer = baseline.replayer
    members = replayer.channels.of_signal(signal)
    readings = baseline.hypothesis.readings
    # Where the actions repeat too, it is the log that has a gap, and the policy may have seen all.
    is_gap_in_log = ~readings.is_valid.any(axis=1) & (np.diff(replayer.sent, axis=0, prepend=np.nan) == 0).all(axis=1)
    is_repeat = ~readings.is_valid[:, members[0]] & ~is_gap_in_log
    edges = np.flatnonzero(np.diff(is_repeat, prepend=False, append=False)).reshape(-1, 2)
    return [range(start, stop) for start, stop in edges.tolist()]


def _is_stale(baseline: Baseline, signal: str, repeats: range) -> bool:
    """Return whether the model says that an observation moved while its readings did not."""
    if repeats.start == 1 and repeats.stop < len(baseline.levels) / 4:
        return False  # A late sensor repeats its first reading.
    members = baseline.replayer.channels.of_signal(signal)
    predicted = baseline.track.predicted[repeats.start - 1 : repeats.stop, members]
    moved = np.abs(predicted - predicted[0]) / baseline.hypothesis.readings.noise[members]
    return bool((moved > _MOVED_DEVIATIONS).any())


def _is_slow_sensor(gaps: Sequence[range]) -> bool:
    """Return whether the gaps are those of a sensor that is always read less often than the policy runs."""
    lengths = [len(gap) for gap in gaps]
    spacings = np.diff([gap.start for gap in gaps])
    if len(gaps) < _LEAST_STEPS or np.ptp(lengths) > 1:
        return False
    usual_spacing = np.median(spacings)
    return bool(np.mean(np.abs(spacings - usual_spacing) <= 1) > 0.8 and gaps[0].start <= 3 * usual_spacing)


def lasting_noise(models: Sequence[FaultModel]) -> list[FaultDraw]:
    """Return the noise of an observation that is drowned in it throughout, if just one is.

    A replay takes such noise for the sensor's own, so the robot does not depart from it. Less noise than that may be
    what the sensor always has.
    """
    drowned = [
        FaultDraw(model.candidate.fault, model.candidate.target, {model.strength_key: model.usual_level})
        for model in models
        if isinstance(model, NoiseModel) and model.is_drowned
        if model.candidate.severity_of(model.usual_level) >= _LEAST_NOISE_SEVERITY
    ]
    return drowned if len(drowned) == 1 else []


def _onset(tick: int, period_s: float) -> dict[str, float]:
    return {ONSET: round(tick * period_s, 6)} if tick else {}
