"""One file of a split bag, and the choice of the files that an ingest has to read."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from simgate.fleet.mapping import SourceMapping
from simgate.fleet.sources.base import FileSource, SourceFile
from simgate.system.hashing import hash_value

BORDER_S = 1.0
"""A part continues another if its first message comes within this long of the other's last."""


@dataclass(frozen=True)
class PartPlan:
    """What ingest knows of a bag before it reads it. `Part` explains the fields."""

    mapping: SourceMapping
    known_sha256: str | None


@dataclass(frozen=True)
class Part:
    """A file that is in a series and in this ingest."""

    source: FileSource
    file: SourceFile
    mapping: SourceMapping
    position: int
    """Its index in the series."""
    is_listed: bool
    """Whether a metadata.yaml lists it."""
    known_sha256: str | None
    """Its hash, if it has been ingested as it is now. It is then read again only for the sake of a neighbour."""


def border_key(previous_sha256: str, is_listed: bool) -> str:
    """Return what a part's receipt records of the part before it. A metadata.yaml that comes later changes the key."""
    return hash_value([previous_sha256, is_listed])[:16]


def stretches_to_read(parts: Sequence[Part], examined_borders: Container[tuple[str, str]]) -> list[list[Part]]:
    """Return the stretches of parts to read: each new part, and both sides of each border that is not yet examined.

    `examined_borders` has the hash and the `border_key` of each receipt. So a new part costs at most three files,
    however long the recording has become.
    """
    wanted = {part.position for part in parts if not part.known_sha256}
    for previous, part in pairwise(parts):
        key = border_key(previous.known_sha256 or "", part.is_listed)
        if (part.known_sha256, key) not in examined_borders:
            wanted.update((previous.position, part.position))
    by_need = groupby(parts, key=lambda part: part.position in wanted)
    return [list(stretch) for is_wanted, stretch in by_need if is_wanted]
