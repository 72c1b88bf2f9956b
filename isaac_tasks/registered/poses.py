"""Read the pose of every body of a registered task, so that a video can be drawn from an episode's trace."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from simgate.engines.scenery import BODY_POSES, CHECKSUM, ORIGIN, VARIANT

from ..tensors import unwrapped
from .signals import as_wxyz

_CHECKSUM_RANGE = 2**24
"""A stored trace is in single precision, which has every whole number below this."""
_ANY_NAME = ""


@dataclass(frozen=True)
class TrackedBody:
    """Where on the stage a body is."""

    asset_path: str
    """A regular expression for the path of its asset's prim."""
    name: str = _ANY_NAME
    """The name of its own prim. A rigid object has only one body, whose name may differ between its variants."""

    def may_be_named(self, prim_name: str) -> bool:
        """Return whether a rigid body's prim of that name, within the asset, is this body."""
        return self.name in (_ANY_NAME, prim_name)


class BodyPoses:
    """The bodies of the assets that every slot has. The robot's come first."""

    def __init__(self, env: Any, robot: Any, slot_variants: torch.Tensor | None) -> None:
        """Find the bodies. `slot_variants` is None if the scene has one variant."""
        scene = env.scene
        others = [*scene.articulations.values(), *scene.rigid_objects.values()]
        others += scene.rigid_object_collections.values()
        self._assets = [robot]
        self._assets += [asset for asset in others if asset is not robot and asset.num_instances == env.num_envs]
        self.bodies = [body for asset in self._assets for body in _bodies_of(asset)]
        self.robot_body_count = len(robot.body_names)
        self.checksum = _checksum(env, self.bodies)

        # To pick the columns in simgate's order is several times faster than to roll each quaternion.
        columns = torch.arange(7 * len(self.bodies), device=env.device).view(-1, 7)
        self._columns = torch.cat([columns[:, :3], as_wxyz(columns[:, 3:])], dim=1).flatten()

        if slot_variants is None:
            slot_variants = torch.zeros(env.num_envs, device=env.device)
        self.slot_variants = slot_variants
        self._all_constants = {
            ORIGIN: torch.as_tensor(_slot_origins_m(scene), device=env.device),
            VARIANT: slot_variants,
            CHECKSUM: torch.full((env.num_envs,), float(self.checksum), device=env.device),
        }
        self._constants = self._all_constants

    def read(self, slot_count: int) -> dict[str, torch.Tensor]:
        """Return a copy of the poses in the first slots, with the other signals that place them in the scenery."""
        by_asset = [_link_poses(asset)[:slot_count].flatten(start_dim=1) for asset in self._assets]
        rows = torch.cat(by_asset, dim=1) if len(by_asset) > 1 else by_asset[0]
        poses = rows.index_select(1, self._columns).unflatten(1, (-1, 7))
        if len(self._constants[ORIGIN]) != len(poses):  # Otherwise they stay the same tensors, which are stored once.
            self._constants = {name: values[:slot_count] for name, values in self._all_constants.items()}
        return {BODY_POSES: poses, **self._constants}


def _bodies_of(asset: Any) -> list[TrackedBody]:
    if hasattr(asset.cfg, "rigid_objects"):
        return [TrackedBody(member.prim_path) for member in asset.cfg.rigid_objects.values()]
    if hasattr(asset, "joint_names"):
        return [TrackedBody(asset.cfg.prim_path, name) for name in asset.body_names]
    return [TrackedBody(asset.cfg.prim_path)]


def _link_poses(asset: Any) -> torch.Tensor:
    """Return (slots, bodies, 7). Isaac Lab 2 has another name for the poses of a collection."""
    poses = getattr(asset.data, "body_link_pose_w", None)
    return unwrapped(asset.data.object_link_pose_w if poses is None else poses)


def _slot_origins_m(scene: Any) -> Any:
    """Return where each slot's prim is. A terrain moves the scene's `env_origins`, and not these."""
    plan = getattr(scene, "clone_plan", None)
    origins_m = plan.positions if plan else getattr(scene, "_default_env_origins", None)
    return scene.env_origins.clone() if origins_m is None else origins_m


def _checksum(env: Any, bodies: list[TrackedBody]) -> int:
    """Return a checksum of the bodies' names and order, and of the vertices of the terrain."""
    from pxr import Usd

    checksum = zlib.crc32(" ".join(f"{body.asset_path}/{body.name}" for body in bodies).encode())
    terrain = env.scene.terrain
    if terrain is not None and terrain.cfg.terrain_type == "generator":
        for prim in Usd.PrimRange(env.scene.stage.GetPrimAtPath(terrain.cfg.prim_path)):
            if prim.GetTypeName() == "Mesh":
                checksum = zlib.crc32(np.asarray(prim.GetAttribute("points").Get()).tobytes(), checksum)
    return checksum % _CHECKSUM_RANGE
