"""A sheet keeps a task's trials together, and spreads each bound's trials evenly over the sessions."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from simgate.gate.planning.order import Unordered, running_order
from simgate.system.hashing import hash_value


def unordered(counts, alone=(), seed=0):
    return [
        Unordered(task, task if task in alone else "family", hash_value([seed, task, number]))
        for task, count in counts.items()
        for number in range(count)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_each_trial_comes_once_in_one_block_of_its_session_and_each_sample_is_spread_evenly(seed):
    rng = np.random.default_rng(seed)
    counts = {f"task-{index}": int(rng.integers(1, 30)) for index in range(rng.integers(1, 12))}
    sessions = int(rng.integers(1, 12))
    trials = unordered(counts, alone=["task-1", "task-2"])
    order = running_order(trials, sessions, str(seed))

    assert sorted(index for index, _ in order) == list(range(len(trials)))
    assert [session for _, session in order] == sorted(session for _, session in order)
    blocks = [block for block, _ in itertools.groupby((session, trials[index].task) for index, session in order)]
    assert len(blocks) == len(set(blocks))
    for sample in {trial.sample for trial in trials}:
        sizes = Counter(session for index, session in order if trials[index].sample == sample)
        assert len(sizes) == min(sessions, sizes.total())
        assert max(sizes.values()) - min(sizes.values()) <= 1


def test_fifty_tasks_of_a_family_take_fifty_scenes():
    trials = unordered({f"task-{index}": 4 for index in range(50)})
    tasks = [trials[index].task for index, _ in running_order(trials, 10, "seed")]
    assert len(list(itertools.groupby(tasks))) == 50


def test_any_trial_is_as_likely_as_any_other_to_come_first():
    first = Counter()
    for seed in range(400):
        trials = unordered(dict.fromkeys("abcd", 3), seed=seed)
        index, _ = running_order(trials, 2, str(seed))[0]
        first[index] += 1
    assert stats.chisquare([first[index] for index in range(12)]).pvalue > 0.01
