"""A core or a GPU, and the worker processes that take turns on it."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from simgate.system.interpreter import ChildProcess
from simgate.workers.worker import Shard

GRACE_S = 10.0


class WorkerSlotLost(Exception):
    """Its machine is gone, which says nothing about the episodes that it ran."""


class WorkerSlot(Protocol):
    def is_ready(self, wait_s: float) -> bool: ...

    def begin(self, shard: Shard, scene: str) -> None:
        """`scene` names what the shard builds, where that is worth keeping for a later one."""

    def read(self, wait_s: float) -> list[bytes] | None:
        """What the worker has written, or None once it has ended."""

    def end_worker(self, grace_s: float) -> str:
        """Returns how it ended."""

    def close(self, grace_s: float) -> None:
        """From any thread."""


WorkerSlotFactory = Callable[[], WorkerSlot]


class LocalWorkerSlot:
    """An Isaac Lab process holds one scene, so several of them stay open: at most `scenes`."""

    def __init__(self, python: str | None, log: Path, scenes: int) -> None:
        self._python, self._log, self._most = python, log, scenes
        self._workers: dict[str, ChildProcess] = {}
        self._scene, self._changing, self._closed = "", threading.Lock(), False

    def is_ready(self, wait_s: float) -> bool:
        return True

    def begin(self, shard: Shard, scene: str) -> None:
        with self._changing:
            if self._closed:
                raise WorkerSlotLost
            workers = self._workers = {name: one for name, one in self._workers.items() if one.process.poll() is None}
            worker = workers.pop(scene, None) or workers.pop("", None)
            # The scenes come round in turn, so the one used last is the one needed latest.
            worker = worker or (workers.popitem()[1] if len(workers) >= self._most else None)
            self._worker = workers[scene] = worker or ChildProcess(self._python, "simgate.workers.worker", self._log)
            self._scene = scene
        self._worker.tell(shard.encode())

    def read(self, wait_s: float) -> list[bytes] | None:
        return self._worker.read(wait_s)

    def end_worker(self, grace_s: float) -> str:
        self._worker.stop(grace_s)
        with self._changing:
            self._workers.pop(self._scene, None)
        return self._worker.how_it_ended()

    def close(self, grace_s: float) -> None:
        with self._changing:
            self._closed, workers = True, list(self._workers.values())
        for worker in workers:
            worker.stop(grace_s)
