"""Convert a batched task's bodies to USD, from the same MJCF that MuJoCo runs."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import mujoco_usd_converter
import trimesh

from simgate.faults.content import hull_of
from simgate.tasks.scene import Prop, Solver


@functools.cache
def _scratch_folder() -> Path:
    """Return a temporary folder that lasts as long as the process."""
    folder = tempfile.mkdtemp(prefix="simgate-usd-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@functools.cache
def body_to_usd(name: str, body_xml: str, solver: Solver, assets_xml: str = "") -> str:
    """Convert one MJCF body, with the meshes in `assets_xml`, and return the path of the USD file."""
    folder = Path(tempfile.mkdtemp(dir=_scratch_folder()))
    asset_element = _write_meshes(assets_xml, folder)
    mjcf_file = folder / f"{name}.xml"
    mjcf_file.write_text(
        f'<mujoco model="{name}_model"><compiler angle="radian"/>'
        f'<default><geom friction="{solver.friction}" solref="{solver.contact_time_s} 1"/></default>'
        f"{asset_element}<worldbody>{body_xml}</worldbody></mujoco>"
    )
    converter = mujoco_usd_converter.Converter(scene=False)
    return str(converter.convert(str(mjcf_file), str(folder / "usd")).path)


def prop_to_usd(prop: Prop, solver: Solver) -> str:
    """Convert a prop, and return the path of the USD file.

    A fixed prop is welded to an anchor, which a reset may move. That makes it an articulation, which takes two bodies.
    As a kinematic rigid body it would keep six heavily weighted degrees of freedom, and those slow the solver.
    """
    if prop.free:
        body_xml = f'<body name="{prop.name}"><freejoint/>{prop.contents}</body>'
        return body_to_usd(prop.name, body_xml, solver, prop.assets)
    inertial = '<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>'
    body_xml = f'<body name="anchor">{inertial}<body name="{prop.name}">{prop.joint}{prop.contents}</body></body>'
    return body_to_usd(prop.name, body_xml, solver)


def _write_meshes(assets_xml: str, folder: Path) -> str:
    """Write each mesh's convex hull as an STL file, and return an `<asset>` element that names the files.

    MuJoCo makes a hull from a list of vertices, but the converter takes only files.
    """
    asset_element = ElementTree.fromstring(f"<asset>{assets_xml}</asset>")
    for mesh in asset_element:
        path = folder / f"{mesh.get('name')}.stl"
        vertices = hull_of(mesh.attrib.pop("vertex"))
        trimesh.convex.convex_hull(vertices).export(path)
        mesh.set("file", str(path))
    return ElementTree.tostring(asset_element, encoding="unicode")
