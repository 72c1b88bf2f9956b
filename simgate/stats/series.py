"""Pure functions over sampled signals."""

import numpy as np

from simgate.arrays import Bools, Floats, Ints

_SAMPLED = 50_000


def thinned(values: Floats) -> Floats:
    """Enough of them for a quantile. The stride is odd, so that it does not lock on to every other sample."""
    return values[:: (len(values) // _SAMPLED) | 1]


def quantile(values: Floats, share: float) -> float:
    return float(np.quantile(thinned(values), share)) if len(values) else 0.0


def span(values: Floats) -> float:
    """The range, less the outer hundredths."""
    return quantile(values, 0.99) - quantile(values, 0.01)


def scatter(values: Floats) -> float:
    """The standard deviation of a normal sample, from the median absolute deviation."""
    return 1.4826 * quantile(np.abs(thinned(values) - quantile(values, 0.5)), 0.5)


def white_noise(values: Floats) -> float:
    """The standard deviation of white noise on a smooth signal, from its third differences less their outliers."""
    third = np.abs(thinned(np.diff(values, 3)))
    return float(np.sqrt(np.mean(third[third <= 3 * quantile(third, 0.9)] ** 2) / 20)) if len(third) else 0.0


def quantum(values: Floats) -> float:
    """The smallest step that the signal takes, which is an encoder's resolution."""
    steps = np.abs(np.diff(values))
    return float(steps.min(where=steps > 0, initial=np.inf)) if steps.any() else 0.0


def runs(mask: Bools) -> tuple[Ints, Ints]:
    """The first and the last index of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2] - 1


def lasting(mask: Bools, time_s: Floats, least_s: float, least: int = 1) -> list[tuple[int, int]]:
    """The runs of at least `least` samples that last at least `least_s`."""
    first, last = runs(mask)
    kept = (time_s[last] - time_s[first] >= least_s - 1e-6) & (last - first + 1 >= least)
    return list(zip(first[kept].tolist(), last[kept].tolist(), strict=True))


def shifted(values: Floats, samples: float) -> Floats:
    """Later by a number of samples that need not be whole. The values at the ends are held."""
    whole, part = divmod(samples, 1.0)
    if part:
        later = shifted(values, whole)
        return later + part * (shifted(values, whole + 1) - later)
    by = min(abs(int(whole)), len(values))
    return np.pad(values, (by, 0), "edge")[: len(values)] if whole > 0 else np.pad(values, (0, by), "edge")[by:]


def pooled(values: Floats, size: int) -> Floats:
    """The mean of each `size` samples."""
    means: Floats = values[: len(values) // size * size].reshape(-1, size).mean(axis=1)
    return means
