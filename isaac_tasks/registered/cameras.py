"""Read a registered task's cameras, and show its observation terms other frames than those that were rendered."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..tensors import unwrapped

_COLOUR_TYPES = ("rgb", "albedo", "simple_shading")
"""How the names of a camera's colour outputs begin. A segmentation may be bytes too, but light does not change it."""
_EXTREME_SKEW = 8.0
_PAINTED_DEPTH_M = (0.5, 1.5)


@dataclass(frozen=True)
class CameraOutput:
    """One kind of image from one camera."""

    sensor: Any
    data_type: str
    channels: int | None = None
    """How many of its channels are taken. None takes all."""

    def read(self) -> torch.Tensor:
        """Return a view of the camera's buffer, (slots, height, width, channels). The next step overwrites it."""
        return unwrapped(self.sensor.data.output[self.data_type])[..., : self.channels]

    @contextmanager
    def replaced_by(self, frames: torch.Tensor) -> Iterator[None]:
        """Have the camera give these frames, of which there may be fewer than it has slots."""
        outputs = self.sensor.data.output
        original = outputs[self.data_type]
        outputs[self.data_type] = _wrapped_like(original, frames.contiguous())
        try:
            yield
        finally:
            outputs[self.data_type] = original


def _wrapped_like(original: Any, frames: torch.Tensor) -> Any:
    if isinstance(original, torch.Tensor):
        return frames
    import warp

    return type(original)(warp.from_torch(frames))


def camera_outputs(env: Any) -> list[CameraOutput]:
    """Return each output of each camera in the scene."""
    cameras = [sensor for sensor in env.scene.sensors.values() if hasattr(sensor.cfg, "data_types")]
    return [CameraOutput(camera, data_type) for camera in cameras for data_type in camera.data.output]


def colour_outputs(outputs: Sequence[CameraOutput]) -> list[CameraOutput]:
    """Return the outputs that are colours in bytes: first without any alpha channel, and then with it."""
    colours = [output for output in outputs if output.data_type.startswith(_COLOUR_TYPES)]
    colours = [output for output in colours if output.read().dtype == torch.uint8]
    with_alpha = [output for output in colours if output.read().shape[3] > 3]
    return [replace(output, channels=3) for output in colours] + with_alpha


@contextmanager
def painted(outputs: Sequence[CameraOutput], slot_count: int, seed: int) -> Iterator[None]:
    """Fill the first slots of each output with noise, and put back what was rendered afterwards.

    A rendered scene may be grey or blank, and would then match many normalisations. Each image here has a brightness
    of its own in each channel. With the seed 0 they are almost black and almost white, which reveals any clipping.
    """
    rng = np.random.default_rng(seed)
    buffers = [output.read()[:slot_count] for output in outputs]
    originals = [buffer.clone() for buffer in buffers]
    for buffer in buffers:
        powers = rng.uniform(-1, 1, (slot_count, 1, 1, buffer.shape[3]))
        if seed == 0:
            powers = np.resize([1.0, -1.0], (slot_count, 1, 1, 1))
        fractions = rng.random(tuple(buffer.shape)) ** (_EXTREME_SKEW**powers)
        low, high = _PAINTED_DEPTH_M if buffer.is_floating_point() else (0, 255.999)
        buffer.copy_(torch.from_numpy(low + fractions * (high - low)))
    try:
        yield
    finally:
        for buffer, original in zip(buffers, originals, strict=True):
            buffer.copy_(original)


@dataclass(frozen=True)
class RecomputedTerm:
    """A manager's observation term as a function of a camera's frames, such as a feature extractor or a resizing."""

    env: Any
    config: Any
    output: CameraOutput

    def apply(self, frames: torch.Tensor) -> torch.Tensor:
        """Return what the term makes of the frames, with its clipping and its scale."""
        config = self.config
        with self.output.replaced_by(frames), torch.no_grad():
            values = config.func(self.env, **config.params)
        if config.clip:
            values = values.clip(*config.clip)
        return values if config.scale is None else values * config.scale
