"""A million episodes through correlate, gate and report, against a hundred thousand.

Usage: python benchmarks/scale.py

One small rollout of the example is real. Its outcomes are drawn again, under new keys and seeds, up to the count.
"""

import os
import subprocess
import time

import numpy as np
import polars as pl
from example import SIMGATE, run_stages, scratch_workspace

from simgate.gate.decision import Decision
from simgate.rollout.table import EPISODES
from simgate.workspace.folder import WorkspaceFolder


def set_count(workspace: WorkspaceFolder, was: int, count: int) -> None:
    params = workspace.root / "params.yaml"
    params.write_text(params.read_text().replace(f"  episodes: {was} ", f"  episodes: {count} ", 1))
    run_stages(workspace, "prepare", "scenarios")


def inflated(real: pl.DataFrame, groups: list[pl.DataFrame], each: int) -> pl.DataFrame:
    rng, index = np.random.default_rng(0), pl.int_range(pl.len())
    seeds = {one["scenario"][0]: rng.integers(0, 2**63, each) for one in groups}
    made = pl.concat(
        one[rng.integers(0, len(one), each)].with_columns(index=index, seed=seeds[one["scenario"][0]]) for one in groups
    )
    names = {name: pl.Series([rng.bytes(16).hex() for _ in range(len(made))]) for name in ("key", "final_state")}
    rest = real.join(made, on=["scenario", "use"], how="anti")
    return pl.concat([EPISODES.conform(made.with_columns(**names)), rest])


def measured(workspace: WorkspaceFolder, stage: str) -> tuple[float, float]:
    """Seconds, and the peak in GB."""
    started, process = time.perf_counter(), subprocess.Popen([SIMGATE, "stage", stage], cwd=workspace.root)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    with scratch_workspace() as workspace:
        params, was, totals = workspace.root / "params.yaml", 600, []
        params.write_text(params.read_text().replace("stop_early: true", "stop_early: false"))
        run_stages(workspace, "prepare", "ingest", "identify")
        set_count(workspace, was, was := 40)
        run_stages(workspace, "rollout", "repeat", "illustrate")
        real = EPISODES.read(workspace.results.episodes)
        groups = [one for one in real.filter(use="gate").partition_by("scenario", "checkpoint") if len(one) == was]
        for total in (100_000, 1_000_000):
            set_count(workspace, was, was := -(-total // len(groups)))
            EPISODES.write(table := inflated(real, groups, was), workspace.results.episodes)
            stages = {stage: measured(workspace, stage) for stage in ("correlate", "gate", "report")}
            totals.append(sum(took_s for took_s, _ in stages.values()))
            parts = ", ".join(f"{stage} {took_s:.1f} s and {gb:.2f} GB" for stage, (took_s, gb) in stages.items())
            checks = Decision.read(workspace.results.decision).checks
            assert max(check.rate.finished for check in checks if check.rate) == was
            size_mb = workspace.results.episodes.stat().st_size / 1e6
            print(f"{len(table):,} episodes, {size_mb:.0f} MB: {totals[-1]:.1f} s ({parts})", flush=True)
    print(f"Ten times the episodes take {totals[1] / totals[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
