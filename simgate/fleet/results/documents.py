"""Load a JSON file of results, so that the reader of a known layout can look at it."""

import json
from pathlib import Path
from typing import Any

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.lines import TextFile


def load_json_object(path: Path, encoding: str | None) -> dict[str, Any]:
    """Return the JSON object that a file contains, or an empty one for any other file."""
    if path.stat().st_size > limits.IN_MEMORY_BYTES:
        return {}
    try:
        file = TextFile.at(path, encoding)
        if not file.head().lstrip().startswith("{"):
            return {}
        return dict(json.loads("".join(file.lines(limits.IN_MEMORY_BYTES))))
    except (InputError, ValueError, RecursionError):
        return {}  # The table readers take it next, and say what is wrong with it.
