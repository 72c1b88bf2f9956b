"""Read the SQLite files of rosbag2.

This module queries the database itself. The reader in `rosbags` refuses a file that is cut short, and does not see the
messages that are still in the write-ahead log.
"""

import functools
import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PureWindowsPath

from simgate.errors import InputError
from simgate.fleet.logs.containers import Bag, Message, Topic
from simgate.system.text import decode
from simgate.workspace.documents import parse_text

MAGIC = b"SQLite format 3\0"
_MESSAGES_QUERY = """
    SELECT topic_id, timestamp, CASE WHEN topic_id IN (SELECT value FROM json_each(?)) THEN data ELSE x'' END
    FROM messages ORDER BY id
"""
"""Takes the ids of the needed topics. SQLite does not read the pages of the other topics' data."""


def read_sqlite(path: Path, bag: Bag) -> Iterator[Message]:
    """Yield the messages of a ROS 2 database in the order in which they were written. Note any damage in `bag`."""
    with _database_uri(path) as uri, closing(sqlite3.connect(uri, uri=True)) as database:
        try:
            database.execute("PRAGMA writable_schema = ON")  # Without it, SQLite refuses a file that is cut short.
            topics = _read_topics(database)
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"it does not open as a ROS 2 bag ({error}). Is it cut short, or another database?"
            ) from error
        file_size = path.stat().st_size
        needed_ids = [topic_id for topic_id, topic in topics.items() if bag.needs(topic)]
        try:
            rows = database.execute(_MESSAGES_QUERY, [json.dumps(needed_ids)])
            for topic_id, time_ns, data in rows:
                yield topics[topic_id], int(time_ns), data
        except (sqlite3.DatabaseError, KeyError, TypeError):
            bag.damage.append(f"it is cut short or damaged, within its {file_size:,} bytes")


@contextmanager
def _database_uri(path: Path) -> Iterator[str]:
    """Yield a URI under which SQLite reads the database without changing the user's files."""
    journal = path.with_name(f"{path.name}-wal")
    if not (journal.is_file() and journal.stat().st_size):
        yield f"{path.resolve().as_uri()}?immutable=1"
        return
    # A recorder that died left its last messages in the journal. SQLite writes when it replays one, so use a copy.
    with tempfile.TemporaryDirectory(prefix="simgate-") as folder:
        shutil.copyfile(journal, Path(folder) / "bag-wal")
        yield shutil.copyfile(path, Path(folder) / "bag").as_uri()


def _read_topics(database: sqlite3.Connection) -> dict[int, Topic]:
    definitions = {}
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
        rows = database.execute("SELECT topic_type, encoding, encoded_message_definition FROM message_definitions")
        for type_name, encoding, definition in rows:
            definitions[type_name] = (definition, encoding == "ros2idl")
    topics = {}
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    for topic_id, name, type_name, encoding in rows:
        definition, is_idl = definitions.get(type_name, ("", False))
        topics[topic_id] = Topic(name, type_name, encoding, definition, is_idl)
    return topics


def read_custom_data(info: bytes | None) -> dict[str, str]:
    """Return what `ros2 bag record --custom-data` wrote in a bag's metadata.yaml, whose content is `info`."""
    entries = _bag_information(info).get("custom_data")
    if not isinstance(entries, dict):
        return {}
    return {str(key): str(value) for key, value in entries.items() if not isinstance(value, dict | list)}


def read_part_names(info: bytes | None) -> list[str]:
    """Return the names of the files that a bag's metadata.yaml lists. Old versions put the folder before each."""
    paths = _bag_information(info).get("relative_file_paths")
    if not isinstance(paths, list):
        return []
    return [PureWindowsPath(path).name for path in paths if isinstance(path, str)]


@functools.lru_cache(maxsize=1)  # Each part of a split bag asks for the same file.
def _bag_information(info: bytes | None) -> dict[str, object]:
    try:
        return dict(parse_text(decode(info or b""), "metadata.yaml")["rosbag2_bagfile_information"])
    except (InputError, KeyError, TypeError, ValueError, RecursionError):
        return {}  # The messages do not depend on it.
