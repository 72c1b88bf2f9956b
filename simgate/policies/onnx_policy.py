"""Run an ONNX model as a policy.

The model takes the observations concatenated in one input, and each image in an input of its own. An input `X_in` with
an output `X_out` is recurrent state, as rsl_rl exports it. The state starts each episode at zero.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import InputError, describe_error
from simgate.policies.base import BLOCK_SIZE, PolicyBatch, PolicySpec, row_blocks, rows_are_independent
from simgate.policies.batches.onnx_batch import OnnxModel, open_session, widen_onnx
from simgate.policies.batches.starter import BatchStarter
from simgate.policies.onnx_inputs import dtype_of, match_inputs
from simgate.system.devices import Device

Arrays = Mapping[str, NDArray[Any]]
"""Arrays by the name of the model's input."""

_COMPARED_ROWS = 4


class OnnxPolicy:
    """An ONNX model, with each slot's recurrent state if it has any. Loading checks its shapes against the spec."""

    def __init__(self, spec: PolicySpec) -> None:
        self._spec = spec
        path = Path(spec.folder) / spec.entry
        try:
            self._session = open_session(str(path))  # It has one thread, since the workers already fill the cores.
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
        output_names = [_action_output_name(path, other_outputs, spec), *state_names]
        inputs = match_inputs(path, observation_inputs, spec)

        batch_size = observation_inputs[0].shape[0]  # A free axis has a name or None here.
        fixed_batch_size = batch_size if isinstance(batch_size, int) and batch_size > 0 else None
        self.model = OnnxModel(spec, inputs, self._zero_states, output_names, fixed_batch_size)
        self.block = fixed_batch_size or 1
        """How many episodes one call of the model serves on the host."""
        self._batches = BatchStarter(spec, partial(widen_onnx, self.model, self._session, self.block))
        if self.block == 1 and not spec.images and not spec.takes_instruction:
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
                from simgate.policies.onnx_graph import with_free_batch_axis

                freed = with_free_batch_axis(path, self.model.state_batch_axes)
                self._session = open_session(freed.SerializeToString())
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
        inputs = {name: kind.on_host(observations, BLOCK_SIZE) for name, kind in self.model.inputs.items()}
        for name, zero_state in self._zero_states.items():
            inputs[name] = rng.normal(0.0, 0.1, (BLOCK_SIZE, *zero_state.shape)).astype(zero_state.dtype)
        return inputs

    def start_batch(self, count: int, device: Device) -> PolicyBatch | None:
        """Start `count` episodes that run in one call on the device, or return None if the model cannot do that."""
        return self._batches.start(count, device)

    def reset(self, slot: int, seed: int) -> None:
        """Set the slot's recurrent state to zero."""
        self._states_by_slot[slot] = self._zero_states

    def act(self, slots: Ints, observations: Observations) -> Floats:
        """Run the model for the slots, and store their next recurrent state."""
        inputs = {name: kind.on_host(observations, len(slots)) for name, kind in self.model.inputs.items()}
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
            actions, *states = self._session.run(self.model.output_names, block_inputs)
            outputs_by_block.append([self._spec.as_actions(actions, self.block), *map(_swap_batch_axis, states)])
        return [np.concatenate(blocks)[:row_count] for blocks in zip(*outputs_by_block, strict=True)]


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
    return np.zeros(shape, dtype_of(node))


def _action_output_name(path: Path, outputs: list[Any], spec: PolicySpec) -> str:
    """Pick the first output with `action` in its name, or else the first output, and check its width."""
    if not outputs:
        raise InputError(f"{path} gives only its state, and no action.")
    output = next((node for node in outputs if "action" in node.name.lower()), outputs[0])
    width = output.shape[-1] if len(output.shape) > 1 else None
    if isinstance(width, int) and width not in (spec.actions, len(spec.choices)):
        raise InputError(f"{path} gives {width} action values, and the task takes {spec.actions}.")
    return str(output.name)
