"""Fit each joint of a robot. A quantity that the motion cannot show gets its wide range, and the reason."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from simgate.arrays import Bools, Floats
from simgate.fleet.logs.excerpts import MotionExcerpt
from simgate.fleet.logs.lag import LONGEST_LEAD, longest_lag
from simgate.fleet.logs.motion import Motion
from simgate.identification.alignment import Alignment, align, widened
from simgate.identification.loads import loaded_joints
from simgate.identification.records import (
    LOADED,
    QUANTITIES,
    TIMES,
    UNNAMED,
    WIDE_RANGES,
    Estimate,
    FitTrace,
    FitWithTraces,
    JointFit,
    RobotFit,
    rounded,
)
from simgate.identification.servo import BLOCKS, ServoFit, fit_servo
from simgate.stats.signals import robust_range, shifted, smallest_step, white_noise_std

_TRACE_POINTS = 400
_TRACE_S = 10
_DEGREES_PER_RADIAN = 180 / math.pi
_SAMPLING_UNCERTAINTY = np.array([-1.0, 0.5])
"""How unsure a time is, in samples, since a command may have acted at once or have been held through its period."""
_SERVO_GIVES_LAG = 0.25
"""The servo's fit gives the lag if it leaves less than this share of the error variance of a plain shift."""
_PLAY_IS_PRESENT = 0.95
"""A joint has play if fitting it leaves less than this share of the error variance."""
_PLAY_DOMINATES = 0.5
"""Play trades against gain and lag, so those come from the fit with play only if it leaves less than this share."""
_SLOWEST_LOOP = 2
"""A loop whose stamps are frame ÷ fps is taken to have run up to this many times slower than they say."""

_MEASURED_IN_DEGREES = "The commands are in radians and the measurements in degrees. The fit is in radians."
_COMMANDED_IN_DEGREES = "The commands are in degrees and the measurements in radians. The fit is in radians."
_UNKNOWN_UNIT = "Offset, backlash and noise are in the log's own unit. If that is degrees, set `angles: deg`."


def fit_robot(excerpt: MotionExcerpt) -> FitWithTraces:
    """Fit every joint in an excerpt of a robot's motion. Return the fit, with a trace of each joint for drawing."""
    alignments = {name: align(motion) for name, motion in excerpt.joints.items()}
    slopes = {name: abs(alignment.slope) for name, alignment in alignments.items() if isinstance(alignment, Alignment)}
    robot_slope = float(np.median(list(slopes.values()))) if slopes else 1.0
    joints = []
    traces = []
    notes = []
    unexplained = {}
    for name, logged in excerpt.joints.items():
        motion, note = _in_matching_units(logged, slopes.get(name, robot_slope), robot_slope)
        if note and note not in notes:
            notes.append(note)
        with threadpool_limits(1):  # On a busy machine, BLAS threads make these small products up to five times slower.
            joint, fitted = _fit_joint(name, motion, alignments[name])
        joints.append(joint)
        traces.append(_trace(motion, fitted))
        if fitted is not None and not motion.speed_limit():
            unexplained[name] = _unexplained_share(motion, fitted)
    loaded = loaded_joints(joints, unexplained)
    if loaded:
        unknowns = {quantity: Estimate.unknown(quantity, LOADED) for quantity in QUANTITIES}
        joints = [joint.model_copy(update=unknowns) if joint.name in loaded else joint for joint in joints]
    if any(joint.unit != "rad" for joint in joints):
        if not notes:  # Nothing was converted, so nothing shows that the other joints are in radians.
            joints = [joint.model_copy(update={"unit": "as logged"}) for joint in joints]
        notes.append(_UNKNOWN_UNIT)
    if excerpt.has_nominal_stamps:
        joints = [_with_nominal_times(joint) for joint in joints]
        notes.append(_nominal_stamps_note(joints))
    fit = RobotFit(
        robot=excerpt.robot or UNNAMED,
        task=excerpt.task,
        origin="synthetic" if excerpt.origin == "synthetic" else "real",
        logged_at=excerpt.time,
        sources=excerpt.sources,
        timestamps="nominal" if excerpt.has_nominal_stamps else "logged",
        notes=tuple(notes),
        joints=tuple(joints),
    )
    return FitWithTraces(fit=fit, traces=tuple(traces))


