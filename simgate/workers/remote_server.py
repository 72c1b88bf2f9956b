"""A replica of a policy server on a node of a Ray cluster: the actor that runs its command, and the runner's end."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from simgate.errors import SimgateError
from simgate.policies.base import PolicyError
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.content import hash_content
from simgate.policies.manifest import ManifestServer
from simgate.policies.servers.hosting import STOP_TIMEOUT_S, ServerProcess, open_server_log
from simgate.system.hashing import files_in
from simgate.system.terminal import note
from simgate.workers.cluster import Cluster
from simgate.workers.node_folder import NodeFolder
from simgate.workers.remote_actor import PATIENCE_S, RemoteActor
from simgate.workers.slots import WorkerSlotLost

_LOG_INTERVAL_S = 2.0


class ServerNode(NodeFolder):
    """A Ray actor around a `ServerProcess`. The server inherits the GPUs that Ray has given the actor."""

    def __init__(self) -> None:
        super().__init__()
        self._process: ServerProcess | None = None
        self._sent_log_bytes = 0

    def start(self, server: ManifestServer, folder: str, content_sha256: str, replica: int, log_name: str) -> str:
        """Run the command in the copy of `folder`. Return why it does not start, or else an empty string."""
        import ray

        local_folder = Path(self._local_path(folder))
        if hash_content(local_folder) != content_sha256:
            return f"the files in {folder} changed after they were hashed"
        host = ray.util.get_node_ip_address()
        try:
            self._process = ServerProcess(server, local_folder, self._logs / log_name, replica, host)
        except PolicyError as error:
            return str(error)
        return ""

    def wait_until_listening(self, wait_s: float) -> tuple[str, str]:
        """Return the server's HOST:PORT once it listens there, or else why it does not."""
        assert self._process
        try:
            return self._process.wait_until_listening(time.monotonic() + wait_s), ""
        except PolicyError as error:
            return "", str(error)

    def is_alive(self) -> bool:
        """Return whether the command is running."""
        return bool(self._process and self._process.is_alive)

    def new_output(self) -> str:
        """Return the whole lines that the server has written since the last call."""
        for log in self._logs.iterdir():
            with log.open("rb") as file:
                file.seek(self._sent_log_bytes)
                lines, newline, _ = file.read().rpartition(b"\n")
            self._sent_log_bytes += len(lines + newline)
            return (lines + newline).decode(errors="replace")
        return ""

    def stop(self) -> None:
        """Stop the server, and leave its output to be fetched."""
        if self._process:
            self._process.stop()
        self._process = None

    def close(self, grace_s: float) -> None:
        """Stop the server, and delete its files."""
        self.stop()
        self._remove_folder()


class RemoteServer:
    """A `Replica` on whichever node has the resources that the manifest asks for. Its output comes to the runner."""

    def __init__(self, cluster: Cluster, checkpoint: Checkpoint, replica: int) -> None:
        """Wait for a node, send it the checkpoint, and start the command. Raise `PolicyError` if any of that fails."""
        server = checkpoint.manifest.server
        assert server
        workspace = cluster.workspace
        self._log = workspace.log(f"server-{checkpoint.name}")
        self._replica = replica
        self._log_lock = threading.Lock()
        self._is_stopped = threading.Event()

        custom_resources = dict(server.ray_resources)
        with _losses_as_policy_errors():
            self._actor = RemoteActor(
                cluster.ray,
                ServerNode,
                workspace.settings.rollout.stall_s,
                num_cpus=custom_resources.pop("CPU", 0),
                num_gpus=custom_resources.pop("GPU", 0),
                resources=custom_resources,
            )
        try:
            with _losses_as_policy_errors():
                self._wait_for_node(server)
                folder = workspace.root / checkpoint.folder
                self._actor.send_files(files_in(folder))
                arguments = (server, str(folder), checkpoint.content_sha256, replica, self._log.name)
                self._raise_if(self._actor.call("start", *arguments))
        except BaseException:
            self._actor.close(STOP_TIMEOUT_S)
            raise
        threading.Thread(target=self._follow_output, daemon=True).start()

    def _wait_for_node(self, server: ManifestServer) -> None:
        needs = ", ".join(f"{amount:g} {name}" for name, amount in server.ray_resources.items()) or "a node"
        patience_s = min(PATIENCE_S, server.start_timeout_s)
        if self._actor.has_started(patience_s):
            return
        note(f"Waiting for {needs} on the Ray cluster, for a policy server")
        if not self._actor.has_started(server.start_timeout_s - patience_s):
            raise PolicyError(
                f"each replica of its server needs {needs}, and the Ray cluster had that free for only "
                f"{self._replica} of {server.replicas} in {server.start_timeout_s:g} s, which is server.start_timeout_s"
            )

    @property
    def is_alive(self) -> bool:
        try:
            return bool(self._actor.call("is_alive"))
        except WorkerSlotLost:
            return False

    def wait_until_listening(self, deadline: float) -> str:
        wait_s = max(deadline - time.monotonic(), 0.0)
        with _losses_as_policy_errors():
            endpoint, problem = self._actor.call("wait_until_listening", wait_s, wait_s=wait_s + PATIENCE_S)
        self._raise_if(problem)
        return str(endpoint)

    def stop(self) -> None:
        self._is_stopped.set()
        with suppress(WorkerSlotLost, SimgateError):
            self._actor.call("stop", wait_s=STOP_TIMEOUT_S + PATIENCE_S)
            self._fetch_output()
        self._actor.close(STOP_TIMEOUT_S)

    def _raise_if(self, problem: str) -> None:
        if problem:
            raise PolicyError(f"on the node {self._actor.host}, {problem}")

    def _follow_output(self) -> None:
        """Fetch the output as it comes, since a node that is lost takes its log along."""
        with suppress(WorkerSlotLost, SimgateError):
            while not self._is_stopped.wait(_LOG_INTERVAL_S):
                self._fetch_output()

    def _fetch_output(self) -> None:
        with self._log_lock:
            output = self._actor.call("new_output", wait_s=PATIENCE_S)
            with open_server_log(self._log) as log:
                log.writelines(f"[{self._replica} on {self._actor.host}] {line}\n" for line in output.splitlines())


@contextmanager
def _losses_as_policy_errors() -> Iterator[None]:
    """Turn a lost node into the error of a server that does not start, whose episodes are tried again."""
    try:
        yield
    except WorkerSlotLost as lost:
        raise PolicyError(f"the node of its server was lost: {lost}") from lost
