"""Worker slots on a Ray cluster. Each is one `Node` actor with a core, and with a GPU for Isaac Lab."""

import functools
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from simgate.engines.catalogue import Engine
from simgate.engines.opengl import requested_backend
from simgate.errors import InputError, SimgateError, describe_error
from simgate.system.hashing import files_in, hash_code
from simgate.system.terminal import note
from simgate.system.text import printable, short_list
from simgate.tasks.registry import Task, tasks_of
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workers.node import Node
from simgate.workers.node_interpreter import NodeInterpreter
from simgate.workers.remote_actor import PATIENCE_S, RemoteActor, translating_ray_errors
from simgate.workers.shard import Shard
from simgate.workers.slots import GRACE_S, WorkerSlotLost
from simgate.workspace.folder import WorkspaceFolder

_Answer = TypeVar("_Answer")

_CONNECT_S = 10.0
_OPEN_S = 3600.0
"""How long a node may take to install a task's requirements."""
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

    def call(self, function: Callable[..., _Answer], *arguments: object) -> _Answer:
        """Call a function on any node, in a task that reserves nothing. Ray tries it again if its node is lost."""
        try:
            with translating_ray_errors(self.ray):
                pending = self.ray.remote(function).options(num_cpus=0).remote(*arguments)
                answer: _Answer = self.ray.get(pending, timeout=self.workspace.settings.rollout.stall_s)
        except WorkerSlotLost as lost:
            raise SimgateError(f"The cluster is lost. The episodes that have finished are kept. {lost}") from lost
        return answer

    def probe(self, engine: Engine, task: Task) -> dict[str, Any]:
        """Return the engine's versions and device in the task's interpreter on one node. All others must match."""
        stall_s = self.workspace.settings.rollout.stall_s
        resource = "a GPU" if engine.gpu_batch else "a core"
        started = time.monotonic()
        worker_slot = None
        try:
            worker_slot = RemoteWorkerSlot(self, engine, task)
            if not worker_slot.is_ready(min(PATIENCE_S, stall_s)):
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

    def __init__(self, cluster: Cluster, engine: Engine, task: Task, expected: Mapping[str, str] | None = None) -> None:
        """Ask Ray for an actor. `expected` has the versions and the `device` that the episodes are recorded under.

        Without it, the slot only probes the engine in the task's interpreter.
        """
        self._workspace = cluster.workspace
        self._engine = engine
        self._is_batched = task.source.is_batched
        self._expected = expected
        self._interpreter = NodeInterpreter.of(task, self._workspace.root)
        self._task_files, self._required_files = _task_dependencies(task, self._workspace) if expected else ([], {})
        self._unchecked_task = task if isinstance(task, WorkspaceTask) else None
        self._sent_hashes: dict[str, str] = {}
        """By folder: the hash of the content that the node has been sent."""
        self.node_description: dict[str, Any] = {}
        """What `Node.open` returned. It is empty until the slot is ready."""

        stall_s = self._workspace.settings.rollout.stall_s
        self._actor = RemoteActor(cluster.ray, Node, stall_s, num_cpus=1, num_gpus=1 if engine.gpu_batch else 0)

    def is_ready(self, wait_s: float) -> bool:
        if not self.node_description and self._actor.has_started(wait_s):
            description = self._open_node()
            self._check_node(description)
            self.node_description = description
        return bool(self.node_description)

    def _open_node(self) -> dict[str, Any]:
        if not self._actor.call("has_interpreter", self._interpreter):
            if self._interpreter.environment:
                note(f"Installing the task's requirements on the node {self._actor.host}. This happens once.")
            self._actor.send_files(self._interpreter.files)
        description: dict[str, Any] = self._actor.call(
            "open",
            self._interpreter,
            self._engine.name,
            self._is_batched,
            self._required_files,
            self._workspace.settings.rollout.scenes,
            requested_backend(),
            wait_s=max(self._workspace.settings.rollout.stall_s, _OPEN_S),
        )
        return description

    def begin(self, shard: Shard, scene: str) -> None:
        self._send_once(folder="", sha256="", files=self._task_files)
        if self._unchecked_task:
            self._check_task(self._unchecked_task)
            self._unchecked_task = None
        for index in shard.needed_policies:
            policy = shard.policies[index]
            if not policy.spec.server:
                self._send_once(policy.spec.folder, policy.content_sha256, files_in(Path(policy.spec.folder)))
        self._actor.call("begin", shard.encode(), scene)

    def read(self, wait_s: float) -> list[bytes] | None:
        lines: list[bytes] | None = self._actor.call("read", wait_s)
        return lines

    def end_worker(self, grace_s: float) -> str:
        how_it_ended, log_tail = self._actor.call("end_worker", grace_s, wait_s=grace_s + PATIENCE_S)
        with self._workspace.log("rollout").open("ab") as log:
            log.write(f"From {self._actor.host}:\n".encode() + log_tail)
        return str(how_it_ended)

    def close(self, grace_s: float) -> None:
        self._actor.close(grace_s)

    def _check_node(self, description: dict[str, Any]) -> None:
        """Refuse a node that differs from the runtime, since its episodes would be stored as what they are not."""
        node = f"The node {self._actor.host} of the Ray cluster"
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
        node_rules = self._actor.call("task_rules", task.source)
        differing = [name for name, outline in node_rules.items() if outline not in local_outlines]
        if differing:
            files = short_list([name.removeprefix("outside/") for name in differing], 3)
            raise InputError(
                f"The node {self._actor.host} of the Ray cluster opens the task {task.name} with its own copy of "
                f"{files}, which differs from the workspace's."
            )

    def _send_once(self, folder: str, sha256: str, files: Iterable[Path]) -> None:
        """Send the files, unless the node already has this folder with this hash."""
        if self._sent_hashes.get(folder) == sha256:
            return
        self._actor.send_files(files)
        self._sent_hashes[folder] = sha256


@functools.cache
def _connect(address: str) -> Any:
    """Join the cluster, once for each process, and return the `ray` module."""
    try:
        import ray
    except ImportError as error:
        raise InputError("params.yaml: rollout.ray needs simgate's `ray` extra, which is not installed.") from error
    # Ray prints the cluster's errors on stdout, which is for a command's answer, and has no setting for that.
    ray._private.worker.print_to_stdstream = _note_ray_message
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


def _note_ray_message(message: Mapping[str, Any], ignore_prefix: bool) -> None:
    for line in message["lines"]:
        note(printable(f"Ray: {line:.200}"))


def _join(ray: Any, address: str) -> None:
    for attempt in range(1, _JOIN_ATTEMPTS + 1):
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            return
        except ConnectionAbortedError:
            if attempt == _JOIN_ATTEMPTS:
                raise
        ray.shutdown()


def _task_dependencies(task: Task, workspace: WorkspaceFolder) -> tuple[list[Path], dict[str, str]]:
    """Return the files of the task and the plug-ins that are sent to a node, and those that it must already have.

    The second are installed packages, and other files outside the workspace. They come as a hash for each path.
    """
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
