"""Run shards on worker slots, and carry on after a worker dies or hangs, or a machine is lost."""

import threading
import time
from collections.abc import Generator, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

from simgate.errors import SimgateError
from simgate.rollout.loop.episodes import EpisodeResult, QueuedEpisode
from simgate.rollout.loop.monitors import EpisodeError
from simgate.system.remarks import REMARK_PREFIX
from simgate.system.terminal import note
from simgate.workers.backlog import Backlog, QueuedShard
from simgate.workers.shard import decode_result
from simgate.workers.slots import GRACE_S, WorkerSlot, WorkerSlotFactory, WorkerSlotLost

_MAX_LOSSES = 5
"""The rollout fails once one supervisor has lost this many machines in a row, with no episode finished between."""

_POLL_S = 0.5

# Each time that this process wakes, it takes a core from a worker. So while more than a few results are still due, it
# pauses between reads to let the lines gather.
_GATHER_S = 0.05
_FEW_EPISODES = 8

MAX_IDLE_GROUPS = 3
"""So many further sets of worker slots may wait, for the tasks of another interpreter or with other code."""


class WorkerPool:
    """Sets of worker slots that stay open between calls of `run`, one for each `reuse_key`."""

    def __init__(self, max_worker_slots: int | None = None) -> None:
        self.max_worker_slots = max_worker_slots
        """The most that a call may ask for, where several pools divide the cores among them."""
        self._backlog: Backlog | None = None
        self._is_aborted = False
        self._groups: dict[Hashable, dict[int, WorkerSlot]] = {}
        """The worker slots by their `reuse_key`, with those that were used most recently last."""
        self._last_can_wait = True

    def run(
        self,
        shards: Sequence[QueuedShard],
        reuse_key: Hashable,
        open_worker_slot: WorkerSlotFactory,
        worker_slot_count: int,
        stall_s: float,
        can_wait: bool = False,
    ) -> Generator[EpisodeResult, None, None]:
        """Run the shards, and yield exactly one result for each of their episodes, in the order in which they end.

        A worker that writes nothing for `stall_s` is taken to hang, and is killed. With `can_wait`, the workers may
        stay open while others run. Those that occupy a GPU or a cluster's cores may not.
        """
        worker_slots = self._take_group(reuse_key, can_wait)
        backlog = Backlog(shards, worker_slot_count, stall_s)
        self._backlog = backlog
        if self._is_aborted:
            self.abort()
        supervisors = [
            _Supervisor(backlog, worker_slots, index, open_worker_slot) for index in range(worker_slot_count)
        ]
        try:
            for supervisor in supervisors:
                supervisor.start()
            yield from backlog.results()
        except BaseException:
            backlog.close()
            self.close(grace_s=0.0)
            raise
        backlog.close()
        for supervisor in supervisors:
            supervisor.join()

    def abort(self) -> None:
        """Have the current call of `run`, and any later one, end its workers and raise. Any thread may call this."""
        self._is_aborted = True
        if self._backlog:
            self._backlog.abort(SimgateError("The rollout was stopped."))

    def _take_group(self, reuse_key: Hashable, can_wait: bool) -> dict[int, WorkerSlot]:
        worker_slots = self._groups.pop(reuse_key, {})
        if not (can_wait and self._last_can_wait):
            self.close()
        elif len(self._groups) > MAX_IDLE_GROUPS:
            # The tasks come round in turn, so the workers that ran last are those that will be needed latest.
            _, last_used = self._groups.popitem()
            _close_all(list(last_used.values()), GRACE_S)
        self._groups[reuse_key] = worker_slots
        self._last_can_wait = can_wait
        return worker_slots

    def close(self, grace_s: float = GRACE_S) -> None:
        """Close all the worker slots at once. The next `run` opens new ones."""
        worker_slots = [worker_slot for group in self._groups.values() for worker_slot in group.values()]
        self._groups = {}
        _close_all(worker_slots, grace_s)


def _close_all(worker_slots: Sequence[WorkerSlot], grace_s: float) -> None:
    with ThreadPoolExecutor(len(worker_slots) or 1) as threads:
        list(threads.map(lambda worker_slot: worker_slot.close(grace_s), worker_slots))


_SHARED_POOL: ContextVar[WorkerPool | None] = ContextVar("pool", default=None)


@contextmanager
def shared_workers() -> Iterator[WorkerPool]:
    """Let all rollouts inside the block share one pool, so that its workers start up only once."""
    with borrow_pool() as pool, using_pool(pool):
        yield pool


@contextmanager
def using_pool(pool: WorkerPool) -> Iterator[None]:
    """Make the pool the shared one of this thread, inside the block. It stays open afterwards."""
    token = _SHARED_POOL.set(pool)
    try:
        yield
    finally:
        _SHARED_POOL.reset(token)


def end_shared_workers() -> None:
    """End the shared pool's workers, so that the next rollout gets fresh ones whatever has run before it."""
    pool = _SHARED_POOL.get()
    if pool:
        pool.close()


@contextmanager
def borrow_pool() -> Iterator[WorkerPool]:
    """Yield the shared pool if there is one, or else a new pool that closes at the end of the block."""
    pool = _SHARED_POOL.get() or WorkerPool()
    try:
        yield pool
    finally:
        if pool is not _SHARED_POOL.get():
            pool.close()


