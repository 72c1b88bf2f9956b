"""Run shards on seats, and go on after a worker that dies or hangs, or a machine that is lost."""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from simgate.errors import SimgateError
from simgate.rollout.loop.episode_loop import EpisodeResult, QueuedEpisode
from simgate.rollout.loop.monitors import EpisodeError
from simgate.system.terminal import note
from simgate.workers.slots import GRACE_S, WorkerSlot, WorkerSlotFactory, WorkerSlotLost
from simgate.workers.worker import Shard, decode_result

STRIKES = 3
"""After so many episodes of one kind have each ended a worker, with none finished between, the rest are not tried."""
_SHRINKS = 4
_LOSSES = 5
"""Of one lane's machines in a row, with no episode finished between."""
_POLL_S = 0.5
_GATHER_S, _FEW = 0.05, 8
"""Each wake of this process takes a core from a worker, so it lets the lines gather while more than a few are due."""

QueuedShard = tuple[Shard, str]
"""A shard and its scene, as a seat takes them."""


class WorkerPool:
    """Its seats stay open from one call to the next, while the calls are of one kind."""

    def __init__(self) -> None:
        self._kind: Hashable = None
        self._seats: dict[int, WorkerSlot] = {}

    def run(
        self, pieces: Sequence[QueuedShard], kind: Hashable, new_seat: WorkerSlotFactory, seats: int, stall_s: float
    ) -> Iterator[EpisodeResult]:
        """Every job yields exactly one result."""
        if kind != self._kind:
            self.close()
        self._kind, work = kind, _Work(pieces, seats, stall_s)
        lanes = [_Lane(work, self._seats, place, new_seat) for place in range(seats)]
        try:
            for lane in lanes:
                lane.start()
            yield from work.results()
        except BaseException:
            work.end()
            self.close(grace_s=0.0)
            raise
        work.end()
        for lane in lanes:
            lane.join()

    def close(self, grace_s: float = GRACE_S) -> None:
        seats, self._seats = list(self._seats.values()), {}
        with ThreadPoolExecutor(len(seats) or 1) as threads:
            list(threads.map(lambda seat: seat.close(grace_s), seats))


_KEPT: ContextVar[WorkerPool | None] = ContextVar("pool", default=None)


@contextmanager
def kept_workers() -> Iterator[WorkerPool]:
    """All rollouts inside share their workers, and so each start-up."""
    with some_pool() as pool:
        token = _KEPT.set(pool)
        try:
            yield pool
        finally:
            _KEPT.reset(token)


def end_kept_workers() -> None:
    """Have the next rollout start fresh workers, whatever has run before it."""
    pool = _KEPT.get()
    if pool:
        pool.close()


@contextmanager
def some_pool() -> Iterator[WorkerPool]:
    """The kept one, or else one for the moment."""
    pool = _KEPT.get() or WorkerPool()
    try:
        yield pool
    finally:
        if pool is not _KEPT.get():
            pool.close()


def _kinds(job: QueuedEpisode) -> tuple[Hashable, Hashable]:
    """Its policy, and its policy with its faults."""
    return job.policy, (job.policy, *(fault.key for fault in job.draw.faults))


