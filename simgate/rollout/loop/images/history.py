"""Keep the frames that a delayed or frozen view may still show, and no others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.errors import InputError
from simgate.faults.base import DURATION, Draw, FaultDraw, FaultKey, SignalFault
from simgate.faults.catalogue import in_application_order, is_built_in
from simgate.faults.sensing import SensorFrozen
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.devices import Array, Device
from simgate.tasks.spec import TaskSpec

_ROUNDING_TICKS = 1e-9
"""Keeps a source tick that is a hair below a whole number from being truncated to the tick before."""
_EMPTY = -1
_SPARE_CELLS = 2
"""Besides those for the delay and for what each fault repeats: this tick's frame, and the last one's."""


def delaying_faults(spec: TaskSpec, draw: Draw, view: str) -> list[FaultDraw]:
    """Return the episode's faults that delay or freeze the view, in the order in which they apply."""
    on_view = [drawn for drawn in draw.faults if drawn.target == view]
    return [drawn for drawn in in_application_order(on_view) if issubclass(spec.faults[drawn.name], SignalFault)]


@dataclass(frozen=True)
class _Stage:
    """One of the faults that a view passes through. Each array is (episodes, 1)."""

    key: FaultKey
    lifetime_ticks: Array
    """For how long a frame that it passes on may be asked for again, by itself or by a later fault."""
    is_blended: Array
    """Whether a later fault blends its answers, as a delay of part of a tick does.

    When it jumps from an old frame to a new one, that fault then asks for a frame in between.
    """
    is_final_freeze: Array
    """Whether it freezes the view for the rest of the episode."""


class FrameHistory:
    """The past frames of one view, for episodes whose `delaying_faults` have the same keys.

    Those faults never see a frame. They pass its tick on from one to the next, and the last one's answer is looked up
    here. Each episode has a few cells, and a frame's cell is used again once no fault can ask for that frame any more.
    """

    def __init__(
        self, spec: TaskSpec, faults: Sequence[Sequence[FaultDraw]], schedule: FaultSchedule, device: Device
    ) -> None:
        """Take each episode's `delaying_faults`."""
        self._schedule = schedule
        self._device = device
        self._rows = device.arange(len(faults))
        self._stages: list[_Stage] = []

        later_ticks = np.zeros((len(faults), 1), np.intp)
        is_blended = np.zeros((len(faults), 1), bool)
        known_ticks = 0
        for draws in reversed(list(zip(*faults, strict=True))):
            fault_class = spec.faults[draws[0].name]
            assert issubclass(fault_class, SignalFault)
            is_final = [[fault_class is SensorFrozen and DURATION not in drawn.values] for drawn in draws]
            arrays = map(device.from_host, (later_ticks + 1, is_blended, np.array(is_final)))
            self._stages.insert(0, _Stage(draws[0].key, *arrays))

            delays_s = [[fault_class.longest_delay_s(fault_class.filled(drawn.values))] for drawn in draws]
            delay_ticks = (np.array(delays_s) / spec.period_s).round(9).clip(max=spec.ticks)
            later_ticks = later_ticks + np.ceil(delay_ticks).astype(np.intp)
            is_blended = is_blended | (delay_ticks % 1 > 0) | (not is_built_in(fault_class))
            known_ticks += math.ceil(delay_ticks.max()) if np.isfinite(delays_s).all() else 0

        self._lifetime_ticks = device.from_host(later_ticks[:, 0])
        cells = (len(faults), min(known_ticks, spec.ticks) + len(self._stages) + _SPARE_CELLS)
        self._taken_at = device.full(cells, _EMPTY, np.intp)
        """(episodes, cells): the tick of the frame in each cell."""
        self._needed_until = device.full(cells, _EMPTY, np.intp)
        self._images: dict[str, Array] = {}

    def exchange(
        self, slots: Ints, ticks: Ints, frame: Mapping[str, Array], passed_ticks: Mapping[FaultKey, Floats]
    ) -> tuple[dict[str, Array], Ints]:
        """Store this tick's frame, and return the one that the policy gets, with the tick at which that was taken.

        A frame is some images that are delayed together, each (episodes, ...). `passed_ticks` has each fault's answer.
        """
        device = self._device
        self._store(ticks, frame)
        passed = {key: device.cast(values + _ROUNDING_TICKS, np.intp) for key, values in passed_ticks.items()}
        self._extend_lifetimes(slots, ticks, passed)

        source_ticks = passed[self._stages[-1].key]
        is_source = (self._taken_at == source_ticks[:, None]) & (self._needed_until >= ticks[:, None])
        if not is_source.any(axis=1).all():
            names = ", ".join(dict.fromkeys(stage.key[0] for stage in self._stages))
            raise InputError(
                f"one of the faults {names} asked for a frame that is not there. A fault that `ages` an image may "
                "only pass on what it was given, and no later than its `longest_delay_s` says."
            )
        cells = self._first_cells(is_source)
        return {name: images[self._rows, cells] for name, images in self._images.items()}, source_ticks

    def _store(self, ticks: Ints, frame: Mapping[str, Array]) -> None:
        device = self._device
        if not self._images:
            for name, images in frame.items():
                self._images[name] = device.zeros_with_type_of(images, (*self._taken_at.shape, *images.shape[1:]))
        if not (self._needed_until < ticks[:, None]).any(axis=1).all():
            self._add_cells()

        cells = self._first_cells(self._needed_until < ticks[:, None])
        self._taken_at[self._rows, cells] = ticks
        self._needed_until[self._rows, cells] = ticks + self._lifetime_ticks
        for name, images in frame.items():
            self._images[name][self._rows, cells] = images

    def _extend_lifetimes(self, slots: Ints, ticks: Ints, passed: Mapping[FaultKey, Ints]) -> None:
        """Keep the frames that each fault has just passed on for as long as they may be asked for."""
        xp = self._device.xp
        now = ticks[:, None]
        newest_to_pass = now
        for stage in self._stages:
            answer = passed[stage.key][:, None]
            has_begun = self._schedule.ticks_since_onset(stage.key, slots, ticks)[:, None] >= 0
            newest_to_pass = xp.where(stage.is_final_freeze & has_begun, answer, newest_to_pass)

            is_in_between = stage.is_blended & (self._taken_at > answer) & (self._taken_at <= newest_to_pass)
            is_needed = ((self._taken_at == answer) | is_in_between) & (self._needed_until >= now)
            extended = xp.maximum(self._needed_until, now + stage.lifetime_ticks)
            self._needed_until = xp.where(is_needed, extended, self._needed_until)

    def _add_cells(self) -> None:
        """Make room for half as many frames again."""
        device = self._device
        concatenate = device.xp.concatenate
        episode_count, cell_count = self._taken_at.shape
        empty = device.full((episode_count, cell_count // 2), _EMPTY, np.intp)
        self._taken_at = concatenate([self._taken_at, empty], axis=1)
        self._needed_until = concatenate([self._needed_until, empty], axis=1)
        for name, images in self._images.items():
            self._images[name] = concatenate([images, images[:, : cell_count // 2]], axis=1)

    def _first_cells(self, flags: Array) -> Ints:
        cells: Ints = self._device.cast(flags, np.uint8).argmax(axis=1)
        return cells
