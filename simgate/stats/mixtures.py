"""Mixtures of normal distributions to sample from in place of the standard normal, and how they are fitted.

A fit errs toward covering too much. A proposal that is too wide only costs samples, and one that misses a region gives
a wrong estimate with a narrow interval.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.stats.importance import effective_count, tempered

_CLUSTER_COUNTS = (1, 2, 4, 8)
_LEAST_POINTS_PER_CLUSTER = 3
_EVEN_SHARE = 0.4
"""The part of a mixture that is split evenly among its clusters, so that one whose weight is underrated survives."""
_SHIFT_STANDARD_ERRORS = 1.5
"""A cluster's mean is left at zero along an axis on which it is within this many standard errors of zero."""
_POINTS_PER_DIMENSION = 10
_FALSELY_NARROW_CHANCE = 0.02
_NARROW_SHARE = 0.5
_TINY_SHARE = 0.85
_TINY_VOLUME = 0.1
"""A unit normal would seldom hit a region that is narrower than this in all, so it gets less of the mixture."""
_NARROW_INFLATION = 1.5
_LEAST_VARIANCE = 1e-12
_LARGEST_EXPONENT = 300.0
"""Keeps each weight, and its square, finite and above zero."""


@dataclass(frozen=True)
class Component:
    """One normal distribution of a mixture."""

    share: float
    mean: Floats
    """(dimensions,)"""
    axes: Floats
    """Its principal axes, as the columns of an orthonormal matrix."""
    deviations: Floats
    """Its standard deviation along each of those axes."""


Mixture = tuple[Component, ...]


def isotropic(mean: Floats, deviation: float = 1.0) -> Mixture:
    """Return one normal distribution with the same standard deviation in every direction."""
    return (Component(1.0, mean, np.eye(len(mean)), np.full(len(mean), deviation)),)


def blend(parts: Sequence[tuple[float, Mixture]]) -> Mixture:
    """Join mixtures in proportion to the number beside each. An empty mixture leaves its part to the others."""
    total = sum(share for share, mixture in parts if mixture)
    return tuple(
        Component(component.share * share / total, component.mean, component.axes, component.deviations)
        for share, mixture in parts
        for component in mixture
    )


def sample(mixture: Mixture, count: int, rng: np.random.Generator) -> Floats:
    """Draw independent points, (count, dimensions)."""
    choices = rng.choice(len(mixture), count, p=[component.share for component in mixture])
    points = rng.normal(size=(count, len(mixture[0].mean)))
    for index, component in enumerate(mixture):
        is_chosen = choices == index
        points[is_chosen] = component.mean + (points[is_chosen] * component.deviations) @ component.axes.T
    return points


def weights_of(points: Floats, mixture: Mixture) -> Floats:
    """Return each point's density under the standard normal, over its density under the mixture."""
    half_squares = 0.5 * np.einsum("pd,pd->p", points, points)
    density_ratio = np.zeros(len(points))
    for component in mixture:
        whitening = component.axes / component.deviations
        standardised = points @ whitening
        standardised -= component.mean @ whitening
        log_scale = np.log(component.share) - np.log(component.deviations).sum()
        log_ratio = log_scale + half_squares - 0.5 * np.einsum("pd,pd->p", standardised, standardised)
        density_ratio += np.exp(log_ratio.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT))
    return 1 / density_ratio


def project(mixture: Mixture, directions: Floats) -> Mixture:
    """Return the mixture's marginal along some orthonormal directions, (dimensions, count)."""
    components = []
    for component in mixture:
        axes, deviations, _ = np.linalg.svd(directions.T @ component.axes * component.deviations, full_matrices=False)
        components.append(Component(component.share, component.mean @ directions, axes, deviations))
    return tuple(components)


