"""Build a MuJoCo model that only shows a scenery. It is never stepped: each body is put where a trace has it."""

from collections.abc import Sequence

import mujoco
import numpy as np

from simgate.arrays import Floats
from simgate.engines.scenery import FIXED_TO_WORLD, Colour, Scenery, Shape

FIXED_GROUP = 1
"""The group of the geoms that do not move."""

_ROBOT_COLOURS = ((0.95, 0.55, 0.15), (0.25, 0.3, 0.38))
_OBJECT_COLOURS = ((0.2, 0.45, 0.85), (0.2, 0.65, 0.35), (0.8, 0.25, 0.25))
"""The colours that bodies get in turn where the scene gives them none, so that neighbours differ."""
_GRID = "grid"
_FLOOR = "floor"
_GRID_PERIOD_M = 1.0
_GAMMA = 2.2
"""USD's colours are linear, and MuJoCo's go to the screen as they are."""


def build_model(scenery: Scenery, body_count: int, region_m: Floats) -> mujoco.MjModel:
    """Return a model with a mocap body for each of a trace's bodies.

    `region_m` has the lower and the upper corner of what the camera can see, as (2, 3). Fixed triangles that are
    wholly to the side of it are left out, since a terrain may have millions.
    """
    spec = mujoco.MjSpec()
    _add_lighting(spec)
    _add_grid_materials(spec)
    centre_m = region_m.mean(axis=0)
    for height_m in scenery.floor_heights_m:
        floor = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], material=_FLOOR)
        floor.pos = [centre_m[0], centre_m[1], height_m]
        floor.group = FIXED_GROUP

    bodies = [spec.worldbody.add_body(mocap=True) for _ in range(body_count)]
    for shape in scenery.shapes:
        triangles_m = shape.vertices_m[shape.faces].astype(np.float64)
        if shape.body == FIXED_TO_WORLD:
            geom = _add_mesh(spec, spec.worldbody, _within(triangles_m, region_m))
        else:
            geom = _add_mesh(spec, bodies[shape.body], triangles_m)
        if geom:
            _paint(geom, shape, scenery.robot_body_count)

    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.stat.extent = float(np.ptp(region_m, axis=0).min())  # The clipping planes are shares of this.
    spec.visual.map.znear = 0.002
    spec.visual.quality.shadowsize = 0  # Shadows and smoothing are slow on a CPU.
    spec.visual.quality.offsamples = 0
    return spec.compile()


def place_bodies(model: mujoco.MjModel, data: mujoco.MjData, poses: Floats) -> None:
    """Put the bodies at one tick's poses, which are (bodies, 7)."""
    data.mocap_pos[:] = poses[:, :3]
    data.mocap_quat[:] = poses[:, 3:]
    mujoco.mj_kinematics(model, data)
    mujoco.mj_camlight(model, data)


def _add_lighting(spec: mujoco.MjSpec) -> None:
    """Add a sky, and a slanting sun that tells a step's tread from its riser."""
    spec.add_texture(
        name="sky",
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_GRADIENT,
        rgb1=[0.6, 0.72, 0.86],
        rgb2=[0.9, 0.92, 0.95],
        width=32,
        height=32,
    )
    spec.visual.headlight.ambient = [0.3] * 3
    spec.visual.headlight.diffuse = [0.25] * 3
    spec.visual.headlight.specular = [0] * 3
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=[0.5, 0.3, -1], diffuse=[0.6] * 3, specular=[0] * 3
    )


def _add_grid_materials(spec: mujoco.MjSpec) -> None:
    """Add a faint chequer, which shows that the ground moves under a camera that follows the robot."""
    spec.add_texture(
        name=_GRID,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.82, 0.82, 0.8],
        rgb2=[0.7, 0.71, 0.72],
        width=128,
        height=128,
    )
    for material in (
        spec.add_material(name=_GRID),
        spec.add_material(name=_FLOOR, texuniform=True, texrepeat=[2 / _GRID_PERIOD_M] * 2),
    ):
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = _GRID


def _within(triangles_m: Floats, region_m: Floats) -> Floats:
    """Return the triangles that reach into the region, as seen from above."""
    outlines_m = triangles_m[:, :, :2]
    overlaps = (outlines_m.max(axis=1) >= region_m[0, :2]) & (outlines_m.min(axis=1) <= region_m[1, :2])
    inside: Floats = triangles_m[overlaps.all(axis=1)]
    return inside


def _add_mesh(spec: mujoco.MjSpec, body: mujoco.MjsBody, triangles_m: Floats) -> mujoco.MjsGeom | None:
    """Add triangles of shape (triangles, 3, 3) as a geom, unless they have no area.

    No two triangles share a vertex, so that each is lit as the flat face that it is.
    """
    normals = np.cross(triangles_m[:, 1] - triangles_m[:, 0], triangles_m[:, 2] - triangles_m[:, 0])
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    has_area = lengths[:, 0] > 1e-12
    if not has_area.any():
        return None
    vertices_m = triangles_m[has_area].reshape(-1, 3)
    normals = np.repeat(normals[has_area] / lengths[has_area], 3, axis=0)
    if len(vertices_m) == 3:  # MuJoCo takes no mesh of fewer than four vertices.
        vertices_m = np.tile(vertices_m, (2, 1))
        normals = np.tile(normals, (2, 1))

    mesh = spec.add_mesh(name=str(len(spec.meshes)), inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
    mesh.uservert = vertices_m.ravel().tolist()
    mesh.usernormal = normals.ravel().tolist()
    mesh.userface = list(range(len(vertices_m)))
    # The grid shifts with the height, which shows the edge of a step that leads down and away.
    mesh.usertexcoord = ((vertices_m[:, :2] + vertices_m[:, 2:]).ravel() / _GRID_PERIOD_M).tolist()
    return body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, contype=0, conaffinity=0)


def _paint(geom: mujoco.MjsGeom, shape: Shape, robot_body_count: int) -> None:
    if shape.body == FIXED_TO_WORLD:
        geom.group = FIXED_GROUP
    if shape.colour:
        geom.rgba = [*np.clip(shape.colour, 0, 1) ** (1 / _GAMMA), 1]
    elif shape.body == FIXED_TO_WORLD:
        geom.material = _GRID
    else:
        palette: Sequence[Colour] = _ROBOT_COLOURS if shape.body < robot_body_count else _OBJECT_COLOURS
        geom.rgba = [*palette[shape.body % len(palette)], 1]
