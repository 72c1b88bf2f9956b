"""Check that a joint follows its command, and line the two up by cross-correlation. A servo's fit starts from this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from simgate.arrays import Bools, Floats
from simgate.fleet.logs.lag import CrossCorrelation, longest_lag
from simgate.fleet.logs.motion import Motion
from simgate.identification.records import NEVER_COMMANDED
from simgate.identification.servo import BLOCKS
from simgate.stats.signals import quantile, robust_range, shifted, smallest_step

_MIN_SAMPLES = 60
_MIN_CORRELATION = 0.5
_START_S = 2
"""This much of the start of each segment is left out of the first, rough comparison."""
_LONGEST_APPROACH_S = 4
_BOOTSTRAP_RESAMPLES = 200


@dataclass(frozen=True)
class Alignment:
    """How a joint that follows its command lines up with it."""

    used: Bools
    """True for the samples to fit, which come after the arm has reached its target."""
    lag: Floats
    """The estimate of the lag and the two ends of its interval, in samples."""
    slope: float
    """The change of the measurement for each unit of command."""


def align(motion: Motion) -> Alignment | str:
    """Line a joint's measurement up with its command, or return the reason why the log cannot show how it follows."""
    into_segment = motion.samples_into_segment()
    segment_length = np.bincount(motion.segment)[motion.segment]
    used = into_segment >= np.minimum(_START_S / motion.period_s, segment_length // 5)
    if used.sum() < _MIN_SAMPLES + longest_lag(motion):
        return f"the log has only {len(motion)} samples of it"
    measured = motion.measured[used]
    if robust_range(motion.command[used]) < 1e-6:
        return NEVER_COMMANDED
    if robust_range(measured) < max(3 * smallest_step(measured), 1e-9):
        return "it does not move, or by no more than a few counts of its encoder"
    rough_lag, correlation = CrossCorrelation(motion, used, horizon=0).best()
    if correlation < _MIN_CORRELATION:
        return f"its measurement does not follow its command (their correlation is {correlation:.2f} at best)"

    delayed_command = shifted(motion.command, rough_lag)
    slope, level = np.polyfit(delayed_command[used], measured, 1)
    # An arm may start far from its target. Each segment counts from a few lags after it has arrived.
    error = np.abs(motion.measured - slope * delayed_command - level)
    is_early = into_segment < np.minimum(_LONGEST_APPROACH_S / motion.period_s, segment_length // 3)
    is_approaching = is_early & (error > 3 * quantile(error[used], 0.95))
    arrival = np.zeros(motion.segment.max() + 1)
    np.maximum.at(arrival, motion.segment[is_approaching], into_segment[is_approaching])
    settling = np.minimum(6 * max(rough_lag, 1), segment_length // 8)
    used = into_segment > arrival[motion.segment] + settling
    return Alignment(used, _lag_of_changes(motion, used, rough_lag), float(slope))


def widened(estimate: Floats, *others: Sequence[float] | Floats) -> Floats:
    """Return an estimate, as (value, low, high), with its interval widened to cover itself and all these values."""
    values = np.concatenate([estimate, *others])
    return np.array([estimate[0], values.min(), values.max()])


def _lag_of_changes(motion: Motion, used: Bools, rough_lag: float) -> Floats:
    """Estimate the lag by lining up the signals' changes. The interval covers a block bootstrap and `rough_lag`."""
    correlation = CrossCorrelation(_denoised(motion, used), used, horizon=1, blocks=BLOCKS)
    rng = np.random.default_rng(0)
    block_weights = rng.multinomial(BLOCKS, [1 / BLOCKS] * BLOCKS, _BOOTSTRAP_RESAMPLES).astype(float)
    resampled_lags = [correlation.best(weights)[0] for weights in block_weights]
    low, high = np.quantile(resampled_lags, [0.025, 0.975])
    lag, _ = correlation.best()
    return widened(np.array([lag, low, high]), [rough_lag])


def _denoised(motion: Motion, used: Bools) -> Motion:
    """Smooth the motion until noise no longer swamps its changes. Smoothing both signals alike shifts neither."""
    smoothed = motion
    for next_width in (1, 2, 4, 8, 16, 32):
        changes = np.diff(smoothed.measured)[used[1:]]
        if np.diff(changes).std() < 0.25 * changes.std():
            break
        if next_width <= 2:  # With little or no smoothing, a clear correlation is enough too.
            _, correlation = CrossCorrelation(smoothed, used, horizon=1).best()
            if correlation > 0.7:
                break
        smoothed = replace(
            motion,
            command=gaussian_filter1d(motion.command, next_width),
            measured=gaussian_filter1d(motion.measured, next_width),
        )
    return smoothed
