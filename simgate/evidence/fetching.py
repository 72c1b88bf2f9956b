"""Bring a checkpoint's files from where a team keeps them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from simgate.errors import InputError, SimgateError
from simgate.evidence.tracking import MlflowTracking
from simgate.fleet.sources.base import StillWriting
from simgate.policies.content import weights_beside
from simgate.workspace.folder import WorkspaceFolder


@contextmanager
def fetched(address: str, workspace: WorkspaceFolder) -> Iterator[Path]:
    """A file or a folder, from a path, `s3://` or MLflow's `models:/`."""
    if not address.startswith(("s3://", "models:/")):
        if not Path(address).exists():
            raise InputError(f"There is no file or folder {address}.")
        yield Path(address)
        return
    with tempfile.TemporaryDirectory(prefix="fetching-", dir=workspace.state) as scratch:
        name = address.partition(":/")[2].strip("/")
        if address.startswith("models:/"):
            (folder := Path(scratch) / name.replace("/", "-").replace("@", "-").strip(".")).mkdir(exist_ok=True)
            yield MlflowTracking(workspace).download(address, folder)
        else:
            path = _from_bucket(address, Path(scratch) / (PurePosixPath(name).name.strip(".") or "checkpoint"))
            for weights in weights_beside(path):
                _from_bucket(f"{address.rpartition('/')[0]}/{weights}", path.parent / weights)
            yield path


def _from_bucket(address: str, target: Path) -> Path:
    from simgate.fleet.sources.s3 import S3Source

    bucket = S3Source(address)
    if not (items := bucket.items()):
        raise InputError(f"There is no object at or below {address}.")
    for item in [item for item in items if item.name != address] or items:
        below = PurePosixPath(item.name.removeprefix(address).lstrip("/"))
        if ".." in below.parts:
            raise InputError(f"{item.name} would lie outside the checkpoint's folder.")
        (path := target / below).parent.mkdir(parents=True, exist_ok=True)
        try:
            bucket.save(item, path)
        except StillWriting as error:
            raise SimgateError(f"{item.name} changed while it was fetched. Try again.") from error
    return target
