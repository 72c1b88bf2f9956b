"""A pinhole camera that is fixed in the cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats
from simgate.faults.images import Shot

MARGIN_PX = 16
"""An engine draws this much more on each side than the policy gets."""
FAR_M = 5.0


@dataclass(frozen=True)
class Camera:
    eye: tuple[float, float, float]
    aim: tuple[float, float, float]
    focal_px: float
    size_px: int

    @property
    def drawn_px(self) -> int:
        return self.size_px + 2 * MARGIN_PX

    def pose(self, shift: Floats | None = None) -> tuple[Floats, Floats]:
        """Its position, and its right, up and back as columns. `shift` is as a Setup has it."""
        back = np.subtract(self.eye, self.aim) / math.dist(self.eye, self.aim)
        right = np.array([-back[1], back[0], 0.0]) / math.hypot(*back[:2])
        eye, axes = np.array(self.eye), np.column_stack([right, np.cross(back, right), back])
        if shift is None:
            return eye, axes
        angle, cross = float(np.linalg.norm(shift[3:])), np.cross(np.eye(3), shift[3:])
        turn = np.eye(3) + np.sinc(angle / np.pi) * cross + np.sinc(angle / 2 / np.pi) ** 2 / 2 * cross @ cross
        return eye + shift[:3], axes @ turn

    def shot(
        self,
        rgb: NDArray[np.uint8],
        depth: NDArray[np.floating],
        masks: Mapping[str, NDArray[np.bool_]],
        origins: Mapping[str, Floats],
        shift: Floats | None,
    ) -> Shot:
        within = np.where(depth < FAR_M, depth, 0).astype(np.float32)
        return Shot(rgb / np.float32(255), within, masks, origins, *self.pose(shift), self.focal_px, self.size_px)
