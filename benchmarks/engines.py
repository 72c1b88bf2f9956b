"""Measure how often MuJoCo and Isaac Lab agree on the same episodes. It needs the `isaac` extra.

Usage: python benchmarks/engines.py [EPISODES_PER_SCENARIO]

Most of the checkpoints are poor on purpose: episodes that every engine passes would say little.
"""

import sys
import time

import polars as pl
from harness import scratch_workspace

from simgate.gate.rates import Rate, with_violations
from simgate.policies.checkpoints import read_checkpoint
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import find_runtime
from simgate.scenarios.library import load_library
from simgate.workspace.folder import WorkspaceFolder

CHECKPOINTS = ("first-try", "light-grip", "fast", "robust")
CONFIDENCE = 0.95


def run_on_engine(workspace: WorkspaceFolder, engine: str, count: int) -> pl.DataFrame:
    """Run `count` episodes of each scenario for each checkpoint, and return them with their violations."""
    checkpoints = [read_checkpoint(workspace.checkpoints / name, workspace) for name in CHECKPOINTS]
    scenarios = load_library(workspace)
    requests = []
    for checkpoint in checkpoints:
        requests += [EpisodeRequest(checkpoint, scenario, "engines", count) for scenario in scenarios]

    runtime = find_runtime(workspace, checkpoints[0].task, engine)
    started = time.perf_counter()
    episodes = roll_out(workspace, requests, runtime, workspace.settings.rollout).episodes
    episodes = with_violations(episodes, workspace.settings.gate)
    errors = episodes["error"].count()
    elapsed_s = time.perf_counter() - started
    print(f"{engine} on {runtime.device}: {len(episodes)} episodes, {errors} errors, {elapsed_s:.0f} s")
    return episodes


def print_agreement(label: str, pairs: pl.DataFrame) -> None:
    """Print how many pairs of episodes agree on success, and how many on violation."""
    for column in ("success", "violation"):
        on_mujoco = pairs[column]
        on_isaac = pairs[f"{column}_isaac"]
        agreements = int((on_mujoco == on_isaac).sum())
        rate = Rate.of(agreements, len(pairs), CONFIDENCE)
        print(
            f"{label:<11}{column:<10}agree in {rate}, at least {rate.lower:.1%}; "
            f"{on_mujoco.sum()} on MuJoCo, {on_isaac.sum()} on Isaac Lab"
        )


def main(count: int) -> None:
    """Print the agreement for each checkpoint, and for all together."""
    with scratch_workspace() as workspace:
        mujoco = run_on_engine(workspace, "mujoco", count)
        isaac = run_on_engine(workspace, "isaaclab", count)
    pairs = mujoco.join(isaac, on=["checkpoint", "scenario", "seed"], suffix="_isaac")
    for name in CHECKPOINTS:
        print_agreement(name, pairs.filter(checkpoint=name))
    print_agreement("all", pairs)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 8)
