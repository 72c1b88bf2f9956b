"""Whether one way of drawing a value tests less than another."""

from typing import Literal

import numpy as np

from simgate.arrays import Floats
from simgate.faults.base import Harsher
from simgate.scenarios.values import Choice, Distribution

_SHARES = (np.arange(1024) + 0.5) / 1024


def easier(old: Distribution, new: Distribution, harsher: Harsher) -> Literal["milder", "narrower", "changed"] | None:
    """How the new one tests less, or None where it tests at least as much.

    Widening a range toward its mild side is milder too: fewer of the episodes are then hard. Where no side is known to
    be the mild one, any change may be that.
    """
    if old == new:
        return None
    (was_low, was_high), (low, high) = old.bounds, new.bounds
    before, after = _spread(old), _spread(new)
    slack = 1e-9 * max(abs(was_low), abs(was_high), 1e-9)
    if _milder(old, new, harsher, before, after, slack):
        return "milder"
    if isinstance(old, Choice) and isinstance(new, Choice):
        thinner = len(set(new.options)) < len(set(old.options))
    elif isinstance(new, Choice):
        thinner = was_low < was_high  # No list of values stands for a whole range.
    else:
        thinner = not isinstance(old, Choice) and bool(after.std() < before.std() - slack)
    if thinner or high - low < was_high - was_low - slack:
        return "narrower"
    same = all(abs(old.quantile(share) - new.quantile(share)) <= slack for share in _SHARES)
    return "changed" if harsher == "either" and not same else None


def _milder(
    old: Distribution, new: Distribution, harsher: Harsher, before: Floats, after: Floats, slack: float
) -> bool:
    (was_low, was_high), (low, high) = old.bounds, new.bounds
    if harsher == "farther":
        retreats = (was_high > 0 and high < was_high - slack) or (was_low < 0 and low > was_low + slack)
        return retreats or bool(np.abs(after).mean() < np.abs(before).mean() - slack)
    if harsher == "higher":
        return high < was_high - slack or bool(after.mean() < before.mean() - slack)
    return harsher == "lower" and (low > was_low + slack or bool(after.mean() > before.mean() + slack))


def only_helps(nominal: tuple[float, float], new: Distribution, harsher: Harsher) -> bool:
    """Whether every draw is easier than the hardest case of the scene with no fault."""
    (low, high), (usual_low, usual_high) = new.bounds, nominal
    if harsher == "farther":
        return usual_low < low and high < usual_high
    return (harsher == "higher" and high < usual_high) or (harsher == "lower" and low > usual_low)


def _spread(value: Distribution) -> Floats:
    return np.array(value.options if isinstance(value, Choice) else [value.quantile(share) for share in _SHARES])
