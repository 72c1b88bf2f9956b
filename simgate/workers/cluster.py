"""Worker slots on a Ray cluster. Each is one `Node` actor with a core, and with a GPU for Isaac Lab."""

import functools
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from simgate.engines.catalogue import Engine
from simgate.engines.opengl import requested_backend
from simgate.errors import InputError, SimgateError, describe_error
from simgate.system.code_hash import hash_all_code
from simgate.system.hashing import files_in, hash_code
from simgate.system.terminal import note
from simgate.system.text import short_list
from simgate.tasks.registry import Task, tasks_of
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workers.node import Node
from simgate.workers.shard import Shard
from simgate.workers.slots import GRACE_S, WorkerSlotLost
from simgate.workspace.folder import WorkspaceFolder

_CHUNK_BYTES = 32 << 20
_CONNECT_S = 10.0
_PATIENCE_S = 20.0
"""How long the cluster may take to answer before that is unusual."""
_JOIN_ATTEMPTS = 4
"""Ray's client server forks for each client, and that can crash unless the head has GRPC_ENABLE_FORK_SUPPORT=0."""


class Cluster:
    """A connection to the workspace's Ray cluster."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        self.workspace = workspace
        self.ray = _connect(workspace.cluster or "")

    def capacity(self, engine: Engine) -> int:
        """Return how many of the engine's workers fit on the nodes that the cluster has at present."""
        resource = "GPU" if engine.gpu_batch else "CPU"
        return int(self.ray.cluster_resources().get(resource, 0))

    def probe(self, engine: Engine, batched: bool) -> dict[str, Any]:
        """Return the engine's versions and device on one node. Every other node must then have the same."""
        stall_s = self.workspace.settings.rollout.stall_s
        resource = "a GPU" if engine.gpu_batch else "a core"
        started = time.monotonic()
        worker_slot = None
        try:
            worker_slot = RemoteWorkerSlot(self, engine, batched)
            if not worker_slot.is_ready(min(_PATIENCE_S, stall_s)):
                note(f"Waiting for {resource} on the Ray cluster")
                remaining_s = max(stall_s - (time.monotonic() - started), 0.0)
                if not worker_slot.is_ready(remaining_s):
                    raise SimgateError(
                        f"An {engine.name} worker needs {resource}, and the Ray cluster had none free in "
                        f"{stall_s:g} s, which is rollout.stall_s."
                    )
        except WorkerSlotLost as lost:
            raise SimgateError(f"No worker starts on the Ray cluster. Is simgate installed there? {lost}") from lost
        finally:
            if worker_slot:
                worker_slot.close(GRACE_S)
        return worker_slot.node_description


