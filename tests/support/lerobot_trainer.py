"""Train tiny policies on PushT with the lerobot package, and evaluate them in its own loop. It runs in .venv-lerobot.

Usage: lerobot_trainer.py JOBS, where JOBS is a JSON list of a function's name followed by its arguments.
"""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import gym_pusht  # noqa: F401 (it registers the environment)
import gymnasium
import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.datasets import LeRobotDataset
from lerobot.envs import make_env_config, make_env_pre_post_processors
from lerobot.envs.factory import make_task_env
from lerobot.policies import make_policy, make_pre_post_processors
from lerobot.scripts import lerobot_eval, lerobot_train


def record(folder):
    """Record two short episodes in which the agent heads for the block."""
    features = {
        "observation.image": {"dtype": "image", "shape": (96, 96, 3), "names": ["height", "width", "channels"]},
        "observation.state": {"dtype": "float32", "shape": (2,), "names": ["x", "y"]},
        "action": {"dtype": "float32", "shape": (2,), "names": ["x", "y"]},
    }
    dataset = LeRobotDataset.create("team/pusht", fps=10, features=features, root=folder, use_videos=False)
    env = gymnasium.make("gym_pusht/PushT-v0", obs_type="pixels_agent_pos")
    for seed in range(2):
        observation, info = env.reset(seed=seed)
        for _ in range(16):
            position = observation["agent_pos"].astype(np.float32)
            action = position + np.clip(info["block_pose"][:2] - position, -30, 30).astype(np.float32)
            frame = {"observation.image": observation["pixels"], "observation.state": position, "action": action}
            dataset.add_frame(frame | {"task": "Push the block."})
            observation, _, _, _, info = env.step(action)
        dataset.save_episode()
    dataset.finalize()


def train(dataset, output, options):
    """Run `lerobot-train` for a few steps."""
    sys.argv[1:] = [
        *("--dataset.repo_id=team/pusht", f"--dataset.root={dataset}", f"--output_dir={output}"),
        *("--steps=3", "--batch_size=2", "--num_workers=0", "--policy.device=cpu", "--policy.push_to_hub=false"),
        "--trackio.enable=false",
        *options,
    ]
    lerobot_train.train()


def evaluate(folder, reset_seeds, noise_seeds, batch_size, tick_count, instruction, result):
    """Save the actions of LeRobot's `rollout`, as (episodes, ticks, 2). It is set up as `lerobot-eval` does it."""
    env_config = make_env_config("pusht", episode_length=tick_count, instruction=instruction)
    config = PreTrainedConfig.from_pretrained(folder)
    policy = make_policy(config, env_cfg=env_config)
    processors = [*make_env_pre_post_processors(env_config, config), *make_pre_post_processors(config, folder)]
    env = make_task_env(env_config, n_envs=batch_size)
    actions = []
    for start in range(0, len(reset_seeds), batch_size):
        rows = slice(start, start + batch_size)
        torch.manual_seed(noise_seeds[start])
        with nullcontext() if batch_size == 1 else _noise_by_row(noise_seeds[rows]):
            actions.append(lerobot_eval.rollout(env, policy, *processors, seeds=reset_seeds[rows])["action"])
    np.save(result, torch.cat(actions).numpy())


def _noise_by_row(seeds):
    """Give each row the noise that it has alone. LeRobot draws a batch's from one stream, so its batches differ."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def draw(size, **_):
        return torch.stack([torch.empty(size[1:]).normal_(generator=generator) for generator in generators])

    return patch.multiple(torch, randn=draw, normal=draw)


if __name__ == "__main__":
    for name, *arguments in json.loads(Path(sys.argv[1]).read_text()):
        globals()[name](*arguments)
