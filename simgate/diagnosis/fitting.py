"""Fit one candidate cause to a log: its values by least squares, and its timing by a search in steps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from mujoco import minimize

from simgate.arrays import Floats
from simgate.diagnosis.baseline import best_stretch
from simgate.diagnosis.models.base import STRIDES, FaultModel, Guess
from simgate.diagnosis.replay import Track

LEAD_IN_TICKS = 8
"""A replay starts this long before a fault's onset, so that the onset has room to move."""
_MOST_MOVES = 6
_DIFFERENCE_STEP = 0.04
"""Contacts make the loss rough, so its slope is taken over this share of each value."""
_LEAST_SQUARES_ROUNDS = 3
_STUCK_SHARE = 0.03
_WIDE_STEP = 0.25
_LARGEST_LOG_CHANGE = 2.0
CHANCE_SHARE = 0.03
"""Two gains can differ by this share by chance alone."""
TIMING_COST = 15.0
"""How much of the loss an onset or an end has to remove. Without either, a fault is the simpler explanation."""


@dataclass(frozen=True)
class Fit:
    """A guess, and how its replay did."""

    model: FaultModel
    guess: Guess
    track: Track
    gains: Floats
    """By how much each of the track's ticks lowers the baseline's loss."""

    @property
    def name(self) -> str:
        return self.model.candidate.name

    @property
    def gain(self) -> float:
        """By how much it lowers the loss, less the cost of its timing."""
        timings = bool(self.guess.onset) + (self.guess.end is not None)
        return float(self.gains.sum()) - TIMING_COST * timings

    @property
    def promise(self) -> float:
        """The gain that it would have if it were in force only where it helps."""
        if not self.model.has_timing:
            return self.gain
        stretch = best_stretch(self.gains)
        return float(self.gains[stretch.start : stretch.stop].sum())


def try_guess(model: FaultModel, guess: Guess, ticks: range) -> Fit:
    """Replay some ticks under a guess."""
    track = model.replayer.run(model.hypothesis(guess, ticks), ticks, after=model.baseline.track)
    return Fit(model, guess, track, model.baseline.gains(track))


def best_first_guess(model: FaultModel, onset: int, ticks: range) -> Fit:
    """Return the most promising of a model's first guesses."""
    return max((try_guess(model, guess, ticks) for guess in model.first_guesses(onset)), key=lambda fit: fit.promise)


def trim_timing(fit: Fit) -> Fit:
    """Put the fault in force only for the stretch in which it helps, if that is better."""
    if not fit.model.has_timing:
        return fit
    ticks = fit.track.ticks
    stretch = best_stretch(fit.gains)
    if not stretch:
        return fit
    # What acts in one tick shows in the next tick's readings.
    onset = max(ticks.start + stretch.start - 1, fit.guess.onset)
    end = ticks.start + stretch.stop - 1
    guesses = [replace(fit.guess, onset=onset)] if onset != fit.guess.onset else []
    if onset < end < ticks.stop - 2:
        guesses.append(replace(fit.guess, onset=onset, end=end))
    if fit.guess.end is None:  # A force that goes on for too long can also help, by making up for other errors.
        ends = [fit.guess.onset + duration for duration in fit.model.usual_durations()]
        guesses += [replace(fit.guess, end=end) for end in ends if end < ticks.stop - 2]
    return max([fit, *(try_guess(fit.model, guess, ticks) for guess in guesses)], key=lambda other: other.gain)


