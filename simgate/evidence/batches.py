"""The files of fleet/ and imported/ that decisions have used. The ledger has each one's hash."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from simgate.evidence.flaws import flaw
from simgate.evidence.history import versions_in_git
from simgate.evidence.ledger import Ledger, open_ledger
from simgate.evidence.statements import DecisionEvent
from simgate.evidence.store import LostEvidence, open_vault
from simgate.gate.integrity import LedgerProblem
from simgate.system.hashing import hash_bytes, hash_if_there
from simgate.system.terminal import note
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import inside, write_atomic

_KINDS = {"trials": "trial", "incidents": "incident", "episodes": "episode table"}


def check_batches(workspace: WorkspaceFolder, events: Iterable[DecisionEvent]) -> Iterator[LedgerProblem]:
    for event in events:
        for path, sha256 in event.added.items():
            now = hash_if_there(workspace.root / inside(path))
            if now != sha256:
                text = f"{path} has been {'altered' if now else 'removed'} since the decision {event.decision}."
                yield flaw(_KINDS.get(Path(path).stem, "fleet"), "batch_damaged", path, text, now=now or "")


def restore_batches(workspace: WorkspaceFolder, ledger: Ledger | None = None) -> list[str]:
    """Put back each such file that is missing or altered, from DVC or from git. Return their paths."""
    ledger = ledger or open_ledger(workspace)
    events = [signed.event for signed in ledger.believed() if isinstance(signed.event, DecisionEvent)]
    recorded = {path: sha256 for event in events for path, sha256 in event.added.items()}
    restored = []
    for path in dict.fromkeys(problem.subject for problem in check_batches(workspace, events)):
        content = _good_copy(workspace, ledger, path, recorded[path])
        if content is not None:
            write_atomic(workspace.root / inside(path), content)
            note(f"Restored {path}, which a decision has used and which was missing or altered.")
            restored.append(path)
    return restored


def _good_copy(workspace: WorkspaceFolder, ledger: Ledger, path: str, sha256: str) -> bytes | None:
    with suppress(LostEvidence), open_vault(workspace, ledger) as vault:
        return vault.file(sha256).read_bytes()
    return next((content for content in versions_in_git(workspace, path) if hash_bytes(content) == sha256), None)
