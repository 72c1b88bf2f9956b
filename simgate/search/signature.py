"""Compute features that describe how an attempt went, alike from a robot's log and from a simulated episode."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Floats
from simgate.fleet.logs.clips import Clip
from simgate.rollout.loop.traces import SENT
from simgate.tasks.registry import Task
from simgate.tasks.spec import TaskSpec

Signals = Mapping[str, Floats]
"""Each observation by name, and the action as SENT. Each is shaped (ticks, width) and ends at the failure."""
_Series = tuple[Floats, Floats]
"""One column of a log: its times in seconds from the incident, and its values."""

_TAIL_S = 1.5
"""How much of an attempt is compared, where the log does not have its start."""
_KEPT_SHARE = 0.7
"""How much of such a log is kept, as a share of the time limit, so that an episode has time for all that it shows."""
_CLOCK_ERROR = 0.03
"""A log whose rows are within this share of a tick apart has one for each tick."""
_MOST_STAMP_ERROR = 0.4
_MIN_TICKS = 5
_DECIMALS = 4
"""Finer detail would only tell a log from a simulation."""
_JOINTS = "joint_pos"
_COMPONENT = r"(?P<signal>\w+)[._\[](?P<index>\d+|[xyz])\]?"
"""One value of a signal, as in part_pos.0, part_pos_x or action[2]."""
_MAX_LAG_TICKS = 30
_TICKS_AFTER_GRIP = (0, 2, 4, 7)
_EPSILON = 1e-12
"""Keeps a signal that never moves from causing a division by zero."""


@dataclass(frozen=True)
class AttemptSignals:
    """What the policy saw and did in a logged attempt, at the policy's ticks."""

    signals: Signals
    is_whole: bool
    """Whether it runs from the episode's start. Otherwise only its last moments are compared."""

    @property
    def form(self) -> tuple[tuple[str, ...], bool]:
        """The names of its signals, and whether it is whole. Attempts that agree in this have the same features."""
        return tuple(sorted(self.signals)), self.is_whole


def read_attempt(clip: Clip, task: Task) -> AttemptSignals | None:
    """Resample a log's clip at the policy's ticks. A signal counts only if the log has all of its values.

    Return None if the clip is too short, or has nothing but the joints' positions.
    """
    spec = task.spec
    widths = {**spec.observations, SENT: spec.actions.size}
    columns = _find_columns(clip, spec, widths)
    complete_signals = []
    for name, width in widths.items():
        if all((name, index) in columns for index in range(width)):
            complete_signals.append(name)
    if set(complete_signals) <= {_JOINTS}:
        return None

    # Times count from the incident, so the start of the episode is negative.
    is_whole = clip.start_s is not None and -clip.start_s <= spec.time_limit_s + 2 * spec.period_s
    first_tick_s = -np.inf if clip.start_s is None else clip.start_s
    if not is_whole:
        logged_s = -max(times_s[0] for times_s, _ in columns.values())
        kept_s = max(min(logged_s, _KEPT_SHARE * spec.time_limit_s), _TAIL_S)
        first_tick_s = max(first_tick_s, -round(kept_s / spec.period_s) * spec.period_s)
    tick_count = min(round(-first_tick_s / spec.period_s) + 1, spec.ticks)
    ticks_s = first_tick_s + spec.period_s * np.arange(tick_count)

    signals = {}
    for name in complete_signals:
        resampled = [_resample(columns[name, index], ticks_s, spec.period_s) for index in range(widths[name])]
        signals[name] = np.column_stack(resampled)
    return AttemptSignals(signals, is_whole) if len(ticks_s) >= _MIN_TICKS else None


def _find_columns(clip: Clip, task: TaskSpec, widths: Mapping[str, int]) -> dict[tuple[str, int], _Series]:
    """Return the clip's columns by the signal that each belongs to, and its index in that signal."""
    joints = list(task.joints)
    columns = {}
    for (role, name), series in clip.signals.items():
        if role == "position" and name in joints:
            columns[_JOINTS, joints.index(name)] = series
        elif role == "position" and name.isdecimal():
            columns[_JOINTS, int(name)] = series
        elif role == "policy" and name in widths:
            columns[name, 0] = series
        elif role == "policy":
            match = re.fullmatch(_COMPONENT, name)
            if match:
                index = int(match["index"]) if match["index"].isdecimal() else "xyz".index(match["index"])
                columns[match["signal"], index] = series
    return columns


