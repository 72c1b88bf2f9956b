"""From an incident to a scenario and two verdicts, in a fresh workspace. All of its field data is synthetic.

Usage: python examples/demo.py FOLDER

The folder is replaced if an earlier demo made it. The script fails unless each step comes out as told.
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
MARK = ".made-by-the-demo"


def simgate(folder: Path, *arguments: str, expect: Collection[int] = (0,)) -> Any:
    """Run a command as a person would see it, and return its JSON."""
    print(f"\n$ simgate {' '.join(arguments)}", flush=True)
    done = subprocess.run([SIMGATE, *arguments, "--json"], cwd=folder, stdout=subprocess.PIPE, check=False)
    if done.returncode not in expect:
        sys.exit(f"The demo expected exit status {' or '.join(map(str, expect))}, and got {done.returncode}.")
    return json.loads(done.stdout)


def canary_goes_wrong(folder: Path) -> None:
    """The stand-in fleet runs `fast` under a fault that nothing in its log or its report names."""
    fast = read_checkpoint(folder / "checkpoints" / "fast", fleet.CHECKOUT)
    rows = fleet.shift_log(fast, "canary", {"observation_latency": {"target": "tool_pos", "seconds": 0.09}}, cycles=4)
    fleet.write(folder / "inbox" / "canary-log.csv", rows)
    struck = next(row for row in rows if row["collision"])
    report = {"incident_id": "T-1", "type": "collision", "severity": "severe", "description": "It rammed the table."}
    facts = {key: struck[key] for key in ("time", "robot", "checkpoint", "origin")}
    fleet.write(folder / "inbox" / "canary-report.csv", [report | facts])


def hold_fast(folder: Path) -> tuple[Any, Any]:
    """Returns the incident's scenario, and the decision. The example's ordinary incidents wait in later.csv."""
    (folder / "inbox" / "synthetic-incidents.csv").rename(folder / "later.csv")
    print("\n`current` is on the fleet. `fast`, which was tuned for cycle time, has a severe incident on a canary.")
    canary_goes_wrong(folder)
    made = simgate(folder, "expand")["scenarios"][0]
    if made["outcome"] != "reproduced":
        sys.exit("The demo expected a new scenario.")
    simgate(folder, "scenarios", "accept", made["id"])
    return made, simgate(folder, "run", "--candidate", "fast", expect=(10,))


def tell(folder: Path) -> None:
    made, held = hold_fast(folder)
    print("\nOrdinary incidents of `current` come in. `robust` was trained to replace it.")
    (folder / "later.csv").rename(folder / "inbox" / "synthetic-incidents.csv")
    grown = simgate(folder, "expand")["scenarios"]
    passed = simgate(folder, "run", "--candidate", "robust", expect=(12,))

    checks = {check["name"]: check for check in held["checks"]}
    caught = sorted({name.partition("/")[2] for name, check in checks.items() if check["status"] == "hold"} - {""})
    print(f"\nfast: {held['verdict']}, caught by {', '.join(caught)}\n  {held['report']}")
    print(f"  A mean would have hidden it. {checks['regression']['reason']}")
    incidents = sum(len(one["incidents"]) for one in grown)
    print(f"robust: {passed['verdict']}, as a demonstration, after {incidents} more incidents\n  {passed['report']}")
    if not {"slow-network", made["id"]} <= set(caught):
        sys.exit(f"The demo expected slow-network and {made['id']} to catch `fast`.")


def in_a_fresh_workspace(folder: Path, story: Callable[[Path], None]) -> None:
    started = time.monotonic()
    if (folder / MARK).exists():
        shutil.rmtree(folder)
    simgate(Path.cwd(), "init", str(folder))
    (folder / MARK).touch()
    with pkgutil.resolve_name("simgate.flows.server:shared_server")(WorkspaceFolder(folder)):
        story(folder)
    print(f"It took {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    in_a_fresh_workspace(Path(sys.argv[1]).absolute(), tell)
