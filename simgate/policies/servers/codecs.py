"""Encode and decode arrays in msgpack, in the three layouts that policy servers use. Nothing is ever unpickled."""

import io
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from simgate.errors import describe_error
from simgate.policies.base import PolicyError

MAX_REPLY_BYTES = 64 << 20
_SAFE_DTYPE_KINDS = "biufUS"
"""NumPy's codes for booleans, integers, floats and strings."""


def _encode_openpi(array: NDArray[Any]) -> dict[Any, Any]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def _encode_msgpack_numpy(array: NDArray[Any]) -> dict[Any, Any]:
    return {b"nd": True, b"type": array.dtype.str, b"kind": b"", b"shape": array.shape, b"data": array.tobytes()}


def _encode_npy(array: NDArray[Any]) -> dict[Any, Any]:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return {"__ndarray_class__": True, "as_npy": file.getvalue()}


LAYOUTS: dict[str, Callable[[NDArray[Any]], dict[Any, Any]]] = {
    "openpi": _encode_openpi,
    "msgpack-numpy": _encode_msgpack_numpy,
    "npy": _encode_npy,
}


def pack(message: object, layout: str) -> bytes:
    """Encode a message, with its arrays in one of `LAYOUTS`."""
    return bytes(msgpack.packb(message, default=LAYOUTS[layout]))


def unpack(data: bytes) -> Any:
    """Decode a reply whose arrays are in any of `LAYOUTS`. Raise `PolicyError` if it cannot be decoded."""
    try:
        return msgpack.unpackb(data, object_hook=_decode_map, strict_map_key=False)
    except PolicyError:
        raise
    except Exception as error:
        raise PolicyError(f"the server's reply is not the protocol's msgpack ({describe_error(error):.120})") from error


def _decode_map(fields: dict[Any, Any]) -> Any:
    """Return the array or scalar that a msgpack map encodes, or else the map itself."""
    if b"__ndarray__" in fields:  # openpi's array
        return _array_from_bytes(fields[b"data"], fields[b"dtype"], fields[b"shape"])
    if b"__npgeneric__" in fields:  # openpi's scalar
        return fields[b"data"]
    if b"nd" in fields:  # msgpack-numpy's array or scalar
        may_be_pickled = fields.get(b"kind") in (b"O", b"V")
        dtype = "O" if may_be_pickled else fields[b"type"]
        return _array_from_bytes(fields[b"data"], dtype, fields.get(b"shape", ()))
    if "__ndarray_class__" in fields:
        return _decode_npy(fields["as_npy"])
    return fields


def _decode_npy(data: bytes) -> NDArray[Any]:
    file = io.BytesIO(data)
    if np.lib.format.read_magic(file) == (1, 0):
        shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, is_fortran_order, dtype = np.lib.format.read_array_header_2_0(file)
    if is_fortran_order:
        return _array_from_bytes(file.read(), dtype, shape[::-1]).T
    return _array_from_bytes(file.read(), dtype, shape)


def _array_from_bytes(data: bytes, dtype: Any, shape: Any) -> NDArray[Any]:
    """View the data as an array. The data must fill the shape, so a header cannot claim more memory than was sent."""
    if np.dtype(dtype).kind not in _SAFE_DTYPE_KINDS:
        raise PolicyError("the server sent an array of objects, which would have to be unpickled, and that is refused")
    return np.frombuffer(data, dtype).reshape(shape)
