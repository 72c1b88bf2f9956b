"""An ONNX file with one input, the observations side by side, and one output, the actions."""

from pathlib import Path

import numpy as np
import onnxruntime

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
        width = sum(spec.observations.values())
        if len(inputs) != 1 or len(inputs[0].shape) != 2:
            found = ", ".join(f"{node.name} {node.shape}" for node in inputs)
            raise InputError(f"{path} takes {found}. It must take one input of shape [batch, {width}].")
        self._input, self._output = inputs[0].name, self._session.get_outputs()[0]
        self._dtype = np.float64 if inputs[0].type == "tensor(double)" else np.float32
        batch, taken = inputs[0].shape
        if isinstance(taken, int) and taken != width:
            raise InputError(f"{path} takes {taken} values, and the observations in its manifest add up to {width}.")
        given = self._output.shape[-1] if self._output.shape else None
        if isinstance(given, int) and given != spec.actions:
            raise InputError(f"{path} gives {given} action values, and the task takes {spec.actions}.")
        probe = np.random.default_rng(0).normal(0.0, 0.1, (BLOCK, width))
        fixed = isinstance(batch, int)
        self._block = batch if fixed else largest_safe_block(lambda rows, block: self._run(probe[rows], block))

    def reset(self, slot: int, seed: int) -> None:
        pass

    def act(self, slots: Ints, seen: Observations) -> Floats:
        return self._run(np.concatenate([seen[name] for name in self._spec.observations], axis=1), self._block)

    def _run(self, flat: Floats, block: int) -> Floats:
        values, outputs = flat.astype(self._dtype), [self._output.name]
        return in_blocks(
            lambda rows: self._session.run(outputs, {self._input: values[rows]})[0],
            len(flat),
            block,
            self._spec.actions,
        )
