"""Time correlate, gate and report on a million episodes, against a hundred thousand.

Usage: python benchmarks/scale.py

One small rollout of the example is real. Its outcomes are drawn again, under new keys and seeds, up to the count.
"""

import math
import os
import subprocess
import time
from dataclasses import dataclass

import numpy as np
import polars as pl
from harness import SIMGATE, run_stages, scratch_workspace

from simgate.gate.decision import Decision
from simgate.rollout.table import EPISODES
from simgate.workspace.folder import WorkspaceFolder

INITIAL_COUNT = 600
"""The episodes of a scenario, as `simgate init` writes the setting."""
REAL_COUNT = 40


@dataclass(frozen=True)
class StageCost:
    """The time and the peak memory of one stage."""

    stage: str
    wall_s: float
    peak_gb: float


def change_count(workspace: WorkspaceFolder, old_count: int, new_count: int) -> None:
    """Change the episodes of a scenario in params.yaml, and build the suite again."""
    params = workspace.root / "params.yaml"
    params.write_text(params.read_text().replace(f"  episodes: {old_count} ", f"  episodes: {new_count} ", 1))
    run_stages(workspace, "prepare", "scenarios")


def run_real_episodes(workspace: WorkspaceFolder) -> pl.DataFrame:
    """Run a small rollout with no early stopping, and return its episodes."""
    params = workspace.root / "params.yaml"
    params.write_text(params.read_text().replace("stop_early: true", "stop_early: false"))
    run_stages(workspace, "prepare", "ingest", "identify")
    change_count(workspace, INITIAL_COUNT, REAL_COUNT)
    run_stages(workspace, "rollout", "repeat", "illustrate", "search")
    return EPISODES.read(workspace.results.episodes)


def resample(real_episodes: pl.DataFrame, groups: list[pl.DataFrame], count: int) -> pl.DataFrame:
    """Return the episodes with each group replaced by `count` of its rows, drawn at random.

    A group is one checkpoint's episodes of one scenario. The groups of a scenario share their seeds, so they pair up.
    """
    rng = np.random.default_rng(0)
    seeds = {group["scenario"][0]: rng.integers(0, 2**63, count) for group in groups}
    samples = []
    for group in groups:
        sample = group[rng.integers(0, len(group), count)]
        samples.append(sample.with_columns(index=pl.int_range(pl.len()), seed=seeds[group["scenario"][0]]))
    resampled = pl.concat(samples)

    def random_hashes() -> pl.Series:
        return pl.Series([rng.bytes(16).hex() for _ in range(len(resampled))])

    resampled = resampled.with_columns(key=random_hashes(), final_state=random_hashes())
    other_episodes = real_episodes.join(resampled, on=["scenario", "use"], how="anti")
    return pl.concat([EPISODES.conform(resampled), other_episodes])


def measure_stage(workspace: WorkspaceFolder, stage: str) -> StageCost:
    """Run one stage as a process of its own."""
    started = time.perf_counter()
    process = subprocess.Popen([SIMGATE, "stage", stage], cwd=workspace.root)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return StageCost(stage, wall_s=time.perf_counter() - started, peak_gb=usage.ru_maxrss * 1024 / 1e9)


def main() -> None:
    """Print the cost of each stage at both sizes, and how the total grows."""
    totals_s = []
    with scratch_workspace() as workspace:
        real_episodes = run_real_episodes(workspace)
        gate_groups = real_episodes.filter(use="gate").partition_by("scenario", "checkpoint")
        groups = [group for group in gate_groups if len(group) == REAL_COUNT]
        previous_count = REAL_COUNT
        for size in (100_000, 1_000_000):
            count = math.ceil(size / len(groups))
            change_count(workspace, previous_count, count)
            previous_count = count
            episodes = resample(real_episodes, groups, count)
            EPISODES.write(episodes, workspace.results.episodes)

            costs = [measure_stage(workspace, stage) for stage in ("correlate", "gate", "report")]
            checks = Decision.read(workspace.results.decision).checks
            assert max(check.rate.finished for check in checks if check.rate) == count

            totals_s.append(sum(cost.wall_s for cost in costs))
            by_stage = ", ".join(f"{cost.stage} {cost.wall_s:.1f} s and {cost.peak_gb:.2f} GB" for cost in costs)
            size_mb = workspace.results.episodes.stat().st_size / 1e6
            print(f"{len(episodes):,} episodes, {size_mb:.0f} MB: {totals_s[-1]:.1f} s ({by_stage})", flush=True)
    growth = totals_s[1] / totals_s[0]
    print(f"Ten times the episodes take {growth:.1f} times as long.")


if __name__ == "__main__":
    main()
