"""Plant a gap in the stand-in fleet, and see whether `simgate correlate` ranks its category first.

Usage: python benchmarks/gaps.py [SEED]

simgate gets what a team would have: 20 trials of each checkpoint in each stratum, with a code for each failure, and one
shift's log. The codes say what happened, and never why.
"""

import json
import shutil
import sys
from pathlib import Path

from example import SIMGATE, scratch_workspace, timed

from simgate.policies.checkpoints import read_checkpoints
from simgate.tasks.causes import between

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


def main(seed: str) -> None:
    checkpoints, right, wrong = read_checkpoints(fleet.HERE / "checkpoints", fleet.HERE), 0, 0
    current = next(one for one in checkpoints if one.name == "current")
    with scratch_workspace() as workspace:
        for category, where, faults in GAPS:
            for folder in (workspace.fleet, Path(workspace.inbox)):
                shutil.rmtree(folder, ignore_errors=True)
            workspace.motion.unlink(missing_ok=True)
            Path(workspace.inbox).mkdir()
            strata = {
                name: {**own, **(faults if where in (EVERYWHERE, name) else {})} for name, own in fleet.STRATA.items()
            }
            fleet.write(Path(workspace.inbox) / "trials.csv", list(fleet.trials(checkpoints, strata, seed)))
            log = fleet.shift_log(current, f"cell{seed}", strata["nominal"], 24, commands=True)
            fleet.write(Path(workspace.inbox) / "shift.csv", log)
            [task] = json.loads(timed(SIMGATE, "correlate", "--json", cwd=workspace.root)[1])["tasks"]
            first, ranked = (
                task["gaps"]["first"],
                [f"{one['category']} {100 * one['weight']:.1f}" for one in task["gaps"]["ranked"]],
            )
            right, wrong = right + (first == category and bool(category)), wrong + (first not in (None, category))
            mark = "right" if first == category else "WRONG" if first else "unsure"
            print(
                f"{mark:7}{', '.join(faults) or 'no gap'} ({category}), gap {task['gap']:.2f}: "
                f"{', '.join(ranked)}\n{'':9}{task['gaps']['reason']}",
                flush=True,
            )
    print(f"The right category is named in {right} of {len(GAPS) - 1}, and a wrong one in {wrong}.")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "")
