"""The interface between the episode loop and a policy, and helpers that several kinds of policy share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from simgate.arrays import INSTRUCTION, Floats, Ints, Observations
from simgate.errors import SimgateError, describe_error
from simgate.system.devices import Array, Device

BLOCK_SIZE = 64
"""The number of rows in every call of a batched policy. `row_blocks` says why it is fixed."""
PROMPT = "prompt"
"""The value that marks where the prompt goes in a manifest's `request`."""
_LONG_ERROR_CHARACTERS = 400


class PolicyError(SimgateError):
    """The policy gave no answer, or an answer that is not an action."""


class ServerLost(PolicyError):
    """The policy's server did not answer, or has never given an action. That says nothing about the policy."""


class SomeFailed(Exception):
    """The policy failed for some rows of a call. `errors` is by row, and the `actions` of the other rows are valid."""

    def __init__(self, actions: Floats, errors: Mapping[int, Exception]) -> None:
        self.actions = actions
        self.errors = errors


@dataclass(frozen=True)
class PolicySpec:
    """What a worker needs to load a checkpoint for one task. simgate builds it and passes it to `PolicyKind.load`."""

    kind: str
    """The name of the policy kind that loads the checkpoint, such as `onnx`."""
    folder: str
    """The path of the checkpoint's folder."""
    entry: str
    """The manifest's `entry`: a file in `folder`, or `FILE:NAME` for Python. It is empty for a policy server."""
    observations: Mapping[str, int]
    """The width of each observation that is not an image, in the order in which the policy takes them."""
    actions: int
    """The number of values in one action."""
    batched: bool = False
    """Whether a Python entry takes the observations of many episodes in one call."""
    images: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The shape of each image that the policy takes, by the observation's name."""
    choices: Sequence[int] = ()
    """The values that a discrete action can have. The policy may return one of them, or a score for each."""
    server: Mapping[str, Any] = field(default_factory=dict)
    """How to reach and query a policy server, as the fields of a `ServerSpec`. It is empty for other kinds."""
    plugins: str = ""
    """The path of the workspace's plug-in folder, if `kind` is a plug-in. It is empty for a built-in kind."""
    prepared_images: Sequence[str] = ()
    """Those of `images` that come as the task prepares them for its learner. A model must get them unchanged."""
    image_groups: Mapping[str, str] = field(default_factory=dict)
    """The observation group of each image that is alone in one. A model's input may be named after it."""
    takes_instruction: bool = False
    """Whether the policy takes the observation `instruction`, which comes as an array of `str`, (slots,)."""
    features: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By input of a LeRobot policy: the observations that are joined to make it. It is empty for other kinds."""

    @property
    def names(self) -> list[str]:
        """The names of all that the policy takes: first `observations`, then `images`, then any instruction."""
        texts = [INSTRUCTION] if self.takes_instruction else []
        return [*self.observations, *self.images, *texts]

    def as_actions(self, answer: object, *rows: int) -> Floats:
        """Check what a policy returned, and convert it to float64 actions of shape (*rows, actions).

        Leave out `rows` for one episode's action, or give the number of rows of a batch. An action of one value needs
        no axis of its own. Scores for the `choices` become the choice with the highest score, or NaN if any score is
        NaN. Raise `PolicyError` if `answer` is not numeric or has the wrong shape.
        """
        try:
            actions = np.asarray(answer, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise PolicyError(f"it returned {answer!r:.80}, which is no array of numbers") from error
        if answer is None:  # NumPy would read it as NaN.
            raise PolicyError("it returned None")

        if len(self.choices) > 1 and actions.shape == (*rows, len(self.choices)):
            best_choices = np.take(self.choices, actions.argmax(axis=-1))
            actions = np.where(np.isnan(actions).any(axis=-1), np.nan, best_choices)

        shape = (*rows, self.actions)
        lacks_only_last_axis = self.actions == 1 and actions.shape == rows
        if actions.shape != shape and not lacks_only_last_axis:
            raise PolicyError(f"it returned actions of shape {actions.shape}, and the task takes {shape}")
        return actions.reshape(shape)

    def each_alone(self, slots: Ints, act: Callable[[int, int], object]) -> Floats:
        """Call `act(row, slot)` for each slot, and return the actions, of shape (len(slots), actions).

        Use it to write `Policy.act` for a policy that serves one episode at a time. If some calls raise, the rest are
        still made. It then raises `SomeFailed`, on which the episode loop ends only the episodes that failed.
        """
        actions = np.zeros((len(slots), self.actions))
        errors = {}
        for row, slot in enumerate(slots.tolist()):
            try:
                actions[row] = self.as_actions(act(row, slot))
            except Exception as error:
                errors[row] = error
        if errors:
            raise SomeFailed(actions, errors)
        return actions


class Policy(Protocol):
    """A loaded checkpoint, which gives actions for several episodes at once.

    Each running episode has a slot, which is its index in the batch of environments. Slots are used again, so a policy
    with memory stores it by slot and clears it in `reset`.
    """

    stateful: bool
    """Whether a call of `act` changes what the next one returns.

    If a policy that is not stateful raises, simgate asks again for each episode alone, to find those that cause it. A
    stateful policy is not asked again.
    """

    def reset(self, slot: int, seed: int) -> None:
        """Start an episode in this slot. Draw any randomness from `seed`, so that the episode can be repeated."""

    def act(self, slots: Ints, observations: Observations) -> Floats:
        """Return an action for each of the slots, as an array of shape (len(slots), action width).

        `observations` has an array for each name, whose row `i` belongs to `slots[i]`. A row's action must not depend
        on the other rows, because the batch size and the order of episodes may never change a result.
        """


def takes_camera_frames(policy: Policy) -> bool:
    """Return whether a policy gets a camera's own bytes where the task prepares its images, as a server does."""
    return getattr(policy, "takes_camera_frames", False)


