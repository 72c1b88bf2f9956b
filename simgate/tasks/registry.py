"""Tasks by name."""

import ast
import functools
import inspect
from pathlib import Path

from simgate.errors import InputError, suggest
from simgate.hashing import hash_value
from simgate.tasks.scene import BuiltinTask
from simgate.tasks.ur3.pick_place import PickPlace

TASKS: dict[str, BuiltinTask] = {task.spec.name: task for task in (PickPlace(),)}
_MONITORS = Path(__file__).parents[1] / "rollout" / "monitors.py"


def find_task(name: str) -> BuiltinTask:
    if name not in TASKS:
        raise InputError(f"There is no task '{name}'. {suggest(name, TASKS)}")
    return TASKS[name]


@functools.cache
def rules_hash(name: str) -> str:
    """Of the code that builds a task's scene and judges its episodes. Comments, docstrings and layout are left out."""
    folder = Path(inspect.getfile(type(find_task(name)))).parent
    files = [path for path in sorted(folder.glob("*.py")) if path.stem not in ("expert", "causes")]
    return hash_value([_outline(ast.parse(path.read_bytes())) for path in (*files, _MONITORS)])[:16]


def _outline(node: object) -> object:
    """A syntax tree as lists. Unlike `ast.dump`, it leaves out the empty fields that each Python adds."""
    if isinstance(node, list):
        return [
            _outline(part) for part in node if not (isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant))
        ]
    if isinstance(node, ast.AST):
        fields = ((name, _outline(value)) for name, value in ast.iter_fields(node) if value not in (None, []))
        return [type(node).__name__, *fields]
    return repr(node)
