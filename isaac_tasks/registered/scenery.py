"""Export a registered task's shapes from its USD stage, which is the same whichever back end runs the physics."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pxr import Gf, Usd, UsdGeom, UsdPhysics

from simgate.engines.scenery import FIXED_TO_SLOT, FIXED_TO_WORLD, Scenery, Shape

from ..tensors import as_numpy
from .poses import BodyPoses
from .usd_shapes import meshes_of

_MARKERS_PATH = "/Visuals"
_DRAWN_PURPOSES = (UsdGeom.Tokens.default_, UsdGeom.Tokens.render)
_FLATNESS_M = 0.002


def export_scenery(env: Any, poses: BodyPoses) -> Scenery:
    """Return the shapes that all slots share, and those of one slot of each variant."""
    scene = env.scene
    reader = _StageReader(scene, poses)
    for root in _shared_roots(scene.stage.GetPseudoRoot(), scene.env_ns):
        reader.add_asset(root, str(root.GetPath()), variant=None)

    variants, first_slots = np.unique(as_numpy(poses.slot_variants).astype(int), return_index=True)
    for variant, slot in zip(variants.tolist(), first_slots.tolist(), strict=True):
        for root, path in _assets_of_slot(scene, slot):
            reader.add_asset(root, path, variant)

    return Scenery(
        shapes=[shape for shape in reader.shapes if not _lies_on_floor(shape, reader.floor_heights_m)],
        floor_heights_m=reader.floor_heights_m,
        robot_body_count=poses.robot_body_count,
        checksum=poses.checksum,
        omitted=sorted(reader.omitted),
    )


def _shared_roots(parent: Usd.Prim, slots_path: str) -> Iterator[Usd.Prim]:
    """Yield the topmost prims that belong to no slot."""
    for prim in parent.GetChildren():
        path = str(prim.GetPath())
        if slots_path.startswith(f"{path}/"):
            yield from _shared_roots(prim, slots_path)
        elif path not in (slots_path, _MARKERS_PATH):
            yield prim


def _assets_of_slot(scene: Any, slot: int) -> list[tuple[Usd.Prim, str]]:
    """Return the prim that describes each of a slot's assets, with the path that the asset has in that slot.

    Without Isaac Sim, Isaac Lab 3 writes each asset to the stage only once, in the first slot that has it.
    """
    plan = getattr(scene, "clone_plan", None)
    if not plan:
        prims = scene.stage.GetPrimAtPath(scene.env_prim_paths[slot]).GetChildren()
        return [(prim, str(prim.GetPath())) for prim in prims]

    from isaaclab import cloner

    sources = cloner.path.get_asset_prototype_paths(plan)
    templates, starts = cloner.path.get_world_prototype_asset_templates(plan)
    world = plan.topology.world_prototype_layout[slot] + 1  # The first world is the one that all slots share.
    source_by_path = {
        templates[member].format(slot): sources[plan.topology.world_prototypes[member]]
        for member in range(starts[world], starts[world + 1])
    }
    outermost = [path for path in source_by_path if not any(path.startswith(f"{other}/") for other in source_by_path)]
    assets = [(scene.stage.GetPrimAtPath(source_by_path[path]), path) for path in outermost]
    return [(prim, path) for prim, path in assets if prim]


def _lies_on_floor(shape: Shape, floor_heights_m: Sequence[float]) -> bool:
    """Return whether a shape is only the picture of a ground plane. Its size depends on the number of slots."""
    heights_m = shape.vertices_m[:, 2]
    is_level = any(np.abs(heights_m - floor_m).max() < _FLATNESS_M for floor_m in floor_heights_m)
    return shape.body == FIXED_TO_WORLD and is_level


class _StageReader:
    """Collects shapes, each in the frame of what it moves with."""

    def __init__(self, scene: Any, poses: BodyPoses) -> None:
        self._scene = scene
        self._bodies = poses.bodies
        self._transforms = UsdGeom.XformCache()
        soft_assets = scene.deformable_objects | getattr(scene, "cable_objects", {})
        self._soft_paths = [asset.cfg.prim_path for asset in soft_assets.values()]
        self.shapes: list[Shape] = []
        self.floor_heights_m: list[float] = []
        self.omitted = set(soft_assets)

    def add_asset(self, root: Usd.Prim, path: str, variant: int | None) -> None:
        """Add an asset's visible shapes or, if it has none, those that it collides with.

        `path` is the asset's path in its slot. `variant` is None for an asset that belongs to no slot.
        """
        prims = [prim for prim in Usd.PrimRange(root, Usd.TraverseInstanceProxies()) if prim.IsA(UsdGeom.Gprim)]
        drawn = [prim for prim in prims if _is_visible(prim)] or [prim for prim in prims if _collides(prim)]
        for prim in prims:
            if prim.IsA(UsdGeom.Plane) and _collides(prim):
                self.floor_heights_m.append(self._world_transform(prim).ExtractTranslation()[2])

        for prim in drawn:
            prim_path = path + str(prim.GetPath()).removeprefix(str(root.GetPath()))
            if any(_is_within(prim_path, soft_path) for soft_path in self._soft_paths):
                continue
            carrier = self._tracked_carrier(prim, prim_path)
            if carrier:
                body, body_prim = carrier
                self._add_shapes(prim, self._world_transform(body_prim).RemoveScaleShear(), body, variant)
            elif any(_moves_freely(ancestor) for ancestor in _lineage(prim)):
                self.omitted.add(root.GetName())
            elif variant is None:
                self._add_shapes(prim, Gf.Matrix4d(1), FIXED_TO_WORLD, variant)
            else:
                self._add_shapes(prim, self._slot_transform(prim), FIXED_TO_SLOT, variant)

    def _tracked_carrier(self, prim: Usd.Prim, path: str) -> tuple[int, Usd.Prim] | None:
        """Return the index and the prim of the nearest body around a shape whose poses are recorded."""
        for ancestor in _lineage(prim):
            if not ancestor.HasAPI(UsdPhysics.RigidBodyAPI):
                continue
            for index, body in enumerate(self._bodies):
                if body.may_be_named(ancestor.GetName()) and _is_within(path, body.asset_path):
                    return index, ancestor
        return None

    def _slot_transform(self, prim: Usd.Prim) -> Gf.Matrix4d:
        """Return the frame of the slot in which a prim was written."""
        for ancestor in _lineage(prim):
            if str(ancestor.GetPath().GetParentPath()) == self._scene.env_ns:
                return self._world_transform(ancestor)
        return Gf.Matrix4d(1)

    def _is_terrain(self, prim: Usd.Prim) -> bool:
        terrain = self._scene.terrain
        return terrain is not None and _is_within(str(prim.GetPath()), terrain.cfg.prim_path)

    def _world_transform(self, prim: Usd.Prim) -> Gf.Matrix4d:
        return self._transforms.GetLocalToWorldTransform(prim)

    def _add_shapes(self, prim: Usd.Prim, frame: Gf.Matrix4d, body: int, variant: int | None) -> None:
        to_frame = np.array(self._world_transform(prim) * frame.GetInverse())  # USD's vectors are rows.
        is_mirrored = np.linalg.det(to_frame) < 0
        # A collider's colour is a default, and a terrain's is often black. The video chooses better ones for both.
        keeps_colour = _is_visible(prim) and not self._is_terrain(prim)
        for vertices, faces, own_colour in meshes_of(prim):
            colour = own_colour if keeps_colour else None
            vertices_m = vertices @ to_frame[:3, :3] + to_frame[3, :3]
            outward_faces = faces[:, ::-1] if is_mirrored else faces
            self.shapes.append(
                Shape(vertices_m.astype(np.float32), outward_faces.astype(np.int32), body, colour, variant)
            )


def _lineage(prim: Usd.Prim) -> Iterator[Usd.Prim]:
    """Yield a prim, and then each of its ancestors."""
    while not prim.IsPseudoRoot():
        yield prim
        prim = prim.GetParent()


def _is_within(path: str, asset_path: str) -> bool:
    """Return whether a path is that of an asset, which is a regular expression, or lies below it."""
    names = path.split("/")
    return any(re.fullmatch(asset_path, "/".join(names[:depth])) for depth in range(2, len(names) + 1))


def _is_visible(prim: Usd.Prim) -> bool:
    imageable = UsdGeom.Imageable(prim)
    return imageable.ComputeVisibility() != UsdGeom.Tokens.invisible and imageable.ComputePurpose() in _DRAWN_PURPOSES


def _collides(prim: Usd.Prim) -> bool:
    return any(ancestor.HasAPI(UsdPhysics.CollisionAPI) for ancestor in _lineage(prim))


def _moves_freely(prim: Usd.Prim) -> bool:
    if not prim.HasAPI(UsdPhysics.RigidBodyAPI):
        return False
    body = UsdPhysics.RigidBodyAPI(prim)
    return bool(body.GetRigidBodyEnabledAttr().Get() and not body.GetKinematicEnabledAttr().Get())
