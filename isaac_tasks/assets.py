"""USD assets, converted from the same MJCF that MuJoCo runs."""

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
def _scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="simgate-usd-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@functools.cache
def to_usd(name: str, body: str, solver: Solver, assets: str = "") -> str:
    """The path of a USD file for one MJCF body."""
    folder = Path(tempfile.mkdtemp(dir=_scratch()))
    source = folder / f"{name}.xml"
    source.write_text(
        f'<mujoco model="{name}_model"><compiler angle="radian"/>'
        f'<default><geom friction="{solver.friction}" solref="{solver.contact_time_s} 1"/></default>'
        f"{_as_files(assets, folder)}<worldbody>{body}</worldbody></mujoco>"
    )
    return str(mujoco_usd_converter.Converter(scene=False).convert(str(source), str(folder / "usd")).path)


def prop_usd(prop: Prop, solver: Solver) -> str:
    """A fixed prop is welded to an anchor, which a reset may move.

    That makes it an articulation, which takes two bodies. As a kinematic rigid body it would keep six heavily weighted
    degrees of freedom, and those slow the solver.
    """
    if prop.free:
        return to_usd(prop.name, f'<body name="{prop.name}"><freejoint/>{prop.contents}</body>', solver, prop.assets)
    anchor = '<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>'
    body = f'<body name="anchor">{anchor}<body name="{prop.name}">{prop.joint}{prop.contents}</body></body>'
    return to_usd(prop.name, body, solver)


def _as_files(assets: str, folder: Path) -> str:
    """MuJoCo makes a hull from bare corners, and the converter takes only files."""
    listed = ElementTree.fromstring(f"<asset>{assets}</asset>")
    for mesh in listed:
        path = folder / f"{mesh.get('name')}.stl"
        trimesh.convex.convex_hull(hull_of(mesh.attrib.pop("vertex"))).export(path)
        mesh.set("file", str(path))
    return ElementTree.tostring(listed, encoding="unicode")
