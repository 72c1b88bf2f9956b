"""Start a checkpoint's servers where its workers run, and send the fixed requests from there."""

from collections.abc import Sequence
from functools import partial

from simgate.policies.base import PolicyError, PolicySpec
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.content import hash_content
from simgate.policies.manifest import URL_SCHEMES
from simgate.policies.servers.fixed_requests import FixedRequests, ReplicaAnswers, ask_replicas
from simgate.policies.servers.hosting import HOSTED_SERVERS, ServerProcess, StartReplica
from simgate.workers.cluster import Cluster
from simgate.workers.pool import end_shared_workers
from simgate.workers.remote_server import RemoteServer
from simgate.workspace.folder import WorkspaceFolder


def server_addresses(checkpoint: Checkpoint, workspace: WorkspaceFolder) -> Sequence[str]:
    """Return the address of each of the checkpoint's replicas. Any that simgate runs, and that are not up, are started.

    Raise `PolicyError` if one does not start.
    """
    server = checkpoint.manifest.server
    if not server or not server.command:
        return server.address if server else ()
    folder = workspace.root / checkpoint.folder
    is_up = HOSTED_SERVERS.is_up(checkpoint.sha256)
    if not is_up and hash_content(folder) != checkpoint.content_sha256:
        raise PolicyError(f"the files in {folder} changed after they were hashed")

    log = workspace.log(f"server-{checkpoint.name}")
    start: StartReplica = partial(ServerProcess, server, folder, log)
    if workspace.cluster:
        start = partial(_start_on_cluster, checkpoint, workspace)
    max_checkpoints = workspace.settings.rollout.servers
    endpoints = HOSTED_SERVERS.ensure_running(checkpoint.sha256, server, start, max_checkpoints, workspace.cluster)
    scheme = URL_SCHEMES[checkpoint.manifest.kind][0]
    return [f"{scheme}://{endpoint}" for endpoint in endpoints]


def _start_on_cluster(checkpoint: Checkpoint, workspace: WorkspaceFolder, replica: int) -> RemoteServer:
    server = checkpoint.manifest.server
    if server and server.ray_resources:
        end_shared_workers()  # Idle workers would hold the cores and GPUs that the server waits for.
    return RemoteServer(Cluster(workspace), checkpoint, replica)


def send_fixed_requests(workspace: WorkspaceFolder, spec: PolicySpec, requests: FixedRequests) -> list[ReplicaAnswers]:
    """Ask each replica. With a cluster a node asks, since only the nodes need to reach the server or have its token."""
    if workspace.cluster:
        return Cluster(workspace).call(ask_replicas, spec, requests)
    return ask_replicas(spec, requests)
