"""Draw many more points than can be run, and pick those that a model of the event finds promising.

Each pick's weight allows for its chance of being picked, so a poor model adds no bias. It can triple the
second moment at most, since a third of the picks ignore it.
"""

import warnings
from collections.abc import Callable

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.stats import mixtures
from simgate.stats.mixtures import Mixture

EventModel = Callable[[Floats], Floats]
"""Returns each point's chance of the event."""

_POOL_SIZE = 40_000
_PICKS_PER_POOL = 1000
_HIDDEN_LAYERS = (24, 12)
_ITERATIONS = 200
_EVENT_SCALE = 2.0
_OUTPUT_SCALE = 1.7
"""Eases the logistic regression's penalty, which keeps it from being sure where the events separate."""


def fit_event_model(points: Floats, guide: Floats, events: Bools, seed: int) -> EventModel:
    """Fit a small network to the guide's ranks and to the events, and calibrate its outputs as a chance."""
    from scipy import special, stats
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPRegressor

    guide = np.where(np.isfinite(guide), guide, np.where(events, np.inf, -np.inf))
    scores = special.ndtri(stats.rankdata(guide) / (len(guide) + 1))
    network = MLPRegressor(
        hidden_layer_sizes=_HIDDEN_LAYERS,
        activation="tanh",
        solver="lbfgs",
        alpha=1.0,
        max_iter=_ITERATIONS,
        random_state=seed,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # A rough fit serves.
        network.fit(points / 2, np.column_stack([scores, _EVENT_SCALE * events]))

    def outputs(at: Floats) -> Floats:
        return np.asarray(_OUTPUT_SCALE * network.predict(at / 2))

    calibration = LogisticRegression().fit(outputs(points), events)
    return lambda at: np.asarray(calibration.predict_proba(outputs(at))[:, 1])


def pick(
    mixture: Mixture, model: EventModel, count: int, others: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Return `count` points with their weights, and the weights that the points `others` would have had."""
    picked_points = []
    picked_weights = []
    for first in range(0, count, _PICKS_PER_POOL):
        picks = min(_PICKS_PER_POOL, count - first)
        points = np.concatenate([mixtures.sample(mixture, _POOL_SIZE, rng), others])
        weights = mixtures.weights_of(points, mixture)
        favour = _favour(weights, model(points))
        chosen = rng.choice(_POOL_SIZE, picks, p=favour[:_POOL_SIZE] / _POOL_SIZE)
        weights /= favour
        picked_points.append(points[chosen])
        picked_weights.append(weights[chosen])
    return np.concatenate(picked_points), np.concatenate(picked_weights), weights[_POOL_SIZE:]


def _favour(weights: Floats, chances: Floats) -> Floats:
    """Return how much likelier each point is to be picked than the average of the pool, which is the first points.

    Favouring heavy points suits an event that chance has a part in. Favouring them less suits one with a sharp edge.
    """
    chances = chances.clip(min=np.finfo(float).eps)
    rules = [np.ones(len(weights)), weights * chances, np.sqrt(weights) * chances]
    return np.asarray(np.mean([rule / rule[:_POOL_SIZE].mean() for rule in rules], axis=0))
