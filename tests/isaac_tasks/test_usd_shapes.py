"""A prim's triangles have the bounds that USD itself computes, and the colours of its materials."""

import numpy as np
import pytest

pytestmark = pytest.mark.isaac

PAINTED = """#usda 1.0
def Material "preview" {
    color3f inputs:diffuseColor = (1, 0, 0)
    def Shader "surface" {
        color3f inputs:diffuseColor.connect = </preview.inputs:diffuseColor>
    }
}
def Material "omni" {
    def Shader "surface" {
        color3f inputs:diffuse_color_constant = (0, 1, 0)
    }
}
def Mesh "house" (prepend apiSchemas = ["MaterialBindingAPI"]) {
    point3f[] points = [(0, 0, 0), (2, 0, 0), (2, 1, 0), (0, 1, 0), (1, 2, 0)]
    int[] faceVertexCounts = [4, 3]
    int[] faceVertexIndices = [0, 1, 2, 3, 3, 2, 4]
    rel material:binding = </preview>
    def GeomSubset "roof" (prepend apiSchemas = ["MaterialBindingAPI"]) {
        uniform token familyName = "materialBind"
        int[] indices = [1]
        rel material:binding = </omni>
    }
}
def Cube "plain" {
    color3f[] primvars:displayColor = [(0, 0, 1)]
}
"""


@pytest.fixture
def stage():
    from pxr import Usd

    return Usd.Stage.CreateInMemory()


@pytest.mark.parametrize("axis", "XYZ")
@pytest.mark.parametrize("kind", ["Cube", "Sphere", "Cylinder", "Capsule", "Cone"])
def test_a_primitive_fills_its_extent(stage, kind, axis):
    from pxr import Usd, UsdGeom

    from simgate.isaac_tasks.registered.usd_shapes import meshes_of  # noqa: TID251

    prim = stage.DefinePrim("/shape", kind)
    for name, value in {"axis": axis, "radius": 0.2, "height": 1.5, "size": 0.7}.items():
        if prim.HasAttribute(name):
            prim.GetAttribute(name).Set(value)
    [(vertices, _, colour)] = meshes_of(prim)
    extent = UsdGeom.Boundable.ComputeExtentFromPlugins(UsdGeom.Boundable(prim), Usd.TimeCode.Default())
    assert np.array([vertices.min(axis=0), vertices.max(axis=0)]) == pytest.approx(np.array(extent), abs=0.01)
    assert colour is None


def test_polygons_are_cut_into_triangles_and_keep_the_colour_of_their_material(stage):
    from simgate.isaac_tasks.registered.usd_shapes import meshes_of  # noqa: TID251

    stage.GetRootLayer().ImportFromString(PAINTED)
    faces_by_colour = {colour: faces.tolist() for _, faces, colour in meshes_of(stage.GetPrimAtPath("/house"))}
    assert faces_by_colour == {(1, 0, 0): [[0, 1, 2], [0, 2, 3]], (0, 1, 0): [[3, 2, 4]]}
    assert [colour for _, _, colour in meshes_of(stage.GetPrimAtPath("/plain"))] == [(0, 0, 1)]
