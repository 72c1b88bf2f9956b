"""Our rollout on Isaac Lab against a bare `env.step` loop at the same batch size, and how often it starts up.

Usage: .venv-isaac/bin/python benchmarks/isaac.py [EPISODES_PER_SCENARIO]

The bare side is the registered task's `env.step` alone, with every environment in the middle of an episode, since the
cost of a step depends on its contacts. Our side counts only the steps of episodes, so an idle slot counts against it.
"""

import os
import pkgutil
import sys
import time
from itertools import islice
from typing import Any

from example import scratch_workspace

from simgate.engines.catalogue import ENGINES, open_envs
from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.episode_loop import QueuedEpisode, run_episodes
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import find_runtime
from simgate.scenarios.draws import draws
from simgate.scenarios.library import load_library
from simgate.tasks.source import TaskSource
from simgate.workers.pool import kept_workers
from simgate.workspace.folder import WorkspaceFolder

BATCH, WARM_UP = ENGINES["isaaclab"].batch, 4


def bare_rate(workspace: WorkspaceFolder, envs: Any, family: str) -> float:
    """In steps of one environment a second."""
    checkpoints = [read_checkpoint(workspace.checkpoints / name, workspace) for name in ("robust", "current")]
    drawn = zip(*(draws(scenario, family, 50) for scenario in load_library(workspace)), strict=True)
    jobs = [QueuedEpisode(0, policy, one) for row in drawn for one in row for policy in (0, 1)]
    step, times = envs.env.step, list[float]()

    def timed_step(actions: Any) -> None:
        started = time.perf_counter()
        step(actions)
        times.append(time.perf_counter() - started)

    envs.env.step = timed_step
    policies = [load_policy(one.policy_spec(workspace)) for one in checkpoints]
    list(islice(run_episodes(envs, policies, jobs), 2 * BATCH))
    envs.env.step = step
    return BATCH * len(times[1:]) / sum(times[1:])


def main(count: int) -> None:
    with scratch_workspace() as workspace, kept_workers():
        os.environ.setdefault("ISAACSIM_ASSET_ROOT", str(workspace.state))
        checkpoints = [read_checkpoint(workspace.checkpoints / name, workspace) for name in ("robust", "current")]
        task, library = checkpoints[0].task, load_library(workspace)
        runtime, settings = find_runtime(workspace, task, "isaaclab"), workspace.settings.rollout

        def look(first: int, most: int) -> float:
            orders = [
                EpisodeRequest(one, scenario, "benchmark", most, first) for one in checkpoints for scenario in library
            ]
            started = time.perf_counter()
            episodes = roll_out(workspace, orders, runtime, settings).episodes
            assert not episodes["error"].count()
            return float(episodes["duration_s"].sum()) / envs.spec.period_s / (time.perf_counter() - started)

        pkgutil.resolve_name("torch:set_num_threads")(1)  # As a worker has it.
        envs = open_envs(TaskSource(task), "isaaclab", BATCH)
        look(0, WARM_UP)
        before, ours, after = (
            bare_rate(workspace, envs, "a"),
            look(WARM_UP, WARM_UP + count),
            bare_rate(workspace, envs, "b"),
        )
        starts = workspace.log("rollout").read_text().count("built a scene")
    print(
        f"{2 * len(library) * count:,} episodes at a batch of {BATCH} on {runtime.device}: ours {ours:.0f} steps/s, "
        f"bare {before:.0f} before and {after:.0f} after: {2 * ours / (before + after):.0%}. "
        f"{starts} start-up for {len(library)} scenarios, 2 checkpoints and 2 looks."
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 80)
