"""Time a verdict on 50 scenarios against the usual script, and count the episodes that one more scenario costs.

Usage: python benchmarks/verdict.py

The script's cost is the same for each episode, so it runs a sample of each scenario, which is scaled up.
"""

import shutil
import statistics
import time
from collections.abc import Iterator

import numpy as np
import polars as pl
from harness import SIMGATE, TimedRun, prefect_server, run_timed, scratch_workspace
from usual import UsualScript

from simgate.policies.checkpoints import read_checkpoint
from simgate.rollout.table import EPISODES
from simgate.scenarios.draws import draw_episodes
from simgate.scenarios.library import load_library
from simgate.stats.design import fixed_sample_size
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import MAX_EPISODES

SCENARIOS = 50
CHECKPOINTS = ("robust", "current")
FIXED_COUNT = fixed_sample_size(0.05, 0.95, MAX_EPISODES) or 0
"""The episodes of a scenario in the fixed design, for violations of at most 0.05 at a confidence of 0.95."""
SAMPLE_PER_SCENARIO = 16
VERDICT_STATUSES = (10, 11, 12)
"""The exit statuses of hold, insufficient and a demonstration's ship."""


def extra_scenarios(count: int) -> Iterator[dict[str, object]]:
    """Yield scenarios of three faults in turn, at ever greater strengths within the ranges of the example's."""
    strengths = np.linspace(0.05, 1.0, count).round(3).tolist()
    for number, strength in enumerate(strengths):
        choices = [
            {"friction": {"coefficient": {"uniform": [0.8 - 0.65 * strength, 0.8]}}},
            {"payload": {"mass_kg": {"uniform": [0.25, 0.25 + 0.75 * strength]}}},
            {"command_latency": {"seconds": {"uniform": [0.0, 0.08 * strength]}}},
        ]
        yield {"id": f"more-{number}", "task": "ur3-pick-place", "faults": choices[number % len(choices)]}


def run_gate(workspace: WorkspaceFolder) -> TimedRun:
    """Run `simgate run`, whatever its verdict."""
    return run_timed(SIMGATE, "run", "--json", cwd=workspace.root, statuses=VERDICT_STATUSES)


def script_episodes_per_s(workspace: WorkspaceFolder) -> float:
    """Run the usual script on a sample of each scenario, and print and return its speed."""
    checkpoints = [read_checkpoint(workspace.checkpoints / name, workspace) for name in CHECKPOINTS]
    sample = []
    for scenario in load_library(workspace):
        sample += draw_episodes(scenario, "usual", SAMPLE_PER_SCENARIO)
    scripts = [UsualScript(workspace, checkpoint) for checkpoint in checkpoints]

    started = time.perf_counter()
    successes = [statistics.mean(map(script.succeeds, sample)) for script in scripts]
    episodes_per_s = len(scripts) * len(sample) / (time.perf_counter() - started)
    print(f"The usual script: {episodes_per_s:.1f} episodes/s. Success: {successes[0]:.1%} and {successes[1]:.1%}.")
    return episodes_per_s


def compare_time_to_verdict(workspace: WorkspaceFolder) -> None:
    """Print the time of `simgate run` against the time that the script would need for the fixed design."""
    started = time.time()
    run = run_gate(workspace)
    verdict = run.json()["verdict"]
    verdict_s = workspace.results.decision.stat().st_mtime - started
    script_episodes = SCENARIOS * len(CHECKPOINTS) * FIXED_COUNT
    script_s = script_episodes / script_episodes_per_s(workspace)
    episodes = EPISODES.read(workspace.results.episodes)["key"].n_unique()
    print(
        f"The script's {script_episodes:,} episodes take {script_s:,.0f} s. simgate run has the verdict {verdict} "
        f"after {verdict_s:.0f} s and {episodes:,} episodes, {script_s / verdict_s:.1f} times as fast. "
        f"With the report and the record it takes {run.wall_s:.0f} s, {script_s / run.wall_s:.1f} times as fast.",
        flush=True,
    )


def measure_one_more_scenario(workspace: WorkspaceFolder, scenario: dict[str, object]) -> None:
    """Add a scenario and gate again. Print how many episodes ran, and how many of those were of other scenarios."""
    keys_before = set(_stored_keys(workspace))
    (workspace.scenarios / "last.yaml").write_text(documents.dump(scenario))
    run_gate(workspace)
    keys_after = _stored_keys(workspace)
    keys_of_scenario = set(EPISODES.read(workspace.results.episodes).filter(scenario=scenario["id"])["key"])
    new_episodes = len(keys_after) - len(keys_before)
    of_other_scenarios = len(set(keys_after) - keys_before - keys_of_scenario)
    print(f"One more scenario: {new_episodes:,} episodes ran, {of_other_scenarios} not its own.")


def _stored_keys(workspace: WorkspaceFolder) -> pl.Series:
    return pl.read_parquet(workspace.episodes / "*" / "*.parquet")["key"]


def compare_throughput(workspace: WorkspaceFolder) -> None:
    """Print the episodes a second of `simgate rollout`, from an empty store, against the script's."""
    rollouts_s = 0.0
    for name in CHECKPOINTS:
        shutil.rmtree(workspace.episodes)
        rollouts_s += run_timed(SIMGATE, "rollout", "--checkpoint", name, "--episodes", "64", cwd=workspace.root).wall_s
    episodes_per_s = len(CHECKPOINTS) * len(EPISODES.read(workspace.last_rollout)) / rollouts_s
    speedup = episodes_per_s / script_episodes_per_s(workspace)
    print(f"simgate rollout: {episodes_per_s:.0f} episodes/s, which is {speedup:.1f} times as many.")


def main() -> None:
    """Grow the example's library to SCENARIOS, and make the three comparisons."""
    with scratch_workspace() as workspace, prefect_server(workspace):
        missing = SCENARIOS - len(load_library(workspace))
        *scenarios, one_more = extra_scenarios(missing + 1)
        for scenario in scenarios:
            (workspace.scenarios / f"{scenario['id']}.yaml").write_text(documents.dump(scenario))
        compare_time_to_verdict(workspace)
        measure_one_more_scenario(workspace, one_more)
        compare_throughput(workspace)


if __name__ == "__main__":
    main()
