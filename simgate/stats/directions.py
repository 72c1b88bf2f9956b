"""Find the few directions, among many values, along which a measure rises or an event occurs."""

import numpy as np

from simgate.arrays import Bools, Floats

_MOST_PLANES = 4
_STARTS = 3
_ITERATIONS = 10
_RIDGE = 1.0
_LEAST_GAIN = 0.8
"""A further plane must cut the squared error to this share."""
_LEAST_SINGULAR_SHARE = 0.25
_TAIL_CHANCE = 0.02


def steepest_directions(points: Floats, values: Floats, rng: np.random.Generator) -> Floats:
    """Return orthonormal directions, (dimensions, count), that span the slopes of the values' ranks.

    The ranks are fitted by the highest of several planes (max-affine regression; Magnani and Boyd, 2009). One plane
    would miss two opposite slopes, which cancel.
    """
    from scipy import special, stats

    scores = special.ndtri(stats.rankdata(values) / (len(values) + 1))
    design = np.column_stack([points, np.ones(len(points))])
    best_error = np.inf
    best_planes = np.zeros((design.shape[1], 1))
    for count in range(1, _MOST_PLANES + 1):
        fits = [_fit_planes(design, scores, count, rng) for _ in range(_STARTS if count > 1 else 1)]
        error, planes = min(fits, key=lambda fit: fit[0])
        if error < _LEAST_GAIN * best_error:
            best_error = error
            best_planes = planes
    directions, lengths, _ = np.linalg.svd(best_planes[:-1], full_matrices=False)
    return np.asarray(directions[:, lengths > _LEAST_SINGULAR_SHARE * lengths.max()])


def eventful_tails(points: Floats, events: Bools, tail_start: float) -> list[Floats]:
    """Return a point in each tail of a single value where the event is more common than elsewhere (Fisher's test).

    The point is zero but for that value, which is among the mildest in the tail that had the event.
    """
    from scipy import stats

    dimensions = points.shape[1]
    tails = []
    for direction in np.vstack([np.eye(dimensions), -np.eye(dimensions)]):
        distances = points @ direction
        in_tail = distances > tail_start
        event_distances = distances[in_tail & events]
        chance = stats.hypergeom.sf(len(event_distances) - 1, len(points), events.sum(), in_tail.sum())
        if chance < _TAIL_CHANCE:
            tails.append(direction * np.quantile(event_distances, 0.25))
    return tails


def _fit_planes(design: Floats, scores: Floats, count: int, rng: np.random.Generator) -> tuple[float, Floats]:
    """Fit each plane to the points at which it is the highest, in turn. Return the squared error, and the planes."""
    highest_points = np.argsort(scores)[-max(len(scores) // 10, count) :]
    planes = design[rng.choice(highest_points, count, replace=False)].T
    for _ in range(_ITERATIONS):
        labels = (design @ planes).argmax(axis=1)
        planes = np.column_stack([_ridge(design[labels == label], scores[labels == label]) for label in set(labels)])
    residuals = (design @ planes).max(axis=1) - scores
    return float(residuals @ residuals), planes


def _ridge(design: Floats, scores: Floats) -> Floats:
    return np.asarray(np.linalg.solve(design.T @ design + _RIDGE * np.eye(design.shape[1]), design.T @ scores))
