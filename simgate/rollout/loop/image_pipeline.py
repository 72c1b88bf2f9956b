"""From an engine's shots, through the camera's faults, to the images that a policy gets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.errors import InputError
from simgate.faults.base import DEPTH, RGB, Draw, FaultKey, SignalFault
from simgate.faults.catalogue import in_order
from simgate.faults.images import ImageFault, Shot
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.hashing import stream
from simgate.tasks.batched_env import BatchedEnv, LabelledViews

Images = dict[str, NDArray[Any]]


def depth_of(view: str) -> str:
    return DEPTH if view == RGB else f"{view}_{DEPTH}"


def labels_of(view: str) -> str:
    return f"{view}@labels"


class CameraPipeline:
    def __init__(self, envs: BatchedEnv, schedule: FaultSchedule, things: Sequence[str] | None = None) -> None:
        """With `things`, each colour image also gets a depth, and labels that number them from 1."""
        self._envs, self._schedule, self._things = envs, schedule, things
        self._faults: dict[int, dict[FaultKey, ImageFault]] = {}
        self._past: dict[int, dict[str, list[Images]]] = {}
        """By slot: each frame so far, of the images that may come late or stand still."""

    def reset(self, slot: int, draw: Draw) -> None:
        spec = self._envs.spec
        self._faults[slot] = {}
        self._past[slot] = {}
        for drawn in in_order(draw.faults):
            kind = spec.faults[drawn.name]
            if issubclass(kind, SignalFault) and drawn.target in spec.images:
                self._past[slot][drawn.target] = []
            elif issubclass(kind, ImageFault):
                rng = stream(draw.seed, f"image/{drawn.name}/{drawn.label}")
                self._faults[slot][drawn.key] = kind(drawn.target, drawn.values, rng, spec.period_s)

    def sense(self, slots: Ints, ticks: Ints, stamps: dict[str, Floats], views: Observations) -> Observations:
        """`stamps` is as the signal path gives it, and `views` are the images among the observations."""
        images = defaultdict(list)
        for row, (slot, taken) in enumerate(zip(slots, self._take(slots, ticks, views), strict=True)):
            for view, together in taken.items():
                if (past := self._past[slot].get(view)) is not None:
                    past.append(together)
                for name, image in (together if past is None else past[int(stamps[view][row] + 1e-9)]).items():
                    images[name].append(image)
        return {name: np.stack(found) for name, found in images.items()}

    def _take(self, slots: Ints, ticks: Ints, views: Observations) -> Iterator[dict[str, Images]]:
        """By the spec's images: each with those that are late when it is."""
        masks = [bool(self._things) or any(fault.on_prop for fault in self._faults[slot].values()) for slot in slots]
        for slot, tick, shot in zip(slots, ticks, self._envs.render(slots, np.array(masks)), strict=True):
            shot.labels = self._labels(shot.depth.shape, shot.masks)
            margin = (len(shot.depth) - shot.size_px) // 2
            middle = slice(margin, margin + shot.size_px)
            images = _developed(self._spoiled(shot, slot, tick, self._faults[slot]), RGB, (middle, middle))
            yield {DEPTH: {DEPTH: images.pop(DEPTH)}, RGB: images}

    def _labels(self, shape: tuple[int, ...], masks: Mapping[str, Bools]) -> NDArray[np.uint8] | None:
        if self._things is None:
            return None
        labels = np.zeros(shape, np.uint8)
        for number, name in enumerate(self._things, 1):
            labels[masks.get(name, False)] = number
        return labels

    def _spoiled(self, shot: Shot, slot: int, tick: int, faults: dict[FaultKey, ImageFault]) -> Shot:
        for key, fault in faults.items():
            fault.watch(shot)
            if self._schedule.since(key, np.array([slot]), np.array([tick]))[0] >= 0:
                answer = cast(Any, fault).apply(shot)
                if answer is not None and answer is not shot:
                    raise InputError(f"the fault {fault.name} must give the shot its new arrays, and return nothing.")
        return shot


class ViewPipeline(CameraPipeline):
    """For images that a task hands over bare."""

    def _take(self, slots: Ints, ticks: Ints, views: Observations) -> Iterator[dict[str, Images]]:
        for row, (slot, tick) in enumerate(zip(slots.tolist(), ticks, strict=True)):
            yield {name: self._view(slot, tick, name, images[row]) for name, images in views.items()}

    def _view(self, slot: int, tick: int, name: str, image: NDArray[Any]) -> Images:
        """A fault acts on the least square that holds it."""
        is_surveyed = name in self._envs.spec.surveyed_views
        faults = {
            key: fault
            for key, fault in self._faults[slot].items()
            if (is_surveyed if fault.on_prop else fault.target == name)
        }
        if not faults and self._things is None:
            return {name: image}
        (height, width), side = image.shape[:2], max(image.shape[:2])
        top, left = (side - height) // 2, (side - width) // 2

        def squared(pixels: NDArray[Any]) -> NDArray[Any]:
            margins = (top, side - height - top), (left, side - width - left), (0, 0)
            return np.pad(pixels, margins[: pixels.ndim], "edge")

        depth = np.zeros((side, side), np.float32)
        shot = Shot(squared(image) / np.float32(255), depth, {}, {}, np.zeros(3), np.eye(3), side, side)
        needs_survey = self._things is not None or not all(fault.flat for fault in faults.values())
        if is_surveyed and needs_survey and isinstance(self._envs, LabelledViews):
            survey = self._envs.survey(slot, name)
            shot.depth = squared(survey.depth)
            shot.world_points = squared(survey.points())
            shot.masks = {thing: squared(mask) for thing, mask in survey.masks.items()}
            shot.origins = survey.origins
            shot.labels = self._labels(depth.shape, shot.masks)
        window = slice(top, top + height), slice(left, left + width)
        images = _developed(self._spoiled(shot, slot, tick, faults), name, window)
        return {name: images[name]} if shot.labels is None else images


def _developed(shot: Shot, view: str, window: tuple[slice, slice]) -> Images:
    """The colours as uint8, and the depth as float32."""
    rgb = np.rint(np.clip(shot.rgb[window], 0, 1) * 255).astype(np.uint8)
    labels = {} if shot.labels is None else {labels_of(view): shot.labels[window]}
    return {view: rgb, depth_of(view): shot.depth[window].astype(np.float32), **labels}
