"""Find what a TorchScript module remembers between calls, and whether its code depends on an episode's values.

Its state is any buffer or attribute that a call writes, in the module itself or in one inside it.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

from simgate.system.devices import Array

AttributePath = tuple[str, ...]
"""The names that lead from a module to an attribute, such as `("policy", "history")`."""
State = dict[AttributePath, Any]
"""The value of each attribute that a call writes: a tensor, a number, or a list, tuple or dict of those."""

_VALUE_READS = {
    *("aten::Bool", "aten::Int", "aten::Float", "aten::item", "aten::is_nonzero", "aten::equal", "aten::allclose"),
    *("aten::IntImplicit", "aten::FloatImplicit", "aten::ScalarImplicit", "prim::tolist"),
}
"""The operators that turn the values in a tensor into plain numbers."""


def find_state(module: Any, run_ticks: Callable[[Any], None]) -> list[AttributePath]:
    """Return the attributes that the module's code assigns, and those that `run_ticks` changes in a copy of it."""
    graph = module.inlined_graph
    assigned = {_attribute_path(node) for node in graph.findAllNodes("prim::SetAttr")}

    trial = copy.deepcopy(module)
    before = read_state(trial, _read_paths(module))
    fingerprints = map_tensors(before, _fingerprint)
    run_ticks(trial)
    after = map_tensors(read_state(trial, list(before)), _fingerprint)
    changed = {path for path in before if _is_data(before[path]) and after[path] != fingerprints[path]}
    return sorted(path for path in assigned | changed if path)


class WeightSharer:
    """Makes copies of a module that all use its weights, and have their own of everything else.

    The weights are the parameters outside `state_paths`. Buffers are always copied, since a module may write one only
    on an input that no trial has.
    """

    def __init__(self, module: Any, state_paths: list[AttributePath]) -> None:
        parameters = {
            tuple(name.split(".")): tensor for name, tensor in module.named_parameters(remove_duplicate=False)
        }
        written = {tensor.data_ptr() for tensor in list_tensors(read_state(module, state_paths))}
        addresses = {tensor.data_ptr() for tensor in parameters.values()} - written

        # A recurrent layer also keeps its parameters in a list.
        paths = {*parameters, *_read_paths(module)} - set(state_paths)
        self._weights: State = {}
        for path, value in read_state(module, sorted(paths)).items():
            tensors = list_tensors(value)
            if tensors and all(tensor.data_ptr() in addresses for tensor in tensors):
                self._weights[path] = value

        self._tensors = list_tensors(self._weights)
        self._fingerprints = list(map(_fingerprint, self._tensors))
        self._skeleton = copy.deepcopy(module)
        write_state(self._skeleton, map_tensors(self._weights, lambda tensor: tensor.detach().new_empty(0)))

    def fresh_copy(self) -> Any:
        """Return a module that has never been called."""
        module = copy.deepcopy(self._skeleton)
        write_state(module, self._weights)
        return module

    def weights_are_unchanged(self) -> bool:
        """Return whether no copy has written to the weights."""
        return list(map(_fingerprint, self._tensors)) == self._fingerprints


def read_state(module: Any, paths: list[AttributePath]) -> State:
    """Return the present values of these attributes."""
    return {path: reduce(getattr, path, module) for path in paths}


def list_attribute_tensors(module: Any) -> list[Array]:
    """List the tensors that the module's code reads: its parameters, its buffers and its plain attributes."""
    return list_tensors(read_state(module, _read_paths(module)))


def write_state(module: Any, state: State) -> None:
    """Assign the attributes."""
    for path, value in state.items():
        setattr(reduce(getattr, path[:-1], module), path[-1], value)


def map_tensors(value: Any, convert: Callable[[Array], Any]) -> Any:
    """Return a value with each tensor in it converted, however deep in lists, tuples and dicts."""
    if isinstance(value, Mapping):
        return {key: map_tensors(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [map_tensors(item, convert) for item in value]
    if isinstance(value, tuple):
        return tuple(map_tensors(item, convert) for item in value)
    return convert(value) if hasattr(value, "data_ptr") else value


def list_tensors(value: Any) -> list[Array]:
    """List the tensors in a value, in the order in which `map_tensors` visits them."""
    tensors: list[Array] = []
    map_tensors(value, tensors.append)
    return tensors


def replace_tensors(value: Any, tensors: list[Array]) -> Any:
    """Return a value with these tensors in place of those that `list_tensors` gives."""
    replacements = iter(tensors)
    return map_tensors(value, lambda _: next(replacements))


def branches_on_values(module: Any, state_paths: list[AttributePath]) -> bool:
    """Return whether a branch, a loop or a plain number in the module's code depends on its input or its state.

    A test on made-up episodes may never take such a branch, and a batch would take it for all of its rows at once.
    Shapes do not count, since they are the same at every call.
    """
    graph = module.inlined_graph
    pending = list(_deciding_values(graph))
    visited = set()
    while pending:
        value = pending.pop()
        if value.unique() in visited:
            continue
        visited.add(value.unique())
        node = value.node()
        if node.kind() == "prim::Param":
            if _holds_tensors(value):
                return True
        elif node.kind() == "prim::GetAttr":
            if _attribute_path(node) in state_paths:
                return True
        else:
            is_about_shape = not _holds_tensors(value)  # Each read of a tensor's values is pending already.
            pending += [source for source in node.inputs() if not (is_about_shape and _holds_tensors(source))]
            pending += [result for block in node.blocks() for result in block.outputs() if not _is_bare(value, result)]
    return False


def _is_bare(value: Any, result: Any) -> bool:
    """Return whether a block's result is a tensor where the value in question is not, so that it cannot be that."""
    return _holds_tensors(result) and not _holds_tensors(value)


def _deciding_values(block: Any) -> Iterator[Any]:
    """Yield the condition of each branch, the bounds of each loop, and each tensor whose values become numbers."""
    for node in block.nodes():
        if node.kind() in _VALUE_READS or node.kind() == "prim::If":
            yield from node.inputs()
        elif node.kind() == "prim::Loop":
            yield from list(node.inputs())[:2]
            yield next(next(node.blocks()).outputs())  # Whether to go round again.
        for inner_block in node.blocks():
            yield from _deciding_values(inner_block)


def _read_paths(module: Any) -> list[AttributePath]:
    """Return the attributes that the module's code reads."""
    graph = module.inlined_graph  # Its nodes are valid only while it has a name.
    paths = {_attribute_path(node) for node in graph.findAllNodes("prim::GetAttr")}
    return sorted(path for path in paths if path)


def _attribute_path(node: Any) -> AttributePath:
    """Return the attribute that a GetAttr or a SetAttr names. It is empty if that is not reached from the module."""
    names = []
    while node.kind() in ("prim::GetAttr", "prim::SetAttr"):
        names.append(node.s("name"))
        node = node.inputsAt(0).node()
    return tuple(reversed(names)) if node.kind() == "prim::Param" else ()


def _holds_tensors(value: Any) -> bool:
    return "Tensor" in value.type().annotation_str


def _is_data(value: Any) -> bool:
    """Return whether an attribute can be changed in place, which a module inside the module cannot."""
    return isinstance(value, list | tuple | Mapping) or hasattr(value, "data_ptr")


def _fingerprint(tensor: Array) -> tuple[int, int]:
    """Return a tensor's address and its count of writes, which rises even if a write leaves the values as they were."""
    return tensor.data_ptr(), tensor._version
