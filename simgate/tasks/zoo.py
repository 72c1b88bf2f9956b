"""The tasks that come with simgate, which the library reaches only by name."""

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


@functools.cache
def zoo_task(name: str) -> BatchedTask:
    task: BatchedTask = pkgutil.resolve_name(ZOO[name])()
    return task


def zoo_folder(name: str) -> Path:
    return Path(inspect.getfile(type(zoo_task(name)))).parent
