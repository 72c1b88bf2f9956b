"""Run an ONNX model for a whole batch, with ONNX Runtime reading and writing the memory of torch's tensors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from simgate.arrays import Observations
from simgate.policies.base import PolicySpec
from simgate.policies.batches.checks import BatchCheck, NotBatchable, StartBatch
from simgate.policies.batches.starter import first_that_passes, padded_count
from simgate.policies.inputs import ModelInput
from simgate.system.cores import usable_cores
from simgate.system.devices import Array, TorchDevice, torch_device
from simgate.system.remarks import REMARKS

_CPU_PROVIDER = "CPUExecutionProvider"
_CUDA_PROVIDER = "CUDAExecutionProvider"
_LOG_ONLY_FATAL = 4


@dataclass(frozen=True)
class OnnxModel:
    """A model that has been loaded on the host, and matched with its task."""

    spec: PolicySpec
    inputs: Mapping[str, ModelInput]
    """How to build each input that is no state, by the input's name."""
    zero_states: Mapping[str, NDArray[Any]]
    """One episode's first value of each state, without the batch axis, by the input's name."""
    output_names: list[str]
    """The action's output, and then each state's."""
    exported_batch_size: int | None
    """The batch size that the file has built in, or None if it takes any."""

    @property
    def path(self) -> Path:
        """The model's file."""
        return Path(self.spec.folder) / self.spec.entry

    @property
    def state_batch_axes(self) -> dict[str, int]:
        """The batch axis of each state, which is its last but one."""
        return {name: state.ndim - 1 for name, state in self.zero_states.items()}

    def first_states(self, row_count: int) -> dict[str, NDArray[Any]]:
        """Return the states of `row_count` episodes that start, as the model takes them."""
        return {
            name: np.zeros((*state.shape[:-1], row_count, state.shape[-1]), state.dtype)
            for name, state in self.zero_states.items()
        }


