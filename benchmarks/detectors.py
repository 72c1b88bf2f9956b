"""Measure how many planted faults the detectors find, how many they invent, and how well servos are identified.

Usage: python benchmarks/detectors.py [SEED]
"""

import sys
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from harness import SIMGATE, run_timed, scratch_workspace
from synthetic_logs import FAULTS, START_S, Arm, PlantedFault, SyntheticLog, make_log

from simgate.workspace.folder import WorkspaceFolder

LOGS = 40
"""There are this many faulty logs, as many healthy ones, and as many to identify."""
DETECTION_LOG_S = 360
IDENTIFICATION_LOG_S = 60
TIME_TOLERANCE_S = 1


@dataclass(frozen=True)
class ServoParameter:
    """The true value of a servo's parameter, and how near an estimate has to be."""

    true_value: float
    tolerance: float
    tolerance_text: str


def measure_detection(rng: np.random.Generator) -> None:
    """Ingest faulty and healthy logs, and print the planted faults that were detected and the other incidents."""
    planted: dict[str, list[PlantedFault]] = {}
    with scratch_workspace(empty=True) as workspace:
        for number in range(2 * LOGS):
            if number < LOGS:
                robot = f"faulty-{number}"
                log = _faulty_log(rng)
            else:
                robot = f"healthy-{number}"
                log = _healthy_log(rng)
            _put_in_inbox(workspace, robot, log)
            planted[robot] = log.planted
        run_timed(SIMGATE, "ingest", "inbox", cwd=workspace.root)
        incidents = run_timed(SIMGATE, "incidents", "list", "--json", cwd=workspace.root).json()["incidents"]

    detected = Counter[str]()
    for robot, faults in planted.items():
        for fault in faults:
            if any(_is_detection_of(incident, robot, fault) for incident in incidents):
                detected[fault.type] += 1
    for kind in FAULTS:
        print(f"{kind:<16} {detected[kind]} of {LOGS}")
    total = LOGS * len(FAULTS)
    print(f"Found, with the right type: {detected.total()} of {total} ({detected.total() / total:.1%})")

    hours = LOGS * DETECTION_LOG_S / 3600
    for group in ("healthy", "faulty"):
        others = Counter(incident["type"] for incident in incidents if incident["robot"].startswith(group))
        if group == "faulty":
            others -= detected
        by_type = str(dict(others)) if others else ""
        print(f"Other incidents in {hours:g} hours of {group} log: {others.total()} {by_type}")


def _faulty_log(rng: np.random.Generator) -> SyntheticLog:
    """Make a log with one fault of each kind, in a random order."""
    seed = int(rng.integers(2**32))
    faults = list(rng.permutation(FAULTS))
    drift = faults.pop(faults.index("drift"))
    faults.insert(int(rng.integers(6)), drift)  # It comes early, since a drift needs time to show.
    return make_log(Arm.random(rng), DETECTION_LOG_S, seed, faults)


def _healthy_log(rng: np.random.Generator) -> SyntheticLog:
    """Make a log with no fault, whose recording may pause."""
    seed = int(rng.integers(2**32))
    arm = Arm.random(rng)
    pause_s = float(rng.choice([0, 30, 3600]))
    return make_log(arm, DETECTION_LOG_S, seed, pause_s=pause_s)


def _put_in_inbox(workspace: WorkspaceFolder, robot: str, log: SyntheticLog) -> None:
    folder = Path(workspace.inbox) / f"robot={robot}"
    folder.mkdir()
    log.table.write_parquet(folder / "log.parquet")


def _is_detection_of(incident: dict[str, Any], robot: str, fault: PlantedFault) -> bool:
    """Return whether the incident is on that robot, has the fault's type, and starts within the fault's window."""
    if incident["robot"] != robot or incident["type"] != fault.type:
        return False
    start_s = datetime.fromisoformat(incident["time"]).timestamp() - START_S
    return fault.start_s - TIME_TOLERANCE_S <= start_s <= fault.end_s + TIME_TOLERANCE_S


def measure_identification(rng: np.random.Generator) -> None:
    """Identify the servos of random arms, and print how often each parameter is right and in its interval."""
    arms = {f"arm-{number}": Arm.random(rng) for number in range(LOGS)}
    with scratch_workspace(empty=True) as workspace:
        for robot, arm in arms.items():
            seed = int(rng.integers(2**32))
            _put_in_inbox(workspace, robot, make_log(arm, IDENTIFICATION_LOG_S, seed))
        joints = run_timed(SIMGATE, "identify", "inbox", "--json", cwd=workspace.root).json()["joints"]

    accurate = Counter[str]()
    unidentified = Counter[str]()
    in_interval = Counter[str]()
    for joint in joints:
        for name, parameter in _servo_parameters(arms[joint["robot"]]).items():
            if joint[name] is None:
                unidentified[name] += 1
            elif abs(joint[name] - parameter.true_value) <= parameter.tolerance:
                accurate[name] += 1
            low, high = joint["intervals"][name]
            if low <= parameter.true_value <= high:
                in_interval[name] += 1

    for name, parameter in _servo_parameters(Arm()).items():
        print(
            f"{name:<16} of {len(joints)} joints: {accurate[name]} within {parameter.tolerance_text}, "
            f"{unidentified[name]} unidentified, {in_interval[name]} in the interval"
        )


def _servo_parameters(arm: Arm) -> dict[str, ServoParameter]:
    sample_s = 1 / arm.rate_hz
    return {
        "delay_s": ServoParameter(arm.delay_s, sample_s, "one sample"),
        "time_constant_s": ServoParameter(arm.time_constant_s, sample_s, "one sample"),
        "gain": ServoParameter(arm.gain, 0.05 * arm.gain, "5%"),
        "offset": ServoParameter(arm.offset_rad, 0.002, "2 mrad"),
        "backlash": ServoParameter(arm.backlash_rad, 0.003, "3 mrad"),
    }


def main(seed: int) -> None:
    """Measure detection, and then identification."""
    measure_detection(np.random.default_rng(seed))
    measure_identification(np.random.default_rng(seed))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
