"""Run an ONNX model as a policy.

The model takes the observations concatenated in one input, and each image in an input of the image's name. An input
`X_in` with an output `X_out` is recurrent state, as rsl_rl exports it. The state starts each episode at zero.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import InputError, describe_error
from simgate.policies.base import BLOCK_SIZE, PolicySpec, row_blocks, rows_are_independent

Arrays = Mapping[str, NDArray[Any]]
"""Arrays by the name of the model's input."""
Feed = Callable[[Observations], NDArray[Any]]
"""A function that builds one of the model's inputs from the observations."""

_LOG_ONLY_FATAL = 4
_COMPARED_ROWS = 4
_DTYPES = {"tensor(double)": np.float64, "tensor(float16)": np.float16}


class OnnxPolicy:
    """An ONNX model, with each slot's recurrent state if it has any. Loading checks its shapes against the spec."""

    def __init__(self, spec: PolicySpec) -> None:
        self._spec = spec
        path = Path(spec.folder) / spec.entry
        try:
            self._session = _open_session(str(path))
        except Exception as error:
            raise InputError(f"{path} does not load as ONNX: {describe_error(error)}") from error

        outputs = {node.name: node for node in self._session.get_outputs()}
        observation_inputs = []
        self._zero_states: dict[str, NDArray[Any]] = {}
        for node in self._session.get_inputs():
            if node.name.endswith("_in") and _state_output_name(node.name) in outputs:
                self._zero_states[node.name] = _zero_state(path, node)
            else:
                observation_inputs.append(node)
        self._states_by_slot: dict[int, Arrays] = {}
        self.stateful = bool(self._zero_states)

        state_names = [_state_output_name(name) for name in self._zero_states]
        other_outputs = [node for name, node in outputs.items() if name not in state_names]
        self._output_names = [_action_output_name(path, other_outputs, spec), *state_names]
        self._feeds = _make_feeds(path, observation_inputs, spec)

        batch_size = observation_inputs[0].shape[0]  # A free axis has a name or None here.
        self.block = batch_size if isinstance(batch_size, int) and batch_size > 0 else 1
        """How many episodes one call of the model serves."""
        if self.block == 1 and not spec.images:
            self._try_whole_blocks(path, batch_is_fixed=batch_size == 1)

    def _try_whole_blocks(self, path: Path, batch_is_fixed: bool) -> None:
        """Switch from one row a call to `BLOCK_SIZE` rows, if a test on random inputs gives the same answers."""
        original_session = self._session
        test_inputs = self._random_inputs()

        def answers(rows: Ints) -> Floats:
            outputs = self._run({name: values[rows] for name, values in test_inputs.items()}, len(rows))
            return np.column_stack([values.reshape(len(rows), -1) for values in outputs])

        compared_rows = np.arange(_COMPARED_ROWS)
        try:
            one_at_a_time = answers(compared_rows)
            if batch_is_fixed:
                self._session = _open_session(_with_free_batch_axis(path, self._zero_states))
            self.block = BLOCK_SIZE
            is_close = np.allclose(answers(compared_rows), one_at_a_time, rtol=1e-3, atol=1e-5)
            blocks_work = is_close and rows_are_independent(answers)
        except Exception:  # The graph has the batch size built in, or the package onnx is absent.
            blocks_work = False
        if not blocks_work:
            self._session = original_session
            self.block = 1

    def _random_inputs(self) -> Arrays:
        """Return `BLOCK_SIZE` rows of small random values for every input, the same at every call."""
        rng = np.random.default_rng(0)
        observations = {
            name: rng.normal(0.0, 0.1, (BLOCK_SIZE, width)) for name, width in self._spec.observations.items()
        }
        inputs = {name: feed(observations) for name, feed in self._feeds.items()}
        for name, zero_state in self._zero_states.items():
            inputs[name] = rng.normal(0.0, 0.1, (BLOCK_SIZE, *zero_state.shape)).astype(zero_state.dtype)
        return inputs

    def reset(self, slot: int, seed: int) -> None:
        """Set the slot's recurrent state to zero."""
        self._states_by_slot[slot] = self._zero_states

    def act(self, slots: Ints, observations: Observations) -> Floats:
        """Run the model for the slots, and store their next recurrent state."""
        inputs = {name: feed(observations) for name, feed in self._feeds.items()}
        for name in self._zero_states:
            inputs[name] = np.stack([self._states_by_slot[slot][name] for slot in slots.tolist()])

        actions, *states = self._run(inputs, len(slots))
        if states:
            states_by_name = dict(zip(self._zero_states, states, strict=True))
            for row, slot in enumerate(slots.tolist()):
                self._states_by_slot[slot] = {name: values[row] for name, values in states_by_name.items()}
        return actions

    def _run(self, inputs: Arrays, row_count: int) -> list[NDArray[Any]]:
        """Run the model a block at a time. Return the actions and then each state. All arrays have their rows first."""
        outputs_by_block = []
        for rows in row_blocks(row_count, self.block):
            block_inputs = {name: values[rows] for name, values in inputs.items()}
            for name in self._zero_states:
                block_inputs[name] = _swap_batch_axis(block_inputs[name])
            actions, *states = self._session.run(self._output_names, block_inputs)
            outputs_by_block.append([self._spec.as_actions(actions, self.block), *map(_swap_batch_axis, states)])
        return [np.concatenate(blocks)[:row_count] for blocks in zip(*outputs_by_block, strict=True)]


