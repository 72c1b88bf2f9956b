"""Intervals on the mean of numbers whose range is not used. They are approximate, so no `ship` rests on them."""

from simgate.arrays import Floats


def paired_interval(a: Floats, b: Floats, confidence: float) -> tuple[float, float] | None:
    """Return Student's two-sided t-interval on the mean of `b - a`, or None for fewer than two pairs."""
    from scipy import special

    pairs = len(a)
    if pairs < 2:
        return None
    differences = b - a
    t_quantile = special.stdtrit(pairs - 1, (1 + confidence) / 2)
    half_width = t_quantile * differences.std(ddof=1) / pairs**0.5
    mean = differences.mean()
    return float(mean - half_width), float(mean + half_width)