def _resample(series: _Series, ticks_s: Floats, period_s: float) -> Floats:
    """Take the last sample at each tick, so that a gap in the log shows as the stale value that the policy saw."""
    time_s, values = series
    sample_period_s = float(np.median(np.diff(time_s))) if len(time_s) > 1 else 0.0
    if abs(sample_period_s - period_s) < _CLOCK_ERROR * period_s:
        time_s = _on_ticks(time_s, ticks_s, period_s)
    tolerance_s = min(sample_period_s, period_s) / 2
    last_sample = np.searchsorted(time_s, ticks_s + tolerance_s, "right") - 1
    return values[np.maximum(last_sample, 0)]


def _on_ticks(time_s: Floats, ticks_s: Floats, period_s: float) -> Floats:
    """Give each row of a log that has one for each tick a tick of its own, though the robot's clock runs a bit off."""
    intervals = np.diff(time_s) / period_s
    if np.abs(intervals - intervals.round()).max() > _MOST_STAMP_ERROR:
        return time_s
    ticks_before_last = np.append(np.cumsum(intervals.round()[::-1])[::-1], 0.0)
    last_tick_s = ticks_s[0] + period_s * round((time_s[-1] - ticks_s[0]) / period_s)
    return np.asarray(last_tick_s - period_s * ticks_before_last)


def attempt_features(signals: Signals, form: tuple[Sequence[str], bool], task: Task) -> Floats:
    """Return an attempt's features as one vector, whose length depends only on which signals it has.

    `form` is the names of the signals to use, and whether to use the whole attempt or only its last moments.
    """
    window = comparison_window(signals, form, task.spec.period_s)
    pairs = task.causes.pairs(window)
    differences = [first - second for first, second in pairs]
    table = np.column_stack([*window.values(), *differences])  # (ticks, columns)

    parts = [_level_features(table), _step_features(table), np.array([len(table)], dtype=np.float64)]
    for first, second in pairs:
        parts.append(_response_features(np.diff(second, axis=0), np.diff(first, axis=0)))
    if SENT in window:
        parts += _action_features(window, table, task)
    features = np.concatenate([np.ravel(part) for part in parts])
    return np.asarray(np.nan_to_num(features))


def comparison_window(signals: Signals, form: tuple[Sequence[str], bool], period_s: float) -> dict[str, Floats]:
    """Return the rounded ticks that are compared. Too short an attempt is padded with its first values."""
    names, is_whole = form
    tail_ticks = round(_TAIL_S / period_s) + 1
    start = 0 if is_whole else -tail_ticks
    window = {name: signals[name][start:].round(_DECIMALS) for name in names}
    missing_ticks = _MIN_TICKS - len(window[names[0]])
    if missing_ticks > 0:
        window = {name: np.pad(values, ((missing_ticks, 0), (0, 0)), "edge") for name, values in window.items()}
    return window


