"""A joint that does not follow its command as it does in the rest of the log."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.fleet.detectors.base import GRIPPERS, Detector, Finding, Names, Positive, trace
from simgate.fleet.logs.lag import LONGEST_S, CrossCorrelation
from simgate.fleet.logs.motion import Motion, motions
from simgate.fleet.logs.recording import RecordingWindow
from simgate.stats.series import lasting, quantile, quantum, scatter, shifted, span, thinned
from simgate.workspace.registration import register_detector

_PERIOD_S = 0.02
_SETTLE_S = 2.0
"""An arm may start far from its target, and takes a while after a jump of its command."""
_FREQUENT = 10
"""This many jumps of a joint's command show what error is usual after one. After fewer, nothing is judged."""


@dataclass(frozen=True)
class _Following:
    motion: Motion
    expected: Floats
    """Where the joint would be if it followed as it usually does."""
    begun: Bools
    after_jump: Bools
    jumps: int
    window_s: Floats
    window_error: Floats
    """The middle of each window of some seconds, and the median error in it."""
    reach: float
    step: float

    @property
    def follows(self) -> bool:
        return span(self.expected) > 0.5 * self.reach > 10 * self.step


_FOLLOWINGS: WeakKeyDictionary[RecordingWindow, list[_Following]] = WeakKeyDictionary()


def _followings(stretch: RecordingWindow) -> list[_Following]:
    """Two detectors share these."""
    if stretch not in _FOLLOWINGS:
        found = (_follow(motion) for motion in motions(stretch) if not motion.channel.name.endswith(".vel"))
        _FOLLOWINGS[stretch] = [following for following in found if following]
    return _FOLLOWINGS[stretch]


