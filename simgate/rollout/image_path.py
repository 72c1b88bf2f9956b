"""From an engine's shots, through the camera's faults, to the images that a policy gets."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints, Observations
from simgate.faults.base import DEPTH, RGB, Draw
from simgate.faults.catalogue import FAULTS, PLACES
from simgate.faults.images import ImageFault, Shot
from simgate.hashing import stream
from simgate.rollout.schedule import Key, Schedule
from simgate.tasks.seam import Envs


class ImagePath:
    def __init__(self, envs: Envs, schedule: Schedule) -> None:
        self._envs, self._schedule = envs, schedule
        self._faults: dict[int, dict[Key, ImageFault]] = {}
        self._past: dict[int, dict[str, list[NDArray[Any]]]] = {}
        """By slot: each frame so far, of the images that may come late or stand still."""

    def reset(self, slot: int, draw: Draw) -> None:
        self._faults[slot] = {}
        self._past[slot] = {drawn.target: [] for drawn in draw.faults if drawn.target in (RGB, DEPTH)}
        for drawn in sorted(draw.faults, key=lambda drawn: PLACES[drawn.name]):
            if issubclass(kind := FAULTS[drawn.name], ImageFault):
                rng = stream(draw.seed, f"image/{drawn.name}/{drawn.target}")
                self._faults[slot][drawn.name, drawn.target] = kind(
                    drawn.target, drawn.values, rng, self._envs.spec.period_s
                )

    def sense(self, slots: Ints, ticks: Ints, stamps: dict[str, Floats]) -> Observations:
        """`rgb` as uint8, and `depth` as float32. `stamps` is as the signal path gives it."""
        masks = np.array([any(fault.on_prop for fault in self._faults[slot].values()) for slot in slots])
        images = defaultdict(list)
        for row, (slot, shot) in enumerate(zip(slots, self._envs.render(slots, masks), strict=True)):
            for key, fault in self._faults[slot].items():
                fault.watch(shot)
                if self._schedule.since(key, slots[[row]], ticks[[row]])[0] >= 0:
                    fault.apply(shot)
            for name, image in _developed(shot).items():
                if (past := self._past[slot].get(name)) is not None:
                    past.append(image)
                images[name].append(image if past is None else past[int(stamps[name][row] + 1e-9)])
        return {name: np.stack(found) for name, found in images.items()}


def _developed(shot: Shot) -> dict[str, NDArray[Any]]:
    margin = (len(shot.depth) - shot.size_px) // 2
    middle = slice(margin, margin + shot.size_px)
    rgb = np.rint(np.clip(shot.rgb[middle, middle], 0, 1) * 255).astype(np.uint8)
    return {RGB: rgb, DEPTH: shot.depth[middle, middle].astype(np.float32)}
