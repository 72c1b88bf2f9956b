"""Fit a servo's response: play, then a delay and a first-order lag, then a gain and an offset.

Play is backlash in a position servo, and a deadband in a velocity servo. All times here are in samples.

The search is over the response's *shape*: its whole lag, its variance in time and, if play is fitted, the play's width.
Unlike a delay and a time constant, the first two can be told apart even when the time constant is small. For any shape,
the gain and the offset follow by linear regression.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy import optimize, signal, stats

from simgate.arrays import Bools, Floats
from simgate.stats.signals import shifted

BLOCKS = 12
"""A fit's errors are correlated in time, so its intervals come from leaving out one of these blocks after another."""
_DRAWS = 2000


@dataclass(frozen=True)
class ServoFit:
    """A fitted servo. Each array but `fitted` is the estimate, then the two ends of its 95% interval."""

    lag: Floats
    delay: Floats
    time_constant: Floats
    gain: Floats
    offset: Floats
    play: Floats
    """The whole width of the play, in the command's unit."""
    fitted: Floats
    """The position that the servo predicts at each sample."""


def fit_servo(command: Floats, measured: Floats, used: Bools, lag: float, velocity: bool, play: bool) -> ServoFit:
    """Fit a servo to the samples marked in `used`, by least squares.

    `lag` is a first guess. `velocity` says that the command is a velocity, and `play` says whether to fit play.
    """
    model = _ServoModel(command, measured, used, velocity)
    lag_scale = max(lag, 1.0)
    shape_size = 3 if play else 2
    steps = np.array([0.05, 0.05 + 0.01 * lag_scale**2, 0.002])[:shape_size]
    shape = _search_shape(model, lag_scale, steps)

    response = model.response(shape)
    slope, level = np.polyfit(response[used], model.target, 1)
    fitted = slope * response + level
    design = np.column_stack([slope * _jacobian(model.response, steps, shape), response, np.ones(len(response))])
    # Each row is a shape, a slope and a level: first the estimate, then its random draws, then any rival fits.
    draws = np.append(shape, [slope, level]) + _jackknife_draws(design[used], model.target - fitted[used])
    draws = np.vstack([draws, *_rival_fits(model, shape, lag_scale)])

    lags = draws[:, 0]
    time_constants = _time_constants(lags, variances=np.maximum(draws[:, 1], 0))
    widths = np.maximum(draws[:, 2], 0) * model.command_std if play else np.zeros(len(draws))
    gains = draws[:, -2] / model.command_std
    offsets = draws[:, -1] - gains * model.command_mean
    return ServoFit(
        lag=_with_interval(lags),
        delay=_with_interval(np.maximum(lags - time_constants, 0)),
        time_constant=_with_interval(time_constants),
        gain=_with_interval(gains),
        offset=_with_interval(offsets),
        play=_with_interval(widths),
        fitted=fitted,
    )


def with_backlash(command: Floats, width: float) -> Floats:
    """Return an output that stays put until the command has crossed the slack.

    A servo with a deadband on its error does the same.
    """
    if not width:
        return command
    half = width / 2

    def drag(output: float, goal: float) -> float:
        if goal - half > output:
            return goal - half
        if goal + half < output:
            return goal + half
        return output

    outputs: Iterator[float] = accumulate(command.tolist(), drag)
    return np.fromiter(outputs, float, len(command))


def with_deadband(command: Floats, width: float) -> Floats:
    """Return a commanded velocity less its deadband, so that one that is too small does nothing."""
    output: Floats = command - np.clip(command, -width / 2, width / 2)
    return output


class _ServoModel:
    """The response to one command, and its error against one measurement, for any shape."""

    def __init__(self, command: Floats, measured: Floats, used: Bools, velocity: bool) -> None:
        self.used = used
        self.target = measured[used]
        self.command_mean = command[used].mean()
        self.command_std = command[used].std()
        apply_play = with_deadband if velocity else with_backlash
        self._command_with_play = functools.lru_cache(8)(functools.partial(apply_play, command))

    def response(self, shape: Floats) -> Floats:
        """Return the response to the standardised command. The play's width is in standard deviations of it too."""
        lag = shape[0]
        variance = shape[1]
        width = float(shape[2]) if len(shape) > 2 else 0.0
        command = (self._command_with_play(width * self.command_std) - self.command_mean) / self.command_std
        # A first-order filter that lags by m samples has the variance m (1 + m). The rest of the lag is a pure delay.
        filter_lag = (np.sqrt(1 + 4 * variance) - 1) / 2
        pole = filter_lag / (1 + filter_lag)
        filtered, _ = signal.lfilter([1 - pole], [1, -pole], command, zi=[pole * command[0]])
        return shifted(filtered, lag - filter_lag)

    def errors(self, shape: Floats) -> Floats:
        """Return the errors that remain with the best gain and offset, in standard deviations of the measurement."""
        x = self.response(shape)[self.used]
        x = x - x.mean()
        residuals: Floats = self.target - self.target.mean() - x * (x @ self.target) / max(float(x @ x), 1e-300)
        return residuals / self.target.std()


