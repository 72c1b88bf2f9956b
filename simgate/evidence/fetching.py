"""Fetch a checkpoint's files from a local path, from S3 or from MLflow."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from simgate.errors import InputError, SimgateError
from simgate.evidence.tracking import MlflowTracking
from simgate.fleet.sources.base import StillWriting
from simgate.policies.content import external_weight_files
from simgate.workspace.folder import WorkspaceFolder


@contextmanager
def fetch_checkpoint(address: str, workspace: WorkspaceFolder) -> Iterator[Path]:
    """Yield the local file or folder for a path, an `s3://` address or an MLflow `models:/` address.

    A download is deleted when the block ends.
    """
    if not address.startswith(("s3://", "models:/")):
        if not Path(address).exists():
            raise InputError(f"There is no file or folder {address}.")
        yield Path(address)
        return
    with tempfile.TemporaryDirectory(prefix="fetching-", dir=workspace.state) as scratch:
        if address.startswith("models:/"):
            yield _fetch_from_mlflow(address, Path(scratch), workspace)
        else:
            yield _fetch_from_s3(address, Path(scratch))


def _fetch_from_mlflow(address: str, scratch: Path, workspace: WorkspaceFolder) -> Path:
    model = address.removeprefix("models:/").strip("/")
    folder = scratch / model.replace("/", "-").replace("@", "-").strip(".")
    folder.mkdir(exist_ok=True)
    return MlflowTracking(workspace).download(address, folder)


def _fetch_from_s3(address: str, scratch: Path) -> Path:
    """Download the checkpoint, and any files of weights that it expects to find beside it."""
    location = PurePosixPath(address.removeprefix("s3://").strip("/"))
    path = scratch / (location.name.strip(".") or "checkpoint")
    _download_objects(address, path)
    parent_address = address.rpartition("/")[0]
    for weights in external_weight_files(path):
        _download_objects(f"{parent_address}/{weights}", path.parent / weights)
    return path


def _download_objects(address: str, target: Path) -> None:
    """Download the objects below `address` into the folder `target`, or else the one at `address` to that file."""
    from simgate.fleet.sources.s3 import S3Source

    bucket = S3Source(address)
    items = bucket.list_files()
    if not items:
        raise InputError(f"There is no object at or below {address}.")
    items_below = [item for item in items if item.name != address]
    for item in items_below or items:
        relative_path = PurePosixPath(item.name.removeprefix(address).lstrip("/"))
        if ".." in relative_path.parts:
            raise InputError(f"{item.name} would lie outside the checkpoint's folder.")
        path = target / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            bucket.save(item, path)
        except StillWriting as error:
            raise SimgateError(f"{item.name} changed while it was fetched. Try again.") from error
