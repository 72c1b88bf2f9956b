"""Bring DVC's remote, the ledger's bucket and MLflow up to date with the ledger.

One that cannot be reached gives a warning, and catches up at the next run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from simgate.errors import SimgateError
from simgate.evidence import signing
from simgate.evidence.aliases import Aliases
from simgate.evidence.indexing import MlflowIndex, indexed_records
from simgate.evidence.ledger import Ledger, describe_record
from simgate.evidence.store import EvidenceStore
from simgate.evidence.tracking import MlflowTracking
from simgate.system.text import count, short_list
from simgate.workspace.folder import WorkspaceFolder


@dataclass
class PublishResult:
    """What was published, and what went wrong."""

    files_pushed: int = 0
    """The number of files sent to DVC's remote."""
    records_uploaded: int = 0
    """The number of records sent to the bucket."""
    records_indexed: int = 0
    """The number of records added to MLflow."""
    run_ids: dict[str, str] = field(default_factory=dict)
    """The MLflow run ids of the newest records, by the record's hash."""
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """The error message of each destination that failed."""

    @property
    def messages(self) -> list[str]:
        """All the messages to show to the user."""
        messages = self.warnings + self.failures
        if self.failures:
            messages.append("The record is kept. The next run catches up, and so does `simgate audit sync`.")
        return messages


def publish(workspace: WorkspaceFolder, ledger: Ledger, store: EvidenceStore, repair: bool = False) -> PublishResult:
    """Send each destination what it lacks. A failure of one does not stop the others.

    With `repair`, MLflow gets every record that it lacks, and changes that were made there are undone.
    """
    result = PublishResult()
    store.write_dvc_file()
    has_bucket = bool(workspace.settings.ledger.bucket)

    with _collect_failure(result):
        _push_to_remote(store, result)
    if has_bucket:
        with _collect_failure(result):
            _copy_to_bucket(workspace, ledger, result)
    with _collect_failure(result):
        _index_in_mlflow(workspace, ledger, store, repair, result)

    result.warnings += _ledger_warnings(ledger)
    return result


@contextmanager
def _collect_failure(result: PublishResult) -> Iterator[None]:
    try:
        yield
    except SimgateError as error:
        result.failures.append(str(error))


def _push_to_remote(store: EvidenceStore, result: PublishResult) -> None:
    result.files_pushed, lost = store.push()
    if not lost:
        return
    files = count(len(lost), "file")
    paths = short_list([file.path for file in lost], 3)
    hint = "" if store.remote else " A clone has them only through a DVC remote."
    result.warnings.append(
        f"No good copy is left of {files} that earlier decisions used ({paths}). "
        f"`simgate audit verify` names them.{hint}"
    )


def _copy_to_bucket(workspace: WorkspaceFolder, ledger: Ledger, result: PublishResult) -> None:
    from simgate.evidence.bucket import LedgerBucket

    bucket = LedgerBucket(workspace.settings.ledger)
    in_bucket = bucket.list_versions()
    for record in ledger.trusted_records():
        if record.name not in in_bucket:
            bucket.add(record)
            result.records_uploaded += 1

    only_in_bucket = in_bucket.keys() - ledger.file_names
    if only_in_bucket:
        newest = describe_record(max(only_in_bucket))
        result.warnings.append(f"{newest} is in {bucket.address} and not here. Pull it with git.")


def _index_in_mlflow(
    workspace: WorkspaceFolder, ledger: Ledger, store: EvidenceStore, repair: bool, result: PublishResult
) -> None:
    tracking = MlflowTracking(workspace)
    records = indexed_records(ledger)
    newest_sha256 = records[-1].sha256 if records else None
    if newest_sha256 and not repair:
        run_id = tracking.cached_run_id(newest_sha256)
        if run_id:
            result.run_ids = {newest_sha256: run_id}
            return

    with tracking.client() as client:
        index = MlflowIndex(workspace, ledger, store, tracking, client)
        try:
            index.catch_up(repair)
        finally:  # Report the progress even if MLflow fails part of the way.
            result.records_indexed = index.added_count
            result.run_ids = index.run_ids
            result.warnings += index.warnings
    if newest_sha256 and newest_sha256 in index.run_ids and not index.warnings:
        tracking.cache_run_id(newest_sha256, index.run_ids[newest_sha256])


def _ledger_warnings(ledger: Ledger) -> Iterator[str]:
    """Yield warnings about keys that nobody has vouched for, and about a checkpoint in production that got a `hold`."""
    yield from ledger.untrusted_key_warnings()
    for approval in Aliases(ledger.trusted_records()).held_in_production():
        yield (
            f"{approval.candidate} is in production, and has been held since it was approved. To withdraw it, run "
            f"`simgate approve {approval.decision} --revoke --reason ...`."
        )

    local_key = signing.local_public_key()
    signers = {record.signer for record in ledger.records}
    unvouched_signers = signers - ledger.vouched_by(ledger.founding_keys)
    if local_key in unvouched_signers:
        yield (
            "Nobody has vouched for this machine's key, so others will not trust its records. "
            f"On a machine that is trusted, run `simgate audit trust {signing.key_id(local_key)} --reason ...`."
        )
