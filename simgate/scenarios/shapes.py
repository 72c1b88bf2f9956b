"""The shapes that `part_shape` takes. A mesh becomes the corners of its convex hull, so a suite holds it whole."""

import io
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from simgate.arrays import Floats
from simgate.errors import describe, suggest
from simgate.faults.content import SHAPES, hull_of
from simgate.scenarios.values import parse_number
from simgate.workspace.documents import KeyProblem, Keys, as_list

MOST_CORNERS = 64
MOST_BYTES = 64 << 20
SIZES_M = (0.008, 0.12)
_KINDS = (".stl", ".obj", ".ply", ".off")
_ONE = {"enum": list(SHAPES)}
SCHEMA: dict[str, Any] = {
    "shape": {"anyOf": [_ONE, {"type": "array", "items": _ONE, "minItems": 1}], "description": "Each is as likely"},
    "mesh": {"type": "string", "description": f"A file beside or below the scenario's: {', '.join(_KINDS)}"},
    "scale": {"type": "number", "exclusiveMinimum": 0, "description": "From the mesh's unit to metres"},
    "corners": {"type": "array", "items": {"type": "array", "items": {"type": "number"}}, "description": "In m"},
}


def parse_shapes(keys: Keys, entry: Mapping[str, Any], folder: Path | None) -> tuple[str, ...]:
    given = [key for key in ("shape", "mesh", "corners") if key in entry]
    if len(given) != 1 or ("scale" in entry and given != ["mesh"]):
        raise KeyProblem(keys, "it takes one of `shape`, `mesh` (with a `scale` if need be) and `corners`.")
    [key] = given
    try:
        if key == "shape":
            return _named(as_list(entry[key]))
        if key == "corners":
            return (_as_option(np.array([[parse_number(value) for value in point] for point in entry[key]])),)
        return (_as_option(_read_mesh(str(entry[key]), folder) * parse_number(entry.get("scale", 1))),)
    except (ValueError, TypeError) as error:
        raise KeyProblem([*keys, key], str(error)) from error


def written_shapes(options: tuple[str, ...]) -> dict[str, object]:
    return {"shape": list(options)} if options[0] in SHAPES else {"corners": hull_of(options[0]).tolist()}


def describe_shapes(options: tuple[str, ...]) -> str:
    if options[0] in SHAPES:
        return " or ".join(options)
    return f"a hull of {' × '.join(f'{1e3 * size:.1f}' for size in np.ptp(hull_of(options[0]), axis=0))} mm"


def _named(names: Any) -> tuple[str, ...]:
    for name in names or [""]:
        if name not in SHAPES:
            raise ValueError(f"there is no shape '{name}'. {suggest(str(name), SHAPES)}")
    return tuple(sorted(set(names)))


def _read_mesh(name: str, folder: Path | None) -> Floats:
    import trimesh

    if folder is None or PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
        raise ValueError("the file must lie beside or below the scenario's own, so that it is versioned with it.")
    if (path := folder / name).suffix.lower() not in _KINDS:
        raise ValueError(f"it takes a file that ends in {', '.join(_KINDS)}.")
    if not path.is_file():
        raise ValueError(f"there is no file {path}.")
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is larger than {MOST_BYTES >> 20} MiB. Only its hull counts, so simplify it.")
    try:
        mesh = trimesh.load_mesh(io.BytesIO(path.read_bytes()), path.suffix[1:].lower(), skip_materials=True)
        return np.array(mesh.vertices, dtype=np.float64)
    except Exception as error:
        raise ValueError(f"{path} does not load as a mesh: {describe(error)}") from error


def _as_option(points: Floats) -> str:
    """In whole hundredths of a millimetre and in order, so that reading the result again gives the same."""
    from scipy.spatial import ConvexHull, QhullError

    if points.ndim != 2 or points.shape[1] != 3 or len(points) < 4 or not np.isfinite(points).all():
        raise ValueError("it takes four or more points of x, y and z.")
    if not SIZES_M[0] <= (sizes := np.ptp(points, axis=0)).min() <= sizes.max() <= SIZES_M[1]:
        hint = " For a mesh in millimetres, add `scale: 0.001`." if sizes.min() > 1 else ""
        found = " × ".join(f"{size:.3g}" for size in sizes)
        raise ValueError(f"it measures {found} m, and each side takes {SIZES_M[0]} to {SIZES_M[1]}.{hint}")
    steps = np.unique(np.rint(points * 1e5).astype(np.int64), axis=0)
    try:
        steps = steps[np.sort(ConvexHull(steps).vertices)]
    except QhullError as error:
        raise ValueError("its points lie in one plane.") from error
    if len(steps) > MOST_CORNERS:
        kept = list({*steps.argmin(axis=0), *steps.argmax(axis=0)})
        nearest = np.min([np.linalg.norm(steps - steps[index], axis=1) for index in kept], axis=0)
        while len(kept) < MOST_CORNERS:
            kept.append(nearest.argmax())
            nearest = np.minimum(nearest, np.linalg.norm(steps - steps[kept[-1]], axis=1))
        steps = steps[sorted(kept)]
    centred = steps - (steps.min(axis=0) + steps.max(axis=0)) // 2
    return " ".join(f"{value / 1e5:g}" for value in centred.ravel().tolist())