class RemoteWorkerSlot:
    """A `WorkerSlot` on a node of the cluster. It checks the node, and sends it the files that each shard needs."""

    def __init__(
        self,
        cluster: Cluster,
        engine: Engine,
        batched: bool,
        task: Task | None = None,
        expected: Mapping[str, str] | None = None,
    ) -> None:
        """Ask Ray for an actor. `expected` has the versions and the `device` that the episodes are recorded under."""
        self._ray = cluster.ray
        self._workspace = cluster.workspace
        self._expected = expected
        self._task_files, required_files = _task_dependencies(task, self._workspace)
        self._unchecked_task = task if isinstance(task, WorkspaceTask) else None
        self._sent_hashes: dict[str, str] = {}
        """By folder: the hash of the content that the node has been sent."""
        self.node_description: dict[str, Any] = {}
        """What `Node.describe` returned. It is empty until the slot is ready."""

        actor = self._ray.remote(Node).options(
            num_cpus=1,
            num_gpus=1 if engine.gpu_batch else 0,
            max_concurrency=2,  # So that `close` gets through while another call is running.
            scheduling_strategy="SPREAD",
        )
        with self._translating_ray_errors():
            self._node = actor.remote(
                self._workspace.python, self._workspace.settings.rollout.scenes, requested_backend()
            )
            self._pending_description = self._node.describe.remote(engine.name, batched, required_files)

    def is_ready(self, wait_s: float) -> bool:
        with self._translating_ray_errors():
            if not self.node_description and self._actor_has_answered(wait_s):
                description = self._ray.get(self._pending_description)
                self._check_node(description)
                self.node_description = description
        return bool(self.node_description)

    def begin(self, shard: Shard, scene: str) -> None:
        self._send_once(folder="", sha256="", files=self._task_files)
        if self._unchecked_task:
            self._check_task(self._unchecked_task)
            self._unchecked_task = None
        for index in shard.needed_policies:
            policy = shard.policies[index]
            if not policy.spec.server:
                self._send_once(policy.spec.folder, policy.content_sha256, files_in(Path(policy.spec.folder)))
        self._call("begin", shard.encode(), scene)

    def read(self, wait_s: float) -> list[bytes] | None:
        lines: list[bytes] | None = self._call("read", wait_s)
        return lines

    def end_worker(self, grace_s: float) -> str:
        how_it_ended, log_tail = self._call("end_worker", grace_s, wait_s=grace_s + _PATIENCE_S)
        with self._workspace.log("rollout").open("ab") as log:
            log.write(f"From {self.node_description['host']}:\n".encode() + log_tail)
        return str(how_it_ended)

    def close(self, grace_s: float) -> None:
        with suppress(WorkerSlotLost, SimgateError), self._translating_ray_errors():
            if self._actor_has_answered(wait_s=0):
                self._call("close", grace_s, wait_s=grace_s + _PATIENCE_S)
        with suppress(WorkerSlotLost), self._translating_ray_errors():
            self._ray.kill(self._node)

    def _actor_has_answered(self, wait_s: float) -> bool:
        ready, _ = self._ray.wait([self._pending_description], timeout=wait_s)
        return bool(ready)

    def _check_node(self, description: dict[str, Any]) -> None:
        """Refuse a node that differs from the runtime, since its episodes would be stored as what they are not."""
        node = f"The node {description['host']} of the Ray cluster"
        if description["code"] != hash_all_code():
            raise InputError(f"{node} has another build of simgate. Install this one there.")
        if "error" in description:
            raise InputError(f"{node}: {description['error']}")
        if description["differing_files"]:
            files = short_list(description["differing_files"], 3)
            raise InputError(f"{node} lacks {files}, as the task has it here. Use one image for all.")
        actual = description["versions"] | {"device": description["device"]}
        for name, value in (self._expected or {}).items():
            if name != "simgate" and actual.get(name) != value:
                raise InputError(f"{node} has {name} {actual.get(name)}, and another has {value}. All must be alike.")

    def _check_task(self, task: WorkspaceTask) -> None:
        """Refuse a node that opens the task with code that differs from the workspace's."""
        local_outlines = set(task.description.rules.values())
        local_outlines.update(hash_code(path) for path in task.files.values())
        node_rules = self._call("task_rules", task.source)
        differing = [name for name, outline in node_rules.items() if outline not in local_outlines]
        if differing:
            host = self.node_description["host"]
            files = short_list([name.removeprefix("outside/") for name in differing], 3)
            raise InputError(
                f"The node {host} of the Ray cluster opens the task {task.name} with its own copy of {files}, "
                "which differs from the workspace's."
            )

    def _send_once(self, folder: str, sha256: str, files: Iterable[Path]) -> None:
        """Send the files, unless the node already has this folder with this hash."""
        if self._sent_hashes.get(folder) == sha256:
            return
        for path in files:
            with path.open("rb") as file:
                size = path.stat().st_size or 1  # An empty file needs a chunk too.
                for offset in range(0, size, _CHUNK_BYTES):
                    self._call("receive", str(path), offset, file.read(_CHUNK_BYTES))
        self._sent_hashes[folder] = sha256

    def _call(self, method: str, *arguments: object, wait_s: float | None = None) -> Any:
        """Call a method of the `Node`, and wait for its answer: by default for `rollout.stall_s`."""
        with self._translating_ray_errors():
            answer = getattr(self._node, method).remote(*arguments)
            return self._ray.get(answer, timeout=wait_s or self._workspace.settings.rollout.stall_s)

    @contextmanager
    def _translating_ray_errors(self) -> Iterator[None]:
        """Report what the actor's code raised as a `SimgateError`, and any other error of Ray's as a lost slot."""
        errors = self._ray.exceptions
        try:
            yield
        except errors.RayTaskError as error:
            raise SimgateError(f"On a node of the Ray cluster: {describe_error(error.cause)}") from error
        except (errors.RayError, ConnectionError) as error:
            raise WorkerSlotLost(describe_error(error)) from error


@functools.cache
def _connect(address: str) -> Any:
    """Join the cluster, once for each process, and return the `ray` module."""
    try:
        import ray
    except ImportError as error:
        raise InputError("params.yaml: rollout.ray needs simgate's `ray` extra, which is not installed.") from error
    host, _, port = address.removeprefix("ray://").rpartition(":")
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        # Try the port first, since Ray would keep trying a dead address for minutes.
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
        _join(ray, address)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise SimgateError(
            f"The Ray cluster at {address} cannot be joined. SIMGATE_RAY=none "
            f"runs on this machine. {describe_error(error)}"
        ) from error
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, sigterm_handler)  # Ray installs a handler of its own.
    return ray


def _join(ray: Any, address: str) -> None:
    for attempt in range(1, _JOIN_ATTEMPTS + 1):
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            return
        except ConnectionAbortedError:
            if attempt == _JOIN_ATTEMPTS:
                raise
        ray.shutdown()


def _task_dependencies(task: Task | None, workspace: WorkspaceFolder) -> tuple[list[Path], dict[str, str]]:
    """Return the files of the task and the plug-ins that are sent to a node, and those that it must already have.

    The second are installed packages, and other files outside the workspace. They come as a hash for each path.
    """
    if not task:
        return [], {}
    files_to_send: set[Path] = set()
    if isinstance(task, WorkspaceTask):
        files_to_send.add(task.path)
        files_to_send.update(task.files.values())
    if workspace.plugins.is_dir():
        files_to_send.update(files_in(workspace.plugins))
    listed_paths = {os.path.normpath(path) for path in files_to_send}

    dependencies = dict(task.description.stamps)
    for plugin in tasks_of(workspace).plugins.described:
        dependencies |= plugin.stamps

    required_files = {}
    for path, sha256 in dependencies.items():
        is_installed = "-packages/" in path
        is_workspace_file = Path(path).is_relative_to(workspace.root) and not is_installed
        if is_workspace_file or os.path.normpath(path) in listed_paths:
            files_to_send.add(Path(path))
        else:
            required_files[path] = sha256
    return sorted(files_to_send), required_files
