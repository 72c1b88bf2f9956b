"""Compute a feature's statistics as LeRobot stores them: for each episode, and over the whole dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints

Statistics = dict[str, Floats]
"""Figures for one or more groups of frames, by name. `count` is (groups, 1), and the others are (groups, channels)."""
NAMES = ("min", "max", "mean", "std", "count")
_QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}


def episode_statistics(values: NDArray[Any], lengths: Ints) -> Statistics:
    """Return the statistics of each episode. `values` is (frames, channels), with one episode after another."""
    numbers = _make_finite(values)
    starts = np.cumsum(lengths) - lengths
    counts = lengths[:, None].astype(np.float64)
    means = np.add.reduceat(numbers, starts) / counts
    deviations = numbers - np.repeat(means, lengths, axis=0)
    return {
        "min": np.minimum.reduceat(numbers, starts),
        "max": np.maximum.reduceat(numbers, starts),
        "mean": means,
        "std": np.sqrt(np.add.reduceat(deviations**2, starts) / counts),
        "count": counts,
    }


def image_statistics(images: NDArray[Any], scale: float) -> Statistics:
    """Return the statistics of one episode's pixels times `scale`, by channel. `count` is in frames, not pixels."""
    frames = images.reshape(len(images), -1, images.shape[-1])
    per_frame = [episode_statistics(pixels * scale, np.array([len(pixels)])) for pixels in frames]
    total = pooled(concatenate(per_frame))
    total["count"] = np.array([[float(len(frames))]])
    return total


def quantiles(sample: NDArray[Any]) -> Statistics:
    """Return LeRobot's five quantiles of a (frames, channels) sample, as one group."""
    values = np.quantile(_make_finite(sample), list(_QUANTILES.values()), axis=0)
    return dict(zip(_QUANTILES, values[:, None], strict=True))


def concatenate(parts: Sequence[Statistics]) -> Statistics:
    """Return the groups of all the parts, in order."""
    return {name: np.concatenate([part[name] for part in parts]) for name in NAMES}


def pooled(groups: Mapping[str, Floats]) -> Statistics:
    """Merge the groups into one, whose statistics are exactly those of all their frames."""
    counts = groups["count"]
    mean = (groups["mean"] * counts).sum(axis=0) / counts.sum()
    mean_square_deviations = groups["std"] ** 2 + (groups["mean"] - mean) ** 2
    variance = (mean_square_deviations * counts).sum(axis=0) / counts.sum()
    merged = {
        "min": groups["min"].min(axis=0),
        "max": groups["max"].max(axis=0),
        "mean": mean,
        "std": np.sqrt(variance),
        "count": counts.sum(axis=0),
    }
    return {name: values[None] for name, values in merged.items()}


def _make_finite(values: NDArray[Any]) -> Floats:
    """Replace NaN and infinity, which JSON lacks and a range finder may well give."""
    return np.asarray(np.nan_to_num(values), dtype=np.float64)