def gains_from_batches(policy: Policy) -> bool:
    """Return whether one call for many episodes may cost the policy less than a call for each."""
    return getattr(policy, "gains_from_batches", True)


def ticks_between_calls(policy: Policy) -> int:
    """Return for how many ticks one call of a policy's model serves an episode, if it runs several in one call."""
    return getattr(policy, "ticks_between_calls", 1)


class PolicyBatch(Protocol):
    """A policy for a fixed number of episodes that start together. It takes and gives tensors on one device."""

    def act(self, observations: Mapping[str, Array]) -> Array:
        """Return the actions, as (episodes, action width). Each episode has the same row at every call.

        A row whose episode has ended is still passed, and may contain NaN. That must not reach another row.
        """


@runtime_checkable
class BatchablePolicy(Policy, Protocol):
    """A policy that may be able to run on the engine's device, with no copy to the host and no loop over episodes."""

    def start_batch(self, count: int, device: Device) -> PolicyBatch | None:
        """Start `count` episodes. Return None if this checkpoint can only be run by `reset` and `act`."""


def summarise_error(error: Exception) -> str:
    """Describe an error in one line. A long one is a TorchScript traceback, whose last line has the cause."""
    if len(str(error)) < _LONG_ERROR_CHARACTERS:
        return describe_error(error)
    return str(error).strip().splitlines()[-1]


def row_blocks(row_count: int, block_size: int) -> Ints:
    """Split row indices into blocks, of shape (blocks, block_size). The last row is repeated to fill the last block.

    Matrix libraries pick their kernel by shape, and kernels round differently. One shape keeps an episode's actions
    the same, bit for bit, whatever the batch size.
    """
    padded_count = math.ceil(row_count / block_size) * block_size
    return np.minimum(np.arange(padded_count), row_count - 1).reshape(-1, block_size)


def act_in_blocks(act: Callable[[Ints], object], row_count: int, block_size: int, spec: PolicySpec) -> Floats:
    """Call `act` with each block of row indices, and return the actions without those of the padding."""
    actions = [spec.as_actions(act(rows), block_size) for rows in row_blocks(row_count, block_size)]
    return np.concatenate(actions)[:row_count]


def rows_are_independent(act: Callable[[Ints], Floats]) -> bool:
    """Test that no row's answer depends on its place in a block or on its neighbours.

    `act` takes indices into some fixed input of `BLOCK_SIZE` rows, and answers for those rows.
    """
    shuffled_rows = np.random.default_rng(0).permutation(BLOCK_SIZE)[: BLOCK_SIZE // 2]
    answers_in_order = act(np.arange(BLOCK_SIZE))
    return np.array_equal(answers_in_order[shuffled_rows], act(shuffled_rows), equal_nan=True)
