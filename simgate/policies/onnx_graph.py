"""Rewrite an ONNX model that was exported for one batch size, so that it takes any. This needs the package onnx."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

_RECURRENT_OPERATORS = ("LSTM", "GRU", "RNN")
_SHAPE_OPERATORS = ("Shape", "Size")
_INFERRED_SIZE = -1
_SAME_SIZE_AS_INPUT = 0


def with_free_batch_axis(path: Path, state_batch_axes: Mapping[str, int]) -> onnx.ModelProto:
    """Return the model with inputs that take any batch size, and no other shapes declared.

    `state_batch_axes` has the batch axis of each recurrent state. That of any other input is its first.
    """
    model = onnx.load(path)
    del model.graph.value_info[:]
    for node in _true_inputs(model.graph):
        node.type.tensor_type.shape.dim[state_batch_axes.get(node.name, 0)].dim_param = "batch"
    for node in model.graph.output:
        node.type.tensor_type.ClearField("shape")
    return model


def free_reshapes(graph: onnx.GraphProto, batch_size: int) -> None:
    """Take the batch size out of the constant shapes of the graph's Reshape nodes.

    torch's exporter writes it there after each recurrent layer and each Flatten. The batch axis is taken to be the
    second after a recurrent layer and otherwise the first, so the result has to be tested.
    """
    constants = _constants(graph)
    from_inputs = _computed_from_inputs(graph)
    time_major: set[str] = set()
    for index, node in enumerate(graph.node):
        if node.op_type in _RECURRENT_OPERATORS or (node.op_type == "Transpose" and node.input[0] in time_major):
            time_major.update(node.output)
        if node.op_type != "Reshape" or node.input[0] not in from_inputs or node.input[1] not in constants:
            continue

        shape = numpy_helper.to_array(constants[node.input[1]]).tolist()
        if not shape:
            continue
        batch_axis = 1 if node.input[0] in time_major and len(shape) > 2 else 0
        if _INFERRED_SIZE not in shape:
            shape[batch_axis] = _INFERRED_SIZE
        elif shape[batch_axis] == batch_size:
            shape[batch_axis] = _SAME_SIZE_AS_INPUT

        node.input[1] = f"simgate_free_shape_{index}"  # Other nodes may share the old constant.
        graph.initializer.append(numpy_helper.from_array(np.array(shape, np.int64), node.input[1]))
        del node.attribute[:]  # Its only one is `allowzero`, under which a 0 would mean an empty axis.


def branches_on_inputs(path: Path) -> bool:
    """Return whether the inputs' values choose a branch, which in a batch would be the same for all rows."""
    graph = onnx.load(path, load_external_data=False).graph
    from_inputs = _computed_from_inputs(graph)
    return any(node.op_type == "If" and node.input[0] in from_inputs for node in graph.node)


def _true_inputs(graph: onnx.GraphProto) -> list[Any]:
    """List the graph's inputs, without the weights that older exporters put among them."""
    weight_names = {tensor.name for tensor in graph.initializer}
    return [node for node in graph.input if node.name not in weight_names]


def _constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
    return constants


def _computed_from_inputs(graph: onnx.GraphProto) -> set[str]:
    """Return the names of the values that depend on the inputs' values, and not only on their shapes."""
    names = {node.name for node in _true_inputs(graph)}
    for node in graph.node:
        has_subgraph = any(attribute.HasField("g") for attribute in node.attribute)  # It can read any value.
        if has_subgraph or (node.op_type not in _SHAPE_OPERATORS and not names.isdisjoint(node.input)):
            names.update(name for name in node.output if name)
    return names
