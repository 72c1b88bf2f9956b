"""Compare early stopping with the fixed design, on the example, through `simgate run`.

Usage: python benchmarks/stopping.py [CANDIDATE ...]

A scenario is far from its thresholds where, in the fixed design, each of its two failure rates and its loss against the
baseline is at most a quarter of what is allowed, or one of them is three times that or more.
"""

import json
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass

from harness import SIMGATE, prefect_server, scratch_workspace

from simgate.gate.checks.check import Check, verdict_of
from simgate.stats.design import fixed_sample_size
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import MAX_EPISODES

FIXED_COUNT = fixed_sample_size(0.05, 0.95, MAX_EPISODES) or 0
"""The episodes of a scenario in the fixed design, for violations of at most 0.05 at a confidence of 0.95."""


@dataclass(frozen=True)
class GateResult:
    """A verdict, and the checks of each scenario that has thresholds."""

    verdict: str
    checks_by_scenario: dict[str, list[Check]]


@dataclass(frozen=True)
class ScenarioComparison:
    """How early stopping did in one scenario, for one candidate."""

    is_far_from_thresholds: bool
    episodes: int
    agrees_with_fixed: bool


def run_gate(workspace: WorkspaceFolder, candidate: str) -> GateResult:
    """Gate a candidate under the workspace's present settings."""
    process = subprocess.run(
        [SIMGATE, "run", "--candidate", candidate, "--json"], cwd=workspace.root, capture_output=True, check=False
    )
    output = json.loads(process.stdout)
    checks_by_scenario = defaultdict(list)
    for check in map(Check.model_validate, output["checks"]):
        if check.kind in ("success", "violations", "regression") and check.subject:
            checks_by_scenario[check.subject].append(check)
    return GateResult(output["verdict"], checks_by_scenario)


def switch_to_fixed_design(workspace: WorkspaceFolder) -> None:
    """Turn early stopping off. Delete the decisions too, since after a ship the lower count would be a weakening."""
    shutil.rmtree(workspace.decisions)
    shutil.rmtree(workspace.ledger)
    workspace.written_records.unlink()
    params = workspace.root / "params.yaml"
    text = params.read_text().replace("episodes: 600", f"episodes: {FIXED_COUNT}")
    params.write_text(text.replace("early: true", "early: false"))


def share_of_allowance(check: Check) -> float:
    """Return a check's failure rate, or its loss against the baseline, as a share of what its threshold allows."""
    assert check.threshold
    if not check.rate:
        loss = (check.numbers["losses"] - check.numbers["gains"]) / check.numbers["count"]
        return loss / check.threshold
    rate = check.rate.value or 0.0
    if check.kind == "success":
        return (1 - rate) / (1 - check.threshold)
    return rate / check.threshold


def compare_scenario(scenario: str, early_checks: list[Check], fixed_checks: list[Check]) -> ScenarioComparison:
    """Compare the two designs in one scenario, and print a line if they disagree."""
    worst_share = max(share_of_allowance(check) for check in fixed_checks)
    episodes = max(check.rate.finished for check in early_checks if check.rate)
    early_verdict = verdict_of(early_checks)
    fixed_verdict = verdict_of(fixed_checks)
    if early_verdict != fixed_verdict:
        print(f"  {scenario}: {early_verdict} after {episodes}, and {fixed_verdict} at {FIXED_COUNT}")
    return ScenarioComparison(
        is_far_from_thresholds=worst_share <= 0.25 or worst_share >= 3,
        episodes=episodes,
        agrees_with_fixed=early_verdict == fixed_verdict,
    )


def print_summary(label: str, comparisons: list[ScenarioComparison]) -> None:
    """Print the mean count of episodes, and how many scenarios end as they do in the fixed design."""
    mean = sum(comparison.episodes for comparison in comparisons) / len(comparisons)
    agreements = sum(comparison.agrees_with_fixed for comparison in comparisons)
    print(
        f"{label}: {mean:.0f} episodes a scenario, or {mean / FIXED_COUNT:.0%} of {FIXED_COUNT}. "
        f"{agreements} of {len(comparisons)} end alike."
    )


def main(candidates: list[str]) -> None:
    """Gate every candidate with early stopping, and then again with the fixed design."""
    comparisons = []
    with scratch_workspace() as workspace, prefect_server(workspace):
        early_results = {name: run_gate(workspace, name) for name in candidates}
        switch_to_fixed_design(workspace)
        for name, early in early_results.items():
            fixed = run_gate(workspace, name)
            for scenario, early_checks in early.checks_by_scenario.items():
                comparisons.append(compare_scenario(scenario, early_checks, fixed.checks_by_scenario[scenario]))
            print(f"{name}: {early.verdict}, and {fixed.verdict} in the fixed design", flush=True)
    far = [comparison for comparison in comparisons if comparison.is_far_from_thresholds]
    print_summary("Far from the thresholds", far)
    print_summary("The whole suite", comparisons)


if __name__ == "__main__":
    main(sys.argv[1:] or ["robust", "fast", "lab-only"])
