"""Read a registered task's observations, action space and physical state in simgate's terms."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints
from simgate.engines.layout import RawObservations, declared_actions
from simgate.errors import InputError, suggest
from simgate.tasks.batched_env import Physics
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import Actions

from .registered_config import function_name
from .tensors import as_numpy

_ACTION_MODES = {
    "JointPositionAction": "absolute",
    "RelativeJointPositionAction": "delta",
    "JointVelocityAction": "velocity",
    "JointEffortAction": "effort",
}
"""The action mode that each of Isaac Lab's action terms has, by the name of its class."""
_TRANSFORMING_KEYS = ("params", "scale", "clip", "history_length", "modifiers")
"""The keys of an observation term that change what its function gives."""


def split_into_terms(env: Any, values_by_group: Mapping[str, Any], groups: Sequence[str]) -> RawObservations:
    """Return the observations of these groups by term. A name that an earlier group has taken becomes GROUP.TERM."""
    manager = getattr(env, "observation_manager", None)
    terms: dict[str, Any] = {}
    for group in groups:
        if group not in values_by_group:
            raise InputError(f"groups: the task has no observations '{group}'. {suggest(group, values_by_group)}")
        earlier_names = set(terms)
        for name, values in _terms_in_group(manager, group, values_by_group[group]).items():
            unique_name = f"{group}.{name}" if name in earlier_names else name
            terms[unique_name] = values
    return terms


def _terms_in_group(manager: Any, group: str, values: Any) -> dict[str, NDArray[Any]]:
    """Split one group's values by term. If its terms cannot be told apart, return it whole under the group's name."""
    if isinstance(values, Mapping):
        return {name: as_numpy(term_values) for name, term_values in values.items()}

    concatenated = as_numpy(values)
    history_is_interleaved = getattr(manager, "_group_obs_time_major", {}).get(group)
    if not manager or history_is_interleaved:
        return {group: concatenated}
    names = manager.active_terms[group]
    shapes = manager.group_obs_term_dim[group]
    if values.ndim != 2 and len(names) != 1:
        return {group: concatenated}
    widths = [math.prod(shape) for shape in shapes]
    boundaries = np.cumsum(widths)[:-1]
    return dict(zip(names, np.split(concatenated, boundaries, axis=1), strict=True))


def find_last_action_term(env: Any, names: Iterable[str], groups: Sequence[str]) -> str:
    """Return the first of these observations that is Isaac Lab's plain `last_action`, or an empty string.

    simgate fills that observation itself. Isaac Lab's term would show the action after simgate's faults, and a real
    policy knows only what it sent.
    """
    config = getattr(env.cfg, "observations", None)
    for name in names:
        for group in groups:
            group_config = config[group] if isinstance(config, dict) else getattr(config, group, None)
            if _is_plain_last_action(getattr(group_config, name, None)):
                return name
    return ""


def _is_plain_last_action(term: Any) -> bool:
    if not term or any(getattr(term, key) for key in _TRANSFORMING_KEYS):
        return False
    return function_name(term).endswith("last_action")


def describe_actions(source: TaskSource, env: Any) -> Actions:
    """Return the task's action limits and, if all its action terms share a known mode, that mode and the scale."""
    space = env.single_action_space
    if not hasattr(space, "low"):
        raise InputError(f"its actions are {space}, and simgate takes only a box of numbers from Isaac Lab.")
    known = {"low": space.low.ravel(), "high": space.high.ravel()}

    manager = getattr(env, "action_manager", None)
    if manager:
        terms = [manager.get_term(name) for name in manager.active_terms]
        modes = {_ACTION_MODES.get(type(term).__name__) for term in terms}
        if len(modes) == 1 and None not in modes:
            known["mode"] = modes.pop()
            known["scale"] = np.concatenate([_action_scale(term) for term in terms])
    return declared_actions(source, space.low.size, **known)


def _action_scale(term: Any) -> NDArray[Any]:
    """Return a scale for each of an action term's values. The term has one float, or a row for each environment."""
    scale = term._scale if isinstance(term._scale, float) else as_numpy(term._scale)[0]
    return np.broadcast_to(scale, term.action_dim)


def read_physics(env: Any, slots: Ints) -> Physics:
    """Return the pose of each asset's root, and the size of the net force on each body of each contact sensor."""
    scene = env.scene
    poses = {}
    for name, asset in {**scene.articulations, **scene.rigid_objects}.items():
        positions = as_numpy(asset.data.root_link_pos_w) - as_numpy(scene.env_origins)
        quaternions_wxyz = np.roll(as_numpy(asset.data.root_link_quat_w), 1, axis=1)
        poses[name] = np.hstack([positions, quaternions_wxyz])[slots]

    forces_n: dict[str, Floats] = {}
    for name, sensor in scene.sensors.items():
        if "ContactSensor" not in type(sensor).__name__:
            continue
        magnitudes_n = np.linalg.norm(as_numpy(sensor.data.net_forces_w)[slots], axis=2)  # (slots, bodies)
        for body, body_forces_n in zip(sensor.body_names, magnitudes_n.T, strict=True):
            forces_n[f"{name}/{body}"] = body_forces_n
    return poses, forces_n
