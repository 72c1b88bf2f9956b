"""Fit a servo's response: play, then a delay and a first-order lag, then a gain and an offset."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy import optimize, signal, stats

from simgate.arrays import Bools, Floats
from simgate.stats.series import shifted

BLOCKS = 12
"""Errors of a fit run on in time, so its intervals come from leaving out one block of samples after another."""
_DRAWS = 2000


@dataclass(frozen=True)
class ServoFit:
    """Each array is the estimate, then the ends of its 95% interval. Times are in samples."""

    lag: Floats
    delay: Floats
    time_constant: Floats
    gain: Floats
    offset: Floats
    play: Floats
    """Its whole width, in the command's unit."""
    fitted: Floats


def with_backlash(command: Floats, width: float) -> Floats:
    """The output stays put until the command has crossed the slack. A servo's deadband on its error does the same."""
    half = width / 2
    held: Iterator[float] = accumulate(
        command.tolist(), lambda at, to: to - half if to - half > at else to + half if to + half < at else at
    )
    return np.fromiter(held, float, len(command)) if width else command


def with_deadband(command: Floats, width: float) -> Floats:
    """A commanded velocity that is too small does nothing."""
    left: Floats = command - np.clip(command, -width / 2, width / 2)
    return left


def fit_servo(command: Floats, measured: Floats, used: Bools, lag: float, velocity: bool, play: bool) -> ServoFit:
    """`lag` is a first guess, in samples.

    The search is over the whole lag and the variance of the response in time. Unlike a delay and a time constant, those
    two stay apart when the time constant is small.
    """
    centre, size, target = command[used].mean(), command[used].std(), measured[used]
    slackened = functools.lru_cache(8)(lambda width: (with_deadband if velocity else with_backlash)(command, width))

    def response(shape: Floats) -> Floats:
        whole, variance, width = (*shape, 0.0)[:3]
        mean = (np.sqrt(1 + 4 * variance) - 1) / 2
        keep, given = mean / (1 + mean), (slackened(float(width) * size) - centre) / size
        return shifted(signal.lfilter([1 - keep], [1, -keep], given, zi=[keep * given[0]])[0], whole - mean)

    def errors(shape: Floats) -> Floats:
        x = response(shape)[used]
        x = x - x.mean()
        left: Floats = target - target.mean() - x * (x @ target) / max(float(x @ x), 1e-300)
        return left / target.std()

    scale, count = max(lag, 1.0), 3 if play else 2
    bounds = np.array([[-3, 0, 0], [3 * scale + 5, (3 * scale + 5) ** 2, 1.0]])[:, :count]
    steps = np.array([0.05, 0.05 + 0.01 * scale**2, 0.002])[:count]

    def slopes(function: Callable[[Floats], Floats], shape: Floats) -> Floats:
        base = function(shape)
        return np.stack([(function(shape + step) - base) / step.sum() for step in np.diag(steps)], axis=1)

    starts = [np.array([scale, share * scale**2, 0.01])[:count] for share in (0.05, 0.6)]
    jacobian = functools.partial(slopes, errors)
    tries = (optimize.least_squares(errors, x, jacobian, bounds, x_scale=steps, max_nfev=25, ftol=1e-5) for x in starts)
    shape = min(tries, key=lambda found: found.cost).x
    x = response(shape)
    slope, level = np.polyfit(x[used], target, 1)
    fitted = slope * x + level
    design = np.column_stack([slope * slopes(response, shape), x, np.ones(len(x))])[used]
    draws = np.append(shape, [slope, level]) + _departures(design, target - fitted[used])
    # A lone sine is fitted as well by all delay as by none, which the slopes at one point need not show.
    rivals, left = [], errors(shape)
    for share in (0.0, 0.8):
        rest = np.array([(share * shape[0]) ** 2, *shape[2:]])
        tried = optimize.minimize_scalar(
            lambda at, rest=rest: np.var(errors(np.append(at, rest))),
            bounds=(shape[0] - scale / 4, shape[0] + scale / 4),
        )
        if tried.fun < np.var(left) * (1 + 4 / _independent(left)):
            rivals.append([tried.x, *rest, *np.polyfit(response(np.append(tried.x, rest))[used], target, 1)])
    draws = np.vstack([draws, *rivals])
    whole, variance, width = draws[:, 0], np.maximum(draws[:, 1], 0), np.maximum(draws[:, 2], 0) * size * play
    gain = draws[:, -2] / size
    with np.errstate(divide="ignore"):
        time_constant = 1 / np.log1p(2 / (np.sqrt(1 + 4 * variance) - 1))
    time_constant = np.minimum(time_constant, np.maximum(whole, 0) + 0.5)
    values = (whole, np.maximum(whole - time_constant, 0), time_constant, gain, draws[:, -1] - gain * centre, width)
    return ServoFit(*(_with_interval(found) for found in values), fitted)  # type: ignore[call-arg]


def _departures(design: Floats, errors: Floats) -> Floats:
    """(draws, parameters): none, and then Student's t with the covariance of a jackknife over blocks."""
    sizes = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    parts = list(zip(np.array_split(design / sizes, BLOCKS), np.array_split(errors, BLOCKS), strict=True))
    grams, scores = np.array([x.T @ x for x, _ in parts]), np.array([x.T @ e for x, e in parts])
    ridge = 1e-12 * np.eye(design.shape[1])
    moves = np.linalg.solve(grams.sum(axis=0) - grams + ridge, (scores.sum(axis=0) - scores)[..., None])[..., 0]
    moves = (moves - moves.mean(axis=0)) * np.sqrt((BLOCKS - 1) / BLOCKS)
    weights = stats.multivariate_t(np.zeros(BLOCKS), df=BLOCKS - 1, seed=0).rvs(_DRAWS)
    departures: Floats = np.vstack([np.zeros(BLOCKS), weights]) @ moves / sizes
    return departures


def _with_interval(draws: Floats) -> Floats:
    """From the estimate, its draws, and then any rival fits."""
    ends = [draws[0], *np.quantile(draws[1 : 1 + _DRAWS], [0.025, 0.975]), *draws[1 + _DRAWS :]]
    return np.array([draws[0], min(ends), max(ends)])


def _independent(errors: Floats) -> float:
    """How many independent samples these are worth, from how each follows the one before."""
    carried = max(float(errors[1:] @ errors[:-1]) / max(float(errors @ errors), 1e-300), 0.0)
    return max(len(errors) * (1 - carried) / (1 + carried), BLOCKS)