def lift(mixture: Mixture, directions: Floats) -> Mixture:
    """Return what is the mixture along some orthonormal directions, and the standard normal across them."""
    count = directions.shape[1]
    others = np.linalg.svd(directions)[0][:, count:]
    components = []
    for component in mixture:
        axes = np.hstack([directions @ component.axes, others])
        deviations = np.concatenate([component.deviations, np.ones(others.shape[1])])
        components.append(Component(component.share, directions @ component.mean, axes, deviations))
    return tuple(components)


def fit(points: Floats, weights: Floats, rng: np.random.Generator) -> Mixture:
    """Return a mixture that covers weighted points, or an empty one if there are none.

    How many separate regions the points have is not known, so this averages the fits for several numbers of clusters.
    """
    if not len(points):
        return ()
    most_clusters = max(len(points) // _LEAST_POINTS_PER_CLUSTER, 1)
    fits = []
    for cluster_count in _CLUSTER_COUNTS:
        if cluster_count <= most_clusters:
            labels = _cluster(points, cluster_count, rng)
            fits.append((1.0, _fit_clusters(points, weights, labels)))
    return blend(fits)


def _cluster(points: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Label the points by k-means. It ignores their weights, so that a light region still gets a cluster."""
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        _, labels = kmeans2(points, count, minit="++", seed=rng)
    return np.asarray(labels)


def _fit_clusters(points: Floats, weights: Floats, labels: Ints) -> Mixture:
    clusters = [labels == label for label in np.unique(labels)]
    parts = []
    for is_member in clusters:
        weighted_share = weights[is_member].sum() / weights.sum()
        share = _EVEN_SHARE / len(clusters) + (1 - _EVEN_SHARE) * weighted_share
        parts.append((share, _fit_cluster(points[is_member], weights[is_member])))
    return blend(parts)


def _fit_cluster(points: Floats, weights: Floats) -> Mixture:
    """Return a normal of unit variance at the points' mean, and a narrower one too if they are clearly narrower."""
    weights = tempered(weights, least_effective=min(len(points), max(len(points) / 4, 8)))
    effective = effective_count(weights)
    mean = weights @ points
    covariance = (weights * (points - mean).T) @ (points - mean)

    # Noise in the mean along the many axes that do not matter would make the weights vary exponentially.
    squared_errors = np.maximum(np.diag(covariance), 1.0) * _SHIFT_STANDARD_ERRORS**2 / effective
    shrunk_mean = mean * (1 - squared_errors / np.maximum(mean**2, squared_errors))
    wide = isotropic(shrunk_mean)

    axes, variances, least_by_chance = _principal_variances(covariance, effective)
    is_narrow = variances < least_by_chance / _NARROW_INFLATION
    if not is_narrow.any():
        return wide
    deviations = np.where(is_narrow, np.sqrt(_NARROW_INFLATION * variances.clip(min=_LEAST_VARIANCE)), 1.0)
    narrow_mean = axes @ np.where(is_narrow, mean @ axes, shrunk_mean @ axes)
    narrow = (Component(1.0, narrow_mean, axes, deviations),)
    narrow_share = _TINY_SHARE if deviations.prod() < _TINY_VOLUME else _NARROW_SHARE
    return blend([(narrow_share, narrow), (1 - narrow_share, wide)])


def _principal_variances(covariance: Floats, effective: float) -> tuple[Floats, Floats, float]:
    """Return axes, the variance along each, and the least variance that so many standard normal points may show.

    Too few points for a whole covariance get the coordinate axes.
    """
    from scipy import special

    dimensions = len(covariance)
    if effective >= _POINTS_PER_DIMENSION * dimensions:
        variances, axes = np.linalg.eigh(covariance)
        return axes, variances, (1 - np.sqrt(dimensions / effective)) ** 2  # The edge of the Marchenko-Pastur law.
    least_by_chance = 0.0
    if effective >= _LEAST_POINTS_PER_CLUSTER:
        least_by_chance = special.chdtri(effective - 1, 1 - _FALSELY_NARROW_CHANCE / dimensions) / effective
    return np.eye(dimensions), np.diag(covariance), least_by_chance
