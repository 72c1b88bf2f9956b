"""The runner's handle on one of simgate's actors on a Ray node."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from simgate.errors import InputError, SimgateError, describe_error
from simgate.system.code_hash import hash_all_code
from simgate.workers.node_folder import NodeFolder
from simgate.workers.slots import WorkerSlotLost

PATIENCE_S = 20.0
"""How long the cluster may take to answer before that is unusual."""
_CHUNK_BYTES = 32 << 20


class RemoteActor:
    """An actor that Ray has been asked for. Any method raises `WorkerSlotLost` once its node is gone."""

    def __init__(self, ray: Any, actor_class: type[NodeFolder], timeout_s: float, **resources: object) -> None:
        """Ask for the actor, with Ray's options for its `resources`. A call may take `timeout_s` by default."""
        self._ray = ray
        self._timeout_s = timeout_s
        self.host = ""
        """The name of its node. It is empty until the actor has started."""
        # Two calls may run at once, so that `close` gets through while another is running.
        options = {"max_concurrency": 2, "scheduling_strategy": "SPREAD", **resources}
        with translating_ray_errors(ray):
            self._actor = ray.remote(actor_class).options(**options).remote()
            self._pending_identity = self._actor.identify.remote()

    def has_started(self, wait_s: float) -> bool:
        """Wait up to `wait_s` for the actor to get a node. Refuse a node that has another build of simgate."""
        if self.host:
            return True
        with translating_ray_errors(self._ray):
            ready, _ = self._ray.wait([self._pending_identity], timeout=wait_s)
            if not ready:
                return False
            host, code_sha256 = self._ray.get(self._pending_identity)
        if code_sha256 != hash_all_code():
            raise InputError(
                f"The node {host} of the Ray cluster has another build of simgate. Install this one there."
            )
        self.host = host
        return True

    def call(self, method: str, *arguments: object, wait_s: float | None = None) -> Any:
        """Call a method of the actor, and wait for its answer."""
        with translating_ray_errors(self._ray):
            answer = getattr(self._actor, method).remote(*arguments)
            return self._ray.get(answer, timeout=wait_s or self._timeout_s)

    def send_files(self, files: Iterable[Path]) -> None:
        """Copy files into the actor's folder."""
        for path in files:
            with path.open("rb") as file:
                size = path.stat().st_size or 1  # An empty file needs a chunk too.
                for offset in range(0, size, _CHUNK_BYTES):
                    self.call("receive", str(path), offset, file.read(_CHUNK_BYTES), os.access(path, os.X_OK))

    def close(self, grace_s: float) -> None:
        """Have the actor end its processes and delete its files, and then kill it."""
        with suppress(WorkerSlotLost, SimgateError), translating_ray_errors(self._ray):
            has_node, _ = self._ray.wait([self._pending_identity], timeout=0)
            if has_node:
                self.call("close", grace_s, wait_s=grace_s + PATIENCE_S)
        with suppress(WorkerSlotLost), translating_ray_errors(self._ray):
            self._ray.kill(self._actor)


@contextmanager
def translating_ray_errors(ray: Any) -> Iterator[None]:
    """Report what our code raised on a node as a `SimgateError`, and any other error of Ray's as a lost slot."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise SimgateError(f"On a node of the Ray cluster: {describe_error(error.cause)}") from error
    except (ray.exceptions.RayError, ConnectionError) as error:
        raise WorkerSlotLost(describe_error(error)) from error
