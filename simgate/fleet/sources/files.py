"""Open a source by its address, and tell which of its files are for reading."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from simgate.fleet import packing
from simgate.fleet.logs import lerobot
from simgate.fleet.sources.base import FileSource, SourceFile
from simgate.fleet.sources.folder import FolderSource
from simgate.fleet.tables import formats

BAG_SUFFIXES = (".mcap", ".db3", ".bag")
READ_SUFFIXES = (*formats.SUFFIXES, *BAG_SUFFIXES)
ROSBAG2_INFO = "metadata.yaml"
_UNFINISHED = re.compile(r"\.(part|partial|filepart|tmp|temp|active|crdownload|download|uploading)$|\._copying_$")
_TEMPORARY_PREFIXES = ("._", ".~", "~$")
_BAG_COMPANIONS = (ROSBAG2_INFO, ".db3-wal", ".db3-shm")
_LEROBOT_COMPANION_FOLDERS = ("meta/", "videos/", "images/", ".cache/")

FileRole = Literal["read", "unfinished", "other", "companion"]
"""A `companion` describes other files or is litter, and goes unmentioned. An `other` file is reported as not read."""


def open_source(address: str, root: Path | None = None) -> FileSource:
    """Open a path or an s3:// address. Files inside `root` get names relative to it."""
    if not address.startswith("s3://"):
        return FolderSource(Path(address), root)
    from simgate.fleet.sources.s3 import S3Source  # boto3 takes a while to import.

    return S3Source(address)


def suffix_of(name: str) -> str:
    """Return a file's suffix in lower case, ignoring compression: `.csv` for `a.CSV.gz`."""
    base_name = name.lower().rpartition("/")[2]
    for part in reversed(base_name.split(".")[1:]):
        suffix = f".{part}"
        if suffix not in packing.SUFFIXES:
            return suffix
    return ""


def classify_files(
    files: Sequence[SourceFile], plugin_suffixes: Iterable[str] = ()
) -> list[tuple[SourceFile, FileRole]]:
    """Return each file with its role. `plugin_suffixes` are those that custom log readers can read."""
    companion_folders = []
    for file in files:
        if file.name.endswith(f"/{lerobot.INFO_PATH}"):
            dataset = file.name.removesuffix(lerobot.INFO_PATH)
            companion_folders += [dataset + folder for folder in _LEROBOT_COMPANION_FOLDERS]
    companion_prefixes = tuple(companion_folders)
    readable_suffixes = (*READ_SUFFIXES, *plugin_suffixes)
    return [(file, _role_of(file, companion_prefixes, readable_suffixes)) for file in files]


def _role_of(file: SourceFile, companion_prefixes: tuple[str, ...], readable_suffixes: tuple[str, ...]) -> FileRole:
    if file.is_named_directly:
        return "read"
    name = file.name.rpartition("/")[2].lower()
    if name.startswith(_TEMPORARY_PREFIXES) or name.endswith(_BAG_COMPANIONS):
        return "companion"
    if name.startswith("."):  # A hidden table is not read, and is not passed over in silence either.
        return "other" if suffix_of(name) in formats.SUFFIXES else "companion"
    if file.name.startswith(companion_prefixes):
        return "companion"
    if _UNFINISHED.search(name):
        return "unfinished"
    return "read" if suffix_of(name) in readable_suffixes else "other"
