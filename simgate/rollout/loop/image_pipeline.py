"""Turn an engine's shots into the images that a policy gets, by way of the camera's faults."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.errors import InputError
from simgate.faults.base import DEPTH, RGB, Draw, FaultKey, SignalFault
from simgate.faults.catalogue import in_application_order
from simgate.faults.images import ImageFault, Shot
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.hashing import random_stream
from simgate.tasks.batched_env import BatchedEnv, LabelledViews

Frame = dict[str, NDArray[Any]]
"""One of the spec's images at one tick, with those that are delayed along with it, such as its segmentation."""

_ROUNDING_TICKS = 1e-9
"""Keeps a source tick that is a hair below a whole number from being truncated to the tick before."""


def depth_image_name(view: str) -> str:
    """Return the name of a view's depth image."""
    return DEPTH if view == RGB else f"{view}_{DEPTH}"


def segmentation_name(view: str) -> str:
    """Return the name of a view's segmentation."""
    return f"{view}@labels"


class CameraPipeline:
    """The image faults of all slots, for a task whose camera the engine renders.

    With `labelled_objects`, each colour image also gets a depth image, and a segmentation that numbers them from 1.
    """

    def __init__(self, env: BatchedEnv, schedule: FaultSchedule, labelled_objects: Sequence[str] | None = None) -> None:
        self._env = env
        self._schedule = schedule
        self._labelled_objects = labelled_objects
        self._faults: dict[int, dict[FaultKey, ImageFault]] = {}
        self._histories: dict[int, dict[str, list[Frame]]] = {}
        """By slot and view: every frame so far, for the views that a signal fault may delay or freeze."""

    def reset(self, slot: int, draw: Draw) -> None:
        """Start an episode in the slot, with the image faults of its draw."""
        spec = self._env.spec
        self._faults[slot] = {}
        self._histories[slot] = {}
        for drawn in in_application_order(draw.faults):
            fault_class = spec.faults[drawn.name]
            if issubclass(fault_class, SignalFault) and drawn.target in spec.images:
                self._histories[slot][drawn.target] = []
            elif issubclass(fault_class, ImageFault):
                rng = random_stream(draw.seed, f"image/{drawn.name}/{drawn.label}")
                self._faults[slot][drawn.key] = fault_class(drawn.target, drawn.values, rng, spec.period_s)

    def sense(self, slots: Ints, ticks: Ints, source_ticks: dict[str, Floats], views: Observations) -> Observations:
        """Return the images that the policies get at this tick, each of shape (slots, height, width, ...).

        `source_ticks` comes from `SignalPipeline.sense`, and says which tick's frame a delayed view shows. `views` are
        the images among the task's observations.
        """
        images = defaultdict(list)
        for row, (slot, frames) in enumerate(zip(slots, self._new_frames(slots, ticks, views), strict=True)):
            for view, frame in frames.items():
                history = self._histories[slot].get(view)
                if history is not None:
                    history.append(frame)
                    frame = history[int(source_ticks[view][row] + _ROUNDING_TICKS)]
                for name, image in frame.items():
                    images[name].append(image)
        return {name: np.stack(of_each_slot) for name, of_each_slot in images.items()}

    def _new_frames(self, slots: Ints, ticks: Ints, views: Observations) -> Iterator[dict[str, Frame]]:
        """Yield each slot's frames at this tick, with the image faults applied, by the names of the spec's images."""
        needs_masks = np.array([self._needs_masks(slot) for slot in slots])
        for slot, tick, shot in zip(slots, ticks, self._env.render(slots, needs_masks), strict=True):
            shot.labels = self._segmentation(shot.depth.shape, shot.masks)
            margin_px = (len(shot.depth) - shot.size_px) // 2
            middle = slice(margin_px, margin_px + shot.size_px)
            self._apply_faults(shot, slot, tick, self._faults[slot])
            frame = _crop(shot, RGB, (middle, middle))
            depth = frame.pop(DEPTH)  # It is an image of its own in the spec, so it is delayed on its own.
            yield {DEPTH: {DEPTH: depth}, RGB: frame}

    def _needs_masks(self, slot: int) -> bool:
        return bool(self._labelled_objects) or any(fault.on_prop for fault in self._faults[slot].values())

    def _segmentation(self, shape: tuple[int, ...], masks: Mapping[str, Bools]) -> NDArray[np.uint8] | None:
        if self._labelled_objects is None:
            return None
        labels = np.zeros(shape, np.uint8)
        for number, name in enumerate(self._labelled_objects, 1):
            labels[masks.get(name, False)] = number
        return labels

    def _apply_faults(self, shot: Shot, slot: int, tick: int, faults: dict[FaultKey, ImageFault]) -> None:
        """Show the shot to every fault, and let those that are in force change it in place."""
        for key, fault in faults.items():
            fault.watch(shot)
            age = self._schedule.ticks_since_onset(key, np.array([slot]), np.array([tick]))
            if age[0] >= 0:
                returned = cast(Any, fault).apply(shot)
                if returned is not None and returned is not shot:
                    raise InputError(f"the fault {fault.name} must give the shot its new arrays, and return nothing.")


