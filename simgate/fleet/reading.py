"""Read one file, of any format, into checked rows or recordings."""

import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from simgate.errors import InputError
from simgate.fleet.contents import FileContents
from simgate.fleet.layout import IsCheckpoint
from simgate.fleet.logs import lerobot, sqlite_bag
from simgate.fleet.logs.containers import Bag, ReadBag
from simgate.fleet.logs.readers import BAG_READERS, write_as_parquet
from simgate.fleet.logs.recording import Log
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.packing import read_head, unpacked
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.records import QUARANTINE
from simgate.fleet.sources.base import FileSource
from simgate.fleet.sources.files import BAG_SUFFIXES, ROSBAG2_INFO, suffix_of
from simgate.fleet.suites import NO_SUITES, Suites
from simgate.fleet.table_reading import Postpone, read_table
from simgate.fleet.triage.vocabulary import Vocabulary
from simgate.system.text import count, short_list

if TYPE_CHECKING:
    from simgate.fleet.logs.bags import BagRecorder, MessageAccount

MAX_BYTES_IN_MEMORY = 64 << 20
"""A log's samples beyond this go to a temporary file."""


@contextmanager
def read_file(
    path: Path,
    name: str,
    source: FileSource,
    mapping: SourceMapping,
    plugins: FleetPlugins,
    contract: bool = True,
    suites: Suites = NO_SUITES,
    vocabulary: Vocabulary | None = None,
    postpone: Postpone | None = None,
    is_checkpoint: IsCheckpoint = bool,
) -> Iterator[FileContents]:
    """Yield the contents of the file that `source` calls `name`, and of which `path` is a local copy.

    Without `contract` the rows are not checked, and a cell that cannot be read counts as blank. The custom `suites`
    check tables, and not bags. With `postpone`, a table's contents are complete only once its collector has finished.
    """
    with tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY, prefix="simgate-") as spool:
        contents = FileContents(Log(spool))
        with unpacked(path) as plain_path:
            suffix = suffix_of(name)
            read_bag = find_bag_reader(plain_path)
            if suffix in plugins.readers:
                with tempfile.TemporaryDirectory(prefix="simgate-") as scratch:
                    table_path = write_as_parquet(plugins.readers[suffix], plain_path, Path(scratch))
                    log_mapping = mapping.model_copy(update={"kind": mapping.kind or "log"})
                    read_table(table_path, log_mapping, contents, contract, suites, vocabulary=vocabulary)
            elif read_bag:
                _read_bag(plain_path, name, source, read_bag, mapping, contents)
            elif suffix in BAG_SUFFIXES:
                raise InputError(
                    "it does not start as an MCAP file, a ROS 2 database or a ROS 1 bag of version 2 does."
                )
            else:
                dataset = lerobot.dataset_folder_of(name)
                lerobot_info = None if dataset is None else source.companion(dataset + lerobot.INFO_PATH)
                read_table(
                    plain_path, mapping, contents, contract, suites, lerobot_info, vocabulary, postpone, is_checkpoint
                )
        yield contents


def find_bag_reader(path: Path) -> ReadBag | None:
    """Return the reader of the bag format that the file's first bytes announce, if any."""
    head = read_head(path)
    for reader in BAG_READERS:
        if head.startswith(reader.magic):
            return reader.messages
    return None


def _read_bag(
    path: Path, name: str, source: FileSource, read_bag: ReadBag, mapping: SourceMapping, contents: FileContents
) -> None:
    from simgate.fleet.logs.bags import BagRecorder  # The ROS types take a while to import.

    if mapping.kind not in (None, "log"):
        raise InputError(f"it is a robot's log, and cannot be read as {mapping.kind}.")
    recorder = BagRecorder(contents.log.recording_of(None), mapping)
    bag = new_bag(name, source, recorder)
    account = recorder.add_messages(read_bag(path, bag))
    describe_bag(contents, bag, account, recorder)
    contents.log.metadata |= bag.metadata


def new_bag(name: str, source: FileSource, recorder: "BagRecorder") -> Bag:
    """Return what a reader fills in for the file `name`, with the custom data of the metadata.yaml beside it."""
    info = source.companion(posixpath.join(posixpath.dirname(name), ROSBAG2_INFO))
    return Bag(recorder.needs, metadata=sqlite_bag.read_custom_data(info))


def describe_bag(contents: FileContents, bag: Bag, account: "MessageAccount", recorder: "BagRecorder") -> None:
    """Fill in a file's counts, notes and quarantine from the account of its messages."""
    contents.unit = "message"
    contents.good_rows = account.read.total()
    contents.total_rows = account.total
    if bag.damage:
        if not contents.total_rows:
            raise InputError(f"{bag.damage[0]}, before its first message.")
        messages = count(contents.total_rows, "message")
        contents.notes.append(
            f"Damaged: {short_list(bag.damage)}. {messages} could be read, the last of them at {account.last_time}."
        )
    contents.notes += recorder.notes(account)
    contents.quarantine = QUARANTINE.of(
        {"row": number, "sheet": topic, "reason": reason} for number, topic, reason in account.unreadable
    )