def _with_nominal_times(joint: JointFit) -> JointFit:
    """Give a joint's times in frames, and widen them in seconds, since nothing measured how long a frame took."""
    frames = {}
    times = {}
    for quantity in TIMES:
        estimate = joint.estimate(quantity)
        if estimate.value is not None:
            frames[quantity] = estimate.scaled(1 / joint.period_s)
            high = max(_SLOWEST_LOOP * estimate.high, WIDE_RANGES[quantity][1])
            times[quantity] = estimate.model_copy(update={"high": high})
    return joint.model_copy(update={**times, "frames": frames})


def _nominal_stamps_note(joints: list[JointFit]) -> str:
    lags = [joint.frames["lag_s"].value or 0.0 for joint in joints if "lag_s" in joint.frames]
    median_lag = f" The median lag is {np.median(lags):.1f} frames." if lags else ""
    return (
        f"The timestamps are only frame ÷ fps, at {1 / joints[0].period_s:.4g} fps, and no clock measured them."
        f"{median_lag} Times in ms hold only if the loop kept that rate, so their intervals allow for a slower one. "
        "Jitter cannot be seen. If you know the real rate, give it with --set rate_hz=RATE."
    )


def _in_matching_units(motion: Motion, joint_slope: float, robot_slope: float) -> tuple[Motion, str | None]:
    """Convert whichever of the two signals is in degrees while the other is in radians. Return a note that says so.

    A joint goes by the robot's units, unless its own slope plainly says otherwise, as a gripper's may.
    """
    unit_ratios = (1, _DEGREES_PER_RADIAN, 1 / _DEGREES_PER_RADIAN)
    shows_its_units = any(0.5 < joint_slope / ratio < 2 for ratio in unit_ratios)
    slope = joint_slope if shows_its_units else robot_slope
    if 1 / 3 < slope / _DEGREES_PER_RADIAN < 3:
        return replace(motion, measured=motion.measured / _DEGREES_PER_RADIAN), _MEASURED_IN_DEGREES
    if 1 / 3 < slope * _DEGREES_PER_RADIAN < 3:
        return replace(motion, command=motion.command / _DEGREES_PER_RADIAN), _COMMANDED_IN_DEGREES
    return motion, None


def _fit_joint(name: str, motion: Motion, alignment: Alignment | str) -> tuple[JointFit, Floats | None]:
    """Return a joint's fit, and the fitted position at each sample, which is NaN at those that were not used."""
    description = {"name": name, "period_s": rounded(motion.period_s), "unit": _unit_of(motion)}
    if isinstance(alignment, str):
        estimates = {quantity: Estimate.unknown(quantity, reason=alignment) for quantity in QUANTITIES}
        return JointFit.model_validate(description | estimates), None

    used = alignment.used
    is_velocity = name.endswith(".vel")
    no_play = fit_servo(motion.command, motion.measured, used, alignment.lag[0], is_velocity, play=False)
    with_play = fit_servo(motion.command, motion.measured, used, alignment.lag[0], is_velocity, play=True)
    variance_share = _error(motion, used, with_play).var() / max(_error(motion, used, no_play).var(), 1e-300)
    has_play = with_play.play[1] > 0 and variance_share < _PLAY_IS_PRESENT
    best = with_play if has_play and variance_share < _PLAY_DOMINATES else no_play
    also_covered = with_play if has_play else no_play
    error = _error(motion, used, best)

    # Lining up the changes of a command that jumps finds only the delay. A servo that fits well knows the whole lag.
    if error.var() < _SERVO_GIVES_LAG * _plain_shift_error(motion, used, no_play.lag[0]).var():
        lag = best.lag
    else:
        lag = widened(alignment.lag, no_play.lag[:1], also_covered.lag[:1])
    lag = widened(lag, lag[0] + _SAMPLING_UNCERTAINTY)
    delay = widened(best.delay, also_covered.delay, best.delay[0] + _SAMPLING_UNCERTAINTY)
    backlash = with_play.play if has_play else np.array([0.0, 0.0, with_play.play[2]])
    estimates = {
        "lag_s": _estimate(np.maximum(lag, 0) * motion.period_s),
        "delay_s": _estimate(np.maximum(delay, 0) * motion.period_s),
        "time_constant_s": _estimate(widened(best.time_constant, also_covered.time_constant) * motion.period_s),
        "gain": _estimate(widened(best.gain, also_covered.gain, best.gain[0] * np.array([0.999, 1.001]))),
        "offset": _estimate(widened(best.offset, also_covered.offset)),
        "backlash": _estimate(backlash),
        "noise": _estimate(_noise(error, resolution=smallest_step(motion.measured))),
    }
    for quantity, reason in _unidentifiable(motion, used, lag, best, with_play).items():
        estimates[quantity] = Estimate.unknown(quantity, reason)
    explained = rounded(1 - error.var() / motion.measured[used].var())
    joint = JointFit.model_validate({**description, **estimates, "explained": explained})
    return joint, np.where(used, best.fitted, np.nan)


