"""Tasks by name."""

from simgate.errors import InputError, suggest
from simgate.tasks.scene import BuiltinTask
from simgate.tasks.ur3.pick_place import PickPlace

TASKS: dict[str, BuiltinTask] = {task.spec.name: task for task in (PickPlace(),)}


def find_task(name: str) -> BuiltinTask:
    if name not in TASKS:
        raise InputError(f"There is no task '{name}'. {suggest(name, TASKS)}")
    return TASKS[name]
