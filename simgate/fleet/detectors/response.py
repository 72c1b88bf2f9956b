"""Learn from a stretch of a log how each joint usually responds to its command. `following` looks for departures."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.fleet.logs.lag import CrossCorrelation
from simgate.fleet.logs.motion import Motion, joint_motions
from simgate.fleet.logs.recording import RecordingWindow
from simgate.stats.signals import quantile, robust_range, shifted, smallest_step

_PERIOD_S = 0.02
"""Faster logs are averaged down to about this period."""
_SETTLE_S = 2.0
"""An arm may start far from its target, and takes a while to settle after a jump of its command."""
_CATCH_UP_S = 0.5
_MIN_SAMPLES = 50
_MIN_SETTLED_SAMPLES = 30
_LAG_SAMPLES = 5000
"""The lag is estimated from at most this many samples."""
_MAX_FIT_SAMPLES = 20_000
_FIT_ROUNDS = 3
_LONGEST_BLOCK_S = 10


@dataclass(frozen=True)
class UsualResponse:
    """A joint's motion, and where the joint would have been had it always followed its command as it usually does."""

    motion: Motion
    expected: Floats
    settled: Bools
    """True for the samples that are well past the start of their segment."""
    after_jump: Bools
    """True for the samples soon after a jump of the command."""
    jump_count: int
    block_time_s: Floats
    """The middle of each block of some seconds."""
    block_error: Floats
    """The median error in each block. `expected` includes the slow trend of these errors, and they do not."""
    range: float
    """How far apart the joint's measured positions lie."""
    resolution: float

    @property
    def follows_command(self) -> bool:
        """Whether the joint clearly moves, and its command explains much of that."""
        return robust_range(self.expected) > 0.5 * self.range > 10 * self.resolution


_CACHE: WeakKeyDictionary[RecordingWindow, list[UsualResponse]] = WeakKeyDictionary()


def usual_responses(stretch: RecordingWindow) -> list[UsualResponse]:
    """Return the usual response of each joint with enough samples. They are cached, since two detectors use them."""
    if stretch not in _CACHE:
        responses = []
        for motion in joint_motions(stretch):
            response = None if motion.channel.name.endswith(".vel") else _fit_response(motion)
            if response:
                responses.append(response)
        _CACHE[stretch] = responses
    return _CACHE[stretch]


def running_median(values: Floats, width: int = 5) -> Floats:
    """Return the median of the `width` values around each one. The values at the ends are repeated."""
    padded = np.pad(values, width // 2, mode="edge")
    medians: Floats = np.median(np.lib.stride_tricks.sliding_window_view(padded, width), axis=1)
    return medians


def _fit_response(logged: Motion) -> UsualResponse | None:
    """Fit the position as a blend of the command at several delays, plus an offset that changes slowly.

    The fit is by least squares. Each round leaves out the samples that the round before fitted worst.
    """
    motion = logged.downsampled(_PERIOD_S)
    if len(motion) < _MIN_SAMPLES:
        return None
    settle_samples = round(_SETTLE_S / motion.period_s)
    settled = motion.samples_into_segment() >= max(settle_samples, 3)
    if settled.sum() < _MIN_SETTLED_SAMPLES:
        return None
    steps = np.abs(np.diff(motion.command, prepend=motion.command[0]))
    is_jump = steps > max(0.1 * robust_range(motion.command), 10 * quantile(steps, 0.95))
    # A command that outruns the joint's top speed, as when an operator jerks the leader arm, counts as a brief jump.
    top_speed = quantile(np.abs(np.diff(motion.measured)), 0.995)
    outruns = steps > max(0.1 * robust_range(motion.command), 1.5 * top_speed)
    outruns_so_far = np.cumsum(outruns).astype(float)
    just_outran = outruns_so_far != shifted(outruns_so_far, round(_CATCH_UP_S / motion.period_s))
    jumps_so_far = np.cumsum(is_jump)
    motion = _with_speed_limit(motion)
    basis = _delayed_commands(motion, _rough_lag(motion, settled, steps))

    samples = np.flatnonzero(settled)
    block_size = max(min(len(samples) // 24, round(_LONGEST_BLOCK_S / motion.period_s)), 10)
    blocks = samples[: len(samples) // block_size * block_size].reshape(-1, block_size)
    block_time_s = motion.time_s[blocks].mean(axis=1)
    fit_samples = samples[:: len(samples) // _MAX_FIT_SAMPLES + 1]
    inliers = fit_samples
    offset = np.zeros(len(motion))
    for _ in range(_FIT_ROUNDS):
        weights = np.linalg.lstsq(basis[inliers], (motion.measured - offset)[inliers], rcond=1e-6)[0]
        blend = basis @ weights
        block_error = np.median((motion.measured - blend)[blocks], axis=1)
        offset = np.interp(motion.time_s, block_time_s, running_median(block_error))
        error = np.abs(motion.measured - blend - offset)[fit_samples]
        inliers = fit_samples[error <= 3 * quantile(error, 0.8)]
    return UsualResponse(
        motion=motion,
        expected=blend + offset,
        settled=settled,
        after_jump=just_outran | (jumps_so_far != shifted(jumps_so_far.astype(float), settle_samples)),
        jump_count=int(jumps_so_far[-1]),
        block_time_s=block_time_s,
        block_error=block_error,
        range=robust_range(motion.measured[settled]),
        resolution=smallest_step(logged.measured),
    )


def _with_speed_limit(motion: Motion) -> Motion:
    """Slow the command down to the joint's speed limit, if the motion shows one."""
    max_step = motion.speed_limit()
    if not max_step:
        return motion

    def move_toward(position: float, goal: float) -> float:
        return min(max(goal, position - max_step), position + max_step)

    return replace(motion, command=np.array(list(accumulate(motion.command.tolist(), move_toward))))


def _rough_lag(motion: Motion, settled: Bools, steps: Floats) -> float:
    """Estimate the lag in samples, around the middle of the command's travel, from both positions and their changes."""
    middle = int(steps.cumsum().searchsorted(steps.sum() / 2))
    part = slice(max(middle - _LAG_SAMPLES // 2, 0), middle + _LAG_SAMPLES // 2)
    position_lag, _ = CrossCorrelation(motion[part], settled[part], horizon=0).best()
    change_lag, _ = CrossCorrelation(motion[part], settled[part], horizon=3).best()
    return max(0.0, position_lag, change_lag)


def _delayed_commands(motion: Motion, lag: float) -> Floats:
    """Return the regressors, as (samples, columns).

    They are a constant, the command at delays of up to twice the lag, and its means over three spans further back.
    """
    delays = sorted({round(share * max(lag, 2)) for share in (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2)})
    centred = motion.command - motion.command.mean()
    columns = [np.ones(len(motion))]
    columns.extend(shifted(centred, delay) for delay in delays)
    sums = centred.cumsum()
    for near, far in pairwise(delays[-1] * factor for factor in (1, 2, 3, 5)):
        columns.append((shifted(sums, near) - shifted(sums, far)) / (far - near))
    basis = np.stack(columns).T
    if robust_range(motion.command) < 1e-9:  # A command that never moves explains nothing.
        return basis[:, :1]
    return basis
