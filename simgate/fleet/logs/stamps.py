"""Tell timestamps that a clock measured from those that are only frame ÷ fps, as LeRobot writes them."""

import numpy as np

from simgate.fleet.logs.recording import RecordingWindow

_MIN_FRAMES = 20
_FLOAT32_PRECISION = 2.4e-7
_MICROSECOND_ROUNDING_S = 2e-6


def nominal_fps(stretch: RecordingWindow) -> float | None:
    """Return the frame rate if the stamps are frame ÷ fps, or else None. `stretch` is the first of its recording.

    Such stamps start at 0, and lie on an even grid to within their rounding. Frames may be missing.
    """
    if stretch.recording.dated or not len(stretch.logged_times_s):
        return None
    sessions = stretch.sessions(stretch.logged_times_s)
    time_s = stretch.logged_times_s[sessions == np.bincount(sessions).argmax()]
    _, first_stamp_s = stretch.recording.episode_clock(time_s[0])
    steps_s = np.diff(time_s)
    if len(time_s) < _MIN_FRAMES or first_stamp_s > 1.5 * np.median(steps_s):
        return None
    elapsed_s = time_s[1:] - time_s[0]
    frames = np.round(steps_s / np.median(steps_s)).cumsum()
    period_s = elapsed_s[-1] / frames[-1]
    tolerance_s = _MICROSECOND_ROUNDING_S + _FLOAT32_PRECISION * elapsed_s[-1]
    for digit_s in (1e-5, 1e-4, 1e-3):  # A text file may have rounded the stamps.
        is_rounded = np.abs(elapsed_s - digit_s * np.round(elapsed_s / digit_s)).max() < _MICROSECOND_ROUNDING_S / 4
        if is_rounded and digit_s < period_s / 10:
            tolerance_s = max(tolerance_s, 0.9 * digit_s)
    if np.abs(elapsed_s - frames * period_s).max() > tolerance_s:
        return None
    return float(1 / period_s)
