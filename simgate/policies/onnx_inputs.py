"""Match an ONNX model's inputs with the observations that its manifest lists."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from simgate.errors import InputError
from simgate.policies.base import PolicySpec
from simgate.policies.inputs import CameraInput, ImageInput, ModelInput, PreparedImageInput, TextInput, VectorInput

_DTYPES = {"tensor(double)": np.float64, "tensor(float16)": np.float16}


def dtype_of(node: Any) -> type:
    """Return the type of float that an input takes."""
    return _DTYPES.get(node.type, np.float32)


def match_inputs(path: Path, nodes: list[Any], spec: PolicySpec) -> dict[str, ModelInput]:
    """Check the model's inputs against the spec, and return how to build each, by the input's name."""
    inputs = _text_inputs(path, nodes, spec)
    for name, node in _image_nodes(path, nodes, spec).items():
        make_input = _prepared_image_input if name in spec.prepared_images else _camera_input
        inputs[node.name] = make_input(path, node, name, tuple(spec.images[name]))

    vector_nodes = [node for node in nodes if node.name not in inputs]
    width = sum(spec.observations.values())
    if not vector_nodes and not width:
        return inputs
    if len(vector_nodes) != 1 or len(vector_nodes[0].shape) != 2:
        raise InputError(
            f"{path} takes {_describe(nodes)}. Beside any image that its manifest lists among its observations, it "
            f"must take one input of shape [batch, {width}]. A recurrent state is an input X_in with an output X_out."
        )
    [node] = vector_nodes
    model_width = node.shape[1]
    if not width and model_width != 0:
        raise InputError(f"{path} takes {node.name} as {node.shape}, and its manifest lists only images.")
    if isinstance(model_width, int) and model_width != width:
        raise InputError(f"{path} takes {model_width} values, and the observations in its manifest add up to {width}.")
    return inputs | {node.name: VectorInput(spec.observations, dtype_of(node))}


def _text_inputs(path: Path, nodes: list[Any], spec: PolicySpec) -> dict[str, ModelInput]:
    """Return the input that takes the instruction, which is the model's only tensor of strings."""
    text_nodes = [node for node in nodes if node.type == "tensor(string)"]
    if not spec.takes_instruction:
        if text_nodes:
            raise InputError(f"{path} takes a text as {text_nodes[0].name}. List `instruction` among its observations.")
        return {}
    if len(text_nodes) != 1 or not any(_accepts_shape(text_nodes[0], shape) for shape in ((), (1,))):
        raise InputError(
            f"{path} takes {_describe(nodes)}. Its manifest lists `instruction`, so it must take one tensor of "
            "strings, as [batch] or [batch, 1]. A model that takes tokens needs a Python entry that makes them."
        )
    [node] = text_nodes
    return {node.name: TextInput(has_second_axis=len(node.shape) == 2)}


def _image_nodes(path: Path, nodes: list[Any], spec: PolicySpec) -> dict[str, Any]:
    """Return the input for each image, by the image's name.

    rsl_rl names an input after its observation group, and simgate names an image after its term, or as GROUP.TERM. So
    an image goes to the input of its own name, or else to that of its group, and the rest are paired in order.
    """
    matched = {node.name: node for node in nodes if node.name in spec.images}
    spare_nodes = {node.name: node for node in nodes if node.name not in matched and len(node.shape) > 2}
    for name in spec.images:
        group = spec.image_groups.get(name) or re.split(r"[./]", name)[0]
        if name not in matched and group in spare_nodes:
            matched[name] = spare_nodes.pop(group)

    spare_names = [name for name in spec.images if name not in matched]
    if spare_names and len(spare_names) != len(spare_nodes):
        raise InputError(
            f"{path} has no input named '{spare_names[0]}', which its manifest lists. It takes {_describe(nodes)}. "
            "List one image for each input that is an image, in the same order."
        )
    return matched | dict(zip(spare_names, spare_nodes.values(), strict=False))


def _prepared_image_input(path: Path, node: Any, name: str, shape: tuple[int, ...]) -> ImageInput:
    """Return how to give a model a prepared image. Like any image's, channels that come last can be moved first."""
    is_reordered = len(shape) == 3 and any(_accepts_shape(node, other) for other in ((shape[2], *shape[:2]), shape[:2]))
    if is_reordered and not _accepts_shape(node, shape):
        return _camera_input(path, node, name, shape)
    if not _accepts_shape(node, shape) or node.type not in ("tensor(float)", *_DTYPES):
        raise InputError(
            f"{path} takes {node.name} as {node.type} {node.shape}. It must take floats, as "
            f"{_format_batch_shape(shape)}, which is how the task prepares {name} for its learner."
        )
    return PreparedImageInput(name, dtype_of(node))


def _camera_input(path: Path, node: Any, name: str, shape: tuple[int, ...]) -> CameraInput:
    """Return how to give a model a camera's image. Its channels may come first or last, as bytes or as floats."""
    height, width, channels = (*shape, 1)[:3]  # A depth image has no axis of channels.
    allowed_shapes: list[tuple[int, ...]] = [(height, width, channels), (channels, height, width)]
    if channels == 1:
        allowed_shapes.append((height, width))

    matching_shapes = [allowed for allowed in allowed_shapes if _accepts_shape(node, allowed)]
    takes_bytes = node.type == "tensor(uint8)" and channels == 3
    if not matching_shapes or not (takes_bytes or node.type == "tensor(float)"):
        choices = " or ".join(_format_batch_shape(allowed) for allowed in allowed_shapes)
        raise InputError(f"{path} takes {node.name} as {node.type} {node.shape}. It must take floats, as {choices}.")
    return CameraInput(name, (height, width, channels), matching_shapes[0], np.uint8 if takes_bytes else np.float32)


def _accepts_shape(node: Any, shape: tuple[int, ...]) -> bool:
    """Return whether an input takes a batch of arrays of this shape. A free axis takes any size."""
    if len(node.shape) != 1 + len(shape):
        return False
    axes = zip(node.shape[1:], shape, strict=True)
    return all(not isinstance(declared, int) or declared == size for declared, size in axes)


def _format_batch_shape(shape: tuple[int, ...]) -> str:
    sizes = ", ".join(map(str, shape))
    return f"[batch, {sizes}]"


def _describe(nodes: list[Any]) -> str:
    return ", ".join(f"{node.name} {node.shape}" for node in nodes)
