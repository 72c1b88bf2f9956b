"""A starting point for rsl_rl's PPO on the registered tasks. It has not been tuned."""

import torch
from isaaclab.utils import configclass
from isaaclab_rl.rsl_rl import RslRlMLPModelCfg, RslRlOnPolicyRunnerCfg, RslRlPpoAlgorithmCfg


@configclass
class RunnerCfg(RslRlOnPolicyRunnerCfg):  # type: ignore[misc]
    """PPO with a small multilayer perceptron for each of the actor and the critic."""

    experiment_name = "simgate"
    device = "cuda:0" if torch.cuda.is_available() else "cpu"
    num_steps_per_env = 24
    max_iterations = 1000
    save_interval = 100
    actor = RslRlMLPModelCfg(
        hidden_dims=[128, 128],
        activation="elu",
        obs_normalization=True,
        distribution_cfg=RslRlMLPModelCfg.GaussianDistributionCfg(init_std=0.4),
    )
    critic = RslRlMLPModelCfg(hidden_dims=[128, 128], activation="elu", obs_normalization=True)
    algorithm = RslRlPpoAlgorithmCfg(
        gamma=0.98,
        lam=0.95,
        learning_rate=5e-4,
        schedule="adaptive",
        desired_kl=0.01,
        num_learning_epochs=4,
        num_mini_batches=4,
        clip_param=0.2,
        entropy_coef=0.002,
        value_loss_coef=1.0,
        use_clipped_value_loss=True,
        max_grad_norm=1.0,
    )
