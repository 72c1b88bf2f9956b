"""The image faults of a task whose images stay on the engine's device. A slot with no such fault costs nothing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from simgate.arrays import Floats, Ints, Observations
from simgate.faults.base import Draw, FaultKey
from simgate.rollout.loop.images.group import FaultyView, ViewGroup
from simgate.rollout.loop.images.history import delaying_faults
from simgate.rollout.loop.images.shots import start_image_faults
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.devices import Array, Device, Slots
from simgate.tasks.preparation import TaskImages, frames_name
from simgate.tasks.spec import TaskSpec

# The most pixels that pass through a fault at once. A CPU is fastest if they fit its cache. A GPU is fastest with few
# calls, and each of a fault's intermediate arrays then takes 100 MB.
_CPU_GROUP_PIXELS = 2**18
_GPU_GROUP_PIXELS = 2**23


class BatchedViews:
    """The faults on what a task observes through its cameras. It senses `ALL_SLOTS`, once at each tick.

    With `only_for_learners`, it returns a prepared view without its frames, and writes the faulty rows into the task's
    own array where the engine allows that. Otherwise it returns copies, which outlast the tick.
    """

    def __init__(self, env: Any, schedule: FaultSchedule, only_for_learners: bool) -> None:
        self._spec: TaskSpec = env.spec
        self._size: int = env.size
        self._device: Device = env.device
        self._schedule = schedule
        self._only_for_learners = only_for_learners
        self._images: TaskImages | None = getattr(env, "images", None)
        self._views = self._spec.views if self._spec.renders else {}
        self._frame_shapes = {**self._views, **self._spec.camera_features}
        self._groups: dict[str, list[ViewGroup]] = {name: [] for name in self._frame_shapes}

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each slot, with the image faults of its draw."""
        spec = self._spec
        self.stop(self._device.from_host(slots))
        alike: dict[tuple[str, tuple[FaultKey, ...]], list[FaultyView]] = defaultdict(list)
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            targets = {drawn.target for drawn in draw.faults} & self._frame_shapes.keys()
            image_faults = start_image_faults(spec, draw) if targets else {}
            for name in targets:
                colour_faults = {key: fault for key, fault in image_faults.items() if fault.target == name}
                # Features are a vector, which the `SignalPipeline` delays itself.
                delays = delaying_faults(spec, draw, name) if name in self._views else []
                keys = (*colour_faults, *(drawn.key for drawn in delays))
                if keys:
                    alike[name, keys].append(FaultyView(slot, colour_faults, delays))

        is_cpu = getattr(self._device, "name", "cpu") == "cpu"
        group_pixels = _CPU_GROUP_PIXELS if is_cpu else _GPU_GROUP_PIXELS
        for (name, _), episodes in alike.items():
            size = max(group_pixels // max(self._frame_shapes[name]) ** 2, 1)
            for start in range(0, len(episodes), size):
                group = ViewGroup(spec, name, episodes[start : start + size], self._schedule, self._device)
                self._groups[name].append(group)

    def stop(self, slots: Array) -> None:
        """Switch off the faults in these slots, and let go of the frames of each group that has no episode left."""
        has_ended = self._device.zeros(self._size, bool)
        has_ended[slots] = True
        for name, groups in self._groups.items():
            for group in groups:
                group.stop(has_ended)
            self._groups[name] = [group for group in groups if group.running.any()]

    def sense_features(self, ticks: Ints, observations: Observations) -> Observations:
        """Return each of `TaskSpec.camera_features` as the task would have computed it from the faulty frames."""
        return {
            name: self._apply_faults(name, ticks, {}, observations[name], is_writable=False)
            for name in self._spec.camera_features
        }

    def sense(
        self, slots: Slots, ticks: Ints, passed_ticks: Mapping[FaultKey, Floats], observations: Observations
    ) -> Observations:
        """Return the views as the faults leave them. `passed_ticks` is that of the `SignalPipeline`."""
        images = self._images
        sensed = {}
        for view, shape in self._views.items():
            observed = observations[view]
            frames = None
            if self._only_for_learners:
                is_writable = images is not None and view in images.writable_views
            else:
                if images and view in images.preparations:
                    without_alpha = images.newest_frames(view, observed)[..., : shape[-1]]
                    frames = sensed[frames_name(view)] = self._device.copy(without_alpha)
                observed = self._device.copy(observed)
                is_writable = True
            sensed[view] = self._apply_faults(view, ticks, passed_ticks, observed, is_writable, frames)
        return sensed

    def _apply_faults(
        self,
        name: str,
        ticks: Ints,
        passed_ticks: Mapping[FaultKey, Floats],
        observed: Array,
        is_writable: bool,
        sensed_frames: Array | None = None,
    ) -> Array:
        """Return an observation with its faulty rows replaced. Replace those of `sensed_frames` in place."""
        device = self._device
        images = self._images
        if not self._groups[name]:
            return observed
        preparation = images.preparations.get(name) if images else None
        true_frames = images.newest_frames(name, observed) if images and preparation else observed

        for group in self._groups[name]:
            frames, is_changed = group.sense(ticks, passed_ticks, true_frames)
            prepared = frames
            if preparation:
                prepared, is_changed = group.prepare(preparation, frames, is_changed, observed)
            rows = device.indices(is_changed & group.running)
            if not len(rows):
                continue
            if not is_writable:
                observed = device.copy(observed)
                is_writable = True
            observed[group.slots[rows]] = prepared if len(rows) == len(prepared) else prepared[rows]
            if sensed_frames is not None:
                sensed_frames[group.slots[rows]] = device.take(frames, rows)[..., : sensed_frames.shape[-1]]
        return observed
