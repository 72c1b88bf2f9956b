"""Complete a batched task for the episodes of one structure."""

import itertools
from dataclasses import replace
from typing import TypeVar

from simgate.faults import variants
from simgate.faults.base import CAMERA, Draw, Setup, Structure
from simgate.faults.catalogue import FAULTS, STRUCTURAL
from simgate.faults.terrain import TERRAIN
from simgate.tasks.scene import ROBOT, TOOL, BatchedTask, Solver, plain_setup
from simgate.tasks.source import SceneContents

_ON_GROUPS = ("actuator_saturation", "thermal_fade", "weak_gain", "joint_friction", "backlash", "deadband")
_Task = TypeVar("_Task", bound=BatchedTask)


def build_task(plain: _Task, structure: Structure = ()) -> _Task:
    """Return a copy whose scene has that structure, and whose spec has all that follows from the scene."""
    task = plain.built(structure)
    scene = task.scene = replace(task.scene, solver=_varied(task.scene.solver, dict(structure).get(variants.VARIANT)))
    props = tuple(prop.name for prop in scene.props)
    task.spec = replace(
        task.spec,
        structure=structure,
        bodies=props,
        contacts=tuple(map(str, scene.contacts)),
        things=(ROBOT, *props) if task.spec.image_px else (),
        joints=tuple(joint.name for joint in scene.joints),
        servo_time_s=max(joint.damping / joint.stiffness for joint in scene.joints),
        on_mujoco=True,
        lacks=dict.fromkeys(FAULTS, "a target under `physical_faults` in its spec")
        | dict.fromkeys(TERRAIN, "a model of its own with a plane for a floor (kind: mujoco)"),
    )
    if not task.spec.physical_faults:
        setup = plain_setup(task, Draw(0))
        task.spec = replace(
            task.spec, physical_faults=_targets(task, setup), nominal={**_nominal(setup), **task.spec.nominal}
        )
    return task


def contents_of(plain: BatchedTask) -> dict[str, SceneContents]:
    """Return what the scene has under each combination of the faults that add props, as a description has it."""
    names = sorted(STRUCTURAL.intersection(plain.spec.physical_faults))
    contents = {}
    for count in range(len(names) + 1):
        for faults in itertools.combinations(names, count):
            spec = build_task(plain, tuple((name, "") for name in faults)).spec
            contents[" ".join(faults)] = SceneContents(spec.bodies, spec.contacts, spec.things)
    return contents


def _varied(solver: Solver, variant: str | None) -> Solver:
    if variant == variants.TIMESTEP:
        return replace(solver, timestep_s=solver.timestep_s / 2)
    if variant == variants.SOLVER:
        return replace(
            solver,
            contact_time_s=solver.contact_time_s * variants.CONTACT_TIME,
            impratio=solver.impratio * variants.IMPRATIO,
            tolerance=solver.tolerance * variants.TOLERANCE,
        )
    return solver


def _targets(task: BatchedTask, setup: Setup) -> dict[str, tuple[str, ...]]:
    """Offer each fault whose value the task's own setup gives."""
    free = tuple(prop.name for prop in task.scene.props if prop.free)
    weighed = tuple(name for name in free if name in setup.mass_kg)
    targets = {
        **dict.fromkeys(("payload", "added_mass", "contact_stiffness", "restitution"), weighed),
        **dict.fromkeys(("friction", "slip"), tuple(setup.friction)),
        **dict.fromkeys(_ON_GROUPS, tuple(task.scene.groups)),
        "centre_of_mass": tuple(name for name in weighed if name in setup.halves),
        "part_pose": tuple(name for name in free if name in setup.spots),
        "push": (*free, TOOL),
        "joint_offset": tuple(task.spec.joints),
        "camera_pose": (CAMERA,) if task.spec.image_px else (),
    }
    return {fault: names for fault, names in targets.items() if names}


def _nominal(setup: Setup) -> dict[tuple[str, str, str], tuple[float, float]]:
    masses = {("payload", name, "mass_kg"): (mass_kg, mass_kg) for name, mass_kg in setup.mass_kg.items()}
    return masses | {
        (fault, name, "coefficient"): (coefficient, coefficient)
        for fault in ("friction", "slip")
        for name, coefficient in setup.friction.items()
    }
