"""Fetch a checkpoint's files from a local path, from S3, from MLflow or from the Hugging Face Hub."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from simgate.errors import InputError, SimgateError
from simgate.evidence.tracking import MlflowTracking
from simgate.fleet.sources.base import StillWriting
from simgate.policies.content import external_weight_files
from simgate.system import interpreter
from simgate.workspace.folder import WorkspaceFolder

_HUB_ADDRESS = re.compile(r"(?P<scheme>hf://)?(?P<owner>\w[\w.-]*)/(?P<name>\w[\w.-]*)(@(?P<revision>\S+))?", re.ASCII)
_FILE_SUFFIXES = (".onnx", ".py", ".pt", ".pth", ".jit", ".yaml", ".yml")


@dataclass(frozen=True)
class Fetched:
    """A checkpoint's file or folder on this machine."""

    path: Path
    source: str = ""
    """The address that it was downloaded from. On the Hub, that names the commit."""
    name: str = ""
    """Its name, where the path does not give that."""


@contextmanager
def fetch_checkpoint(
    address: str, workspace: WorkspaceFolder, find_python: Callable[[], str | None]
) -> Iterator[Fetched]:
    """Yield the files at a path, an `s3://` address, an MLflow `models:/` address, or an id on the Hub.

    A download from the Hub is made by the interpreter that `find_python` gives, which has the Hub's client and keeps
    the files in its cache. Any other is deleted when the block ends.
    """
    hub_address = _as_hub_address(address)
    if hub_address:
        yield _fetch_from_hub(hub_address, find_python(), workspace)
    elif address.startswith(("s3://", "models:/")):
        with tempfile.TemporaryDirectory(prefix="fetching-", dir=workspace.state) as scratch:
            if address.startswith("models:/"):
                yield Fetched(_fetch_from_mlflow(address, Path(scratch), workspace), address)
            else:
                yield Fetched(_fetch_from_s3(address, Path(scratch)), address)
    elif Path(address).exists():
        yield Fetched(Path(address))
    elif address.startswith("hf://"):
        raise InputError(f"Write {address} as hf://OWNER/NAME, or as hf://OWNER/NAME@REVISION.")
    else:
        raise InputError(f"There is no file or folder {address}.")


def _as_hub_address(address: str) -> re.Match[str] | None:
    """Read an address as an id on the Hub. What may be a mistyped path is not sent there, unless it has `hf://`."""
    match = _HUB_ADDRESS.fullmatch(address)
    if match and not match["scheme"] and (Path(match["owner"]).exists() or address.endswith(_FILE_SUFFIXES)):
        return None
    return match


def _fetch_from_hub(address: re.Match[str], python: str | None, workspace: WorkspaceFolder) -> Fetched:
    repository = f"{address['owner']}/{address['name']}"
    question = (repository, address["revision"])
    try:
        answer = interpreter.ask(python, "simgate.policies.lerobot.hub", question, workspace.log("rollout"))
    except InputError as error:
        raise InputError(
            f"There is no file or folder {address[0]}, and the interpreter that runs the rollouts could not fetch it "
            f"from the Hugging Face Hub: {error}"
        ) from error
    snapshot = Path(answer["folder"])
    return Fetched(snapshot, f"hf://{repository}@{snapshot.name}", address["name"])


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
