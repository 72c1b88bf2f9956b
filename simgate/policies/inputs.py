"""Build a model's inputs from the observations, in NumPy on the host or in torch on a device."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import INSTRUCTION, Observations
from simgate.system.devices import Array, TorchDevice

_FULL_SCALE = 255


@dataclass(frozen=True)
class VectorInput:
    """The observations that are not images, side by side. A model that only looks has a vector of width 0."""

    widths: Mapping[str, int]
    dtype: type = np.float32

    def on_host(self, observations: Observations, row_count: int) -> NDArray[Any]:
        """Return the input, as (row_count, width)."""
        if not self.widths:
            return np.zeros((row_count, 0), self.dtype)
        return np.concatenate([observations[name] for name in self.widths], axis=1).astype(self.dtype)

    def on_device(self, observations: Mapping[str, Array], row_count: int, device: TorchDevice) -> Array:
        """Return the input as a new tensor of `row_count` rows. Those past the observations' own are zero."""
        vectors = device.empty((row_count, sum(self.widths.values())), self.dtype)
        filled_count = 0
        start = 0
        for name, width in self.widths.items():
            values = observations[name]
            filled_count = values.shape[0]
            vectors[:filled_count, start : start + width].copy_(values)
            start += width
        if filled_count < row_count:
            vectors[filled_count:].zero_()
        return vectors


@dataclass(frozen=True)
class PreparedImageInput:
    """An image that the task has prepared for its learner. The model gets its values and axes as they are."""

    name: str
    dtype: type = np.float32

    def on_host(self, observations: Observations, row_count: int) -> NDArray[Any]:
        """Return the images in the model's type of element."""
        return np.asarray(observations[self.name], self.dtype)

    def on_device(self, observations: Mapping[str, Array], row_count: int, device: TorchDevice) -> Array:
        """Return the images as a contiguous tensor, which is the observation itself if that will do."""
        return device.contiguous(observations[self.name], self.dtype)


@dataclass(frozen=True)
class CameraInput:
    """An image as a camera gives it: with its channels last, or with none for depth.

    A model that takes floats gets colours from 0 to 1.
    """

    name: str
    channels_last: tuple[int, int, int]
    """The image's height, width and number of channels."""
    model_shape: tuple[int, ...]
    """The shape in which the model takes one image."""
    dtype: type = np.float32

    @property
    def _has_channels_first(self) -> bool:
        height, width, channels = self.channels_last
        return self.model_shape == (channels, height, width)

    def on_host(self, observations: Observations, row_count: int) -> NDArray[Any]:
        """Return the images, as (row_count, *model_shape)."""
        images: NDArray[Any] = observations[self.name].reshape(row_count, *self.channels_last)
        if self.dtype is not np.uint8:
            images = images / np.float32(_FULL_SCALE) if images.dtype == np.uint8 else images.astype(np.float32)
        if self._has_channels_first:
            images = np.moveaxis(images, 3, 1)
        return images.reshape(row_count, *self.model_shape)

    def on_device(self, observations: Mapping[str, Array], row_count: int, device: TorchDevice) -> Array:
        """Return the images as a contiguous tensor, which is the observation itself if that will do."""
        images = observations[self.name].reshape(row_count, *self.channels_last)
        if self._has_channels_first:
            images = images.permute(0, 3, 1, 2)
        converted = device.contiguous(images, self.dtype)
        if images.dtype == device.xp.uint8 and self.dtype is not np.uint8:
            converted /= _FULL_SCALE
        return converted.view(row_count, *self.model_shape)


@dataclass(frozen=True)
class TextInput:
    """The instruction, as a tensor of strings. Only the host has those."""

    has_second_axis: bool

    def on_host(self, observations: Observations, row_count: int) -> NDArray[Any]:
        """Return the texts, as (row_count,) or (row_count, 1)."""
        texts = observations[INSTRUCTION]
        return texts[:, None] if self.has_second_axis else texts

    def on_device(self, observations: Mapping[str, Array], row_count: int, device: TorchDevice) -> Array:
        """Refuse, since a device has no strings."""
        raise TypeError("a model that takes a text runs on the host")


ImageInput = PreparedImageInput | CameraInput
ModelInput = VectorInput | ImageInput | TextInput
