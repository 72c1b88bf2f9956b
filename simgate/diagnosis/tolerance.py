"""How large a replay's errors would be if its hypothesis were true, and the loss that follows from that.

Two things make errors even then. Sensors are noisy, and no robot is quite its model. The second matters far more at a
foot's landing than in mid-swing, so it is measured at each tick, on twins of the model that are each a little off.
"""

from dataclasses import replace

import mujoco
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simgate.arrays import Floats
from simgate.diagnosis.channels import Channels
from simgate.diagnosis.replay import Commands, Hypothesis, Readings, Replayer, Track

TWINS = 5
MEAN_TICKS = 6
MODEL_ERROR = 0.05
"""The standard deviation of a twin's masses, gains, damping and friction, as a share of each."""
ZERO_ERROR = 0.003
"""The standard deviation of a healthy sensor's constant error, in rad or m."""
_MEDIAN_OF_HALF_NORMAL = 0.6745
_DEGREES_OF_FREEDOM = 4.0
"""The loss is that of Student's t, since a contact that comes one step early makes an outlier."""
_DIVERGED_DEVIATIONS = 1e3
_FINEST_SHARE = 1e-3
"""No reading is taken to be more exact than this share of its observation's spread."""
_MOST_TIMES_THE_USUAL_NOISE = 2.0
_LEAST_SHARE_OF_THE_USUAL_NOISE = 0.7
_WANDERING_SHARE = 2.0
"""An attitude or a velocity comes from a filter, whose error wanders. This is that error, over its quick noise."""
_WANDERING_TICKS = 8
_STRETCH_TICKS = 20
_QUIET_SHARE = 0.25
_QUIET_LEVEL = 0.75
"""The root mean square of the scaled errors that a quiet stretch should have."""
_RESCALING = (0.4, 1.0)
"""The twins are a pessimistic guess, so their deviations may shrink. To let them grow would hide a lasting fault."""
USUAL_LOSS = 0.4
"""The mean loss of a true hypothesis."""


def noise_bound(values: Floats, channels: Channels) -> Floats:
    """Return the most noise that each channel can have, from how rough it is. Fast motion makes it too high."""
    roughness = np.abs(np.diff(values, 3, axis=0))
    roughness[np.diff(values, axis=0)[2:] == 0] = np.nan  # A repeated reading shows nothing.
    roughness[:, np.isnan(roughness).all(axis=0)] = 0.0
    usual = np.nanmedian(roughness, axis=0)
    for members in channels.kinds():  # Noise that begins in mid-episode is a fault, and no part of the sensor's own.
        first = roughness[:_STRETCH_TICKS, members]
        if not np.isnan(first).all():
            usual[members] *= min(
                _MOST_TIMES_THE_USUAL_NOISE * np.nanmedian(first) / max(np.median(usual[members]), 1e-12), 1.0
            )
    return _raised_to_its_like(usual / _MEDIAN_OF_HALF_NORMAL / np.sqrt(20), values, channels)


def _raised_to_its_like(noise: Floats, values: Floats, channels: Channels) -> Floats:
    """Give each channel nearly the noise of its like, at least. A value that hardly moves would else be overrated."""
    raised = np.maximum(noise, 1e-6)
    for members in channels.kinds():
        least = max(
            _LEAST_SHARE_OF_THE_USUAL_NOISE * np.median(noise[members]),
            _FINEST_SHARE * np.median(values[:, members].std(axis=0)),
        )
        raised[members] = np.maximum(raised[members], least)
    return raised


def measure_noise(track: Track, channels: Channels) -> Floats:
    """Return each channel's noise, from the part of a replay's errors that changes from tick to tick.

    A fault that the replay lacks must not pass for noise. So no channel gets much more than its like in the same
    observation, nor more than its own roughness allows.
    """
    readings = track.hypothesis.readings
    is_valid = readings.is_valid[track.ticks.start : track.ticks.stop]
    changes = np.abs(np.diff(np.where(is_valid, track.errors, np.nan), axis=0))
    changes[:, np.isnan(changes).all(axis=0)] = np.inf
    noise = np.nanquantile(changes, 0.3, axis=0, method="lower") / 0.3853 / np.sqrt(2)
    noise = np.minimum(noise, noise_bound(readings.values, channels))
    for members in channels.kinds():
        noise[members] = np.minimum(noise[members], _MOST_TIMES_THE_USUAL_NOISE * np.median(noise[members]))
    return _raised_to_its_like(noise, readings.values, channels)


