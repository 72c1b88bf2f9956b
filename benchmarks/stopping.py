"""Early stopping against the fixed design, on the example, through `simgate run`.

Usage: python benchmarks/stopping.py [CANDIDATE ...]

A scenario is far from its thresholds where, in the fixed design, each of its two failure rates and its loss against the
baseline is at most a quarter of what is allowed, or one of them is three times that or more.
"""

import json
import pkgutil
import shutil
import subprocess
import sys
from collections import defaultdict
from typing import Any

from example import SIMGATE, scratch_workspace

from simgate.gate.checks.check import Check, verdict_of
from simgate.stats.design import fixed_count
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import MAX_EPISODES

FIXED = fixed_count(0.05, 0.95, MAX_EPISODES)


def run(workspace: WorkspaceFolder, candidate: str) -> tuple[str, dict[str, list[Check]]]:
    """The verdict, and the checks of each scenario with thresholds."""
    done = subprocess.run(
        [SIMGATE, "run", "--candidate", candidate, "--json"], cwd=workspace.root, capture_output=True, check=False
    )
    found: dict[str, Any] = json.loads(done.stdout)
    checks = defaultdict(list)
    for check in map(Check.model_validate, found["checks"]):
        if check.kind in ("success", "violations", "regression") and check.subject:
            checks[check.subject].append(check)
    return found["verdict"], checks


def used(check: Check) -> float:
    """Of what is allowed."""
    assert check.threshold
    if not check.rate:
        return (check.numbers["losses"] - check.numbers["gains"]) / check.numbers["count"] / check.threshold
    rate = check.rate.value or 0.0
    return (1 - rate) / (1 - check.threshold) if check.kind == "success" else rate / check.threshold


def main(candidates: list[str]) -> None:
    rows = []
    with scratch_workspace() as workspace, pkgutil.resolve_name("simgate.flows.server:shared_server")(workspace):
        params = workspace.root / "params.yaml"
        early = {name: run(workspace, name) for name in candidates}
        for folder in (workspace.decisions, workspace.ledger):  # After a ship, the lower count would be a weakening.
            shutil.rmtree(folder)
        workspace.written.unlink()
        params.write_text(
            params.read_text().replace("episodes: 600", f"episodes: {FIXED}").replace("early: true", "early: false")
        )
        for name, (verdict, ours) in early.items():
            fixed_verdict, theirs = run(workspace, name)
            for scenario, checks in ours.items():
                most, spent = max(map(used, theirs[scenario])), max(c.rate.finished for c in checks if c.rate)
                rows.append((most <= 0.25 or most >= 3, spent, verdict_of(checks) == verdict_of(theirs[scenario])))
                if not rows[-1][2]:
                    print(
                        f"  {scenario}: {verdict_of(checks)} after {spent}, and "
                        f"{verdict_of(theirs[scenario])} at {FIXED}"
                    )
            print(f"{name}: {verdict}, and {fixed_verdict} in the fixed design", flush=True)
    for label, part in (("Far from the thresholds", [row for row in rows if row[0]]), ("The whole suite", rows)):
        mean = sum(spent for _, spent, _ in part) / len(part)
        print(
            f"{label}: {mean:.0f} episodes a scenario, or {mean / (FIXED or 1):.0%} of {FIXED}. "
            f"{sum(row[2] for row in part)} of {len(part)} end alike."
        )


if __name__ == "__main__":
    main(sys.argv[1:] or ["robust", "fast", "lab-only"])
