"""What each frame of a dataset holds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.datasets.plan import DatasetPlan
from simgate.errors import InputError
from simgate.faults.base import DEPTH, RGB, Draw, FaultDraw
from simgate.faults.catalogue import STRUCTURAL
from simgate.rollout.loop import capture
from simgate.rollout.loop.capture import CaptureOptions
from simgate.rollout.loop.image_pipeline import depth_of, labels_of
from simgate.rollout.loop.traces import Trace
from simgate.tasks.registry import Task
from simgate.tasks.source import SceneContents
from simgate.tasks.spec import TaskSpec

Frames = dict[str, NDArray[Any]]
"""By feature: (frames, *shape)."""
CAMERA, SEGMENTATION, BOXES = "observation.images.", "true.segmentation.", "true.boxes."
FAULT_VALUES, DONE, REAL = "true.faults", "next.done", "real"
EPISODE_BYTES = 1 << 30
_POSE, _BOX = ("x", "y", "z", "qw", "qx", "qy", "qz"), ("left", "top", "width", "height")
_MEASURES = {
    "drop": ("held", "aloft"),
    "contact": ("force_n", "unwanted_force_n"),
    "force": ("force_n",),
    "person": ("person_distance_m", "person_force_n"),
}


@dataclass(frozen=True)
class Feature:
    dtype: str
    """NumPy's, or `video` for colours, or `image` for depth."""
    shape: tuple[int, ...]
    names: Sequence[str] | None = None
    units: Sequence[str | None] | None = None
    info: Mapping[str, object] = field(default_factory=dict)

    @property
    def kind(self) -> np.dtype[Any]:
        return np.dtype({"video": "uint8", "image": "uint16"}.get(self.dtype, self.dtype))


def _vector(names: Sequence[str], units: Sequence[str | None] | None = None, dtype: str = "float32") -> Feature:
    return Feature(dtype, (len(names),), names, units)


