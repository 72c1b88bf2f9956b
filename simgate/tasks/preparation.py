"""How a task turns a camera's frames into what its learner takes: by normalising, transposing and stacking them.

Under a view's name, the observations have what the task made for its learner. Where that is not simply one frame, the
sensed observations also have the newest frame, under the view's `frames_name`. That is what faults act on, what a
policy server gets, and what is recorded.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from simgate.arrays import Floats, Observations
from simgate.system.devices import Array, device_of

_SUFFIX = "@frames"


def frames_name(view: str) -> str:
    """Return the name of a prepared view's newest frames."""
    return view + _SUFFIX


def as_prepared(observations: Observations) -> Observations:
    """Return the observations with each view only as the task prepares it."""
    return {name: values for name, values in observations.items() if not name.endswith(_SUFFIX)}


def as_frames(observations: Observations) -> Observations:
    """Return the observations with each prepared view replaced by its newest frames."""
    frames = {name.removesuffix(_SUFFIX): values for name, values in observations.items() if name.endswith(_SUFFIX)}
    return as_prepared(observations) | frames if frames else observations


@dataclass(frozen=True)
class Normalisation:
    """A task's arithmetic on a camera's bytes, which is linear in each pixel and in the image's mean.

    That covers scaling, centring each image, ImageNet's statistics, a change of the channels' order, and grey.
    """

    gains: Floats
    """(camera's channels, task's channels): the weight of a pixel's byte. Most are zero, and those cost nothing."""
    mean_gains: Floats
    """The same for the mean of the image's bytes."""
    offsets: Floats
    """(task's channels,)."""
    channels_first: bool

    def apply(self, frames: Array) -> Array:
        """Normalise (count, height, width, channels) of bytes on any device, in single precision."""
        device = device_of(frames)
        count, height, width, channel_count = frames.shape
        planes = [device.cast(frames[..., channel], np.float32) for channel in range(channel_count)]
        means = [plane.mean(axis=(1, 2), keepdims=True) for plane in planes] if self.mean_gains.any() else []

        # A product of matrices is shorter, but a GPU may round that to ten bits.
        result = device.zeros((count, len(self.offsets), height, width), np.float32)
        for channel, offset in enumerate(self.offsets):
            values = result[:, channel]
            for source in np.flatnonzero(self.gains[:, channel]):
                values += planes[source] * float(self.gains[source, channel])
            mean_terms = [mean * float(self.mean_gains[source, channel]) for source, mean in enumerate(means)]
            values += sum(mean_terms) + float(offset)
        return result if self.channels_first else device.xp.moveaxis(result, 1, 3)


@dataclass(frozen=True)
class Preparation:
    """What a task does with each frame of one view, or of one of `TaskSpec.camera_features`."""

    frame_shape: tuple[int, ...]
    """The shape of one frame's part of what the learner takes."""
    frame_count: int = 1
    """How many frames the learner takes at once, the oldest first."""
    stack_axis: int = 1
    """The axis along which those are joined, where 0 is that of the slots."""
    conversion: Callable[[Array], Array] | None = None
    """What turns a camera's bytes into the task's values. With None, the view's frames have those values already."""

    def prepare(self, frames: Array) -> Array:
        """Return each frame as the task would put it into its stack."""
        values = self.conversion(frames) if self.conversion else frames
        return values.reshape(len(frames), *self.frame_shape)

    def newest(self, stack: Array) -> Array:
        """Return a view of the newest frame in each stack."""
        return self._frames(stack, self.frame_count - 1, self.frame_count)

    def first_stack(self, true_stack: Array, newest: Array) -> Array:
        """Return an episode's first stack, with `newest` wherever the task has put its own first frame."""
        xp = device_of(newest).xp
        true_newest = self.newest(true_stack)
        parts = []
        for position in range(self.frame_count - 1):
            true_part = self._frames(true_stack, position, position + 1)
            is_repeat = (true_part == true_newest).reshape(len(newest), -1).all(axis=1)
            parts.append(xp.where(is_repeat.reshape(-1, *[1] * len(self.frame_shape)), newest, true_part))
        return xp.concatenate([*parts, newest], axis=self.stack_axis)

    def next_stack(self, stack: Array, newest: Array) -> Array:
        """Return the stack without its oldest frame, and with a new one."""
        kept = self._frames(stack, 1, self.frame_count)
        return device_of(stack).xp.concatenate([kept, newest], axis=self.stack_axis)

    def _frames(self, stack: Array, first: int, end: int) -> Array:
        width = self.frame_shape[self.stack_axis - 1]
        return stack[(*[slice(None)] * self.stack_axis, slice(first * width, end * width))]


class TaskImages(Protocol):
    """What a `WaveEnv` has as its `images` if its task prepares any."""

    @property
    def preparations(self) -> Mapping[str, Preparation]:
        """By observation that is made from frames: how."""

    @property
    def writable_views(self) -> Collection[str]:
        """The views whose array is new at each tick, and which the task never reads again."""

    def newest_frames(self, name: str, observed: Array) -> Array:
        """Return the frames from which this tick's `observed` was made. They are valid until the next step."""
