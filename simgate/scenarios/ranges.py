"""Decide whether a new range of values, or a new limit, tests less than the old one."""

from typing import Literal

import numpy as np

from simgate.arrays import Floats
from simgate.faults.base import Harsher
from simgate.scenarios.values import Choice, Distribution

Easing = Literal["milder", "narrower", "changed"]

_SHARES = (np.arange(1024) + 0.5) / 1024
"""The evenly spaced quantiles at which two distributions are compared."""
_RELATIVE_TOLERANCE = 1e-9


def how_easier(old: Distribution, new: Distribution, harsher: Harsher) -> Easing | None:
    """Return how the new distribution tests less than the old one, or None if it tests at least as much.

    Widening a range toward its mild side counts as milder, since fewer of the episodes are then hard. Where neither
    side is known to be the mild one, any change may be an easing.
    """
    if old == new:
        return None
    old_low, old_high = old.bounds
    tolerance = _RELATIVE_TOLERANCE * max(abs(old_low), abs(old_high), 1e-9)
    if _is_milder(old, new, harsher, tolerance):
        return "milder"
    if _is_narrower(old, new, tolerance):
        return "narrower"
    if harsher == "either" and not _has_same_quantiles(old, new, tolerance):
        return "changed"
    return None


def only_helps(nominal: tuple[float, float], new: Distribution, harsher: Harsher) -> bool:
    """Return whether every draw is easier than the hardest case of the scene with no fault."""
    low, high = new.bounds
    nominal_low, nominal_high = nominal
    if harsher == "farther":
        return nominal_low < low and high < nominal_high
    if harsher == "higher":
        return high < nominal_high
    if harsher == "lower":
        return low > nominal_low
    return False


def is_looser(before: float, after: float | None, *, is_minimum: bool) -> bool:
    """Return whether a limit was removed or became easier to meet."""
    if after is None:
        return True
    return after < before if is_minimum else after > before


def _is_milder(old: Distribution, new: Distribution, harsher: Harsher, tolerance: float) -> bool:
    """Return whether the harsh end or the mean has moved toward the easy side."""
    old_low, old_high = old.bounds
    new_low, new_high = new.bounds
    old_values = _representative_values(old)
    new_values = _representative_values(new)
    high_end_fell = new_high < old_high - tolerance
    low_end_rose = new_low > old_low + tolerance
    if harsher == "farther":
        end_moved_toward_zero = (old_high > 0 and high_end_fell) or (old_low < 0 and low_end_rose)
        return end_moved_toward_zero or bool(np.abs(new_values).mean() < np.abs(old_values).mean() - tolerance)
    if harsher == "higher":
        return high_end_fell or bool(new_values.mean() < old_values.mean() - tolerance)
    if harsher == "lower":
        return low_end_rose or bool(new_values.mean() > old_values.mean() + tolerance)
    return False


def _is_narrower(old: Distribution, new: Distribution, tolerance: float) -> bool:
    """Return whether the width, the number of values or the standard deviation has shrunk."""
    old_low, old_high = old.bounds
    new_low, new_high = new.bounds
    if new_high - new_low < old_high - old_low - tolerance:
        return True
    if isinstance(old, Choice):
        return isinstance(new, Choice) and len(set(new.options)) < len(set(old.options))
    if isinstance(new, Choice):
        return old_low < old_high  # No list of values covers a whole range.
    return bool(_representative_values(new).std() < _representative_values(old).std() - tolerance)


def _has_same_quantiles(old: Distribution, new: Distribution, tolerance: float) -> bool:
    return all(abs(old.quantile(share) - new.quantile(share)) <= tolerance for share in _SHARES)


def _representative_values(distribution: Distribution) -> Floats:
    """Return equally likely values that have the distribution's mean and spread."""
    if isinstance(distribution, Choice):
        return np.array(distribution.options)
    return np.array([distribution.quantile(share) for share in _SHARES])
