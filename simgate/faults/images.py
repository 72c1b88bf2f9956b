"""A camera's frame, and the base class of the faults that change one."""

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
"""A pixel's value to this power is proportional to the light that it received."""


@dataclass
class Shot:
    """One camera frame on its way to the policy.

    It is square, and has a margin around what the policy gets, so that a fault of the lens has pixels to bring in.
    """

    rgb: Pixels
    """The colours, (height, width, 3), from 0 to 1."""
    depth: Pixels
    """The distance along the camera's axis, (height, width), in m. It is 0 where there is no reading."""
    masks: Mapping[str, NDArray[np.bool_]]
    """By prop: the pixels that show it, (height, width). Filled only if a fault or a dataset needs it."""
    origins: Mapping[str, Floats]
    """By prop: its position in the world, (3,), in m. Filled only if the masks are."""
    eye: Floats
    """The camera's position in the world, (3,), in m."""
    axes: Floats
    """The camera's right, up and back in the world, as the columns of a (3, 3) matrix."""
    focal_px: float
    """The focal length."""
    size_px: int
    """The side of the square in the middle that the policy gets."""
    labels: NDArray[np.uint8] | None = None
    """For a dataset: the number of the object that each pixel shows, (height, width), from 1. The background is 0."""
    world_points: Floats | None = None
    """What `points` returns, (height, width, 3), if that does not follow from the depth and the focal length."""

    def grid(self) -> tuple[Pixels, Pixels]:
        """Return how many pixels each pixel lies right of the centre, and below it. Each is (height, width)."""
        side_px = len(self.depth)
        offsets_px = np.arange(side_px, dtype=np.float32) - (side_px - 1) / 2
        across, down = np.meshgrid(offsets_px, offsets_px)
        return across, down

    def points(self) -> Floats:
        """Return the point of the world that each pixel shows, (height, width, 3), in m."""
        if self.world_points is not None:
            return self.world_points
        across, down = self.grid()
        rays = np.stack([across / self.focal_px, -down / self.focal_px, -np.ones_like(down)], axis=2)
        in_camera_frame = rays * self.depth[..., None]
        in_world: Floats = self.eye + in_camera_frame @ self.axes.T
        return in_world

    def remap(self, across: Pixels, down: Pixels) -> None:
        """Make each pixel show what lay at another position, which is given as `grid` gives it.

        Depth and labels are never blended, or an object's edge would float in the air.
        """
        self.rgb = sample(self.rgb, across, down)
        self.depth = sample(self.depth, across, down, blend=False)
        if self.labels is not None:
            self.labels = sample(self.labels, across, down, blend=False)


def sample(image: NDArray[Any], across: Pixels, down: Pixels, blend: bool = True) -> NDArray[Any]:
    """Read a square image at positions in pixels from its centre. A position outside it reads the border.

    With `blend`, interpolate a colour image bilinearly. Otherwise take the nearest pixel.
    """
    last = len(image) - 1
    # Stop just short of the last pixel, so that each position has a pixel to its right and one below it.
    x = np.clip(across + last / 2, 0, last - 1e-3)
    y = np.clip(down + last / 2, 0, last - 1e-3)
    if not blend:
        return np.asarray(image[np.rint(y).astype(np.intp), np.rint(x).astype(np.intp)])

    left = x.astype(np.intp)
    top = y.astype(np.intp)
    right_weight = (x % 1)[..., None]
    lower_weight = (y % 1)[..., None]
    upper = image[top, left] * (1 - right_weight) + image[top, left + 1] * right_weight
    lower = image[top + 1, left] * (1 - right_weight) + image[top + 1, left + 1] * right_weight
    blended: Pixels = upper * (1 - lower_weight) + lower * lower_weight
    return blended


class ImageFault(Fault, ABC):
    """A fault that changes what a camera shows, on any engine. Each episode has its own instance."""

    category = "appearance"
    reaches: ClassVar[tuple[str, ...]] = (RGB,)
    """The images that it changes: `rgb`, `depth` or both."""
    on_prop: ClassVar[bool] = False
    """Whether its target is a prop, whose mask it needs. Otherwise the target is a camera."""
    flat: ClassVar[bool] = True
    """Whether it needs only the colours, and no depth or masks, so that it can act on any camera's image."""

    def __init__(self, target: str, values: Mapping[str, float], rng: np.random.Generator, period_s: float) -> None:
        """Start the fault for one episode."""
        self.target = target
        """The name of the camera or the prop that it acts on."""
        self.values = self.filled(values)
        """The values that the episode drew, and the defaults of the others, by the keys of `quantities`."""
        self.rng = rng
        """This fault's random stream, from the episode's seed. Draw from no other, or episodes will not repeat."""
        self.period_s = period_s
        """The time between two frames, which is one control tick."""
        self._uniforms = rng.random(4)
        """Four numbers from 0 to 1, for what stays the same through an episode, such as a position or a direction."""

    @abstractmethod
    def apply(self, shot: Shot) -> None:
        """Change one frame. Assign new arrays to the shot's fields, and do not write into its old ones."""

    def watch(self, shot: Shot) -> None:
        """Record a frame. This is called before `apply`, also while the fault is not in force."""
