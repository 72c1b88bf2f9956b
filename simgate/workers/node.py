"""The end of a worker slot that lives on a node of a Ray cluster. `cluster` has the other end."""

import fcntl
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from simgate.errors import InputError
from simgate.system import interpreter
from simgate.system.code_hash import hash_all_code
from simgate.system.hashing import hash_file
from simgate.tasks.source import TaskSource
from simgate.workers.shard import Shard, ShardPolicy
from simgate.workers.slots import LocalWorkerSlot

_GATHER_S = 0.2
"""How long `read` goes on collecting lines, so that one reply carries many episodes."""
_LOG_TAIL_BYTES = 4000
_FOLDER_PREFIX = "simgate-node-"


class Node:
    """A Ray actor around a `LocalWorkerSlot`.

    It has none of the workspace's files. It is sent those that a shard needs, and keeps them in a temporary folder.
    """

    def __init__(self, python: str | None, max_scenes: int, opengl: str) -> None:
        os.environ["MUJOCO_GL"] = opengl  # The episodes are recorded under the OpenGL back end of the sender.
        _remove_abandoned_folders()
        self._python = python
        self._folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX))
        self._folder_lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._folder_lock, fcntl.LOCK_EX)
        self._log = self._folder / "logs" / "rollout.log"
        self._log.parent.mkdir()
        self._worker_slot = LocalWorkerSlot(python, self._log, max_scenes)

    def describe(self, engine: str, batched: bool, required_files: Mapping[str, str]) -> dict[str, Any]:
        """Return what the engine's `probe` finds on this node, or an `error`, with three more keys.

        `host` is the node's name, and `code` the hash of its simgate. `differing_files` lists the paths in
        `required_files` that are missing here, or do not have the hash that it gives.
        """
        identity = {"host": socket.gethostname(), "code": hash_all_code()}
        differing = [path for path, sha256 in required_files.items() if not _has_hash(Path(path), sha256)]
        try:
            probe = interpreter.ask(self._python, "simgate.engines.catalogue", (engine, batched), self._log)
        except InputError as error:
            probe = {"error": str(error)}
        return identity | probe | {"differing_files": differing}

    def task_rules(self, task: TaskSource) -> dict[str, str]:
        """Open a workspace task here and return its rules, since a copy on the node may shadow a file that was sent."""
        description = interpreter.ask(self._python, "simgate.engines.describe", self._local_task(task), self._log)
        return dict(description["rules"])

    def receive(self, path: str, offset: int, data: bytes) -> None:
        """Write one chunk of the sender's file at `path`. The chunks must arrive in order."""
        local_path = Path(self._local_path(path))
        local_path.parent.mkdir(parents=True, exist_ok=True)
        with local_path.open("ab" if offset else "wb") as file:
            file.write(data)

    def begin(self, encoded_shard: bytes, scene: str) -> None:
        """Send the shard to a worker, with its paths pointed at the files that were received."""
        shard = Shard.decode(encoded_shard)
        policies = [self._local_policy(policy) for policy in shard.policies]
        self._worker_slot.begin(replace(shard, task=self._local_task(shard.task), policies=policies), scene)

    def read(self, wait_s: float) -> list[bytes] | None:
        """Return the worker's new lines, or None once the worker has ended."""
        lines = self._worker_slot.read(wait_s)
        deadline = time.monotonic() + _GATHER_S
        while lines:
            remaining_s = deadline - time.monotonic()
            if remaining_s <= 0:
                break
            more_lines = self._worker_slot.read(remaining_s)
            if more_lines is None:
                break
            lines += more_lines
        return lines

    def end_worker(self, grace_s: float) -> tuple[str, bytes]:
        """End the current worker. Return how it ended, and the end of its log."""
        how_it_ended = self._worker_slot.end_worker(grace_s)
        return how_it_ended, self._log.read_bytes()[-_LOG_TAIL_BYTES:]

    def close(self, grace_s: float) -> None:
        """End all workers, and delete the files that were received."""
        self._worker_slot.close(grace_s)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _local_path(self, path: str) -> str:
        """Return where a path of the sender's is on this node. The whole tree is mirrored, so relative paths work."""
        if not path:
            return path
        return str(self._folder / "files" / os.path.normpath(path).lstrip("/"))

    def _local_task(self, task: TaskSource) -> TaskSource:
        return replace(
            task,
            folder=self._local_path(task.folder),
            root=self._local_path(task.root),
            plugins=self._local_path(task.plugins),
        )

    def _local_policy(self, policy: ShardPolicy) -> ShardPolicy:
        spec = policy.spec
        local_spec = replace(spec, folder=self._local_path(spec.folder), plugins=self._local_path(spec.plugins))
        return replace(policy, spec=local_spec)


def _has_hash(path: Path, sha256: str) -> bool:
    return path.is_file() and hash_file(path) == sha256


def _remove_abandoned_folders() -> None:
    """Delete the folders of actors that were killed. A live actor locks its folder before it makes `logs` there."""
    for logs in Path(tempfile.gettempdir()).glob(f"{_FOLDER_PREFIX}*/logs"):
        with suppress(OSError):
            descriptor = os.open(logs.parent, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(logs.parent)
            finally:
                os.close(descriptor)
