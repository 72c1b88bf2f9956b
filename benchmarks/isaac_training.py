"""Measure what scenarios do for the training of the example's balancer, and what they cost a step.

.venv-isaac/bin/python benchmarks/isaac_training.py train OUT --seed 1 [--scenarios PATH]
.venv-isaac/bin/python benchmarks/isaac_training.py time --scenarios PATH
"""

import argparse
import importlib
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

TASK_ID = "Acme-Balancer-v0"
TASK_FOLDER = Path(__file__).parents[1] / "examples" / "isaac" / "tasks" / "balance"
TRAINING_ENVS = 128
TRAINING_ITERATIONS = 100
TIMED_ENVS = 4096
TIMED_STEPS = 100


@contextmanager
def open_balancer(env_count: int, seed: int) -> Iterator[Any]:
    """Open the task as its team would, but with the solver's step recorded, which only saves time on a CPU."""
    kernels = importlib.import_module("simgate.isaac_tasks.kernels")
    kernels.skip_gradient_kernels()
    sys.path.insert(0, str(TASK_FOLDER))
    importlib.import_module("balancer")
    import gymnasium
    from isaaclab.app import launch_simulation
    from isaaclab_tasks.utils import parse_env_cfg

    config = parse_env_cfg(TASK_ID, device="cpu", num_envs=env_count)
    config.seed = seed
    with launch_simulation(config, {"device": "cpu"}), closing(gymnasium.make(TASK_ID, cfg=config)) as env:
        kernels.replay_solver_steps(env.unwrapped, None)
        yield env


def add_scenarios(env: Any, path: str) -> None:
    importlib.import_module("simgate.isaac_tasks.scenarios").add_scenarios(env, path)


def train(out: str, seed: int, scenarios: str | None) -> None:
    """Train with rsl_rl's PPO, and write OUT/policy.onnx."""
    with open_balancer(TRAINING_ENVS, seed) as env:
        from isaaclab_rl.rsl_rl import RslRlVecEnvWrapper, create_rsl_rl_runner, handle_deprecated_rsl_rl_cfg

        if scenarios:
            add_scenarios(env, scenarios)
        agent = importlib.import_module("simgate.isaac_tasks.agents").RunnerCfg(device="cpu")
        agent = handle_deprecated_rsl_rl_cfg(agent, version("rsl-rl-lib"))
        runner = create_rsl_rl_runner(RslRlVecEnvWrapper(env), agent, log_dir=out)
        runner.learn(TRAINING_ITERATIONS, init_at_random_ep_len=True)
        runner.export_policy_to_onnx(out)


def time_step_ms(env: Any) -> float:
    """Return the CPU time of a step without its physics, while the episodes' ends are spread evenly."""
    import torch

    task = env.unwrapped
    task.sim.step = lambda render: None
    env.reset()
    task.episode_length_buf[:] = torch.arange(task.num_envs) % task.max_episode_length
    actions = torch.zeros(task.num_envs, 1)
    started_s = time.process_time()
    for _ in range(TIMED_STEPS):
        env.step(actions)
    return 1000 * (time.process_time() - started_s) / TIMED_STEPS


def compare_steps(scenarios: str) -> None:
    """Print the time of a step without the scenarios, and then with them."""
    with open_balancer(TIMED_ENVS, seed=0) as env:
        bare_ms = time_step_ms(env)
        add_scenarios(env, scenarios)
        faulty_ms = time_step_ms(env)
        resets = TIMED_ENVS / env.unwrapped.max_episode_length
    print(f"A step with {resets:.0f} resets takes {bare_ms:.1f} ms, and {faulty_ms:.1f} ms with scenarios.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    training = commands.add_parser("train")
    training.add_argument("out")
    training.add_argument("--seed", type=int, default=1)
    training.add_argument("--scenarios", help="What `simgate dataset randomise` wrote.")
    commands.add_parser("time").add_argument("--scenarios", required=True)
    arguments = parser.parse_args()
    if arguments.command == "train":
        train(arguments.out, arguments.seed, arguments.scenarios)
    else:
        compare_steps(arguments.scenarios)
