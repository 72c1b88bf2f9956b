"""Fit all of a robot's unknowns to one log at once, by Gauss-Newton on the replay's errors.

A slope costs a whole replay, so each is measured once, and again only where its unknown has moved far. An unknown moves
only if the log clearly asks for it. The others keep the model's value, and the last linear step estimates them.
"""

from dataclasses import dataclass, replace

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.diagnosis.baseline import Baseline
from simgate.diagnosis.joints.regression import TWINS, Regression, is_worse
from simgate.diagnosis.joints.unknowns import BACKLASH, DELAY, GAIN, OFFSET, Unknown, hypothesis_of, lookalikes_of_gain
from simgate.diagnosis.plain_signs import repeated_readings
from simgate.diagnosis.replay import Hypothesis, Readings, Replayer, Track
from simgate.diagnosis.tolerance import USUAL_LOSS, loss_of, noise_bound, twin_of

LONGEST_DELAY_S = 0.2
_DELAY_SEARCH_TICKS = 60
_DELAY = Unknown(DELAY)
_NEARBY_STRIDES = 4
_FIXED = 1e-9
"""The prior's spread for an unknown that must not change."""
_ROUNDS = 6
_CLEAR_DEVIATIONS = 4.0
_LIKELY_DEVIATIONS = 1.5
_LOST_LOSS = 2 * USUAL_LOSS
_LEAST_MOVE = 0.4
"""An unknown first moves when it is this share of its step from the model. Nearer than that, it is linear enough."""
_SETTLED_MOVE = 0.1
_MOST_MOVE = 4.0
_SLOPE_ERROR = 0.1
"""A slope is measured over one finite step, so what it gives may be off by about this share."""
_OFFSET_LEAK = 0.2
"""The offsets along a limb move its end alike, so about this share of one may be put down to another."""
_SETTLING_TICKS = 5
"""Until its first command arrives, the model holds the task's own start and not the log's."""
_TICKS_AROUND_A_DEPARTURE = 3


@dataclass(frozen=True)
class Solution:
    """The fitted values, and the replay under those that moved."""

    estimates: dict[Unknown, float]
    deviations: dict[Unknown, float]
    """The standard deviation of each estimate."""
    rival_delays_s: list[float]
    """The delay that was replayed, and any that fit about as well if the other unknowns adapt to them."""
    replay: Baseline
    follows_model: Bools
    """(ticks,)"""


