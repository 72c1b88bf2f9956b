"""A camera's frame, and how a fault acts on one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats
from simgate.faults.base import RGB, Fault

Pixels = NDArray[np.floating]
GAMMA = 2.2


@dataclass
class Shot:
    """One frame on its way to the policy. It has a margin, so that a fault of the lens has something to bring in."""

    rgb: Pixels
    """(height, width, 3), from 0 to 1."""
    depth: Pixels
    """(height, width): m along the camera's axis, and 0 where there is no reading."""
    masks: Mapping[str, NDArray[np.bool_]]
    origins: Mapping[str, Floats]
    """By prop: where it is. These and the masks are there only if a fault or a dataset asks."""
    eye: Floats
    axes: Floats
    """(3, 3): the camera's right, up and back, as columns."""
    focal_px: float
    size_px: int
    """Of the square in its middle that the policy gets."""
    labels: NDArray[np.uint8] | None = None
    """(height, width), for a dataset: the thing that each pixel shows, from 1."""
    world_points: Floats | None = None
    """What `points` gives, where that does not follow from the focal length."""

    def grid(self) -> tuple[Pixels, Pixels]:
        """Each pixel's place, right of and below the centre."""
        steps = np.arange(len(self.depth), dtype=np.float32) - (len(self.depth) - 1) / 2
        across, down = np.meshgrid(steps, steps)
        return across, down

    def points(self) -> Floats:
        """(height, width, 3): what each pixel sees, in the world."""
        if self.world_points is not None:
            return self.world_points
        across, down = self.grid()
        rays = np.stack([across / self.focal_px, -down / self.focal_px, -np.ones_like(down)], axis=2)
        found: Floats = self.eye + (rays * self.depth[..., None]) @ self.axes.T
        return found

    def remap(self, across: Pixels, down: Pixels) -> None:
        """Each pixel shows what lay at that place. Depth is never blended, or an edge would float in the air."""
        self.rgb, self.depth = sample(self.rgb, across, down), sample(self.depth, across, down, blend=False)
        if self.labels is not None:
            self.labels = sample(self.labels, across, down, blend=False)


def sample(image: NDArray[Any], across: Pixels, down: Pixels, blend: bool = True) -> NDArray[Any]:
    last = len(image) - 1
    x, y = (np.clip(place + last / 2, 0, last - 1e-3) for place in (across, down))
    if not blend:
        return np.asarray(image[np.rint(y).astype(np.intp), np.rint(x).astype(np.intp)])
    left, top = x.astype(np.intp), y.astype(np.intp)
    right, below = (x % 1)[..., None], (y % 1)[..., None]
    upper, lower = (image[row, left] * (1 - right) + image[row, left + 1] * right for row in (top, top + 1))
    blended: Pixels = upper * (1 - below) + lower * below
    return blended


class ImageFault(Fault, ABC):
    """Changes what a camera shows, on any engine. Each episode has its own instance."""

    category = "appearance"
    reaches: ClassVar[tuple[str, ...]] = (RGB,)
    on_prop: ClassVar[bool] = False
    """Whether its target is a prop, whose mask it needs."""
    flat: ClassVar[bool] = True
    """Whether the colours are all that it needs, so that it can act on any camera's image."""

    def __init__(self, target: str, values: Mapping[str, float], rng: np.random.Generator, period_s: float) -> None:
        self.target = target
        self.values = self.filled(values)
        self.rng = rng
        self.period_s = period_s
        self._luck = rng.random(4)
        """For what stays the same through an episode, such as a place or a direction."""

    @abstractmethod
    def apply(self, shot: Shot) -> None:
        """Give the shot new arrays, and leave its old ones as they are."""

    def watch(self, shot: Shot) -> None:
        """Sees each frame, in force or not, before `apply` does."""
