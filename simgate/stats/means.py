"""Intervals on the mean of numbers whose range is not used. They are approximate, so no `ship` rests on them."""

from simgate.arrays import Floats


def paired_interval(a: Floats, b: Floats, confidence: float) -> tuple[float, float] | None:
    """Return Student's two-sided interval on the mean of b less a, or None for fewer than two pairs."""
    from scipy import special

    if len(a) < 2:
        return None
    differences = b - a
    half = special.stdtrit(len(a) - 1, (1 + confidence) / 2) * differences.std(ddof=1) / len(a) ** 0.5
    return float(differences.mean() - half), float(differences.mean() + half)
