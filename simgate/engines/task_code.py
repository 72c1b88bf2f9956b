"""Import a team's code."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any

from simgate.errors import InputError, SimgateError, describe
from simgate.tasks.source import TaskSource


def import_modules(source: TaskSource) -> None:
    """Those that its file names, from its folder, the workspace or the interpreter's own places."""
    sys.dont_write_bytecode = True  # Cached bytecode is not hashed, and can outlive an edit made within a second.
    if source.folder and source.folder not in sys.path:
        sys.path.insert(0, source.folder)
    if source.root and source.root not in sys.path:
        sys.path.append(source.root)
    for name in source.binding.get("modules", ()):
        try:
            importlib.import_module(name)
        except Exception as error:
            raise InputError(f"import: {name} does not import in {sys.executable}: {blame(error)}") from error


def load_entry(source: TaskSource, entry: str) -> Any:
    """From FILE.py:NAME, beside the task's file."""
    file, _, name = entry.rpartition(":")
    path, key = Path(source.folder) / file, f"task_{Path(file).stem}"
    if not path.is_file() or not (found := importlib.util.spec_from_file_location(key, path)) or not found.loader:
        raise InputError(f"there is no Python file '{file}' beside it.")
    if getattr(sys.modules.get(key), "__file__", None) != str(path):
        sys.modules[key] = importlib.util.module_from_spec(found)
        found.loader.exec_module(sys.modules[key])
    if not hasattr(sys.modules[key], name):
        raise InputError(f"{file} has no '{name}'.")
    return getattr(sys.modules[key], name)


def blame(error: Exception) -> str:
    """With the last line of the team's own that it came through."""
    ours = (str(Path(__file__).parents[1]), sys.base_prefix, "<")
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        one
        for one in frames
        if not one.filename.startswith(ours)
        and "-packages/" not in one.filename
        and "/isaac_tasks/" not in one.filename
    ]
    where = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return describe(error) + ("" if isinstance(error, SimgateError) else where)
