"""Bring DVC's remote, the bucket and MLflow up to the ledger. One that is away is left for next time."""

from collections.abc import Callable
from dataclasses import dataclass, field

from simgate.errors import SimgateError
from simgate.evidence import signing
from simgate.evidence.aliases import Aliases
from simgate.evidence.indexing import MlflowIndex, indexed_records
from simgate.evidence.ledger import Ledger, describe_record
from simgate.evidence.store import EvidenceStore
from simgate.evidence.tracking import MlflowTracking
from simgate.system.text import count, some
from simgate.workspace.folder import WorkspaceFolder


@dataclass
class PublishResult:
    files: int = 0
    """Sent to DVC's remote."""
    records: int = 0
    """Sent to the bucket."""
    indexed: int = 0
    runs: dict[str, str] = field(default_factory=dict)
    """By a record's hash: its run in MLflow, for the newest."""
    warnings: list[str] = field(default_factory=list)
    behind: list[str] = field(default_factory=list)
    """What failed."""

    @property
    def remarks(self) -> list[str]:
        later = "The record is kept. The next run catches up, and so does `simgate audit sync`."
        return [*self.warnings, *self.behind, *[later] * bool(self.behind)]


def publish(workspace: WorkspaceFolder, ledger: Ledger, vault: EvidenceStore, repair: bool = False) -> PublishResult:
    """With `repair`, MLflow gets every record that it lacks, and what was changed there is put back."""
    done = PublishResult()
    vault.pin()

    def to_remote() -> None:
        done.files, lost = vault.push()
        if lost:
            hint = "" if vault.remote else " A clone has them only through a DVC remote."
            done.warnings.append(
                f"No good copy is left of {count(len(lost), 'file')} that earlier decisions used "
                f"({some([one.path for one in lost], 3)}). `simgate audit verify` names them.{hint}"
            )

    def to_bucket() -> None:
        from simgate.evidence.bucket import LedgerBucket

        bucket = LedgerBucket(workspace.settings.ledger)
        there = bucket.listing()
        for signed in (one for one in ledger.believed() if one.name not in there):
            bucket.add(signed)
            done.records += 1
        if absent := sorted(there.keys() - ledger.names):
            done.warnings.append(
                f"{describe_record(absent[-1])} is in {bucket.address} and not here. Pull it with git."
            )

    def to_mlflow() -> None:
        tracking, newest = MlflowTracking(workspace), [one.sha256 for one in indexed_records(ledger)[-1:]]
        if not repair and newest and (run := tracking.noted_run(*newest)):
            done.runs = {newest[0]: run}
            return
        with tracking.client() as client:
            index = MlflowIndex(workspace, ledger, vault, tracking, client)
            try:
                index.catch_up(repair)
            finally:
                done.indexed, done.runs = index.added, index.runs
                done.warnings += index.warnings
        if newest and newest[0] in index.runs and not index.warnings:
            tracking.note_run(newest[0], index.runs[newest[0]])

    steps: list[Callable[[], None]] = [to_remote, *[to_bucket] * bool(workspace.settings.ledger.bucket), to_mlflow]
    for step in steps:
        try:
            step()
        except SimgateError as error:
            done.behind.append(str(error))
    done.warnings += ledger.left_out()
    done.warnings += (
        f"{one.candidate} is in production, and has been held since it was approved. To withdraw it, run "
        f"`simgate approve {one.decision} --revoke --reason ...`."
        for one in Aliases(ledger.believed()).held_in_production()
    )
    own = signing.own_public_key()
    if own in {one.signer for one in ledger.records} - ledger.vouched_by(ledger.founders):
        done.warnings.append(
            f"Nobody has vouched for this machine's key, so others will not trust its records. "
            f"On a machine that is trusted, run `simgate audit trust {signing.key_id(own)} --reason ...`."
        )
    return done
