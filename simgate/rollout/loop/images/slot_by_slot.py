"""The image faults of a task whose images are on the host, which apply to one slot's frame at a time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.faults.base import DEPTH, RGB, Draw, FaultKey
from simgate.faults.images import ImageFault, Shot
from simgate.rollout.loop.images.history import FrameHistory, delaying_faults
from simgate.rollout.loop.images.shots import (
    Square,
    as_bytes,
    as_colours,
    plain_shot,
    show_to_fault,
    start_image_faults,
)
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.devices import HOST
from simgate.tasks.batched_env import BatchedEnv, LabelledViews

Frame = dict[str, NDArray[Any]]
"""One of the spec's images at one tick, with those that are delayed along with it, such as its segmentation."""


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
        self._histories: dict[int, dict[str, FrameHistory]] = {}
        """By slot, and by view that a fault delays or freezes there."""

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each slot, with the image faults of its draw."""
        spec = self._env.spec
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            self._faults[slot] = start_image_faults(spec, draw)
            self._histories[slot] = {}
            for view in spec.images:
                delays = delaying_faults(spec, draw, view)
                if delays:
                    self._histories[slot][view] = FrameHistory(spec, [delays], self._schedule, HOST)

    def stop(self, slots: Ints) -> None:
        """Let go of these slots' faults and frames."""
        for slot in slots.tolist():
            self._faults[slot] = {}
            self._histories[slot] = {}

    def sense(
        self, slots: Any, ticks: Ints, passed_ticks: Mapping[FaultKey, Floats], observations: Observations
    ) -> Observations:
        """Return the images that the policies get at this tick, each of shape (slots, height, width, ...).

        `passed_ticks` is that of the `SignalPipeline`, and says which tick's frame a delayed view shows.
        """
        views = {name: observations[name] for name in self._env.spec.views if name in observations}
        images = defaultdict(list)
        for row, (slot, frames) in enumerate(zip(slots, self._new_frames(slots, ticks, views), strict=True)):
            rows = slice(row, row + 1)
            for view, frame in frames.items():
                as_batch = {name: image[None] for name, image in frame.items()}
                history = self._histories[slot].get(view)
                if history:
                    passed = {key: values[rows] for key, values in passed_ticks.items()}
                    as_batch, _ = history.exchange(slots[rows], ticks[rows], as_batch, passed)
                for name, image in as_batch.items():
                    images[name].append(image)
        return {name: np.concatenate(of_each_slot) for name, of_each_slot in images.items()}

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
            age = self._schedule.ticks_since_onset(key, np.array([slot]), np.array([tick]))
            show_to_fault(shot, fault, is_in_force=age[0] >= 0)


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

        square = Square(height=image.shape[0], width=image.shape[1])

        def pad(pixels: NDArray[Any]) -> Any:
            return square.pad(pixels[None])[0]

        shot = plain_shot(as_colours(pad(image)))
        needs_survey = self._labelled_objects is not None or not all(fault.flat for fault in faults.values())
        if is_surveyed and needs_survey and isinstance(self._env, LabelledViews):
            survey = self._env.survey(slot, view)
            shot.depth = pad(survey.depth)
            shot.world_points = pad(survey.points())
            shot.masks = {name: pad(mask) for name, mask in survey.masks.items()}
            shot.origins = survey.origins
            shot.labels = self._segmentation((square.side, square.side), shot.masks)

        self._apply_faults(shot, slot, tick, faults)
        frame = _crop(shot, view, square.window)
        return {view: frame[view]} if shot.labels is None else frame


def _crop(shot: Shot, view: str, window: tuple[slice, slice]) -> Frame:
    """Return a window of the shot: its colours as uint8, its depth as float32, and its segmentation if it has one."""
    frame: Frame = {
        view: as_bytes(shot.rgb[window]),
        depth_image_name(view): shot.depth[window].astype(np.float32),
    }
    if shot.labels is not None:
        frame[segmentation_name(view)] = shot.labels[window]
    return frame
