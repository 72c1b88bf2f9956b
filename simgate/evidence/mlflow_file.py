"""Read and repair MLflow's default SQLite database directly, which saves the seconds that importing MLflow takes."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

_ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
"""The column in which MLflow stores an absolute path, by table."""
_SIGNS_OF_DAMAGE = ("no such table", "no such column", "malformed", "not a database")


def lacks_alias(database: Path, model: str, alias: str) -> bool:
    """Say whether the model certainly has no such alias.

    A file that cannot be read gives False, so that the caller asks MLflow, which reports the cause.
    """
    with suppress(sqlite3.Error), closing(sqlite3.connect(database)) as connection:
        query = "SELECT 1 FROM registered_model_aliases WHERE name = ? AND alias = ?"
        return connection.execute(query, (model, alias)).fetchone() is None
    return False


def is_damaged(database: Path, error: Exception) -> bool:
    """Say whether damage to the file is why MLflow failed with `error`."""
    if not database.is_file():
        return False
    if any(sign in str(error) for sign in _SIGNS_OF_DAMAGE):
        return True
    try:
        with closing(sqlite3.connect(database)) as connection:
            return bool(connection.execute("PRAGMA quick_check").fetchone() != ("ok",))
    except sqlite3.OperationalError:  # It is locked, or may not be opened.
        return False
    except sqlite3.DatabaseError:
        return True


def follow_move(database: Path, artifacts: Path) -> None:
    """Point the database at this workspace's artifacts, after the workspace was moved, copied or restored elsewhere.

    Otherwise a moved workspace would not find them, and a copy would write into the original.
    """
    new_uri = artifacts.as_uri()
    pattern = f"file:%/{artifacts.parent.name}/{artifacts.name}"
    query = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE ? AND artifact_location != ?"
    with suppress(sqlite3.Error), closing(sqlite3.connect(database)) as connection, connection:
        for (old_uri,) in connection.execute(query, (pattern, new_uri)).fetchall():
            for table, column in _ARTIFACT_COLUMNS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"new": new_uri, "old": old_uri},
                )
