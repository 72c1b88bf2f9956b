"""The tasks that come with simgate. Each runs on both engines."""

from simgate.tasks.aisle.crossing import AisleCrossing
from simgate.tasks.peg.insertion import PegInsertion
from simgate.tasks.scene import BuiltinTask
from simgate.tasks.ur3.pick_place import PickPlace

_ALL: tuple[BuiltinTask, ...] = (PickPlace(), PegInsertion(), AisleCrossing())
BUILTIN = {task.spec.name: task for task in _ALL}
