"""Failures whose probability is known exactly, for benchmarks/risk.py.

Each is a function of standard normal points, (episodes, dimensions), and of a generator that stands for the seed. It
returns whether each episode failed, and its guide.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from simgate.arrays import Bools, Floats

RATE = 1e-4
LEVEL = float(stats.norm.isf(RATE))
HALF_LEVEL = float(stats.norm.isf(RATE / 2))

Simulate = Callable[[Floats, np.random.Generator], tuple[Bools, Floats]]


@dataclass(frozen=True)
class Problem:
    name: str
    dimensions: int
    simulate: Simulate


def _total(points: Floats) -> Floats:
    return np.asarray(points.sum(axis=1) / np.sqrt(points.shape[1]))


def _past(guide: Floats, level: float) -> tuple[Bools, Floats]:
    return guide > level, guide


def one_way(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    return _past(_total(points), LEVEL)


def opposite_ways(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    return _past(np.abs(_total(points)), HALF_LEVEL)


def two_sums(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    return _past(np.maximum(_total(points[:, 0::2]), -_total(points[:, 1::2])), HALF_LEVEL)


def one_way_unseen(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """The guide follows a way to fail that has a tenth of the probability, and says nothing of the other."""
    failed = (points[:, 0] > stats.norm.isf(0.1 * RATE)) | (points[:, 1] < stats.norm.ppf(0.9 * RATE))
    return failed, points[:, 0]


def no_guide(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    return np.maximum(points[:, 0], points[:, 1]) > HALF_LEVEL, np.zeros(len(points))


def two_corners(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """Three uniform values are all high, or all low."""
    shares = special.ndtr(points[:, :3])
    return _past(np.abs(shares.sum(axis=1) - 1.5), 1.5 - (3 * RATE) ** (1 / 3))


def narrow_window(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """Two uniform values lie in a small disc inside their ranges."""
    distances = np.linalg.norm(special.ndtr(points[:, :2]) - (0.3, 0.6), axis=1)
    return _past(-distances, -np.sqrt(RATE / np.pi))


def partly_seed(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    return _past(np.sqrt(0.75) * _total(points) + 0.5 * rng.normal(size=len(points)), LEVEL)


def one_choice(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """Only the middle one of five options can fail."""
    is_weak = (5 * special.ndtr(points[:, 0])).astype(int) == 2
    guide = points[:, 1] + is_weak
    return is_weak & (points[:, 1] > stats.norm.isf(5 * RATE)), guide


def only_seed(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    return _past(rng.normal(size=len(points)), LEVEL)


def four_unequal_ways(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """Four values each fail alone, with 40%, 30%, 20% and 10% of the probability."""
    levels = stats.norm.isf(RATE * np.array([0.4, 0.3, 0.2, 0.1]))
    return _past((points[:, :4] * (1, -1, 1, -1) / levels).max(axis=1), 1.0)


def outside_a_sphere(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    return _past((points[:, :3] ** 2).sum(axis=1), stats.chi2.isf(RATE, 3))


def cliff_beside_a_slope(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """One way nears failure slowly. The other needs two values together, and gives no warning."""
    level = stats.norm.isf(np.sqrt(RATE / 2))
    is_over_cliff = (points[:, 1] > level) & (points[:, 2] < -level)
    guide = np.where(is_over_cliff, 10.0, points[:, 0])
    return guide > HALF_LEVEL, guide


def unseen_sum(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """The guide follows one sum of values, and a sum of three others fails as often."""
    guide = _total(points[:, :4])
    return (guide > HALF_LEVEL) | (_total(points[:, 4:7]) < -HALF_LEVEL), guide


def backward_guide(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    total = _total(points[:, :2])
    return total > LEVEL, -total


def product_of_uniforms(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """The product of four uniform values is tiny. Its negative logarithm has a gamma distribution."""
    return _past(-special.log_ndtr(points[:, :4]).sum(axis=1), stats.gamma.isf(RATE, 4))


def unseen_window(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """Half of the probability is in a thin slice inside one range, of which the guide says nothing."""
    in_slice = np.abs(special.ndtr(points[:, 1]) - 0.4) < RATE / 4
    return in_slice | (points[:, 0] > HALF_LEVEL), points[:, 0]


def two_cliffs(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """Each cliff needs two values, one far more extreme than the other. The guide follows a harmless value."""
    shares = special.ndtr(points)
    first = (shares[:, 1] < 0.05) & (shares[:, 2] > 1 - RATE / 2 / 0.05)
    second = (shares[:, 3] > 0.98) & (shares[:, 4] < RATE / 2 / 0.02)
    return first | second, points[:, 0]


def cliff_of_three_values(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """The guide follows a sum, and three other values fail as often if they are all extreme."""
    guide = _total(points[:, :3])
    is_over_cliff = (points[:, 3:6] * (1, -1, -1) > stats.norm.isf((RATE / 2) ** (1 / 3))).all(axis=1)
    return (guide > HALF_LEVEL) | is_over_cliff, guide


def cliff_on_a_product(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
    """Four fifths of the probability is where the product of two uniform values is tiny, which gives no warning."""
    is_over_cliff = -special.log_ndtr(points[:, 1:3]).sum(axis=1) > stats.gamma.isf(0.8 * RATE, 2)
    return is_over_cliff | (points[:, 0] > stats.norm.isf(0.2 * RATE)), np.where(is_over_cliff, 10.0, points[:, 0])


DEVELOPMENT = (
    Problem("One way", 2, one_way),
    Problem("One way", 20, one_way),
    Problem("One way", 50, one_way),
    Problem("Two opposite ways", 2, opposite_ways),
    Problem("Two opposite ways", 20, opposite_ways),
    Problem("Two ways, from separate values", 20, two_sums),
    Problem("Two ways, and the guide misses the likelier", 10, one_way_unseen),
    Problem("Two ways, and no guide", 10, no_guide),
    Problem("A slope, and a cliff that needs two values", 6, cliff_beside_a_slope),
    Problem("Two corners of uniform ranges", 6, two_corners),
    Problem("A narrow window inside the ranges", 4, narrow_window),
    Problem("One option of a choice", 4, one_choice),
    Problem("A quarter of the variance is the seed's", 6, partly_seed),
    Problem("Only the seed decides", 4, only_seed),
)
HELD_OUT = (
    Problem("Four unequal ways", 12, four_unequal_ways),
    Problem("Outside a sphere", 5, outside_a_sphere),
    Problem("Two sums, and the guide misses one", 8, unseen_sum),
    Problem("The guide points away", 6, backward_guide),
    Problem("A product of uniform values", 8, product_of_uniforms),
    Problem("Half is in a thin slice that the guide misses", 4, unseen_window),
    Problem("Two cliffs, and a useless guide", 8, two_cliffs),
    Problem("A slope, and a cliff that needs three values", 10, cliff_of_three_values),
    Problem("A slope, and a cliff on a product", 24, cliff_on_a_product),
)
"""The sampling was not changed for these. The upper end was narrowed once, for guides that miss a way to fail."""