def _search_shape(model: _ServoModel, lag_scale: float, steps: Floats) -> Floats:
    """Return the better of two searches, which start from mostly a delay and from mostly a slow response."""
    longest = 3 * lag_scale + 5
    bounds = np.array([[-3, 0, 0], [longest, longest**2, 1.0]])[:, : len(steps)]
    jacobian = functools.partial(_jacobian, model.errors, steps)
    results = []
    for variance_share in (0.05, 0.6):
        start = np.array([lag_scale, variance_share * lag_scale**2, 0.01])[: len(steps)]
        results.append(
            optimize.least_squares(model.errors, start, jacobian, bounds, x_scale=steps, max_nfev=25, ftol=1e-5)
        )
    shape: Floats = min(results, key=lambda result: result.cost).x
    return shape


def _jacobian(function: Callable[[Floats], Floats], steps: Floats, shape: Floats) -> Floats:
    """Return the slopes of a function of the shape, as (samples, parameters), by forward differences."""
    base = function(shape)
    return np.stack([(function(shape + step) - base) / step.sum() for step in np.diag(steps)], axis=1)


def _rival_fits(model: _ServoModel, shape: Floats, lag_scale: float) -> list[list[float]]:
    """Return the fits that are all delay, or hardly any, if they are about as good as the best.

    A lone sine is fitted as well by either, which the slopes at one point need not show.
    """
    best_errors = model.errors(shape)
    acceptable_variance = np.var(best_errors) * (1 + 4 / _effective_samples(best_errors))
    rivals = []
    for slow_share in (0.0, 0.8):
        fixed = np.array([(slow_share * shape[0]) ** 2, *shape[2:]])
        result = optimize.minimize_scalar(
            lambda lag, fixed=fixed: np.var(model.errors(np.append(lag, fixed))),
            bounds=(shape[0] - lag_scale / 4, shape[0] + lag_scale / 4),
        )
        if result.fun < acceptable_variance:
            rival = np.append(result.x, fixed)
            slope, level = np.polyfit(model.response(rival)[model.used], model.target, 1)
            rivals.append([*rival, slope, level])
    return rivals


def _time_constants(lags: Floats, variances: Floats) -> Floats:
    """Return the time constant of the first-order filter with each variance, up to half a sample more than the lag."""
    with np.errstate(divide="ignore"):
        time_constants = 1 / np.log1p(2 / (np.sqrt(1 + 4 * variances) - 1))
    limited: Floats = np.minimum(time_constants, np.maximum(lags, 0) + 0.5)
    return limited


def _jackknife_draws(design: Floats, errors: Floats) -> Floats:
    """Return random departures from the estimate, as (1 + _DRAWS, parameters). The first row is zero.

    They follow Student's t, with the covariance of a jackknife over blocks of the linearised fit.
    """
    column_norms = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    design_blocks = np.array_split(design / column_norms, BLOCKS)
    error_blocks = np.array_split(errors, BLOCKS)
    grams = np.array([x.T @ x for x in design_blocks])
    scores = np.array([x.T @ error for x, error in zip(design_blocks, error_blocks, strict=True)])
    # Solve the normal equations once without each block.
    ridge = 1e-12 * np.eye(design.shape[1])
    grams_without = grams.sum(axis=0) - grams + ridge
    scores_without = scores.sum(axis=0) - scores
    changes = np.linalg.solve(grams_without, scores_without[..., None])[..., 0]
    changes = (changes - changes.mean(axis=0)) * np.sqrt((BLOCKS - 1) / BLOCKS)
    weights = stats.multivariate_t(np.zeros(BLOCKS), df=BLOCKS - 1, seed=0).rvs(_DRAWS)
    departures: Floats = np.vstack([np.zeros(BLOCKS), weights]) @ changes / column_norms
    return departures


def _with_interval(draws: Floats) -> Floats:
    """Return the estimate, and an interval that covers it, 95% of its random draws, and any rival fits."""
    estimate = draws[0]
    low, high = np.quantile(draws[1 : 1 + _DRAWS], [0.025, 0.975])
    covered = [estimate, low, high, *draws[1 + _DRAWS :]]
    return np.array([estimate, min(covered), max(covered)])


def _effective_samples(errors: Floats) -> float:
    """Return how many independent samples the errors are worth, from the correlation of each with the one before."""
    correlation = max(float(errors[1:] @ errors[:-1]) / max(float(errors @ errors), 1e-300), 0.0)
    return max(len(errors) * (1 - correlation) / (1 + correlation), BLOCKS)