class Features:
    """Only what a policy may take begins with `observation`, since LeRobot feeds it all of those."""

    def __init__(self, plan: DatasetPlan) -> None:
        spec, chosen, recipe = plan.spec, plan.chosen, plan.chosen.recipe
        self.fps = rate if math.isclose(rate := round(1 / spec.period_s), 1 / spec.period_s) else 1 / spec.period_s
        specs = [fault for one in chosen.lessons for fault in one.scenario.fault_specs]
        self._faults = sorted({fault.key for fault in specs})
        self._values = sorted({(*fault.key, key) for fault in specs for key in fault.values})
        built = _contents(plan.task, [name for name, _ in self._faults])
        self._catalogue = spec.faults
        self.state = [name for name in plan.observations if name in spec.observations]
        self.things = list(built.things)
        self._sources, pictures = self._pictures(plan)
        measures = ["goal", "progress", *(name for one in spec.monitors for name in _MEASURES.get(one, ()))]
        labelled = any(name not in spec.images for name in self._sources.values())
        self.capture = CaptureOptions(
            violation_limits=plan.limits,
            observations=self.state,
            bodies=built.bodies,
            contacts=built.contacts,
            measures=measures,
            faults=self._faults,
            images=list(dict.fromkeys(self._sources.values())),
            things=self.things if labelled else None,
            privileged=recipe.drive == "expert",
        )
        mode = "choice" if spec.actions.discrete else spec.actions.mode
        action = _vector([f"action.{place}" for place in range(spec.actions.size)], [mode] * spec.actions.size)
        found = {
            capture.STATE: _observed(spec, self.state),
            **pictures,
            **dict.fromkeys((capture.ACTION, capture.SENT, capture.APPLIED), action),
            capture.OBSERVATIONS: _observed(spec, list(spec.observations)),
            capture.POSES: _vector([f"{body}.{part}" for body in built.bodies for part in _POSE]),
            capture.FORCES: _vector(built.contacts),
            capture.MEASURES: _vector(measures),
            FAULT_VALUES: _vector([".".join(value) for value in self._values]),
            capture.ACTIVE: _vector([".".join(fault) for fault in self._faults], dtype="bool"),
            capture.REWARD: Feature("float32", (1,)),
            **dict.fromkeys((capture.SUCCESS, capture.VIOLATION, DONE, REAL), Feature("bool", (1,))),
        }
        self.all = {name: feature for name, feature in found.items() if all(feature.shape)}
        self.frame_bytes = sum(math.prod(one.shape) * one.kind.itemsize for one in self.all.values())
        if (size := self.frame_bytes * spec.ticks) > EPISODE_BYTES:
            raise InputError(
                f"One episode could take {size / 2**30:.1f} GiB in memory, and the limit is 1. "
                "Ask for fewer --images, or give the task smaller cameras or a shorter time limit."
            )

    def _pictures(self, plan: DatasetPlan) -> tuple[dict[str, str], dict[str, Feature]]:
        """For each: the image that it comes from, and its feature."""
        spec, asked, taken = plan.spec, set(plan.chosen.recipe.images), plan.observations
        views = list(spec.colour_views) if spec.views else [RGB] * bool(spec.image_px)
        if asked and not views:
            raise InputError(f"--images: the task {spec.name} has no colour image among its observations.")
        if asked - {"rgb"} and not self.things:
            raise InputError(f"--images: the task {spec.name} gives only its own pictures, so ask for rgb alone.")
        if asked - {"rgb"} and len(self.things) > 255:
            raise InputError(f"--images: the task has {len(self.things):,} things, and a segmentation holds 255.")
        found: dict[str, tuple[str, Feature]] = {}
        for view in views:
            shape, axes = spec.images[view][:2], ("height", "width", "channels")
            if view in taken or asked - {"depth"}:
                found[CAMERA + view] = view, Feature("video", (*shape, 3), axes)
            if "depth" in asked or (view == RGB and DEPTH in taken and not spec.views):
                info = {"is_depth_map": True, "depth_unit": "mm"}
                found[CAMERA + depth_of(view)] = depth_of(view), Feature("image", (*shape, 1), axes, info=info)
            if "segmentation" in asked:
                info = {"labels": ["background", *self.things]}
                found[SEGMENTATION + view] = labels_of(view), Feature("uint8", shape, axes[:2], info=info)
            if "boxes" in asked:
                found[BOXES + view] = (
                    labels_of(view),
                    _vector([f"{one}.{part}" for one in self.things for part in _BOX]),
                )
        for name in (name for name in taken if name in spec.views and name not in views):
            found[f"observation.{name}"] = name, Feature("float32", spec.images[name])
        return {key: source for key, (source, _) in found.items()}, {key: one for key, (_, one) in found.items()}

    def labels(self, trace: Trace) -> dict[str, NDArray[np.uint8]]:
        """By view, where they were asked for."""
        views = (key.removeprefix(CAMERA) for key, one in self.all.items() if one.dtype == "video")
        return {view: trace[name] for view in views if (name := capture.IMAGE + labels_of(view)) in trace}

    def of_episode(self, trace: Trace, drawn: Draw) -> Frames:
        frames, faults = self.blank(len(trace[capture.REWARD])), {one.key: one for one in drawn.faults}
        for key, values in frames.items():
            if key in trace:
                frames[key] = trace[key].astype(values.dtype, copy=False)
            elif key in self._sources:
                image, feature = trace[capture.IMAGE + self._sources[key]], self.all[key]
                image = boxes_of(image, len(self.things)) if key.startswith(BOXES) else image
                image = np.rint(np.clip(image * 1000, 0, 65535)) if feature.dtype == "image" else image
                frames[key] = image.astype(feature.kind, copy=False).reshape(values.shape)
        if self._faults:
            active = frames[capture.ACTIVE] = frames[capture.ACTIVE] & [key in faults for key in self._faults]
            for column, (name, target, key) in enumerate(self._values):
                value = (
                    self._catalogue[name].filled(faults.get((name, target), FaultDraw("", "", {})).values).get(key, 0.0)
                )
                frames[FAULT_VALUES][:, column] = value * active[:, self._faults.index((name, target))]
        return frames

    def blank(self, length: int) -> Frames:
        frames = {key: np.zeros((length, *feature.shape), feature.kind) for key, feature in self.all.items()}
        frames[DONE][-1] = True
        return frames


def boxes_of(labels: NDArray[np.uint8], things: int) -> NDArray[np.float32]:
    """(frames, things, 4) in pixels, around what can be seen of each. All are 0 for one that cannot."""
    boxes = np.zeros((len(labels), things, 4), np.float32)
    for number in filter(None, np.flatnonzero(np.bincount(labels.ravel())).tolist()):
        for axis, across in enumerate((1, 2)):
            shown = (labels == number).any(axis=across)
            first, after = shown.argmax(axis=1), shown.shape[1] - shown[:, ::-1].argmax(axis=1)
            boxes[:, number - 1, axis], boxes[:, number - 1, axis + 2] = first, (after - first) * shown.any(axis=1)
    return boxes


def _observed(spec: TaskSpec, names: Sequence[str]) -> Feature:
    places = [(name, place) for name in names for place in range(spec.observations[name])]
    return _vector([f"{name}.{place}" for name, place in places], [spec.units.get(name) for name, _ in places])


def _contents(task: Task, faults: Iterable[str]) -> SceneContents:
    """Return what the scene has with all the props that any of the faults brings."""
    spec = task.spec
    structural = " ".join(sorted(STRUCTURAL.intersection(faults)))
    return task.description.contents.get(structural) or SceneContents(spec.bodies, spec.contacts, spec.things)
