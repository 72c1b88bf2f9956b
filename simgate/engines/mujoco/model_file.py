"""Load a team's MJCF or URDF, and add what its task's file asks for."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco

from simgate.engines.mujoco.scans import add_mesh
from simgate.errors import InputError, describe
from simgate.tasks.source import TaskSource


def load_model(source: TaskSource, edit: Any = None) -> tuple[mujoco.MjSpec, mujoco.MjModel, list[str]]:
    """Return its spec, the model, and their files. `edit` may change the spec before it is compiled."""
    binding, path = source.binding, Path(source.folder) / source.binding["model"]
    if not path.is_file():
        raise InputError(f"model: there is no file {path}.")
    try:
        spec, files = _read_urdf(path, binding["floating"]) if path.suffix.lower() == ".urdf" else _read_mjcf(path)
        files += [str(path.parent / spec.meshdir / one.file) for one in (*spec.meshes, *spec.hfields) if one.file]
        files += [str(path.parent / spec.texturedir / one.file) for one in spec.textures if one.file]
        _complete(spec, binding)
        for name, given in (binding["scenery"] | binding["parts"]).items():
            add_mesh(spec, name, mesh := Path(source.folder) / given["mesh"], given)
            files.append(str(mesh))
        if edit:
            edit(spec)
        spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)
        return spec, spec.compile(), [file for file in files if Path(file).is_file()]
    except (ValueError, ElementTree.ParseError) as error:
        raise InputError(f"model: {path.name} does not load: {describe(error).removeprefix('ValueError: ')}") from error


def _read_mjcf(path: Path) -> tuple[mujoco.MjSpec, list[str]]:
    spec, files = mujoco.MjSpec.from_file(str(path)), [path]
    for file in files:
        for name in re.findall(r"""<(?:include|model)\b[^>]*\bfile=["']([^"']+)""", file.read_text(errors="replace")):
            files += [one for one in {path.parent / name, file.parent / name} if one.is_file() and one not in files]
    return spec, list(map(str, files))


def _read_urdf(path: Path, floating: bool) -> tuple[mujoco.MjSpec, list[str]]:
    """Links keep their names, and `package://` is looked for in the folders above the file."""
    robot = ElementTree.parse(path).getroot()
    if any("xacro" in element.tag for element in robot.iter()):
        raise InputError(f"model: {path.name} holds xacro. Expand it first.")
    for mesh in robot.iter("mesh"):
        parts = Path(re.sub(r"^(package|model|file)://", "", mesh.get("filename", ""))).parts
        places = (folder.joinpath(*parts[skip:]) for folder in path.parents for skip in (0, 1))
        mesh.set("filename", str(next((place for place in places if place.is_file()), Path(*parts))))
    if (settings := robot.find("mujoco")) is None:
        settings = ElementTree.SubElement(robot, "mujoco")
    if (compiler := settings.find("compiler")) is None:
        compiler = ElementTree.SubElement(settings, "compiler")
    compiler.attrib = {"fusestatic": "false", "strippath": "false"} | compiler.attrib
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
    spec.modelfiledir, spec.option.integrator = str(path.parent), mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    base = spec.worldbody.first_body()
    if (
        base and not floating and not base.joints
    ):  # MuJoCo lets a link collide with a parent that is fixed to the world.
        for link in base.bodies:
            spec.add_exclude(bodyname1=base.name, bodyname2=link.name)
    return spec, [str(path)]


def _complete(spec: mujoco.MjSpec, binding: Any) -> None:
    """What a URDF has no way to say."""
    if servos := binding["servos"]:
        driven = {one.target for one in spec.actuators}
        for joint in spec.joints:
            if joint.name not in driven and joint.type in (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE):
                servo = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
                servo.set_to_position(kp=servos["stiffness"], kv=servos["damping"])
    if binding["floating"]:
        if not (base := spec.worldbody.first_body()) or base.joints:
            raise InputError("floating: the model's first body has a joint already.")
        base.add_freejoint()
    if binding["floor"]:
        floor = spec.worldbody.add_body(name="floor")
        floor.add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.1], contype=2**31 - 1, conaffinity=2**31 - 1, group=0
        )
        spec.worldbody.add_light(pos=[0, 0, 5], dir=[0.2, 0.3, -1], castshadow=False)
    if binding["timestep_s"]:
        spec.option.timestep = binding["timestep_s"]
