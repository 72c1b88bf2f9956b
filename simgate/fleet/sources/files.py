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

Sort = Literal["read", "unfinished", "other", "companion"]


def open_source(address: str, root: Path | None = None) -> FileSource:
    if not address.startswith("s3://"):
        return FolderSource(Path(address), root)
    from simgate.fleet.sources.s3 import S3Source  # boto3 takes a while to import.

    return S3Source(address)


def suffix_of(name: str) -> str:
    """Less that of its packing."""
    parts = (f".{part}" for part in reversed(name.lower().rpartition("/")[2].split(".")[1:]))
    return next((suffix for suffix in parts if suffix not in packing.SUFFIXES), "")


def sort_items(items: Sequence[SourceFile], more_suffixes: Iterable[str] = ()) -> list[tuple[SourceFile, Sort]]:
    """A companion describes other files, or is litter, and goes unmentioned. Plug-ins read the `more_suffixes`."""
    datasets = tuple(item.name.removesuffix(lerobot.INFO) for item in items if item.name.endswith(f"/{lerobot.INFO}"))
    theirs = tuple(f"{folder}{part}" for folder in datasets for part in ("meta/", "videos/", "images/", ".cache/"))

    def sort(item: SourceFile) -> Sort:
        name = item.name.rpartition("/")[2].lower()
        if item.named:
            return "read"
        if name.startswith(("._", ".~", "~$")) or name.endswith((ROSBAG2_INFO, ".db3-wal", ".db3-shm")):
            return "companion"
        if name.startswith("."):  # A hidden table is not read, and is not passed over in silence either.
            return "other" if suffix_of(name) in formats.SUFFIXES else "companion"
        if item.name.startswith(theirs):
            return "companion"
        if _UNFINISHED.search(name):
            return "unfinished"
        return "read" if suffix_of(name) in (*READ_SUFFIXES, *more_suffixes) else "other"

    return [(item, sort(item)) for item in items]
