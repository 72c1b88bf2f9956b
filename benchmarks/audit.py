"""`audit trace` and `audit verify` as the ledger grows, through the installed command.

Usage: python benchmarks/audit.py [DECISIONS ...]

One real run of the example is recorded again for each earlier day, with an episode table of its own. Each goes into the
ledger, DVC's cache, a local remote and MLflow as a night's decision does.
"""

import statistics
import subprocess
import sys
from datetime import timedelta
from functools import partial

import polars as pl
from example import SIMGATE, scratch_workspace, timed

from simgate.evidence.ledger import open_ledger
from simgate.evidence.publishing import publish
from simgate.evidence.recording import add_decision
from simgate.evidence.store import open_vault
from simgate.gate.decision import Decision
from simgate.rollout.table import EPISODES
from simgate.system import offline
from simgate.system.hashing import files_in, hash_file, hash_value
from simgate.workspace.folder import WorkspaceFolder


def grow(workspace: WorkspaceFolder, real: Decision, episodes: pl.DataFrame, size: int) -> None:
    results = workspace.results
    with open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        for number in range(len(ledger.decisions), size):
            day, mark = real.date - timedelta(days=number), hash_value(number)[:12]
            EPISODES.write(episodes.with_columns(key=pl.col("key").str.slice(0, 20) + mark), results.episodes)
            inputs = real.inputs | {workspace.label(results.episodes): hash_file(results.episodes)}
            decision = real.model_copy(update={"id": f"{day}-{mark}", "date": day, "inputs": inputs})
            decision.write(results.decision)
            add_decision(workspace, decision, ledger, vault)
        if behind := publish(workspace, ledger, vault, repair=True).behind:
            raise SystemExit(behind[0])


def main(sizes: list[int]) -> None:
    offline.apply()
    with scratch_workspace() as workspace:
        run = partial(timed, cwd=workspace.root)
        run(SIMGATE.with_name("dvc"), "remote", "add", "--default", "store", workspace.state / "remote")
        subprocess.run([SIMGATE, "run"], cwd=workspace.root, capture_output=True, check=False)
        real, episodes = Decision.read(workspace.results.decision), EPISODES.read(workspace.results.episodes)
        traced = {
            "an incident": "F-001",
            "a checkpoint": real.candidate.name,
            "a scenario": "slow-network",
            "a trial": "1",
            "a decision": "last",
            "an episode": episodes["key"][0],
        }
        costs = []
        for size in sizes:
            grow(workspace, real, episodes, size)
            stored = (path for name in ("decisions", "ledger", "evidence") for path in files_in(workspace.root / name))
            megabytes = sum(path.stat().st_size for path in stored) / 1e6
            print(f"{size:,} decisions of {len(episodes):,} episodes, {megabytes:,.0f} MB")
            for what, name in traced.items():
                seconds = statistics.median(run(SIMGATE, "audit", "trace", name)[0] for _ in range(3))
                print(f"  trace {what}: {seconds:.1f} s")
            costs.append([megabytes, *(run(SIMGATE, "audit", "verify", *flags)[0] for flags in ([], ["--local"]))])
            print(f"  verify: {costs[-1][1]:.1f} s, and {costs[-1][2]:.1f} s with --local", flush=True)
    evidence, whole, local = (last / first for first, last in zip(costs[0], costs[-1], strict=True))
    print(f"The evidence grew {evidence:.1f} times, and verify {whole:.1f} times, or {local:.1f} times with --local.")


if __name__ == "__main__":
    main([int(one) for one in sys.argv[1:]] or [100, 1000])
