"""A scanned mesh as a body. MuJoCo would collide only with its convex hull, which for a cell is one solid block."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats
from simgate.errors import InputError, describe

MOST_BYTES, MOST_SAMPLES, MOST_BOXES = 256 << 20, 5_000_000, 10_000
_MOST_DRAWN = 200_000
"""Faces. A larger mesh is drawn as what collides."""


def add_mesh(spec: mujoco.MjSpec, name: str, path: Path, given: Mapping[str, Any]) -> None:
    """As scenery, or with a mass as a free part."""
    vertices, faces = _read(path, given)
    yaw, mass_kg = given["yaw_rad"], given.get("mass_kg")
    body = spec.worldbody.add_body(
        name=name, pos=given["position_m"], quat=[math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)]
    )
    # A model's own default may switch collisions off.
    solid = {"contype": 2**31 - 1, "conaffinity": 2**31 - 1, "condim": 3, "rgba": [0.7, 0.68, 0.62, 1]}
    if mass_kg:
        body.add_freejoint()
    if given["collide"] == "hull":
        spec.add_mesh(name=name, uservert=vertices.ravel())
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, group=0, mass=mass_kg or 1.0, **solid)
        return
    boxes, drawn = cover(vertices[faces], given["resolution_m"], path.name), len(faces) <= _MOST_DRAWN
    volumes = np.prod(boxes[:, 1] - boxes[:, 0], axis=1)
    for (low, high), share in zip(boxes, volumes / volumes.sum(), strict=True):
        place = {"pos": (low + high) / 2, "size": (high - low) / 2, "mass": share * (mass_kg or 1.0)}
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, group=3 * drawn, **place, **solid)
    if drawn:
        spec.add_mesh(
            name=name,
            uservert=vertices.ravel(),
            userface=faces.ravel(),
            inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
        )
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, group=0, mass=0, **solid | {"contype": 0, "conaffinity": 0}
        )


def _read(path: Path, given: Mapping[str, Any]) -> tuple[Floats, Any]:
    import trimesh

    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise InputError(f"there is no file {path} of {MOST_BYTES >> 20} MiB or less.")
    try:
        mesh = trimesh.load_mesh(path, skip_materials=True)
        vertices, faces = np.array(mesh.vertices) * given["scale"], np.array(mesh.faces)
    except Exception as error:
        raise InputError(f"{path} does not load as a mesh: {describe(error)}") from error
    if not len(faces) or not np.isfinite(vertices).all():
        raise InputError(f"{path} has no faces. Turn a point cloud into a mesh first.")
    if (size_m := np.ptp(vertices, axis=0).max()) > (5 if "mass_kg" in given else 200):
        raise InputError(f"{path} measures {size_m:g} m. For a mesh in millimetres, add `scale: 0.001`.")
    return (vertices[:, [0, 2, 1]] * (1, -1, 1) if given["up"] == "y" else vertices), faces


def cover(triangles: Floats, resolution_m: float, name: str) -> Floats:
    """(boxes, 2, 3): low and high corners of boxes that hold the surface, which need not be closed.

    The cubes that it passes through are merged into boxes, and each box is shrunk to the surface inside it. One that
    is then thin grows behind the surface, so that a level table stays at its height and nothing falls through.
    """
    points, normals = _samples(triangles, resolution_m / 2, name)
    # Round coordinates would lie on the grid's planes. A wall and a table share no box, though they share a cube.
    cubes = np.column_stack([np.floor(points / resolution_m + 0.37), np.abs(normals).argmax(axis=1)]).astype(np.int64)
    cubes, owners = np.unique(cubes, axis=0, return_inverse=True)
    places, box_of = (
        {cube: index for index, cube in enumerate(map(tuple, cubes.tolist()))},
        np.zeros(len(cubes), np.intp),
    )
    for number, members in enumerate(_merged(places)):
        if number == MOST_BOXES:
            raise InputError(f"{name} takes more than {MOST_BOXES:,} boxes. Crop it, or raise its resolution_m.")
        box_of[members] = number
    owners, count = box_of[owners.ravel()], box_of.max() + 1
    low, high, (facing, across) = np.full((count, 3), np.inf), np.full((count, 3), -np.inf), np.zeros((2, count, 3))
    np.minimum.at(low, owners, points)
    np.maximum.at(high, owners, points)
    np.add.at(facing, owners, normals)
    np.add.at(across, owners, np.abs(normals))
    # Along the surface, each reaches halfway to the next sample, so that neighbours leave no gap.
    along = across <= 0.5 * across.max(axis=1, keepdims=True)
    low, high = low - along * resolution_m / 4, high + along * resolution_m / 4
    # One that holds both sides of a sheet has no behind, and grows to both.
    lacks, downward = np.maximum(resolution_m - (high - low), 0) * ~along, (1 + facing / np.maximum(across, 1e-12)) / 2
    return np.stack([low - lacks * downward, high + lacks * (1 - downward)], axis=1)


def _samples(triangles: Floats, spacing_m: float, name: str) -> tuple[Floats, Floats]:
    """Points on a grid over each triangle, with its normal."""
    longest = np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2).max(axis=1)
    steps = np.maximum(np.ceil(longest / spacing_m), 1)
    if ((steps + 1) * (steps + 2) / 2).sum() > MOST_SAMPLES + 3 * len(triangles):
        raise InputError(f"{name} is too large for its resolution_m. Crop it, or raise that.")
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    points, facing = [], []
    for count in np.unique(steps).astype(int):
        first, second = np.triu_indices(count + 1)
        weights = np.column_stack([first, second - first, count - second]) / count
        points.append((weights @ triangles[steps == count]).reshape(-1, 3))
        facing.append(np.repeat(normals[steps == count], len(weights), axis=0))
    return np.concatenate(points), np.concatenate(facing)


def _merged(places: dict[tuple[int, ...], int]) -> Iterator[list[int]]:
    """Take the cubes out, a box at a time. Each grows along one axis after another, for as long as it stays full."""
    for first in list(places):
        if first not in places:
            continue
        members = [first]
        for axis in (2, 1, 0):
            face = list(members)
            while all(map(places.__contains__, face := [(*c[:axis], c[axis] + 1, *c[axis + 1 :]) for c in face])):
                members += face
        yield [places.pop(cube) for cube in members]
