"""Describe a LeRobot v2.1 dataset as GR00T's loaders need it."""

from collections.abc import Mapping
from typing import Any

from simgate.datasets.features import CAMERA, Feature
from simgate.datasets.matching import quantity_of
from simgate.rollout.loop.capture import ACTION, STATE

MODALITY_PATH = "meta/modality.json"

_ANNOTATIONS = ("human.task_description", "human.action.task_description", "language.language_instruction")
"""The names under which GR00T's stock configurations look for the instruction."""
_RELATIVE_MODES = ("delta", "velocity", "effort")


def describe_modalities(features: Mapping[str, Feature]) -> dict[str, Mapping[str, object]]:
    """Return the content of modality.json: a key for each observation, the action, each camera and the instruction."""
    action = features[ACTION]
    [mode, *_] = action.units or [None]
    # Past an episode's end, N1.5 repeats the last action if it is absolute, and otherwise pads with zeros.
    is_absolute = mode not in _RELATIVE_MODES
    cameras = [key for key, feature in features.items() if feature.dtype == "video"]
    return {
        "state": _observation_slices(features[STATE]) if STATE in features else {},
        "action": {"action": {"start": 0, "end": action.shape[0], "absolute": is_absolute}},
        "video": {key.removeprefix(CAMERA): {"original_key": key} for key in cameras},
        "annotation": {name: {"original_key": "task_index"} for name in _ANNOTATIONS},
    }


def groot_statistics(
    statistics: Mapping[str, Mapping[str, Any]], features: Mapping[str, Feature]
) -> dict[str, dict[str, Any]]:
    """Return the content of stats.json, from LeRobot's statistics.

    N1.5 needs quantiles of every feature that is listed, which images lack. It also slices every statistic as it does
    the feature, which `count` is too short for.
    """
    return {
        key: {name: values for name, values in by_name.items() if name != "count"}
        for key, by_name in statistics.items()
        if features[key].is_vector
    }


def _observation_slices(state: Feature) -> dict[str, dict[str, int]]:
    slices: dict[str, dict[str, int]] = {}
    for column, name in enumerate(state.names or ()):
        columns = slices.setdefault(quantity_of(name), {"start": column})
        columns["end"] = column + 1
    return slices
