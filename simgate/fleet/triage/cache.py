"""Keep what the sentence encoder has worked out on this machine. The file can be deleted at any time."""

import sqlite3
from collections.abc import Callable, Hashable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from simgate.errors import InputError
from simgate.system.hashing import hash_value

_Question = TypeVar("_Question", bound=Hashable)
_BATCH_SIZE = 500


def cached_answers(
    path: Path,
    topic: str,
    version: str,
    questions: Sequence[_Question],
    compute: Callable[[Sequence[_Question]], list[bytes]],
) -> list[bytes]:
    """Return the answer to each question, and compute only those that the SQLite file `path` lacks.

    The file keeps one answer for each topic and question. An answer of another `version` is replaced.
    """
    keys = {question: hash_value([topic, question]) for question in questions}
    answers = {}
    try:
        with closing(sqlite3.connect(path, timeout=600)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, version TEXT, answer BLOB)")
            for question, key in keys.items():
                rows = cache.execute("SELECT answer FROM answers WHERE key = ? AND version = ?", [key, version])
                for (answer,) in rows.fetchall():
                    answers[question] = answer

            missing = [question for question in keys if question not in answers]
            for start in range(0, len(missing), _BATCH_SIZE):
                batch = missing[start : start + _BATCH_SIZE]
                answers.update(zip(batch, compute(batch), strict=True))
                new_rows = [(keys[question], version, answers[question]) for question in batch]
                with cache:
                    cache.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", new_rows)
    except sqlite3.DatabaseError as error:
        raise InputError(f"The cache {path} cannot be used: {error}. Delete it, and try again.") from error
    return [answers[question] for question in questions]
