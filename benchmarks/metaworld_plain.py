"""Run Meta-World's experts with nothing but Meta-World, as the yardstick of benchmarks/metaworld.py.

It reads the seeds of each task's episodes as JSON, and prints each episode's success and number of steps. It does as
little as a careful user would: one environment for each task, no wrapper, and no step after the first success.
"""

import json
import sys
import warnings
from typing import Any

from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP


def run_task(name: str, seeds: list[int]) -> list[tuple[bool, int]]:
    env = ALL_V3_ENVIRONMENTS[name]()
    env.seeded_rand_vec = True
    env._freeze_rand_vec = False
    env._set_task_called = True
    env._partially_observable = False
    del env.sawyer_observation_space
    expert = ENV_POLICY_MAP[name]()
    return [run_episode(env, expert, seed) for seed in seeds]


def run_episode(env: Any, expert: Any, seed: int) -> tuple[bool, int]:
    env.seed(seed)
    observation, _ = env.reset()
    for step in range(1, env.max_path_length + 1):
        observation, _, _, _, info = env.step(expert.get_action(observation))
        if info["success"]:
            return True, step
    return False, env.max_path_length


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump({name: run_task(name, seeds) for name, seeds in json.load(sys.stdin).items()}, sys.stdout)
