"""Arrange the observations as the arguments of a TorchScript module."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simgate.arrays import INSTRUCTION, Ints, Observations
from simgate.policies.base import PolicyError, PolicySpec
from simgate.policies.inputs import CameraInput, ImageInput, PreparedImageInput, VectorInput
from simgate.system.devices import Array, TorchDevice

_TEXTS = "List[str]"


class TorchArguments:
    """What a module takes: the vector and then each image, or the vector and a list of images as rsl_rl exports it.

    A camera's image goes as [batch, channels, height, width], with colours from 0 to 1. The instruction goes to the
    argument of the type List[str], wherever that is.
    """

    def __init__(self, spec: PolicySpec, module: Any) -> None:
        self._spec = spec
        argument_types = [str(argument.type) for argument in module.forward.schema.arguments[1:]]
        self._text_position = _text_position(argument_types, spec)
        argument_types = [name for name in argument_types if name != _TEXTS]
        self._lists_images = argument_types[1:2] == ["List[Tensor]"] and bool(spec.images)
        self._takes_vector = self._lists_images or bool(spec.observations)
        self._vector = VectorInput(spec.observations)
        self._images = [_image_input(name, spec) for name in spec.images]

    def on_host(self, observations: Observations, rows: Ints) -> list[Any]:
        """Return the arguments for some rows of the observations, as new tensors on the CPU."""
        import torch

        selected = {name: observations[name][rows] for name in self._spec.names}
        arrays = [self._vector.on_host(selected, len(rows))]
        for name in self._spec.images:
            images = selected[name]
            if name not in self._spec.prepared_images:
                full_scale = 255 if images.dtype == np.uint8 else 1
                channels_last = images.reshape(*images.shape[:3], -1)
                images = np.moveaxis(channels_last, 3, 1) / full_scale
            arrays.append(images)
        vector, *image_tensors = (torch.as_tensor(values, dtype=torch.float32) for values in arrays)
        arguments = self._arrange(vector, image_tensors)
        if self._text_position is not None:
            arguments.insert(self._text_position, selected[INSTRUCTION].tolist())
        return arguments

    def on_device(self, observations: Mapping[str, Array], row_count: int, device: TorchDevice) -> list[Any]:
        """Return the arguments for a batch. They are new tensors, since a module may keep or overwrite them."""
        images = []
        for image_input in self._images:
            tensor = image_input.on_device(observations, row_count, device)
            is_shared = tensor.data_ptr() == observations[image_input.name].data_ptr()
            images.append(tensor.clone() if is_shared else tensor)
        return self._arrange(self._vector.on_device(observations, row_count, device), images)

    def _arrange(self, vector: Array, images: list[Array]) -> list[Any]:
        if self._lists_images:
            return [vector, images]
        return [vector, *images] if self._takes_vector else images


def call_module(module: Any, arguments: list[Any]) -> Array:
    """Call a module, and return its actions. Those are its only output, or the first of several."""
    import torch

    # The optimiser would change the kernels, and so the rounding, after the first few calls.
    with torch.no_grad(), torch.jit.optimized_execution(False):
        answer = module(*arguments)
    return answer[0] if isinstance(answer, tuple) else answer


def _text_position(argument_types: list[str], spec: PolicySpec) -> int | None:
    """Return which argument takes the instructions, if the policy takes them."""
    if not spec.takes_instruction:
        return None
    if argument_types.count(_TEXTS) != 1:
        raise PolicyError(f"its manifest lists `instruction`, so `forward` must have one argument of the type {_TEXTS}")
    return argument_types.index(_TEXTS)


def _image_input(name: str, spec: PolicySpec) -> ImageInput:
    if name in spec.prepared_images:
        return PreparedImageInput(name)
    height, width, channels = (*spec.images[name], 1)[:3]  # A depth image has no axis of channels.
    return CameraInput(name, (height, width, channels), (channels, height, width))
