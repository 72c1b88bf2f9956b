"""From an engine's shots, through the camera's faults, to the images that a policy gets."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints, Observations
from simgate.faults.base import DEPTH, RGB, Draw, SignalFault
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
        self._past[slot] = {
            drawn.target: []
            for drawn in draw.faults
            if drawn.target in self._envs.spec.images and issubclass(FAULTS[drawn.name], SignalFault)
        }
        for drawn in sorted(draw.faults, key=lambda drawn: PLACES[drawn.name]):
            if issubclass(kind := FAULTS[drawn.name], ImageFault):
                rng = stream(draw.seed, f"image/{drawn.name}/{drawn.target}")
                self._faults[slot][drawn.name, drawn.target] = kind(
                    drawn.target, drawn.values, rng, self._envs.spec.period_s
                )

    def sense(self, slots: Ints, ticks: Ints, stamps: dict[str, Floats], views: Observations) -> Observations:
        """`stamps` is as the signal path gives it, and `views` are the images among the observations."""
        images = defaultdict(list)
        for row, (slot, taken) in enumerate(zip(slots, self._take(slots, ticks, views), strict=True)):
            for name, image in taken.items():
                if (past := self._past[slot].get(name)) is not None:
                    past.append(image)
                images[name].append(image if past is None else past[int(stamps[name][row] + 1e-9)])
        return {name: np.stack(found) for name, found in images.items()}

    def _take(self, slots: Ints, ticks: Ints, views: Observations) -> Iterator[dict[str, NDArray[Any]]]:
        """`rgb` as uint8, and `depth` as float32."""
        masks = np.array([any(fault.on_prop for fault in self._faults[slot].values()) for slot in slots])
        for slot, tick, shot in zip(slots, ticks, self._envs.render(slots, masks), strict=True):
            yield self._spoiled(shot, slot, tick, self._faults[slot])

    def _spoiled(self, shot: Shot, slot: int, tick: int, faults: dict[Key, ImageFault]) -> dict[str, NDArray[Any]]:
        for key, fault in faults.items():
            fault.watch(shot)
            if self._schedule.since(key, np.array([slot]), np.array([tick]))[0] >= 0:
                fault.apply(shot)
        return _developed(shot)


class ViewPath(ImagePath):
    """For images that a task hands over bare. A fault acts on the least square that holds one."""

    def _take(self, slots: Ints, ticks: Ints, views: Observations) -> Iterator[dict[str, NDArray[Any]]]:
        for row, (slot, tick) in enumerate(zip(slots, ticks, strict=True)):
            taken = {name: images[row] for name, images in views.items()}
            for name in {target for _, target in self._faults[slot]}.intersection(taken):
                (height, width), side = taken[name].shape[:2], max(taken[name].shape[:2])
                top, left = (side - height) // 2, (side - width) // 2
                square = np.pad(taken[name], ((top, side - height - top), (left, side - width - left), (0, 0)), "edge")
                depth = np.zeros((side, side), np.float32)
                shot = Shot(square / np.float32(255), depth, {}, {}, np.zeros(3), np.eye(3), side, side)
                faults = {key: fault for key, fault in self._faults[slot].items() if key[1] == name}
                taken[name] = self._spoiled(shot, slot, tick, faults)[RGB][top : top + height, left : left + width]
            yield taken


def _developed(shot: Shot) -> dict[str, NDArray[Any]]:
    margin = (len(shot.depth) - shot.size_px) // 2
    middle = slice(margin, margin + shot.size_px)
    rgb = np.rint(np.clip(shot.rgb[middle, middle], 0, 1) * 255).astype(np.uint8)
    return {RGB: rgb, DEPTH: shot.depth[middle, middle].astype(np.float32)}
