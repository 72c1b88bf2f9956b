"""Find where the numbers of a ROS message lie in its bytes, so that NumPy can read many such messages at once.

Two messages of one type have the same layout if their texts, and the lengths of their arrays, are the same. That is
true of nearly all the joint states, commands, wrenches and IMU samples of one publisher.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.interfaces import Nodetype

from simgate.fleet.logs.flattening import FlatMessage, fields_of, flatten

_CDR_HEADER_BYTES = 4
_NUMPY_NAMES = {"byte": "int8", "char": "uint8"}
"""As `rosbags` reads them. The other primitive types have NumPy's names."""


@dataclass(frozen=True)
class NumberPlace:
    """Where one number lies in a message, and how it is written."""

    offset: int
    dtype: np.dtype[Any]

    def read(self, messages: NDArray[np.uint8]) -> NDArray[Any]:
        """Return this number from each row of `messages`, which has the shape (messages, bytes)."""
        own_bytes = messages[:, self.offset : self.offset + self.dtype.itemsize]
        if self.dtype.kind == "b":
            return np.not_equal(own_bytes[:, 0], 0)
        return own_bytes.view(self.dtype)[:, 0]


@dataclass(frozen=True)
class FixedLayout:
    """The layout of all messages that are as long as one example, and agree with it in all but their numbers."""

    numbers: Sequence[NumberPlace]
    """In the order of the flattened message's numbers."""
    stamp: tuple[NumberPlace, NumberPlace] | None
    """The seconds and nanoseconds of the header's stamp."""
    skeleton: struct.Struct
    """Picks the bytes that decide the layout: the encoding's header, the texts and the arrays' lengths."""
    skeleton_bytes: tuple[bytes, ...]
    """What `skeleton` picks from a message that has this layout."""

    def stamps_ns(self, messages: NDArray[np.uint8]) -> NDArray[np.int64]:
        """Return the time in each message's header, or 0 if they have none."""
        if not self.stamp:
            return np.zeros(len(messages), np.int64)
        seconds, nanoseconds = (place.read(messages).astype(np.int64) for place in self.stamp)
        return np.asarray(seconds * 10**9 + nanoseconds)


def find_layout(
    data: bytes, flat: FlatMessage, type_name: str, types: Mapping[str, Any], is_cdr: bool
) -> FixedLayout | None:
    """Return the layout of a message that `rosbags` has decoded to `flat`, or None if it cannot be read in bulk.

    The layout has to give the same numbers as `rosbags` for this message, or it is not used.
    """
    try:
        walker = _LayoutWalker(data, types, is_cdr)
        outline = walker.message(type_name)
        flat_outline = flatten(outline)
        skeleton = walker.skeleton()
        layout = FixedLayout(
            numbers=[walker.places[index] for index in flat_outline.numbers],
            stamp=_stamp_places(outline, walker.places),
            skeleton=skeleton,
            skeleton_bytes=skeleton.unpack_from(data),
        )
        example = np.frombuffer(data, np.uint8)[np.newaxis]
        numbers = [float(place.read(example)[0]) for place in layout.numbers]
    except (ValueError, TypeError, struct.error):
        return None
    has_same_numbers = np.array_equal(numbers, np.array(flat.numbers, float), equal_nan=True)
    return layout if has_same_numbers and flat_outline.shape == flat.shape else None


def _stamp_places(outline: object, places: Sequence[NumberPlace]) -> tuple[NumberPlace, NumberPlace] | None:
    stamp = fields_of(fields_of(fields_of(outline).get("header")).get("stamp"))
    if not stamp:
        return None
    if list(stamp) != ["sec", "nanosec"]:
        raise ValueError("the stamp is not of the standard type")
    seconds, nanoseconds = (places[index] for index in stamp.values())
    if any(place.dtype.kind not in "iu" or place.dtype.itemsize != 4 for place in (seconds, nanoseconds)):
        raise ValueError("the stamp is not of the standard type")
    return seconds, nanoseconds


class _LayoutWalker:
    """Walks through a message along its type, and builds an outline in which each number is an index into `places`."""

    def __init__(self, data: bytes, types: Mapping[str, Any], is_cdr: bool) -> None:
        self.places: list[NumberPlace] = []
        self._data = data
        self._types = types
        self._is_cdr = is_cdr
        self._byte_order = ">" if is_cdr and not data[1] else "<"
        self._position = _CDR_HEADER_BYTES if is_cdr else 0
        self._skeleton_spans = [(0, self._position)]

    def skeleton(self) -> struct.Struct:
        """Return a struct that picks the texts and lengths that the walk has passed, and skips the rest."""
        codes = []
        previous_end = 0
        for start, end in self._skeleton_spans:
            codes.append(f"{start - previous_end}x{end - start}s")
            previous_end = end
        return struct.Struct("".join(codes))

    def message(self, type_name: str) -> SimpleNamespace:
        """Pass over one message of this type, and return its outline."""
        _constants, fields = self._types[type_name]
        outline = {name: self._value(*description) for name, description in fields}
        if isinstance(outline.get("name"), int):
            raise ValueError("a number names the message, and so changes the paths of its fields")
        return SimpleNamespace(**outline)

    def _value(self, node_type: Nodetype, detail: Any) -> object:
        if node_type == Nodetype.NAME:
            return self.message(detail)
        if node_type == Nodetype.BASE:
            primitive = detail[0]
            return self._text() if primitive == "string" else self._number(_NUMPY_NAMES.get(primitive, primitive))
        (item_node_type, item_detail), length = detail
        if node_type == Nodetype.SEQUENCE:
            length = self._length()
        if length > len(self._data):
            raise ValueError("the array is longer than the message")
        return [self._value(item_node_type, item_detail) for _ in range(length)]

    def _number(self, numpy_name: str) -> int:
        dtype = np.dtype(numpy_name).newbyteorder(">" if self._byte_order == ">" else "<")
        self.places.append(NumberPlace(self._advance(dtype.itemsize), dtype))
        return len(self.places) - 1

    def _length(self) -> int:
        start = self._advance(4)
        self._skeleton_spans.append((start, self._position))
        return int(struct.unpack_from(f"{self._byte_order}I", self._data, start)[0])

    def _text(self) -> str:
        length = self._length()
        start = self._position
        self._position += length
        length_start, _ = self._skeleton_spans.pop()
        self._skeleton_spans.append((length_start, self._position))
        closing_zeros = 1 if self._is_cdr else 0
        return self._data[start : self._position - closing_zeros].decode()

    def _advance(self, size: int) -> int:
        """Pass over a value of `size` bytes, and return where it starts. CDR aligns each value to its size."""
        if self._is_cdr:
            self._position += -(self._position - _CDR_HEADER_BYTES) % size
        start = self._position
        self._position += size
        if self._position > len(self._data):
            raise ValueError("the message ends too soon")
        return start
