"""Move failing points toward the middle of the scenario's distribution, for as long as they still fail.

A failure that a wide distribution has hit is extreme in values that have no part in it, and more extreme than it need
be in the others. Nearly all of its probability is at the mildest point that still fails.
"""

from collections import deque
from collections.abc import Callable, Generator

import numpy as np

from simgate.arrays import Bools, Floats

MOST_TRIALS = 24
"""The episodes that one failure may take."""
_RESOLUTION = 0.6
"""A value is reduced to within this many standard deviations of the least that fails."""

_Trials = Generator[Floats, bool]
"""Yields points to run, and is sent whether each failed."""


def reduce_failures(failures: Floats, fails_at: Callable[[Floats], Bools]) -> Floats:
    """Return the mildest failing point found from each failure. Their trials run together, one of each in a batch."""
    mildest = failures.copy()
    searches = [_reduce(point) for point in mildest]
    trials = {index: next(search) for index, search in enumerate(searches)}
    for _ in range(MOST_TRIALS):
        if not trials:
            break
        failed = fails_at(np.array(list(trials.values())))
        for index, has_failed in zip(list(trials), failed.tolist(), strict=True):
            try:
                trials[index] = searches[index].send(has_failed)
            except StopIteration:
                del trials[index]
    return mildest


def lie_beyond(points: Floats, mildest: Floats) -> Bools:
    """Mark the points that are about as extreme as a reduced failure, or more, in each value that it needs."""
    return np.asarray((points * np.sign(mildest) >= np.abs(mildest) - _RESOLUTION).all(axis=1))


def _reduce(point: Floats) -> _Trials:
    """Reduce the point in place, so that it is the mildest failure so far whenever the trials stop."""
    yield from _zero_needless_values(point)
    for axis in np.argsort(-np.abs(point)):
        yield from _bisect(point, int(axis))


def _zero_needless_values(point: Floats) -> _Trials:
    """Try groups of values at zero, the smallest first, and halve each group that the failure needs."""
    groups = deque(np.array_split(np.argsort(np.abs(point)), min(len(point), 2)))
    while groups:
        group = groups.popleft()
        trial = point.copy()
        trial[group] = 0.0
        if (yield trial):
            point[:] = trial
        elif len(group) > 1:
            groups.extend(np.array_split(group, 2))


def _bisect(point: Floats, axis: int) -> _Trials:
    passing = 0.0
    while abs(point[axis] - passing) > _RESOLUTION:
        trial = point.copy()
        trial[axis] = (point[axis] + passing) / 2
        if (yield trial):
            point[:] = trial
        else:
            passing = trial[axis]
