"""Detectors of a joint that does not follow its command as it does in the rest of the log."""

from collections.abc import Iterator

import numpy as np

from simgate.arrays import Floats
from simgate.fleet.detectors.base import GRIPPERS, Detector, Finding, Names, Positive, trace_around
from simgate.fleet.detectors.response import UsualResponse, running_median, usual_responses
from simgate.fleet.logs.lag import LONGEST_LAG_S
from simgate.fleet.logs.recording import RecordingWindow
from simgate.stats.signals import lasting_runs, quantile, robust_range, robust_std, thinned
from simgate.workspace.registration import register_detector

_MIN_JUMPS = 10
"""This many jumps of a joint's command show what error is usual after one. With fewer, that error is not judged."""
_MAX_COMPARED_S = 20
"""A longer lag is looked for in this much of an event."""
_MIN_DRIFT_BLOCKS = 12


class _PositionErrorDetector(Detector):
    ignore: Names = GRIPPERS
    least: Positive = 0.005
    """The least error that counts, in the position's unit."""

    def _watched_joints(self, stretch: RecordingWindow, share: float) -> Iterator[tuple[UsualResponse, float]]:
        """Yield each watched joint, with the least error that counts for it.

        That is at least `share` of its range. A joint that hardly moves is measured by how far the others do.
        """
        joints = [
            joint
            for joint in usual_responses(stretch)
            if self.watches(joint.motion.channel.name, joint.motion.channel.topic)
        ]
        usual_range = quantile(np.array([joint.range for joint in joints]), 0.75)  # One of two arms may be idle.
        for joint in joints:
            from_range = share * max(joint.range, usual_range / 2)
            from_resolution = 3 * min(joint.resolution, joint.range / 50)
            yield joint, max(self.least, from_range, from_resolution)