def _open_session(model: str | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    # The workers already fill the cores.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _LOG_ONLY_FATAL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _with_free_batch_axis(path: Path, zero_states: Arrays) -> bytes:
    """Return the model, serialised, with inputs that take any batch size and no other shapes declared."""
    import onnx

    model = onnx.load(path)
    weight_names = {tensor.name for tensor in model.graph.initializer}
    del model.graph.value_info[:]
    for node in model.graph.input:
        if node.name in weight_names:
            continue
        batch_axis = zero_states[node.name].ndim - 1 if node.name in zero_states else 0
        node.type.tensor_type.shape.dim[batch_axis].dim_param = "batch"
    for node in model.graph.output:
        node.type.tensor_type.ClearField("shape")
    return bytes(model.SerializeToString())


def _state_output_name(input_name: str) -> str:
    return input_name.removesuffix("_in") + "_out"


def _swap_batch_axis(states: NDArray[Any]) -> NDArray[Any]:
    """Convert between [batch, layers, width] and a recurrent layer's [layers, batch, width], in either direction."""
    return np.ascontiguousarray(states.swapaxes(0, -2))


def _zero_state(path: Path, node: Any) -> NDArray[Any]:
    """Return one episode's first state for a recurrent input, without the batch axis."""
    shape = [*node.shape[:-2], *node.shape[-1:]]
    if len(node.shape) not in (2, 3) or not all(isinstance(size, int) for size in shape):
        raise InputError(
            f"{path} takes {node.name} as {node.shape}. A state must be [layers, batch, width] or [batch, width]."
        )
    return np.zeros(shape, _dtype_of(node))


def _dtype_of(node: Any) -> type:
    return _DTYPES.get(node.type, np.float32)


def _action_output_name(path: Path, outputs: list[Any], spec: PolicySpec) -> str:
    """Pick the first output with `action` in its name, or else the first output, and check its width."""
    if not outputs:
        raise InputError(f"{path} gives only its state, and no action.")
    output = next((node for node in outputs if "action" in node.name.lower()), outputs[0])
    width = output.shape[-1] if len(output.shape) > 1 else None
    if isinstance(width, int) and width not in (spec.actions, len(spec.choices)):
        raise InputError(f"{path} gives {width} action values, and the task takes {spec.actions}.")
    return str(output.name)


def _make_feeds(path: Path, inputs: list[Any], spec: PolicySpec) -> dict[str, Feed]:
    """Check the model's inputs against the spec, and return a feed for each."""
    feeds = {node.name: _make_image_feed(path, node, spec) for node in inputs if node.name in spec.images}
    for name in spec.images:
        if name not in feeds:
            raise InputError(f"{path} has no input named '{name}', which its manifest lists.")

    vector_inputs = [node for node in inputs if node.name not in spec.images]
    width = sum(spec.observations.values())
    expected_count = 1 if width else 0
    if len(vector_inputs) != expected_count or any(len(node.shape) != 2 for node in vector_inputs):
        listing = ", ".join(f"{node.name} {node.shape}" for node in inputs)
        raise InputError(
            f"{path} takes {listing}. Beside any image, it must take one input of shape [batch, {width}]. A "
            "recurrent state is an input X_in with an output X_out."
        )
    for node in vector_inputs:
        model_width = node.shape[1]
        if isinstance(model_width, int) and model_width != width:
            raise InputError(
                f"{path} takes {model_width} values, and the observations in its manifest add up to {width}."
            )
        feeds[node.name] = partial(_concatenate_observations, spec, _dtype_of(node))
    return feeds


def _concatenate_observations(spec: PolicySpec, dtype: type, observations: Observations) -> NDArray[Any]:
    return np.concatenate([observations[name] for name in spec.observations], axis=1).astype(dtype)


def _make_image_feed(path: Path, node: Any, spec: PolicySpec) -> Feed:
    """Return the feed for an image input. Its channels may come first or last, as bytes or as floats from 0 to 1."""
    height, width, channels = (*spec.images[node.name], 1)[:3]  # A depth image has no axis of channels.
    channels_first = (channels, height, width)
    allowed_shapes: list[tuple[int, ...]] = [(height, width, channels), channels_first]
    if channels == 1:
        allowed_shapes.append((height, width))

    matching_shapes = [shape for shape in allowed_shapes if _accepts_shape(node, shape)]
    takes_bytes = node.type == "tensor(uint8)" and channels == 3
    if not matching_shapes or not (takes_bytes or node.type == "tensor(float)"):
        choices = " or ".join(_format_batch_shape(shape) for shape in allowed_shapes)
        raise InputError(f"{path} takes {node.name} as {node.type} {node.shape}. It must take floats, as {choices}.")
    model_shape = matching_shapes[0]

    def feed(observations: Observations) -> NDArray[Any]:
        images: NDArray[Any] = observations[node.name].reshape(-1, height, width, channels)
        if not takes_bytes:
            images = images / np.float32(255) if images.dtype == np.uint8 else images.astype(np.float32)
        if model_shape == channels_first:
            images = np.moveaxis(images, 3, 1)
        return images.reshape(-1, *model_shape)

    return feed


def _accepts_shape(node: Any, shape: tuple[int, ...]) -> bool:
    """Return whether an input takes a batch of arrays of this shape. A free axis takes any size."""
    if len(node.shape) != 1 + len(shape):
        return False
    axes = zip(node.shape[1:], shape, strict=True)
    return all(not isinstance(declared, int) or declared == size for declared, size in axes)


def _format_batch_shape(shape: tuple[int, ...]) -> str:
    sizes = ", ".join(map(str, shape))
    return f"[batch, {sizes}]"
