"""Faults of the lighting, of surfaces, and of objects in front of the lens."""

import math
from typing import ClassVar

import numpy as np

from simgate.arrays import Floats
from simgate.faults.base import DEPTH, RGB, Quantity
from simgate.faults.image_batches import BatchedImageFault, FaultyEpisodes, Shots
from simgate.faults.images import GAMMA, ImageFault, Shot
from simgate.system.devices import Array
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version

_SHADOW_SCATTER_M = 0.2
"""The width of the range in which a shadow's middle is drawn."""
_SHADOW_EDGE_M = 0.01
"""The width over which a shadow fades out."""
_SHADOW_SLANT = 0.3
"""How far a shadow shifts sideways for each metre of height."""
_GLARE_SCATTER = 0.6
"""The width of the range in which the centre of a glare is drawn, in image widths."""
_OCCLUDER_GREY = 0.1


@register_fault
class Colour(ImageFault):
    """An object has another colour, under the same shading."""

    name = "colour"
    version = Version(1)
    on_prop = True
    flat = False
    quantities: ClassVar = {
        channel: Quantity(f"The amount of {channel} in the new colour", 0.0, 1.0, harsher="either")
        for channel in ("red", "green", "blue")
    }

    def apply(self, shot: Shot) -> None:
        mask = shot.masks[self.target]
        if not mask.any():
            return
        brightness = shot.rgb[mask].max(axis=1, keepdims=True)
        shading = brightness / max(float(brightness.max()), 1e-6)
        colour = [self.values[channel] for channel in self.quantities]
        shot.rgb = shot.rgb.copy()
        shot.rgb[mask] = shading * colour


@register_fault
class Texture(ImageFault):
    """An object is chequered, in a colour that each episode draws."""

    name = "texture"
    version = Version(1)
    on_prop = True
    flat = False
    quantities: ClassVar = {
        "contrast": Quantity("How opaque the squares are. At 1 they hide the object's colour", 0.0, 1.0),
        "size_m": Quantity("The side of one square", 0.002, 0.5, required=False, default=0.02, harsher="either"),
    }

    def apply(self, shot: Shot) -> None:
        from_origin_m = shot.points() - shot.origins[self.target]
        # The quarter keeps a face of the object off the border between two squares.
        cells = np.floor(from_origin_m / self.values["size_m"] + 0.25)
        is_even_cell = cells.sum(axis=2) % 2 == 0
        painted = shot.masks[self.target] & is_even_cell
        colour = self._uniforms[:3]
        shot.rgb = shot.rgb.copy()
        shot.rgb[painted] += self.values["contrast"] * (colour - shot.rgb[painted])


@register_fault
class Shadow(ImageFault):
    """A band of shadow lies across the scene, at a position and an angle that each episode draws."""

    name = "shadow"
    version = Version(1)
    flat = False
    quantities: ClassVar = {
        "darkness": Quantity("The share of the light that the shadow blocks", 0.0, 1.0),
        "width_m": Quantity("The width of the band", 0.01, 2.0, required=False, default=0.2),
    }

    def apply(self, shot: Shot) -> None:
        heading = 2 * math.pi * self._uniforms[0]
        across_band = (math.cos(heading), math.sin(heading), _SHADOW_SLANT)
        shift_m = _SHADOW_SCATTER_M * (self._uniforms[1] - 0.5)

        points = shot.points()
        from_middle_m = (points - _centre_of_view(shot, points)) @ across_band - shift_m
        inside_m = self.values["width_m"] / 2 - np.abs(from_middle_m)
        coverage = np.clip(inside_m / _SHADOW_EDGE_M + 0.5, 0, 1)
        dimming = (1 - self.values["darkness"] * coverage) ** (1 / GAMMA)
        shot.rgb = shot.rgb * dimming[..., None].astype(np.float32)


def _centre_of_view(shot: Shot, points: Floats) -> Floats:
    """Return the point of the world that the camera looks at, given the point that each pixel shows."""
    centre: Floats
    if shot.world_points is None:  # A batched task's camera, whose axis meets the plane z = 0.
        back = shot.axes[:, 2]
        centre = shot.eye - back * (shot.eye[2] / back[2])
    elif shot.depth.any():  # Any other camera need not look down at the ground.
        centre = np.median(points[shot.depth > 0], axis=0)
    else:
        centre = shot.eye
    return centre


@register_fault
class DimLight(BatchedImageFault):
    """There is less light, and the camera's exposure does not make up for it."""

    name = "dim_light"
    version = Version(1)
    quantities: ClassVar = {
        "light_share": Quantity("The share of the nominal light that is left", 0.0, 1.0, harsher="lower")
    }

    def constants(self) -> dict[str, float]:
        return {"dimming": self.values["light_share"] ** (1 / GAMMA)}

    @staticmethod
    def change(shots: Shots, episodes: FaultyEpisodes) -> None:
        shots.rgb = shots.rgb * episodes.singles["dimming"][..., None]


@register_fault
class Glare(BatchedImageFault):
    """A bright Gaussian spot washes out part of the image, at a position that each episode draws."""

    name = "glare"
    version = Version(1)
    quantities: ClassVar = {
        "strength": Quantity("The light that is added at the spot's centre, where 1 is white", 0.0, 10.0),
        "radius": Quantity("The spot's standard deviation, in image widths", 0.01, 2.0, required=False, default=0.2),
    }

    def constants(self) -> dict[str, float]:
        right, below = _GLARE_SCATTER * (self._uniforms[:2] - 0.5)
        variance = self.values["radius"] ** 2
        return {"right": right, "below": below, "variance": variance, "strength": self.values["strength"]}

    @staticmethod
    def change(shots: Shots, episodes: FaultyEpisodes) -> None:
        device = episodes.device
        across, down = _from_centre(shots, episodes)
        falloff = device.xp.exp(-(across**2 + down**2) / (2 * episodes.doubles["variance"]))
        light = device.cast(episodes.doubles["strength"] * falloff, np.float32)
        shots.rgb = (shots.rgb**GAMMA + light[..., None]) ** (1 / GAMMA)


def _from_centre(shots: Shots, episodes: FaultyEpisodes) -> tuple[Array, Array]:
    """Return how far each column lies right of the fault's centre, and each row below it, in image widths."""
    across, down = shots.grid()
    return (
        across[:1] / shots.size_px - episodes.doubles["right"],
        down[:, :1] / shots.size_px - episodes.doubles["below"],
    )


@register_fault
class Occlusion(BatchedImageFault):
    """Something close to the lens covers a square of the image, at a position that each episode draws.

    The square is dark grey in the colour image, and has no reading in the depth image.
    """

    name = "occlusion"
    version = Version(1)
    reaches = (RGB, DEPTH)
    quantities: ClassVar = {"share": Quantity("The share of the image's area that is covered", 0.0, 1.0)}

    def constants(self) -> dict[str, float]:
        # Lengths are in image widths. The square lies wholly inside the image.
        side = math.sqrt(self.values["share"])
        right, below = (1 - side) * (self._uniforms[:2] - 0.5)
        return {"right": right, "below": below, "half_side": side / 2}

    @staticmethod
    def change(shots: Shots, episodes: FaultyEpisodes) -> None:
        across, down = _from_centre(shots, episodes)
        half_side = episodes.doubles["half_side"]
        visible = (abs(across) >= half_side) | (abs(down) >= half_side)

        shots.rgb = episodes.device.xp.where(visible[..., None], shots.rgb, _OCCLUDER_GREY)
        if shots.depth is not None:
            shots.depth = shots.depth * visible
        if shots.labels is not None:
            shots.labels = shots.labels * visible
