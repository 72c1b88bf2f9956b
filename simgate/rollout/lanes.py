"""Run many tasks side by side, each on workers of its own.

If every worker took a share of every task, each would have to open them all, and would wait for the slowest share at
the end of each. A lane is a thread with its own workers. A task stays in one lane from round to round, and so stays
open there.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from simgate.engines.catalogue import ENGINES
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.runner import OnProgress
from simgate.rollout.runtime import Runtime
from simgate.system.cores import usable_cores
from simgate.workers.pool import WorkerPool, end_shared_workers, shared_workers, using_pool
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import RolloutSettings

ForEachTask = Callable[[Callable[[str], None], Sequence[str]], None]
"""Calls a function once with each task's name. The calls may overlap, so each may change only what is its task's."""

_TASKS_PER_LANE = 3
"""With fewer tasks than this for each lane, too many lanes would idle while the last task finishes."""


def one_by_one(run: Callable[[str], None], tasks: Sequence[str]) -> None:
    """Run the tasks in turn, each on all the workers."""
    for task in tasks:
        run(task)


@contextmanager
def task_lanes(
    workspace: WorkspaceFolder,
    runtimes: Mapping[str, Runtime],
    checkpoints: Iterable[Checkpoint],
    settings: RolloutSettings,
) -> Iterator[ForEachTask]:
    """Yield a function that runs these tasks side by side if there are enough of them, and otherwise one by one.

    A cluster, Isaac Lab and policy servers have their own limits on what runs at once, and take one task at a time.
    """
    engines = [ENGINES[runtime.engine] for runtime in runtimes.values() if runtime.engine in ENGINES]
    is_served = any(checkpoint.manifest.server for checkpoint in checkpoints)
    is_limited = workspace.cluster or is_served or any(engine.slow_start for engine in engines)
    worker_count = settings.workers or usable_cores()
    workers_per_lane = math.ceil(worker_count / max(len(runtimes) // _TASKS_PER_LANE, 1))
    lane_count = worker_count // workers_per_lane
    with shared_workers():
        if is_limited or lane_count == 1:
            yield one_by_one
            return
        lanes = _Lanes(list(runtimes), [WorkerPool(workers_per_lane) for _ in range(lane_count)])
        try:
            yield lanes.for_each
        finally:
            lanes.close()


class TaskProgress:
    """Adds up the progress of many calls of `roll_out`, which may overlap, for one bar."""

    def __init__(self, show: OnProgress, expected: int = 0) -> None:
        """`expected` is how many episodes all the calls will ask for, where that is known."""
        self._show = show
        self._lock = threading.Lock()
        self._total = expected
        self.done = 0

    def of_next_call(self, expected: int = 0) -> OnProgress:
        """Return the `on_progress` for one call, which was expected to run so many of the episodes."""
        last_done = 0
        last_total = expected

        def on_progress(done: int, total: int) -> None:
            nonlocal last_done, last_total
            with self._lock:
                self.done += done - last_done
                self._total += total - last_total
                self._show(self.done, self._total)
            last_done = done
            last_total = total

        return on_progress


class _Lanes:
    def __init__(self, tasks: Sequence[str], pools: Sequence[WorkerPool]) -> None:
        self._pools = pools
        self._lane_by_task = {task: index % len(pools) for index, task in enumerate(tasks)}

    def for_each(self, run: Callable[[str], None], tasks: Sequence[str]) -> None:
        """Run the tasks, and raise the first error of any. Only the lanes' workers or the shared ones are ever open."""
        if len(tasks) < len(self._pools):
            self.close()
            one_by_one(run, tasks)
            return
        end_shared_workers()
        queues: list[deque[str]] = [deque() for _ in self._pools]
        for task in tasks:
            queues[self._lane_by_task[task]].append(task)

        with ThreadPoolExecutor(len(self._pools)) as threads:
            futures = [threads.submit(self._run_lane, lane, queues, run) for lane in range(len(self._pools))]
            try:
                finished, _ = wait(futures, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
            except BaseException:
                for queue in queues:
                    queue.clear()
                for pool in self._pools:
                    pool.abort()
                raise

    def _run_lane(self, lane: int, queues: Sequence[deque[str]], run: Callable[[str], None]) -> None:
        with using_pool(self._pools[lane]):
            for task in iter(lambda: _next_task(queues, lane), None):
                self._lane_by_task[task] = lane
                run(task)

    def close(self) -> None:
        for pool in self._pools:
            pool.close()


def _next_task(queues: Sequence[deque[str]], lane: int) -> str | None:
    """Take the lane's next task, or else the last of the lane that has most left."""
    with suppress(IndexError):
        return queues[lane].popleft()
    with suppress(IndexError):
        return max(queues, key=len).pop()
    return None
