"""Run shards in worker processes on this machine."""

import queue
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from simgate.interpreter import Child
from simgate.rollout.loop import Result
from simgate.rollout.monitors import Failure
from simgate.rollout.worker import Shard, decode_result


def run_shards(shards: Sequence[Shard], python: str | None, log: Path) -> Iterator[Result]:
    """One worker a shard. Every job yields exactly one result: what a dead worker still owed is a Failure."""
    results: queue.SimpleQueue[Result] = queue.SimpleQueue()
    workers = []
    try:
        for shard in shards:
            workers.append(Child(python, "simgate.rollout.worker", log))
            threading.Thread(target=_attend, args=(workers[-1], shard, results), daemon=True).start()
        for _ in range(sum(len(shard.jobs) for shard in shards)):
            yield results.get()
        for worker in workers:
            worker.stop(grace_s=10)
    finally:
        for worker in workers:
            worker.stop()


def _attend(worker: Child, shard: Shard, results: "queue.SimpleQueue[Result]") -> None:
    owed = dict.fromkeys(job.id for job in shard.jobs)
    try:
        worker.tell(shard.encode())
        with worker.answers:
            for line in worker.answers:
                if line.endswith(b"\n"):
                    result = decode_result(line)
                    del owed[result[0]]
                    results.put(result)
    except BaseException:
        worker.stop()
        raise
    finally:
        if owed:
            failure = Failure(f"its worker {worker.how_it_ended()}")
            for job in owed:
                results.put((job, failure))
