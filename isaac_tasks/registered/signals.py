"""Read a registered task's action space and physical state in simgate's terms."""

import functools
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray

from simgate.engines.layout import declared_actions
from simgate.engines.task_code import describe_user_error
from simgate.errors import InputError
from simgate.tasks.batched_env import Physics
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import Actions

from ..configuration.tree import fields_of
from ..tensors import as_numpy, unwrapped

_RSL_RL_AGENT = "rsl_rl_cfg_entry_point"
_ACTION_MODES = {
    "JointPositionAction": "absolute",
    "RelativeJointPositionAction": "delta",
    "JointVelocityAction": "velocity",
    "JointEffortAction": "effort",
}
"""The action mode that each of Isaac Lab's action terms has, by the name of its class."""


def learners_action_clip(source: TaskSource) -> tuple[float | None, list[str]]:
    """Return the `clip_actions` of the task's rsl_rl agent, unless the binding gives limits, and notes that say so.

    rsl_rl's wrapper applies it in training and in play, and neither the task nor an export has it.
    """
    from isaaclab_tasks.utils import load_cfg_from_registry

    task_id = source.binding["id"]
    declared = source.binding["action"]
    if _RSL_RL_AGENT not in gymnasium.spec(task_id).kwargs or declared["low"] or declared["high"]:
        return None, []
    try:
        agent = load_cfg_from_registry(task_id, _RSL_RL_AGENT)
    except Exception as error:  # A team that trains with another library may not have rsl_rl.
        cause = describe_user_error(error)
        return None, [f"no action is clipped, since its rsl_rl agent does not load ({cause})"]
    clip = fields_of(agent).get("clip_actions")
    if clip is None:
        return None, []
    return float(clip), [f"actions are clipped to ±{clip:g}, as rsl_rl did in training and as the robot must"]


def describe_actions(source: TaskSource, env: Any, clip: float | None = None) -> Actions:
    """Return the task's action limits and, if all its action terms share a known mode, that mode and the scale."""
    space = env.single_action_space
    if not hasattr(space, "low"):
        raise InputError(f"its actions are {space}, and simgate takes only a box of numbers from Isaac Lab.")
    known = {"low": space.low.ravel(), "high": space.high.ravel()}
    if clip is not None:
        known = {key: limits.astype(np.float64).clip(-clip, clip) for key, limits in known.items()}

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


def read_physics(env: Any) -> Physics:
    """Return the pose of each asset's root, and the size of the net force on each body of each contact sensor."""
    scene = env.scene
    poses = {}
    for name, asset in {**scene.articulations, **scene.rigid_objects}.items():
        positions = unwrapped(asset.data.root_link_pos_w) - scene.env_origins
        poses[name] = torch.cat([positions, as_wxyz(unwrapped(asset.data.root_link_quat_w))], dim=1)

    forces_n = {}
    for name, magnitudes_n in read_contact_sensors(env).items():
        for body, body_forces_n in zip(scene.sensors[name].body_names, magnitudes_n.T, strict=True):
            forces_n[f"{name}/{body}"] = body_forces_n
    return poses, forces_n


def read_contact_sensors(env: Any) -> dict[str, torch.Tensor]:
    """Return, by contact sensor, the size of the net force on each of its bodies, as (slots, bodies) in N."""
    sensors = {name: sensor for name, sensor in env.scene.sensors.items() if "ContactSensor" in type(sensor).__name__}
    return {name: unwrapped(sensor.data.net_forces_w).norm(dim=2) for name, sensor in sensors.items()}


def as_wxyz(quaternions: torch.Tensor) -> torch.Tensor:
    """Return Isaac Lab's quaternions in simgate's order. They are xyzw in Isaac Lab 3, and already wxyz before that."""
    from isaaclab.assets import AssetBaseCfg

    return quaternions.roll(_shift_to_wxyz(AssetBaseCfg), dims=-1)


@functools.cache
def _shift_to_wxyz(asset_config_class: Any) -> int:
    """Tell the order from an asset's default rotation, since a checkout's version number is not its release's."""
    no_rotation = asset_config_class.InitialStateCfg().rot
    return 0 if no_rotation[0] == 1 else 1
