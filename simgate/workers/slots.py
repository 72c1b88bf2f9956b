"""A worker slot: a core or a GPU, and the worker processes that take turns on it."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from simgate.system.interpreter import ChildProcess
from simgate.workers.shard import Shard

GRACE_S = 10.0
"""How long a worker gets to end by itself before it is killed."""

DISPOSABLE_SCENE = ""
"""The name of a scene that no later shard will need."""


class WorkerSlotLost(Exception):
    """The worker slot's machine is gone, which says nothing about the episodes that it ran."""


class WorkerSlot(Protocol):
    """A place on this machine or on a cluster that runs one shard at a time."""

    def is_ready(self, wait_s: float) -> bool:
        """Wait up to `wait_s` for the slot to get its machine, and return whether it has."""

    def begin(self, shard: Shard, scene: str) -> None:
        """Send the shard to a worker. `scene` names the scene that it builds, so that a later shard can reuse that."""

    def read(self, wait_s: float) -> list[bytes] | None:
        """Wait up to `wait_s` for the worker's new lines and return them, or None once the worker has ended."""

    def end_worker(self, grace_s: float) -> str:
        """End the current worker, and return a phrase that says how it ended."""

    def close(self, grace_s: float) -> None:
        """End all of the slot's workers. Any thread may call this."""


WorkerSlotFactory = Callable[[], WorkerSlot]


class LocalWorkerSlot:
    """A worker slot on this machine.

    An Isaac Lab process has only one scene, which is slow to build. So up to `max_scenes` workers stay open, one for
    each scene, though only one of them runs at a time.
    """

    def __init__(self, python: str | None, log: Path, max_scenes: int) -> None:
        self._python = python
        self._log = log
        self._max_scenes = max_scenes
        self._workers: dict[str, ChildProcess] = {}
        """By scene, with the one that was used most recently last."""
        self._current_scene = DISPOSABLE_SCENE
        self._lock = threading.Lock()
        self._closed = False

    def is_ready(self, wait_s: float) -> bool:
        return True

    def begin(self, shard: Shard, scene: str) -> None:
        with self._lock:
            if self._closed:
                raise WorkerSlotLost
            self._current_worker = self._take_worker(scene)
            self._workers[scene] = self._current_worker
            self._current_scene = scene
        self._current_worker.send(shard.encode())

    def _take_worker(self, scene: str) -> ChildProcess:
        """Take the open worker that best suits the scene out of `_workers`, or else start one."""
        self._workers = {name: worker for name, worker in self._workers.items() if worker.process.poll() is None}
        if scene in self._workers:
            return self._workers.pop(scene)
        if DISPOSABLE_SCENE in self._workers:
            return self._workers.pop(DISPOSABLE_SCENE)
        if len(self._workers) >= self._max_scenes:
            # The scenes come round in turn, so the one that was used last is the one that will be needed latest.
            _, worker = self._workers.popitem()
            return worker
        return ChildProcess(self._python, "simgate.workers.worker", self._log)

    def read(self, wait_s: float) -> list[bytes] | None:
        return self._current_worker.read(wait_s)

    def end_worker(self, grace_s: float) -> str:
        self._current_worker.stop(grace_s)
        with self._lock:
            self._workers.pop(self._current_scene, None)
        return self._current_worker.how_it_ended()

    def close(self, grace_s: float) -> None:
        with self._lock:
            self._closed = True
            workers = list(self._workers.values())
        for worker in workers:
            worker.stop(grace_s)
