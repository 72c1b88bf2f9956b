"""Plant a gap in the stand-in fleet, and see whether `simgate correlate` ranks its category first.

Usage: python benchmarks/gaps.py [SEED]

simgate gets what a team would have: 20 trials of each checkpoint in each stratum, with a code for each failure, and one
shift's log. The codes say what happened, and never why. It is asked before `simgate expand` has run, and after.
"""

import json
import pkgutil
import shutil
import sys
from collections import Counter
from pathlib import Path

from example import SIMGATE, scratch_workspace, timed

from simgate.policies.checkpoints import read_checkpoints
from simgate.tasks.causes import between
from simgate.workspace.folder import WorkspaceFolder

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "ur3"))
import fleet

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


def plant(workspace: WorkspaceFolder, where: str, faults: fleet.Faults, seed: str) -> None:
    inbox, checkpoints = Path(workspace.inbox), read_checkpoints(fleet.CHECKOUT)
    for folder in (workspace.fleet, workspace.proposals, workspace.expansions, inbox):
        shutil.rmtree(folder, ignore_errors=True)
    workspace.motion.unlink(missing_ok=True)
    inbox.mkdir()
    strata = {name: {**own, **(faults if where in (EVERYWHERE, name) else {})} for name, own in fleet.STRATA.items()}
    current = next(one for one in checkpoints if one.name == "current")
    fleet.write(inbox / "trials.csv", list(fleet.trials(checkpoints, strata, seed)))
    fleet.write(inbox / "shift.csv", fleet.shift_log(current, f"cell{seed}", strata["nominal"], 24, commands=True))


def main(seed: str) -> None:
    marks = {"before": Counter[str](), "after": Counter[str]()}
    with scratch_workspace() as workspace, pkgutil.resolve_name("simgate.flows.server:shared_server")(workspace):
        for category, where, faults in GAPS:
            plant(workspace, where, faults, seed)
            print(f"{', '.join(faults) or 'No gap'} ({category})")
            for when, counts in marks.items():
                if when == "after":
                    timed(SIMGATE, "expand", cwd=workspace.root)
                gaps = json.loads(timed(SIMGATE, "correlate", "--json", cwd=workspace.root)[1])["tasks"][0]["gaps"]
                mark = "right" if gaps["first"] == category else "WRONG" if gaps["first"] else "unsure"
                ranked = ", ".join(f"{one['category']} {100 * one['weight']:.1f}" for one in gaps["ranked"])
                counts[mark] += bool(category)
                print(f"  {when:7}{mark:7}{ranked}\n{'':16}{gaps['reason']}", flush=True)
    for when, counts in marks.items():
        print(f"Of {counts.total()} gaps, {when} `simgate expand`: {dict(counts)}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "")
