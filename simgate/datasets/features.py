"""Declare the features of a dataset's frames, and fill them from an episode's trace."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.datasets.likeness import check_tasks_are_alike
from simgate.datasets.plan import DatasetPlan
from simgate.datasets.resolving import DatasetTask
from simgate.errors import InputError
from simgate.faults.base import DEPTH, RGB, Draw
from simgate.faults.catalogue import STRUCTURAL_FAULTS
from simgate.rollout.loop import capture
from simgate.rollout.loop.buffers import Trace
from simgate.rollout.loop.capture import CaptureOptions
from simgate.rollout.loop.images.slot_by_slot import depth_image_name, segmentation_name
from simgate.tasks.source import SceneContents
from simgate.tasks.spec import TaskSpec

Frames = dict[str, NDArray[Any]]
"""An episode's values by feature key. Each array is (frames, *shape)."""

# Feature keys. The first three are prefixes, which a view's name follows.
CAMERA = "observation.images."
SEGMENTATION = "true.segmentation."
BOXES = "true.boxes."
FAULT_VALUES = "true.faults"
DONE = "next.done"
REAL = "real"

_MAX_EPISODE_BYTES = 2**30
_MAX_LABELLED_OBJECTS = 255
_MAX_DEPTH_MM = 65535
_POSE_PARTS = ("x", "y", "z", "qw", "qx", "qy", "qz")
_BOX_PARTS = ("left", "top", "width", "height")
_IMAGE_AXES = ("height", "width", "channels")
_MEASURES_BY_MONITOR = {
    "drop": ("held", "aloft"),
    "contact": ("force_n", "unwanted_force_n"),
    "force": ("force_n",),
    "person": ("person_distance_m", "person_force_n"),
}


@dataclass(frozen=True)
class Feature:
    """One feature of a frame, as LeRobot's info.json describes it."""

    dtype: str
    """The name of a NumPy type, or `video` for colour images, or `image` for depth."""
    shape: tuple[int, ...]
    names: Sequence[str] | None = None
    units: Sequence[str | None] | None = None
    info: Mapping[str, object] = field(default_factory=dict)

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return np.dtype({"video": "uint8", "image": "uint16"}.get(self.dtype, self.dtype))

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1


@dataclass(frozen=True)
class _ImageFeature:
    """A feature, and the name of the captured image that it is made from."""

    source: str
    feature: Feature


