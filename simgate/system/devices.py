"""One interface to arrays in NumPy and in torch, so that what runs at every tick is written once.

The two libraries agree on operators, on indexing, and on most functions. Code calls those through `Device.xp`, and
uses the methods here for the rest. There is one trap: torch makes a float32 of an integer times a Python float, so
pass integers through `floats` first.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from simgate.arrays import Ints

Array = Any
"""A NumPy array or a torch tensor."""
Slots = Ints | slice
"""Some slots of a batch: their indices, or `ALL_SLOTS`."""

ALL_SLOTS = slice(None)
"""Selects a whole batch with no gather. The result is a view, so copy it if it must outlast the next write."""


class Device:
    """Where a batch's arrays are kept. This class is the host, with NumPy."""

    xp: Any = np
    """The library: `numpy` or `torch`."""

    def from_host(self, values: NDArray[Any]) -> Array:
        """Return a NumPy array as an array on this device. The host returns the very same array."""
        return values

    def full(self, shape: int | tuple[int, ...], value: float, dtype: DTypeLike = np.float64) -> Array:
        """Return a new array that has one value everywhere."""
        return np.full(shape, value, dtype)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
        """Return a new array of zeros."""
        return np.zeros(shape, dtype)

    def arange(self, count: int) -> Array:
        """Return the integers from 0 to just below `count`."""
        return np.arange(count)

    def cast(self, values: Array, dtype: DTypeLike) -> Array:
        """Return a copy with another type of element."""
        return values.astype(dtype)

    def cast_like(self, values: Array, model: Array) -> Array:
        """Return the values with the type of element of another array. For whole numbers, they are rounded."""
        return (values.round() if model.dtype.kind in "iu" else values).astype(model.dtype, copy=False)

    def zeros_with_type_of(self, model: Array, shape: tuple[int, ...]) -> Array:
        """Return a new array of zeros, with the type of element of another array."""
        return np.zeros(shape, model.dtype)

    def floats(self, values: Array) -> Array:
        """Return a copy in double precision."""
        return self.cast(values, np.float64)

    def copy(self, values: Array) -> Array:
        """Return a copy."""
        return values.copy()

    def take(self, values: Array, rows: Array) -> Array:
        """Return a copy of some rows, which are given as indices or as `ALL_SLOTS`."""
        return values.copy() if isinstance(rows, slice) else values[rows]

    def put(self, values: Array, rows: Array, new_values: Array) -> None:
        """Write some rows, which are given as for `take`. The new values may be of another type."""
        values[rows] = new_values

    def indices(self, flags: Array) -> Array:
        """Return the positions of the flags that are true. On a GPU, this waits for their number."""
        return np.flatnonzero(flags)


class TorchDevice(Device):
    """One of torch's devices. Its CPU is treated like a GPU, and shares no memory with NumPy."""

    def __init__(self, name: str) -> None:
        import torch

        self.xp = torch
        self.name = name

    def from_host(self, values: NDArray[Any]) -> Array:
        return self.xp.tensor(np.ascontiguousarray(values), device=self.name)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: DTypeLike = np.float64) -> Array:
        sizes = (shape,) if isinstance(shape, int) else shape
        return self.xp.full(sizes, value, dtype=_torch_type(np.dtype(dtype)), device=self.name)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
        return self.full(shape, 0, dtype)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return a new tensor whose values are not set."""
        return self.xp.empty(shape, dtype=_torch_type(np.dtype(dtype)), device=self.name)

    def contiguous(self, values: Array, dtype: DTypeLike) -> Array:
        """Return a tensor on this device, in C order and with this type of element. It is copied only if need be."""
        return values.to(self.name, _torch_type(np.dtype(dtype)), memory_format=self.xp.contiguous_format).contiguous()

    def synchronise(self) -> None:
        """Wait for the work that torch has queued, so that another library can read its results."""
        if self.name.startswith("cuda"):
            self.xp.cuda.current_stream(self.name).synchronize()

    def cast(self, values: Array, dtype: DTypeLike) -> Array:
        return values.to(_torch_type(np.dtype(dtype)), copy=True)

    def arange(self, count: int) -> Array:
        return self.xp.arange(count, device=self.name)

    def cast_like(self, values: Array, model: Array) -> Array:
        return (values if model.is_floating_point() else values.round()).to(model.dtype)

    def zeros_with_type_of(self, model: Array, shape: tuple[int, ...]) -> Array:
        return model.new_zeros(shape)

    def copy(self, values: Array) -> Array:
        return values.clone()

    def take(self, values: Array, rows: Array) -> Array:
        return values.clone() if isinstance(rows, slice) else values.index_select(0, rows)

    def put(self, values: Array, rows: Array, new_values: Array) -> None:
        if isinstance(rows, slice):
            values[rows] = new_values
        else:
            values.index_copy_(0, rows, new_values.to(values.dtype))

    def indices(self, flags: Array) -> Array:
        return flags.nonzero()[:, 0]


HOST = Device()


def torch_device(name: object) -> TorchDevice:
    """Return the device that torch knows by a name such as `cuda:0`."""
    return _torch_device(str(name))


def device_of(values: Array) -> Device:
    """Return the device that an array is on."""
    return HOST if isinstance(values, np.ndarray) else _torch_device(values.device)


def to_host(values: Array) -> NDArray[Any]:
    """Return an array as a NumPy array. One that already is comes back as it is."""
    if isinstance(values, np.ndarray):
        return values
    copied: NDArray[Any] = values.detach().to("cpu", copy=True).numpy()
    return copied


class StagedArray:
    """An array with a row for each slot, which is filled in on the host as episodes start, and read on a device."""

    def __init__(self, device: Device, values: NDArray[Any]) -> None:
        self.host = values
        self.on_device = device.from_host(values)
        self._device = device

    def upload(self, slots: Ints) -> None:
        """Copy these slots' rows to the device, and leave its other rows as they are."""
        if self._device is not HOST:
            self.on_device[self._device.from_host(slots)] = self._device.from_host(self.host[slots])


@functools.cache
def _torch_device(name: object) -> TorchDevice:
    return TorchDevice(name) if isinstance(name, str) else _torch_device(str(name))


@functools.cache
def _torch_type(dtype: np.dtype[Any]) -> Any:
    import torch

    return getattr(torch, dtype.name)
