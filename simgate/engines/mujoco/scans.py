"""Add a scanned mesh to a model as a body.

MuJoCo would collide only with the mesh's convex hull, which for a work cell is one solid block. So by default the
surface is covered with many small boxes, which collide in its place.
"""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.mujoco.names import COLLIDES_WITH_ALL
from simgate.errors import InputError, describe_error

MAX_FILE_MIB = 256
MAX_SAMPLES = 5_000_000
MAX_BOXES = 10_000
_MAX_DRAWN_FACES = 200_000
"""A larger mesh is drawn as the boxes that collide."""
_MAX_PART_M = 5
_MAX_SCENERY_M = 200
_GRID_OFFSET = 0.37
"""The grid is shifted by this share of a cube. Round coordinates would otherwise lie on its planes."""
_VISIBLE_GROUP = 0
_HIDDEN_GROUP = 3
_SOLID = {"contype": COLLIDES_WITH_ALL, "conaffinity": COLLIDES_WITH_ALL, "condim": 3, "rgba": [0.7, 0.68, 0.62, 1]}
"""These are all given, because a model's own default may switch collisions off."""
_ONLY_DRAWN = _SOLID | {"contype": 0, "conaffinity": 0}

_Cube = tuple[int, ...]
"""A cube's x, y and z on the grid, and the axis that the surface in it faces."""


def add_mesh(spec: mujoco.MjSpec, name: str, path: Path, options: Mapping[str, Any]) -> None:
    """Add a mesh as fixed scenery, or as a free part if its options in task.yaml give it a mass."""
    vertices, faces = _read_mesh(path, options)
    yaw = options["yaw_rad"]
    quaternion = [math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)]
    body = spec.worldbody.add_body(name=name, pos=options["position_m"], quat=quaternion)
    if options.get("mass_kg"):
        body.add_freejoint()
    mass_kg = options.get("mass_kg") or 1.0
    if options["collide"] == "hull":
        spec.add_mesh(name=name, uservert=vertices.ravel())
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, group=_VISIBLE_GROUP, mass=mass_kg, **_SOLID)
        return

    draws_mesh = len(faces) <= _MAX_DRAWN_FACES
    boxes = cover_with_boxes(vertices[faces], options["resolution_m"], path.name)
    volumes = np.prod(boxes[:, 1] - boxes[:, 0], axis=1)
    for (low, high), share in zip(boxes, volumes / volumes.sum(), strict=True):
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            group=_HIDDEN_GROUP if draws_mesh else _VISIBLE_GROUP,
            pos=(low + high) / 2,
            size=(high - low) / 2,
            mass=share * mass_kg,
            **_SOLID,
        )
    if draws_mesh:
        shell = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        spec.add_mesh(name=name, uservert=vertices.ravel(), userface=faces.ravel(), inertia=shell)
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, group=_VISIBLE_GROUP, mass=0, **_ONLY_DRAWN)


def _read_mesh(path: Path, options: Mapping[str, Any]) -> tuple[Floats, Any]:
    """Return the vertices in m with z up, and the faces."""
    import trimesh

    if not path.is_file() or path.stat().st_size > MAX_FILE_MIB * 2**20:
        raise InputError(f"there is no file {path} of {MAX_FILE_MIB} MiB or less.")
    try:
        mesh = trimesh.load_mesh(path, skip_materials=True)
        vertices = np.array(mesh.vertices) * options["scale"]
        faces = np.array(mesh.faces)
    except Exception as error:
        raise InputError(f"{path} does not load as a mesh: {describe_error(error)}") from error
    if not len(faces) or not np.isfinite(vertices).all():
        raise InputError(f"{path} has no faces. Turn a point cloud into a mesh first.")
    size_m = np.ptp(vertices, axis=0).max()
    max_size_m = _MAX_PART_M if "mass_kg" in options else _MAX_SCENERY_M
    if size_m > max_size_m:
        raise InputError(f"{path} measures {size_m:g} m. For a mesh in millimetres, add `scale: 0.001`.")
    if options["up"] == "y":
        vertices = vertices[:, [0, 2, 1]] * (1, -1, 1)
    return vertices, faces