class Features:
    """The features of one dataset, and what a rollout must capture to fill them.

    Only what a policy may take has a key that begins with `observation`, since LeRobot feeds it all of those. The
    tasks must agree in those and in the action. The ground truth has a column for whatever any task has, apart from
    the true observations, which are those that all have.
    """

    def __init__(self, plan: DatasetPlan) -> None:
        specs = [task.task.spec for task in plan.tasks]
        spec = specs[0]
        fault_specs = [fault for task in plan.tasks for fault in task.fault_specs]
        self._faults = sorted({fault.key for fault in fault_specs})
        """The (name, label) of each fault in any of the scenarios."""
        self._fault_parameters = sorted({(*fault.key, key) for fault in fault_specs for key in fault.values})
        """The (name, label, parameter) of each of their values."""
        scenes = [_scene_contents(task) for task in plan.tasks]
        scene = SceneContents(
            _union(scene.bodies for scene in scenes),
            _union(scene.contacts for scene in scenes),
            _union(scene.things for scene in scenes),
        )

        self.fps = _frame_rate(spec.period_s)
        self.state_observations = [name for name in plan.observations if name in spec.observations]
        self._true_observations = _shared_observations(specs)
        self.objects = list(scene.things)
        self._images = _image_features(plan, plan.tasks[0], self.objects)
        check_tasks_are_alike({task.name: _traits(plan, task, self.objects) for task in plan.tasks})

        measures = _union(_measures(spec) for spec in specs)
        image_sources = [image.source for image in self._images.values()]
        needs_objects = any(source not in spec.images for source in image_sources)
        self.capture = CaptureOptions(
            violation_limits=plan.violation_limits,
            observations=self.state_observations,
            bodies=scene.bodies,
            contacts=scene.contacts,
            measures=measures,
            faults=self._faults,
            images=list(dict.fromkeys(image_sources)),
            labelled_objects=self.objects if needs_objects else None,
            privileged=plan.recipe.drive == "expert",
        )
        self.by_key = self._declare(spec, scene, measures)

        self.frame_bytes = sum(
            math.prod(feature.shape) * feature.numpy_dtype.itemsize for feature in self.by_key.values()
        )
        self.episode_bytes = self.frame_bytes * max(spec.ticks for spec in specs)
        if self.episode_bytes > _MAX_EPISODE_BYTES:
            size_gib = self.episode_bytes / 2**30
            raise InputError(
                f"One episode could take {size_gib:.1f} GiB in memory, and the limit is 1. "
                "Ask for fewer --images, or give the task smaller cameras or a shorter time limit."
            )

    def blank_frames(self, length: int) -> Frames:
        """Return an episode in which everything is zero, but for the flag that marks its last frame."""
        frames = {key: np.zeros((length, *feature.shape), feature.numpy_dtype) for key, feature in self.by_key.items()}
        frames[DONE][-1] = True
        return frames

    def frames_of(self, task: DatasetTask, trace: Trace, draw: Draw) -> Frames:
        """Return the frames of a simulated episode."""
        frames = self.blank_frames(len(trace[capture.REWARD]))
        for key, blank in frames.items():
            if key == capture.OBSERVATIONS:
                frames[key] = trace[key][:, self._true_columns(task.task.spec)].astype(blank.dtype)
            elif key in trace:
                frames[key] = trace[key].astype(blank.dtype, copy=False)
            elif key in self._images:
                frames[key] = self._image_values(key, trace).reshape(blank.shape)
        if self._faults:
            self._fill_faults(task, frames, draw)
        return frames

    def pixel_labels(self, trace: Trace) -> dict[str, NDArray[np.uint8]]:
        """Return the object label of each pixel, by view, for the views whose labels were captured."""
        labels = {}
        for key, feature in self.by_key.items():
            if feature.dtype == "video":
                view = key.removeprefix(CAMERA)
                trace_key = capture.IMAGE_PREFIX + segmentation_name(view)
                if trace_key in trace:
                    labels[view] = trace[trace_key]
        return labels

    def _declare(self, spec: TaskSpec, scene: SceneContents, measures: Sequence[str]) -> dict[str, Feature]:
        """Return the features in their stored order, less any that would be empty."""
        action_names = [f"action.{index}" for index in range(spec.actions.size)]
        action = _vector(action_names, units=[_action_mode(spec)] * spec.actions.size)
        flag = Feature("bool", (1,))
        images = {key: image.feature for key, image in self._images.items()}
        features = {
            capture.STATE: _observation_vector(spec, self.state_observations),
            **images,
            capture.ACTION: action,
            capture.SENT: action,
            capture.APPLIED: action,
            capture.OBSERVATIONS: _observation_vector(spec, self._true_observations),
            capture.POSES: _vector([f"{body}.{part}" for body in scene.bodies for part in _POSE_PARTS]),
            capture.FORCES: _vector(scene.contacts),
            capture.MEASURES: _vector(measures),
            FAULT_VALUES: _vector([".".join(parameter) for parameter in self._fault_parameters]),
            capture.FAULTS_ACTIVE: _vector([".".join(fault) for fault in self._faults], dtype="bool"),
            capture.REWARD: Feature("float32", (1,)),
            capture.SUCCESS: flag,
            capture.VIOLATION: flag,
            DONE: flag,
            REAL: flag,
        }
        return {key: feature for key, feature in features.items() if all(feature.shape)}

    def _true_columns(self, spec: TaskSpec) -> list[int]:
        """Return where the true observations that every task has are among all those of this task."""
        names = list(_observation_vector(spec, spec.observations).names or ())
        columns = {name: column for column, name in enumerate(names)}
        return [columns[name] for name in self.by_key[capture.OBSERVATIONS].names or ()]

    def _image_values(self, key: str, trace: Trace) -> NDArray[Any]:
        """Convert a captured image to the feature's form: labels to boxes, or depth from metres to millimetres."""
        image = self._images[key]
        values = trace[capture.IMAGE_PREFIX + image.source]
        if key.startswith(BOXES):
            values = bounding_boxes(values, len(self.objects))
        if image.feature.dtype == "image":
            values = np.rint(np.clip(values * 1000, 0, _MAX_DEPTH_MM))
        return values.astype(image.feature.numpy_dtype, copy=False)

    def _fill_faults(self, task: DatasetTask, frames: Frames, draw: Draw) -> None:
        """Fill in each fault's values for the frames in which it is active. A fault that the draw lacks never is."""
        drawn_values = {fault.key: fault.values for fault in draw.faults}
        active = frames[capture.FAULTS_ACTIVE] & [key in drawn_values for key in self._faults]
        frames[capture.FAULTS_ACTIVE] = active
        task_faults = {fault.key for fault in task.fault_specs}
        for column, (name, label, parameter) in enumerate(self._fault_parameters):
            if (name, label) not in task_faults:
                continue
            values = task.task.spec.faults[name].filled(drawn_values.get((name, label), {}))
            is_active = active[:, self._faults.index((name, label))]
            frames[FAULT_VALUES][:, column] = values.get(parameter, 0.0) * is_active


