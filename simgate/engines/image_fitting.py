"""Work out how a task prepares an image, from what it made of some known frames. No name or setting is trusted."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.tasks.preparation import Normalisation, Preparation

_FIT_TOLERANCE = 2e-5
_NEGLIGIBLE = 5e-7
"""A weight that changes no value by this share is only the task's rounding."""
_REPEAT_TOLERANCE = 5e-3
"""A GPU picks its kernels by the batch size, and some of those round to ten bits."""
_ROUNDING_STEPS = 4
"""How many times a value of half precision may have been rounded."""
_MIN_SPREAD = 50
"""The values must span this many tolerances. Otherwise a blank image would match any camera."""


def find_stack(samples: Sequence[NDArray[Any]]) -> Preparation:
    """Return how frames are stacked in a term, given its values at consecutive ticks with different frames.

    A stack is recognised by its frames moving toward the front. Each sample is (slots, ...), with three axes of an
    image and perhaps an axis of history before those.
    """
    shape = samples[0].shape
    for axis in (1, 3) if len(shape) == 4 else (1,):
        length = shape[axis]
        for width in range(1, length // 2 + 1):
            if length % width == 0 and all(_has_moved(*pair, axis, width) for pair in pairwise(samples)):
                frame_shape = (*shape[1:axis], width, *shape[axis + 1 :])
                return Preparation(frame_shape, length // width, axis)
    return Preparation(shape[1:])


def _has_moved(before: NDArray[Any], after: NDArray[Any], axis: int, width: int) -> bool:
    before = np.moveaxis(before, axis, 0)
    after = np.moveaxis(after, axis, 0)
    has_new_frame = not np.array_equal(after[-width:], before[-width:])
    return has_new_frame and np.array_equal(after[:-width], before[width:])


def fit_normalisation(frames: NDArray[np.uint8], images: NDArray[Any]) -> Normalisation | None:
    """Return the normalisation that makes `images` of a camera's `frames`, or None if there is none.

    The frames are (count, height, width, channels). To tell a mean from an offset, there must be more frames than
    channels, and they must differ in brightness.
    """
    _, height, width, _ = frames.shape
    for channels_first in (False, True):
        channels_last = np.moveaxis(images, 1, 3) if channels_first else images
        if channels_last.shape[1:3] != (height, width) or not np.isfinite(images).all():
            continue
        weights = _fit_weights(frames, channels_last)
        if weights is not None:
            gains, mean_gains = np.split(weights[:-1], 2)
            return Normalisation(gains, mean_gains, offsets=weights[-1], channels_first=channels_first)
    return None


def _fit_weights(frames: NDArray[np.uint8], images: NDArray[Any]) -> NDArray[Any] | None:
    """Solve for the weights of each channel, of each channel's mean, and of 1. They must explain every pixel."""
    pixels = frames.astype(np.float64)
    means = np.broadcast_to(pixels.mean(axis=(1, 2), keepdims=True), pixels.shape)
    inputs = np.concatenate([pixels, means, np.ones_like(pixels[..., :1])], axis=3)
    inputs = inputs.reshape(-1, inputs.shape[3])
    outputs = images.reshape(-1, images.shape[3]).astype(np.float64)
    weights: NDArray[Any] = np.linalg.lstsq(inputs, outputs, rcond=None)[0]
    largest_effects = np.abs(weights) * np.abs(inputs).max(axis=0)[:, None]
    weights[largest_effects < _NEGLIGIBLE * np.abs(outputs).max()] = 0.0
    tolerance = _tolerance(images, _FIT_TOLERANCE)
    has_contrast = np.ptp(outputs) > _MIN_SPREAD * tolerance
    return weights if has_contrast and np.abs(inputs @ weights - outputs).max() <= tolerance else None


def is_repeat(recomputed: NDArray[Any], observed: NDArray[Any]) -> bool:
    """Return whether the same code has given the same values again, perhaps at another batch size."""
    if recomputed.shape != observed.shape:
        return False
    return bool(np.abs(recomputed.astype(np.float64) - observed).max() <= _tolerance(observed, _REPEAT_TOLERANCE))


def _tolerance(values: NDArray[Any], relative: float) -> float:
    """Return a share of the largest value, or the rounding of the values' type if that is more."""
    if values.dtype.kind != "f":
        return 1.0
    return max(relative, _ROUNDING_STEPS * float(np.finfo(values.dtype).eps)) * float(np.abs(values).max())