class JointFitter:
    """Fits some unknowns to a replayer's log."""

    def __init__(self, replayer: Replayer, unknowns: list[Unknown]) -> None:
        self._replayer = replayer
        self._unknowns = list(unknowns)
        self._step_s = replayer.spec.period_s / replayer.stepper.steps_per_tick
        self._stride_s = self._step_s * max(replayer.stepper.steps_per_tick // 2, 1)
        noise = noise_bound(replayer.logged, replayer.channels)
        readings = Readings(replayer.logged, noise, ~repeated_readings(replayer))
        self._plain = Hypothesis(replayer.delayed(0.0), readings)
        self._values: dict[Unknown, float] = {}
        self._slopes: dict[Unknown, Floats] = {}
        """How the replay's errors change with each unknown, (ticks, channels)."""
        self._sloped_at: dict[Unknown, float] = {}

    def solve(self) -> Solution:
        """Return the values that fit the log best."""
        self._values[_DELAY] = self._search_delay()
        baseline = self._descend(Baseline(self._replayer, self._hypothesis()))
        follows_model = _ticks_that_follow(baseline)
        regression = self._regression(baseline, baseline.track, follows_model)
        twin_errors = self._twin_errors(baseline)
        is_backlash = [unknown.kind is BACKLASH for unknown in self._unknowns]
        estimates, variances = np.where(
            is_backlash, self._estimate(regression, twin_errors), self._estimate(self._tight(regression), twin_errors)
        )
        losses = self._losses_by_delay(baseline, regression)
        best_losses = losses[self._values[_DELAY]]
        return Solution(
            estimates=dict(zip(self._unknowns, estimates.tolist(), strict=True)),
            deviations=dict(zip(self._unknowns, np.sqrt(variances).tolist(), strict=True)),
            rival_delays_s=[delay_s for delay_s in losses if not is_worse(losses[delay_s], best_losses)],
            replay=baseline,
            follows_model=follows_model,
        )

    def _estimate(self, regression: Regression, twin_errors: list[Floats]) -> tuple[Floats, Floats]:
        """Return each unknown's estimate, and its variance from all sources."""
        estimates = np.array([self._values.get(unknown, 0.0) for unknown in self._unknowns]) + regression.change
        model_variance = np.mean([regression.change_for(errors) ** 2 for errors in twin_errors], axis=0)
        variances = regression.sampling_variance + regression.misfit_variance + model_variance
        return estimates, variances + self._slope_variance(estimates)

    def _tight(self, regression: Regression) -> Regression:
        """Return the regression with no backlash but what has been found.

        Under a load that never reverses, play cannot be told from an offset. It then counts as one.
        """
        is_fixed = [unknown.kind is BACKLASH and unknown not in self._values for unknown in self._unknowns]
        return replace(regression, spreads=np.where(is_fixed, _FIXED, regression.spreads))

    def _descend(self, first: Baseline) -> Baseline:
        """Move the unknowns until they settle, and return the replay under them."""
        self._plain = first.hypothesis  # It has the noise that the replay showed.
        # A weak servo lags too, so the delay is chosen again with the other unknowns free.
        losses = self._losses_by_delay(first, self._regression(first, first.track))
        self._values[_DELAY] = min(losses, key=lambda delay_s: losses[delay_s].sum())
        for _ in range(_ROUNDS):
            regression = self._regression(first, self._replayer.run(self._hypothesis()))
            if not self._move(regression, _CLEAR_DEVIATIONS) and not self._move_if_lost(regression):
                break
        return Baseline(self._replayer, self._hypothesis())

    def _losses_by_delay(self, baseline: Baseline, regression: Regression) -> dict[float, Floats]:
        """Return the loss of each block at some delays near the present one, once the other unknowns have adapted."""
        spreads = np.where([unknown == _DELAY for unknown in self._unknowns], _FIXED, regression.spreads)
        losses = {}
        for strides in range(-_NEARBY_STRIDES, _NEARBY_STRIDES + 1):
            delay_s = self._values[_DELAY] + strides * self._stride_s
            if delay_s > -self._stride_s + self._step_s / 2:
                track = self._replayer.run(self._hypothesis({_DELAY: max(delay_s, 0.0)}))
                errors = baseline.tolerance.scaled_errors(track)
                losses[max(delay_s, 0.0)] = replace(regression, errors=errors, spreads=spreads).block_losses
        return losses

    def _hypothesis(self, changed: dict[Unknown, float] | None = None) -> Hypothesis:
        return hypothesis_of(self._values | (changed or {}), self._plain, self._replayer)

    def _slope_variance(self, estimates: Floats) -> Floats:
        """Return the variance that comes from taking each slope over one finite step."""
        kinds = [unknown.kind for unknown in self._unknowns]
        variances = np.where([kind is DELAY for kind in kinds], 0.0, _SLOPE_ERROR * estimates) ** 2
        is_offset = np.array([kind is OFFSET for kind in kinds])
        variances[is_offset] += (_OFFSET_LEAK * np.abs(estimates[is_offset]).max(initial=0.0)) ** 2
        return variances

    def _search_delay(self) -> float:
        """Return the whole number of half ticks by which the commands are late, judged on the start of the log."""
        ticks = self._replayer.all_ticks[:_DELAY_SEARCH_TICKS]
        delays_s = np.arange(0.0, LONGEST_DELAY_S + self._stride_s / 2, self._stride_s).tolist()
        tracks = [self._replayer.run(self._hypothesis({_DELAY: delay_s}), ticks) for delay_s in delays_s]
        errors = np.nan_to_num([track.errors for track in tracks], nan=np.inf)
        scales = np.maximum(np.abs(errors).mean(axis=1).min(axis=0), self._plain.readings.noise)
        return float(delays_s[np.argmin(loss_of(errors / scales).sum(axis=(1, 2)))])

    def _regression(self, baseline: Baseline, track: Track, follows_model: Bools | None = None) -> Regression:
        """Linearise about the present values, whose replay is `track`."""
        for unknown in self._unknowns:
            moved = abs(self._values.get(unknown, 0.0) - self._sloped_at.get(unknown, np.inf))
            if moved > abs(unknown.kind.step):
                self._measure_slope(unknown, track)
        is_used = np.repeat(self._plain.readings.is_valid[:, None] & np.isfinite(track.errors)[:, None], 2, axis=1)
        is_used[: max(baseline.first_tick, _SETTLING_TICKS)] = False
        if follows_model is not None:
            is_used[~follows_model] = False
        return Regression(
            errors=baseline.tolerance.scaled_errors(track),
            slopes=np.array([baseline.tolerance.scaled(self._slopes[unknown]) for unknown in self._unknowns]),
            is_used=is_used,
            spreads=np.array([unknown.kind.spread for unknown in self._unknowns]),
        )

    def _measure_slope(self, unknown: Unknown, track: Track) -> None:
        value = self._values.get(unknown, 0.0)
        low, high = unknown.kind.limits
        step = unknown.kind.step
        if unknown.kind is DELAY:
            step = self._step_s * max(round(step / self._step_s), 1)
        if not low <= value + step <= high:
            step = -step
        moved = self._replayer.run(self._hypothesis({unknown: value + step}))
        self._slopes[unknown] = np.nan_to_num(moved.errors - track.errors) / step
        self._sloped_at[unknown] = value

    def _move_if_lost(self, regression: Regression) -> bool:
        """Move on weaker evidence while the errors are far too large, since such errors blur every estimate."""
        is_lost = loss_of(regression.errors[regression.is_used]).mean() > _LOST_LOSS
        return bool(is_lost and self._move(self._tight(regression), _LIKELY_DEVIATIONS))

    def _move(self, regression: Regression, least_deviations: float) -> bool:
        """Move the unknowns that the log clearly asks to. Return whether any moved far enough to replay it again."""
        has_moved = False
        deviations = np.sqrt(regression.sampling_variance)
        for unknown, change, deviation in zip(list(self._unknowns), regression.change, deviations, strict=True):
            step = abs(unknown.kind.step)
            is_clear = abs(change) > max(least_deviations * deviation, _LEAST_MOVE * step)
            if unknown not in self._values and not is_clear:
                continue
            before = self._values.get(unknown, 0.0)
            value = float(
                np.clip(before + np.clip(change, -_MOST_MOVE * step, _MOST_MOVE * step), *unknown.kind.limits)
            )
            if unknown.kind is DELAY:
                value = round(value / self._step_s) * self._step_s
            if unknown.kind is GAIN and unknown not in self._values:
                self._unknowns += lookalikes_of_gain(self._replayer, unknown.target)
            if value or unknown in self._values:
                self._values[unknown] = value
            has_moved |= abs(value - before) > _SETTLED_MOVE * step
        return has_moved

    def _twin_errors(self, baseline: Baseline) -> list[Floats]:
        """Return how the errors change on twins of the robot, whose model and sensors are a little off."""
        rng = np.random.default_rng(1)
        twins = [self._replayer.run(self._twin_with_the_same_gains(baseline.hypothesis, rng)) for _ in range(TWINS)]
        return [baseline.tolerance.scaled(np.nan_to_num(twin.errors - baseline.track.errors)) for twin in twins]

    def _twin_with_the_same_gains(self, fitted: Hypothesis, rng: np.random.Generator) -> Hypothesis:
        twin = twin_of(fitted, self._replayer, rng)
        factors = {name: values * fitted.model_factors.get(name, 1.0) for name, values in twin.model_factors.items()}
        is_position_servo = self._replayer.model.actuator_biasprm[:, 1] != 0
        factors["actuator_gainprm"][:] = 1.0
        factors["actuator_biasprm"][:, 1] = 1.0
        factors["actuator_biasprm"][~is_position_servo] = 1.0
        return replace(twin, model_factors=factors)


def _ticks_that_follow(baseline: Baseline) -> Bools:
    """Return the ticks at which the robot follows its model, and so is not being pushed or falling."""
    follows = np.ones(len(baseline.levels), bool)
    follows[: baseline.first_tick] = False
    for stretch in baseline.departures:
        follows[max(stretch.start - _TICKS_AROUND_A_DEPARTURE, 0) : stretch.stop + _TICKS_AROUND_A_DEPARTURE] = False
    return follows
