"""The instruction of each episode: what the task asks for, what the policy is told, and the record of that."""

from collections.abc import Sequence

import numpy as np

from simgate.arrays import Ints, Texts
from simgate.faults.base import Draw
from simgate.system.devices import Slots, to_host
from simgate.system.hashing import derive_seed
from simgate.tasks.spec import TaskSpec


def draw_wording(wordings: Sequence[str], seed: int) -> str:
    """Return the wording that an episode's seed draws."""
    return wordings[derive_seed(seed, "instruction") % len(wordings)]


class Instructions:
    """Tracks each slot's instruction. Text stays on the host, whatever the engine's device."""

    def __init__(self, spec: TaskSpec, size: int) -> None:
        self._wordings = spec.wordings
        self._all_slots = np.arange(size)
        self.asked: Texts = np.full(size, "", dtype=object)
        """(slots,): what the task asks for now."""
        self.told: Texts = np.full(size, "", dtype=object)
        """(slots,): what each policy is told now."""
        self._changes: dict[int, dict[int, str]] = {}
        """By slot: each text that the policy was told, by the tick from which it was."""

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each slot."""
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            self._changes[slot] = {}
            if self._wordings:
                self.asked[slot] = draw_wording(self._wordings, draw.seed)
                self._tell(slot, tick=0)

    def update(self, slots: Slots, ticks: Ints, from_env: Texts | None) -> None:
        """Take the texts that the environment gives at this tick, if it gives any."""
        if from_env is None:
            return
        rows = zip(self._all_slots[slots].tolist(), to_host(ticks).tolist(), from_env, strict=True)
        for slot, tick, text in rows:
            if text is not None and slot in self._changes:  # A slot whose task has failed has no text.
                self.asked[slot] = text
                self._tell(slot, tick)

    def _tell(self, slot: int, tick: int) -> None:
        text = self.asked[slot]
        changes = self._changes[slot]
        if not changes or text != self.told[slot]:
            changes[tick] = text
            self.told[slot] = text

    def history(self, slot: int, tick_count: int) -> list[tuple[int, str]]:
        """Return each text that the policy was told in an episode of that length, with the tick from which it was."""
        return [(tick, text) for tick, text in self._changes[slot].items() if tick < max(tick_count, 1)]
