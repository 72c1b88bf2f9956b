"""Seats on a Ray cluster: one actor each, with a core, and with a GPU for Isaac Lab."""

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
from simgate.engines.opengl import asked_backend
from simgate.errors import InputError, SimgateError, describe
from simgate.system.code_hash import hash_all_code
from simgate.system.hashing import files_in, outline_of
from simgate.system.terminal import note
from simgate.system.text import some
from simgate.tasks.registry import Task, tasks_of
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workers.node import Node
from simgate.workers.slots import GRACE_S, WorkerSlotLost
from simgate.workers.worker import Shard
from simgate.workspace.folder import WorkspaceFolder

_PIECE_BYTES = 32 << 20
_CONNECT_S = 10.0
_PATIENCE_S = 20.0
_JOINS = 4
"""Ray's client server forks for each client, and that can crash unless the head has GRPC_ENABLE_FORK_SUPPORT=0."""


@functools.cache
def _connect(address: str) -> Any:
    try:
        import ray
    except ImportError as error:
        raise InputError("params.yaml: rollout.ray needs simgate's `ray` extra, which is not installed.") from error
    host, _, port = address.removeprefix("ray://").rpartition(":")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()  # Ray would try for minutes.
        join = functools.partial(ray.init, address, log_to_driver=False, logging_level=logging.ERROR)
        for _ in range(_JOINS - 1):
            with suppress(ConnectionAbortedError):
                join()
                break
            ray.shutdown()
        else:
            join()
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise SimgateError(
            f"The Ray cluster at {address} cannot be joined. SIMGATE_RAY=none runs on this machine. {describe(error)}"
        ) from error
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)
    return ray


class Cluster:
    def __init__(self, workspace: WorkspaceFolder) -> None:
        self.workspace, self.ray = workspace, _connect(workspace.cluster or "")

    def room(self, engine: Engine) -> int:
        """For how many workers, on the nodes that it has now."""
        return int(self.ray.cluster_resources().get("GPU" if engine.gpu_batch else "CPU", 0))

    def probe(self, engine: Engine, batched: bool) -> dict[str, Any]:
        """The engine's versions and device on one node. Each other node must then have the same."""
        seat, stall_s = None, self.workspace.settings.rollout.stall_s
        needs, started = "a GPU" if engine.gpu_batch else "a core", time.monotonic()
        try:
            if not (seat := RemoteWorkerSlot(self, engine, batched)).is_ready(min(_PATIENCE_S, stall_s)):
                note(f"Waiting for {needs} on the Ray cluster")
                if not seat.is_ready(max(stall_s - (time.monotonic() - started), 0.0)):
                    raise SimgateError(
                        f"An {engine.name} worker needs {needs}, and the Ray cluster had none free in {stall_s:g} s, "
                        "which is rollout.stall_s."
                    )
        except WorkerSlotLost as lost:
            raise SimgateError(f"No worker starts on the Ray cluster. Is simgate installed there? {lost}") from lost
        finally:
            if seat:
                seat.close(GRACE_S)
        return seat.found


