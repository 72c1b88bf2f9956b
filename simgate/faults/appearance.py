"""Light, surfaces, and things before the lens."""

import math
from typing import ClassVar

import numpy as np

from simgate.faults.base import DEPTH, RGB, Quantity
from simgate.faults.images import GAMMA, ImageFault, Shot
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version


@register_fault
class Colour(ImageFault):
    """An object has another colour, under the same shading."""

    name = "colour"
    version = Version(1)
    on_prop, flat = True, False
    quantities: ClassVar = {
        channel: Quantity("From none to full", 0.0, 1.0, harsher="either") for channel in ("red", "green", "blue")
    }

    def apply(self, shot: Shot) -> None:
        if (mask := shot.masks[self.target]).any():
            shade, shot.rgb = shot.rgb[mask].max(axis=1, keepdims=True), shot.rgb.copy()
            shot.rgb[mask] = (
                shade / max(float(shade.max()), 1e-6) * [self.values[channel] for channel in self.quantities]
            )


@register_fault
class Texture(ImageFault):
    """An object is chequered, in a colour that each episode draws."""

    name = "texture"
    version = Version(1)
    on_prop, flat = True, False
    quantities: ClassVar = {
        "contrast": Quantity("How far the squares cover its own colour", 0.0, 1.0),
        "size_m": Quantity("Of one square", 0.002, 0.5, required=False, default=0.02, harsher="either"),
    }

    def apply(self, shot: Shot) -> None:
        # The quarter keeps a face of the object off the border between two squares.
        cells = np.floor((shot.points() - shot.origins[self.target]) / self.values["size_m"] + 0.25)
        covered, shot.rgb = shot.masks[self.target] & (cells.sum(axis=2) % 2 == 0), shot.rgb.copy()
        shot.rgb[covered] += self.values["contrast"] * (self._luck[:3] - shot.rgb[covered])


@register_fault
class Shadow(ImageFault):
    """A band of shadow lies over what the camera looks at, at a place and an angle that each episode draws."""

    name = "shadow"
    version = Version(1)
    flat = False
    quantities: ClassVar = {
        "darkness": Quantity("The share of the light that it takes", 0.0, 1.0),
        "width_m": Quantity("Its width", 0.01, 2.0, required=False, default=0.2),
    }

    def apply(self, shot: Shot) -> None:
        heading, back = 2 * math.pi * self._luck[0], shot.axes[:, 2]
        points = shot.points()
        if shot.world_points is None:
            middle = shot.eye - back * (shot.eye[2] / back[2])
        else:  # The camera need not look down at the ground.
            middle = np.median(points[shot.depth > 0], axis=0) if shot.depth.any() else shot.eye
        off_m = (points - middle) @ (math.cos(heading), math.sin(heading), 0.3) - 0.2 * (self._luck[1] - 0.5)
        inside = np.clip((self.values["width_m"] / 2 - np.abs(off_m)) / 0.01 + 0.5, 0, 1)
        shot.rgb = shot.rgb * ((1 - self.values["darkness"] * inside) ** (1 / GAMMA))[..., None].astype(np.float32)


@register_fault
class DimLight(ImageFault):
    """There is less light, and the camera does not make up for it."""

    name = "dim_light"
    version = Version(1)
    quantities: ClassVar = {"light_share": Quantity("Of the usual light", 0.0, 1.0, harsher="lower")}

    def apply(self, shot: Shot) -> None:
        shot.rgb = shot.rgb * self.values["light_share"] ** (1 / GAMMA)


@register_fault
class Glare(ImageFault):
    """A bright spot washes out the image, at a place that each episode draws."""

    name = "glare"
    version = Version(1)
    quantities: ClassVar = {
        "strength": Quantity("The light at its centre. At 1 that is white", 0.0, 10.0),
        "radius": Quantity("Its standard deviation, in image widths", 0.01, 2.0, required=False, default=0.2),
    }

    def apply(self, shot: Shot) -> None:
        across, down = np.array(shot.grid()) / shot.size_px - 0.6 * (self._luck[:2, None, None] - 0.5)
        light = self.values["strength"] * np.exp(-(across**2 + down**2) / (2 * self.values["radius"] ** 2))
        shot.rgb = (shot.rgb**GAMMA + light[..., None].astype(np.float32)) ** (1 / GAMMA)


@register_fault
class Occlusion(ImageFault):
    """Something close to the lens covers a square of the image, at a place that each episode draws."""

    name = "occlusion"
    version = Version(1)
    reaches = (RGB, DEPTH)
    quantities: ClassVar = {"share": Quantity("Of the image's area", 0.0, 1.0)}

    def apply(self, shot: Shot) -> None:
        side = math.sqrt(self.values["share"])
        places = np.array(shot.grid()) / shot.size_px - (1 - side) * (self._luck[:2, None, None] - 0.5)
        free = np.abs(places).max(axis=0) >= side / 2
        shot.rgb, shot.depth = np.where(free[..., None], shot.rgb, np.float32(0.1)), shot.depth * free
        shot.labels = None if shot.labels is None else shot.labels * free