def open_session(model: str | bytes, thread_count: int = 1, providers: tuple[Any, ...] = (_CPU_PROVIDER,)) -> Any:
    """Load a model from its path or its bytes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.inter_op_num_threads = 1
    # A thread that spins while it waits would take a core from the physics, or from another worker.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = _LOG_ONLY_FATAL
    return onnxruntime.InferenceSession(model, options, providers=list(providers))


def open_batch_session(model: str | bytes, device_name: str) -> tuple[Any, str]:
    """Load a model for torch's device of this name. Return it with the name of the device on which it will run."""
    kind, _, index = device_name.partition(":")
    if kind == "cuda" and _CUDA_PROVIDER in onnxruntime.get_available_providers():
        # TF32 has 10 bits of precision, and a search for the fastest convolution may end differently in each run.
        settings = {"device_id": index or "0", "use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
        session = open_session(model, providers=((_CUDA_PROVIDER, settings), _CPU_PROVIDER))
        if _CUDA_PROVIDER in session.get_providers():  # It is left out if its libraries do not load.
            return session, device_name
    return open_session(model, usable_cores()), "cpu"


def widen_onnx(model: OnnxModel, host_session: Any, host_row_count: int, device: TorchDevice) -> StartBatch:
    """Return a tested way to start batches. `host_session` takes `host_row_count` rows, and is the reference."""
    start_alone = partial(_start_alone, model, host_session, host_row_count)
    check = BatchCheck(model.spec, device, start_alone, has_memory=bool(model.zero_states))
    first_action = start_alone()(_zero_observations(model.spec))

    def ways() -> Iterator[StartBatch]:
        for source in _sources(model):
            session, device_name = open_batch_session(source, device.name)
            yield _BatchSession(model, session, torch_device(device_name), device, first_action)

    start_batch = first_that_passes(ways(), check)
    assert isinstance(start_batch, _BatchSession)
    if start_batch.device.name != device.name:
        REMARKS.warning(
            f"The checkpoint {Path(model.spec.folder).name} runs on the CPU, since ONNX Runtime cannot use "
            f"{device.name}. Its observations are copied there at every tick, which is slow. In the interpreter that "
            "runs the rollouts, replace onnxruntime with an onnxruntime-gpu for torch's version of CUDA."
        )
    return start_batch


def _sources(model: OnnxModel) -> Iterator[str | bytes]:
    """Yield versions of the model that may take any batch size, with the least changed first."""
    try:
        from simgate.policies import onnx_graph
    except ImportError as error:
        if model.exported_batch_size is not None:
            raise NotBatchable("its batch size is fixed, and the package onnx, which frees it, is missing") from error
        yield str(model.path)
        return

    if onnx_graph.branches_on_inputs(model.path):
        raise NotBatchable("it branches on the values of its inputs")
    if model.exported_batch_size is None:
        yield str(model.path)
        return
    freed = onnx_graph.with_free_batch_axis(model.path, model.state_batch_axes)
    yield freed.SerializeToString()
    onnx_graph.free_reshapes(freed.graph, model.exported_batch_size)
    yield freed.SerializeToString()


def _start_alone(model: OnnxModel, session: Any, row_count: int) -> Callable[[Observations], NDArray[Any]]:
    """Start one episode on the host. If the session takes several rows, all of them are that episode's."""
    states = model.first_states(row_count)

    def act(observations: Observations) -> NDArray[Any]:
        inputs = {name: kind.on_host(observations, 1).repeat(row_count, axis=0) for name, kind in model.inputs.items()}
        actions, *next_states = session.run(model.output_names, inputs | states)
        states.update(zip(model.zero_states, next_states, strict=True))
        return np.asarray(actions[:1])

    return act


def _zero_observations(spec: PolicySpec) -> Observations:
    vectors = {name: np.zeros((1, width)) for name, width in spec.observations.items()}
    return vectors | {name: np.zeros((1, *shape), np.uint8) for name, shape in spec.images.items()}


@dataclass(frozen=True)
class _BatchSession:
    """A session that may take any batch size. Call it with a count to start that many episodes."""

    model: OnnxModel
    session: Any
    device: TorchDevice
    """Where the session runs."""
    engine_device: TorchDevice
    example_action: NDArray[Any]
    """The model's output for one episode, which shows its shape and its type of element."""

    def __call__(self, count: int) -> "_OnnxBatch":
        return _OnnxBatch(self, count)


class _OnnxBatch:
    """The recurrent state of a batch of episodes. Each state has two tensors, which take turns as input and output."""

    def __init__(self, source: _BatchSession, count: int) -> None:
        model = source.model
        self._source = source
        self._count = count
        self._row_count = padded_count(count, model.spec)
        self._binding = source.session.io_binding()
        first_states = model.first_states(self._row_count).values()
        self._states = [source.device.from_host(state) for state in first_states]
        self._next_states = [source.device.from_host(state) for state in first_states]

    def __call__(self, observations: Mapping[str, Array]) -> Array:
        source = self._source
        model = source.model
        device = source.device

        # A binding has only an address, so `inputs` must keep the tensors alive until the run is over.
        inputs = {name: kind.on_device(observations, self._row_count, device) for name, kind in model.inputs.items()}
        inputs.update(zip(model.zero_states, self._states, strict=True))
        actions = device.empty((self._row_count, *source.example_action.shape[1:]), source.example_action.dtype)

        # ONNX Runtime has a stream of its own, and may read an input as soon as it is bound.
        device.synchronise()
        for name, tensor in inputs.items():
            if tensor.numel():
                self._binding.bind_input(name, *_describe_memory(tensor))
            else:  # It has no address.
                self._binding.bind_cpu_input(name, np.empty(tensor.shape, _numpy_type(tensor)))
        for name, tensor in zip(model.output_names, [actions, *self._next_states], strict=True):
            self._binding.bind_output(name, *_describe_memory(tensor))
        source.session.run_with_iobinding(self._binding)
        self._binding.synchronize_outputs()

        self._states, self._next_states = self._next_states, self._states
        return actions[: self._count].to(source.engine_device.name)


def _describe_memory(tensor: Array) -> tuple[str, int, type, tuple[int, ...], int]:
    """Return what a binding needs of a contiguous tensor: its device's kind and index, type, shape and address."""
    device = tensor.device
    return device.type, device.index or 0, _numpy_type(tensor), tuple(tensor.shape), tensor.data_ptr()


def _numpy_type(tensor: Array) -> type:
    return np.dtype(str(tensor.dtype).removeprefix("torch.")).type
