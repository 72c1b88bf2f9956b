"""The example's balancer, with signals as wide as a walking task's. Its physics is cheap enough for a CPU at any size.

Like the stock velocity task, it lasts 20 s, and has 12 actions, a velocity command, 48 observations and a height scan
of 187 more.
"""

from typing import Any

import gymnasium
from balancer import Balancer
from isaaclab.envs import mdp
from isaaclab.managers import ObservationGroupCfg, ObservationTermCfg
from isaaclab.utils import configclass

ACTIONS = 12


def pole_angles(env: Any, width: int) -> Any:
    """Return the pole's angle, `width` times over."""
    return env.scene["robot"].data.joint_pos.torch[:, 1:].repeat(1, width)


def filler(width: int) -> ObservationTermCfg:
    """Return a term of this width."""
    return ObservationTermCfg(func=pole_angles, params={"width": width})


@configclass
class PolicyObservations(ObservationGroupCfg):  # type: ignore[misc]
    """The terms of the stock velocity task."""

    base_lin_vel = filler(3)
    base_ang_vel = filler(3)
    projected_gravity = filler(3)
    velocity_commands = ObservationTermCfg(func=mdp.generated_commands, params={"command_name": "base_velocity"})
    joint_pos = filler(12)
    joint_vel = filler(12)
    actions = ObservationTermCfg(func=mdp.last_action)
    height_scan = filler(187)


@configclass
class Commands:
    """A velocity to follow, which is drawn again in mid-episode."""

    base_velocity = mdp.UniformVelocityCommandCfg(
        asset_name="robot",
        resampling_time_range=(0.6, 0.6),
        ranges=mdp.UniformVelocityCommandCfg.Ranges(lin_vel_x=(-1, 1), lin_vel_y=(-1, 1), ang_vel_z=(-1, 1)),
    )


@configclass
class WalkerShaped(Balancer):
    """The task. Nothing balances its pole, so episodes end at many different ticks."""

    commands = Commands()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.episode_length_s = 20.0
        self.observations.policy = PolicyObservations()
        for index in range(1, ACTIONS):
            setattr(self.actions, f"force_{index}", self.actions.force.replace(scale=0.01))


gymnasium.register(
    "Walker-Shaped-v0",
    entry_point="isaaclab.envs:ManagerBasedRLEnv",
    disable_env_checker=True,
    kwargs={"env_cfg_entry_point": f"{__name__}:WalkerShaped"},
)
