"""A pinhole camera that is fixed in the cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats
from simgate.faults.images import Shot

MARGIN_PX = 16
"""An engine renders this much more on each side than the policy gets."""
MAX_DEPTH_M = 5.0
"""From this distance on, the depth image has no reading."""


@dataclass(frozen=True)
class Camera:
    """A pinhole camera with a square image. It is fixed in the world and upright, so it cannot look straight down."""

    eye: tuple[float, float, float]
    """Its position in the world, in m."""
    aim: tuple[float, float, float]
    """The point of the world that it looks at, in m."""
    focal_px: float
    """Its focal length."""
    size_px: int
    """The side of the image that the policy gets."""

    @property
    def drawn_px(self) -> int:
        """The side of the image that an engine renders, which has a margin for the faults of the lens."""
        return self.size_px + 2 * MARGIN_PX

    def pose(self, shift: Floats | None = None) -> tuple[Floats, Floats]:
        """Return its position, (3,), in m, and its right, up and back as the columns of a (3, 3) matrix.

        `shift` is a translation and a rotation vector, (6,), as in `Setup.camera_shifts`.
        """
        eye = np.array(self.eye)
        back = np.subtract(self.eye, self.aim) / math.dist(self.eye, self.aim)
        right = np.array([-back[1], back[0], 0.0]) / math.hypot(*back[:2])
        up = np.cross(back, right)
        axes = np.column_stack([right, up, back])
        if shift is None:
            return eye, axes
        return eye + shift[:3], axes @ _rotation_matrix(shift[3:])

    def shot(
        self,
        rgb: NDArray[np.uint8],
        depth: NDArray[np.floating],
        masks: Mapping[str, NDArray[np.bool_]],
        origins: Mapping[str, Floats],
        shift: Floats | None,
    ) -> Shot:
        """Build a `Shot` from what an engine rendered with this camera, moved by `shift`.

        `rgb` is (drawn_px, drawn_px, 3) in bytes, and `depth` is (drawn_px, drawn_px) in m. A depth of 5 m or more
        becomes 0, which means no reading.
        """
        eye, axes = self.pose(shift)
        return Shot(
            rgb=rgb / np.float32(255),
            depth=np.where(depth < MAX_DEPTH_M, depth, 0).astype(np.float32),
            masks=masks,
            origins=origins,
            eye=eye,
            axes=axes,
            focal_px=self.focal_px,
            size_px=self.size_px,
        )


def _rotation_matrix(rotation_vector: Floats) -> Floats:
    """Apply Rodrigues' formula, written with sinc so that it is defined at an angle of zero."""
    angle = float(np.linalg.norm(rotation_vector))
    skew = np.cross(np.eye(3), rotation_vector)
    first_order = np.sinc(angle / np.pi) * skew
    second_order = np.sinc(angle / 2 / np.pi) ** 2 / 2 * skew @ skew
    rotation: Floats = np.eye(3) + first_order + second_order
    return rotation
