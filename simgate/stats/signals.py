"""Robust measures of a sampled signal, such as a joint's position in a robot's log."""

import numpy as np

from simgate.arrays import Bools, Floats, Ints

_QUANTILE_SAMPLES = 50_000
"""About so many samples are enough for a quantile."""
_STD_PER_MAD = 1.4826
"""A normal distribution's standard deviation, over its median absolute deviation."""
_THIRD_DIFFERENCE_GAIN = 20
"""A third difference multiplies the variance of white noise by 1 + 9 + 9 + 1."""
_TIME_TOLERANCE_S = 1e-6


def thinned(values: Floats) -> Floats:
    """Return evenly spaced samples, enough of them for a quantile."""
    stride = (len(values) // _QUANTILE_SAMPLES) | 1  # It is odd, so that it does not lock on to every other sample.
    return values[::stride]


def quantile(values: Floats, share: float) -> float:
    """Return a quantile of the thinned values, or 0 if there are none."""
    if not len(values):
        return 0.0
    return float(np.quantile(thinned(values), share))


def robust_range(values: Floats) -> float:
    """Return the distance from the 1st to the 99th percentile."""
    return quantile(values, 0.99) - quantile(values, 0.01)


def robust_std(values: Floats) -> float:
    """Estimate the standard deviation of a normal sample from its median absolute deviation."""
    deviations = np.abs(thinned(values) - quantile(values, 0.5))
    return _STD_PER_MAD * quantile(deviations, 0.5)


def white_noise_std(values: Floats) -> float:
    """Estimate the standard deviation of white noise on a smooth signal.

    Third differences remove the signal. Those above three times their 90th percentile are left out as outliers.
    """
    differences = np.abs(thinned(np.diff(values, 3)))
    if not len(differences):
        return 0.0
    inliers = differences[differences <= 3 * quantile(differences, 0.9)]
    return float(np.sqrt(np.mean(inliers**2) / _THIRD_DIFFERENCE_GAIN))


def smallest_step(values: Floats) -> float:
    """Return the smallest step that the signal takes, which is an encoder's resolution, or 0 if it never moves."""
    steps = np.abs(np.diff(values))
    if not steps.any():
        return 0.0
    return float(steps.min(where=steps > 0, initial=np.inf))


def true_runs(mask: Bools) -> tuple[Ints, Ints]:
    """Return the first index of each run of true values, and the last index of each."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2] - 1


def lasting_runs(mask: Bools, time_s: Floats, min_duration_s: float, min_samples: int = 1) -> list[tuple[int, int]]:
    """Return the first and the last index of each run of true values that is long enough in time and in samples."""
    first, last = true_runs(mask)
    lasts_long_enough = time_s[last] - time_s[first] >= min_duration_s - _TIME_TOLERANCE_S
    has_enough_samples = last - first + 1 >= min_samples
    is_lasting = lasts_long_enough & has_enough_samples
    return list(zip(first[is_lasting].tolist(), last[is_lasting].tolist(), strict=True))


def shifted(values: Floats, samples: float) -> Floats:
    """Delay the signal by a number of samples, or advance it if that is negative.

    A fraction of a sample is interpolated linearly. The value at an end is repeated to fill the gap.
    """
    whole, fraction = divmod(samples, 1.0)
    if fraction:
        less_delayed = shifted(values, whole)
        more_delayed = shifted(values, whole + 1)
        return less_delayed + fraction * (more_delayed - less_delayed)
    padding = min(abs(int(whole)), len(values))
    if whole > 0:
        return np.pad(values, (padding, 0), "edge")[: len(values)]
    return np.pad(values, (0, padding), "edge")[padding:]


def block_means(values: Floats, size: int) -> Floats:
    """Return the mean of each block of `size` samples. An incomplete last block is dropped."""
    blocks = len(values) // size
    means: Floats = values[: blocks * size].reshape(-1, size).mean(axis=1)
    return means
