"""Read and write the shapes that the fault `part_shape` takes.

Each shape is one string, called an option: the name of a built-in shape, or the coordinates of a convex hull's corners.
A mesh is reduced to those corners, so a stored suite contains the whole shape and does not need the mesh's file.
"""

import io
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.errors import describe_error, suggest
from simgate.faults.content import SHAPES, hull_of
from simgate.scenarios.values import parse_number
from simgate.workspace.documents import KeyProblem, Keys, as_list

MAX_CORNERS = 64
MAX_MESH_MIB = 64
MIN_SIDE_M = 0.008
MAX_SIDE_M = 0.12
_GRID_STEPS_PER_M = 1e5
_MESH_SUFFIXES = (".stl", ".obj", ".ply", ".off")

_NAME = {"enum": list(SHAPES)}
SCHEMA: dict[str, Any] = {
    "shape": {"anyOf": [_NAME, {"type": "array", "items": _NAME, "minItems": 1}], "description": "Each is as likely"},
    "mesh": {"type": "string", "description": f"A file beside or below the scenario's: {', '.join(_MESH_SUFFIXES)}"},
    "scale": {"type": "number", "exclusiveMinimum": 0, "description": "From the mesh's unit to metres"},
    "corners": {"type": "array", "items": {"type": "array", "items": {"type": "number"}}, "description": "In m"},
}
"""The JSON Schema of the keys that give a shape."""


def parse_shapes(keys: Keys, entry: Mapping[str, Any], folder: Path | None) -> tuple[str, ...]:
    """Return the options that a `part_shape` entry gives. `folder` is where a mesh file is looked for."""
    sources = [key for key in ("shape", "mesh", "corners") if key in entry]
    if len(sources) != 1 or ("scale" in entry and sources != ["mesh"]):
        raise KeyProblem(keys, "it takes one of `shape`, `mesh` (with a `scale` if need be) and `corners`.")
    [source] = sources
    try:
        if source == "shape":
            return _parse_names(as_list(entry["shape"]))
        if source == "corners":
            points_m = np.array([[parse_number(value) for value in point] for point in entry["corners"]])
        else:
            vertices = _read_mesh(str(entry["mesh"]), folder)
            points_m = vertices * parse_number(entry.get("scale", 1))
        return (_hull_option(points_m),)
    except (ValueError, TypeError) as error:
        raise KeyProblem([*keys, source], str(error)) from error


def write_shapes(options: tuple[str, ...]) -> dict[str, object]:
    """Write options as `parse_shapes` reads them."""
    if options[0] in SHAPES:
        return {"shape": list(options)}
    return {"corners": hull_of(options[0]).tolist()}


def describe_shapes(options: tuple[str, ...]) -> str:
    """Describe options in words: by their names, or by the size of the hull."""
    if options[0] in SHAPES:
        return " or ".join(options)
    sides_mm = 1e3 * np.ptp(hull_of(options[0]), axis=0)
    size = " × ".join(f"{side_mm:.1f}" for side_mm in sides_mm)
    return f"a hull of {size} mm"


def _parse_names(names: Any) -> tuple[str, ...]:
    for name in names or [""]:  # An empty list is refused too.
        if name not in SHAPES:
            raise ValueError(f"there is no shape '{name}'. {suggest(str(name), SHAPES)}")
    return tuple(sorted(set(names)))


def _read_mesh(name: str, folder: Path | None) -> Floats:
    """Return the vertices of a mesh file, shaped (vertices, 3), in the file's own unit."""
    import trimesh

    relative_path = PurePosixPath(name)
    if folder is None or relative_path.is_absolute() or ".." in relative_path.parts:
        raise ValueError("the file must lie beside or below the scenario's own, so that it is versioned with it.")
    path = folder / name
    suffix = path.suffix.lower()
    if suffix not in _MESH_SUFFIXES:
        raise ValueError(f"it takes a file that ends in {', '.join(_MESH_SUFFIXES)}.")
    if not path.is_file():
        raise ValueError(f"there is no file {path}.")
    if path.stat().st_size > MAX_MESH_MIB * 2**20:
        raise ValueError(f"{path} is larger than {MAX_MESH_MIB} MiB. Only its hull counts, so simplify it.")
    try:
        mesh = trimesh.load_mesh(io.BytesIO(path.read_bytes()), suffix.removeprefix("."), skip_materials=True)
        return np.array(mesh.vertices, dtype=np.float64)
    except Exception as error:
        raise ValueError(f"{path} does not load as a mesh: {describe_error(error)}") from error


def _hull_option(points_m: Floats) -> str:
    """Return the corners of the points' convex hull, centred on the origin, as one string of coordinates in metres.

    They are rounded to a grid of 0.01 mm and sorted, so that reading the result again gives the same string.
    """
    from scipy.spatial import ConvexHull, QhullError

    _check_points(points_m)
    grid_points = np.unique(np.rint(points_m * _GRID_STEPS_PER_M).astype(np.int64), axis=0)
    try:
        corners = grid_points[np.sort(ConvexHull(grid_points).vertices)]
    except QhullError as error:
        raise ValueError("its points lie in one plane.") from error
    if len(corners) > MAX_CORNERS:
        corners = _thin_corners(corners)
    centre = (corners.min(axis=0) + corners.max(axis=0)) // 2
    coordinates = (corners - centre).ravel().tolist()
    return " ".join(f"{coordinate / _GRID_STEPS_PER_M:g}" for coordinate in coordinates)


def _check_points(points_m: Floats) -> None:
    if points_m.ndim != 2 or points_m.shape[1] != 3 or len(points_m) < 4 or not np.isfinite(points_m).all():
        raise ValueError("it takes four or more points of x, y and z.")
    sides_m = np.ptp(points_m, axis=0)
    if sides_m.min() < MIN_SIDE_M or sides_m.max() > MAX_SIDE_M:
        hint = " For a mesh in millimetres, add `scale: 0.001`." if sides_m.min() > 1 else ""
        size = " × ".join(f"{side_m:.3g}" for side_m in sides_m)
        raise ValueError(f"it measures {size} m, and each side takes {MIN_SIDE_M} to {MAX_SIDE_M}.{hint}")


def _thin_corners(corners: Ints) -> Ints:
    """Keep MAX_CORNERS corners by farthest-point sampling. Starting from each axis's extremes preserves the size."""
    chosen = list({*corners.argmin(axis=0), *corners.argmax(axis=0)})
    distance_to_chosen = np.min([np.linalg.norm(corners - corners[index], axis=1) for index in chosen], axis=0)
    while len(chosen) < MAX_CORNERS:
        farthest = distance_to_chosen.argmax()
        chosen.append(farthest)
        distance_to_chosen = np.minimum(distance_to_chosen, np.linalg.norm(corners - corners[farthest], axis=1))
    return corners[sorted(chosen)]
