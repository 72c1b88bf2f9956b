"""Put a sheet's trials in order: in sessions, and within each session in blocks of one task.

A change of task is a change of scene, so a task's trials stay together. But a bound is wider if its trials share few
sessions. So each sample, which is all the trials behind one bound, is cut into equal parts, one for each session.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Ints
from simgate.system.hashing import hash_value


@dataclass(frozen=True)
class Unordered:
    """What decides a trial's place on a sheet."""

    task: str
    sample: str
    """The name of the family whose mean it serves, or of its task if that needs a bound of its own."""
    lot: str
    """A hash that puts it at a random place within its task, so that no drift of the cell falls on one checkpoint."""


def session_indices(trials: int, sessions: int) -> Ints:
    """Return the session of each of a sample's trials, counted from 0. Neighbours share one."""
    return np.arange(trials) * min(sessions, trials) // trials


def running_order(trials: Sequence[Unordered], sessions: int, seed: str) -> list[tuple[int, int]]:
    """Return the index of each trial with its session, counted from 0, in the order in which they are to be run."""
    task_lots = {trial.task: hash_value([seed, trial.task]) for trial in trials}
    samples = defaultdict(list)
    for index, trial in enumerate(trials):
        samples[trial.sample].append(index)

    blocks = defaultdict(list)
    for indices in samples.values():
        indices.sort(key=lambda index: (task_lots[trials[index].task], trials[index].lot))
        for index, session in zip(indices, session_indices(len(indices), sessions).tolist(), strict=True):
            blocks[session, trials[index].task].append(index)

    order = []
    for session, task in sorted(blocks, key=lambda block: (block[0], hash_value([seed, *block]))):
        shuffled = sorted(blocks[session, task], key=lambda index: trials[index].lot)
        order += [(index, session) for index in shuffled]
    return order
