"""Faults of the camera's mount, lens, shutter and sensor."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.faults.base import DEPTH, RGB, PhysicalFault, Quantity
from simgate.faults.image_batches import BatchedImageFault, FaultyEpisodes, Shots
from simgate.faults.images import ImageFault, Shot, sample_each
from simgate.faults.scene_setup import Setup
from simgate.system.devices import Array
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version

_BLUR_SAMPLES = 6
"""How many moments of an exposure are averaged."""
_SHAKE = Quantity("How fast the camera turns meanwhile, in a drawn direction", 0.0, 3.0, required=False)


@register_fault
class CameraPose(PhysicalFault):
    """The camera has moved or turned since it was calibrated, in directions that each episode draws."""

    name = "camera_pose"
    version = Version(1)
    category = "appearance"
    reaches = (RGB, DEPTH)
    quantities: ClassVar = {
        "shift_m": Quantity("How far the camera has moved", 0.0, 0.2, required=False),
        "turn_rad": Quantity("How far the camera has turned", 0.0, 0.5, required=False),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        # The first row is the translation, and the second is the rotation vector.
        directions = rng.standard_normal((2, 3))
        unit_directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        lengths = [[values.get("shift_m", 0.0)], [values.get("turn_rad", 0.0)]]
        shift = (unit_directions * lengths).ravel()
        setup.camera_shifts[target] = setup.camera_shifts.get(target, 0.0) + shift


@register_fault
class CameraIntrinsics(BatchedImageFault):
    """The focal length or the principal point is not as it was calibrated, so the image is zoomed or shifted."""

    name = "camera_intrinsics"
    version = Version(1)
    reaches = (RGB, DEPTH)
    quantities: ClassVar = {
        "focal_error": Quantity(
            "The relative error of the focal length. At 0.1 it is a tenth longer",
            -0.25,
            0.5,
            required=False,
            harsher="farther",
        ),
        "centre_px": Quantity("How far the principal point is off, in a drawn direction", 0.0, 16.0, required=False),
    }

    def constants(self) -> dict[str, float]:
        heading = 2 * math.pi * self._uniforms[0]
        offset_px = self.values.get("centre_px", 0.0)
        return {
            "right_px": offset_px * math.cos(heading),
            "below_px": offset_px * math.sin(heading),
            "zoom": 1 + self.values.get("focal_error", 0.0),
        }

    @staticmethod
    def change(shots: Shots, episodes: FaultyEpisodes) -> None:
        constants = episodes.singles
        across, down = shots.grid()
        source_across = (across - constants["right_px"]) / constants["zoom"]
        source_down = (down - constants["below_px"]) / constants["zoom"]
        shots.remap(source_across, source_down)


@register_fault
class LensDistortion(BatchedImageFault):
    """The lens has radial distortion, so straight lines bend.

    A pixel at the radius r shows what lies at r (1 + k r²), where the image's edge is at r = 1.
    """

    name = "lens_distortion"
    version = Version(1)
    reaches = (RGB, DEPTH)
    quantities: ClassVar = {
        "k": Quantity("The radial coefficient: a barrel above 0, and a pincushion below", -0.15, 0.3, harsher="farther")
    }

    def constants(self) -> dict[str, float]:
        return {"k": self.values["k"]}

    @staticmethod
    def change(shots: Shots, episodes: FaultyEpisodes) -> None:
        across, down = shots.grid()
        stretch = 1 + episodes.singles["k"] * (across**2 + down**2) / (shots.size_px / 2) ** 2
        shots.remap(across * stretch, down * stretch)


class _Shutter(BatchedImageFault):
    """A fault that shows the recent past.

    The scene is rendered once a tick, so a moment in between is a blend of the two frames around it.
    """

    shows_the_past = True

    @property
    def past_frame_count(self) -> int:
        return math.ceil(self.values["seconds"] / self.period_s)

    def constants(self) -> dict[str, float]:
        heading = 2 * math.pi * self._uniforms[0]
        return {
            "seconds": self.values["seconds"],
            "period_s": self.period_s,
            "past_frame_count": self.past_frame_count,
            "shake_rad_s": self.values.get("shake_rad_s", 0.0),
            "shake_right": math.cos(heading),
            "shake_down": math.sin(heading),
        }


def _past_images(shots: Shots, episodes: FaultyEpisodes, ago_s: Array) -> Array:
    """Return the images with each row as the shaking camera saw it that long ago.

    `ago_s` is (episodes, height, 1), or (episodes, 1, 1) if all rows are equally old.
    """
    constants = episodes.singles
    oldest_ticks = constants["past_frame_count"].clip(max=len(episodes.frames) - 1)
    ago_ticks = episodes.device.xp.minimum(ago_s / constants["period_s"], oldest_ticks)[..., None]
    # A frame's weight falls from 1 at its own age to 0 at the ages of its neighbours.
    images = sum(frames * (1 - abs(ago_ticks - age)).clip(min=0) for age, frames in enumerate(episodes.frames))

    turned_rad = ago_s * constants["shake_rad_s"]
    moved_px = turned_rad * shots.focal_px
    across, down = shots.grid()
    return sample_each(images, across + moved_px * constants["shake_right"], down + moved_px * constants["shake_down"])


@register_fault
class MotionBlur(_Shutter):
    """What moves during the exposure is smeared. The image is a blend of the frames of the last control ticks."""

    name = "motion_blur"
    version = Version(1)
    quantities: ClassVar = {"seconds": Quantity("The exposure time", 0.0, 0.5), "shake_rad_s": _SHAKE}

    @staticmethod
    def change(shots: Shots, episodes: FaultyEpisodes) -> None:
        shares = [(moment + 0.5) / _BLUR_SAMPLES for moment in range(_BLUR_SAMPLES)]
        moments_s = [episodes.device.cast(share * episodes.doubles["seconds"], np.float32) for share in shares]
        shots.rgb = sum(_past_images(shots, episodes, ago_s) for ago_s in moments_s) / _BLUR_SAMPLES


@register_fault
class RollingShutter(_Shutter):
    """The rows are read one after another, so the top of the image is older than the bottom."""

    name = "rolling_shutter"
    version = Version(1)
    quantities: ClassVar = {
        "seconds": Quantity("The time from the first row's reading to the last's", 0.0, 0.5),
        "shake_rad_s": _SHAKE,
    }

    @staticmethod
    def change(shots: Shots, episodes: FaultyEpisodes) -> None:
        _, down = shots.grid()
        share_from_bottom = (0.5 - down[:, :1] / shots.size_px).clip(0, 1)
        shots.rgb = _past_images(shots, episodes, share_from_bottom * episodes.singles["seconds"])


@register_fault
class PixelNoise(BatchedImageFault):
    """Each colour of each pixel has white Gaussian noise."""

    name = "pixel_noise"
    version = Version(1)
    quantities: ClassVar = {"std": Quantity("The standard deviation, where white is 1", 0.0, 1.0)}

    def constants(self) -> dict[str, float]:
        return {"std": self.values["std"]}

    @staticmethod
    def change(shots: Shots, episodes: FaultyEpisodes) -> None:
        shots.rgb = shots.rgb + episodes.singles["std"][..., None] * episodes.standard_normal(shots.rgb.shape[1:])


@register_fault
class DepthNoise(ImageFault):
    """The depth image has white Gaussian noise. As in a stereo camera, it grows with the square of the distance."""

    name = "depth_noise"
    version = Version(1)
    reaches = (DEPTH,)
    flat = False
    quantities: ClassVar = {"std_m": Quantity("The standard deviation at a distance of 1 m", 0.0, 0.5)}

    def apply(self, shot: Shot) -> None:
        noise_at_1_m = self.values["std_m"] * self.rng.standard_normal(shot.depth.shape, dtype=np.float32)
        shot.depth = np.maximum(shot.depth + noise_at_1_m * shot.depth**2, 0)


@register_fault
class DepthHoles(ImageFault):
    """Square patches of the depth image have no reading, and read 0. Each frame draws its own patches."""

    name = "depth_holes"
    version = Version(1)
    reaches = (DEPTH,)
    flat = False
    quantities: ClassVar = {
        "share": Quantity("The share of the image's area that has no reading", 0.0, 1.0),
        "size_px": Quantity("The side of a patch", 1.0, 64.0, required=False, default=4.0),
    }

    def apply(self, shot: Shot) -> None:
        patch_of_pixel = np.arange(len(shot.depth)) // round(self.values["size_px"])
        patches_per_side = patch_of_pixel[-1] + 1
        has_reading = self.rng.random((patches_per_side, patches_per_side)) >= self.values["share"]
        shot.depth = shot.depth * has_reading[np.ix_(patch_of_pixel, patch_of_pixel)]
