"""Measure how many planted faults the detectors find, how many they invent, and how well servos are identified.

Usage: python benchmarks/detectors.py [SEED]
"""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from harness import SIMGATE, run_timed, scratch_workspace
from synthetic_logs import FAULTS, START_S, Arm, PlantedFault, SyntheticLog, make_log
from synthetic_robots import ATTITUDE_FORMS, delta_log, hand_log, walker_log

from simgate.workspace.folder import WorkspaceFolder

LOGS = 40
"""There are this many faulty logs, as many healthy ones, and as many to identify."""
DETECTION_LOG_S = 360
IDENTIFICATION_LOG_S = 60
TIME_TOLERANCE_S = 1
OTHER_LOGS = 21
"""There are this many logs of each other kind of robot, with a fault and without."""
REAL_LOG_FAULTS = ("sensor_frozen", "sensor_dropout", "timing_gap", "tracking_error")
PUBLIC_DATA = Path(os.environ.get("SIMGATE_PUBLIC_DATA", "../shared/data"))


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


def measure_groups(logs: Iterator[tuple[str, SyntheticLog]]) -> None:
    """Ingest logs, each in a named group, and print each group's planted faults that were found and other incidents."""
    planted: dict[str, dict[str, list[PlantedFault]]] = {}
    with scratch_workspace(empty=True) as workspace:
        for number, (group, log) in enumerate(logs):
            _put_in_inbox(workspace, f"r{number}", log)
            planted.setdefault(group, {})[f"r{number}"] = log.planted
        run_timed(SIMGATE, "ingest", "inbox", "--as", "log", cwd=workspace.root)
        incidents = run_timed(SIMGATE, "incidents", "list", "--json", cwd=workspace.root).json()["incidents"]

    for group, robots in planted.items():
        faults = [(robot, fault) for robot in robots for fault in robots[robot]]
        detected = sum(any(_is_detection_of(row, robot, fault) for row in incidents) for robot, fault in faults)
        others = sum(row["robot"] in robots for row in incidents) - detected
        print(f"{group:<24} {len(robots)} logs: {detected} of {len(faults)} found, {others} other incidents")


def _other_robots(rng: np.random.Generator) -> Iterator[tuple[str, SyntheticLog]]:
    """Yield logs of walkers, hands and arms with delta actions."""
    for number in range(OTHER_LOGS):
        form = ATTITUDE_FORMS[number % len(ATTITUDE_FORMS)]
        sideways = number % 2 == 1 and form in ("quaternion", "gravity")
        yield "fall", walker_log(rng, form, "fall", sideways)
        yield "tilt", walker_log(rng, "gravity" if form == "height" else form, "tilt", sideways)
        yield "healthy walk", walker_log(rng, form, None, sideways)
        yield "frozen finger", hand_log(rng, frozen=True)
        yield "idle hand", hand_log(rng)
        yield "frozen, delta actions", delta_log(rng, frozen=True, mixed=number % 3 == 0)
        yield "healthy, delta actions", delta_log(rng, mixed=number % 3 == 0)


def _real_logs_with_faults(rng: np.random.Generator) -> Iterator[tuple[str, SyntheticLog]]:
    """Yield each real log of a moving arm twice for each kind of fault, which is planted at a random time."""
    tables = []
    for path in sorted(PUBLIC_DATA.glob("logs/so101_trajectories/*.csv")):
        table = pl.read_csv(path)
        tables.append(table.select(pl.nth(0).alias("timestamp"), "^target_.*$", "^robot_actual_.*$"))
    for path in sorted(PUBLIC_DATA.glob("logs/lerobot_v21_koch_screwdriver/data/*/*.parquet")):
        table = pl.read_parquet(path)
        columns = {"timestamp": table["timestamp"].to_numpy()}
        for name, feature in (("target", "action"), ("robot_actual", "observation.state")):
            values = np.array(table[feature].to_list())
            columns |= {f"{name}_{joint + 1}": values[:, joint] for joint in range(5)}
        tables.append(pl.DataFrame(columns))
    for table in tables:
        for kind in REAL_LOG_FAULTS * 2:
            yield f"real, {kind}", _with_fault(table.cast(pl.Float64), kind, rng)


def _with_fault(table: pl.DataFrame, kind: str, rng: np.random.Generator) -> SyntheticLog:
    """Plant a fault of 0.5 to 1 s in one of the first four joints, whether or not it moves then."""
    time_s = table["timestamp"].to_numpy() - table["timestamp"][0]
    onset_s = rng.uniform(2.5, time_s[-1] - 2)
    end_s = onset_s + rng.uniform(0.5, 1)
    window = (time_s >= onset_s) & (time_s < end_s)
    column = f"robot_actual_{rng.integers(1, 5)}"
    values = table[column].to_numpy().copy()
    if kind == "sensor_frozen":
        values[window] = values[window][0]
    elif kind == "sensor_dropout":
        values[window] = np.nan
    elif kind == "tracking_error":  # The logs are in degrees, or in units of about that size.
        values[window] += rng.uniform(6, 23) * np.sin(np.linspace(0, np.pi, window.sum()))
    table = table.with_columns(pl.Series(column, values).fill_nan(None), timestamp=START_S + time_s)
    if kind == "timing_gap":
        table = table.filter(~window)
    return SyntheticLog(table, [PlantedFault(kind, onset_s, end_s)])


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
    measure_groups(_other_robots(np.random.default_rng(seed)))
    if (PUBLIC_DATA / "logs").is_dir():
        measure_groups(_real_logs_with_faults(np.random.default_rng(seed)))
    else:
        print(f"No faults were planted in real logs, since {PUBLIC_DATA} has none. Set SIMGATE_PUBLIC_DATA.")
    measure_identification(np.random.default_rng(seed))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