def _follow(logged: Motion) -> _Following | None:
    """A blend of the command at some delays, fitted by least squares without the worst samples."""
    motion = logged.slowed(_PERIOD_S)
    if len(motion) < 50:
        return None
    settle, steps = round(_SETTLE_S / motion.period_s), np.abs(np.diff(motion.command, prepend=motion.command[0]))
    begun = motion.age() >= max(settle, 3)
    if begun.sum() < 30:
        return None
    jumps = np.cumsum(steps > max(0.1 * span(motion.command), 10 * quantile(steps, 0.95)))
    if most := motion.speed_limit():
        slewed = accumulate(motion.command.tolist(), lambda at, goal: min(max(goal, at - most), at + most))
        motion = replace(motion, command=np.array(list(slewed)))
    lively = int(steps.cumsum().searchsorted(steps.sum() / 2))
    sample = slice(max(lively - 2500, 0), lively + 2500)
    lag = max(0.0, *(CrossCorrelation(motion[sample], begun[sample], horizon).best()[0] for horizon in (0, 3)))
    delays = sorted({round(share * max(lag, 2)) for share in (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2)})
    centred = motion.command - motion.command.mean()
    sums, tails = centred.cumsum(), pairwise(delays[-1] * share for share in (1, 2, 3, 5))
    means = ((shifted(sums, near) - shifted(sums, far)) / (far - near) for near, far in tails)
    basis = np.stack([np.ones(len(motion)), *(shifted(centred, delay) for delay in delays), *means]).T
    if span(motion.command) < 1e-9:
        basis = basis[:, :1]
    at = np.flatnonzero(begun)
    size = max(min(len(at) // 24, round(10 / motion.period_s)), 10)
    windows = at[: len(at) // size * size].reshape(-1, size)
    window_s, fitted = motion.time_s[windows].mean(axis=1), at[:: len(at) // 20_000 + 1]
    kept, slow = fitted, np.zeros(len(motion))
    for _ in range(3):
        expected = basis @ np.linalg.lstsq(basis[kept], (motion.measured - slow)[kept], rcond=1e-6)[0]
        window_error = np.median((motion.measured - expected)[windows], axis=1)
        slow = np.interp(motion.time_s, window_s, _smoothed(window_error))
        error = np.abs(motion.measured - expected - slow)[fitted]
        kept = fitted[error <= 3 * quantile(error, 0.8)]
    reach, step = span(motion.measured[begun]), quantum(logged.measured)
    after_jump = jumps != shifted(jumps.astype(float), settle)
    return _Following(motion, expected + slow, begun, after_jump, int(jumps[-1]), window_s, window_error, reach, step)


def _smoothed(values: Floats, width: int = 5) -> Floats:
    """A running median."""
    padded = np.pad(values, width // 2, mode="edge")
    medians: Floats = np.median(np.lib.stride_tricks.sliding_window_view(padded, width), axis=1)
    return medians


class _Error(Detector):
    ignore: Names = GRIPPERS
    least: Positive = 0.005
    """The least error that counts, in the position's unit."""

    def floors(self, stretch: RecordingWindow, share: float) -> Iterator[tuple[_Following, float]]:
        """Each joint, and its least error. One that hardly moves is measured by how far the others do."""
        followings = _followings(stretch)
        usual = float(np.median([following.reach for following in followings])) if followings else 0.0
        for one in followings:
            if self.watches(one.motion.channel.name, one.motion.channel.topic):
                yield one, max(self.least, share * max(one.reach, usual / 2), 3 * min(one.step, one.reach / 50))


@register_detector
class TrackingError(_Error):
    """A joint leaves the path that its command sets. Where a longer lag explains that, it is a latency spike."""

    name = "tracking_error"
    min_s: Positive = 0.1
    share: Positive = 0.03
    """Of the joint's range in the log."""
    times_usual: Positive = 5.0
    """Usual is the error that 90% of the samples stay within."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        commanded = [span(one.motion.command) for one in _followings(stretch) if one.follows]
        for one, floor in self.floors(stretch, self.share):
            motion, channel = one.motion, one.motion.channel
            if commanded and span(motion.command) > 0.5 * np.median(commanded) and one.reach < floor:
                text = f"{channel} never moved, though its command did"
                yield Finding("tracking_error", channel, motion.time_s[0], motion.time_s[-1], text)
                continue
            error = np.abs(motion.measured - one.expected)
            unsure = 1 + 10 / (len(motion) * motion.period_s)  # A few seconds show little of what is usual.
            usual = [quantile(error[one.begun & (one.after_jump == jumped)], 0.9) for jumped in (False, True)]
            limit = np.maximum(floor, unsure * self.times_usual * np.where(one.after_jump, max(usual), usual[0]))
            limit += one.after_jump * np.abs(np.gradient(one.expected)) / 2  # A jump falls between two samples.
            judged = one.begun & (~one.after_jump | (one.jumps >= _FREQUENT))
            for first, last in lasting(judged & (error > limit / 2), motion.time_s, self.min_s, 3):
                if (error[first : last + 1] > limit[first : last + 1]).sum() < 2:
                    continue
                window, peak = (motion.time_s[first], motion.time_s[last]), first + error[first : last + 1].argmax()
                seen = trace(motion.time_s, error, *window)
                text = f"{channel} was up to {error[peak]:.3g} off its usual path (limit {limit[peak]:.3g})"
                if later_s := _later_by(_followings(stretch), one, *window):
                    text += f", because the robot ran {later_s * 1e3:.0f} ms later than usual"
                    yield Finding("latency", channel, *window, text, {"latency_s": later_s}, seen)
                else:
                    yield Finding("tracking_error", channel, *window, text, trace=seen)


def _later_by(followings: list[_Following], lead: _Following, start_s: float, end_s: float) -> float:
    """The further delay of all joints that would explain nine tenths of their squared errors, or 0."""
    shifts_s = np.arange(0, min(LONGEST_S, end_s - start_s), lead.motion.period_s)
    left = np.zeros(len(shifts_s))
    for one in (one for one in followings if one.follows):
        low, first, last = np.searchsorted(one.motion.time_s, (start_s - LONGEST_S, start_s, min(end_s, start_s + 20)))
        time_s, measured = one.motion.time_s[first:last], one.motion.measured[first:last]
        if one is lead and np.count_nonzero(np.diff(measured)) < len(measured) / 2:
            return 0.0  # A joint that stands still is not late.
        if len(time_s):
            later = np.interp(time_s - shifts_s[:, None], one.motion.time_s[low:last], one.expected[low:last])
            left += (((measured - later) / one.reach) ** 2).sum(axis=1)
    return float(shifts_s[left.argmin()]) if left.min() < 0.1 * left[0] and left.argmin() < len(left) - 1 else 0.0


@register_detector
class Drift(_Error):
    """A joint's offset from its command moves away from where it began, and stays away."""

    name = "drift"
    min_s: Positive = 10.0
    share: Positive = 0.02
    """Of the joint's range in the log."""
    deviations: Positive = 8.0

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for one, floor in self.floors(stretch, self.share):
            if len(one.window_s) < 12:
                continue
            level = _smoothed(one.window_error)
            moved = level - np.median(one.window_error[: max(len(level) // 20, 3)])
            limit = max(floor, self.deviations * scatter(np.diff(thinned(one.window_error))) / 2**0.5)
            for first, last in lasting(np.abs(moved) > limit / 2, one.window_s, self.min_s, 4):
                if abs(peak := max(moved[first : last + 1], key=abs)) > limit:
                    window, channel = (one.window_s[first], one.window_s[last]), one.motion.channel
                    text = f"{channel} drifted by {peak:.3g} from its command (limit {limit:.3g})"
                    yield Finding("drift", channel, *window, text, trace=trace(one.window_s, moved, *window))
