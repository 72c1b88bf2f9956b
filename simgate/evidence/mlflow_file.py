"""The SQLite file in which MLflow keeps a workspace's own index. Importing MLflow takes seconds, and this does not."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

_ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
"""By table: the column in which MLflow stores the whole path of some files."""


def lacks_alias(database: Path, model: str, alias: str) -> bool:
    """Say whether the model surely has no such alias. If the file cannot be read, MLflow is to say why."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(database)) as connection:
        query = "SELECT 1 FROM registered_model_aliases WHERE name = ? AND alias = ?"
        return connection.execute(query, (model, alias)).fetchone() is None
    return False


def is_damaged(database: Path, error: Exception) -> bool:
    """Say whether the file itself is why MLflow has failed with `error`."""
    if not database.is_file():
        return False
    if any(sign in str(error) for sign in ("no such table", "no such column", "malformed", "not a database")):
        return True
    try:
        with closing(sqlite3.connect(database)) as connection:
            return bool(connection.execute("PRAGMA quick_check").fetchone() != ("ok",))
    except sqlite3.OperationalError:  # It is locked, or may not be opened.
        return False
    except sqlite3.DatabaseError:
        return True


def follow_move(database: Path, artifacts: Path) -> None:
    """Point the index at the workspace's own files, after the workspace was moved, copied or restored elsewhere.

    Otherwise a moved workspace would not find them, and a copy would write into the original.
    """
    here = artifacts.as_uri()
    with suppress(sqlite3.Error), closing(sqlite3.connect(database)) as connection, connection:
        query = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE ? AND artifact_location != ?"
        ours = f"file:%/{artifacts.parent.name}/{artifacts.name}"
        for (before,) in connection.execute(query, (ours, here)).fetchall():
            for table, column in _ARTIFACT_COLUMNS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:before) + 1) "
                    f"WHERE substr({column}, 1, length(:before)) = :before",
                    {"here": here, "before": before},
                )
