"""A camera's frame, and the base class of the faults that change one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats
from simgate.faults.base import RGB, Fault
from simgate.system.devices import HOST, Array, Device, device_of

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
        return pixel_grid(len(self.depth), HOST)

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
        self.rgb = sample_each(self.rgb[None], across, down)[0]
        self.depth = sample_each(self.depth[None], across, down, blend=False)[0]
        if self.labels is not None:
            self.labels = sample_each(self.labels[None], across, down, blend=False)[0]


def pixel_grid(side_px: int, device: Device) -> tuple[Array, Array]:
    """Return how many pixels each pixel of a square lies right of the centre, and below it."""
    offsets_px = device.cast(device.arange(side_px), np.float32) - (side_px - 1) / 2
    across, down = device.xp.meshgrid(offsets_px, offsets_px, indexing="xy")
    return across, down


def sample_each(images: Array, across: Array, down: Array, blend: bool = True) -> Array:
    """Read each of some square images at positions in pixels from its centre. A position outside reads the border.

    With `blend`, interpolate colour images bilinearly. Otherwise take the nearest pixel.
    """
    device = device_of(images)
    count, side_px = images.shape[:2]
    pixels = images.reshape(count * side_px**2, *images.shape[3:])
    first_pixels = device.arange(count)[:, None, None] * side_px**2

    def positions_of(columns: Array, rows: Array) -> Array:
        return first_pixels + device.cast(rows, np.intp) * side_px + device.cast(columns, np.intp)

    def read(positions: Array) -> Array:
        return device.take(pixels, positions.reshape(-1)).reshape(*positions.shape, *images.shape[3:])

    last = side_px - 1
    # Stop just short of the last pixel, so that each position has a pixel to its right and one below it.
    x = (across + last / 2).clip(0, last - 1e-3)
    y = (down + last / 2).clip(0, last - 1e-3)
    if not blend:
        return read(positions_of(x.round(), y.round()))

    top_left = positions_of(x, y)
    bottom_left = top_left + side_px
    right_weight = (x % 1)[..., None]
    lower_weight = (y % 1)[..., None]
    upper = read(top_left) * (1 - right_weight) + read(top_left + 1) * right_weight
    lower = read(bottom_left) * (1 - right_weight) + read(bottom_left + 1) * right_weight
    return upper * (1 - lower_weight) + lower * lower_weight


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
