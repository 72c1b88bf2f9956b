"""Start an episode's image faults, and pass one frame through them on the host."""

from typing import Any, cast

import numpy as np

from simgate.errors import InputError
from simgate.faults.base import Draw, FaultKey
from simgate.faults.catalogue import in_application_order
from simgate.faults.images import ImageFault, Pixels, Shot
from simgate.system.devices import Array, device_of
from simgate.system.hashing import random_stream
from simgate.tasks.spec import TaskSpec

_WHITE = 255


def start_image_faults(spec: TaskSpec, draw: Draw) -> dict[FaultKey, ImageFault]:
    """Return an instance of each of the episode's image faults, in the order in which they apply."""
    faults = {}
    for drawn in in_application_order(draw.faults):
        fault_class = spec.faults[drawn.name]
        if issubclass(fault_class, ImageFault):
            rng = random_stream(draw.seed, f"image/{drawn.name}/{drawn.label}")
            faults[drawn.key] = fault_class(drawn.target, drawn.values, rng, spec.period_s)
    return faults


def show_to_fault(shot: Shot, fault: ImageFault, is_in_force: bool) -> None:
    """Show the shot to the fault, and let it change the shot in place if it is in force."""
    fault.watch(shot)
    if is_in_force:
        returned = cast(Any, fault).apply(shot)
        if returned is not None and returned is not shot:
            raise InputError(f"the fault {fault.name} must give the shot its new arrays, and return nothing.")


def plain_shot(rgb: Pixels) -> Shot:
    """Return a shot of a square image from a camera of which nothing else is known."""
    side_px = len(rgb)
    return Shot(
        rgb=rgb,
        depth=np.zeros((side_px, side_px), np.float32),
        masks={},
        origins={},
        eye=np.zeros(3),
        axes=np.eye(3),
        focal_px=side_px,
        size_px=side_px,
    )


def as_colours(image_bytes: Array) -> Array:
    """Return bytes as colours from 0 to 1, in single precision."""
    return device_of(image_bytes).cast(image_bytes, np.float32) / _WHITE


def as_bytes(colours: Array) -> Array:
    """Return colours from 0 to 1 as bytes."""
    return device_of(colours).cast((colours.clip(0, 1) * _WHITE).round(), np.uint8)


class Square:
    """The smallest square that contains an image, with the image in its middle. The faults act on squares."""

    def __init__(self, height: int, width: int) -> None:
        self.side = max(height, width)
        top = (self.side - height) // 2
        left = (self.side - width) // 2
        self.window = (slice(top, top + height), slice(left, left + width))
        """The rows and columns that the image takes."""
        self._short_axis = 0 if height < width else 1
        self._short_side = min(height, width)
        self._margin = max(top, left)

    def pad(self, images: Array) -> Array:
        """Fill the square around each of some images, (count, height, width, ...), by repeating its border."""
        if self._short_side == self.side:
            return images
        nearest = (device_of(images).arange(self.side) - self._margin).clip(0, self._short_side - 1)
        return images[:, nearest] if self._short_axis == 0 else images[:, :, nearest]

    def crop(self, images: Array) -> Array:
        """Undo `pad`."""
        rows, columns = self.window
        return images[:, rows, columns]
