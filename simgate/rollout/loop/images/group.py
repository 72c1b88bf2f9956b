"""Pass the frames of several episodes through their faults at once, and prepare them as the task does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.faults.base import FaultDraw, FaultKey
from simgate.faults.images import ImageFault
from simgate.rollout.loop.images.colours import ColourFaults
from simgate.rollout.loop.images.history import FrameHistory
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.devices import Array, Device
from simgate.tasks.preparation import Preparation
from simgate.tasks.spec import TaskSpec


@dataclass(frozen=True)
class FaultyView:
    """One episode's faults on one view."""

    slot: int
    colour_faults: Mapping[FaultKey, ImageFault]
    delays: Sequence[FaultDraw]


class ViewGroup:
    """Episodes that started together, and that have the same faults on one view, each with values of its own."""

    def __init__(
        self, spec: TaskSpec, view: str, episodes: Sequence[FaultyView], schedule: FaultSchedule, device: Device
    ) -> None:
        self._view = view
        self.slots = device.from_host(np.array([episode.slot for episode in episodes]))
        self.running = device.full(len(episodes), True, bool)
        """Whether each one's episode is still running."""
        self._schedule = schedule
        self._device = device
        self._colour_keys = list(episodes[0].colour_faults)
        self._delay_keys = [drawn.key for drawn in episodes[0].delays]
        self._colours = ColourFaults([episode.colour_faults for episode in episodes], device)
        self._history: FrameHistory | None = None
        if self._delay_keys:
            self._history = FrameHistory(spec, [episode.delays for episode in episodes], schedule, device)
        self._stack: Array | None = None
        """What the learner got at the last tick, if that is a stack of frames."""

    def stop(self, has_ended: Bools) -> None:
        """Take a flag for each slot of the whole batch, and switch off the faults where it is true."""
        self.running = self.running & ~has_ended[self.slots]

    def sense(self, ticks: Ints, passed_ticks: Mapping[FaultKey, Floats], true_frames: Array) -> tuple[Array, Bools]:
        """Take the whole batch's arrays. Return the group's frames after its faults, and which of them have changed."""
        device = self._device
        ticks = ticks[self.slots]
        frames = true_frames[self.slots]
        is_changed = device.zeros(len(ticks), bool)

        in_force = {}
        for key in self._colour_keys:
            in_force[key] = self.running & (self._schedule.ticks_since_onset(key, self.slots, ticks) >= 0)
            is_changed |= in_force[key]
        rgb = frames[..., :3]
        faulty_rgb = self._colours.apply(rgb, in_force, self.running)
        if faulty_rgb is not rgb:
            frames[..., :3] = faulty_rgb

        if self._history:
            # A slot whose episode has ended may already have another, whose faults are not this group's concern.
            now = device.floats(ticks)
            passed = {
                key: device.xp.where(self.running, passed_ticks[key][self.slots], now) for key in self._delay_keys
            }
            delayed, source_ticks = self._history.exchange(self.slots, ticks, {self._view: frames}, passed)
            frames = delayed[self._view]
            is_changed |= source_ticks != ticks
        return frames, is_changed

    def prepare(
        self, preparation: Preparation, frames: Array, is_changed: Bools, observed: Array
    ) -> tuple[Array, Bools]:
        """Return what the task would have made of the group's frames, and which rows may differ from `observed`.

        A frame that no fault has changed keeps the task's own values, bit for bit.
        """
        device = self._device
        rows = device.indices(is_changed)
        if len(rows) == len(frames):
            newest = device.cast_like(preparation.prepare(frames), observed)
        else:
            newest = preparation.newest(observed)[self.slots]
            if len(rows):
                newest[rows] = device.cast_like(preparation.prepare(device.take(frames, rows)), observed)
        if preparation.frame_count == 1:
            return newest, is_changed

        if self._stack is None:
            self._stack = preparation.first_stack(device.take(observed, self.slots), newest)
        else:
            self._stack = preparation.next_stack(self._stack, newest)
        return self._stack, self.running
