"""Figures that describe how an attempt went, computed alike from a robot's log and from a simulated episode."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Floats
from simgate.fleet.logs.clips import Clip
from simgate.rollout.loop.traces import SENT
from simgate.tasks.registry import Task

Signals = Mapping[str, Floats]
"""By observation, or SENT: (ticks, width), up to the moment of the failure."""

_TAIL_S = 1.5
_LEAST_TICKS = 5
_DECIMALS = 4
"""Finer detail would only tell a log from a simulation."""
_JOINTS = "joint_pos"


@dataclass(frozen=True)
class AttemptSignals:
    signals: Signals
    whole: bool
    """Whether it runs from the episode's start. Otherwise only its last moments are compared."""

    @property
    def form(self) -> tuple[tuple[str, ...], bool]:
        """Attempts of one form have the same figures."""
        return tuple(sorted(self.signals)), self.whole


def attempt_of(clip: Clip, task: Task) -> AttemptSignals | None:
    """The clip at the policy's ticks. A signal counts only where the log has all of its values."""
    spec, joints = task.spec, list(task.spec.joints)
    widths, columns = {**spec.observations, SENT: spec.actions.size}, {}
    for (role, name), series in clip.signals.items():
        if role == "position" and (name in joints or name.isdecimal()):
            columns[_JOINTS, joints.index(name) if name in joints else int(name)] = series
        elif role == "policy" and name in widths:
            columns[name, 0] = series
        elif role == "policy" and (parts := re.fullmatch(r"(\w+)[._\[](\d+|[xyz])\]?", name)):
            columns[parts[1], int(parts[2]) if parts[2].isdecimal() else "xyz".index(parts[2])] = series
    names = [name for name, width in widths.items() if all((name, place) in columns for place in range(width))]
    if not set(names) - {_JOINTS}:
        return None
    whole = clip.start_s is not None and -clip.start_s <= spec.time_limit_s + 2 * spec.period_s
    first_s = max(clip.start_s or -np.inf, -np.inf if whole else -_TAIL_S)
    ticks_s = first_s + spec.period_s * np.arange(min(round(-first_s / spec.period_s) + 1, spec.ticks))

    def held(time_s: Floats, values: Floats) -> Floats:
        """Each tick takes the last sample, so a gap in the log shows as the stale value that the policy saw."""
        reach_s = min(float(np.median(np.diff(time_s))) if len(time_s) > 1 else 0.0, spec.period_s) / 2
        return values[np.maximum(np.searchsorted(time_s, ticks_s + reach_s, "right") - 1, 0)]

    signals = {name: np.column_stack([held(*columns[name, i]) for i in range(widths[name])]) for name in names}
    return AttemptSignals(signals, whole) if len(ticks_s) >= _LEAST_TICKS else None


def figures(signals: Signals, form: tuple[Sequence[str], bool], task: Task) -> Floats:
    """One vector, whose length depends on the form alone."""
    (names, whole), tail = form, round(_TAIL_S / task.spec.period_s) + 1
    found = {name: signals[name][None if whole else -tail :].round(_DECIMALS) for name in names}
    if (short := _LEAST_TICKS - len(found[names[0]])) > 0:
        found = {name: np.pad(values, ((short, 0), (0, 0)), "edge") for name, values in found.items()}
    pairs = task.causes.pairs(found)
    table = np.column_stack([*found.values(), *(one - other for one, other in pairs)])
    parts = [_levels(table), _steps(table), np.array([len(table)], dtype=np.float64)]
    parts += [_response(np.diff(other, axis=0), np.diff(one, axis=0)) for one, other in pairs]
    if SENT in found:
        parts += [_while_gripping(table, found[SENT][:, place] > 0) for place in task.spec.actions.gripper]
        for place, (name, column) in task.causes.drives.items():
            if name in found:
                sent, moved = found[SENT][:, [place]], np.diff(found[name][:, [column]], axis=0)
                sets_position = place in task.spec.actions.gripper
                parts.append(
                    _response(-np.diff(sent, axis=0, prepend=sent[:1])[:-1] if sets_position else sent[:-1], moved)
                )
    return np.asarray(np.nan_to_num(np.concatenate([np.ravel(part) for part in parts])))


def _levels(table: Floats) -> Floats:
    last, third = table[-10:], table[min(6, len(table) - 1)]
    middle = np.sort(table, axis=0)[[0, len(table) // 2, -1]]
    return np.array([table[0], third - table[0], *middle, last.mean(axis=0), last.std(axis=0), table[-1]])


def _steps(table: Floats) -> Floats:
    """How each signal moves from tick to tick: how fast, how roughly, and how often not at all."""
    steps, bends = np.abs(np.diff(table, axis=0)), np.sort(np.abs(np.diff(table, 2, axis=0)), axis=0)
    same = steps == 0
    repeats = same.cumsum(axis=0)
    runs = repeats - np.maximum.accumulate(np.where(same, 0, repeats), axis=0)
    finest = np.where(same, np.inf, steps).min(axis=0)
    counts = same.mean(axis=0), runs.max(axis=0), (runs == 1).sum(axis=0), np.where(np.isinf(finest), 0, finest)
    return np.array([steps.mean(axis=0), steps.max(axis=0), *bends[[len(bends) // 4, len(bends) // 2, -1]], *counts])


def _response(given: Floats, moved: Floats) -> Floats:
    """The lag at which `moved` best follows `given`, how well and how strongly, and what that leaves."""
    most = min(30, len(given) - 2)
    padded = np.concatenate([np.zeros((most, given.shape[1])), given])
    shifted = padded[np.arange(most, -1, -1)[:, None] + np.arange(len(given))].reshape(most + 1, -1)
    moved = moved.ravel()
    cross, power = (shifted * moved).sum(axis=1), (shifted * shifted).sum(axis=1) + 1e-12
    fits = cross / np.sqrt(power * ((moved**2).sum() + 1e-12))
    lag = int(fits.argmax())
    gain, late = cross[lag] / power[lag], shifted[lag]
    left, small = moved - gain * late, np.abs(late) <= np.sort(np.abs(late))[len(late) // 2]
    gentle = (late * moved)[small].sum() / ((late[small] ** 2).sum() + 1e-12)
    near = np.maximum(fits[:8], 0) ** 8
    centre = near @ np.arange(len(near)) / (near.sum() + 1e-12)
    return np.array([lag, centre, fits[lag], fits[0], gain, gentle, left.mean(), left.std(), np.abs(left).max()])


def _while_gripping(table: Floats, closing: np.typing.NDArray[np.bool_]) -> Floats:
    if not closing.any():
        return np.zeros(5 * table.shape[1] + 3)
    first = int(closing.argmax())
    counts = first, closing.mean(), np.count_nonzero(np.diff(closing))
    return np.concatenate(
        [*table[np.minimum(first + np.array([0, 2, 4, 7]), len(table) - 1)], np.median(table[closing], axis=0), counts]
    )
