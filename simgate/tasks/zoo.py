"""The built-in tasks. The library imports them only by name, as it does a workspace's."""

import functools
import inspect
import pkgutil
from pathlib import Path

from simgate.tasks.scene import BatchedTask

ZOO = {
    "ur3-pick-place": "simgate.zoo.ur3.pick_place:PickPlace",
    "peg-insertion": "simgate.zoo.peg.insertion:PegInsertion",
    "aisle-crossing": "simgate.zoo.aisle.crossing:AisleCrossing",
}
"""By name: where each task's class is, as MODULE:CLASS."""


@functools.cache
def zoo_task(name: str) -> BatchedTask:
    """Import a built-in task, and return its one instance."""
    task_class = pkgutil.resolve_name(ZOO[name])
    task: BatchedTask = task_class()
    return task


def zoo_folder(name: str) -> Path:
    """Return the folder of a built-in task's code."""
    task_class = type(zoo_task(name))
    return Path(inspect.getfile(task_class)).parent
