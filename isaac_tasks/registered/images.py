"""Find which of a registered task's observations come from a camera, and what the task does to the frames.

Each camera's buffer is painted with known noise a few times, and the task's own code computes its observations.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from simgate.engines.image_fitting import find_stack, fit_normalisation, is_repeat
from simgate.engines.layout import is_image, is_rgb
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.faults.images import ImageFault
from simgate.tasks.preparation import Preparation
from simgate.tasks.spec import TaskSpec

from ..tensors import as_numpy
from .cameras import CameraOutput, RecomputedTerm, colour_outputs, painted

SAMPLE_ROWS = 2
_PAINT_SEEDS = (0, 0, 1, 2, 3)
"""The first is repeated, to tell an observation that follows the camera from one that changes by itself."""
_AXES_WITH_HISTORY = 5

_NOT_COLOUR = (
    "{name} is not what simgate can make from the colours of one camera. It may be depth or a segmentation, join "
    "several images (set `concatenate_terms` to false), or be resized or filtered by code that simgate cannot run again"
)
_HIDDEN_CAMERA = (
    "{name} is computed from a camera, but simgate cannot run that code on other frames. That takes a manager's term "
    "which reads one colour image and keeps no state"
)


@dataclass(frozen=True)
class _Trial:
    """What the task observed in the sample's slots when its cameras were painted."""

    terms: Mapping[str, NDArray[Any]]
    frames: Sequence[NDArray[Any]]
    """For each of the colour outputs."""


