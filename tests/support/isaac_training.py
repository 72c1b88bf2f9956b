"""A team's Isaac Lab tasks as they train them, and randomisations for those that take no worker to write."""

import shutil

from simgate.faults.base import Draw, FaultDraw
from simgate.rollout.loop.safety import CellRules
from simgate.rollout.randomisation import RANDOMISATION_FILE, Randomisation
from simgate.tasks.binding import IsaacLabBinding
from simgate.tasks.source import TaskSource
from tests.support.paths import PROJECT
from tests.support.workspaces import write_files

EXAMPLE = PROJECT / "examples" / "isaac"

BUSY_BALANCER = """
    import gymnasium
    from balancer import *
    from isaaclab.managers import CurriculumTermCfg
    from isaaclab_rl.rsl_rl import RslRlOnPolicyRunnerCfg

    def raise_the_speed(env, env_ids):
        env.command_manager.get_term("goal").cfg.ranges.lin_vel_x = (2.0, 3.0)

    @configclass
    class Curriculum:
        faster = CurriculumTermCfg(func=raise_the_speed)

    @configclass
    class Commands:
        goal = mdp.UniformVelocityCommandCfg(
            asset_name="robot",
            resampling_time_range=(0.1, 0.1),
            ranges=mdp.UniformVelocityCommandCfg.Ranges(lin_vel_x=(0, 1), lin_vel_y=(0, 0), ang_vel_z=(0, 0)),
        )

    @configclass
    class Critic(ObservationGroupCfg):
        joint_pos = ObservationTermCfg(func=mdp.joint_pos_rel)
        joint_vel = ObservationTermCfg(func=mdp.joint_vel_rel)

    @configclass
    class Busy(Balancer):
        commands = Commands()
        curriculum = Curriculum()

        def __post_init__(self):
            super().__post_init__()
            self.episode_length_s = 0.24
            self.compute_final_obs = True
            self.observations.critic = Critic()
            self.observations.policy.joint_pos.noise = None
            self.observations.policy.joint_pos.history_length = 2
            self.rewards.jerk = RewardTermCfg(func=mdp.action_rate_l2, weight=-1.0)
            self.events.cart_mass = EventTermCfg(
                func=mdp.randomize_rigid_body_mass,
                mode="reset",
                params={
                    "asset_cfg": SceneEntityCfg("robot", body_names=["cart"]),
                    "mass_distribution_params": (1.0, 1.2),
                    "operation": "abs",
                },
            )

    gymnasium.register(
        "Busy-v0",
        "isaaclab.envs:ManagerBasedRLEnv",
        disable_env_checker=True,
        kwargs={
            "env_cfg_entry_point": Busy,
            "rsl_rl_cfg_entry_point": RslRlOnPolicyRunnerCfg(experiment_name="busy"),
            "student_cfg_entry_point": RslRlOnPolicyRunnerCfg(experiment_name="student"),
        },
    )
"""
"""The balancer with a critic, a history, a command, a curriculum, a penalty on its actions and a random cart."""


def copy_balancer(folder):
    """Copy the example's task into a new folder, with `busy.py` beside it."""
    shutil.copytree(EXAMPLE / "tasks" / "balance", folder)
    write_files(folder, {"busy.py": BUSY_BALANCER})
    return folder


def episode(*faults, time_limit_s=None):
    """Return a draw of the faults, each given as its name, its target and its values."""
    return Draw(0, tuple(FaultDraw(*fault) for fault in faults), time_limit_s=time_limit_s)


def write_randomisation(folder, binding, draws, cell=None):
    """Write a randomisation for the task in `folder`, with one draw for each scenario id, and return its path."""
    written = {"kind": "isaaclab", "success": "alive", "violation": "none"} | binding
    checked = IsaacLabBinding.model_validate(written).model_dump(mode="json")
    source = TaskSource("balance", kind="isaaclab", folder=str(folder), binding=checked)
    randomisation = Randomisation(source, ("friction",), [], False, cell or CellRules(), {}, list(draws.items()))
    path = folder / RANDOMISATION_FILE
    path.write_bytes(randomisation.encode(folder))
    return path
