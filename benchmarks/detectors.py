"""How many planted faults the detectors find, how many they invent, and how well planted servos are identified.

Usage: python benchmarks/detectors.py [SEED]
"""

import json
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from example import SIMGATE, scratch_workspace, timed
from made_logs import FAULTS, START_S, Arm, Planted, make_log

LOGS = 40
SECONDS = 360


def names(incident: dict[str, Any], planted: Planted) -> bool:
    """The right type, from within the planted window."""
    start_s = datetime.fromisoformat(incident["time"]).timestamp() - START_S
    return bool(incident["type"] == planted.type and planted.start_s - 1 <= start_s <= planted.end_s + 1)


def detect(rng: np.random.Generator) -> None:
    planted: dict[str, list[Planted]] = {}
    with scratch_workspace(empty=True) as workspace:
        for number in range(2 * LOGS):
            name, seed = f"{'faulty' if number < LOGS else 'healthy'}-{number}", int(rng.integers(2**32))
            faults = list(rng.permutation(FAULTS)) if number < LOGS else []
            if faults:  # A drift needs time to show.
                faults.insert(int(rng.integers(6)), faults.pop(faults.index("drift")))
            made = make_log(
                Arm.drawn(rng), SECONDS, seed, faults, pause_s=0 if faults else float(rng.choice([0, 30, 3600]))
            )
            (folder := Path(workspace.inbox) / f"robot={name}").mkdir()
            made.table.write_parquet(folder / "log.parquet")
            planted[name] = made.planted
        timed(SIMGATE, "ingest", "inbox", cwd=workspace.root)
        incidents = json.loads(timed(SIMGATE, "incidents", "list", "--json", cwd=workspace.root)[1])["incidents"]
    found = Counter(
        one.type
        for robot, ones in planted.items()
        for one in ones
        if any(i["robot"] == robot and names(i, one) for i in incidents)
    )
    for kind in FAULTS:
        print(f"{kind:<16} {found[kind]} of {LOGS}")
    total, hours = LOGS * len(FAULTS), LOGS * SECONDS / 3600
    print(f"Found, with the right type: {found.total()} of {total} ({found.total() / total:.1%})")
    for group in ("healthy", "faulty"):
        ours = [incident for incident in incidents if incident["robot"].startswith(group)]
        extra = Counter(incident["type"] for incident in ours) - (found if group == "faulty" else Counter())
        print(f"Other incidents in {hours:g} hours of {group} log: {extra.total()} {dict(extra) or ''}")


def identify(rng: np.random.Generator) -> None:
    arms = {f"arm-{number}": Arm.drawn(rng) for number in range(LOGS)}
    with scratch_workspace(empty=True) as workspace:
        for name, arm in arms.items():
            (folder := Path(workspace.inbox) / f"robot={name}").mkdir()
            make_log(arm, 60, int(rng.integers(2**32))).table.write_parquet(folder / "log.parquet")
        joints = json.loads(timed(SIMGATE, "identify", "inbox", "--json", cwd=workspace.root)[1])["joints"]
    right, covered, unknown = Counter[str](), Counter[str](), Counter[str]()
    for joint in joints:
        arm = arms[joint["robot"]]
        truths = {
            "delay_s": (arm.delay_s, 1 / arm.rate_hz),
            "time_constant_s": (arm.time_constant_s, 1 / arm.rate_hz),
            "gain": (arm.gain, 0.05 * arm.gain),
            "offset": (arm.offset_rad, 0.002),
            "backlash": (arm.backlash_rad, 0.003),
        }
        for name, (truth, tolerance) in truths.items():
            low, high = joint["intervals"][name]
            unknown[name] += joint[name] is None
            right[name] += joint[name] is not None and abs(joint[name] - truth) <= tolerance
            covered[name] += low <= truth <= high
    tolerances = ("one sample", "one sample", "5%", "2 mrad", "3 mrad")
    for name, within in zip(truths, tolerances, strict=True):
        print(
            f"{name:<16} of {len(joints)} joints: {right[name]} within {within}, "
            f"{unknown[name]} unidentified, {covered[name]} in the interval"
        )


if __name__ == "__main__":
    for part in (detect, identify):
        part(np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0))
