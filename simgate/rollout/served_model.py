"""Tie a served checkpoint to the model that first answered for it, and run its episodes on no other.

A checkpoint's hash says nothing of the weights that a server has loaded, and its real trials bind to that hash. So a
server that stops matching the fingerprint is at fault, and what it runs is an error.
"""

import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from simgate.policies.base import PolicyError, ServerLost
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.servers.fingerprint import ModelFingerprint
from simgate.policies.servers.fixed_requests import FixedRequests, ReplicaAnswers
from simgate.rollout.loop.episodes import EpisodeResult
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.runtime import Runtime
from simgate.rollout.serving import send_fixed_requests, server_addresses
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder

_LEAST_INTERVAL_S = 5.0
_INTERVAL_IN_CHECKS = 20
"""While episodes run, the time between two checks is this many times what the last one took."""


class OtherModel(PolicyError):
    """A server does not answer as the checkpoint's fingerprint says, or its replicas differ."""

    def __init__(self, finding: str, remedy: str = "Serve one model on all of them") -> None:
        super().__init__(f"{finding}. {remedy}")
        self.finding = finding


def fingerprint_path(workspace: WorkspaceFolder, checkpoint: Checkpoint) -> Path:
    """Return the file in which this machine keeps the checkpoint's fingerprint on its selected task."""
    return workspace.state / "served" / checkpoint.sha256[:16] / f"{checkpoint.task}.json"


def saved_fingerprint(workspace: WorkspaceFolder, checkpoint: Checkpoint) -> ModelFingerprint | None:
    """Return the fingerprint that this machine has of the checkpoint, if any."""
    path = fingerprint_path(workspace, checkpoint)
    return ModelFingerprint.read(path) if path.is_file() else None


def with_fingerprints(workspace: WorkspaceFolder, runtime: Runtime, checkpoints: Iterable[Checkpoint]) -> Runtime:
    """Add the fingerprints of the served checkpoints to a runtime, taking any that is not saved yet.

    One that cannot be taken is left out. Its episodes then say why.
    """
    served = dict(runtime.served)
    for sha256, checkpoint in {checkpoint.sha256: checkpoint for checkpoint in checkpoints}.items():
        if checkpoint.manifest.server and sha256 not in served:
            with suppress(PolicyError):
                served[sha256] = saved_fingerprint(workspace, checkpoint) or take_fingerprint(workspace, checkpoint)
    return runtime.model_copy(update={"served": served})


def take_fingerprint(workspace: WorkspaceFolder, checkpoint: Checkpoint, waiver: str = "") -> ModelFingerprint:
    """Ask the checkpoint's server, and save its answers. Raise `PolicyError` unless its replicas answer alike."""
    spec = checkpoint.policy_spec(workspace, server_addresses(checkpoint, workspace))
    shapes = {name: (width,) for name, width in spec.observations.items()} | dict(spec.images)
    requests = FixedRequests(shapes, tasks_of(workspace)[checkpoint.task].spec.wordings or (checkpoint.task,))
    first, *others = _answering(send_fixed_requests(workspace, spec, requests))
    fingerprint = ModelFingerprint.of(requests, first, waiver)
    differing = _differing(fingerprint, others)
    if differing:
        raise OtherModel(f"its replicas {first.address} and {differing.address} answer as different models")
    # A server that refuses everything is more likely set up wrongly than known by that, so it is asked again next time.
    if not fingerprint.is_refusal:
        fingerprint.write(fingerprint_path(workspace, checkpoint))
    return fingerprint


def _answering(replicas: Sequence[ReplicaAnswers]) -> list[ReplicaAnswers]:
    answering = [replica for replica in replicas if replica.answers is not None]
    if not answering:
        raise ServerLost(replicas[0].error)
    return answering


def _differing(fingerprint: ModelFingerprint, replicas: Iterable[ReplicaAnswers]) -> ReplicaAnswers | None:
    for replica in replicas:
        if replica.answers is not None and not fingerprint.matches(replica.answers):
            return replica
    return None


