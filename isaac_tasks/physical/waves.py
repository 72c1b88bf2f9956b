"""Give each episode of a registered task its physical faults, on top of what the task's own events have drawn."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.base import Draw, PhysicalFault
from simgate.faults.catalogue import apply_physical
from simgate.faults.parameters import PARAMETER
from simgate.faults.scene_setup import Setup
from simgate.system.devices import ALL_SLOTS, to_host
from simgate.tasks.spec import TaskSpec

from ..tensors import as_ids
from .commands import CommandFaults
from .starts import LooseAsset, Slopes
from .writer import IsaacFaultWriter


@dataclass(frozen=True)
class SceneWriters:
    """All that writes faults into a registered task's scene. What the scene cannot have is None."""

    env: Any
    values: IsaacFaultWriter
    commands: CommandFaults | None
    slopes: Slopes | None
    loose_assets: dict[str, LooseAsset]


class WaveFaults:
    """Writes physical faults into the slots whose episodes have any, and leaves all other slots alone."""

    def __init__(self, writers: SceneWriters, spec: TaskSpec) -> None:
        self._writers = writers
        self._catalogue = spec.faults
        slot_count = writers.env.num_envs
        self._is_faulty = np.zeros(slot_count, dtype=bool)
        # By body: what the task gave it for each slot's episode. Faults work out their values from these, on the host.
        names = [name for asset in writers.values.assets for name in asset.columns]
        self._masses_kg = {name: np.zeros(slot_count) for name in names}
        self._halves_m = {name: np.zeros((slot_count, 3)) for name in names}
        self._intercept_writes(writers.env.scene)

    def _intercept_writes(self, scene: Any) -> None:
        """Have the last word before each physics step, after the task's events and actions."""
        writers = self._writers
        original_write = scene.write_data_to_sim

        def write_with_faults() -> None:
            if not self._is_faulty.any():
                original_write()
                return
            writers.values.keep_on_top()
            if writers.slopes:
                writers.slopes.gravity.keep_on_top()
            with writers.commands.applied() if writers.commands else nullcontext():
                original_write()

        scene.write_data_to_sim = write_with_faults

    def undo(self, slots: Ints | slice = ALL_SLOTS) -> None:
        """Take these slots' faults away, so that no episode builds on them. Call this before the task's reset."""
        faulty_slots = np.arange(len(self._is_faulty))[slots][self._is_faulty[slots]].tolist()
        if not faulty_slots:
            return
        self._write(faulty_slots, [Setup()] * len(faulty_slots))
        if self._writers.slopes:
            self._writers.slopes.write(faulty_slots, [Draw(0)] * len(faulty_slots))
        self._is_faulty[slots] = False

    def start(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Write the faults of new episodes. They start from the values as the task's own reset has left them."""
        rows = [row for row, draw in enumerate(draws) if self._has_physical_fault(draw)]
        if not rows:
            return
        faulty_slots = slots[rows].tolist()
        faulty_draws = [draws[row] for row in rows]
        self._is_faulty[faulty_slots] = True
        self._read_bodies(faulty_slots)

        setups = self._setups(faulty_slots, faulty_draws)
        self._write(faulty_slots, setups)
        for asset in self._writers.loose_assets.values():
            asset.place(faulty_slots, setups)
        if self._writers.slopes:
            self._writers.slopes.write(faulty_slots, faulty_draws)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Write the draws' physical faults into slots that had some at the start, and move nothing."""
        self._write(slots.tolist(), self._setups(slots.tolist(), draws))

    def _has_physical_fault(self, draw: Draw) -> bool:
        names = [fault.name for fault in (*draw.faults, *draw.waiting) if fault.name != PARAMETER]
        return any(issubclass(self._catalogue[name], PhysicalFault) for name in names)

    def _read_bodies(self, slots: list[int]) -> None:
        slot_ids = as_ids(slots, self._writers.env)
        for asset in self._writers.values.assets:
            masses_kg = to_host(asset.masses_kg.base()[slot_ids])
            halves_m = _equivalent_box_halves(masses_kg, to_host(asset.inertias.base()[slot_ids]))
            for name, [column] in asset.columns.items():
                self._masses_kg[name][slots] = masses_kg[:, column]
                self._halves_m[name][slots] = halves_m[:, column]

    def _setups(self, slots: list[int], draws: Sequence[Draw]) -> list[Setup]:
        return [self._setup(slot, draw) for slot, draw in zip(slots, draws, strict=True)]

    def _setup(self, slot: int, draw: Draw) -> Setup:
        """Apply a draw's faults to the values of their targets. The setup keeps only the masses that they changed."""
        loose_assets = self._writers.loose_assets
        targets = {fault.target for fault in (*draw.faults, *draw.waiting)}
        bodies = targets & self._masses_kg.keys()
        plain_masses_kg = {name: float(self._masses_kg[name][slot]) for name in bodies}
        setup = Setup(
            mass_kg=dict(plain_masses_kg),
            halves={name: self._halves_m[name][slot].copy() for name in bodies},
            poses={name: np.full(4, np.nan) for name in targets & loose_assets.keys()},
            spots={name: loose_assets[name].spot_m for name in targets & loose_assets.keys()},
        )
        apply_physical(setup, draw, self._catalogue)
        setup.mass_kg = {name: mass for name, mass in setup.mass_kg.items() if mass != plain_masses_kg.get(name)}
        return setup

    def _write(self, slots: list[int], setups: Sequence[Setup]) -> None:
        writers = self._writers
        writers.values.write(slots, setups)
        if writers.commands:
            writers.commands.write(as_ids(slots, writers.env), setups)


def _equivalent_box_halves(masses_kg: Floats, inertias: Floats) -> Floats:
    """Return the half sizes, (..., 3), of solid boxes with these masses and these flattened matrices of inertia."""
    moments = inertias[..., ::4]
    squared_halves = 1.5 * (moments.sum(axis=-1, keepdims=True) - 2 * moments) / masses_kg[..., None]
    halves_m: Floats = np.sqrt(np.maximum(squared_halves, 0))
    return halves_m
