"""Run shards in worker processes on this machine, and go on after one that dies or hangs."""

import queue
import threading
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from simgate.interpreter import Child
from simgate.rollout.loop import Job, Result
from simgate.rollout.monitors import Failure
from simgate.rollout.worker import Shard, decode_result

STRIKES = 3
"""After so many episodes of one kind have each ended a worker, with none finished between, the rest are not tried."""
_SHRINKS = 4


def run_shards(shards: Sequence[Shard], python: str | None, log: Path, stall_s: float) -> Iterator[Result]:
    """One worker at a time for each shard. Every job yields exactly one result."""
    results: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()
    lanes = [_Lane(shard, python, log, stall_s, results) for shard in shards]
    try:
        for lane in lanes:
            lane.start()
        for _ in range(sum(len(shard.jobs) for shard in shards)):
            if isinstance(result := results.get(), BaseException):
                raise result
            yield result
        for lane in lanes:
            lane.stop(grace_s=10)
    finally:
        for lane in lanes:
            lane.stop()


def _kinds(job: Job) -> tuple[Hashable, Hashable]:
    """Its policy, and its policy with its faults."""
    return job.policy, (job.policy, *((fault.name, fault.target) for fault in job.draw.faults))


class _Lane(threading.Thread):
    def __init__(
        self,
        shard: Shard,
        python: str | None,
        log: Path,
        stall_s: float,
        results: "queue.SimpleQueue[Result | BaseException]",
    ) -> None:
        super().__init__(daemon=True)
        self._waiting, self._python, self._log, self._stall_s, self._results = [shard], python, log, stall_s, results
        self._worker: Child | None = None
        self._starting, self._over = threading.Lock(), False
        self._strikes, self._working = Counter[Hashable](), set[Hashable]()

    def stop(self, grace_s: float = 0.0) -> None:
        with self._starting:
            self._over = True
        if self._worker:
            self._worker.stop(grace_s)

    def run(self) -> None:
        try:
            while self._waiting:
                if (shard := self._waiting.pop()).jobs:
                    with self._starting:
                        if self._over:
                            return
                        self._worker = Child(self._python, "simgate.rollout.worker", self._log)
                    self._attend(self._worker, shard)
        except BaseException as error:
            self._results.put(error)

    def _attend(self, worker: Child, shard: Shard) -> None:
        owed, started, how = {job.id: job for job in shard.jobs}, set[int](), ""
        worker.tell(shard.encode())
        try:
            for line in filter(None, worker.lines(self._stall_s)):
                if line.isdigit():
                    started.add(int(line))
                    continue
                job = owed.pop((result := decode_result(line))[0])
                self._working.add(job.policy)
                if self._strikes:
                    del self._strikes[_kinds(job)[1]]
                self._results.put(result)
        except TimeoutError:
            how = f"made no step for {self._stall_s:g} s, which is rollout.stall_s"
            worker.stop()
        if owed:
            suspects = [job for job in owed.values() if job.id in started]
            rest = [job for job in owed.values() if job.id not in started]
            self._go_on(shard, suspects, rest, Failure(f"its worker {how or worker.how_it_ended()}"))
        elif self._waiting:
            worker.stop(grace_s=10)

    def _go_on(self, shard: Shard, suspects: list[Job], rest: list[Job], failure: Failure) -> None:
        """Those that were running go again in ever smaller batches, until one alone ends its worker."""
        if len(rest) == len(shard.jobs):  # It never got to an episode.
            self._fail(rest, failure)
            return
        self._waiting.append(replace(shard, jobs=rest))
        if len(suspects) > 1:
            self._waiting.append(replace(shard, jobs=suspects, batch=max(len(suspects) // _SHRINKS, 1)))
        elif suspects:
            self._fail(suspects, failure)
            self._strikes.update(kinds := _kinds(suspects[0]))
            hopeless = {kind for kind in kinds if self._strikes[kind] >= STRIKES} - self._working
            for place, one in enumerate(self._waiting):
                self._fail([job for job in one.jobs if hopeless.intersection(_kinds(job))], failure)
                self._waiting[place] = replace(one, jobs=[job for job in one.jobs if hopeless.isdisjoint(_kinds(job))])

    def _fail(self, jobs: list[Job], failure: Failure) -> None:
        for job in jobs:
            self._results.put((job.id, failure))