def refine_values(fit: Fit) -> Fit:
    """Return the fit with its smooth values refined by Levenberg-Marquardt, the solver behind `mujoco.sysid`."""
    model = fit.model
    keys = model.smooth_keys(fit.guess)
    if not keys:
        return fit
    tried = {bytes(8 * len(keys)): fit}
    tolerance = model.baseline.tolerance
    scale = math.sqrt(max(tolerance.losses(fit.track).sum(), 1.0))

    def residual(point: Floats) -> Floats:
        if point.tobytes() not in tried:
            values = {key: _moved(fit, key, change) for key, change in zip(keys, point.tolist(), strict=True)}
            tried[point.tobytes()] = try_guess(model, fit.guess.with_values(values), fit.track.ticks)
        return tolerance.residuals(tried[point.tobytes()].track) / scale

    minimize.least_squares(
        np.zeros(len(keys)),
        lambda points: np.column_stack([residual(np.ascontiguousarray(point)) for point in points.T]),
        bounds=[np.array(ends) for ends in zip(*(_change_limits(fit, key) for key in keys), strict=True)],
        eps=_DIFFERENCE_STEP,
        mu_min=1.0,
        mu_max=10.0,
        mu_factor=10.0,
        max_iter=_LEAST_SQUARES_ROUNDS,
        verbose=0,
    )
    if max(tried.values(), key=lambda other: other.gain).gain < fit.gain + _STUCK_SHARE * abs(fit.gain):
        for step in _WIDE_STEP * np.vstack([np.eye(len(keys)), -np.eye(len(keys))]):  # It may be a bump in the loss.
            residual(step)
    return max(tried.values(), key=lambda other: other.gain)


def _moved(fit: Fit, key: str, change: float) -> float:
    value = fit.guess.values[key]
    model = fit.model
    moved = value * math.exp(change) if model.is_on_log_scale(key) else value + change * model.unit_step(key, fit.guess)
    return float(np.clip(moved, *model.limits(key)))


def _change_limits(fit: Fit, key: str) -> tuple[float, float]:
    """Return how far a value may move each way, in the units of `_moved`."""
    value = fit.guess.values[key]
    low, high = fit.model.limits(key)
    if fit.model.is_on_log_scale(key):
        down, up = (math.log(max(limit, 1e-12) / max(value, 1e-12)) for limit in (low, high))
    else:
        down, up = ((limit - value) / fit.model.unit_step(key, fit.guess) for limit in (low, high))
    return min(max(down, -_LARGEST_LOG_CHANGE), -1e-9), max(min(up, _LARGEST_LOG_CHANGE), 1e-9)


def refine_steps(fit: Fit) -> Fit:
    """Return the fit with its timing and its other stepped values refined, by ever smaller steps."""
    tried = [fit.guess]
    for stride in STRIDES:
        for _ in range(_MOST_MOVES):
            guesses = [guess for guess in _neighbours(fit, stride) if guess not in tried]
            tried += guesses
            fits = [try_guess(fit.model, guess, fit.track.ticks) for guess in guesses]
            best = max([fit, *fits], key=lambda other: other.gain)
            if best is fit:
                break
            fit = best
    return fit


def _neighbours(fit: Fit, stride: int) -> Iterator[Guess]:
    guess = fit.guess
    ticks = fit.track.ticks
    yield from fit.model.neighbours(guess, stride)
    if not fit.model.has_timing:
        return
    for step in (-stride, stride):
        onset = max(guess.onset + step, 0)
        if ticks.start - 1 <= onset < (guess.end or ticks.stop - 1):
            yield replace(guess, onset=onset)
        if guess.end is not None and guess.end + step > guess.onset:
            yield replace(guess, end=guess.end + step if guess.end + step < ticks.stop - 1 else None)


def over_whole_log(model: FaultModel, guess: Guess) -> Fit:
    """Try a guess on the whole log, where the fault may prove to begin earlier, or to end."""
    all_ticks = model.replayer.all_ticks
    if not model.has_timing:
        return try_guess(model, guess, all_ticks)

    def to_the_end(timed: Guess) -> Fit:
        return try_guess(model, timed, all_ticks[max(timed.onset - LEAD_IN_TICKS, 0) :])

    fits = [to_the_end(guess)]
    if guess.end is not None:
        fits.append(to_the_end(replace(guess, end=None)))
    from_the_start = to_the_end(replace(guess, onset=0)) if guess.onset and model.may_begin_unnoticed else None
    best = max(map(trim_timing, filter(None, [*fits, from_the_start])), key=lambda other: other.gain)
    is_as_good = from_the_start and from_the_start.gain >= best.gain - CHANCE_SHARE * abs(best.gain)
    return from_the_start if from_the_start and is_as_good else best