class Tolerance:
    """The standard deviation that each error would have, if a hypothesis were true.

    Each error is judged in two views: at its tick, and as a mean over the last few ticks. Noise and a contact that
    comes early cancel out in the second, so a steady force that is missing from the model stands out there.
    """

    def __init__(self, replayer: Replayer, track: Track) -> None:
        """Replay the whole log on twins of the track's hypothesis."""
        rng = np.random.default_rng(0)
        readings = track.hypothesis.readings
        self._own_errors = np.nan_to_num(track.errors)
        self._faulty_noise = readings.faulty_noise

        twins = [replayer.run(twin_of(track.hypothesis, replayer, rng)) for _ in range(TWINS)]
        changes = [_both_views(np.nan_to_num(twin.errors - track.errors)) for twin in twins]
        squares = np.mean(np.square(changes), axis=0)
        padded = np.pad(squares, ((2, 2), (0, 0), (0, 0)), "edge")
        nearby = sliding_window_view(padded, 5, axis=0) @ (np.array([1, 2, 3, 2, 1]) / 9)
        least = _in_both_views(readings.whole_noise) ** 2 / 2
        self.deviations = np.sqrt(nearby + np.median(squares, axis=0) + least)
        """(ticks, views, channels)"""
        self._match_quiet_ticks(track, replayer.channels)

    def _match_quiet_ticks(self, track: Track, channels: Channels) -> None:
        """Scale the deviations of each kind of sensor, within limits, to its errors in the log's quieter stretches."""
        squares = np.where(track.hypothesis.readings.is_valid[:, None], self.scaled_errors(track) ** 2, np.nan)
        for members in channels.kinds():
            stretches = np.array_split(squares[..., members], max(len(squares) // _STRETCH_TICKS, 1))
            levels = [np.sqrt(np.nanmean(part, axis=(0, 2))) for part in stretches if not np.isnan(part).all()]
            factors = np.clip(np.quantile(levels, _QUIET_SHARE, axis=0) / _QUIET_LEVEL, *_RESCALING)
            self.deviations[..., members] *= factors[:, None]

    def scaled_errors(self, track: Track) -> Floats:
        """Return each of a track's errors in standard deviations, (ticks, views, channels)."""
        earlier = self._own_errors[max(track.ticks.start - MEAN_TICKS, 0) : track.ticks.start]
        views = _both_views(np.vstack([earlier, track.errors]))[len(earlier) :]
        return np.nan_to_num(views / self._deviations_of(track), nan=_DIVERGED_DEVIATIONS)

    def scaled(self, errors: Floats) -> Floats:
        """Return any errors over the whole log in standard deviations, (ticks, views, channels)."""
        return np.asarray(_both_views(errors) / self.deviations)

    def losses(self, track: Track) -> Floats:
        """Return the negative log-likelihood of each of a track's errors, but for a constant."""
        rows = slice(track.ticks.start, track.ticks.stop)
        losses = loss_of(self.scaled_errors(track)) + np.log(self._deviations_of(track) / self.deviations[rows])
        return np.where(track.hypothesis.readings.is_valid[rows, None], losses, USUAL_LOSS)

    def tick_losses(self, track: Track) -> Floats:
        """Return the whole loss of each of a track's ticks."""
        surprise = track.hypothesis.surprise
        losses = self.losses(track).sum(axis=(1, 2))
        return np.asarray(losses if surprise is None else losses + surprise[track.ticks.start : track.ticks.stop])

    def loss_at(self, tick: int, readings: Readings, predicted: Floats) -> float:
        """Return the loss of one tick's prediction, by that tick alone."""
        scaled = (readings.values[tick] - predicted) / self.deviations[tick, 0]
        return float(loss_of(scaled)[readings.is_valid[tick]].sum())

    def residuals(self, track: Track) -> Floats:
        """Return a track's errors as one vector, transformed so that half of the sum of their squares is the loss."""
        scaled = self.scaled_errors(track).ravel()
        return np.asarray(np.sign(scaled) * np.sqrt(2 * loss_of(scaled)))

    def _deviations_of(self, track: Track) -> Floats:
        """Return the deviations at a track's ticks, with any further noise that its hypothesis supposes."""
        rows = slice(track.ticks.start, track.ticks.stop)
        further_noise = track.hypothesis.readings.faulty_noise
        if further_noise is None or further_noise is self._faulty_noise:
            return np.asarray(self.deviations[rows])
        return np.asarray(np.hypot(self.deviations[rows], _in_both_views(further_noise[rows])))


def _both_views(errors: Floats) -> Floats:
    """Return the errors, and their means over the last ticks, as (ticks, views, channels)."""
    sums = np.cumsum(errors, axis=0)
    sums[MEAN_TICKS:] = sums[MEAN_TICKS:] - sums[:-MEAN_TICKS]
    return np.stack([errors, sums / MEAN_TICKS], axis=1)


def _in_both_views(noise: Floats) -> Floats:
    return np.stack([noise, noise / np.sqrt(MEAN_TICKS)], axis=1)


def loss_of(scaled_errors: Floats) -> Floats:
    """Return the negative log-likelihood of errors that are in standard deviations, but for a constant."""
    return (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(scaled_errors**2 / _DEGREES_OF_FREEDOM)


def twin_of(hypothesis: Hypothesis, replayer: Replayer, rng: np.random.Generator) -> Hypothesis:
    """Return the hypothesis on a robot that is a little off, and whose sensors have other noise."""
    readings = hypothesis.readings
    zero_errors = ZERO_ERROR * replayer.position_scales() * rng.standard_normal(readings.values.shape[1])
    noise = rng.standard_normal(readings.values.shape)
    is_estimated = [not joint for joint in replayer.channels.joints]
    noise[:, is_estimated] += _WANDERING_SHARE * _wandering_noise(noise[:, is_estimated].shape, rng)
    values = readings.values + readings.whole_noise * noise + zero_errors
    commands = hypothesis.commands
    last_step = replayer.stepper.steps_per_tick - 1
    shifted_steps = np.clip(commands.arrival_steps + rng.integers(-1, 2, len(commands.actions)), 0, last_step)
    arrival_steps = np.where(commands.arrival_steps > last_step, commands.arrival_steps, shifted_steps)
    return replace(
        hypothesis,
        readings=replace(readings, values=values),
        commands=Commands(commands.actions, arrival_steps),
        model_factors=_draw_model_errors(replayer.model, rng),
    )


def _wandering_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Return noise with a standard deviation of 1, of which each tick shares most with its neighbours."""
    ticks, width = shape
    sums = np.cumsum(rng.standard_normal((ticks + _WANDERING_TICKS, width)), axis=0)
    return np.asarray((sums[_WANDERING_TICKS:] - sums[:-_WANDERING_TICKS]) / np.sqrt(_WANDERING_TICKS))


def _draw_model_errors(model: mujoco.MjModel, rng: np.random.Generator) -> dict[str, Floats]:
    def factors(count: int) -> Floats:
        """Draw factors whose error is half common to all, and half each one's own."""
        return np.asarray(np.exp(MODEL_ERROR * (rng.standard_normal() + rng.standard_normal(count)) / np.sqrt(2)))

    masses = factors(model.nbody)
    gains = np.ones_like(model.actuator_gainprm)
    biases = np.ones_like(model.actuator_biasprm)
    gains[:, 0] = factors(model.nu)
    biases[:, 1] = gains[:, 0]
    is_velocity_servo = model.actuator_biasprm[:, 1] == 0
    biases[:, 2] = np.where(is_velocity_servo, gains[:, 0], factors(model.nu))
    grip = factors(1).reshape(())
    return {
        "body_mass": masses,
        "body_inertia": masses[:, None],
        "actuator_gainprm": gains,
        "actuator_biasprm": biases,
        "dof_damping": factors(model.nv),
        "dof_armature": factors(model.nv),
        "dof_frictionloss": factors(model.nv),
        "geom_friction": grip,
        "pair_friction": grip,
    }
