"""The SQLite files of rosbag2."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from simgate.errors import InputError
from simgate.fleet.logs.containers import Bag, Message, Topic
from simgate.system.text import decode

MAGIC = b"SQLite format 3\0"


def read_sqlite(path: Path, bag: Bag) -> Iterator[Message]:
    with ExitStack() as stack:
        address = f"{path.resolve().as_uri()}?immutable=1"
        journal = path.with_name(f"{path.name}-wal")
        if journal.is_file() and journal.stat().st_size:  # A recorder that died left its last messages there.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="simgate-")))
            shutil.copyfile(journal, folder / "bag-wal")
            address = shutil.copyfile(path, folder / "bag").as_uri()
        database = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        try:
            database.execute("PRAGMA writable_schema = ON")  # Without it, SQLite refuses a file that is cut short.
            topics = _topics(database)
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"it does not open as a ROS 2 bag ({error}). Is it cut short, or another database?"
            ) from error
        yield from _messages(database, topics, bag, path.stat().st_size)


def _topics(database: sqlite3.Connection) -> dict[int, Topic]:
    definitions = {}
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
        rows = database.execute("SELECT topic_type, encoding, encoded_message_definition FROM message_definitions")
        definitions = {kind: (text, encoding == "ros2idl") for kind, encoding, text in rows}
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {key: Topic(name, kind, encoding, *definitions.get(kind, ("", False))) for key, name, kind, encoding in rows}


def _messages(database: sqlite3.Connection, topics: dict[int, Topic], bag: Bag, size: int) -> Iterator[Message]:
    try:
        for topic, time_ns, data in database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id"):
            yield topics[topic], int(time_ns), data
    except (sqlite3.DatabaseError, KeyError, TypeError):
        bag.damage.append(f"it is cut short or damaged, within its {size:,} bytes")


def custom_data(info: bytes | None) -> dict[str, str]:
    """What `ros2 bag record --custom-data` wrote in a bag's metadata.yaml."""
    try:
        found = YAML(typ="safe").load(decode(info or b""))["rosbag2_bagfile_information"]["custom_data"]
        return {str(key): str(value) for key, value in found.items() if not isinstance(value, dict | list)}
    except (YAMLError, KeyError, TypeError, AttributeError, ValueError, RecursionError):
        return {}  # The messages do not depend on it.
