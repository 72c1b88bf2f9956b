"""The interface of a batch whose episodes start together, and whose arrays stay on the engine's device."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from simgate.arrays import Ints
from simgate.faults.base import Draw
from simgate.system.devices import Array, Device
from simgate.tasks.batched_env import Tick
from simgate.tasks.spec import TaskSpec


@runtime_checkable
class WaveEnv(Protocol):
    """Copies of one task that are reset together, and then all stepped until the last episode has ended.

    The episodes between two resets are a wave. What passes at every tick is on `device`, and has a row for every slot,
    whether or not an episode is running there. What passes only at a reset is on the host.
    """

    spec: TaskSpec
    size: int
    """The number of slots."""
    device: Device
    slot_variants: Ints
    """(slots,): which variant of the scene each slot was built as, from 0. Every variant has a slot."""
    pairs_waves: bool
    """Whether an episode depends on its slot or on its wave, so that checkpoints must be compared wave against wave."""

    def variants_of(self, seeds: Sequence[int]) -> Ints:
        """Return the variant of the scene that each seed draws. Its episode must run in a slot of that variant."""

    def lay_out(self, slots: Ints, seeds: Sequence[int]) -> None:
        """Set the seeds that the slots start from at the next `reset`, whether or not they then get an episode."""

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start a wave. The slots get the draws' episodes, and the others are idle."""

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Give running slots the physical values that a reset to the draws would, and move nothing."""

    def step(self, sent: Array, applied: Array) -> None:
        """Advance by one control tick. `sent` is what the policies sent, and `applied` is what reaches the robots."""

    def read(self, slots: slice) -> Tick:
        """Return the current tick of `ALL_SLOTS`. No later step writes into its arrays, except into images."""

    def stop(self, slots: Array) -> None:
        """Mark these slots, given as indices on the device, as idle for the rest of the wave."""

    def close(self) -> None:
        """Release what the engine has allocated."""


def resting_actions(env: WaveEnv) -> Array:
    """Return the task's resting action for every slot, on the environment's device."""
    return env.device.from_host(np.tile(np.asarray(env.spec.actions.rest, np.float64), (env.size, 1)))
