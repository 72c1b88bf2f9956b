"""Build a batched task for one structure, and derive the rest of its spec from its scene."""

import itertools
from dataclasses import replace
from typing import TypeVar

from simgate.faults import variants
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.catalogue import FAULTS, STRUCTURAL_FAULTS
from simgate.faults.scene_setup import Setup
from simgate.faults.terrain import TERRAIN_FAULTS
from simgate.tasks.scene import ROBOT, TOOL, BatchedTask, Scene, Solver, plain_setup
from simgate.tasks.source import SceneContents
from simgate.tasks.spec import TaskSpec

_ON_JOINT_GROUPS = ("actuator_saturation", "thermal_fade", "weak_gain", "joint_friction", "backlash", "deadband")
_Task = TypeVar("_Task", bound=BatchedTask)


def build_task(plain: _Task, structure: Structure = ()) -> _Task:
    """Return a copy of the task whose scene has that structure, and whose spec has all that follows from the scene."""
    task = plain.built(structure)
    variant = dict(structure).get(variants.VARIANT)
    task.scene = replace(task.scene, solver=_varied_solver(task.scene.solver, variant))
    task.spec = _spec_with_scene(task.spec, task.scene, structure)
    if not task.spec.physical_faults:
        setup = plain_setup(task, Draw(seed=0))
        task.spec = replace(
            task.spec,
            physical_faults=_default_targets(task, setup),
            nominal={**_nominal_ranges(setup), **task.spec.nominal},
        )
    return task


def scene_contents_by_faults(plain: BatchedTask) -> dict[str, SceneContents]:
    """Return the scene's contents under each combination of the faults that add props.

    A key is the faults' sorted names, joined by spaces, as in `TaskDescription.contents`.
    """
    structural_faults = sorted(STRUCTURAL_FAULTS.intersection(plain.spec.physical_faults))
    contents = {}
    for count in range(len(structural_faults) + 1):
        for faults in itertools.combinations(structural_faults, count):
            structure = tuple((name, "") for name in faults)
            spec = build_task(plain, structure).spec
            contents[" ".join(faults)] = SceneContents(spec.bodies, spec.contacts, spec.things)
    return contents


def _varied_solver(solver: Solver, variant: str | None) -> Solver:
    """Return the solver's settings under a probe's variant."""
    if variant == variants.TIMESTEP:
        return replace(solver, timestep_s=solver.timestep_s / 2)
    if variant == variants.SOLVER:
        return replace(
            solver,
            contact_time_s=solver.contact_time_s * variants.CONTACT_TIME_FACTOR,
            impratio=solver.impratio * variants.IMPRATIO_FACTOR,
            tolerance=solver.tolerance * variants.TOLERANCE_FACTOR,
        )
    return solver


def _spec_with_scene(spec: TaskSpec, scene: Scene, structure: Structure) -> TaskSpec:
    props = tuple(prop.name for prop in scene.props)
    lacks = dict.fromkeys(FAULTS, "a target under `physical_faults` in its spec")
    for fault in TERRAIN_FAULTS:
        lacks[fault] = "a model of its own with a plane for a floor (kind: mujoco)"
    return replace(
        spec,
        structure=structure,
        bodies=props,
        contacts=tuple(str(contact) for contact in scene.contacts),
        things=(ROBOT, *props) if spec.image_px else (),
        joints=tuple(joint.name for joint in scene.joints),
        servo_time_s=max(joint.damping / joint.stiffness for joint in scene.joints),
        on_mujoco=True,
        lacks=lacks,
    )


def _default_targets(task: BatchedTask, setup: Setup) -> dict[str, tuple[str, ...]]:
    """Return each physical fault's targets. A prop is one only if the setup gives the value that the fault changes."""
    free_props = tuple(prop.name for prop in task.scene.props if prop.free)
    props_with_mass = tuple(name for name in free_props if name in setup.mass_kg)

    targets = dict.fromkeys(("payload", "added_mass", "contact_stiffness", "restitution"), props_with_mass)
    targets["friction"] = tuple(setup.friction)
    targets["slip"] = tuple(setup.friction)
    for fault in _ON_JOINT_GROUPS:
        targets[fault] = tuple(task.scene.groups)
    targets["centre_of_mass"] = tuple(name for name in props_with_mass if name in setup.halves)
    targets["part_pose"] = tuple(name for name in free_props if name in setup.spots)
    targets["push"] = (*free_props, TOOL)
    targets["joint_offset"] = tuple(task.spec.joints)
    targets["camera_pose"] = (CAMERA,) if task.spec.image_px else ()
    return {fault: names for fault, names in targets.items() if names}


def _nominal_ranges(setup: Setup) -> dict[tuple[str, str, str], tuple[float, float]]:
    """Return the setup's masses and frictions in the form of `TaskSpec.nominal`."""
    nominal = {}
    for name, mass_kg in setup.mass_kg.items():
        nominal["payload", name, "mass_kg"] = (mass_kg, mass_kg)
    for fault in ("friction", "slip"):
        for name, coefficient in setup.friction.items():
            nominal[fault, name, "coefficient"] = (coefficient, coefficient)
    return nominal
