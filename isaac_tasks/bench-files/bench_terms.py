"""The action, the observations and the resets of the bench as a registered task. All are Isaac Lab's own terms."""

from typing import Any

from isaaclab.envs import mdp
from isaaclab.managers import EventTermCfg, ObservationGroupCfg, ObservationTermCfg, SceneEntityCfg
from isaaclab.utils import configclass

from simgate.conformance.bench_parts import GEOMS


@configclass
class Actions:
    turn = mdp.JointPositionActionCfg(asset_name="robot", joint_names=["turn"], use_default_offset=False)


def add_terms(config: Any) -> None:
    """Set a configuration's action and observations, and add to its events."""
    config.actions = Actions()

    observed = ObservationGroupCfg(concatenate_terms=False)
    observed.angle = ObservationTermCfg(func=mdp.joint_pos)
    for name in GEOMS:
        setattr(observed, name, ObservationTermCfg(func=mdp.root_pos_w, params={"asset_cfg": SceneEntityCfg(name)}))
    config.observations = {"policy": observed}

    config.events["tidy"] = EventTermCfg(func=mdp.reset_scene_to_default, mode="reset")
    lift = {"asset_cfg": SceneEntityCfg("ball"), "pose_range": {"z": (0.0, 0.0)}, "velocity_range": {}}
    config.events["lift"] = EventTermCfg(func=mdp.reset_root_state_uniform, mode="reset", params=lift)
