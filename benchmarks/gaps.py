"""Plant a gap in the stand-in fleet, and see whether `simgate correlate` ranks its category first.

Usage: python benchmarks/gaps.py [SEED]

simgate gets what a team would have: 20 trials of each checkpoint in each stratum, with a code for each failure, and one
shift's log. The codes say what happened, and never why. It is asked before `simgate expand` has run, and after.
"""

import shutil
import sys
from collections import Counter
from pathlib import Path

from harness import SIMGATE, prefect_server, run_timed, scratch_workspace

from simgate.policies.checkpoints import read_checkpoints
from simgate.tasks.causes import between
from simgate.workspace.folder import WorkspaceFolder

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "ur3"))
import fleet

CYCLES = 24
EVERYWHERE = ""
GAPS: list[tuple[str | None, str, fleet.Faults]] = [
    ("timing", EVERYWHERE, {"command_latency": {"seconds": between(0.15, 0.2)}}),
    ("timing", EVERYWHERE, {"lost_commands": {"seconds": between(0.2, 0.4), "share": 0.4}}),
    ("actuation", EVERYWHERE, {"backlash": {"width_rad": 0.06}}),
    ("actuation", EVERYWHERE, {"weak_gain": {"target": "arm", "share": 0.35}}),
    ("modelling", "heavy-part", {"payload": {"mass_kg": between(1.3, 2.0)}}),
    ("physics", "oily-part", {"friction": {"coefficient": between(0.05, 0.12)}}),
    ("content", "misplaced-part", {"clutter": {"count": 3, "gap_m": between(0.0, 0.01)}}),
    ("content", EVERYWHERE, {"obstacle": {"height_m": between(0.12, 0.15)}}),
    ("sensing", EVERYWHERE, {"sensor_frozen": {"target": "part_pos", "onset_s": between(0.2, 1.0)}}),
    ("sensing", EVERYWHERE, {"sensor_bias": {"target": "part_pos", "size": between(0.02, 0.03)}}),
    (None, EVERYWHERE, {}),
]
"""Each gap's category, the stratum that it affects, and its faults. The last is a control with no gap."""


def plant(workspace: WorkspaceFolder, gap_stratum: str, gap_faults: fleet.Faults, seed: str) -> None:
    """Replace the workspace's field data with the trials and the log of a fleet that has the gap."""
    inbox = Path(workspace.inbox)
    for folder in (workspace.fleet, workspace.proposals, workspace.expansions, inbox):
        shutil.rmtree(folder, ignore_errors=True)
    workspace.motion.unlink(missing_ok=True)
    inbox.mkdir()

    strata = dict(fleet.STRATA)
    for name, faults in fleet.STRATA.items():
        if gap_stratum in (EVERYWHERE, name):
            strata[name] = {**faults, **gap_faults}

    checkpoints = read_checkpoints(fleet.CHECKOUT)
    current = next(checkpoint for checkpoint in checkpoints if checkpoint.name == "current")
    fleet.write(inbox / "trials.csv", fleet.run_trials(checkpoints, strata, seed))
    fleet.write(inbox / "shift.csv", fleet.shift_log(current, f"cell{seed}", strata["nominal"], CYCLES, commands=True))


def grade_ranking(workspace: WorkspaceFolder, true_category: str | None, when: str) -> str:
    """Run `simgate correlate`, print its ranking of the gaps, and return "right", "WRONG" or "unsure"."""
    gaps = run_timed(SIMGATE, "correlate", "--json", cwd=workspace.root).json()["tasks"][0]["gaps"]
    if gaps["first"] == true_category:
        grade = "right"
    elif gaps["first"]:
        grade = "WRONG"
    else:
        grade = "unsure"
    ranking = ", ".join(f"{gap['category']} {100 * gap['weight']:.1f}" for gap in gaps["ranked"])
    print(f"  {when:7}{grade:7}{ranking}")
    print(" " * 16 + gaps["reason"], flush=True)
    return grade


def main(seed: str) -> None:
    """Plant each gap in turn, and count the grades before and after `simgate expand`."""
    grades = {"before": Counter[str](), "after": Counter[str]()}
    with scratch_workspace() as workspace, prefect_server(workspace):
        for category, stratum, faults in GAPS:
            plant(workspace, stratum, faults, seed)
            title = ", ".join(faults) or "No gap"
            print(f"{title} ({category})")
            before = grade_ranking(workspace, category, "before")
            run_timed(SIMGATE, "expand", cwd=workspace.root)
            after = grade_ranking(workspace, category, "after")
            if category:
                grades["before"][before] += 1
                grades["after"][after] += 1
    for when, counts in grades.items():
        print(f"Of {counts.total()} gaps, {when} `simgate expand`: {dict(counts)}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "")
