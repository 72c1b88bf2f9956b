"""Load a user's MJCF or URDF model, and add what its task.yaml asks for."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco

from simgate.engines.mujoco.names import COLLIDES_WITH_ALL
from simgate.engines.mujoco.scans import add_mesh
from simgate.errors import InputError, describe_error
from simgate.tasks.source import TaskSource

_INCLUDED_FILE = re.compile(r"""<(?:include|model)\b[^>]*\bfile=["']([^"']+)""")
_SERVO_JOINTS = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)


def load_model(source: TaskSource, edit: Any = None) -> tuple[mujoco.MjSpec, mujoco.MjModel, list[str]]:
    """Return the spec, its compiled model, and the files they came from. `edit` may change the spec beforehand."""
    binding = source.binding
    path = Path(source.folder) / binding["model"]
    if not path.is_file():
        raise InputError(f"model: there is no file {path}.")
    try:
        if path.suffix.lower() == ".urdf":
            spec = _read_urdf(path, binding["floating"])
            files = [path]
        else:
            spec = mujoco.MjSpec.from_file(str(path))
            files = _with_included_files(path)
        files += _asset_files(spec, path.parent)
        _add_declared_parts(spec, binding)
        for name, options in (binding["scenery"] | binding["parts"]).items():
            mesh_path = Path(source.folder) / options["mesh"]
            add_mesh(spec, name, mesh_path, options)
            files.append(mesh_path)
        if edit:
            edit(spec)
        # MuJoCo would otherwise restart an episode that diverges, with only a warning.
        spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)
        return spec, spec.compile(), [str(file) for file in files if file.is_file()]
    except (ValueError, ElementTree.ParseError) as error:
        reason = describe_error(error).removeprefix("ValueError: ")
        raise InputError(f"model: {path.name} does not load: {reason}") from error


def _with_included_files(path: Path) -> list[Path]:
    """Return an MJCF file and all that it includes, directly or not."""
    files = [path]
    for file in files:  # The list grows as includes are found.
        for name in _INCLUDED_FILE.findall(file.read_text(errors="replace")):
            candidates = {path.parent / name, file.parent / name}
            files += [included for included in candidates if included.is_file() and included not in files]
    return files


def _asset_files(spec: mujoco.MjSpec, folder: Path) -> list[Path]:
    shapes = [folder / spec.meshdir / shape.file for shape in (*spec.meshes, *spec.hfields) if shape.file]
    textures = [folder / spec.texturedir / texture.file for texture in spec.textures if texture.file]
    return shapes + textures


def _read_urdf(path: Path, floating: bool) -> mujoco.MjSpec:
    """Read a URDF so that each link stays a body under its own name."""
    robot = ElementTree.parse(path).getroot()
    if any("xacro" in element.tag for element in robot.iter()):
        raise InputError(f"model: {path.name} contains xacro. Expand it first.")
    for mesh in robot.iter("mesh"):
        mesh.set("filename", str(_locate_mesh(mesh.get("filename", ""), path)))
    compiler = _child(_child(robot, "mujoco"), "compiler")
    compiler.attrib = {"fusestatic": "false", "strippath": "false"} | compiler.attrib

    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
    spec.modelfiledir = str(path.parent)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    base = spec.worldbody.first_body()
    if base and not floating and not base.joints:
        # MuJoCo would let a link collide with a parent that is fixed to the world.
        for link in base.bodies:
            spec.add_exclude(bodyname1=base.name, bodyname2=link.name)
    return spec


def _locate_mesh(filename: str, urdf: Path) -> Path:
    """Look for a mesh in the folders above the URDF, both with and without the name of its `package://`."""
    parts = Path(re.sub(r"^(package|model|file)://", "", filename)).parts
    for folder in urdf.parents:
        for candidate in (folder.joinpath(*parts), folder.joinpath(*parts[1:])):
            if candidate.is_file():
                return candidate
    return Path(*parts)


def _child(parent: ElementTree.Element, tag: str) -> ElementTree.Element:
    """Return the child with that tag, and add one if there is none."""
    child = parent.find(tag)
    return ElementTree.SubElement(parent, tag) if child is None else child


def _add_declared_parts(spec: mujoco.MjSpec, binding: Mapping[str, Any]) -> None:
    """Add what a URDF has no way to say: servos, a floating base, a floor and a time step."""
    if binding["servos"]:
        _add_servos(spec, binding["servos"])
    if binding["floating"]:
        base = spec.worldbody.first_body()
        if not base or base.joints:
            raise InputError("floating: the model's first body has a joint already.")
        base.add_freejoint()
    if binding["floor"]:
        _add_floor(spec)
    if binding["timestep_s"]:
        spec.option.timestep = binding["timestep_s"]


def _add_servos(spec: mujoco.MjSpec, gains: Mapping[str, float]) -> None:
    """Give a position servo to each hinge and slide that has no actuator."""
    driven = {actuator.target for actuator in spec.actuators}
    for joint in spec.joints:
        if joint.name not in driven and joint.type in _SERVO_JOINTS:
            servo = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=gains["stiffness"], kv=gains["damping"])


def _add_floor(spec: mujoco.MjSpec) -> None:
    floor = spec.worldbody.add_body(name="floor")
    floor.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=[0, 0, 0.1],
        contype=COLLIDES_WITH_ALL,
        conaffinity=COLLIDES_WITH_ALL,
        group=0,
    )
    spec.worldbody.add_light(pos=[0, 0, 5], dir=[0.2, 0.3, -1], castshadow=False)