def bounding_boxes(labels: NDArray[np.uint8], object_count: int) -> NDArray[np.float32]:
    """Return the box around the visible part of each object, as (frames, objects, 4).

    `labels` is (frames, height, width), with 0 for the background. A box is left, top, width and height in pixels, and
    is all zeros where the object cannot be seen.
    """
    boxes = np.zeros((len(labels), object_count, 4), np.float32)
    for label in np.flatnonzero(np.bincount(labels.ravel())).tolist():
        if label == 0:
            continue
        mask = labels == label
        visible_columns = mask.any(axis=1)
        visible_rows = mask.any(axis=2)
        for axis, visible in enumerate((visible_columns, visible_rows)):
            start = visible.argmax(axis=1)
            stop = visible.shape[1] - visible[:, ::-1].argmax(axis=1)
            boxes[:, label - 1, axis] = start
            boxes[:, label - 1, axis + 2] = (stop - start) * visible.any(axis=1)
    return boxes


def _traits(plan: DatasetPlan, task: DatasetTask, objects: Sequence[str]) -> dict[str, str]:
    """Put into words each thing in which the tasks of one dataset must agree."""
    spec = task.task.spec
    state = [name for name in plan.observations_of(task) if name in spec.observations]
    images = _image_features(plan, task, objects)
    return {
        "rate": f"{1 / spec.period_s:.6g} Hz",
        "action": _describe_values("action", [spec.actions.size], _action_mode(spec)),
        "state": ", ".join(_describe_values(name, [spec.observations[name]], spec.units.get(name)) for name in state),
        "images": ", ".join(_describe_values(key, image.feature.shape) for key, image in sorted(images.items())),
    }


def _shared_observations(specs: Sequence[TaskSpec]) -> list[str]:
    """Return the observations that every task has, with the same width and unit."""
    forms = [{(name, width, spec.units.get(name)) for name, width in spec.observations.items()} for spec in specs]
    shared_names = {name for name, _, _ in set.intersection(*forms)}
    return [name for name in specs[0].observations if name in shared_names]


def _describe_values(name: str, shape: Sequence[int], unit: str | None = None) -> str:
    return f"{name} {list(shape)}" + (f" ({unit})" if unit else "")


def _action_mode(spec: TaskSpec) -> str | None:
    return "choice" if spec.actions.discrete else spec.actions.mode


def _union(groups: Iterable[Sequence[str]]) -> list[str]:
    """Return the first group as it is, followed by each name that only later groups have."""
    [first, *others] = groups
    later_names = dict.fromkeys(name for group in others for name in group if name not in first)
    return [*first, *later_names]


