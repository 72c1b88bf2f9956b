"""Match a recorded dataset's features with a synthetic dataset's. simgate converts nothing, so they must agree."""

import math
from collections.abc import Sequence

from simgate.datasets.features import CAMERA, Features
from simgate.datasets.recipe import RealDataSource
from simgate.datasets.recorded import RecordedDataset
from simgate.errors import suggest
from simgate.policies.interface import same_unit
from simgate.rollout.loop.capture import ACTION, STATE
from simgate.system.text import short_list

_FPS_TOLERANCE = 5e-3


def match_columns(
    synthetic_names: Sequence[str], real_names: Sequence[str], real_width: int, in_order: bool
) -> list[int] | None:
    """Return the real column of each synthetic value, or None if they cannot be paired.

    Values are paired by name. Failing that, `in_order` pairs them by position if there are equally many.
    """
    if sorted(synthetic_names) == sorted(real_names):
        return [real_names.index(name) for name in synthetic_names]
    if in_order and real_width == len(synthetic_names):
        return list(range(real_width))
    return None


def quantity_of(value_name: str) -> str:
    """Return the observation or action that a value belongs to, such as `part_pos` for `part_pos.0`."""
    return value_name.rpartition(".")[0]


class FeatureMatch:
    """Where a recorded dataset has each observation and the action. It is valid only if `problems` is empty."""

    def __init__(self, features: Features, real: RecordedDataset, source: RealDataSource) -> None:
        self._features = features
        self._real = real
        self._source = source
        self.real_keys: dict[str, str] = {}
        """The key of the recorded feature, by that of the synthetic one."""
        self.real_columns: dict[str, list[int]] = {}
        """The recorded column of each synthetic value, by the key of a feature whose values have names."""
        self.problems: list[str] = []
        """Every reason why the recordings cannot be mixed in."""

        if not math.isclose(real.fps, features.fps, rel_tol=_FPS_TOLERANCE):
            self.problems.append(f"It has {real.fps:g} frames a second, and the task {features.fps:g}.")
        quantities = {*features.state_observations, STATE, ACTION}
        for name in source.units.keys() - quantities:
            self.problems.append(f"--real-units: the dataset has no '{name}'. {suggest(name, quantities)}")
        for key in features.by_key:
            if key.startswith(CAMERA):
                self._match_camera(key)
            elif key == ACTION or key.startswith("observation."):
                self._match_array(key)
        cameras = {key.removeprefix(CAMERA) for key in features.by_key if key.startswith(CAMERA)}
        for name in source.cameras.keys() - cameras:
            self.problems.append(f"--real-camera: the dataset has no '{name}'. {suggest(name, cameras)}")

    def _match_camera(self, key: str) -> None:
        real = self._real
        feature = self._features.by_key[key]
        camera = key.removeprefix(CAMERA)
        real_key = CAMERA + self._source.cameras.get(camera, camera).removeprefix(CAMERA)
        self.real_keys[key] = real_key

        image_keys = [name for name, dtype in real.dtypes.items() if dtype in ("video", "image")]
        channels_first = (*feature.shape[2:], *feature.shape[:2])
        if real_key not in image_keys:
            choices = short_list(image_keys) or "none"
            self.problems.append(
                f"It has no {real_key}. Say which camera is ours with --real-camera {camera}=NAME. It has: {choices}."
            )
        elif real.shapes[real_key] not in (feature.shape, channels_first):
            self._report_shape(key, real_key)
        elif feature.dtype == "image":
            info = real.feature_property(real_key, "info") or {}
            depth_unit = info.get("depth_unit")
            if real.dtypes[real_key] != "image" or depth_unit != "mm":
                self.problems.append(f"Its {real_key} must be stored as images, with the depth_unit mm.")

    def _match_array(self, key: str) -> None:
        feature = self._features.by_key[key]
        if key not in self._real.shapes:
            self.problems.append(f"It has no {key}.")
        elif self._real.shapes[key] != feature.shape:
            self._report_shape(key, key)
        else:
            self.real_keys[key] = key
            if feature.names:
                self._match_values(key, list(feature.names))

    def _report_shape(self, key: str, real_key: str) -> None:
        real_shape = list(self._real.shapes[real_key])
        synthetic_shape = list(self._features.by_key[key].shape)
        problem = f"Its {real_key} has the shape {real_shape}, and ours {synthetic_shape}."
        if key == STATE:
            problem += " Choose ours with --observations."
        self.problems.append(problem)

    def _match_values(self, key: str, names: list[str]) -> None:
        real_names = self._real.value_names(key)
        columns = match_columns(names, real_names, len(names), self._source.in_order)
        if columns is None:
            real_values = short_list(real_names, 8) or "values with no names"
            self.problems.append(
                f"Its {key} contains {real_values}, and ours {short_list(names, 8)}. "
                "If they are the same, in that order, give --real-in-order."
            )
            return
        self.real_columns[key] = columns
        self._check_units(key, names, columns)

    def _check_units(self, key: str, names: Sequence[str], columns: Sequence[int]) -> None:
        """Compare the task's units with both the recipe's and the recording's. An action's mode counts as its unit."""
        recorded_units = self._real.feature_property(key, "units")
        if not isinstance(recorded_units, list) or len(recorded_units) != len(names):
            recorded_units = [recorded_units] * len(names)
        task_units = self._features.by_key[key].units or ()
        noun = "mode" if key == ACTION else "unit"

        problem_by_quantity = {}
        for name, task_unit, column in zip(names, task_units, columns, strict=True):
            quantity = quantity_of(name)
            recipe_unit = self._source.units.get(quantity) or self._source.units.get(key)
            real_units = [str(unit) for unit in (recipe_unit, recorded_units[column]) if unit]
            problem = _unit_problem(quantity, noun, task_unit, real_units)
            if problem:
                problem_by_quantity[quantity] = problem
        self.problems.extend(problem_by_quantity.values())


def _unit_problem(quantity: str, noun: str, task_unit: str | None, real_units: Sequence[str]) -> str | None:
    if not task_unit:
        return f"The task's file does not state the {noun} of {quantity}, so there is none to compare."
    if not real_units:
        return (
            f"Nothing says the {noun} of its {quantity}. "
            f"If that is {task_unit}, give --real-units {quantity}={task_unit}."
        )
    for real_unit in real_units:
        if not same_unit(real_unit, task_unit):
            return f"The {noun} of its {quantity} is {real_unit}, and ours is {task_unit}."
    return None
