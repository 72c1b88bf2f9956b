"""Time `audit trace` and `audit verify` as the ledger grows, through the installed command.

Usage: python benchmarks/audit.py [DECISIONS ...]

One real run of the example is recorded again for each earlier day, with a different episode table. Each goes into the
ledger, DVC's cache, a local remote and MLflow as a night's decision does.
"""

import statistics
import subprocess
import sys
from dataclasses import dataclass
from datetime import timedelta

import polars as pl
from harness import SIMGATE, run_timed, scratch_workspace

from simgate.evidence.ledger import open_ledger
from simgate.evidence.publishing import publish
from simgate.evidence.recording import add_decision
from simgate.evidence.store import open_evidence_store
from simgate.gate.decision import Decision
from simgate.rollout.table import EPISODES
from simgate.system import offline
from simgate.system.hashing import files_in, hash_file, hash_value
from simgate.workspace.folder import WorkspaceFolder


@dataclass(frozen=True)
class VerifyCost:
    """The size of the evidence, and the time that `audit verify` takes on it."""

    megabytes: float
    full_s: float
    local_s: float


def grow_ledger(workspace: WorkspaceFolder, real_decision: Decision, episodes: pl.DataFrame, size: int) -> None:
    """Record copies of the decision, each a day earlier than the last, until the ledger has `size` decisions."""
    results = workspace.results
    ledger = open_ledger(workspace)
    with open_evidence_store(workspace, ledger) as store:
        for number in range(len(ledger.decisions), size):
            day = real_decision.date - timedelta(days=number)
            suffix = hash_value(number)[:12]
            new_keys = pl.col("key").str.slice(0, 20) + suffix
            EPISODES.write(episodes.with_columns(key=new_keys), results.episodes)
            inputs = real_decision.inputs | {workspace.label(results.episodes): hash_file(results.episodes)}
            decision = real_decision.model_copy(update={"id": f"{day}-{suffix}", "date": day, "inputs": inputs})
            decision.write(results.decision)
            add_decision(workspace, decision, ledger, store)
        problems = publish(workspace, ledger, store, repair=True).failures
        if problems:
            raise SystemExit(problems[0])


def evidence_megabytes(workspace: WorkspaceFolder) -> float:
    """Return the size of all that the workspace has recorded."""
    total_bytes = 0
    for name in ("decisions", "ledger", "evidence"):
        total_bytes += sum(path.stat().st_size for path in files_in(workspace.root / name))
    return total_bytes / 1e6


def time_audit(workspace: WorkspaceFolder, *arguments: str) -> float:
    """Return the seconds that one `simgate audit` command takes."""
    return run_timed(SIMGATE, "audit", *arguments, cwd=workspace.root).wall_s


def main(sizes: list[int]) -> None:
    """Print the times at each size of the ledger, and how they grew from the first size to the last."""
    offline.apply()
    costs = []
    with scratch_workspace() as workspace:
        dvc = SIMGATE.with_name("dvc")
        run_timed(dvc, "remote", "add", "--default", "store", workspace.state / "remote", cwd=workspace.root)
        subprocess.run([SIMGATE, "run"], cwd=workspace.root, capture_output=True, check=False)
        decision = Decision.read(workspace.results.decision)
        episodes = EPISODES.read(workspace.results.episodes)
        subjects = {
            "an incident": "F-001",
            "a checkpoint": decision.candidate.name,
            "a scenario": "slow-network",
            "a trial": "1",
            "a decision": "last",
            "an episode": episodes["key"][0],
        }
        for size in sizes:
            grow_ledger(workspace, decision, episodes, size)
            megabytes = evidence_megabytes(workspace)
            print(f"{size:,} decisions of {len(episodes):,} episodes, {megabytes:,.0f} MB")
            for kind, name in subjects.items():
                trace_s = statistics.median(time_audit(workspace, "trace", name) for _ in range(3))
                print(f"  trace {kind}: {trace_s:.1f} s")
            full_s = time_audit(workspace, "verify")
            local_s = time_audit(workspace, "verify", "--local")
            print(f"  verify: {full_s:.1f} s, and {local_s:.1f} s with --local", flush=True)
            costs.append(VerifyCost(megabytes, full_s, local_s))

    evidence = costs[-1].megabytes / costs[0].megabytes
    full = costs[-1].full_s / costs[0].full_s
    local = costs[-1].local_s / costs[0].local_s
    print(f"The evidence grew {evidence:.1f} times, and verify {full:.1f} times, or {local:.1f} times with --local.")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [100, 1000])
