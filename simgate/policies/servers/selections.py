"""Parse the values of a manifest's `request` and `reply`: a name, a slice of one, or an image with channels first."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.policies.base import PROMPT

CHANNELS_FIRST = ":chw"
"""The suffix on an image's name that sends it with its channels first."""
_SLICE = re.compile(r"(?P<name>.+)\[ *(?:(?P<index>-?\d+)|(?P<start>-?\d+)? *: *(?P<stop>-?\d+)?) *\]", re.ASCII)


@dataclass(frozen=True)
class Selection:
    """An array by its name, or some of the values on its last axis, counted as Python counts them."""

    text: str
    name: str
    columns: slice | None = None
    channels_first: bool = False

    def fits(self, width: int) -> bool:
        """Return whether the slice takes at least one of `width` values, and reaches beyond none of them."""
        if self.columns is None:
            return True
        bounds = [bound for bound in (self.columns.start, self.columns.stop) if bound is not None]
        return all(abs(bound) <= width for bound in bounds) and bool(range(width)[self.columns])

    def take(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the selected part of one observation, or of an array of actions."""
        if self.channels_first:
            return np.moveaxis(values, -1, 0)
        return values if self.columns is None else values[..., self.columns]


@cache
def parse_selection(text: str) -> Selection:
    """Parse `NAME`, `NAME[2]`, `NAME[0:3]` or `NAME:chw`. A single index keeps its axis, with a width of 1."""
    match = _SLICE.fullmatch(text)
    if not match:
        return Selection(text, text.removesuffix(CHANNELS_FIRST), channels_first=text.endswith(CHANNELS_FIRST))
    if match["index"]:
        index = int(match["index"])
        return Selection(text, match["name"], slice(index, index + 1 or None))
    start, stop = (int(bound) if bound else None for bound in match.group("start", "stop"))
    return Selection(text, match["name"], slice(start, stop))


def parts_of(source: Any) -> list[Any]:
    """Return the names and constants that one value of a `request` concatenates."""
    return list(source) if isinstance(source, list | tuple) else [source]


def selections_in(source: Any) -> Iterator[Selection]:
    """Yield each use of an observation in a `request`, or in a part of one, at any depth."""
    if isinstance(source, Mapping):
        for nested_source in source.values():
            yield from selections_in(nested_source)
        return
    for part in parts_of(source):
        if isinstance(part, str) and part != PROMPT:
            yield parse_selection(part)
