"""An ONNX file that takes the observations side by side and each image by its name, and gives the actions.

An input `X_in` with an output `X_out` is recurrent state, as rsl_rl exports it. It starts each episode at zero.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import InputError, describe
from simgate.policies.base import BLOCK, PolicySpec, blocks, rows_are_independent

Arrays = Mapping[str, NDArray[Any]]
"""By input, with the rows first."""


class OnnxPolicy:
    def __init__(self, spec: PolicySpec) -> None:
        path, self._spec = Path(spec.folder) / spec.entry, spec
        try:
            self._session = _session(str(path))
        except Exception as error:
            raise InputError(f"{path} does not load as ONNX: {describe(error)}") from error
        outputs = {node.name: node for node in self._session.get_outputs()}
        memory = [
            node for node in self._session.get_inputs() if node.name.endswith("_in") and _next(node.name) in outputs
        ]
        inputs = [node for node in self._session.get_inputs() if all(node.name != one.name for one in memory)]
        self._blank = {node.name: _blank_state(path, node) for node in memory}
        self._states: dict[int, Arrays] = {}
        self.stateful = bool(memory)
        action = _action_output(
            path, [node for name, node in outputs.items() if name not in map(_next, self._blank)], spec
        )
        self._outputs, self._feeds = [action, *map(_next, self._blank)], _feeds(path, inputs, spec)
        self.block = batch if isinstance(batch := inputs[0].shape[0], int) and batch > 0 else 1
        """How many episodes one call serves."""
        if self.block == 1 and not spec.images:
            self._widen(path, fixed=batch == 1)

    def _widen(self, path: Path, fixed: bool) -> None:
        """Take a whole block at once, if that is shown to give the same answers."""
        rng, narrow = np.random.default_rng(0), self._session
        seen = {name: rng.normal(0.0, 0.1, (BLOCK, width)) for name, width in self._spec.observations.items()}
        probe = {name: feed(seen) for name, feed in self._feeds.items()}
        probe |= {
            name: rng.normal(0, 0.1, (BLOCK, *zero.shape)).astype(zero.dtype) for name, zero in self._blank.items()
        }

        def answers(rows: Ints) -> Floats:
            found = self._run({name: values[rows] for name, values in probe.items()}, len(rows))
            return np.column_stack([values.reshape(len(rows), -1) for values in found])

        try:
            alone = answers(np.arange(4))
            self._session, self.block = _session(_with_free_batch(path, self._blank)) if fixed else narrow, BLOCK
            same = np.allclose(answers(np.arange(4)), alone, rtol=1e-3, atol=1e-5) and rows_are_independent(answers)
        except Exception:  # The graph has the batch built in, or the package onnx is absent.
            same = False
        if not same:
            self._session, self.block = narrow, 1

    def reset(self, slot: int, seed: int) -> None:
        self._states[slot] = self._blank

    def act(self, slots: Ints, seen: Observations) -> Floats:
        inputs = {name: feed(seen) for name, feed in self._feeds.items()}
        inputs |= {name: np.stack([self._states[slot][name] for slot in slots.tolist()]) for name in self._blank}
        actions, *states = self._run(inputs, len(slots))
        for row, slot in enumerate(slots.tolist() if states else ()):
            self._states[slot] = {name: values[row] for name, values in zip(self._blank, states, strict=True)}
        return actions

    def _run(self, inputs: Arrays, count: int) -> list[NDArray[Any]]:
        """The actions, and then each state."""
        parts = []
        for rows in blocks(count, self.block):
            feed = {
                name: _swapped(values[rows]) if name in self._blank else values[rows] for name, values in inputs.items()
            }
            actions, *states = self._session.run(self._outputs, feed)
            parts.append([self._spec.as_actions(actions, self.block), *map(_swapped, states)])
        return [np.concatenate(values)[:count] for values in zip(*parts, strict=True)]


def _session(model: str | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # The workers already fill the cores.
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _with_free_batch(path: Path, states: Arrays) -> bytes:
    import onnx

    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    del model.graph.value_info[:]
    for node in (node for node in model.graph.input if node.name not in weights):
        node.type.tensor_type.shape.dim[states[node.name].ndim - 1 if node.name in states else 0].dim_param = "batch"
    for node in model.graph.output:
        node.type.tensor_type.ClearField("shape")
    return bytes(model.SerializeToString())


def _next(state: str) -> str:
    return state.removesuffix("_in") + "_out"


def _swapped(states: NDArray[Any]) -> NDArray[Any]:
    """Between rows first, and a recurrent layer's [layers, batch, width]."""
    return np.ascontiguousarray(states.swapaxes(0, -2))


def _blank_state(path: Path, node: Any) -> NDArray[Any]:
    shape = [*node.shape[:-2], *node.shape[-1:]]
    if len(node.shape) not in (2, 3) or not all(isinstance(size, int) for size in shape):
        raise InputError(
            f"{path} takes {node.name} as {node.shape}. A state must be [layers, batch, width] or [batch, width]."
        )
    return np.zeros(shape, _kind(node))


def _kind(node: Any) -> type:
    return {"tensor(double)": np.float64, "tensor(float16)": np.float16}.get(node.type, np.float32)


def _action_output(path: Path, outputs: list[Any], spec: PolicySpec) -> str:
    if not (named := [node for node in outputs if "action" in node.name.lower()] or outputs):
        raise InputError(f"{path} gives only its state, and no action.")
    given = named[0].shape[-1] if len(named[0].shape) > 1 else None
    if isinstance(given, int) and given not in (spec.actions, len(spec.choices)):
        raise InputError(f"{path} gives {given} action values, and the task takes {spec.actions}.")
    return str(named[0].name)


def _feeds(path: Path, inputs: list[Any], spec: PolicySpec) -> dict[str, Callable[[Observations], NDArray[Any]]]:
    feeds = {node.name: _image_feed(path, node, spec) for node in inputs if node.name in spec.images}
    if absent := [name for name in spec.images if name not in feeds]:
        raise InputError(f"{path} has no input named '{absent[0]}', which its manifest lists.")
    flat, width = [node for node in inputs if node.name not in spec.images], sum(spec.observations.values())
    if len(flat) != bool(width) or any(len(node.shape) != 2 for node in flat):
        found = ", ".join(f"{node.name} {node.shape}" for node in inputs)
        raise InputError(
            f"{path} takes {found}. Beside any image, it must take one input of shape [batch, {width}]. A "
            "recurrent state is an input X_in with an output X_out."
        )
    for node in flat:
        if isinstance(taken := node.shape[1], int) and taken != width:
            raise InputError(f"{path} takes {taken} values, and the observations in its manifest add up to {width}.")
        feeds[node.name] = partial(_side_by_side, spec, _kind(node))
    return feeds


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
        if not as_bytes:
            images = images / np.float32(255) if images.dtype == np.uint8 else images.astype(np.float32)
        return (np.moveaxis(images, 3, 1) if fitting[0] == shapes[1] else images).reshape(-1, *fitting[0])

    return feed
