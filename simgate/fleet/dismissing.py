"""Dismiss the parts of a file that could not be read or attributed, so that they no longer block `ship`."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import partial

from simgate.fleet.records import Dismissal
from simgate.fleet.store import FleetStore
from simgate.fleet.summary import find_doubtful_trials
from simgate.policies.checkpoints import Checkpoint
from simgate.workspace.folder import WorkspaceFolder


def dismiss(
    workspace: WorkspaceFolder, files: Collection[str], checkpoints: Sequence[Checkpoint], by: str, reason: str
) -> list[Dismissal]:
    """Record and return a dismissal of these files' quarantined rows, unread parts and unattributed trials.

    `files` has names and hashes. A name also covers the file's earlier versions, and a file that has been deleted.
    """
    with workspace.lock("ingest"):
        store = FleetStore(workspace.fleet)
        signed = partial(Dismissal, by=by, at=datetime.now(UTC), reason=reason)
        dismissals = []

        quarantined = store.quarantine().group_by("source", "source_sha256", maintain_order=True).len()
        for source, sha256, rows in quarantined.iter_rows():
            if source in files or sha256 in files:
                dismissals.append(signed(what="rows", source=source, sha256=sha256, rows=rows))

        for unread in store.still_unread():
            if unread.source in files or unread.sha256 in files:
                dismissals.append(
                    signed(what="unread", source=unread.source, sheet=unread.sheet, sha256=unread.key, rows=0)
                )

        unattributed, _ = find_doubtful_trials(workspace, store, checkpoints)
        for trials in unattributed:
            if trials.source in files or trials.source_sha256 in files:
                dismissals.append(
                    signed(what="trials", source=trials.source, sha256=trials.source_sha256, rows=trials.trials)
                )

        store.dismissals += dismissals
        store.commit()
    return dismissals
