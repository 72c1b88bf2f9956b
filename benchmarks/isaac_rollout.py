"""Time simgate's rollout on Isaac Lab against a bare `env.step` loop at the same batch size, and count its start-ups.

Usage: .venv-isaac/bin/python benchmarks/isaac_rollout.py [EPISODES_PER_SCENARIO]

The bare side is the registered task's `env.step` alone, with every environment in the middle of an episode, since the
cost of a step depends on its contacts. Our side counts only the steps of episodes, so an idle slot counts against it.
"""

import os
import pkgutil
import sys
import time
from itertools import islice
from typing import Any

from harness import scratch_workspace

from simgate.engines.catalogue import ENGINES, open_env
from simgate.policies.checkpoints import Checkpoint, read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import find_runtime
from simgate.scenarios.draws import draw_episodes
from simgate.scenarios.library import load_library
from simgate.tasks.source import TaskSource
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder

BATCH = ENGINES["isaaclab"].cpu_batch
WARM_UP_EPISODES = 4
QUEUED_PER_SCENARIO = 50
"""The bare side queues more episodes than it finishes, so that no slot is ever idle."""


def bare_steps_per_s(workspace: WorkspaceFolder, checkpoints: list[Checkpoint], env: Any, family: str) -> float:
    """Run two batches of episodes, timing only Isaac Lab's `step`. Return the steps of one environment a second."""
    draws_by_scenario = [draw_episodes(scenario, family, QUEUED_PER_SCENARIO) for scenario in load_library(workspace)]
    episodes = []
    for draw_of_each_scenario in zip(*draws_by_scenario, strict=True):
        for draw in draw_of_each_scenario:
            episodes += [QueuedEpisode(0, policy_index, draw) for policy_index in range(len(checkpoints))]

    isaac_env = env.env
    step = isaac_env.step
    step_times_s: list[float] = []

    def timed_step(actions: Any) -> None:
        started = time.perf_counter()
        step(actions)
        step_times_s.append(time.perf_counter() - started)

    isaac_env.step = timed_step
    policies = [load_policy(checkpoint.policy_spec(workspace)) for checkpoint in checkpoints]
    list(islice(run_episodes(env, policies, episodes), 2 * BATCH))
    isaac_env.step = step

    warm_times_s = step_times_s[1:]
    return BATCH * len(warm_times_s) / sum(warm_times_s)


def main(count: int) -> None:
    """Time a rollout of `count` episodes a scenario after a warm-up, and the bare loop before and after it."""
    with scratch_workspace() as workspace, shared_workers():
        os.environ.setdefault("ISAACSIM_ASSET_ROOT", str(workspace.state))
        checkpoints = [read_checkpoint(workspace.checkpoints / name, workspace) for name in ("robust", "current")]
        task = checkpoints[0].task
        scenarios = load_library(workspace)
        runtime = find_runtime(workspace, task, "isaaclab")
        settings = workspace.settings.rollout
        pkgutil.resolve_name("torch:set_num_threads")(1)  # A worker has one thread too.
        env = open_env(TaskSource(task), "isaaclab", BATCH)

        def rollout_steps_per_s(first: int, end: int) -> float:
            requests = []
            for checkpoint in checkpoints:
                requests += [EpisodeRequest(checkpoint, scenario, "benchmark", end, first) for scenario in scenarios]
            started = time.perf_counter()
            episodes = roll_out(workspace, requests, runtime, settings).episodes
            assert not episodes["error"].count()
            steps: float = float(episodes["duration_s"].sum()) / env.spec.period_s
            return steps / (time.perf_counter() - started)

        rollout_steps_per_s(0, WARM_UP_EPISODES)
        bare_before = bare_steps_per_s(workspace, checkpoints, env, family="a")
        rollout = rollout_steps_per_s(WARM_UP_EPISODES, WARM_UP_EPISODES + count)
        bare_after = bare_steps_per_s(workspace, checkpoints, env, family="b")
        start_ups = workspace.log("rollout").read_text().count("built a scene")

    total = len(checkpoints) * len(scenarios) * count
    share_of_bare = 2 * rollout / (bare_before + bare_after)
    print(
        f"{total:,} episodes at a batch of {BATCH} on {runtime.device}: ours {rollout:.0f} steps/s, "
        f"bare {bare_before:.0f} before and {bare_after:.0f} after: {share_of_bare:.0%}. "
        f"{start_ups} start-up for {len(scenarios)} scenarios, 2 checkpoints and 2 rollouts."
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 80)
