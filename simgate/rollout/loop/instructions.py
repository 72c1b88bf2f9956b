"""The instruction of each episode: what the task asks for, what the policy is told, and the record of that."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from simgate.arrays import Ints, Texts
from simgate.errors import InputError
from simgate.faults.base import Draw, FaultDraw, FaultKey
from simgate.faults.catalogue import in_application_order, stream_for
from simgate.faults.instruction import InstructionFault
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.devices import Slots, to_host
from simgate.system.hashing import derive_seed
from simgate.tasks.spec import TaskSpec


def draw_wording(wordings: Sequence[str], seed: int) -> str:
    """Return the wording that an episode's seed draws."""
    return wordings[derive_seed(seed, "instruction") % len(wordings)]


@dataclass
class _Episode:
    seed: int
    faults: list[FaultDraw]
    """Its faults on the instruction, in the order in which they apply."""
    sources: tuple[str, list[FaultDraw]] | None = None
    """The text that was asked, and the faults in force, when the policy's text was last worked out."""
    told: dict[int, str] = field(default_factory=dict)
    """Each text that the policy was told, by the tick from which it was."""
    tried: dict[FaultKey, int] = field(default_factory=dict)
    """By fault: the first tick at which it was in force."""
    acted: dict[FaultKey, int] = field(default_factory=dict)
    """By fault: the first tick at which it found something to act on."""


class Instructions:
    """Tracks each slot's instruction. Text stays on the host, whatever the engine's device."""

    def __init__(self, spec: TaskSpec, size: int, schedule: FaultSchedule) -> None:
        self._wordings = spec.wordings
        self._catalogue = spec.faults
        self._schedule = schedule
        self._all_slots = np.arange(size)
        self._episodes: dict[int, _Episode] = {}
        self._timed_faults: set[FaultKey] = set()
        self.asked: Texts = np.full(size, "", dtype=object)
        """(slots,): what the task asks for now."""
        self.told: Texts = np.full(size, "", dtype=object)
        """(slots,): what each policy is told now."""

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each slot."""
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            faults = [drawn for drawn in draw.faults if issubclass(self._catalogue[drawn.name], InstructionFault)]
            episode = _Episode(draw.seed, in_application_order(faults))
            self._episodes[slot] = episode
            self._timed_faults.update(drawn.key for drawn in faults if drawn.timed)
            if self._wordings:
                self.asked[slot] = draw_wording(self._wordings, draw.seed)
                if not any(drawn.timed for drawn in faults):
                    self._tell(slot, 0, episode.faults)

    def update(self, slots: Slots, ticks: Ints, from_env: Texts | None) -> None:
        """Take any texts that the environment gives at this tick, and switch the timed faults on and off."""
        if from_env is None and not self._timed_faults:
            return
        ages = {key: to_host(self._schedule.ticks_since_onset(key, slots, ticks)) for key in self._timed_faults}
        texts = self.asked[slots] if from_env is None else from_env
        host_ticks = to_host(ticks).tolist()
        for row, slot in enumerate(self._all_slots[slots].tolist()):
            if slot not in self._episodes or texts[row] is None:  # The slot is idle, or its task has failed.
                continue
            self.asked[slot] = texts[row]
            in_force = [drawn for drawn in self._episodes[slot].faults if not drawn.timed or ages[drawn.key][row] >= 0]
            self._tell(slot, host_ticks[row], in_force)

    def _tell(self, slot: int, tick: int, in_force: list[FaultDraw]) -> None:
        episode = self._episodes[slot]
        text = self.asked[slot]
        if episode.sources == (text, in_force):
            return
        episode.sources = (text, in_force)
        for drawn in in_force:
            episode.tried.setdefault(drawn.key, tick)
            changed = self._apply(drawn, text, episode.seed)
            if changed is not None:
                episode.acted.setdefault(drawn.key, tick)
                text = changed
        if not episode.told or text != self.told[slot]:
            episode.told[tick] = text
            self.told[slot] = text

    def _apply(self, drawn: FaultDraw, text: str, seed: int) -> str | None:
        fault = self._catalogue[drawn.name]
        assert issubclass(fault, InstructionFault)
        rng = stream_for(fault, seed, f"instruction/{drawn.name}/{drawn.label}")
        changed = fault.apply(text, fault.filled(drawn.values), drawn.option, rng)
        if not isinstance(changed, str | None):
            raise InputError(f"the fault {drawn.name} returned {changed!r:.60}, and must return a text.")
        return changed

    def history(self, slot: int, tick_count: int) -> list[tuple[int, str]]:
        """Return each text that the policy was told in an episode of that length, with the tick from which it was."""
        return [(tick, text) for tick, text in self._episodes[slot].told.items() if tick < max(tick_count, 1)]

    def count_idle_faults(self, slot: int, tick_count: int) -> int:
        """Return how many faults were in force in an episode of that length, and never found anything to act on."""
        episode = self._episodes[slot]
        return sum(tick < tick_count <= episode.acted.get(key, tick_count) for key, tick in episode.tried.items())
