"""A plain Isaac Lab task, as a team would have it for training. It knows nothing of simgate."""

from pathlib import Path

import gymnasium
from isaaclab import sim
from isaaclab.actuators import ImplicitActuatorCfg
from isaaclab.assets import ArticulationCfg
from isaaclab.envs import ManagerBasedRLEnvCfg, mdp
from isaaclab.managers import (
    EventTermCfg,
    ObservationGroupCfg,
    ObservationTermCfg,
    RewardTermCfg,
    SceneEntityCfg,
    TerminationTermCfg,
)
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.utils import configclass
from isaaclab.utils.noise import GaussianNoiseCfg
from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg


def ends_beyond(joint: str, limit: float) -> TerminationTermCfg:
    """Return a term that ends the episode when the joint is further than `limit` from zero."""
    return TerminationTermCfg(
        func=mdp.joint_pos_out_of_manual_limit,
        params={"asset_cfg": SceneEntityCfg("robot", joint_names=[joint]), "bounds": (-limit, limit)},
    )


@configclass
class Scene(InteractiveSceneCfg):  # type: ignore[misc]
    """A cart on a rail, with a pole on it."""

    robot = ArticulationCfg(
        prim_path="{ENV_REGEX_NS}/Robot",
        spawn=sim.UsdFileCfg(usd_path=str(Path(__file__).with_name("balancer.usda"))),
        init_state=ArticulationCfg.InitialStateCfg(pos=(0.0, 0.0, 1.5)),
        actuators={"all": ImplicitActuatorCfg(joint_names_expr=[".*"], joint_effort_limit=40, stiffness=0, damping=0)},
    )


@configclass
class PolicyObservations(ObservationGroupCfg):  # type: ignore[misc]
    """What the policy sees, with noise."""

    joint_pos = ObservationTermCfg(func=mdp.joint_pos_rel, noise=GaussianNoiseCfg(std=0.01))
    joint_vel = ObservationTermCfg(func=mdp.joint_vel_rel, noise=GaussianNoiseCfg(std=0.05))
    last_action = ObservationTermCfg(func=mdp.last_action)


@configclass
class Observations:
    """The groups of observations."""

    policy = PolicyObservations(enable_corruption=True)


@configclass
class Actions:
    """The policy pushes the cart along the rail."""

    force = mdp.JointEffortActionCfg(asset_name="robot", joint_names=["slider_to_cart"], scale=20.0)


@configclass
class Events:
    """The randomisation of training: the pole's mass, and the starting state."""

    pole_mass = EventTermCfg(
        func=mdp.randomize_rigid_body_mass,
        mode="startup",
        params={
            "asset_cfg": SceneEntityCfg("robot", body_names=["pole"]),
            "mass_distribution_params": (0.8, 1.2),
            "operation": "scale",
        },
    )
    start = EventTermCfg(
        func=mdp.reset_joints_by_offset,
        mode="reset",
        params={"position_range": (-0.15, 0.15), "velocity_range": (-0.1, 0.1)},
    )


@configclass
class Rewards:
    """Each step without a fall is rewarded."""

    alive = RewardTermCfg(func=mdp.is_alive, weight=1.0)


@configclass
class Terminations:
    """An episode ends when time is up, the pole falls, or the cart leaves the rail."""

    time_out = TerminationTermCfg(func=mdp.time_out, time_out=True)
    fell = ends_beyond("cart_to_pole", 0.7)
    off_rail = ends_beyond("slider_to_cart", 2.0)


@configclass
class Balancer(ManagerBasedRLEnvCfg):  # type: ignore[misc]
    """The whole task, at 50 Hz on the Newton back end."""

    scene = Scene(num_envs=1024, env_spacing=7.0)
    observations = Observations()
    actions = Actions()
    events = Events()
    rewards = Rewards()
    terminations = Terminations()

    def __post_init__(self) -> None:
        self.decimation = 2
        self.episode_length_s = 3.0
        self.sim.dt = 0.01
        self.sim.physics = NewtonCfg(solver_cfg=MJWarpSolverCfg(integrator="implicitfast"))


gymnasium.register(
    "Acme-Balancer-v0",
    entry_point="isaaclab.envs:ManagerBasedRLEnv",
    disable_env_checker=True,
    kwargs={"env_cfg_entry_point": f"{__name__}:Balancer"},
)