def _image_features(plan: DatasetPlan, task: DatasetTask, objects: Sequence[str]) -> dict[str, _ImageFeature]:
    """Return, by key, the features of the images that the learner takes and of those that the recipe asks for."""
    spec = task.task.spec
    requested = set(plan.recipe.images)
    observed = plan.observations_of(task)
    views = _colour_views(spec)
    _check_requested_images(spec, requested, views, objects if _scene_contents(task).things else ())

    images = {}
    for view in views:
        size = spec.images[view][:2]
        if view in observed or requested - {"depth"}:
            images[CAMERA + view] = _ImageFeature(view, Feature("video", (*size, 3), _IMAGE_AXES))
        observes_depth = view == RGB and DEPTH in observed and not spec.views
        if "depth" in requested or observes_depth:
            depth = Feature("image", (*size, 1), _IMAGE_AXES, info={"is_depth_map": True, "depth_unit": "mm"})
            images[CAMERA + depth_image_name(view)] = _ImageFeature(depth_image_name(view), depth)
        if "segmentation" in requested:
            segmentation = Feature("uint8", size, _IMAGE_AXES[:2], info={"labels": ["background", *objects]})
            images[SEGMENTATION + view] = _ImageFeature(segmentation_name(view), segmentation)
        if "boxes" in requested:
            boxes = _vector([f"{name}.{part}" for name in objects for part in _BOX_PARTS])
            images[BOXES + view] = _ImageFeature(segmentation_name(view), boxes)
    for name in observed:
        if name in spec.views and name not in views:  # It is not in colour, so it is stored as plain numbers.
            images[f"observation.{name}"] = _ImageFeature(name, Feature("float32", spec.images[name]))
    return images


def _colour_views(spec: TaskSpec) -> list[str]:
    if spec.views:
        return list(spec.colour_views)
    return [RGB] if spec.image_px else []


def _check_requested_images(spec: TaskSpec, requested: Set[str], views: Sequence[str], objects: Sequence[str]) -> None:
    if requested and not views:
        raise InputError(f"--images: the task {spec.name} has no colour image among its observations.")
    if not requested - {"rgb"}:
        return
    if not objects:
        raise InputError(f"--images: the task {spec.name} gives only its own pictures, so ask for rgb alone.")
    if len(objects) > _MAX_LABELLED_OBJECTS:
        raise InputError(
            f"--images: the task has {len(objects):,} objects, "
            f"and a segmentation can label at most {_MAX_LABELLED_OBJECTS}. Ask for rgb alone."
        )


def _frame_rate(period_s: float) -> float:
    """Return the frames per second, as an integer if the rate is whole."""
    rate_hz = 1 / period_s
    return round(rate_hz) if math.isclose(round(rate_hz), rate_hz) else rate_hz


def _measures(spec: TaskSpec) -> list[str]:
    names = ["goal", "progress"]
    for monitor in spec.monitors:
        names.extend(_MEASURES_BY_MONITOR.get(monitor, ()))
    return names


def _vector(names: Sequence[str], units: Sequence[str | None] | None = None, dtype: str = "float32") -> Feature:
    return Feature(dtype, (len(names),), names, units)


def _observation_vector(spec: TaskSpec, observations: Iterable[str]) -> Feature:
    """Return the feature that joins the observations' values, which are named as in `part_pos.0`."""
    names = []
    units = []
    for observation in observations:
        for index in range(spec.observations[observation]):
            names.append(f"{observation}.{index}")
            units.append(spec.units.get(observation))
    return _vector(names, units)


def _scene_contents(task: DatasetTask) -> SceneContents:
    """Return what the task's scene contains when it has every prop that any of its faults brings."""
    spec = task.task.spec
    structural_faults = " ".join(sorted(STRUCTURAL_FAULTS.intersection(fault.name for fault in task.fault_specs)))
    contents = task.task.description.contents
    return contents.get(structural_faults) or SceneContents(spec.bodies, spec.contacts, spec.things)