class RemoteWorkerSlot:
    def __init__(
        self,
        cluster: Cluster,
        engine: Engine,
        batched: bool,
        task: Task | None = None,
        expected: Mapping[str, str] | None = None,
    ) -> None:
        """`expected` holds the versions and the `device` that the episodes are recorded under."""
        self._ray, self._workspace, self._expected = cluster.ray, cluster.workspace, expected
        self._task_files, stamps = _needs(task, self._workspace)
        actor = self._ray.remote(Node).options(
            num_cpus=1,
            num_gpus=1 if engine.gpu_batch else 0,
            max_concurrency=2,  # So that `close` gets in.
            scheduling_strategy="SPREAD",
        )
        self._unchecked = task if isinstance(task, WorkspaceTask) else None
        self._sent: dict[str, object] = {}
        self.found: dict[str, Any] = {}
        with self._losing():
            self._node = actor.remote(self._workspace.python, self._workspace.settings.rollout.scenes, asked_backend())
            self._described = self._node.describe.remote(engine.name, batched, stamps)

    @contextmanager
    def _losing(self) -> Iterator[None]:
        errors = self._ray.exceptions
        try:
            yield
        except errors.RayTaskError as error:
            raise SimgateError(f"On a node of the Ray cluster: {describe(error.cause)}") from error
        except (errors.RayError, ConnectionError) as error:
            raise WorkerSlotLost(describe(error)) from error

    def _call(self, method: str, *arguments: object, wait_s: float | None = None) -> Any:
        with self._losing():
            answer = getattr(self._node, method).remote(*arguments)
            return self._ray.get(answer, timeout=wait_s or self._workspace.settings.rollout.stall_s)

    def is_ready(self, wait_s: float) -> bool:
        with self._losing():
            if not self.found and self._ray.wait([self._described], timeout=wait_s)[0]:
                self.found = self._checked(self._ray.get(self._described))
        return bool(self.found)

    def _check_task(self, task: WorkspaceTask) -> None:
        ours = {*task.description.rules.values(), *map(outline_of, task.files.values())}
        if other := [name for name, outline in self._call("rules", task.source).items() if outline not in ours]:
            raise InputError(
                f"The node {self.found['host']} of the Ray cluster opens the task {task.name} with its own copy of "
                f"{some([name.removeprefix('outside/') for name in other], 3)}, which differs from the workspace's."
            )

    def _checked(self, found: dict[str, Any]) -> dict[str, Any]:
        """An episode from a node that differs would be stored as what it is not."""
        where = f"The node {found['host']} of the Ray cluster"
        if found["code"] != hash_all_code():
            raise InputError(f"{where} has another build of simgate. Install this one there.")
        if "error" in found:
            raise InputError(f"{where}: {found['error']}")
        if found["other"]:
            raise InputError(
                f"{where} lacks {some(found['other'], 3)}, as the task has it here. Use one image for all."
            )
        has = found["versions"] | {"device": found["device"]}
        for name, value in (self._expected or {}).items():
            if name != "simgate" and has.get(name) != value:
                raise InputError(f"{where} has {name} {has.get(name)}, and another has {value}. All must be alike.")
        return found

    def begin(self, shard: Shard, scene: str) -> None:
        self._send("", "", self._task_files)
        if self._unchecked:
            self._check_task(self._unchecked)
            self._unchecked = None
        for spec, content in (shard.policies[index] for index in shard.used):
            if not spec.server:
                self._send(spec.folder, content, files_in(Path(spec.folder)))
        self._call("begin", shard.encode(), scene)

    def _send(self, name: str, content: str, files: Iterable[Path]) -> None:
        for path in files if self._sent.get(name) != content else ():
            with path.open("rb") as file:
                for offset in range(0, path.stat().st_size or 1, _PIECE_BYTES):
                    self._call("receive", str(path), offset, file.read(_PIECE_BYTES))
        self._sent[name] = content

    def read(self, wait_s: float) -> list[bytes] | None:
        lines: list[bytes] | None = self._call("read", wait_s)
        return lines

    def end_worker(self, grace_s: float) -> str:
        how, said = self._call("end_worker", grace_s, wait_s=grace_s + _PATIENCE_S)
        with self._workspace.log("rollout").open("ab") as log:
            log.write(f"From {self.found['host']}:\n".encode() + said)
        return str(how)

    def close(self, grace_s: float) -> None:
        with suppress(WorkerSlotLost, SimgateError), self._losing():
            if self._ray.wait([self._described], timeout=0)[0]:
                self._call("close", grace_s, wait_s=grace_s + _PATIENCE_S)
        with suppress(WorkerSlotLost), self._losing():
            self._ray.kill(self._node)


def _needs(task: Task | None, workspace: WorkspaceFolder) -> tuple[list[Path], dict[str, str]]:
    """Return the task's and the plug-ins' files that travel, and by path the hashes of those that a node must have."""
    if not task:
        return [], {}
    files = {task.path, *task.files.values()} if isinstance(task, WorkspaceTask) else set()
    files.update(files_in(workspace.plugins) if workspace.plugins.is_dir() else ())
    named = {os.path.normpath(path) for path in files}
    depended_on = dict(task.description.stamps)
    for plugin in tasks_of(workspace).plugins.described:
        depended_on |= plugin.stamps
    stamps = {}
    for path, sha256 in depended_on.items():
        if os.path.normpath(path) in named or (Path(path).is_relative_to(workspace.root) and "-packages/" not in path):
            files.add(Path(path))
        else:
            stamps[path] = sha256
    return sorted(files), stamps
