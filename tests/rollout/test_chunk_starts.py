"""Episodes of a policy that acts in chunks start when the running ones need a new chunk."""

import numpy as np

from simgate.faults.base import Draw
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from tests.support.episodes import batched_envs


class Chunked:
    """Records how far each running episode is into its chunk, at each tick."""

    stateful = True
    ticks_between_calls = 4

    def __init__(self):
        self.ticks = np.zeros(2, int)
        self.phases = []

    def reset(self, slot, seed):
        self.ticks[slot] = 0

    def act(self, slots, observations):
        self.phases.append(self.ticks[slots] % self.ticks_between_calls)
        self.ticks[slots] += 1
        return np.zeros((len(slots), 5))


def test_a_free_slot_waits_for_the_end_of_the_running_chunk():
    policy = Chunked()
    tick_counts = [20, 1, 6, 5]
    queue = [QueuedEpisode(seed, 0, Draw(seed, time_limit_s=ticks / 20)) for seed, ticks in enumerate(tick_counts)]
    assert len(list(run_episodes(batched_envs(2), [policy], queue))) == 4
    assert len(policy.phases) == 20
    assert all(len(set(phases)) == 1 for phases in policy.phases)
