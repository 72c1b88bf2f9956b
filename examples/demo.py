"""Go from an incident to a scenario and two verdicts, in a fresh workspace. All of its field data is synthetic.

Usage: python examples/demo.py FOLDER

The folder is replaced if an earlier demo made it. The script fails unless each step has the expected result.
"""

import json
import pkgutil
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from simgate.policies.checkpoints import read_checkpoint
from simgate.workspace.folder import WorkspaceFolder

sys.path.insert(0, str(Path(__file__).parent / "ur3"))
import fleet

SIMGATE = Path(sysconfig.get_path("scripts")) / "simgate"
MARKER_FILE = ".made-by-the-demo"
"""A folder that contains this file is safe to replace."""
INCIDENT_ID = "T-1"

# The exit statuses of `simgate run`.
HOLD = 10
INSUFFICIENT = 11
DEMONSTRATION_SHIP = 12


def simgate(folder: Path, *arguments: str, expect: Collection[int] = (0,)) -> Any:
    """Print a simgate command, run it in `folder` and return its JSON. Exit unless its status is among `expect`."""
    command_line = " ".join(arguments)
    print(f"\n$ simgate {command_line}", flush=True)
    process = subprocess.run([SIMGATE, *arguments, "--json"], cwd=folder, stdout=subprocess.PIPE, check=False)
    if process.returncode not in expect:
        statuses = " or ".join(map(str, expect))
        sys.exit(f"The demo expected exit status {statuses}, and got {process.returncode}.")
    return json.loads(process.stdout)


def write_canary_incident(folder: Path) -> None:
    """Put the log and the report of a severe collision of `fast` in the inbox.

    The stand-in fleet runs it under a fault that neither the log nor the report names.
    """
    fast = read_checkpoint(folder / "checkpoints" / "fast", fleet.CHECKOUT)
    hidden_fault = {"observation_latency": {"target": "tool_pos", "seconds": 0.09}}
    log = fleet.shift_log(fast, "canary", hidden_fault, cycles=4)
    fleet.write(folder / "inbox" / "canary-log.csv", log)

    collision = next(row for row in log if row["collision"])
    report = {
        "incident_id": INCIDENT_ID,
        "type": "collision",
        "severity": "severe",
        "description": "It rammed the table.",
        "time": collision["time"],
        "robot": collision["robot"],
        "checkpoint": collision["checkpoint"],
        "origin": collision["origin"],
    }
    fleet.write(folder / "inbox" / "canary-report.csv", [report])


def hold_fast(folder: Path) -> tuple[str, Any]:
    """Turn an incident of `fast` into a scenario, and gate `fast`. Return the scenario's id and the decision.

    The example's ordinary incidents are moved from the inbox to later.csv, so that this incident is the only one.
    """
    (folder / "inbox" / "synthetic-incidents.csv").rename(folder / "later.csv")
    print("\n`current` is on the fleet. `fast`, which was tuned for cycle time, has a severe incident on a canary.")
    write_canary_incident(folder)

    proposal = simgate(folder, "expand")["scenarios"][0]
    if proposal["outcome"] != "reproduced":
        sys.exit("The demo expected a new scenario.")
    simgate(folder, "scenarios", "accept", proposal["id"])
    decision = simgate(folder, "run", "--candidate", "fast", expect=(HOLD,))
    return proposal["id"], decision


def hold_fast_and_ship_robust(folder: Path) -> None:
    """Gate `fast` and then `robust`, and print what decided each verdict."""
    incident_scenario, fast = hold_fast(folder)

    print("\nOrdinary incidents of `current` come in. `robust` was trained to replace it.")
    (folder / "later.csv").rename(folder / "inbox" / "synthetic-incidents.csv")
    proposals = simgate(folder, "expand")["scenarios"]
    robust = simgate(folder, "run", "--candidate", "robust", expect=(DEMONSTRATION_SHIP,))

    caught_by = _subjects_of_holds(fast)
    subjects = ", ".join(sorted(caught_by))
    regression = next(check for check in fast["checks"] if check["name"] == "regression")
    print(f"\nfast: {fast['verdict']}, caught by {subjects}\n  {fast['report']}")
    print(f"  A mean would have hidden it. {regression['reason']}")

    incidents = sum(len(proposal["incidents"]) for proposal in proposals)
    print(f"robust: {robust['verdict']}, as a demonstration, after {incidents} more incidents\n  {robust['report']}")
    if not {"slow-network", incident_scenario} <= caught_by:
        sys.exit(f"The demo expected slow-network and {incident_scenario} to catch `fast`.")


def _subjects_of_holds(decision: Any) -> set[str]:
    """Return the scenarios and incidents whose checks hold the candidate. A check's name is KIND or KIND/SUBJECT."""
    subjects = set()
    for check in decision["checks"]:
        _, _, subject = check["name"].partition("/")
        if subject and check["status"] == "hold":
            subjects.add(subject)
    return subjects


def run_in_fresh_workspace(folder: Path, example: Callable[[Path], None]) -> None:
    """Make the example workspace in `folder`, and run `example` there with one Prefect server for all its commands."""
    started = time.monotonic()
    if (folder / MARKER_FILE).exists():
        shutil.rmtree(folder)
    simgate(Path.cwd(), "init", str(folder))
    (folder / MARKER_FILE).touch()

    shared_server = pkgutil.resolve_name("simgate.flows.server:shared_server")
    with shared_server(WorkspaceFolder(folder)):
        example(folder)
    elapsed_s = time.monotonic() - started
    print(f"It took {elapsed_s:.0f} s.")


if __name__ == "__main__":
    run_in_fresh_workspace(Path(sys.argv[1]).absolute(), hold_fast_and_ship_robust)