def _level_features(table: Floats) -> Floats:
    """Return where each column starts, how it first moves, its extremes and median, and how it ends."""
    early_change = table[min(6, len(table) - 1)] - table[0]
    lowest, median, highest = np.sort(table, axis=0)[[0, len(table) // 2, -1]]
    ending = table[-10:]
    return np.array(
        [table[0], early_change, lowest, median, highest, ending.mean(axis=0), ending.std(axis=0), table[-1]]
    )


def _step_features(table: Floats) -> Floats:
    """Return how each column moves from tick to tick: how fast, how roughly, and how often not at all."""
    steps = np.abs(np.diff(table, axis=0))
    bends = np.sort(np.abs(np.diff(table, 2, axis=0)), axis=0)
    is_repeat = steps == 0
    repeats_so_far = is_repeat.cumsum(axis=0)
    repeats_at_last_move = np.maximum.accumulate(np.where(is_repeat, 0, repeats_so_far), axis=0)
    repeats_in_a_row = repeats_so_far - repeats_at_last_move
    finest_step = np.where(is_repeat, np.inf, steps).min(axis=0)
    return np.array(
        [
            steps.mean(axis=0),
            steps.max(axis=0),
            bends[len(bends) // 4],
            bends[len(bends) // 2],
            bends[-1],
            is_repeat.mean(axis=0),
            repeats_in_a_row.max(axis=0),  # The longest freeze.
            (repeats_in_a_row == 1).sum(axis=0),  # The number of freezes.
            np.where(np.isinf(finest_step), 0, finest_step),
        ]
    )


def _action_features(window: Signals, table: Floats, task: Task) -> list[Floats]:
    """Return what happens while each gripper closes, and how each driven observation follows its command."""
    actions = window[SENT]
    grippers = task.spec.actions.gripper
    parts = [_grip_features(table, is_closing=actions[:, index] > 0) for index in grippers]
    for index, (observation, column) in task.causes.drives.items():
        if observation not in window:
            continue
        command = actions[:, [index]]
        if index in grippers:  # It sets a position, so it is a change of command that moves the fingers.
            command = -np.diff(command, axis=0, prepend=command[:1])
        movement = np.diff(window[observation][:, [column]], axis=0)
        parts.append(_response_features(command[:-1], movement))
    return parts


def _response_features(stimulus: Floats, response: Floats) -> Floats:
    """Return the lag at which `response` best follows `stimulus`, how well and how strongly, and what is left over.

    Both are shaped (ticks, width).
    """
    max_lag = min(_MAX_LAG_TICKS, len(stimulus) - 2)
    padded = np.concatenate([np.zeros((max_lag, stimulus.shape[1])), stimulus])
    rows_by_lag = np.arange(max_lag, -1, -1)[:, None] + np.arange(len(stimulus))
    delayed_by_lag = padded[rows_by_lag].reshape(max_lag + 1, -1)  # Row k is the stimulus, k ticks late.
    response = response.ravel()

    cross = (delayed_by_lag * response).sum(axis=1)
    power = (delayed_by_lag * delayed_by_lag).sum(axis=1) + _EPSILON
    correlations = cross / np.sqrt(power * ((response**2).sum() + _EPSILON))
    lag = int(correlations.argmax())
    gain = cross[lag] / power[lag]
    delayed = delayed_by_lag[lag]
    residual = response - gain * delayed

    is_small = np.abs(delayed) <= np.sort(np.abs(delayed))[len(delayed) // 2]
    small_signal_gain = (delayed * response)[is_small].sum() / ((delayed[is_small] ** 2).sum() + _EPSILON)

    # A mean of the first 8 lags, weighted sharply toward the best, resolves a lag that falls between two ticks.
    weights = np.maximum(correlations[:8], 0) ** 8
    fractional_lag = weights @ np.arange(len(weights)) / (weights.sum() + _EPSILON)
    return np.array(
        [
            lag,
            fractional_lag,
            correlations[lag],
            correlations[0],
            gain,
            small_signal_gain,
            residual.mean(),
            residual.std(),
            np.abs(residual).max(),
        ]
    )


def _grip_features(table: Floats, is_closing: np.typing.NDArray[np.bool_]) -> Floats:
    """Return each column just after the gripper first closes and its median while closed, and the grip's timing."""
    if not is_closing.any():
        rows = len(_TICKS_AFTER_GRIP) + 1
        return np.zeros(rows * table.shape[1] + 3)
    first_tick = int(is_closing.argmax())
    snapshots = table[np.minimum(first_tick + np.array(_TICKS_AFTER_GRIP), len(table) - 1)]
    switches = np.count_nonzero(np.diff(is_closing))
    timing = (first_tick, is_closing.mean(), switches)
    return np.concatenate([*snapshots, np.median(table[is_closing], axis=0), timing])
