"""The shards that wait for a worker slot, and what becomes of a shard whose worker died."""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from simgate.errors import SimgateError
from simgate.rollout.loop.episodes import EpisodeResult, QueuedEpisode
from simgate.rollout.loop.monitors import EpisodeError
from simgate.workers.shard import Shard

_MAX_STRIKES = 3
"""Once this many episodes of one kind have each ended a worker, with none finished between, the rest are not tried."""

_SHRINK_FACTOR = 4
"""The episodes that were running when a worker died run again in batches that are this many times smaller."""


@dataclass(frozen=True)
class QueuedShard:
    """A shard that waits for a worker slot."""

    shard: Shard
    scene: str
    """The name under which a worker slot retains the shard's scene, or DISPOSABLE_SCENE."""


class Backlog:
    """The work of one call to `WorkerPool.run`, which the threads of all its worker slots share."""

    def __init__(self, shards: Sequence[QueuedShard], worker_slot_count: int, stall_s: float) -> None:
        self.stall_s = stall_s
        self.condition = threading.Condition()
        """Guards the backlog, and wakes the threads when there is a new shard or the backlog is closed."""
        self.is_closed = False

        self._worker_slot_count = worker_slot_count
        self._episode_count = sum(len(queued.shard.episodes) for queued in shards)
        self._waiting = deque(shards)
        self._results: queue.SimpleQueue[EpisodeResult | BaseException] = queue.SimpleQueue()
        self._running_shards = 0
        self._idle_since = time.monotonic()

        self._strikes: Counter[Hashable] = Counter()
        """By kind of episode: how many have ended a worker while running alone."""
        self._working_policies: set[Hashable] = set()
        """The policies that have finished an episode, and so are not to blame by themselves."""

    def results(self) -> Iterator[EpisodeResult]:
        """Yield one result for each episode as it arrives, or raise what was passed to `abort`."""
        for _ in range(self._episode_count):
            result = self._results.get()
            if isinstance(result, BaseException):
                raise result
            yield result

    def close(self) -> None:
        """Tell the threads to take no more shards."""
        with self.condition:
            self.is_closed = True
            self.condition.notify_all()

    def abort(self, error: BaseException) -> None:
        """Have `results` raise the error, after the results that have already arrived."""
        self._results.put(error)

    def raise_if_starved(self) -> None:
        """Raise if no shard has been running for `stall_s`. Call this while waiting for a machine."""
        with self.condition:
            if not self._running_shards and time.monotonic() - self._idle_since > self.stall_s:
                raise SimgateError(
                    f"The cluster had no room for a worker in {self.stall_s:g} s, which is rollout.stall_s. "
                    "The episodes that have finished are kept."
                )

    @contextmanager
    def take_shard(self) -> Iterator[QueuedShard | None]:
        """Wait for a shard, and count it as running inside the block. It is None once the backlog is closed."""
        with self.condition:
            self.condition.wait_for(lambda: self._waiting or self.is_closed)
            queued = None if self.is_closed else self._waiting.popleft()
            self._running_shards += 1
        try:
            yield queued
        finally:
            with self.condition:
                self._running_shards -= 1
                self._idle_since = time.monotonic()

    def add_result(self, episode: QueuedEpisode, result: EpisodeResult) -> None:
        """Pass on a result that a worker reported, and clear the strikes against episodes like this one."""
        self._working_policies.add(episode.policy)
        if self._strikes:
            with self.condition:
                del self._strikes[_policy_with_faults(episode)]
        self._results.put(result)

    def redistribute(self, queued: QueuedShard, unfinished: list[QueuedEpisode]) -> None:
        """Share the unfinished episodes of a lost worker slot among all the worker slots."""
        with self.condition:
            for first in range(self._worker_slot_count):
                self._requeue(queued, unfinished[first :: self._worker_slot_count])

    def recover_from_dead_worker(
        self, queued: QueuedShard, running: list[QueuedEpisode], unstarted: list[QueuedEpisode], error: EpisodeError
    ) -> None:
        """Requeue what a dead worker left unfinished, so as to find the episode that ended it.

        The episodes that were running go again in ever smaller batches. One that ends its worker while it runs alone
        gets `error` as its result.
        """
        with self.condition:
            if len(unstarted) == len(queued.shard.episodes):
                self._fail(unstarted, error)  # The worker never got as far as an episode.
                return
            self._requeue(queued, unstarted)
            if len(running) > 1:
                batch_size = max(len(running) // _SHRINK_FACTOR, 1)
                smaller = replace(queued, shard=replace(queued.shard, batch_size=batch_size))
                self._requeue(smaller, running)
            elif running:
                self._fail(running, error)
                self._add_strike(running[0], error)

    def _add_strike(self, culprit: QueuedEpisode, error: EpisodeError) -> None:
        """Count a strike against the culprit's kinds, and fail the waiting episodes of a kind that has too many."""
        kinds = _kinds(culprit)
        self._strikes.update(kinds)
        hopeless = {kind for kind in kinds if self._strikes[kind] >= _MAX_STRIKES} - self._working_policies

        # Each shard goes back in at the front, so going through them in reverse preserves their order.
        waiting = list(self._waiting)
        self._waiting.clear()
        for queued in reversed(waiting):
            episodes = queued.shard.episodes
            self._fail([episode for episode in episodes if not hopeless.isdisjoint(_kinds(episode))], error)
            self._requeue(queued, [episode for episode in episodes if hopeless.isdisjoint(_kinds(episode))])

    def _requeue(self, queued: QueuedShard, episodes: list[QueuedEpisode]) -> None:
        """Put a shard like `queued`, but with these episodes, at the front of the queue."""
        if episodes:
            self._waiting.appendleft(replace(queued, shard=replace(queued.shard, episodes=episodes)))
            self.condition.notify()

    def _fail(self, episodes: list[QueuedEpisode], error: EpisodeError) -> None:
        for episode in episodes:
            self._results.put((episode.id, error))


def _kinds(episode: QueuedEpisode) -> tuple[Hashable, Hashable]:
    """Return the two things that may be to blame for a dead worker: the policy, and the policy with these faults."""
    return episode.policy, _policy_with_faults(episode)


def _policy_with_faults(episode: QueuedEpisode) -> Hashable:
    fault_keys = [fault.key for fault in episode.draw.faults]
    return (episode.policy, *fault_keys)
