"""Choose the fingerprint that each served checkpoint is held to in a run. Once a decision has one, that one stays."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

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
    for checkpoint in checkpoints:
        if checkpoint.manifest.server:
            waiver = last_waiver_id(checkpoint.sha256, waivers)
            with suppress(PolicyError):
                served[checkpoint.task][checkpoint.sha256] = _fingerprint(workspace, checkpoint, decisions, waiver)
    return {task: runtime.model_copy(update={"served": served[task]}) for task, runtime in runtimes.items()}


def _fingerprint(
    workspace: WorkspaceFolder, checkpoint: Checkpoint, decisions: Sequence[Decision], waiver: str
) -> ModelFingerprint:
    """Return the first fingerprint since the waiver: that of a decision, else this machine's, else a new one."""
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
    return take_fingerprint(workspace, checkpoint, waiver)