def cover_with_boxes(triangles: Floats, resolution_m: float, name: str) -> Floats:
    """Return the low and the high corners, (boxes, 2, 3), of boxes that contain a surface, which need not be closed.

    The cubes that it passes through are merged into boxes, and each box is shrunk to the surface inside it. One that
    is then thin grows behind the surface, so that a level table stays at its height and nothing falls through.
    """
    points, normals = _sample_surface(triangles, resolution_m / 2, name)
    box_of_point = _assign_boxes(points, normals, resolution_m, name)
    shape = (box_of_point.max() + 1, 3)

    low = np.full(shape, np.inf)
    high = np.full(shape, -np.inf)
    np.minimum.at(low, box_of_point, points)
    np.maximum.at(high, box_of_point, points)
    normal_sums = np.zeros(shape)
    unsigned_normal_sums = np.zeros(shape)
    np.add.at(normal_sums, box_of_point, normals)
    np.add.at(unsigned_normal_sums, box_of_point, np.abs(normals))

    # Along the surface, each box reaches halfway to the next sample, so that neighbours leave no gap.
    is_along_surface = unsigned_normal_sums <= 0.5 * unsigned_normal_sums.max(axis=1, keepdims=True)
    margin_m = is_along_surface * resolution_m / 4
    low = low - margin_m
    high = high + margin_m

    # Across the surface, each box grows behind it. One that contains both sides of a sheet grows to both.
    growth_m = np.maximum(resolution_m - (high - low), 0) * ~is_along_surface
    share_downward = (1 + normal_sums / np.maximum(unsigned_normal_sums, 1e-12)) / 2
    low = low - growth_m * share_downward
    high = high + growth_m * (1 - share_downward)
    return np.stack([low, high], axis=1)


def _sample_surface(triangles: Floats, spacing_m: float, name: str) -> tuple[Floats, Floats]:
    """Return the points of a grid over each triangle, and the triangle's normal at each."""
    longest_edges_m = np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2).max(axis=1)
    divisions = np.maximum(np.ceil(longest_edges_m / spacing_m), 1)
    sample_counts = (divisions + 1) * (divisions + 2) / 2
    if sample_counts.sum() > MAX_SAMPLES + 3 * len(triangles):
        raise InputError(f"{name} is too large for its resolution_m. Crop it, or raise that.")
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    points = []
    point_normals = []
    for count in np.unique(divisions).astype(int):
        first, second = np.triu_indices(count + 1)
        barycentric = np.column_stack([first, second - first, count - second]) / count
        points.append((barycentric @ triangles[divisions == count]).reshape(-1, 3))
        point_normals.append(np.repeat(normals[divisions == count], len(barycentric), axis=0))
    return np.concatenate(points), np.concatenate(point_normals)


def _assign_boxes(points: Floats, normals: Floats, resolution_m: float, name: str) -> Ints:
    """Return the number of the box that each point belongs to."""
    cells = np.floor(points / resolution_m + _GRID_OFFSET)
    facing_axes = np.abs(normals).argmax(axis=1)  # So a wall and a table share no box, though they share a cell.
    cubes, cube_of_point = np.unique(
        np.column_stack([cells, facing_axes]).astype(np.int64), axis=0, return_inverse=True
    )
    indices = {tuple(cube): index for index, cube in enumerate(cubes.tolist())}
    box_of_cube = np.zeros(len(cubes), np.intp)
    for box, members in enumerate(_merge_cubes(indices)):
        if box == MAX_BOXES:
            raise InputError(f"{name} takes more than {MAX_BOXES:,} boxes. Crop it, or raise its resolution_m.")
        box_of_cube[members] = box
    return box_of_cube[cube_of_point.ravel()]


def _merge_cubes(remaining: dict[_Cube, int]) -> Iterator[list[int]]:
    """Yield the indices of each box's cubes, and remove those from `remaining`.

    A box grows along one axis after another, a layer at a time, for as long as it stays full.
    """
    for first in list(remaining):
        if first not in remaining:
            continue
        members = [first]
        for axis in (2, 1, 0):
            layer = _shifted(members, axis)
            while all(cube in remaining for cube in layer):
                members += layer
                layer = _shifted(layer, axis)
        yield [remaining.pop(cube) for cube in members]


def _shifted(cubes: list[_Cube], axis: int) -> list[_Cube]:
    """Return each cube's next neighbour along an axis."""
    return [(*cube[:axis], cube[axis] + 1, *cube[axis + 1 :]) for cube in cubes]
