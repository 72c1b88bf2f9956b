"""Give up, by a file's name, on all of it that could not be read or attributed."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from simgate.fleet.records import Dismissal
from simgate.fleet.store import FleetStore
from simgate.fleet.summary import doubtful_trials
from simgate.policies.checkpoints import Checkpoint
from simgate.workspace.folder import WorkspaceFolder


def dismiss(
    workspace: WorkspaceFolder, files: Collection[str], checkpoints: Sequence[Checkpoint], by: str, reason: str
) -> list[Dismissal]:
    """`files` has names and hashes. A name covers the file's earlier versions too, and a file that is gone."""
    with workspace.lock("ingest"):
        store = FleetStore(workspace.fleet)
        signed = {"by": by, "at": datetime.now(UTC), "reason": reason}
        quarantined = store.quarantine().group_by("source", "source_sha256", maintain_order=True).len()
        open_items = [
            {"what": "rows", "source": source, "sha256": sha256, "rows": rows}
            for source, sha256, rows in quarantined.iter_rows()
            if source in files or sha256 in files
        ]
        open_items += [
            {"what": "unread", "source": unread.source, "sheet": unread.sheet, "sha256": unread.key, "rows": 0}
            for unread in store.still_unread()
            if unread.source in files or unread.sha256 in files
        ]
        open_items += [
            {"what": "trials", "source": trials.source, "sha256": trials.source_sha256, "rows": trials.trials}
            for trials in doubtful_trials(workspace, store, checkpoints)[0]
            if trials.source in files or trials.source_sha256 in files
        ]
        dismissals = [Dismissal.model_validate(item | signed) for item in open_items]
        store.dismissals += dismissals
        store.commit()
    return dismissals
