"""Plant hidden faults in the stand-in fleet, and see whether `simgate expand` names them from the logs alone.

Usage: python benchmarks/expand.py [SEED [FAULT ...]]

Each fault gets a new workspace, so no search gains from another. Its time is the whole command's, ingest included,
against a Prefect server that is running. The controls are faults that the search does not consider plausible, so no
scenario should come of them.
"""

import math
import shutil
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import SIMGATE, prefect_server, run_timed, scratch_workspace

from simgate.faults.catalogue import FAULTS
from simgate.policies.checkpoints import Checkpoint, read_checkpoint
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.fault_specs import parse_faults
from simgate.system.hashing import derive_seed
from simgate.tasks.causes import between
from simgate.zoo.ur3.pick_place import PickPlace

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "ur3"))
import fleet

CYCLES = 24
MIN_INCIDENTS = 3
MAX_ATTEMPTS = 22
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


@dataclass(frozen=True)
class PlantedShift:
    """The log of a shift, and the fault that is hidden in it."""

    cause: str
    """The fault and its target, in the words that `simgate expand` uses."""
    strength: str
    log: list[fleet.Row]


def plant(checkpoint: Checkpoint, name: str, ranges: dict[str, object], seed: int) -> PlantedShift:
    """Run a shift under the fault at one strength, which is drawn again until the shift shows some incidents."""
    for attempt in range(MAX_ATTEMPTS):
        fault_specs = parse_faults({name: ranges}, PickPlace.spec)
        [fault] = draw_episode(fault_specs, derive_seed("hidden", seed, attempt)).faults
        cell_number = derive_seed(name, fault.target, seed) % 1000
        faults = {name: {"target": fault.target, **fault.values}}
        log = fleet.shift_log(checkpoint, f"cell-{cell_number}", faults, CYCLES)
        incidents = sum(row[flag] == 1 for row in log for flag in fleet.FLAGS)
        if incidents >= MIN_INCIDENTS:
            break
    strength = ", ".join(f"{quantity} {value:.3g}" for quantity, value in fault.values.items())
    return PlantedShift(f"{name} on {fault.target}", strength, log)


def search(checkpoint: Checkpoint, log: list[fleet.Row]) -> tuple[float, list[dict[str, Any]]]:
    """Run `simgate expand` on the log. Return its seconds, and its findings, with the most incidents first."""
    with scratch_workspace(empty=True) as workspace:
        shutil.copytree(fleet.CHECKOUT.root / checkpoint.folder, workspace.checkpoints / checkpoint.name)
        fleet.write(Path(workspace.inbox) / "shift.csv", log)
        run = run_timed(SIMGATE, "expand", "--json", cwd=workspace.root)
    findings = sorted(run.json()["scenarios"], key=lambda finding: -len(finding["incidents"]))
    return run.wall_s, findings


def main(seed: int, only: list[str]) -> None:
    """Search for each fault, or for those named in `only`. A search is right if its largest finding has the cause."""
    checkpoint = read_checkpoint(fleet.HERE / "checkpoints" / "current", fleet.CHECKOUT)
    named_rightly = []
    times_s = []
    further_causes = 0
    controls = 0
    controls_with_a_cause = 0
    wrongly_identified = 0
    for name, ranges in HIDDEN + CONTROLS:
        if only and name not in only:
            continue
        shift = plant(checkpoint, name, ranges, seed)
        search_s, findings = search(checkpoint, shift.log)
        causes = [finding["reproduction"]["cause"] if finding["reproduced"] else None for finding in findings]
        is_control = (name, ranges) in CONTROLS

        if not findings:
            result = "harmless"
        elif is_control:
            controls += 1
            controls_with_a_cause += any(causes)
            result = "WRONG" if any(causes) else "control"
        elif causes[0] == shift.cause:
            result = "right"
            named_rightly.append(name)
        else:
            result = "WRONG"
        for finding, cause in zip(findings, causes, strict=True):
            wrongly_identified += finding["cause"] == "identified" and cause != shift.cause
        if not is_control:
            times_s.append(search_s)
            further_causes += sum(cause not in (None, shift.cause) for cause in causes[1:])

        print(f"{result:8}{shift.cause}: {shift.strength} ({search_s:.0f} s)")
        for finding in findings:
            counts = f"{len(finding['incidents'])} incidents, {finding['episodes']} episodes"
            print(f"          {finding['cause']}, {counts}: {finding['reason']}", flush=True)

    categories = {FAULTS[name].category for name in named_rightly}
    median_s = statistics.median(times_s) if times_s else math.nan
    print(f"{len(named_rightly)} of {len(times_s)} named, in {len(categories)} categories. Median: {median_s:.1f} s.")
    print(
        f"Further scenarios with another fault: {further_causes}. "
        f"Wrongly identified: {wrongly_identified}. "
        f"Controls that were given a cause: {controls_with_a_cause} of {controls}."
    )


if __name__ == "__main__":
    with scratch_workspace(empty=True) as server_home, prefect_server(server_home):
        main(seed=int(sys.argv[1]) if len(sys.argv) > 1 else 0, only=sys.argv[2:])
