"""Plant hidden faults in the stand-in fleet, and see whether `simgate expand` names them from the logs alone.

Usage: python benchmarks/expand.py [SEED [FAULT ...]]

Each fault gets a new workspace, so no search gains from another. Its time is the whole command's, ingest included,
against a Prefect server that is running. The controls are faults that the search does not hold to be plausible.
"""

import json
import pkgutil
import shutil
import statistics
import sys
from itertools import count
from pathlib import Path
from typing import Any

from example import SIMGATE, scratch_workspace, timed

from simgate.faults.catalogue import FAULTS
from simgate.policies.checkpoints import Checkpoint, read_checkpoint
from simgate.scenarios.draws import draw
from simgate.scenarios.fault_specs import parse_faults
from simgate.system.hashing import derive_seed
from simgate.tasks.causes import between
from simgate.zoo.ur3.pick_place import PickPlace

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "ur3"))
import fleet

CYCLES, LEAST_INCIDENTS = 24, 3
HIDDEN: list[tuple[str, dict[str, object]]] = [
    ("sensor_noise", {"target": "part_pos", "std": between(0.005, 0.02)}),
    ("sensor_bias", {"target": "tool_pos", "size": between(0.01, 0.04)}),
    ("calibration_drift", {"target": "part_pos", "per_s": between(0.008, 0.04)}),
    ("sensor_dropout", {"target": "part_pos", "seconds": between(0.2, 0.8), "share": between(0.3, 0.6)}),
    ("sensor_frozen", {"target": "part_pos", "onset_s": between(0.2, 1.4)}),
    ("actuator_saturation", {"target": "gripper", "effort_share": between(0.03, 0.15)}),
    ("weak_gain", {"target": "arm", "share": between(0.2, 0.6)}),
    ("backlash", {"width_rad": between(0.02, 0.08)}),
    ("deadband", {"width_rad": between(0.01, 0.05)}),
    ("gripper_delay", {"seconds": between(0.3, 1.3)}),
    ("command_latency", {"seconds": between(0.1, 0.3)}),
    ("observation_latency", {"target": "part_pos", "seconds": between(0.15, 0.55)}),
    ("lost_commands", {"seconds": between(0.1, 0.5), "share": between(0.3, 0.6)}),
    ("friction", {"coefficient": between(0.05, 0.2)}),
    ("push", {"force_n": between(15, 50), "onset_s": between(0.7, 1.4), "duration_s": between(0.1, 0.3)}),
    ("payload", {"mass_kg": between(1.0, 2.8)}),
    ("part_size", {"scale": between(1.15, 1.6)}),
    ("joint_offset", {"target": "shoulder_lift", "offset_rad": between(0.02, 0.1)}),
    ("obstacle", {"height_m": between(0.11, 0.15)}),
    ("clutter", {"gap_m": between(0.0, 0.02), "count": between(2, 4)}),
]
CONTROLS: list[tuple[str, dict[str, object]]] = [
    ("sensor_bias", {"target": "bin_pos", "size": between(0.05, 0.09)}),
    ("sensor_frozen", {"target": "gripper_width", "onset_s": between(0.1, 0.5)}),
    ("sensor_bias", {"target": "part_yaw", "size": between(0.6, 0.8)}),
    ("sensor_noise", {"target": "gripper_width", "std": between(0.01, 0.03)}),
]


def plant(
    checkpoint: Checkpoint, name: str, ranges: dict[str, object], seed: int
) -> tuple[str, list[dict[str, object]]]:
    """One strength, drawn again until a shift shows some incidents. Returns it as text, and the shift's log."""
    for attempt in count():
        [fault] = draw(parse_faults({name: ranges}, PickPlace.spec), derive_seed("hidden", seed, attempt)).faults
        robot = f"cell-{derive_seed(name, fault.target, seed) % 1000}"
        rows = fleet.shift_log(checkpoint, robot, {name: {"target": fault.target, **fault.values}}, CYCLES)
        if sum(row[flag] == 1 for row in rows for flag in fleet.FLAGS) >= LEAST_INCIDENTS or attempt > 20:
            break
    return f"{name} on {fault.target}: {', '.join(f'{key} {v:.3g}' for key, v in fault.values.items())}", rows


def search(checkpoint: Checkpoint, rows: list[dict[str, object]]) -> tuple[float, list[dict[str, Any]]]:
    """The findings, the one with the most incidents first."""
    with scratch_workspace(empty=True) as workspace:
        shutil.copytree(fleet.HERE / checkpoint.folder, workspace.checkpoints / checkpoint.name)
        fleet.write(Path(workspace.inbox) / "shift.csv", rows)
        took_s, out = timed(SIMGATE, "expand", "--json", cwd=workspace.root)
    return took_s, sorted(json.loads(out)["scenarios"], key=lambda one: -len(one["incidents"]))


def main(seed: int, only: list[str]) -> None:
    checkpoint = read_checkpoint(fleet.HERE / "checkpoints" / "current", fleet.CHECKOUT)
    right, refused, times_s, extra = list[str](), 0, list[float](), 0
    for name, ranges in (one for one in (*HIDDEN, *CONTROLS) if not only or one[0] in only):
        planted, rows = plant(checkpoint, name, ranges, seed)
        took_s, findings = search(checkpoint, rows)
        causes = [one["reproduction"]["cause"] if one["reproduced"] else None for one in findings]
        if not findings:
            mark = "harmless"
            times_s += [] if (name, ranges) in CONTROLS else [took_s]
        elif (name, ranges) in CONTROLS:
            mark, refused = "control", refused + (causes[0] is None)
        else:
            mark = "right" if causes[0] == planted.partition(":")[0] else "WRONG"
            right += [name] * (mark == "right")
            extra += sum(cause not in (None, planted.partition(":")[0]) for cause in causes[1:])
            times_s.append(took_s)
        print(f"{mark:8}{planted} ({took_s:.0f} s)")
        for one in findings:
            print(f"{'':10}{len(one['incidents'])} incidents, {one['episodes']} episodes: {one['reason']}", flush=True)
    categories = len({FAULTS[name].category for name in right})
    print(
        f"{len(right)} of {len(times_s)} named, in {categories} categories. Median: {statistics.median(times_s):.1f} s."
    )
    print(f"Further scenarios with another fault: {extra}. Controls that were not reproduced: {refused}.")


if __name__ == "__main__":
    with scratch_workspace(empty=True) as home, pkgutil.resolve_name("simgate.flows.server:shared_server")(home):
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 0, sys.argv[2:])