def _unexplained_share(motion: Motion, fitted: Floats) -> float:
    """Return the share of the measurement's variance that neither the fit nor white noise explains."""
    used = ~np.isnan(fitted)
    error = (motion.measured - fitted)[used]
    return float((error.var() - white_noise_std(error) ** 2) / motion.measured[used].var())


def _unit_of(motion: Motion) -> Literal["rad", "as logged"]:
    """Take values within two turns to be radians."""
    largest = max(np.abs(motion.measured).max(), np.abs(motion.command).max())
    return "rad" if largest < 4 * math.pi else "as logged"


def _error(motion: Motion, used: Bools, servo: ServoFit) -> Floats:
    return (motion.measured - servo.fitted)[used]


def _plain_shift_error(motion: Motion, used: Bools, lag: float) -> Floats:
    """Return the error of a model that only delays the command, with the best gain and offset."""
    delayed = shifted(motion.command, lag)[used]
    measured = motion.measured[used]
    error: Floats = measured - np.polyval(np.polyfit(delayed, measured, 1), delayed)
    return error


def _noise(error: Floats, resolution: float) -> Floats:
    """Estimate the white noise, with an interval from its spread over blocks. It is at least the rounding noise."""
    block_noises = [white_noise_std(block) for block in np.array_split(error, BLOCKS)]
    low, high = np.quantile(block_noises, [0.2, 0.8])
    noise: Floats = np.maximum([white_noise_std(error), low, high], resolution / 12**0.5)
    return noise


def _unidentifiable(motion: Motion, used: Bools, lag: Floats, best: ServoFit, with_play: ServoFit) -> dict[str, str]:
    """Return the reason for each quantity whose estimate cannot be trusted."""
    if lag[0] >= longest_lag(motion) or lag[0] <= -LONGEST_LEAD:
        reason = "the measurement leads the command" if lag[0] < 0 else "the lag is longer than the log can show"
        return dict.fromkeys(QUANTITIES, reason)
    if _interval_width(lag) * motion.period_s > 2 * WIDE_RANGES["lag_s"][1]:
        return dict.fromkeys(QUANTITIES, "it moves too little or too slowly to line up with its command")
    if motion.speed_limit():
        reason = "the joint is at its speed limit for much of its travel. Log it following a slower command"
        return {quantity: reason for quantity in QUANTITIES if quantity != "noise"}

    reasons: dict[str, str] = {}
    if _interval_width(best.time_constant) > max(0.75 * best.lag[0], 2):
        reasons["delay_s"] = reasons["time_constant_s"] = "the command is too smooth to tell a delay from a slow servo"
    if _interval_width(best.gain) > abs(best.gain[0]):
        reasons["gain"] = reasons["offset"] = "the joint moves too little, or follows too loosely, to show it"
    steps = np.diff(motion.command[used])
    reverses = (steps > 0).any() and (steps < 0).any()
    if not reverses:
        reasons["backlash"] = "the joint never reverses"
    elif _interval_width(with_play.play) > 0.5 * robust_range(motion.command[used]):
        reasons["backlash"] = "the command is too smooth to tell backlash from lag"
    return reasons


def _interval_width(estimate: Floats) -> float:
    return float(np.ptp(estimate[1:]))


def _estimate(value_and_interval: Floats) -> Estimate:
    value, low, high = map(rounded, widened(value_and_interval))
    return Estimate(value=value, low=low, high=high)


def _trace(motion: Motion, fitted: Floats | None) -> FitTrace:
    """Return about ten seconds from just before the command first moves, or longer where the log is slow."""
    stride = max(round(_TRACE_S / motion.period_s / _TRACE_POINTS), 1)
    moved = np.flatnonzero(np.abs(motion.command - motion.command[0]) > 0.05 * robust_range(motion.command))
    start = max(int(moved[0]) - 20 * stride, 0) if len(moved) else 0
    shown = slice(start, start + stride * _TRACE_POINTS, stride)
    fitted_points: tuple[float | None, ...] = ()
    if fitted is not None:
        fitted_points = tuple(None if math.isnan(value) else rounded(value, digits=5) for value in fitted[shown])
    return FitTrace(
        period_s=motion.period_s * stride,
        command=tuple(rounded(value, digits=5) for value in motion.command[shown]),
        measured=tuple(rounded(value, digits=5) for value in motion.measured[shown]),
        fitted=fitted_points,
    )