class _ShardProgress:
    """What a worker has reported so far about the shard that it runs."""

    def __init__(self, queued: QueuedShard) -> None:
        self.queued = queued
        self.unfinished: dict[int, QueuedEpisode] = {episode.id: episode for episode in queued.shard.episodes}
        self.started_ids: set[int] = set()
        self.had_error = False


class _Supervisor(threading.Thread):
    """A thread that feeds shards to one worker slot, reads the results, and replaces the slot if it is lost.

    It takes a shard only once its worker slot is ready, so that no shard waits for a machine that never comes.
    """

    def __init__(
        self, backlog: Backlog, worker_slots: dict[int, WorkerSlot], index: int, open_worker_slot: WorkerSlotFactory
    ) -> None:
        super().__init__(daemon=True)
        self._backlog = backlog
        self._worker_slots = worker_slots
        """The pool's own dictionary, in which this thread looks after the entry at `index`."""
        self._index = index
        self._open_worker_slot = open_worker_slot
        self._losses_in_a_row = 0

    def run(self) -> None:
        try:
            while True:
                self._ensure_worker_slot()
                if self._backlog.is_closed:
                    return
                try:
                    self._run_next_shard(self._worker_slots[self._index])
                except WorkerSlotLost as lost:
                    self._discard_worker_slot(lost)
        except BaseException as error:
            self._backlog.abort(error)

    def _ensure_worker_slot(self) -> None:
        if self._backlog.is_closed or self._index in self._worker_slots:
            return
        try:
            worker_slot = self._open_worker_slot()
        except WorkerSlotLost as lost:
            raise SimgateError(f"The cluster is lost. The episodes that have finished are kept. {lost}") from lost
        with self._backlog.condition:
            if not self._backlog.is_closed:
                self._worker_slots[self._index] = worker_slot
                return
        worker_slot.close(0.0)  # The work ended while the slot was opening, and the pool may have closed the others.

    def _discard_worker_slot(self, lost: WorkerSlotLost) -> None:
        self._worker_slots.pop(self._index).close(0.0)
        self._losses_in_a_row += 1
        if self._losses_in_a_row >= _MAX_LOSSES:
            raise SimgateError(
                f"{self._losses_in_a_row} workers in a row were lost with no episode finished. The last: {lost}"
            )
        if not self._backlog.is_closed:
            note(f"A worker was lost, and others take over its episodes. {lost}")

    def _run_next_shard(self, worker_slot: WorkerSlot) -> None:
        if not worker_slot.is_ready(_POLL_S):
            self._backlog.raise_if_starved()
            return
        with self._backlog.take_shard() as queued:
            if queued is None:
                return
            progress = _ShardProgress(queued)
            try:
                self._run_shard(worker_slot, progress)
            except WorkerSlotLost:
                self._backlog.redistribute(queued, list(progress.unfinished.values()))
                raise

    def _run_shard(self, worker_slot: WorkerSlot, progress: _ShardProgress) -> None:
        queued = progress.queued
        worker_slot.begin(queued.shard, queued.scene)
        how_it_ended = self._read_results(worker_slot, progress)
        if progress.unfinished:
            unfinished = progress.unfinished.values()
            self._backlog.recover_from_dead_worker(
                queued,
                running=[episode for episode in unfinished if episode.id in progress.started_ids],
                unstarted=[episode for episode in unfinished if episode.id not in progress.started_ids],
                error=EpisodeError(f"its worker {how_it_ended}"),
            )
        elif progress.had_error:
            worker_slot.end_worker(GRACE_S)  # Whatever went wrong may have left the process in a bad state.

    def _read_results(self, worker_slot: WorkerSlot, progress: _ShardProgress) -> str:
        """Read until the shard is finished or its worker is gone. Return how the worker ended, or "" if it lives."""
        stall_s = self._backlog.stall_s
        last_heard = time.monotonic()
        how_it_ended = ""
        while progress.unfinished and not how_it_ended:
            lines = worker_slot.read(_POLL_S)
            if lines is None:
                how_it_ended = worker_slot.end_worker(GRACE_S)
            elif lines:
                last_heard = time.monotonic()
                for line in lines:
                    self._handle_line(line, progress)
                if len(progress.unfinished) > _FEW_EPISODES:
                    time.sleep(_GATHER_S)
            elif time.monotonic() - last_heard > stall_s:
                worker_slot.end_worker(0.0)
                how_it_ended = f"made no step for {stall_s:g} s, which is rollout.stall_s"
        return how_it_ended

    def _handle_line(self, line: bytes, progress: _ShardProgress) -> None:
        """Act on one line from a worker: a heartbeat, a remark, the id of an episode that starts, or a result."""
        if not line:
            return
        if line.startswith(REMARK_PREFIX.encode()):
            note(line.decode(errors="replace").removeprefix(REMARK_PREFIX))
            return
        if line.isdigit():
            progress.started_ids.add(int(line))
            return
        episode_id, result = decode_result(line, progress.queued.shard)
        self._losses_in_a_row = 0
        if isinstance(result, EpisodeError):
            progress.had_error = True
        self._backlog.add_result(progress.unfinished.pop(episode_id), (episode_id, result))
