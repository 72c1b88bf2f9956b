"""`simgate doctor`'s checks of the places where a workspace reads and stores data, and of its servers."""

import os
import shutil
import urllib.request
from collections.abc import Iterator
from functools import partial

from simgate.commands.setup_checks import SetupCheck, Status, run_check
from simgate.errors import InputError, SimgateError, describe_error
from simgate.evidence import signing
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.ledger import Ledger
from simgate.evidence.store import open_evidence_store
from simgate.evidence.tracking import DamagedIndex, MlflowTracking
from simgate.fleet.sources.files import open_source
from simgate.fleet.store import FleetStore
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder

_MIB = 1 << 20
_GIB = 1 << 30
_MIN_FREE_BYTES = _GIB
_PREFECT_TIMEOUT_S = 10


def check_stores(workspace: WorkspaceFolder) -> Iterator[SetupCheck]:
    """Try each store and server in turn."""
    yield run_check("store/disk", partial(_check_disk, workspace))
    yield run_check("store/inbox", partial(_check_inbox, workspace))
    yield run_check("store/fleet", partial(_check_fleet, workspace))
    yield run_check("store/ledger", partial(_check_ledger, workspace))
    yield run_check("store/remote", partial(_check_dvc_remote, workspace))
    yield run_check("store/mlflow", partial(_check_mlflow, workspace))
    yield run_check("store/prefect", _check_prefect)


def _check_disk(workspace: WorkspaceFolder) -> tuple[Status, str]:
    probe = workspace.state / "doctor.probe"
    probe.write_bytes(b"")
    probe.unlink()
    free_bytes = shutil.disk_usage(workspace.state).free
    if free_bytes < _MIN_FREE_BYTES:
        advice = "Deleting .simgate/episodes or .simgate/replays costs only time."
        return "warn", f"Only {free_bytes // _MIB:,} MiB are free. {advice}"
    return "ok", f"{free_bytes // _GIB:,} GiB are free."


def _check_inbox(workspace: WorkspaceFolder) -> tuple[Status, str]:
    try:
        files = open_source(workspace.inbox, workspace.root).list_files()
    except SimgateError as error:
        raise InputError(f"{error} Check paths.inbox in params.yaml, and for a bucket the AWS_ variables.") from error
    return "ok", f"{count(len(files), 'file')}."


def _check_fleet(workspace: WorkspaceFolder) -> tuple[Status, str]:
    try:
        store = FleetStore(workspace.fleet)
    except SimgateError as error:
        raise InputError(f"{error} Restore it from git.") from error
    for unread in store.still_unread():
        if unread.cause == "lost":
            raise InputError(f"{unread.source} is lost: {unread.reason}. Ingest it again with `simgate ingest`.")
    return "ok", f"{count(len(store.trials()), 'trial')} and {count(len(store.incidents()), 'incident')}."


def _check_ledger(workspace: WorkspaceFolder) -> tuple[Status, str]:
    public_key = signing.public_key_of(signing.signing_key(workspace.root))
    past = PastDecisions(workspace)
    if workspace.settings.ledger.bucket:
        from simgate.evidence.bucket import LedgerBucket

        LedgerBucket(workspace.settings.ledger).list_versions()  # Raises if the bucket does not answer.
    problems = past.check_integrity().problems
    if problems:
        return "warn", f"{problems[0].text} `simgate audit verify` says more."
    records = count(len(past.ledger.records), "record")
    return "ok", f"{records}. This machine signs with the key {signing.key_id(public_key)}."


def _check_dvc_remote(workspace: WorkspaceFolder) -> tuple[Status, str]:
    with open_evidence_store(workspace, Ledger({})) as store:
        if store.check_remote():
            return "ok", "It answers."
    advice = "Set one with `dvc remote add -d NAME URL`."
    return "warn", f"DVC has no remote, so only this machine keeps the evidence. {advice}"


def _check_mlflow(workspace: WorkspaceFolder) -> tuple[Status, str]:
    try:
        MlflowTracking(workspace).check_connection()
    except DamagedIndex:
        raise  # The advice below does not apply to it.
    except SimgateError as error:
        raise InputError(f"{error} Start it, or check mlflow.tracking_uri and MLFLOW_TRACKING_URI.") from error
    return "ok", "It answers."


def _check_prefect() -> tuple[Status, str]:
    address = os.environ.get("PREFECT_API_URL")
    if not address:
        return "ok", "PREFECT_API_URL is not set, so each run starts a temporary server."
    try:
        urllib.request.urlopen(f"{address.rstrip('/')}/health", timeout=_PREFECT_TIMEOUT_S).close()
    except (OSError, ValueError) as error:
        raise InputError(f"It does not answer: {describe_error(error)}. Start it, or unset PREFECT_API_URL.") from error
    return "ok", "It answers."
