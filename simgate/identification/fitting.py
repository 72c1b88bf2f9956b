"""From a robot's motion to its fit. What the motion cannot show is said, and left at its wide range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from threadpoolctl import threadpool_limits

from simgate.arrays import Bools, Floats
from simgate.fleet.logs.excerpts import MotionExcerpt
from simgate.fleet.logs.lag import CrossCorrelation, longest_lag
from simgate.fleet.logs.motion import Motion
from simgate.identification.records import QUANTITIES, WIDE, Estimate, FitTrace, FitWithTraces, JointFit, RobotFit
from simgate.identification.servo import BLOCKS, ServoFit, fit_servo
from simgate.stats.series import quantile, quantum, shifted, span, white_noise

UNNAMED = "unnamed"
"""The robot of logs that name none."""
LEAST_SAMPLES = 60
TRACE_POINTS = 400
_DEGREES = 180 / math.pi
_RESAMPLES = 200
_HELD = np.array([-1.0, 0.5])
"""In samples: how unsure a time is, when a command may have acted at once or have been held through its period."""
_SERVO_RULES = 0.25
"""The share of a plain shift's error variance that a servo's fit may leave, and still give the lag."""
_PLAY_SHOWS, _PLAY_RULES = 0.95, 0.5
"""The share of the error's variance that is left once play is fitted. Play trades against gain and lag, so those come
from the fit with play only where it is most of what the fit without it misses."""


@dataclass(frozen=True)
class _Lined:
    """A joint that follows its command."""

    used: Bools
    lag: Floats
    """In samples: the estimate and its interval."""
    slope: float


def fit_robot(excerpt: MotionExcerpt) -> FitWithTraces:
    lined = {name: _line_up(motion) for name, motion in excerpt.joints.items()}
    slopes = {name: abs(found.slope) for name, found in lined.items() if isinstance(found, _Lined)}
    usual, joints, traces, notes = float(np.median(list(slopes.values()) or [1.0])), [], [], {}
    for name, motion in excerpt.joints.items():
        # A joint goes by the robot's units, unless its own slope plainly says otherwise, as a gripper's may.
        own = slopes.get(name, usual)
        ratio = own if any(0.5 < own / factor < 2 for factor in (1, _DEGREES, 1 / _DEGREES)) else usual
        in_degrees = "measured" if 1 / 3 < ratio / _DEGREES < 3 else "command" if 1 / 3 < ratio * _DEGREES < 3 else None
        if in_degrees:
            motion = replace(motion, **{in_degrees: getattr(motion, in_degrees) / _DEGREES})
            notes[in_degrees] = (
                "The commands are in radians and the measurements in degrees. The fit is in radians."
                if in_degrees == "measured"
                else "The commands are in degrees and the measurements in radians. The fit is in radians."
            )
        with threadpool_limits(1):  # On a busy machine, BLAS threads make these small products five times slower.
            joint, fitted = _fit_joint(name, motion, lined[name])
        joints.append(joint)
        traces.append(_trace(motion, fitted))
    if any(joint.unit != "rad" for joint in joints):
        joints = [joint.model_copy(update={"unit": "as logged"}) for joint in joints] if not notes else joints
        notes["unit"] = "Offset, backlash and noise are in the log's own unit. If that is degrees, set `angles: deg`."
    fit = RobotFit(
        robot=excerpt.robot or UNNAMED,
        task=excerpt.task,
        origin="synthetic" if excerpt.origin == "synthetic" else "real",
        logged_at=excerpt.time,
        sources=excerpt.sources,
        notes=tuple(notes.values()),
        joints=tuple(joints),
    )
    return FitWithTraces(fit=fit, traces=tuple(traces))


def _line_up(motion: Motion) -> _Lined | str:
    """Or why the log cannot show how the joint follows."""
    age, lengths = motion.age(), np.bincount(motion.segment)[motion.segment]
    used = age >= np.minimum(2 / motion.period_s, lengths // 5)
    if used.sum() < LEAST_SAMPLES + longest_lag(motion):
        return f"the log has only {len(motion)} samples of it"
    command, measured = motion.command[used], motion.measured[used]
    if span(command) < 1e-6:
        return "it is never commanded to move"
    if span(measured) < max(3 * quantum(measured), 1e-9):
        return "it does not move, or by no more than a few counts of its encoder"
    rough, correlation = CrossCorrelation(motion, used, horizon=0).best()
    if correlation < 0.5:
        return f"its measurement does not follow its command (their correlation is {correlation:.2f} at best)"
    expected = shifted(motion.command, rough)
    slope, level = np.polyfit(expected[used], measured, 1)
    # An arm may start far from its target. Each segment counts from when it has arrived.
    error = np.abs(motion.measured - slope * expected - level)
    far = (error > 3 * quantile(error[used], 0.95)) & (age < np.minimum(4 / motion.period_s, lengths // 3))
    arrived = np.zeros(motion.segment.max() + 1)
    np.maximum.at(arrived, motion.segment[far], age[far])
    used = age > arrived[motion.segment] + np.minimum(6 * max(rough, 1), lengths // 8)
    return _Lined(used, _lag(motion, used, rough), float(slope))


def _lag(motion: Motion, used: Bools, rough: float) -> Floats:
    """By lining up the changes. Where noise swamps those, both signals are smoothed alike, which shifts neither."""
    smooth = motion
    for width in (1, 2, 4, 8, 16, 32):
        changes = np.diff(smooth.measured)[used[1:]]
        if (
            np.diff(changes).std() < 0.25 * changes.std()
            or CrossCorrelation(smooth, used, horizon=1).best()[1] > 0.7 > width / 4
        ):
            break
        command, measured = (gaussian_filter1d(values, width) for values in (motion.command, motion.measured))
        smooth = replace(motion, command=command, measured=measured)
    lined, rng = CrossCorrelation(smooth, used, horizon=1, blocks=BLOCKS), np.random.default_rng(0)
    resampled = [lined.best(weights)[0] for weights in rng.multinomial(BLOCKS, [1 / BLOCKS] * BLOCKS, _RESAMPLES) * 1.0]
    return _hull(np.array([lined.best()[0], *np.quantile(resampled, [0.025, 0.975])]), [rough])


def _fit_joint(name: str, motion: Motion, lined: _Lined | str) -> tuple[JointFit, Floats | None]:
    radians = max(np.abs(motion.measured).max(), np.abs(motion.command).max()) < 4 * math.pi
    shared = {"name": name, "period_s": _rounded(motion.period_s), "unit": "rad" if radians else "as logged"}
    if isinstance(lined, str):
        estimates = {quantity: _unknown(quantity, lined) for quantity in QUANTITIES}
        return JointFit.model_validate(shared | estimates), None
    used, period_s = lined.used, motion.period_s

    def fit(play: bool) -> ServoFit:
        return fit_servo(motion.command, motion.measured, used, lined.lag[0], name.endswith(".vel"), play)

    plain, slack = fit(play=False), fit(play=True)
    errors = [(motion.measured - found.fitted)[used] for found in (plain, slack)]
    left = errors[1].var() / max(errors[0].var(), 1e-300)
    has_play = slack.play[1] > 0 and left < _PLAY_SHOWS
    best, error = (slack, errors[1]) if has_play and left < _PLAY_RULES else (plain, errors[0])
    other = slack if has_play else plain
    # Lining up the changes of a command that jumps finds only the delay. A servo that fits well knows the whole lag.
    shift = shifted(motion.command, plain.lag[0])[used]
    unshaped = motion.measured[used] - np.polyval(np.polyfit(shift, motion.measured[used], 1), shift)
    whole = best.lag if error.var() < _SERVO_RULES * unshaped.var() else _hull(lined.lag, plain.lag[:1], other.lag[:1])
    lag = _hull(whole, whole[0] + _HELD)
    delay = _hull(best.delay, other.delay, best.delay[0] + _HELD)
    noises = [white_noise(part) for part in np.array_split(error, BLOCKS)]
    noise = np.maximum([white_noise(error), *np.quantile(noises, [0.2, 0.8])], quantum(motion.measured) / 12**0.5)
    estimates = {
        "lag_s": _estimate(np.maximum(lag, 0) * period_s),
        "delay_s": _estimate(np.maximum(delay, 0) * period_s),
        "time_constant_s": _estimate(_hull(best.time_constant, other.time_constant) * period_s),
        "gain": _estimate(_hull(best.gain, other.gain, best.gain[0] * np.array([0.999, 1.001]))),
        "offset": _estimate(_hull(best.offset, other.offset)),
        "backlash": _estimate(slack.play if has_play else np.array([0.0, 0.0, slack.play[2]])),
        "noise": _estimate(noise),
    }
    for quantity, reason in _doubts(motion, used, lag, best, slack).items():
        estimates[quantity] = _unknown(quantity, reason)
    explained = _rounded(1 - error.var() / motion.measured[used].var())
    return JointFit.model_validate(shared | estimates | {"explained": explained}), np.where(used, best.fitted, np.nan)


def _doubts(motion: Motion, used: Bools, lag: Floats, best: ServoFit, slack: ServoFit) -> dict[str, str]:
    doubts: dict[str, str] = {}
    smooth = "the command is too smooth"
    if lag[0] >= longest_lag(motion) or lag[0] <= -2:
        reason = "the measurement leads the command" if lag[0] < 0 else "the lag is longer than the log can show"
        return dict.fromkeys(QUANTITIES, reason)
    if np.ptp(lag[1:]) * motion.period_s > 2 * WIDE["lag_s"][1]:
        return dict.fromkeys(QUANTITIES, "it moves too little or too slowly to line up with its command")
    if motion.speed_limit():
        reason = "the joint is at its speed limit for much of its travel. Log it following a slower command"
        return dict.fromkeys(set(QUANTITIES) - {"noise"}, reason)
    if np.ptp(best.time_constant[1:]) > max(0.75 * best.lag[0], 2):
        doubts |= dict.fromkeys(("delay_s", "time_constant_s"), f"{smooth} to tell a delay from a slow servo")
    if np.ptp(best.gain[1:]) > abs(best.gain[0]):
        doubts |= dict.fromkeys(("gain", "offset"), "the joint moves too little, or follows too loosely, to show it")
    steps = np.diff(motion.command[used])
    if not ((steps > 0).any() and (steps < 0).any()):
        doubts["backlash"] = "the joint never reverses"
    elif np.ptp(slack.play[1:]) > 0.5 * span(motion.command[used]):
        doubts["backlash"] = f"{smooth} to tell backlash from lag"
    return doubts


def _hull(found: Floats, *others: Sequence[float] | Floats) -> Floats:
    every = np.concatenate([found, *others])
    return np.array([found[0], every.min(), every.max()])


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _estimate(found: Floats) -> Estimate:
    value, low, high = map(_rounded, _hull(found))
    return Estimate(value=value, low=low, high=high)


def _unknown(quantity: str, reason: str) -> Estimate:
    return Estimate(low=WIDE[quantity][0], high=WIDE[quantity][1], reason=reason)


def _trace(motion: Motion, fitted: Floats | None) -> FitTrace:
    """The first ten seconds or so, and at least enough samples to see."""
    stride = max(round(10 / motion.period_s / TRACE_POINTS), 1)
    moving = np.flatnonzero(np.abs(motion.command - motion.command[0]) > 0.05 * span(motion.command))
    start = max(int(moving[0]) - 20 * stride, 0) if len(moving) else 0
    shown = slice(start, start + stride * TRACE_POINTS, stride)
    return FitTrace(
        period_s=motion.period_s * stride,
        command=tuple(float(f"{value:.5g}") for value in motion.command[shown]),
        measured=tuple(float(f"{value:.5g}") for value in motion.measured[shown]),
        fitted=() if fitted is None else tuple(None if math.isnan(v) else float(f"{v:.5g}") for v in fitted[shown]),
    )
