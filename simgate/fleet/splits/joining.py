"""Read the parts of a series in order, and join those that continue each other into one recording."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from simgate.errors import InputError
from simgate.fleet.contents import FileContents
from simgate.fleet.logs.analysis import file_labels
from simgate.fleet.logs.bags import BagRecorder, MessageAccount
from simgate.fleet.logs.containers import Bag, ReadBag
from simgate.fleet.logs.recording import EpisodeStart, Log
from simgate.fleet.packing import unpacked
from simgate.fleet.reading import MAX_BYTES_IN_MEMORY, describe_bag, find_bag_reader, new_bag
from simgate.fleet.sources.base import StillWriting
from simgate.fleet.splits.parts import BORDER_S, Part
from simgate.system.hashing import hash_file

FILE_ERRORS = (InputError, StillWriting, FileNotFoundError, PermissionError, ValueError, LookupError, TypeError)
"""A part that raises one of these is left out. Ingest then reads it by itself, and reports what is wrong with it."""


@dataclass(frozen=True)
class ReadPart:
    """A part whose messages are in a recording."""

    part: Part
    sha256: str
    bag: Bag
    account: MessageAccount
    rows_before: int
    """How many messages the recording had before this part's first."""
    first_ns: int
    """When its first message was recorded."""


class JoinedBag:
    """The recording of one or more parts that continue each other."""

    def __init__(self, first: Part) -> None:
        self.mapping = first.mapping
        self.log = Log(tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY, prefix="simgate-"))  # noqa: SIM115
        self.parts: list[ReadPart] = []
        self._recording = self.log.recording_of(None)
        self._recorder = BagRecorder(self._recording, self.mapping)

    def close(self) -> None:
        """Give up the samples."""
        self.log.spool.close()

    def is_continued_by(self, part: Part, first_ns: int) -> bool:
        """Return whether a part, whose first message was recorded at `first_ns`, belongs to this recording."""
        last = self.parts[-1]
        gap_s = (first_ns - last.account.last_ns) / 1e9
        starts_later = first_ns > last.first_ns and gap_s > -BORDER_S
        is_near = gap_s < BORDER_S or (part.is_listed and last.part.is_listed)
        return starts_later and is_near and part.mapping.sha256 == self.mapping.sha256

    def add(self, part: Part, sha256: str, path: Path, read_bag: ReadBag, first_ns: int) -> bool:
        """Add a part's messages. Return False, and spoil the recording, if its metadata names another robot or run."""
        bag = new_bag(part.file.name, part.source, self._recorder)
        account = self._recorder.add_messages(read_bag(path, bag))
        labels = file_labels(Log(self.log.spool, metadata=bag.metadata), self.mapping)
        rows_before = 0
        if self.parts:
            last = self.parts[-1]
            if labels and labels != file_labels(self.log, self.mapping):
                return False
            rows_before = last.rows_before + last.account.total
            is_after_hole = last.bag.damage or bag.damage or part.position > last.part.position + 1
            if is_after_hole:  # What is missing here was lost after it was recorded, and is no fault of the robot's.
                start_s = self._recording.to_seconds(first_ns // 1000)
                self._recording.episode_starts.append(EpisodeStart(start_s, name="", clock_s=first_ns / 1e9))
        else:
            self.log.metadata |= bag.metadata
        self.parts.append(ReadPart(part, sha256, bag, account, rows_before, first_ns))
        return True

    def contents_of(self, read: ReadPart) -> FileContents:
        """Return the account of one part's messages."""
        contents = FileContents(self.log)
        describe_bag(contents, read.bag, read.account, self._recorder)
        return contents


def join_parts(parts: Sequence[Part]) -> Iterator[JoinedBag]:
    """Yield the recordings that these parts make up, in order. Each is open until the next is asked for."""
    stretches = [list(parts)]
    while stretches:
        waiting = stretches.pop()
        joined: JoinedBag | None = None
        for index, part in enumerate(waiting):
            is_spoiled = False
            parts_before = len(joined.parts) if joined else 0
            try:
                with part.source.fetch(part.file) as packed_path, unpacked(packed_path) as path:
                    read_bag, first_ns = _open_part(path)
                    if joined and not joined.is_continued_by(part, first_ns):
                        yield from _yield_and_close(joined)
                        joined = None
                        parts_before = 0
                    joined = joined or JoinedBag(part)
                    is_spoiled = True
                    fits = joined.add(part, hash_file(packed_path), path, read_bag, first_ns)
                if fits:
                    continue
                again = [waiting[index:], [read.part for read in joined.parts]]
            except FILE_ERRORS:
                if not (joined and is_spoiled):
                    continue
                again = [[read.part for read in joined.parts[:parts_before]] + waiting[index + 1 :]]
            # The recording has messages that do not belong in it, so its other parts are read again.
            joined.close()
            joined = None
            stretches += again
            break
        if joined:
            yield from _yield_and_close(joined)


def _open_part(path: Path) -> tuple[ReadBag, int]:
    """Return a part's reader, and the time of its first message."""
    read_bag = find_bag_reader(path)
    if read_bag:
        for _, time_ns, _ in read_bag(path, Bag(needs=lambda topic: False)):
            return read_bag, time_ns
    raise InputError("it has no message")


def _yield_and_close(joined: JoinedBag) -> Iterator[JoinedBag]:
    try:
        yield joined
    finally:
        joined.close()
