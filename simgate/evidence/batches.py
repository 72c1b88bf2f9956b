"""Check and restore the files of fleet/ and imported/ that decisions have used. The ledger has each one's hash."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from simgate.evidence.git_history import versions_in_git
from simgate.evidence.ledger import Ledger, open_ledger
from simgate.evidence.ledger_problems import make_problem
from simgate.evidence.statements import DecisionEvent
from simgate.evidence.store import LostEvidence, open_evidence_store
from simgate.gate.integrity import LedgerProblem
from simgate.system.hashing import hash_bytes, hash_if_exists
from simgate.system.terminal import note
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import safe_restore_path, write_atomic

_PROBLEM_KIND_BY_STEM = {"trials": "trial", "incidents": "incident", "episodes": "episode table"}


def check_batches(workspace: WorkspaceFolder, events: Iterable[DecisionEvent]) -> Iterator[LedgerProblem]:
    """Yield a problem for each file that these decisions recorded, and that is missing or altered."""
    for event in events:
        for path, recorded_sha256 in event.added.items():
            actual_sha256 = hash_if_exists(workspace.root / safe_restore_path(path))
            if actual_sha256 == recorded_sha256:
                continue
            kind = _PROBLEM_KIND_BY_STEM.get(Path(path).stem, "fleet")
            damage = "altered" if actual_sha256 else "removed"
            text = f"{path} has been {damage} since the decision {event.decision}."
            yield make_problem(kind, "batch_damaged", path, text, now=actual_sha256 or "")


def restore_batches(workspace: WorkspaceFolder, ledger: Ledger | None = None) -> list[str]:
    """Restore each recorded file that is missing or altered, from DVC or from git. Return the restored paths."""
    ledger = ledger or open_ledger(workspace)
    events = [record.event for record in ledger.trusted_records() if isinstance(record.event, DecisionEvent)]
    recorded_hashes = {path: sha256 for event in events for path, sha256 in event.added.items()}
    damaged_paths = dict.fromkeys(problem.subject for problem in check_batches(workspace, events))

    restored = []
    for path in damaged_paths:
        content = _read_intact_copy(workspace, ledger, path, recorded_hashes[path])
        if content is not None:
            write_atomic(workspace.root / safe_restore_path(path), content)
            note(f"Restored {path}, which a decision has used and which was missing or altered.")
            restored.append(path)
    return restored


def _read_intact_copy(workspace: WorkspaceFolder, ledger: Ledger, path: str, sha256: str) -> bytes | None:
    with suppress(LostEvidence), open_evidence_store(workspace, ledger) as store:
        return store.verified_path(sha256).read_bytes()
    for content in versions_in_git(workspace, path):
        if hash_bytes(content) == sha256:
            return content
    return None
