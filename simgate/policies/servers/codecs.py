"""Arrays in msgpack, in the three layouts that policy servers use. Nothing is ever unpickled."""

import io
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from simgate.errors import describe
from simgate.policies.base import PolicyError

MOST_BYTES = 64 << 20
"""In one reply."""


def _npy(array: NDArray[Any]) -> dict[Any, Any]:
    np.save(data := io.BytesIO(), array, allow_pickle=False)
    return {"__ndarray_class__": True, "as_npy": data.getvalue()}


LAYOUTS: dict[str, Callable[[NDArray[Any]], dict[Any, Any]]] = {
    "openpi": lambda a: {b"__ndarray__": True, b"data": a.tobytes(), b"dtype": a.dtype.str, b"shape": a.shape},
    "msgpack-numpy": lambda a: {
        b"nd": True,
        b"type": a.dtype.str,
        b"kind": b"",
        b"shape": a.shape,
        b"data": a.tobytes(),
    },
    "npy": _npy,
}


def pack(message: object, layout: str) -> bytes:
    return bytes(msgpack.packb(message, default=LAYOUTS[layout]))


def unpack(data: bytes) -> Any:
    """In any of the layouts."""
    try:
        return msgpack.unpackb(data, object_hook=_decoded, strict_map_key=False)
    except PolicyError:
        raise
    except Exception as error:
        raise PolicyError(f"the server's reply is not the protocol's msgpack ({describe(error):.120})") from error


def _decoded(found: dict[Any, Any]) -> Any:
    if b"__ndarray__" in found:
        return _array(found[b"data"], found[b"dtype"], found[b"shape"])
    if b"__npgeneric__" in found:
        return found[b"data"]
    if b"nd" in found:
        kind = "O" if found.get(b"kind") in (b"O", b"V") else found[b"type"]
        return _array(found[b"data"], kind, found.get(b"shape", ()))
    if "__ndarray_class__" in found:
        file = io.BytesIO(found["as_npy"])
        is_old = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        shape, by_column, kind = header(file)
        return _array(file.read(), kind, shape[::-1]).T if by_column else _array(file.read(), kind, shape)
    return found


def _array(data: bytes, kind: Any, shape: Any) -> NDArray[Any]:
    """The data must fill the shape, so a header cannot claim more memory than was sent."""
    if np.dtype(kind).kind not in "biufUS":
        raise PolicyError("the server sent an array of objects, which would have to be unpickled, and that is refused")
    return np.frombuffer(data, kind).reshape(shape)