class RegisteredImages:
    """The `TaskImages` of a registered task."""

    def __init__(
        self,
        env: Any,
        outputs: Sequence[CameraOutput],
        configs: Mapping[str, Any],
        first: Mapping[str, torch.Tensor],
        observe: Callable[[], Mapping[str, torch.Tensor]],
    ) -> None:
        """Paint `outputs`. Take the terms' configurations, their first values, and a function that computes them."""
        self._env = env
        self.preparations: dict[str, Preparation] = {}
        self.writable_views: set[str] = set()
        self.sample = {name: as_numpy(values[:SAMPLE_ROWS]) for name, values in first.items()}
        """Some rows of each observation. For a view, they are of its newest frame."""
        self._sources: dict[str, CameraOutput] = {}
        self._prepared_views: dict[str, tuple[int, ...]] = {}
        self._camera_features: dict[str, tuple[int, ...]] = {}
        self._colour_refusals: dict[str, str] = {}

        self._colour_outputs = colour_outputs(outputs)
        trials = [self._run_trial(outputs, seed, observe) for seed in _PAINT_SEEDS] if outputs else []
        for name, values in list(self.sample.items()):
            follows_camera = bool(trials) and _follows_camera(name, trials)
            if is_image(values) or (values.ndim == _AXES_WITH_HISTORY and follows_camera):
                self._add_view(name, configs[name], trials[1:])
                # A manager makes new tensors. A direct task may overwrite one, or build the next from it.
                is_new = bool(trials) and np.array_equal(as_numpy(first[name][:SAMPLE_ROWS]), values)
                if hasattr(env, "observation_manager") or (is_new and name in self.preparations):
                    self.writable_views.add(name)
            elif follows_camera:
                self._add_features(name, configs[name], trials[1:])

    @property
    def spec_fields(self) -> dict[str, Any]:
        """The fields of the task's spec that say all this."""
        return {
            "prepared_views": self._prepared_views,
            "camera_features": self._camera_features,
            "colour_refusals": self._colour_refusals,
        }

    def newest_frames(self, name: str, observed: torch.Tensor) -> torch.Tensor:
        """Return the frames that one of the `preparations` has just been given."""
        if name in self._sources:
            return self._sources[name].read()
        return _without_history_axis(self.preparations[name].newest(observed))

    def _run_trial(
        self, outputs: Sequence[CameraOutput], seed: int, observe: Callable[[], Mapping[str, torch.Tensor]]
    ) -> _Trial:
        with painted(outputs, SAMPLE_ROWS, seed):
            frames = [as_numpy(output.read()[:SAMPLE_ROWS]) for output in self._colour_outputs]
            return _Trial({name: as_numpy(values[:SAMPLE_ROWS]) for name, values in observe().items()}, frames)

    def _add_view(self, name: str, config: Any, trials: Sequence[_Trial]) -> None:
        values = self.sample[name]
        if is_rgb(values):
            return  # These are a camera's bytes already, as on any engine.
        self._prepared_views[name] = values.shape[1:]
        if trials and values.ndim > 3:
            stack = find_stack([trial.terms[name] for trial in trials])
            if self._match_normalisation(name, stack, trials) or self._match_term(name, config, trials):
                self.sample[name] = as_numpy(self._sources[name].read()[:SAMPLE_ROWS, ..., :3])
            elif stack.frame_count > 1:
                self.preparations[name] = stack
                self.sample[name] = _without_history_axis(stack.newest(values))
        if not is_rgb(self.sample[name]):
            self._colour_refusals[name] = _NOT_COLOUR.format(name=name)
        if not is_image(self.sample[name]):  # It has a history that is no stack of frames, and stays a vector.
            del self._prepared_views[name]

    def _add_features(self, name: str, config: Any, trials: Sequence[_Trial]) -> None:
        if self._match_term(name, config, trials):
            self._camera_features[name] = (*self._sources[name].read().shape[1:3], 3)
        else:
            self._colour_refusals[name] = _HIDDEN_CAMERA.format(name=name)

    def _match_normalisation(self, name: str, stack: Preparation, trials: Sequence[_Trial]) -> bool:
        """Look for a camera of which the term's newest frame is a `Normalisation`, and keep it."""
        newest = _without_history_axis(np.concatenate([stack.newest(trial.terms[name]) for trial in trials]))
        if newest.ndim == _AXES_WITH_HISTORY:
            return False
        for index, output in enumerate(self._colour_outputs):
            normalisation = fit_normalisation(np.concatenate([trial.frames[index] for trial in trials]), newest)
            if normalisation:
                self.preparations[name] = replace(stack, conversion=normalisation.apply)
                self._sources[name] = output
                return True
        return False

    def _match_term(self, name: str, config: Any, trials: Sequence[_Trial]) -> bool:
        """Look for a camera from whose frames alone the term's own function gives the same again, and keep it."""
        if config is None:
            return False
        for index, output in enumerate(self._colour_outputs):
            term = RecomputedTerm(self._env, config, output)
            # One row is fewer than the scene has, and the trials go backward. A term that keeps state survives neither.
            if all(self._repeats(term, trial.frames[index][-1:], trial.terms[name][-1:]) for trial in trials[::-1]):
                self.preparations[name] = Preparation(self.sample[name].shape[1:], conversion=term.apply)
                self._sources[name] = output
                return True
        return False

    def _repeats(self, term: RecomputedTerm, frames: NDArray[Any], observed: NDArray[Any]) -> bool:
        try:
            recomputed = as_numpy(term.apply(torch.tensor(frames, device=self._env.device)))
        except Exception:  # The task's code may fail in any way on fewer rows than it has environments.
            return False
        return is_repeat(recomputed, observed)


def refuse_unreachable_faults(spec: TaskSpec, draws: Sequence[Draw]) -> None:
    """Raise if an image fault cannot act in this scene, as where the task was described on another renderer."""
    for name, target in sorted({(fault.name, fault.target) for draw in draws for fault in draw.faults}):
        if issubclass(spec.faults[name], ImageFault) and target not in spec.targets(name):
            reason = spec.colour_refusals.get(target, "it does not follow a camera's colours")
            raise InputError(f"{name} cannot act on '{target}' on this machine, since {reason}.")


def _follows_camera(name: str, trials: Sequence[_Trial]) -> bool:
    first, repeated, other = (trial.terms[name] for trial in trials[:3])
    # A stack still moves when a frame is repeated. A vector that does so is not told from one with noise in it.
    is_steady = first.ndim == _AXES_WITH_HISTORY or np.array_equal(first, repeated, equal_nan=True)
    return is_steady and not np.array_equal(repeated, other, equal_nan=True)


def _without_history_axis(frames: Any) -> Any:
    return frames[:, 0] if frames.ndim == _AXES_WITH_HISTORY and frames.shape[1] == 1 else frames
