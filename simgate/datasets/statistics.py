"""A feature's statistics, as LeRobot keeps them: for each episode, and over all."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints

Statistics = dict[str, Floats]
"""`min`, `max`, `mean` and `std` are (groups, channels), and `count` is (groups, 1)."""
NAMES = ("min", "max", "mean", "std", "count")
QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}


def finite(values: NDArray[Any]) -> Floats:
    """JSON has no infinity, which a range finder may well give."""
    return np.asarray(np.nan_to_num(values), dtype=np.float64)


def of_episodes(values: NDArray[Any], lengths: Ints) -> Statistics:
    """`values` is (frames, channels)."""
    starts, counts, numbers = np.cumsum(lengths) - lengths, lengths[:, None].astype(np.float64), finite(values)
    means = np.add.reduceat(numbers, starts) / counts
    deviations = numbers - np.repeat(means, lengths, axis=0)
    extremes = {"min": np.minimum.reduceat(numbers, starts), "max": np.maximum.reduceat(numbers, starts)}
    return extremes | {"mean": means, "std": np.sqrt(np.add.reduceat(deviations**2, starts) / counts), "count": counts}


def of_pictures(pictures: NDArray[Any], scale: float) -> Statistics:
    """Of one episode, by colour. `count` is in frames."""
    pixels = pictures.reshape(len(pictures), -1, pictures.shape[-1])
    each = [of_episodes(one * scale, np.array([len(one)])) for one in pixels]
    return pooled({name: np.concatenate([one[name] for one in each]) for name in NAMES}) | {
        "count": np.array([[float(len(pixels))]])
    }


def pooled(parts: Mapping[str, Floats]) -> Statistics:
    """As one group."""
    counts = parts["count"]
    mean = (parts["mean"] * counts).sum(axis=0) / counts.sum()
    variance = ((parts["std"] ** 2 + (parts["mean"] - mean) ** 2) * counts).sum(axis=0) / counts.sum()
    found = parts["min"].min(axis=0), parts["max"].max(axis=0), mean, np.sqrt(variance), counts.sum(axis=0)
    return {name: values[None] for name, values in zip(NAMES, found, strict=True)}
