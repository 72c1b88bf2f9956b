"""A verdict on 50 scenarios against the usual script, and what one more scenario costs.

Usage: python benchmarks/verdict.py

The script's cost is the same for each episode, so it runs a sample of each scenario, which is scaled up.
"""

import json
import pkgutil
import shutil
import statistics
import time
from collections.abc import Iterator

import numpy as np
import polars as pl
from example import SIMGATE, scratch_workspace, timed
from usual import UsualScript

from simgate.policies.checkpoints import read_checkpoint
from simgate.rollout.table import EPISODES
from simgate.scenarios.draws import draws
from simgate.scenarios.library import load_library
from simgate.stats.design import fixed_count
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import MAX_EPISODES

FIXED, SAMPLE = fixed_count(0.05, 0.95, MAX_EPISODES) or 0, 16


def more_scenarios(count: int) -> Iterator[dict[str, object]]:
    """Three faults in turn, each at ever greater strengths within the ranges of the example's own scenarios."""
    for number, share in enumerate(np.linspace(0.05, 1.0, count).round(3).tolist()):
        faults = [
            {"friction": {"coefficient": {"uniform": [0.8 - 0.65 * share, 0.8]}}},
            {"payload": {"mass_kg": {"uniform": [0.25, 0.25 + 0.75 * share]}}},
            {"command_latency": {"seconds": {"uniform": [0.0, 0.08 * share]}}},
        ][number % 3]
        yield {"id": f"more-{number}", "task": "ur3-pick-place", "faults": faults}


def run(workspace: WorkspaceFolder) -> tuple[float, str]:
    took_s, answer = timed(SIMGATE, "run", "--json", cwd=workspace.root, statuses=(10, 11, 12))
    return took_s, json.loads(answer)["verdict"]


def script_rate(workspace: WorkspaceFolder) -> float:
    """In episodes a second."""
    checkpoints = [read_checkpoint(workspace.checkpoints / name, workspace) for name in ("robust", "current")]
    drawn = [one for scenario in load_library(workspace) for one in draws(scenario, "usual", SAMPLE)]
    scripts, started = [UsualScript(workspace, one) for one in checkpoints], time.perf_counter()
    successes = [statistics.mean(map(script.succeeds, drawn)) for script in scripts]
    rate = len(scripts) * len(drawn) / (time.perf_counter() - started)
    print(f"The usual script: {rate:.1f} episodes/s. Success: {successes[0]:.1%} and {successes[1]:.1%}.")
    return rate


def against_the_script(workspace: WorkspaceFolder) -> None:
    have = len(load_library(workspace))
    *most, last = more_scenarios(51 - have)
    for one in most:
        (workspace.scenarios / f"{one['id']}.yaml").write_text(documents.dump(one))
    started, (took_s, verdict), rate = time.time(), run(workspace), script_rate(workspace)
    verdict_s = workspace.results.decision.stat().st_mtime - started
    before, script_s = EPISODES.read(workspace.results.episodes), 50 * 2 * FIXED / rate
    print(
        f"The script's {100 * FIXED:,} episodes take {script_s:,.0f} s. simgate run has the verdict {verdict} after "
        f"{verdict_s:.0f} s and {before['key'].n_unique():,} episodes, {script_s / verdict_s:.1f} times as fast. "
        f"With the report and the record it takes {took_s:.0f} s, {script_s / took_s:.1f} times as fast.",
        flush=True,
    )
    stored = set(pl.read_parquet(workspace.episodes / "*" / "*.parquet")["key"])
    (workspace.scenarios / "last.yaml").write_text(documents.dump(last))
    run(workspace)
    ran = pl.read_parquet(workspace.episodes / "*" / "*.parquet")["key"]
    own = set(EPISODES.read(workspace.results.episodes).filter(scenario=last["id"])["key"])
    print(f"One more scenario: {len(ran) - len(stored):,} episodes ran, {len(set(ran) - stored - own)} not its own.")
    ours_s = 0.0
    for name in ("robust", "current"):
        shutil.rmtree(workspace.episodes)
        ours_s += timed(SIMGATE, "rollout", "--checkpoint", name, "--episodes", "64", cwd=workspace.root)[0]
    ours = 2 * len(EPISODES.read(workspace.last_rollout)) / ours_s
    print(f"simgate rollout: {ours:.0f} episodes/s, which is {ours / script_rate(workspace):.1f} times as many.")


def main() -> None:
    with scratch_workspace() as workspace, pkgutil.resolve_name("simgate.flows.server:shared_server")(workspace):
        against_the_script(workspace)


if __name__ == "__main__":
    main()