class _Work:
    """The shards that wait for a seat, and what has come of the others."""

    def __init__(self, pieces: Sequence[QueuedShard], seats: int, stall_s: float) -> None:
        self._waiting, self._owed = deque(pieces), sum(len(shard.jobs) for shard, _ in pieces)
        self._seats, self.stall_s, self.changed = seats, stall_s, threading.Condition()
        self._strikes, self._working = Counter[Hashable](), set[Hashable]()
        self._results: queue.SimpleQueue[EpisodeResult | BaseException] = queue.SimpleQueue()
        self._running, self._idle_since, self.over = 0, time.monotonic(), False

    def results(self) -> Iterator[EpisodeResult]:
        for _ in range(self._owed):
            if isinstance(result := self._results.get(), BaseException):
                raise result
            yield result

    def end(self) -> None:
        with self.changed:
            self.over = True
            self.changed.notify_all()

    def abort(self, error: BaseException) -> None:
        self._results.put(error)

    def check_starved(self) -> None:
        with self.changed:
            if not self._running and time.monotonic() - self._idle_since > self.stall_s:
                raise SimgateError(
                    f"The cluster had no room for a worker in {self.stall_s:g} s, which is rollout.stall_s. "
                    "The episodes that have finished are kept."
                )

    @contextmanager
    def next(self) -> Iterator[QueuedShard | None]:
        with self.changed:
            self.changed.wait_for(lambda: self._waiting or self.over)
            piece, self._running = None if self.over else self._waiting.popleft(), self._running + 1
        try:
            yield piece
        finally:
            with self.changed:
                self._running, self._idle_since = self._running - 1, time.monotonic()

    def finished(self, job: QueuedEpisode, result: EpisodeResult) -> None:
        self._working.add(job.policy)
        if self._strikes:
            with self.changed:
                del self._strikes[_kinds(job)[1]]
        self._results.put(result)

    def deal_again(self, piece: QueuedShard, jobs: list[QueuedEpisode]) -> None:
        with self.changed:
            for seat in range(self._seats):
                self._add(piece, jobs[seat :: self._seats])

    def go_on(
        self, piece: QueuedShard, suspects: list[QueuedEpisode], rest: list[QueuedEpisode], failure: EpisodeError
    ) -> None:
        """Those that were running go again in ever smaller batches, until one alone ends its worker."""
        with self.changed:
            if len(rest) == len(piece[0].jobs):  # It never got to an episode.
                self._fail(rest, failure)
                return
            self._add(piece, rest)
            if len(suspects) > 1:
                self._add((replace(piece[0], batch=max(len(suspects) // _SHRINKS, 1)), piece[1]), suspects)
            elif suspects:
                self._fail(suspects, failure)
                self._strikes.update(kinds := _kinds(suspects[0]))
                hopeless = {kind for kind in kinds if self._strikes[kind] >= STRIKES} - self._working
                for one in [self._waiting.pop() for _ in range(len(self._waiting))]:
                    self._fail([job for job in one[0].jobs if hopeless.intersection(_kinds(job))], failure)
                    self._add(one, [job for job in one[0].jobs if hopeless.isdisjoint(_kinds(job))])

    def _add(self, piece: QueuedShard, jobs: list[QueuedEpisode]) -> None:
        if jobs:
            self._waiting.appendleft((replace(piece[0], jobs=jobs), piece[1]))
            self.changed.notify()

    def _fail(self, jobs: list[QueuedEpisode], failure: EpisodeError) -> None:
        for job in jobs:
            self._results.put((job.id, failure))


class _Lane(threading.Thread):
    """It takes a shard only once it has a seat, so no shard waits for a machine that never comes."""

    def __init__(self, work: _Work, seats: dict[int, WorkerSlot], place: int, new_seat: WorkerSlotFactory) -> None:
        super().__init__(daemon=True)
        self._work, self._seats, self._place, self._new_seat, self._losses = work, seats, place, new_seat, 0

    def run(self) -> None:
        try:
            while seat := self._seat():
                try:
                    self._use(seat)
                except WorkerSlotLost as lost:
                    self._replace(lost)
        except BaseException as error:
            self._work.abort(error)

    def _seat(self) -> WorkerSlot | None:
        if not self._work.over and self._place not in self._seats:
            try:
                seat = self._new_seat()
            except WorkerSlotLost as lost:
                raise SimgateError(f"The cluster is lost. The episodes that have finished are kept. {lost}") from lost
            with self._work.changed:
                if wanted := not self._work.over:
                    self._seats[self._place] = seat
            if not wanted:
                seat.close(0.0)
        return None if self._work.over else self._seats[self._place]

    def _replace(self, lost: WorkerSlotLost) -> None:
        self._seats.pop(self._place).close(0.0)
        if (losses := self._losses + 1) >= _LOSSES:
            raise SimgateError(f"{losses} workers in a row were lost with no episode finished. The last: {lost}")
        self._losses = losses
        if not self._work.over:
            note(f"A worker was lost, and others take over its episodes. {lost}")

    def _use(self, seat: WorkerSlot) -> None:
        if not seat.is_ready(_POLL_S):
            self._work.check_starved()
            return
        with self._work.next() as piece:
            if piece:
                owed = {job.id: job for job in piece[0].jobs}
                try:
                    self._attend(seat, piece, owed)
                except WorkerSlotLost:
                    self._work.deal_again(piece, list(owed.values()))
                    raise

    def _attend(self, seat: WorkerSlot, piece: QueuedShard, owed: dict[int, QueuedEpisode]) -> None:
        seat.begin(*piece)
        work, started, erred, how, heard_at = self._work, set[int](), False, "", time.monotonic()
        while owed and not how:
            if (lines := seat.read(_POLL_S)) is None:
                how = seat.end_worker(GRACE_S)
            elif lines:
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > work.stall_s:
                seat.end_worker(0.0)
                how = f"made no step for {work.stall_s:g} s, which is rollout.stall_s"
            for line in filter(None, lines or ()):
                if line.isdigit():
                    started.add(int(line))
                else:
                    result, self._losses = decode_result(line, piece[0]), 0
                    erred |= isinstance(result[1], EpisodeError)
                    work.finished(owed.pop(result[0]), result)
            if lines and len(owed) > _FEW:
                time.sleep(_GATHER_S)
        if owed:
            suspects = [job for job in owed.values() if job.id in started]
            rest = [job for job in owed.values() if job.id not in started]
            work.go_on(piece, suspects, rest, EpisodeError(f"its worker {how}"))
        elif erred:  # What went wrong may have left its mark on the process.
            seat.end_worker(GRACE_S)