class ServedModel:
    """The replicas of a checkpoint's server that have been seen to match its fingerprint.

    Making one starts and checks them. It raises `OtherModel` if any differs, and `PolicyError` if none can be asked.
    """

    def __init__(self, workspace: WorkspaceFolder, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self._workspace = workspace
        self._checkpoint = checkpoint
        self.fingerprint = (
            runtime.served.get(checkpoint.sha256)
            or saved_fingerprint(workspace, checkpoint)
            or take_fingerprint(workspace, checkpoint)
        )
        self.addresses = server_addresses(checkpoint, workspace)
        self.addresses = [replica.address for replica in _answering(self._ask())]
        self._lost_addresses: set[str] = set()

    @property
    def is_due(self) -> bool:
        """Whether it is time to check again, if episodes are running."""
        return time.monotonic() >= self._next_check

    def confirm(self) -> None:
        """Check that the episodes since the last check ran on this model. Raise `PolicyError` if that is not shown.

        A replica that has stopped answering cannot show it. One that simgate started needs no showing, since that
        process has been checked and no other has taken its place.
        """
        lost = {replica.address: replica.error for replica in self._ask() if replica.answers is None}
        newly_lost = sorted(lost.keys() - self._lost_addresses)
        self._lost_addresses = set(lost)
        if newly_lost and self._checkpoint.manifest.unverified:
            raise ServerLost(f"a replica was lost before its model could be confirmed: {lost[newly_lost[0]]}")

    def _ask(self) -> list[ReplicaAnswers]:
        started = time.monotonic()
        spec = self._checkpoint.policy_spec(self._workspace, self.addresses)
        replicas = send_fixed_requests(self._workspace, spec, self.fingerprint.requests)
        now = time.monotonic()
        self._next_check = now + max(_LEAST_INTERVAL_S, _INTERVAL_IN_CHECKS * (now - started))

        differing = _differing(self.fingerprint, replicas)
        if differing:
            # The port of a server that simgate starts changes, and a decision must not change with it.
            server = f"the server at {differing.address}" if self._checkpoint.manifest.unverified else "its server"
            refusal = f", and refuses a request: {differing.error.partition(': ')[2]}" if differing.error else ""
            folder = self._workspace.label(fingerprint_path(self._workspace, self._checkpoint).parent)
            raise OtherModel(
                f"{server} answers as another model than the fingerprint {self.fingerprint.id}{refusal}",
                f"Serve the first model again. If that one was a mistake, and no decision has it, delete {folder}",
            )
        return replicas


def has_other_model(workspace: WorkspaceFolder, checkpoint: Checkpoint, runtime: Runtime) -> bool:
    """Return whether the checkpoint's server answers as another model. One that cannot be asked does not.

    A server that simgate starts is slow to load, so it is not started again for this once it has been seen to match.
    """
    matched = workspace.remembered(_no_checkpoints)
    if checkpoint.sha256 in matched and not checkpoint.manifest.unverified:
        return False
    try:
        ServedModel(workspace, checkpoint, runtime)
    except PolicyError as error:
        return isinstance(error, OtherModel)
    matched.add(checkpoint.sha256)
    return False


def _no_checkpoints(_workspace: WorkspaceFolder) -> set[str]:
    return set()


def confirmed_results(
    results: Generator[EpisodeResult, None, None], episode_ids: Iterable[int], models: Sequence[ServedModel]
) -> Iterator[EpisodeResult]:
    """Hold each result back until a later check has confirmed the models, so that nothing else is ever stored.

    Once a model is found to have changed, the workers are stopped, and all the remaining episodes are errors.
    """
    remaining_ids = set(episode_ids)
    held: list[EpisodeResult] = []
    with closing(results):
        for result in results:
            held.append(result)
            if len(held) < len(remaining_ids) and not any(model.is_due for model in models):
                continue
            try:
                for model in models:
                    model.confirm()
            except OtherModel as change:
                error = EpisodeError(f"the model changed while the episodes ran: {change}")
                yield from ((episode_id, error) for episode_id in sorted(remaining_ids))
                return
            except ServerLost as loss:
                held = [(episode_id, EpisodeError(str(loss))) for episode_id, _ in held]
            remaining_ids.difference_update(episode_id for episode_id, _ in held)
            yield from held
            held = []
