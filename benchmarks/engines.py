"""How often MuJoCo and Isaac Lab agree on the same episodes. It needs the `isaac` extra.

Usage: python benchmarks/engines.py [EPISODES_PER_SCENARIO]

Most of the checkpoints are poor on purpose: episodes that every engine passes would say little.
"""

import sys
import time

import polars as pl
from example import scratch_workspace

from simgate.gate.rates import Rate, with_violations
from simgate.policies.checkpoints import read_checkpoint
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import find_runtime
from simgate.scenarios.library import load_library

CHECKPOINTS = ("first-try", "light-grip", "fast", "robust")


def main(count: int) -> None:
    tables = {}
    with scratch_workspace() as workspace:
        checkpoints = [read_checkpoint(workspace.checkpoints / name, workspace) for name in CHECKPOINTS]
        orders = [EpisodeRequest(c, s, "engines", count) for c in checkpoints for s in load_library(workspace)]
        for engine in ("mujoco", "isaaclab"):
            runtime, started = find_runtime(workspace, checkpoints[0].task, engine), time.perf_counter()
            episodes = roll_out(workspace, orders, runtime, workspace.settings.rollout).episodes
            tables[engine] = with_violations(episodes, workspace.settings.gate)
            errors, took_s = episodes["error"].count(), time.perf_counter() - started
            print(f"{engine} on {runtime.device}: {len(episodes)} episodes, {errors} errors, {took_s:.0f} s")
    both = tables["mujoco"].join(tables["isaaclab"], on=["checkpoint", "scenario", "seed"], suffix="_isaac")
    for name, rows in [*((name, both.filter(checkpoint=name)) for name in CHECKPOINTS), ("all", both)]:
        for column in ("success", "violation"):
            ours, theirs = pl.col(column), pl.col(f"{column}_isaac")
            same, on_mujoco, on_isaac = rows.select(same=(ours == theirs).sum(), a=ours.sum(), b=theirs.sum()).row(0)
            rate = Rate.of(same, len(rows), 0.95)
            print(
                f"{name:<11}{column:<10}agree in {rate}, at least {rate.lower:.1%}; "
                f"{on_mujoco} on MuJoCo, {on_isaac} on Isaac Lab"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 8)
