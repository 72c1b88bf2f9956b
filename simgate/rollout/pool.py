"""Run shards in worker processes on this machine."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from simgate.rollout.loop import Result
from simgate.rollout.monitors import Failure
from simgate.rollout.worker import Shard, decode_result

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LP_NUM_THREADS"), "1")


def run_shards(shards: Sequence[Shard], log: Path) -> Iterator[Result]:
    """One worker a shard. Every job yields exactly one result: what a dead worker still owed is a Failure."""
    results: queue.SimpleQueue[Result] = queue.SimpleQueue()
    workers = []
    try:
        with log.open("ab") as errors:
            for shard in shards:
                worker = subprocess.Popen(
                    [sys.executable, "-P", "-m", "simgate.rollout.worker"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=os.environ | _ONE_THREAD,
                )
                workers.append(worker)
                threading.Thread(target=_attend, args=(worker, shard, results, log), daemon=True).start()
        for _ in range(sum(len(shard.jobs) for shard in shards)):
            yield results.get()
        for worker in workers:
            with suppress(subprocess.TimeoutExpired):
                worker.wait(10)  # Let it remove its scratch files.
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


def _attend(worker: "subprocess.Popen[bytes]", shard: Shard, results: "queue.SimpleQueue[Result]", log: Path) -> None:
    assert worker.stdin and worker.stdout
    owed = dict.fromkeys(job.id for job in shard.jobs)
    try:
        with suppress(BrokenPipeError), worker.stdin:
            worker.stdin.write(shard.encode())
        with worker.stdout:
            for line in worker.stdout:
                if line.endswith(b"\n"):
                    result = decode_result(line)
                    del owed[result[0]]
                    results.put(result)
    except BaseException:
        worker.kill()
        raise
    finally:
        if owed:
            status = worker.wait()
            how = f"on the signal '{signal.strsignal(-status)}'" if status < 0 else f"with status {status}"
            for job in owed:
                results.put((job, Failure(f"its worker ended {how}; see {log.parent.name}/{log.name} in .simgate")))
