"""An ONNX file that takes the observations side by side, and each image by its name, and gives the actions."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import InputError, describe
from simgate.policies.base import BLOCK, PolicySpec, in_blocks, largest_safe_block


class OnnxPolicy:
    stateful = False

    def __init__(self, spec: PolicySpec) -> None:
        path = Path(spec.folder) / spec.entry
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # The workers already fill the cores.
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise InputError(f"{path} does not load as ONNX: {describe(error)}") from error
        inputs, self._spec = self._session.get_inputs(), spec
        self._output = self._session.get_outputs()[0]
        self._feeds = {node.name: _image_feed(path, node, spec) for node in inputs if node.name in spec.images}
        if absent := [name for name in spec.images if name not in self._feeds]:
            raise InputError(f"{path} has no input named '{absent[0]}', which its manifest lists.")
        flat, width = [node for node in inputs if node.name not in spec.images], sum(spec.observations.values())
        if len(flat) != bool(width) or any(len(node.shape) != 2 for node in flat):
            found = ", ".join(f"{node.name} {node.shape}" for node in inputs)
            raise InputError(
                f"{path} takes {found}. Beside any image, it must take one input of shape [batch, {width}]."
            )
        for node in flat:
            if isinstance(taken := node.shape[1], int) and taken != width:
                raise InputError(
                    f"{path} takes {taken} values, and the observations in its manifest add up to {width}."
                )
            kind = np.float64 if node.type == "tensor(double)" else np.float32
            self._feeds[node.name] = partial(_side_by_side, spec, kind)
        given = self._output.shape[-1] if self._output.shape else None
        if isinstance(given, int) and given != spec.actions:
            raise InputError(f"{path} gives {given} action values, and the task takes {spec.actions}.")
        if isinstance(batch := inputs[0].shape[0], int) or spec.images:
            self._block = batch if isinstance(batch, int) else 1
        else:
            probe = np.random.default_rng(0).normal(0.0, 0.1, (BLOCK, width)).astype(kind)
            self._block = largest_safe_block(
                lambda rows, block: self._run({flat[0].name: probe[rows]}, len(rows), block)
            )

    def reset(self, slot: int, seed: int) -> None:
        pass

    def act(self, slots: Ints, seen: Observations) -> Floats:
        return self._run({name: feed(seen) for name, feed in self._feeds.items()}, len(slots), self._block)

    def _run(self, inputs: Mapping[str, NDArray[Any]], count: int, block: int) -> Floats:
        outputs = [self._output.name]
        return in_blocks(
            lambda rows: self._session.run(outputs, {name: values[rows] for name, values in inputs.items()})[0],
            count,
            block,
            self._spec.actions,
        )


def _side_by_side(spec: PolicySpec, kind: type, seen: Observations) -> NDArray[Any]:
    return np.concatenate([seen[name] for name in spec.observations], axis=1).astype(kind)


def _image_feed(path: Path, node: Any, spec: PolicySpec) -> Callable[[Observations], NDArray[Any]]:
    """The channels may come first or last. Colours are bytes, or else floats from 0 to 1."""
    height, width, channels = (*spec.images[node.name], 1)[:3]
    shapes = [(height, width, channels), (channels, height, width), *([(height, width)] if channels == 1 else [])]
    fitting = [
        shape
        for shape in shapes
        if len(node.shape) == 1 + len(shape)
        and all(not isinstance(size, int) or size == ours for size, ours in zip(node.shape[1:], shape, strict=True))
    ]
    as_bytes = node.type == "tensor(uint8)" and channels == 3
    if not fitting or not (as_bytes or node.type == "tensor(float)"):
        choices = " or ".join(str(["batch", *shape]).replace("'", "") for shape in shapes)
        raise InputError(f"{path} takes {node.name} as {node.type} {node.shape}. It must take floats, as {choices}.")

    def feed(seen: Observations) -> NDArray[Any]:
        images: NDArray[Any] = seen[node.name].reshape(-1, height, width, channels)
        images = images if as_bytes or channels == 1 else images / np.float32(255)
        return (np.moveaxis(images, 3, 1) if fitting[0] == shapes[1] else images).reshape(-1, *fitting[0])

    return feed
