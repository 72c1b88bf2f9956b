"""Choose the fingerprint that each served checkpoint is held to in a run. Once a decision has one, that one stays."""

from collections.abc import Mapping, Sequence

from simgate.gate.checks.served import last_waiver_id
from simgate.gate.decision import Decision
from simgate.gate.waivers import Waivers
from simgate.policies.base import PolicyError
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.policies.servers.fingerprint import ModelFingerprint
from simgate.rollout.runtime import Runtime
from simgate.rollout.served_model import fingerprint_path, saved_fingerprint, take_fingerprint
from simgate.workspace.folder import WorkspaceFolder


def with_served_models(
    workspace: WorkspaceFolder,
    runtimes: Mapping[str, Runtime],
    lineups: Lineups,
    decisions: Sequence[Decision],
    waivers: Waivers,
) -> dict[str, Runtime]:
    """Add to each task's runtime the fingerprints of its served checkpoints. `decisions` are the earlier ones.

    A checkpoint that has none, and whose server gives none, is left out.
    """
    checkpoints = [checkpoint for lineup in lineups.tasks for checkpoint in lineup.distinct()]
    checkpoints.sort(key=lambda checkpoint: checkpoint.sha256)  # Each checkpoint's server then starts only once.
    served: dict[str, dict[str, ModelFingerprint]] = {task: {} for task in runtimes}
    silent = set()  # Each try of a server that does not answer may take its whole timeout.
    for checkpoint in checkpoints:
        if not checkpoint.manifest.server:
            continue
        waiver = last_waiver_id(checkpoint.sha256, waivers)
        fingerprint = _known_fingerprint(workspace, checkpoint, decisions, waiver)
        if not fingerprint and checkpoint.sha256 not in silent:
            try:
                fingerprint = take_fingerprint(workspace, checkpoint, waiver)
            except PolicyError:
                silent.add(checkpoint.sha256)
        if fingerprint:
            served[checkpoint.task][checkpoint.sha256] = fingerprint
    return {task: runtime.model_copy(update={"served": served[task]}) for task, runtime in runtimes.items()}


def _known_fingerprint(
    workspace: WorkspaceFolder, checkpoint: Checkpoint, decisions: Sequence[Decision], waiver: str
) -> ModelFingerprint | None:
    """Return the first fingerprint since the waiver: a decision's, or else this machine's. Save no other."""
    runtimes = [decision.runtimes[checkpoint.task] for decision in decisions if checkpoint.task in decision.runtimes]
    known = [runtime.served.get(checkpoint.sha256) for runtime in runtimes]
    saved = saved_fingerprint(workspace, checkpoint)
    path = fingerprint_path(workspace, checkpoint)
    for fingerprint in (*known, saved):
        if fingerprint and fingerprint.waiver == waiver and not fingerprint.is_refusal:
            if fingerprint != saved:
                fingerprint.write(path)
            return fingerprint
    path.unlink(missing_ok=True)
    return None
