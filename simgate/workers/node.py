"""The end of a worker slot that lives on a node of a Ray cluster. `cluster` has the other end."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from simgate.errors import InputError
from simgate.system import interpreter
from simgate.system.hashing import hash_file
from simgate.tasks.source import TaskSource
from simgate.workers.node_folder import NodeFolder
from simgate.workers.node_interpreter import NodeInterpreter
from simgate.workers.shard import Shard, ShardPolicy
from simgate.workers.slots import LocalWorkerSlot

_GATHER_S = 0.2
"""How long `read` goes on collecting lines, so that one reply carries many episodes."""
_LOG_TAIL_BYTES = 4000


class Node(NodeFolder):
    """A Ray actor around a `LocalWorkerSlot`. Call `open` first."""

    def __init__(self) -> None:
        super().__init__()
        self._log = self._logs / "rollout.log"
        self._python: str | None = None
        self._worker_slot = LocalWorkerSlot(None, self._log, max_scenes=1)

    def has_interpreter(self, source: NodeInterpreter) -> bool:
        """Return whether `open` needs none of the interpreter's files."""
        return source.is_present

    def open(
        self,
        source: NodeInterpreter,
        engine: str,
        batched: bool,
        required_files: Mapping[str, str],
        max_scenes: int,
        opengl: str,
    ) -> dict[str, Any]:
        """Prepare the interpreter, and return what the engine's `probe` finds in it, or else an `error`.

        One more key, `differing_files`, lists those of `required_files` that are missing here, or lack the hash given.
        """
        os.environ["MUJOCO_GL"] = opengl  # The episodes are recorded under the OpenGL back end of the sender.
        try:
            self._python = source.prepare(self._local_path, self._log)
            probe = interpreter.ask(self._python, "simgate.engines.catalogue", (engine, batched), self._log)
        except InputError as error:
            return {"error": str(error)}
        self._worker_slot = LocalWorkerSlot(self._python, self._log, max_scenes)
        # A built environment is compared by the version of each package, since its files record where it was built.
        compared = {path: sha256 for path, sha256 in required_files.items() if not source.builds(path)}
        differing = [path for path, sha256 in compared.items() if not _has_hash(Path(path), sha256)]
        return probe | {"differing_files": differing}

    def task_rules(self, task: TaskSource) -> dict[str, str]:
        """Open a workspace task here and return its rules, since a copy on the node may shadow a file that was sent."""
        description = interpreter.ask(self._python, "simgate.engines.describe", self._local_task(task), self._log)
        return dict(description["rules"])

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
        self._remove_folder()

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