class ViewPipeline(CameraPipeline):
    """The image faults of all slots, for a task that hands over plain colour images among its observations."""

    def _new_frames(self, slots: Ints, ticks: Ints, views: Observations) -> Iterator[dict[str, Frame]]:
        for row, (slot, tick) in enumerate(zip(slots.tolist(), ticks, strict=True)):
            yield {view: self._new_frame(slot, tick, view, images[row]) for view, images in views.items()}

    def _new_frame(self, slot: int, tick: int, view: str, image: NDArray[Any]) -> Frame:
        """Apply the faults to one view. They act on square shots, so the image is padded first and cropped after."""
        is_surveyed = view in self._env.spec.surveyed_views
        faults = {}
        for key, fault in self._faults[slot].items():
            applies = is_surveyed if fault.on_prop else fault.target == view
            if applies:
                faults[key] = fault
        if not faults and self._labelled_objects is None:
            return {view: image}

        square = _Square(height=image.shape[0], width=image.shape[1])
        shot = Shot(
            rgb=square.pad(image) / np.float32(255),
            depth=np.zeros((square.side, square.side), np.float32),
            masks={},
            origins={},
            eye=np.zeros(3),
            axes=np.eye(3),
            focal_px=square.side,
            size_px=square.side,
        )
        needs_survey = self._labelled_objects is not None or not all(fault.flat for fault in faults.values())
        if is_surveyed and needs_survey and isinstance(self._env, LabelledViews):
            survey = self._env.survey(slot, view)
            shot.depth = square.pad(survey.depth)
            shot.world_points = square.pad(survey.points())
            shot.masks = {name: square.pad(mask) for name, mask in survey.masks.items()}
            shot.origins = survey.origins
            shot.labels = self._segmentation((square.side, square.side), shot.masks)

        self._apply_faults(shot, slot, tick, faults)
        frame = _crop(shot, view, square.window)
        return {view: frame[view]} if shot.labels is None else frame


class _Square:
    """The smallest square that contains an image, with the image in its middle."""

    def __init__(self, height: int, width: int) -> None:
        self.side = max(height, width)
        top = (self.side - height) // 2
        left = (self.side - width) // 2
        self.window = (slice(top, top + height), slice(left, left + width))
        """The rows and columns that the image takes."""
        self._padding = ((top, self.side - height - top), (left, self.side - width - left), (0, 0))

    def pad(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return np.pad(pixels, self._padding[: pixels.ndim], "edge")


def _crop(shot: Shot, view: str, window: tuple[slice, slice]) -> Frame:
    """Return a window of the shot: its colours as uint8, its depth as float32, and its segmentation if it has one."""
    frame: Frame = {
        view: np.rint(np.clip(shot.rgb[window], 0, 1) * 255).astype(np.uint8),
        depth_image_name(view): shot.depth[window].astype(np.float32),
    }
    if shot.labels is not None:
        frame[segmentation_name(view)] = shot.labels[window]
    return frame
