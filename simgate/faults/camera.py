"""The camera's mount, lens, shutter and sensor."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.faults.base import DEPTH, RGB, PhysicalFault, Quantity, Setup
from simgate.faults.images import ImageFault, Pixels, Shot, sample
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version


@register_fault
class CameraPose(PhysicalFault):
    """The camera is not where it was calibrated. Each episode draws the directions."""

    name = "camera_pose"
    version = Version(1)
    category = "appearance"
    reaches = (RGB, DEPTH)
    quantities: ClassVar = {
        "shift_m": Quantity("How far it has moved", 0.0, 0.2, required=False),
        "turn_rad": Quantity("How far it has turned", 0.0, 0.5, required=False),
    }

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        directions, sizes = rng.standard_normal((2, 3)), [[values.get(key, 0.0)] for key in CameraPose.quantities]
        shift = (directions / np.linalg.norm(directions, axis=1, keepdims=True) * sizes).ravel()
        setup.camera_shifts[target] = setup.camera_shifts.get(target, 0.0) + shift


@register_fault
class CameraIntrinsics(ImageFault):
    """The focal length or the principal point is not as it was calibrated."""

    name = "camera_intrinsics"
    version = Version(1)
    reaches = (RGB, DEPTH)
    quantities: ClassVar = {
        "focal_error": Quantity("At 0.1 it is a tenth longer", -0.25, 0.5, required=False, harsher="farther"),
        "centre_px": Quantity("How far the centre is off, in a direction that is drawn", 0.0, 16.0, required=False),
    }

    def apply(self, shot: Shot) -> None:
        heading, off_px = 2 * math.pi * self._luck[0], self.values.get("centre_px", 0.0)
        (across, down), zoom = shot.grid(), 1 + self.values.get("focal_error", 0.0)
        shot.remap((across - off_px * math.cos(heading)) / zoom, (down - off_px * math.sin(heading)) / zoom)


@register_fault
class LensDistortion(ImageFault):
    """Straight lines bend. A pixel at the radius r shows what lies at r (1 + k r²), where the image's edge is at 1."""

    name = "lens_distortion"
    version = Version(1)
    reaches = (RGB, DEPTH)
    quantities: ClassVar = {"k": Quantity("Above 0 it is a barrel", -0.15, 0.3, harsher="farther")}

    def apply(self, shot: Shot) -> None:
        across, down = shot.grid()
        stretch = 1 + self.values["k"] * (across**2 + down**2) / (shot.size_px / 2) ** 2
        shot.remap(across * stretch, down * stretch)


class _Shutter(ImageFault):
    """The scene is drawn once a tick, so a moment in between is a blend of the two frames around it."""

    _frames: tuple[Pixels, ...] = ()

    def watch(self, shot: Shot) -> None:
        self._frames = (shot.rgb, *self._frames[: math.ceil(self.values["seconds"] / self.period_s)])

    def _earlier(self, shot: Shot, ago_s: Pixels) -> Pixels:
        """The image with each row as it was that long ago, through a camera that shakes."""
        ticks = np.minimum(ago_s / self.period_s, len(self._frames) - 1)[:, None, None]
        image = sum(frame * np.maximum(1 - np.abs(ticks - age), 0) for age, frame in enumerate(self._frames))
        across, down = shot.grid()
        heading, moved_px = 2 * math.pi * self._luck[0], ago_s[:, None] * self.values.get("shake_rad_s", 0.0)
        moved_px = moved_px * shot.focal_px
        return sample(np.asarray(image), across + moved_px * math.cos(heading), down + moved_px * math.sin(heading))


_SHAKE = Quantity("How fast the camera turns meanwhile, in a direction that is drawn", 0.0, 3.0, required=False)


@register_fault
class MotionBlur(_Shutter):
    """What moves during the exposure is smeared."""

    name = "motion_blur"
    version = Version(1)
    quantities: ClassVar = {"seconds": Quantity("The exposure", 0.0, 0.5), "shake_rad_s": _SHAKE}

    def apply(self, shot: Shot) -> None:
        rows, moments_s = np.ones(len(shot.rgb), np.float32), (np.arange(6) + 0.5) / 6 * self.values["seconds"]
        shot.rgb = np.mean([self._earlier(shot, rows * ago_s) for ago_s in moments_s.tolist()], axis=0)


@register_fault
class RollingShutter(_Shutter):
    """The rows are read one after another, so the top of the image is older than the bottom."""

    name = "rolling_shutter"
    version = Version(1)
    quantities: ClassVar = {"seconds": Quantity("From the first row to the last", 0.0, 0.5), "shake_rad_s": _SHAKE}

    def apply(self, shot: Shot) -> None:
        shot.rgb = self._earlier(
            shot, np.clip(0.5 - shot.grid()[1][:, 0] / shot.size_px, 0, 1) * self.values["seconds"]
        )


@register_fault
class PixelNoise(ImageFault):
    """White Gaussian noise on each colour of each pixel."""

    name = "pixel_noise"
    version = Version(1)
    quantities: ClassVar = {"std": Quantity("Standard deviation, where white is 1", 0.0, 1.0)}

    def apply(self, shot: Shot) -> None:
        shot.rgb = shot.rgb + self.values["std"] * self.rng.standard_normal(shot.rgb.shape, dtype=np.float32)


@register_fault
class DepthNoise(ImageFault):
    """White Gaussian noise on the depth. As in a stereo camera, it grows with the square of the distance."""

    name = "depth_noise"
    version = Version(1)
    reaches, flat = (DEPTH,), False
    quantities: ClassVar = {"std_m": Quantity("Standard deviation at 1 m", 0.0, 0.5)}

    def apply(self, shot: Shot) -> None:
        noise = self.values["std_m"] * self.rng.standard_normal(shot.depth.shape, dtype=np.float32)
        shot.depth = np.maximum(shot.depth + noise * shot.depth**2, 0)


@register_fault
class DepthHoles(ImageFault):
    """Patches of the depth image have no reading. Each frame draws its own."""

    name = "depth_holes"
    version = Version(1)
    reaches, flat = (DEPTH,), False
    quantities: ClassVar = {
        "share": Quantity("Of the image's area", 0.0, 1.0),
        "size_px": Quantity("The side of a patch", 1.0, 64.0, required=False, default=4.0),
    }

    def apply(self, shot: Shot) -> None:
        patch = np.arange(len(shot.depth)) // round(self.values["size_px"])
        kept = self.rng.random((patch[-1] + 1,) * 2) >= self.values["share"]
        shot.depth = shot.depth * kept[np.ix_(patch, patch)]
