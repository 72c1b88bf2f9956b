"""Turn a USD prim's geometry into coloured triangles."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import trimesh
from pxr import Usd, UsdGeom, UsdShade

from simgate.arrays import Floats, Ints
from simgate.engines.scenery import Colour

_SECTIONS = 24
"""The number of sides of a round shape."""
_COLOUR_INPUTS = ("diffuseColor", "diffuse_color_constant", "base_color")
"""What UsdPreviewSurface, OmniPBR and MaterialX each call a surface's colour."""
_COLUMNS_BY_AXIS = {"X": [2, 0, 1], "Y": [1, 2, 0], "Z": [0, 1, 2]}
"""The order of coordinates that turns a shape along z into one along that axis."""

ColouredMesh = tuple[Floats, Ints, Colour | None]
"""Vertices of shape (vertices, 3) in the prim's own frame, faces of shape (triangles, 3), and their colour."""


def meshes_of(prim: Usd.Prim) -> Iterator[ColouredMesh]:
    """Yield a mesh for each of the prim's materials. Yield nothing for a prim with no surface, such as a curve."""
    if prim.IsA(UsdGeom.Mesh):
        yield from _split_by_material(UsdGeom.Mesh(prim))
        return
    primitive = _tessellate(prim)
    if primitive is not None:
        axis = prim.GetAttribute("axis").Get() if prim.HasAttribute("axis") else "Z"
        yield primitive.vertices[:, _COLUMNS_BY_AXIS[axis]], primitive.faces, _colour_of(prim)


def _tessellate(prim: Usd.Prim) -> Any:
    """Return a primitive as a mesh that lies along z, or None if the prim is not one."""

    def value(name: str) -> float:
        return float(prim.GetAttribute(name).Get())

    match prim.GetTypeName():
        case "Cube":
            return trimesh.creation.box([value("size")] * 3)
        case "Sphere":
            return trimesh.creation.icosphere(subdivisions=2, radius=value("radius"))
        case "Cylinder":
            return trimesh.creation.cylinder(value("radius"), value("height"), _SECTIONS)
        case "Capsule":
            return trimesh.creation.capsule(value("height"), value("radius"), count=[_SECTIONS // 2, _SECTIONS // 2])
        case "Cone":
            cone = trimesh.creation.cone(value("radius"), value("height"), _SECTIONS)
            return cone.apply_translation([0, 0, -value("height") / 2])
    return None


def _split_by_material(mesh: UsdGeom.Mesh) -> Iterator[ColouredMesh]:
    vertices = np.asarray(mesh.GetPointsAttr().Get() or (), dtype=np.float64).reshape(-1, 3)
    corner_counts = np.asarray(mesh.GetFaceVertexCountsAttr().Get() or (), dtype=np.intp)
    corners = np.asarray(mesh.GetFaceVertexIndicesAttr().Get() or (), dtype=np.intp)
    triangles, polygon_of_triangle = _triangulate(corner_counts, corners)
    if mesh.GetOrientationAttr().Get() == UsdGeom.Tokens.leftHanded:
        triangles = triangles[:, ::-1]

    colours = [_colour_of(mesh.GetPrim())]
    colour_of_polygon = np.zeros(len(corner_counts), dtype=np.intp)
    for subset in UsdShade.MaterialBindingAPI(mesh).GetMaterialBindSubsets():
        colour_of_polygon[np.asarray(subset.GetIndicesAttr().Get() or (), dtype=np.intp)] = len(colours)
        colours.append(_colour_of(subset.GetPrim()))

    colour_of_triangle = colour_of_polygon[polygon_of_triangle]
    for index in np.unique(colour_of_triangle):
        yield vertices, triangles[colour_of_triangle == index], colours[index]


def _triangulate(corner_counts: Ints, corners: Ints) -> tuple[Ints, Ints]:
    """Cut each polygon into a fan. Return the triangles, and the polygon that each comes from."""
    triangle_counts = np.maximum(corner_counts - 2, 0)
    polygons = np.repeat(np.arange(len(corner_counts)), triangle_counts)
    first_corners = (np.cumsum(corner_counts) - corner_counts)[polygons]
    first_triangles = (np.cumsum(triangle_counts) - triangle_counts)[polygons]
    second_corners = first_corners + 1 + np.arange(len(polygons)) - first_triangles
    return corners[np.column_stack([first_corners, second_corners, second_corners + 1])], polygons


def _colour_of(prim: Usd.Prim) -> Colour | None:
    """Return the plain colour of the prim's material, or else its display colour. Textures are not read."""
    for value in _candidate_colours(prim):
        if np.shape(value) == (3,):
            red, green, blue = map(float, value)
            return red, green, blue
    return None


def _candidate_colours(prim: Usd.Prim) -> Iterator[Any]:
    material, _ = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()
    if material:
        for part in Usd.PrimRange(material.GetPrim(), Usd.TraverseInstanceProxies()):
            for name in _COLOUR_INPUTS:
                colour_input = UsdShade.ConnectableAPI(part).GetInput(name)
                if colour_input:
                    yield from (attribute.Get() for attribute in colour_input.GetValueProducingAttributes())
    display_colour = UsdGeom.PrimvarsAPI(prim).FindPrimvarWithInheritance("displayColor")
    if display_colour and display_colour.Get():
        yield np.asarray(display_colour.Get()).mean(axis=0)
