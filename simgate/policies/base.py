"""What the episode loop asks of a policy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import SimgateError

BLOCK = 64
"""Rows in one call of a batched policy."""
PROMPT = "prompt"


class PolicyError(SimgateError):
    """The policy gave no answer, or one that is no action."""


class ServerLost(PolicyError):
    """Its server did not answer, or has never given an action. That says nothing about the policy."""


class SomeFailed(Exception):
    """Some of the episodes got their actions."""

    def __init__(self, actions: Floats, errors: Mapping[int, Exception]) -> None:
        """`errors` is by row."""
        self.actions, self.errors = actions, errors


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
    choices: Sequence[int] = ()
    """Where the action is one of several: their numbers. The policy may then give a score for each."""
    server: Mapping[str, Any] = field(default_factory=dict)
    """The fields of a `ServerSpec`."""
    plugins: str = ""
    """The workspace's folder of them, for a kind that is one."""

    @property
    def names(self) -> list[str]:
        return [*self.observations, *self.images]

    def as_actions(self, answer: object, *rows: int) -> Floats:
        """(*rows, actions). A single value needs no axis of its own."""
        try:
            actions = np.asarray(answer, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise PolicyError(f"it returned {answer!r:.80}, which is no array of numbers") from error
        if answer is None:
            raise PolicyError("it returned None")
        if len(self.choices) > 1 and actions.shape == (*rows, len(self.choices)):
            actions = np.where(np.isnan(actions).any(axis=-1), np.nan, np.take(self.choices, actions.argmax(axis=-1)))
        if actions.shape != (shape := (*rows, self.actions)) and not (self.actions == 1 and actions.shape == rows):
            raise PolicyError(f"it returned actions of shape {actions.shape}, and the task takes {shape}")
        return actions.reshape(shape)

    def each_alone(self, slots: Ints, act: Callable[[int, int], object]) -> Floats:
        """`act` takes a row and its slot. One that raises does not take the others along."""
        actions, errors = np.zeros((len(slots), self.actions)), {}
        for row, slot in enumerate(slots.tolist()):
            try:
                actions[row] = self.as_actions(act(row, slot))
            except Exception as error:
                errors[row] = error
        if errors:
            raise SomeFailed(actions, errors)
        return actions


class Policy(Protocol):
    stateful: bool
    """Whether a call changes what the next one returns. A call that raised is then not made again."""

    def reset(self, slot: int, seed: int) -> None:
        """An episode starts in this slot."""

    def act(self, slots: Ints, seen: Observations) -> Floats:
        """Actions, (len(slots), width). A row must not depend on the other rows."""


def blocks(rows: int, block: int) -> Ints:
    """Row indices, always `block` at a time, with the last one repeated to fill a block.

    Matrix libraries pick their kernel by shape, and kernels round differently. One shape keeps an episode's actions
    the same, bit for bit, whatever the batch size.
    """
    return np.minimum(np.arange(-(-rows // block) * block), rows - 1).reshape(-1, block)


def in_blocks(call: Callable[[Ints], object], rows: int, block: int, spec: PolicySpec) -> Floats:
    return np.concatenate([spec.as_actions(call(part), block) for part in blocks(rows, block)])[:rows]


def rows_are_independent(act: Callable[[Ints], Floats]) -> bool:
    """Whether no row's answer depends on its place in a block or on its neighbours.

    `act` answers for those rows of some fixed input of BLOCK rows.
    """
    moved = np.random.default_rng(0).permutation(BLOCK)[: BLOCK // 2]
    return np.array_equal(act(np.arange(BLOCK))[moved], act(moved), equal_nan=True)
