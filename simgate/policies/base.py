"""What the episode loop asks of a policy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from simgate.arrays import Floats, Ints, Observations

BLOCK = 64
"""Rows in one call of a batched policy."""


class PolicyError(Exception):
    """The policy answered, but not with an action."""


@dataclass(frozen=True)
class PolicySpec:
    """What a worker needs to load a checkpoint."""

    kind: str
    folder: str
    entry: str
    observations: Mapping[str, int]
    """The width of each, in the order in which the policy takes them."""
    actions: int
    batched: bool = False
    images: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The shape of each that it takes."""

    @property
    def names(self) -> list[str]:
        return [*self.observations, *self.images]


class Policy(Protocol):
    stateful: bool
    """Whether a call changes what the next one returns. Such a policy is called for one slot at a time."""

    def reset(self, slot: int, seed: int) -> None:
        """An episode starts in this slot."""

    def act(self, slots: Ints, seen: Observations) -> Floats:
        """Actions, (len(slots), width). A row must not depend on the other rows."""


def in_blocks(call: Callable[[Ints], object], rows: int, block: int, width: int) -> Floats:
    """Call a batched function on row indices, always `block` at a time, repeating the last to fill a block.

    Matrix libraries pick their kernel by shape, and kernels round differently. One shape keeps an episode's actions
    the same, bit for bit, whatever the batch size.
    """
    index = np.minimum(np.arange(-(-rows // block) * block), rows - 1).reshape(-1, block)
    return np.concatenate([as_actions(call(part), (block, width)) for part in index])[:rows]


def as_actions(answer: object, shape: tuple[int, ...]) -> Floats:
    actions = np.asarray(answer, dtype=np.float64)
    if actions.shape != shape:
        raise PolicyError(f"the policy returned actions of shape {actions.shape}, and the task takes {shape}")
    return actions


def largest_safe_block(act: Callable[[Ints, int], Floats], rows: int = BLOCK) -> int:
    """BLOCK if no row's action depends on its place in a block or on its neighbours, and otherwise 1.

    `act(index, block)` gives the actions for those rows of some fixed input.
    """
    forward = act(np.arange(rows), BLOCK)
    moved = np.random.default_rng(0).permutation(rows)[: rows // 2]
    return BLOCK if np.array_equal(forward[moved], act(moved, BLOCK), equal_nan=True) else 1
