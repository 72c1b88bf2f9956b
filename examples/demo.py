"""Gate two of the example's checkpoints in a fresh workspace: one passes, and one is held.

Usage: python examples/demo.py FOLDER

The folder is replaced if an earlier demo made it. The script fails unless both verdicts come out as told.
"""

import json
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any

SIMGATE = Path(sysconfig.get_path("scripts")) / "simgate"
MARK = ".made-by-the-demo"


def simgate(folder: Path, *arguments: str, expect: int = 0) -> Any:
    """Run a command as a person would see it, and return its JSON."""
    print(f"\n$ simgate {' '.join(arguments)}", flush=True)
    done = subprocess.run([SIMGATE, *arguments, "--json"], cwd=folder, stdout=subprocess.PIPE, check=False)
    if done.returncode != expect:
        sys.exit(f"The demo expected exit status {expect}, and got {done.returncode}.")
    return json.loads(done.stdout)


def main(folder: Path) -> None:
    started = time.monotonic()
    if (folder / MARK).exists():
        shutil.rmtree(folder)
    simgate(Path.cwd(), "init", str(folder))
    (folder / MARK).touch()

    print("\n`current` is on the fleet. `robust` was trained to replace it.")
    passed = simgate(folder, "run", "--candidate", "robust", expect=12)
    print("\n`fast` was tuned for cycle time.")
    held = simgate(folder, "run", "--candidate", "fast", expect=10)

    checks = {check["name"]: check for check in held["checks"]}
    caught = sorted({name.partition("/")[2] for name, check in checks.items() if check["status"] == "hold"} - {""})
    print(f"\nA mean would have hidden it. {checks['regression']['reason']}")
    print(f"\nrobust: {passed['verdict']}, as a demonstration\n  {passed['report']}")
    print(f"fast: {held['verdict']}, caught by {', '.join(caught)}\n  {held['report']}")
    print(f"The demo took {time.monotonic() - started:.0f} s.")
    if "slow-network" not in caught:
        sys.exit("The demo expected the scenario slow-network to catch it.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
