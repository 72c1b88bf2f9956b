"""The tasks that come with simgate. Each runs on both engines."""

from dataclasses import replace

from simgate.faults import variants
from simgate.faults.base import Structure
from simgate.tasks.aisle.crossing import AisleCrossing
from simgate.tasks.peg.insertion import PegInsertion
from simgate.tasks.scene import ROBOT, BuiltinTask
from simgate.tasks.ur3.pick_place import PickPlace

_ALL: tuple[BuiltinTask, ...] = (PickPlace(), PegInsertion(), AisleCrossing())
BUILTIN = {task.spec.name: task for task in _ALL}


def build_task(name: str, structure: Structure) -> BuiltinTask:
    task, variant = BUILTIN[name].built(structure), dict(structure).get(variants.VARIANT)
    solver = task.scene.solver
    if variant == variants.TIMESTEP:
        solver = replace(solver, timestep_s=solver.timestep_s / 2)
    elif variant == variants.SOLVER:
        solver = replace(
            solver,
            contact_time_s=solver.contact_time_s * variants.CONTACT_TIME,
            impratio=solver.impratio * variants.IMPRATIO,
            tolerance=solver.tolerance * variants.TOLERANCE,
        )
    task.scene = replace(task.scene, solver=solver)
    props = tuple(prop.name for prop in task.scene.props)
    things = (ROBOT, *props) if task.spec.image_px else ()
    task.spec = replace(task.spec, bodies=props, contacts=tuple(map(str, task.scene.contacts)), things=things)
    return task
