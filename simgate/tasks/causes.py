"""The faults that could plausibly make a task fail. `simgate expand` searches among these, and no further."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from simgate.arrays import Floats

Faults = Mapping[str, object]
"""Faults and their values, in the form of the key `faults` in a scenario's file."""

LONGEST_DELAY_S = 2.0
"""The most that the faults of latency allow."""


@dataclass(frozen=True)
class Causes:
    """What a task knows of how it can go wrong, by which `simgate expand` searches for an incident's cause."""

    plausible: tuple[Faults, ...] = ()
    """The candidate causes, with one fault in each. The first range that a fault is given counts as its strength.

    With none, every fault that the task offers is a candidate.
    """
    everyday: Faults = field(default_factory=dict)
    """The small faults by which a healthy robot differs from its model. A search must not take them for the cause."""
    drives: Mapping[int, tuple[str, int]] = field(default_factory=dict)
    """By index in the action: the observation that this value moves, and the index in that observation."""
    pairs: Callable[[Mapping[str, Floats]], list[tuple[Floats, Floats]]] = field(default=lambda observations: [])
    """Given a log's observations, each (ticks, width), returns pairs of signals whose difference is informative.

    It is used only in a built-in task, since a workspace task's code runs only in the workers.
    """


def between(low: float, high: float) -> dict[str, list[float]]:
    """Return a value that each episode draws uniformly from `low` to `high`, as a scenario's file writes it."""
    return {"uniform": [low, high]}


def late_commands(period_s: float) -> tuple[Faults, ...]:
    """Return latency, jitter and lost commands as candidate causes, each of half a control tick to eight ticks."""
    seconds = between(period_s / 2, min(8 * period_s, LONGEST_DELAY_S))
    return (
        {"command_latency": {"seconds": seconds}},
        {"jitter": {"seconds": seconds}},
        {"lost_commands": {"seconds": seconds, "share": between(0.2, 0.7)}},
    )
