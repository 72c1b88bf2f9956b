"""What a task knows of how it goes wrong. `simgate expand` searches within that, and no further."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from simgate.arrays import Floats

Faults = Mapping[str, object]
"""As a scenario's file gives them."""


def between(low: float, high: float) -> dict[str, list[float]]:
    return {"uniform": [low, high]}


@dataclass(frozen=True)
class Causes:
    plausible: tuple[Faults, ...]
    """One fault each. Its first range is its strength."""
    everyday: Faults
    """The small ways in which a healthy robot differs from its model. A search must not take them for the cause."""
    drives: Mapping[int, tuple[str, int]]
    """By place in an action: the observation that it moves, and the place in that."""
    pairs: Callable[[Mapping[str, Floats]], list[tuple[Floats, Floats]]]
    """From the observations that a log has, each (ticks, width), to pairs whose difference means something."""