@register_detector
class TrackingError(_PositionErrorDetector):
    """Finds a joint that leaves the path that its command sets. If a longer lag explains that, the type is latency."""

    name = "tracking_error"
    min_s: Positive = 0.1
    share: Positive = 0.03
    """The least error that counts, as a share of the joint's range in the log."""
    times_usual: Positive = 5.0
    """An error counts from this many times the usual one, which 90% of the samples stay within."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        joints = usual_responses(stretch)
        command_ranges = [robust_range(joint.motion.command) for joint in joints if joint.follows_command]
        for joint, least_error in self._watched_joints(stretch, self.share):
            motion = joint.motion
            is_commanded = command_ranges and robust_range(motion.command) > 0.5 * np.median(command_ranges)
            if is_commanded and joint.range < least_error:
                text = f"{motion.channel} never moved, though its command did"
                yield Finding("tracking_error", motion.channel, motion.time_s[0], motion.time_s[-1], text)
            else:
                yield from self._departures(joint, least_error, joints)

    def _departures(self, joint: UsualResponse, least_error: float, joints: list[UsualResponse]) -> Iterator[Finding]:
        """Yield each run of errors above half the limit in which at least two are above the limit."""
        motion = joint.motion
        error = np.abs(motion.measured - joint.expected)
        limit = self._error_limit(joint, error, least_error)
        is_judged = joint.settled
        if joint.jump_count < _MIN_JUMPS:
            is_judged = is_judged & ~joint.after_jump
        for first, last in lasting_runs(is_judged & (error > limit / 2), motion.time_s, self.min_s, 3):
            run = slice(first, last + 1)
            if (error[run] > limit[run]).sum() < 2:
                continue
            start_s = motion.time_s[first]
            end_s = motion.time_s[last]
            peak = first + error[run].argmax()
            trace = trace_around(motion.time_s, error, start_s, end_s)
            text = f"{motion.channel} was up to {error[peak]:.3g} off its usual path (limit {limit[peak]:.3g})"
            extra_lag_s = _extra_lag_s(joints, joint, start_s, end_s)
            if extra_lag_s:
                text += f", because the robot ran {extra_lag_s * 1e3:.0f} ms later than usual"
                yield Finding("latency", motion.channel, start_s, end_s, text, {"latency_s": extra_lag_s}, trace)
            else:
                yield Finding("tracking_error", motion.channel, start_s, end_s, text, trace=trace)

    def _error_limit(self, joint: UsualResponse, error: Floats, least_error: float) -> Floats:
        """Return the limit at each sample, which is higher after a jump of the command."""
        duration_s = len(joint.motion) * joint.motion.period_s
        short_log_margin = 1 + 10 / duration_s  # A few seconds show little of what is usual.
        usual_when_steady = quantile(error[joint.settled & ~joint.after_jump], 0.9)
        usual_after_jump = quantile(error[joint.settled & joint.after_jump], 0.9)
        usual = np.where(joint.after_jump, max(usual_when_steady, usual_after_jump), usual_when_steady)
        limit: Floats = np.maximum(least_error, short_log_margin * self.times_usual * usual)
        # A jump falls between two samples, so allow for half a sample of travel.
        limit += joint.after_jump * np.abs(np.gradient(joint.expected)) / 2
        return limit


def _extra_lag_s(joints: list[UsualResponse], departing: UsualResponse, start_s: float, end_s: float) -> float:
    """Return the further delay of all joints that would explain nine tenths of their squared errors, or 0."""
    delays_s = np.arange(0, min(LONGEST_LAG_S, end_s - start_s), departing.motion.period_s)
    squared_errors = np.zeros(len(delays_s))
    borders_s = (start_s - LONGEST_LAG_S, start_s, min(end_s, start_s + _MAX_COMPARED_S))
    for joint in joints:
        if not joint.follows_command:
            continue
        motion = joint.motion
        earliest, first, end = np.searchsorted(motion.time_s, borders_s)
        time_s = motion.time_s[first:end]
        measured = motion.measured[first:end]
        if joint is departing and np.count_nonzero(np.diff(measured)) < len(measured) / 2:
            return 0.0  # A joint that stands still is not late.
        if len(time_s):
            delayed = np.interp(time_s - delays_s[:, None], motion.time_s[earliest:end], joint.expected[earliest:end])
            squared_errors += (((measured - delayed) / joint.range) ** 2).sum(axis=1)
    best = squared_errors.argmin()
    is_longest_tried = best == len(delays_s) - 1
    if squared_errors[best] < 0.1 * squared_errors[0] and not is_longest_tried:
        return float(delays_s[best])
    return 0.0


@register_detector
class Drift(_PositionErrorDetector):
    """Finds a joint whose offset from its command moves away from where it began, and stays away."""

    name = "drift"
    min_s: Positive = 10.0
    share: Positive = 0.02
    """The least drift that counts, as a share of the joint's range in the log."""
    deviations: Positive = 8.0
    """A drift is also this many standard deviations of the offset's noise."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for joint, least_error in self._watched_joints(stretch, self.share):
            time_s = joint.block_time_s
            channel = joint.motion.channel
            # In a log of one short task, a drift cannot be told from the sag under that task's load.
            if len(time_s) < _MIN_DRIFT_BLOCKS or time_s[-1] - time_s[0] < 2 * self.min_s:
                continue
            initial_offset = np.median(joint.block_error[: max(len(time_s) // 20, 3)])
            drift = running_median(joint.block_error) - initial_offset
            # The difference of two blocks has twice the variance of one, and hardly any of the drift.
            difference_noise = robust_std(np.diff(thinned(joint.block_error)))
            limit = max(least_error, self.deviations * difference_noise / 2**0.5)
            for first, last in lasting_runs(np.abs(drift) > limit / 2, time_s, self.min_s, 4):
                peak = max(drift[first : last + 1], key=abs)
                if abs(peak) > limit:
                    text = f"{channel} drifted by {peak:.3g} from its command (limit {limit:.3g})"
                    trace = trace_around(time_s, drift, time_s[first], time_s[last])
                    yield Finding("drift", channel, time_s[first], time_s[last], text, trace=trace)
