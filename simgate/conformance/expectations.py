"""Compare a measurement with what was expected, and say both if they disagree. A NaN or a None meets no expectation."""

import math

import numpy as np
from numpy.typing import ArrayLike

_ROUNDING = 1e-6
"""The relative tolerance where none is stated."""
_NEAR_ZERO = 1e-12


class Mismatch(Exception):
    """A measurement is not what was expected. The message names the quantity, and gives both values."""


def expect_close(
    quantity: str, measured: ArrayLike | None, expected: ArrayLike, *, within: float = 0.0, share: float = 0.0
) -> None:
    """Raise unless each value is `within` an amount of the expected one, or within a `share` of it.

    With neither, only rounding may differ. `expected` is one number for all the values, or has their shape.
    """
    measured_values = np.asarray(measured, dtype=float)
    expected_values = np.asarray(expected, dtype=float)
    if expected_values.ndim and expected_values.shape != measured_values.shape:
        raise Mismatch(f"{quantity}: expected the shape {expected_values.shape}, and measured {measured_values.shape}.")
    if not measured_values.size:
        raise Mismatch(f"{quantity}: nothing was measured.")

    expected_values = np.broadcast_to(expected_values, measured_values.shape).ravel()
    measured_values = measured_values.ravel()
    if not within and not share:
        share = _ROUNDING
    tolerances = np.maximum(share * np.abs(expected_values), within or _NEAR_ZERO)
    excess = np.abs(measured_values - expected_values) - tolerances
    worst = int(np.argmax(excess))  # A NaN counts as the greatest.
    if excess[worst] <= 0:
        return
    place = f", at index {worst} of {len(excess)}" if len(excess) > 1 else ""
    raise Mismatch(
        f"{quantity}{place}: expected {expected_values[worst]:.6g} ± {tolerances[worst]:.2g}, "
        f"and measured {measured_values[worst]:.6g}."
    )


def expect_between(
    quantity: str, measured: float | np.floating | None, above: float = -math.inf, below: float = math.inf
) -> None:
    """Raise unless the value is more than `above` and less than `below`."""
    if measured is not None and above < measured < below:
        return
    bounds = []
    if above != -math.inf:
        bounds.append(f"more than {above:.6g}")
    if below != math.inf:
        bounds.append(f"less than {below:.6g}")
    value = "nothing" if measured is None else f"{measured:.6g}"
    raise Mismatch(f"{quantity}: expected {' and '.join(bounds)}, and measured {value}.")


def expect_all(things: str, flags: ArrayLike) -> None:
    """Raise unless there are flags, and each is true. `things` says what a true one counts."""
    values = np.asarray(flags, dtype=bool)
    if not values.size or not values.all():
        raise Mismatch(f"{things}: expected all {values.size}, and measured {values.sum()}.")
