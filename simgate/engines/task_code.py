"""Import the user's code for a task, and say where in it an error was raised."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any

from simgate.errors import InputError, SimgateError, describe_error
from simgate.tasks.source import TaskSource


def import_modules(source: TaskSource) -> None:
    """Import the modules that task.yaml lists, from the task's folder, the interpreter's paths or the workspace."""
    sys.dont_write_bytecode = True  # Cached bytecode is not hashed, and can outlive an edit made within a second.
    if source.folder and source.folder not in sys.path:
        sys.path.insert(0, source.folder)
    if source.root and source.root not in sys.path:
        sys.path.append(source.root)
    for name in source.binding.get("modules", ()):
        try:
            importlib.import_module(name)
        except Exception as error:
            raise InputError(
                f"import: {name} does not import in {sys.executable}: {describe_user_error(error)}"
            ) from error


def load_entry(source: TaskSource, entry: str) -> Any:
    """Return the object that `entry` names as FILE.py:NAME. The file lies beside task.yaml, and is run only once."""
    file, _, name = entry.rpartition(":")
    path = Path(source.folder) / file
    module_name = f"task_{Path(file).stem}"
    module_spec = importlib.util.spec_from_file_location(module_name, path) if path.is_file() else None
    if not module_spec or not module_spec.loader:
        raise InputError(f"there is no Python file '{file}' beside it.")
    is_loaded = getattr(sys.modules.get(module_name), "__file__", None) == str(path)
    if not is_loaded:
        sys.modules[module_name] = importlib.util.module_from_spec(module_spec)
        module_spec.loader.exec_module(sys.modules[module_name])
    module = sys.modules[module_name]
    if not hasattr(module, name):
        raise InputError(f"{file} has no '{name}'.")
    return getattr(module, name)


def describe_user_error(error: Exception) -> str:
    """Describe an error, with the last line of the user's code that it came through. simgate's errors need no line."""
    user_frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_user_file(frame.filename)]
    if isinstance(error, SimgateError) or not user_frames:
        return describe_error(error)
    last = user_frames[-1]
    return f"{describe_error(error)} ({Path(last.filename).name}, line {last.lineno})"


def _is_user_file(filename: str) -> bool:
    simgate_folder = str(Path(__file__).parents[1])
    if filename.startswith((simgate_folder, sys.base_prefix, "<")):  # "<" begins the name of code that has no file.
        return False
    return "-packages/" not in filename and "/isaac_tasks/" not in filename
