"""Apply the faults on a view's colours to several episodes at once, on the engine's device."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from simgate.arrays import Bools
from simgate.faults.base import FaultKey
from simgate.faults.image_batches import BatchedImageFault, FaultyEpisodes, Shots
from simgate.faults.images import ImageFault
from simgate.rollout.loop.images.shots import Square, as_bytes, as_colours, plain_shot, show_to_fault
from simgate.system.devices import Array, Device, to_host


class ColourFaults:
    """The image faults on one view, for episodes that started together and whose faults have the same keys."""

    def __init__(self, faults: Sequence[Mapping[FaultKey, ImageFault]], device: Device) -> None:
        """Take each episode's instances of the faults, in the order in which they apply."""
        self._device = device
        self._built_in: dict[FaultKey, tuple[BatchedImageFault, FaultyEpisodes]] = {}
        self._plug_ins: dict[FaultKey, list[ImageFault]] = {}
        self._watching: set[FaultKey] = set()
        """The faults that must be shown every frame, also while they are not in force."""
        for key, first in faults[0].items():
            instances = [of_episode[key] for of_episode in faults]
            if isinstance(first, BatchedImageFault):
                self._built_in[key] = (first, FaultyEpisodes(cast(list[BatchedImageFault], instances), device))
                is_watching = first.shows_the_past
            else:
                self._plug_ins[key] = instances
                is_watching = type(first).watch is not ImageFault.watch
            if is_watching:
                self._watching.add(key)

    def apply(self, frames: Array, in_force: Mapping[FaultKey, Bools], running: Bools) -> Array:
        """Return the camera's bytes, (episodes, height, width, 3), as the faults leave them."""
        xp = self._device.xp
        acting = {key for key, flags in in_force.items() if flags.any()}
        if not acting and not self._watching:
            return frames

        square = Square(*frames.shape[1:3])
        shots = Shots(as_colours(square.pad(frames)), focal_px=square.side, size_px=square.side)
        for key, (fault, episodes) in self._built_in.items():
            if key in self._watching:
                episodes.watch(shots.rgb)
            if key in acting:
                before = shots.rgb
                episodes.in_force = in_force[key]
                fault.change(shots, episodes)
                if not in_force[key].all():
                    shots.rgb = xp.where(in_force[key][:, None, None, None], shots.rgb, before)

        changed = as_bytes(square.crop(shots.rgb)) if acting else self._device.copy(frames)
        if self._plug_ins:
            self._apply_plug_ins(shots.rgb, changed, in_force, running, square)
        return changed

    def _apply_plug_ins(
        self, colours: Array, changed: Array, in_force: Mapping[FaultKey, Bools], running: Bools, square: Square
    ) -> None:
        """Pass each frame that a plug-in needs through the host, and write the result into `changed`."""
        device = self._device
        is_needed = device.xp.stack([running if key in self._watching else in_force[key] for key in self._plug_ins])
        rows = device.indices(is_needed.any(axis=0))
        if not len(rows):
            return
        in_force_on_host = {key: to_host(in_force[key]) for key in self._plug_ins}
        results = []
        for row, rgb in zip(to_host(rows), to_host(device.take(colours, rows)), strict=True):
            shot = plain_shot(rgb)
            for key, instances in self._plug_ins.items():
                show_to_fault(shot, instances[row], in_force_on_host[key][row])
            results.append(as_bytes(shot.rgb[square.window]))
        changed[rows] = device.from_host(np.stack(results))
