"""Draw the true rates of many cells that have only a few trials each, so that each borrows from the others.

The model is a hierarchical beta-binomial: the cells' rates scatter around a common mean, by a beta distribution. That
mean and the scatter are both unknown, and their posterior is computed on a grid.
"""

import numpy as np

from simgate.arrays import Floats

_MEANS = 1 / (1 + np.exp(-np.linspace(-9.0, 9.0, 361)))
"""The grid of common means. It is even in log odds."""
_CONCENTRATIONS = np.geomspace(1.0, 256.0, 9)
"""The grid of the scatter, each equally likely beforehand. The common mean counts in a cell as so many trials."""


def draw_rates(successes: Floats, trials: Floats, prior: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """Draw each cell's true rate from the posterior. The shape is (draws, cells).

    `prior` has the two parameters of a beta prior on the common mean.
    """
    from scipy import special

    means, concentrations = (grid.reshape(-1, 1) for grid in np.meshgrid(_MEANS, _CONCENTRATIONS))
    alpha = means * concentrations
    beta = (1 - means) * concentrations
    failures = trials - successes
    log_likelihood = special.betaln(alpha + successes, beta + failures) - special.betaln(alpha, beta)
    log_prior = prior[0] * np.log(means) + prior[1] * np.log1p(-means)  # The beta density, over the log odds.
    posterior = special.softmax(log_likelihood.sum(axis=1) + log_prior.ravel())

    chosen = rng.choice(len(posterior), draws, p=posterior)
    rates: Floats = rng.beta(alpha[chosen] + successes, beta[chosen] + failures)
    return rates
